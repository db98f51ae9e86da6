"""The steps of a scan: one chunk, the network of detectors, and the workers that run them."""
