"""From raw strain to whitened sub-bands, in float64, with NumPy and SciPy alone."""
