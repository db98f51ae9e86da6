"""Choose the data, and find, gate, subtract and refit the signals in them."""
