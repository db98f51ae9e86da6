"""Sets of waveforms as a few bytes each."""
