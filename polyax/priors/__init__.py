"""Priors and settings as plain records, which can be checked, traced, saved and read back."""
