"""What every distribution must do. One joins by adding a row to `ROWS`."""

import inspect
import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro import distributions as dist

from polyax import distributions as pd
from tests.standard_errors import LIMIT, assert_frequencies, assert_mean

KEY = jax.random.key(0)


class Row(NamedTuple):
    """
    build
        Takes a positive array, whose shape becomes the batch shape.
    grid
        Gives points and weights that sum or integrate over the support of ``build(1.5)``.
    """

    build: Callable
    event_shape: tuple
    grid: Callable
    has_moments: bool = True


def listed(points):
    return lambda: (np.array(points), np.ones(len(points)))


def half_line():
    x = np.exp(np.linspace(-6, 3, 400))
    return x, x * 9 / 399


def triangle():
    logs = np.array(list(itertools.product(np.linspace(-24, 24, 241), repeat=2)))
    points = np.asarray(jax.nn.softmax(np.c_[logs, np.zeros(len(logs))]))
    return points, points.astype(float).prod(axis=1) * 0.2**2


def vector(x, values):
    return x[..., None] * jnp.array(values)


COMPOSITIONS = [x for x in itertools.product(range(7), repeat=3) if sum(x) == 6]
PARTITIONS = [
    x
    for x in itertools.product(range(5), repeat=5)
    if all(label <= max(x[:i], default=-1) + 1 for i, label in enumerate(x))
]
ROWS = {
    "DirichletMultinomial": Row(
        lambda x: pd.DirichletMultinomial(vector(x, [0.3, 1.0, 4.0]), 6), (3,), listed(COMPOSITIONS)
    ),
    "beta-binomial marginal": Row(
        lambda x: pd.DirichletMultinomial(vector(x, [9.0, 10.0, 4.0]), 60).marginal(1),
        (),
        listed(range(61)),
    ),
    "StickBreaking": Row(lambda x: pd.StickBreaking(x, 3), (3,), triangle),
    "Pitman-Yor sticks": Row(lambda x: pd.StickBreaking(x, 3, discount=0.3), (3,), triangle),
    "GeneralizedDirichlet": Row(
        lambda x: pd.GeneralizedDirichlet(vector(x, [2.0, 0.6]), jnp.array([1.0, 3.0])),
        (3,),
        triangle,
    ),
    "ChineseRestaurantProcess": Row(
        lambda x: pd.ChineseRestaurantProcess(x, 5), (5,), listed(PARTITIONS), False
    ),
    "Pitman-Yor restaurant": Row(
        lambda x: pd.ChineseRestaurantProcess(x - 1.7, 5, 0.8), (5,), listed(PARTITIONS), False
    ),
    "DiscreteMeasure": Row(
        lambda x: pd.DiscreteMeasure(
            jax.nn.softmax(vector(x, [0.0, 1.0, 0.5])), vector(x**0, [2.0, -1.0, 2.0])
        ),
        (),
        listed([-1.0, 2.0]),
    ),
    "PolyaGamma": Row(lambda x: pd.PolyaGamma(x, 0.7), (), half_line),
    "LogisticNormal": Row(
        lambda x: pd.LogisticNormal(vector(x, [0.3, -0.4]), jnp.array([[1.0, 0.5], [0.5, 2.0]])),
        (3,),
        triangle,
        False,
    ),
}
each_row = pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)


def test_every_distribution_has_a_row():
    public = {x for _, x in inspect.getmembers(pd, inspect.isclass)}
    covered = {type(row.build(jnp.array(1.5))) for row in ROWS.values()}
    assert {cls for cls in public if issubclass(cls, dist.Distribution)} <= covered


@pytest.mark.slow
@each_row
def test_shapes_and_support(row, x64):
    law = row.build(jnp.array([[1.0, 2.0, 3.0]] * 2))
    assert (law.batch_shape, law.event_shape) == ((2, 3), row.event_shape)
    draws = jax.jit(lambda: law.sample(KEY, (4,)))()
    assert draws.shape == (4, 2, 3, *row.event_shape)
    assert law.support(draws).all()
    logs = jax.jit(law.log_prob)(draws)
    assert (logs.shape, logs.dtype) == ((4, 2, 3), jnp.result_type(float))
    assert jnp.isfinite(logs).all()
    assert jax.eval_shape(law.log_prob, draws[0, 0, 0]).shape == (2, 3)
    assert jax.eval_shape(law.expand([5, 2, 3]).sample, KEY).shape == (5, 2, 3, *row.event_shape)
    if row.has_moments:
        assert law.mean.shape == law.variance.shape == law.shape()


@pytest.mark.slow
@each_row
def test_it_is_a_pytree_whose_parameters_are_traced(row):
    traces = []

    @jax.jit
    def score(law, value):
        traces.append(law)
        return law.log_prob(value)

    values = jnp.array([1.5, 2.5])
    laws = [row.build(x) for x in values]
    point = laws[0].sample(KEY)
    scores = [score(law, point) for law in laws]
    assert len(traces) == 1
    assert scores[0] != scores[1]
    mapped = jax.jit(jax.vmap(lambda x: row.build(x).log_prob(point)))(values)
    np.testing.assert_allclose(mapped, scores, atol=1e-5)
    returned = jax.jit(row.build)(values[1])
    np.testing.assert_allclose(score(returned, point), scores[1], atol=1e-5)


@pytest.mark.slow
@each_row
def test_it_is_normalised_and_its_draws_and_moments_follow_its_density(row):
    law = row.build(jnp.array(1.5))
    points, weights = row.grid()
    probs = np.exp(jax.jit(law.log_prob)(points)) * weights
    assert probs.sum() == pytest.approx(1, abs=2e-4)
    mean = probs @ points
    variance = probs @ (points - mean) ** 2
    if row.has_moments:
        np.testing.assert_allclose(law.mean, mean, rtol=5e-4)
        np.testing.assert_allclose(law.variance, variance, rtol=5e-4)
    draws = np.asarray(law.sample(KEY, (100_000,)), float)
    if law.is_discrete:
        flat = points.reshape(len(points), -1)
        cells = (draws.reshape(len(draws), 1, -1) == flat).all(axis=2)
        assert cells.any(axis=1).all()
        assert_frequencies(cells.argmax(axis=1), probs)
    else:
        assert_mean(draws, mean)
        assert_mean((draws - mean) ** 2, variance)
        wrong = row.build(jnp.array(1.6)).sample(KEY, (100_000,))
        assert (abs(wrong.mean(0) - mean) > LIMIT * np.sqrt(variance / 1e5)).any()
