"""Matching the topics of one chain to those of another."""

import numpy as np
from jaxtyping import Float, Int

Topics = Float[np.ndarray, "topic word"]


def match_topics(reference: Topics, other: Topics) -> Int[np.ndarray, " topic"]:
    """Order ``other`` for the greatest total Bhattacharyya affinity to ``reference``."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(np.sqrt(reference) @ np.sqrt(other).T, maximize=True)[1]


def overlap(first: Topics, second: Topics) -> Float[np.ndarray, " topic"]:
    """Give the probability that each pair of topics has in common: 1 − their total variation."""
    return np.minimum(np.minimum(first, second).sum(axis=-1, dtype=float), 1)
