"""Tolerances in Monte Carlo standard errors."""

import numpy as np
from numpyro.diagnostics import effective_sample_size

LIMIT = 4.5


def z_scores(draws, expected=0.0):
    """For independent draws along the first axis."""
    draws = np.asarray(draws, float)
    return (draws.mean(axis=0) - expected) / (draws.std(axis=0) / np.sqrt(len(draws)))


def assert_mean(draws, expected):
    assert np.abs(z_scores(draws, expected)).max() < LIMIT


def assert_frequencies(draws, probs):
    counts, total = np.bincount(np.ravel(draws), minlength=len(probs)), np.size(draws)
    assert len(counts) == len(probs)
    assert not counts[probs == 0].any()
    expected = total * probs[probs > 0]
    excess = ((counts[probs > 0] - expected) ** 2 / expected).sum() - (len(expected) - 1)
    assert excess <= LIMIT * np.sqrt(2 * len(expected))


def mean_and_error(chains):
    """For Markov chains, as an array of chains by draws by any other axes."""
    chains = np.asarray(chains, float)
    with np.errstate(invalid="ignore"):
        error = chains.std(axis=(0, 1)) / np.sqrt(effective_sample_size(chains))
    return chains.mean(axis=(0, 1)), np.where(np.ptp(chains, axis=(0, 1)) > 0, error, 0)
