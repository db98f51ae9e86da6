"""Plumbing with no physics in it: errors, safe files, the Keras backend and workers."""
