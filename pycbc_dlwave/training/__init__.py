"""Training examples and the training loop. Nothing here needs PyCBC."""
