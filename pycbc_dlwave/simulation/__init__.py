"""Sources, noise and injections, made with PyCBC."""
