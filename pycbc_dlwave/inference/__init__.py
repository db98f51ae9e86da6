"""`estimate`: the prior, the likelihood, the samplers and the posterior."""
