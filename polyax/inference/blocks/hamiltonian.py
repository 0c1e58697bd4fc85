"""Hamiltonian steps that follow a normal approximation exactly, and leapfrog only over its error.

A quarter turn under the normal is an independent draw from it. So where the posterior is nearly
normal one gradient gives one independent draw (Shahbaba et al. 2014), and elsewhere a few do.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from polyax.distributions.special import product
from polyax.distributions.uniform import Key, draw_normal_and_uniform
from polyax.inference.blocks.metropolis import tune

Vector = Float[Array, " coordinate"]
Square = Float[Array, "dense dense"]

_MOST_STEPS = 200


class Point(NamedTuple):
    """The log density may come as terms, whose differences keep their digits in float32."""

    position: Vector
    log_density: Float[Array, "*term"]
    gradient: Vector


class Reference(NamedTuple):
    """The first coordinates are about N(mean, factor factorᵀ), and the rest standard normal.

    Attributes
    ----------
    step
        The largest angle of one leapfrog step.
    moments
        Warm-up's sums of v vᵀ, for v = (1, position) and v = (1, gradient).
    """

    mean: Float[Array, " dense"]
    factor: Square
    inverse: Square
    step: Float[Array, ""]
    moments: Float[Array, "2 dense+1 dense+1"]


def unlocated(position: Vector, shape: tuple[int, ...] = ()) -> Point:
    """Give a point whose density `rotate` is to find. So the gradient is compiled only there."""
    return Point(position, jnp.full(shape, jnp.nan, position.dtype), jnp.zeros_like(position))


def _locate(log_density: Callable[[Vector], Array], position: Vector) -> Point:
    terms, pull_back = jax.vjp(log_density, position)
    return Point(position, terms, *pull_back(jnp.ones_like(terms)))


def _choose(condition: Array, first: Any, second: Any) -> Any:
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), first, second)


def _on_dense(matrix: Square, vector: Vector) -> Vector:
    head = product(matrix, vector[: len(matrix)])
    return head if len(head) == len(vector) else jnp.concatenate([head, vector[len(matrix) :]])


def rotate(
    key: Key, start: Point, reference: Reference, log_density: Callable[[Vector], Array]
) -> tuple[Point, Float[Array, ""]]:
    """Travel about a quarter turn. Give the new point, and the chance that it was accepted."""
    normals, uniforms = draw_normal_and_uniform(key, (len(start.position) + 1,))
    mean = jnp.pad(reference.mean, (0, len(start.position) - len(reference.mean)))
    angle = 1.3 + 0.7 * uniforms[0]
    count = jnp.minimum(jnp.ceil(angle / reference.step), _MOST_STEPS)
    step = jnp.minimum(angle / count, reference.step)

    def leap(i: Array, carry: tuple[Point, Point, Vector, Vector]) -> tuple:
        start, point, white, momentum = carry
        size = jnp.where(i < 0, 0, step)
        momentum += size / 2 * (_on_dense(reference.factor.T, point.gradient) + white)
        cos, sin = jnp.cos(size), jnp.sin(size)
        white, momentum = cos * white + sin * momentum, cos * momentum - sin * white
        position = jnp.where(i < 0, point.position, mean + _on_dense(reference.factor, white))
        point = _locate(log_density, position)
        momentum += size / 2 * (_on_dense(reference.factor.T, point.gradient) + white)
        return _choose(i < 0, point, start), point, white, momentum

    first = start, start, _on_dense(reference.inverse, start.position - mean), normals[1:]
    unknown = jnp.isnan(start.log_density).any().astype(int)
    start, end, _, momentum = lax.fori_loop(-unknown, count.astype(int), leap, first)
    gain = (end.log_density - start.log_density).sum() + (normals[1:] ** 2 - momentum**2).sum() / 2
    chance = jnp.where(jnp.isfinite(gain), jnp.exp(jnp.minimum(gain, 0)), 0)
    return _choose(uniforms[1] < chance, end, start), chance


def _refit(old: Reference) -> Reference:
    """Fit the normal whose gradients are closest to those seen. For a normal posterior it is exact.

    Its covariance Σ solves Σ Cov(gradient) Σ = Cov(position). The old one counts for a few draws.
    """
    count, means = old.moments[0, 0, 0], old.moments[:, 0, 1:] / old.moments[0, 0, 0]
    scatter = old.moments[:, 1:, 1:] - count * means[:, :, None] * means[:, None]
    lower = jnp.linalg.cholesky(scatter[0] + 3 * product(old.factor, old.factor.T))
    slopes = scatter[1] + 3 * product(old.inverse.T, old.inverse)
    values, vectors = jnp.linalg.eigh(product(product(lower.T, slopes), lower))
    factor = product(lower, vectors) * values**-0.25
    inverse = (solve_triangular(lower, vectors, lower=True, trans=1) * values**0.25).T
    mean = means[0] + product(factor, product(means[1], factor))
    new = Reference(mean, factor, inverse, old.step, old.moments / 2)
    return _choose(jnp.isfinite(inverse.sum()), new, old)


def adapt(reference: Reference, point: Point, chance: Array, index: Any) -> Reference:
    """Learn from one warm-up step. Every hundredth, but not the last, refits the normal."""
    size = len(reference.mean)
    seen = jnp.pad(
        jnp.stack([point.position, point.gradient])[:, :size], ((0, 0), (1, 0)), constant_values=1
    )
    reference = reference._replace(
        step=jnp.minimum(tune(reference.step, chance, 0.75, index), 2),
        moments=reference.moments + seen[:, :, None] * seen[:, None],
    )
    due = (index % 100 == 0) & (reference.moments[0, 0, 0] > 50)
    return lax.cond(due, _refit, lambda reference: reference, reference)
