"""The values that every package passes round: spans, strain and PSDs."""
