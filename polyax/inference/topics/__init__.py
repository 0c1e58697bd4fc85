"""The samplers of topic models."""
