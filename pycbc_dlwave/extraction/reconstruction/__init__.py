"""From a detected signal to its waveform: three bands, two networks, and the stitching."""
