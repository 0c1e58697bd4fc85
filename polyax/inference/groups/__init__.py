"""Samplers for mixtures whose weights depend on the group of a row, or on its covariates."""
