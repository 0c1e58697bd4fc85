"""The Pólya-Gamma distribution."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import promote_shapes, validate_sample

from polyax.distributions.fusion import draw_in_chunks
from polyax.distributions.polya_gamma_density import log_density
from polyax.distributions.polya_gamma_draws import (
    LARGE_TILT,
    Batch,
    draw_by_series,
    draw_by_sum,
    draw_polya_gamma,
    tail_sums,
)
from polyax.distributions.uniform import Key, as_philox, draw_normal_and_uniform

_METHODS = {"series": draw_polya_gamma, "sum": draw_by_sum}


@partial(jax.jit, static_argnames=("shape", "method"))
def _sample(key: Key, b: Array, c: Array, shape: tuple[int, ...], method: str) -> Array:
    b, c = (jnp.broadcast_to(x, shape).ravel() for x in (b, c))
    draws = draw_in_chunks(as_philox(key), b, lambda k, b, take: _METHODS[method](k, b, take(c)))
    return draws.reshape(shape)


class PolyaGamma(Distribution):
    """The Pólya-Gamma distribution PG(b, c) of Polson, Scott and Windle (2013).

    Parameters
    ----------
    b
        The shape: any positive real number.
    c
        The tilt. The distribution is even in it.
    method
        ``"series"`` costs no more for large b than for small. It is within Kolmogorov distance
        1e-6 of the law for b ≥ 1, and has no approximation for b < 1. ``"sum"`` is the reference:
        it adds exact PG(1, c) draws, so its cost is proportional to b.

    Examples
    --------
    >>> omega = PolyaGamma(2.5, 0.0)
    >>> round(float(omega.mean), 4)
    0.625
    >>> omega.sample(jax.random.key(0), (3,)).shape
    (3,)
    """

    arg_constraints: ClassVar = {"b": constraints.positive, "c": constraints.real}
    support = constraints.positive
    pytree_aux_fields = ("method",)

    def __init__(
        self,
        b: Float[ArrayLike, "*#batch"],
        c: Float[ArrayLike, "*#batch"] = 0.0,
        *,
        method: Literal["series", "sum"] = "series",
        validate_args: bool | None = None,
    ) -> None:
        if method not in _METHODS:
            raise ValueError(f"method must be one of {list(_METHODS)}, not {method!r}")
        self.b, self.c = promote_shapes(jnp.asarray(b, float), jnp.asarray(c, float))
        self.method = method
        batch_shape = lax.broadcast_shapes(self.b.shape, self.c.shape)
        super().__init__(batch_shape, validate_args=validate_args)

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Float[Array, "..."]:
        return _sample(key, self.b, self.c, tuple(sample_shape) + self.batch_shape, self.method)

    @validate_sample
    def log_prob(self, value: Float[ArrayLike, "..."]) -> Float[Array, "..."]:
        value = jnp.asarray(value, float)
        outside = (value <= 0) | (value == jnp.inf)
        return jnp.where(
            outside, -jnp.inf, log_density(jnp.where(outside, 1, value), self.b, self.c)
        )

    def _series_or(self, power: int, closed_form: Array) -> Array:
        """The closed forms are 0/0 at c = 0 and cancel near it, so sum the series there."""
        near = tail_sums(jnp.clip(self.c, -LARGE_TILT, LARGE_TILT), 0)[power - 1]
        return self.b * jnp.where(jnp.abs(self.c) < 4, near, closed_form)

    @property
    def mean(self) -> Float[Array, "*batch"]:
        c = jnp.maximum(jnp.abs(self.c), 1)
        return self._series_or(1, jnp.tanh(c / 2) / (2 * c))

    @property
    def variance(self) -> Float[Array, "*batch"]:
        c = jnp.maximum(jnp.abs(self.c), 1)
        sech_squared = 4 * jax.nn.sigmoid(c) * jax.nn.sigmoid(-c)
        return self._series_or(2, (2 * jnp.tanh(c / 2) - c * sech_squared) / (4 * c**3))


def _matched(b: Batch, c: Batch, deviation: Callable[[PolyaGamma], Batch]) -> Batch:
    one = PolyaGamma(jnp.ones_like(c), c, validate_args=False)
    return jnp.maximum(b * one.mean + jnp.sqrt(b) * deviation(one), 0)


def draw_by_normal(key: Key, b: Batch, c: Batch) -> Batch:
    """Approximate PG(b, c) by the normal with its mean and variance, cut off at 0."""
    noise = draw_normal_and_uniform(key, c.shape)[0]
    return _matched(b, c, lambda one: jnp.sqrt(one.variance) * noise)


def draw_by_subsample(key: Key, b: Batch, c: Batch) -> Batch:
    """Approximate PG(b, c) by one PG(1, c) draw, moved and scaled to match (Chen et al. 2013)."""
    return _matched(b, c, lambda one: draw_by_series(key, jnp.ones_like(c), c) - one.mean)


APPROXIMATIONS = {"normal": draw_by_normal, "subsampled": draw_by_subsample}
