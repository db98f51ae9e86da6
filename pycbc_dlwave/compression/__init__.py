"""`compress` and `decompress`: sets of waveforms in a few bytes each."""
