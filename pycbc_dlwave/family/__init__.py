"""The reduced-basis waveform model. Nothing here loads Keras."""
