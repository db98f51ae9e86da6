"""The steps of a scan: its chunks, the survey of one, and the network of detectors."""
