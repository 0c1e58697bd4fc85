"""Gibbs blocks: pure functions of a key and arrays that each draw one conditional."""
