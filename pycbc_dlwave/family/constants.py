"""The shipped family's sizes, for code that is not yet handed a family."""

N_VECTORS = 12
N_COEFFICIENTS = 13
