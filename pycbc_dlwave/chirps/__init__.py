"""The reduced family of chirps, and the finder that fits it to whitened data."""
