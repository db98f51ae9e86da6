"""From a detected chirp to a waveform: three bands, two networks each, and the stitching."""
