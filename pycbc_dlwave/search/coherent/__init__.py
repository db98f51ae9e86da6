"""The steps that the scan, early warning and subtraction share, on all detectors together."""
