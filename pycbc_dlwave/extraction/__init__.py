"""`extract`, `extract_many` and `export`: from strain to a waveform and its file."""
