"""Injection campaigns that score the extraction and the scan."""
