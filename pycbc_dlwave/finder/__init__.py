"""Fit the family's templates to whitened data: coarse bank, refinement and significance."""
