"""The samplers of mixtures. Sums over rows and all that follows from them are in float64."""
