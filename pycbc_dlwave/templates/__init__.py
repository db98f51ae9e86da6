"""Waveforms as matched-filter templates: physical fits, spectra and SNR series."""
