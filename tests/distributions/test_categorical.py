import jax
import numpy as np
import pytest

from polyax.distributions import draw_categorical
from tests.standard_errors import assert_frequencies

draw = jax.jit(draw_categorical, static_argnums=2)


@pytest.mark.parametrize("size", [1, 2, 24, 25, 37, 128, 129, 257, 1000, 1025, 5003])
def test_frequencies_match_the_weights_and_zeros_are_never_drawn(size):
    rng = np.random.default_rng(size)
    weights = rng.uniform(1, 5, (2, size)) * (rng.random((2, size)) < 0.7)
    weights[0, 0] = weights[1, -1] = 3
    draws = np.asarray(draw(jax.random.key(size), weights * [[1e-20], [1e20]], (200_000, 2)))
    for row, column in zip(weights, draws.T, strict=True):
        assert_frequencies(column, row / row.sum())


def test_rare_categories_of_a_large_vocabulary_are_reached(x64):
    weights = np.full(50_000, 2e-8)
    weights[0] = 1
    draws = np.asarray(draw(jax.random.key(0), weights, (1_000_000,)))
    assert_frequencies(np.ceil(draws / 10_000).astype(int), np.r_[1, [2e-4] * 5] / 1.001)


def test_the_result_has_the_batch_shape():
    assert draw_categorical(jax.random.key(0), np.eye(6).reshape(2, 3, 6)).tolist() == [
        [0, 1, 2],
        [3, 4, 5],
    ]
