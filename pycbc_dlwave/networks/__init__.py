"""Network blocks, the builder, presets and model files."""
