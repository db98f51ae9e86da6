"""Errors, safe file writing and the Keras backend: what every layer of the package shares."""
