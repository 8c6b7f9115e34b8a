"""Mean-field Gaussian networks, their priors and their predictions."""
