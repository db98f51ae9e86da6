"""Figures: of a result, of a training run and of an evaluation."""
