"""Posteriors: the prior, what the networks see, the likelihood, and importance sampling."""
