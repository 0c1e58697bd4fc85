"""Samplers for regressions."""
