"""The paper's three bands: where they lie, how they are stitched, and the overlap."""
