"""The samplers of count tables."""
