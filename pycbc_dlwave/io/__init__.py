"""Strain, noise curves and results, on disk and as PyCBC and gwpy objects."""
