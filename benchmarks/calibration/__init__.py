"""Simulation-based calibration of every Gibbs sampler. See docs/calibration.md."""
