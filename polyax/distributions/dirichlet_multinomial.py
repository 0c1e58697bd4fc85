"""The Dirichlet-multinomial distribution."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real
from numpyro.distributions import BetaBinomial, Dirichlet, Distribution, constraints
from numpyro.distributions.util import promote_shapes, validate_sample
from scipy import sparse

from polyax.distributions.dirichlet_multinomial_pmf import (
    dense_log_pmf,
    log_multinomial_coefficient,
    sparse_log_pmf,
)
from polyax.distributions.double_word import as_double, exact_sum
from polyax.distributions.gamma import draw_log_gamma
from polyax.distributions.multinomial import draw_multinomial
from polyax.distributions.sparse_counts import SparseCounts
from polyax.distributions.uniform import Key, as_philox

Counts = Real[ArrayLike, "... category"]


class _CountVectors(constraints.multinomial):
    """NumPyro's constraint, but with a sum that float32 does not round."""

    def __call__(self, x: Any) -> Bool[Array, "..."]:
        x, dtype = jnp.asarray(x), jnp.result_type(float)
        total = exact_sum(x, partial(jnp.sum, axis=-1), lambda y: y[..., None], dtype)
        wanted = as_double(jnp.asarray(self.upper_bound), dtype)
        return (x >= 0).all(axis=-1) & (total.high == wanted.high) & (total.low == wanted.low)


@partial(jax.jit, static_argnums=(3, 4))
def _draw(key: Key, concentration: Array, total: Array, shape: tuple, dtype: jnp.dtype) -> Array:
    # At a total of a billion, the spread of a proportion is a few hundred steps of float32.
    with jax.enable_x64(True):
        gamma_key, count_key = jax.random.split(as_philox(key))
        logits = draw_log_gamma(gamma_key, jnp.broadcast_to(concentration.astype(float), shape))
        total = jnp.broadcast_to(total.astype(float), shape[:-1])
        return draw_multinomial(count_key, total, logits).astype(dtype)


_dense, _sparse = jax.jit(dense_log_pmf), jax.jit(sparse_log_pmf)


class DirichletMultinomial(Distribution):
    """Counts x ~ Multinomial(n, p), with p ~ Dirichlet(a) integrated out (Mosimann 1962).

    It replaces NumPyro's class of this name. Its log-pmf and the derivatives keep their accuracy
    at concentrations from 1e-8 to 1e12 and totals up to 1e9, in float32 too.

    Parameters
    ----------
    concentration
        a, with the categories along the last axis.
    total_count
        n, which may differ by row.
    total_count_max
        Ignored. NumPyro's class needs it to sample under `jax.jit`.

    Examples
    --------
    >>> law = DirichletMultinomial(jnp.array([1.0, 1.0]), total_count=4)
    >>> round(float(jnp.exp(law.log_prob(jnp.array([1, 3])))), 6)
    0.2
    >>> law.update(jnp.array([3, 0])).mean.round(3).tolist() == jnp.array([3.2, 0.8]).tolist()
    True
    """

    arg_constraints: ClassVar = {
        "concentration": constraints.independent(constraints.positive, 1),
        "total_count": constraints.nonnegative_integer,
    }

    def __init__(
        self,
        concentration: Float[ArrayLike, "*#batch category"],
        total_count: Int[ArrayLike, "*#batch"] = 1,
        *,
        total_count_max: int | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if np.ndim(concentration) < 1:
            raise ValueError("concentration needs an axis of categories")
        most = np.iinfo(jnp.result_type(int)).max
        if not isinstance(total_count, Array) and np.max(total_count, initial=0) > most:
            raise ValueError(f"total_count may be at most {most:,}, unless float64 is enabled")
        a, n = jnp.asarray(concentration, float), jnp.asarray(total_count)
        batch_shape = lax.broadcast_shapes(a.shape[:-1], n.shape)
        [self.concentration] = promote_shapes(a, shape=batch_shape + a.shape[-1:])
        [self.total_count] = promote_shapes(n, shape=batch_shape)
        super().__init__(batch_shape, a.shape[-1:], validate_args=validate_args)

    @classmethod
    def from_proportions(
        cls,
        proportions: Float[ArrayLike, "*#batch category"],
        intraclass_correlation: Float[ArrayLike, "*#batch"],
        total_count: Int[ArrayLike, "*#batch"] = 1,
    ) -> Self:
        """Build it from mean proportions (or mean counts), and the correlation r of two trials.

        The variance is 1 + (n − 1) r times the multinomial's, for 0 < r < 1.
        """
        p, r = jnp.asarray(proportions, float), jnp.asarray(intraclass_correlation)[..., None]
        return cls(p / p.sum(axis=-1, keepdims=True) * (1 - r) / r, total_count)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        return _CountVectors(self.total_count)

    @classmethod
    def infer_shapes(cls, concentration: tuple, total_count: tuple = ()) -> tuple[tuple, tuple]:
        return lax.broadcast_shapes(concentration[:-1], total_count), concentration[-1:]

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Int[Array, "... category"]:
        a, n = lax.stop_gradient((self.concentration, self.total_count))
        return _draw(key, a, n, self.shape(sample_shape), jnp.result_type(int))

    def _counts(self, value: Counts) -> Array:
        counts = jnp.asarray(value)
        if counts.shape[-1:] != self.event_shape:
            raise ValueError(f"expected {self.event_shape[0]} categories, not shape {counts.shape}")
        return counts.astype(float if jnp.issubdtype(counts.dtype, jnp.floating) else int)

    @validate_sample
    def log_prob(self, value: Counts) -> Float[Array, "..."]:
        logs = _dense(self.concentration, self._counts(value))
        return jnp.broadcast_to(logs, lax.broadcast_shapes(logs.shape, self.batch_shape))

    def sparse_log_prob(self, counts: SparseCounts | sparse.sparray) -> Float[Array, " row"]:
        """Give `log_prob` of each row of a sparse matrix, given that row's own total.

        It costs the non-zero counts and one pass over ``concentration``, which is one vector or a
        row for each row. To pass the matrix through `jax.jit`, make it a `SparseCounts`.
        """
        if not isinstance(counts, SparseCounts):
            counts = SparseCounts.from_matrix(counts)
        a, (rows, size) = self.concentration, counts.shape
        if a.shape not in ((size,), (1, size), (rows, size)):
            raise ValueError(f"counts of shape {counts.shape} do not suit concentration {a.shape}")
        a = a.reshape(-1, size)
        return _sparse(a, counts, jnp.arange(rows) % len(a))

    def ordered_log_prob(self, counts: Counts) -> Float[Array, "..."]:
        """Give the log-probability of one sequence of labels that has these counts."""
        a, counts = self.concentration, self._counts(counts)
        return _dense(a, counts) - log_multinomial_coefficient(counts, a.dtype)

    @property
    def proportions(self) -> Float[Array, "*batch category"]:
        """The mean of p."""
        a = self.concentration
        return jnp.broadcast_to(a / a.sum(axis=-1, keepdims=True), self.shape())

    @property
    def intraclass_correlation(self) -> Float[Array, "*batch"]:
        """The correlation of two trials, 1 / (1 + Σa)."""
        return jnp.broadcast_to(1 / (1 + self.concentration.sum(axis=-1)), self.batch_shape)

    @property
    def _others(self) -> Float[Array, "*#batch category"]:
        """Σ_{j≠k} a_j. Subtracting would cancel for the largest, so that one is added up."""
        a = self.concentration
        largest = jax.nn.one_hot(a.argmax(axis=-1), a.shape[-1], dtype=bool)
        rest = jnp.where(largest, 0, a).sum(axis=-1, keepdims=True)
        return jnp.where(largest, rest, a.sum(axis=-1, keepdims=True) - a)

    @property
    def _spread(self) -> Float[Array, "*batch 1"]:
        n = self.total_count.astype(float)
        return (n * (1 + (n - 1) * self.intraclass_correlation))[..., None]

    @property
    def mean(self) -> Float[Array, "*batch category"]:
        return self.total_count[..., None] * self.proportions

    @property
    def variance(self) -> Float[Array, "*batch category"]:
        mass = self.concentration.sum(axis=-1, keepdims=True)
        return self._spread * self.proportions * (self._others / mass)

    @property
    def covariance_matrix(self) -> Float[Array, "*batch category category"]:
        p, same = self.proportions, np.eye(self.event_shape[0], dtype=bool)
        return jnp.where(
            same, self.variance[..., None], -(self._spread * p)[..., None] * p[..., None, :]
        )

    @property
    def correlation_matrix(self) -> Float[Array, "*batch category category"]:
        root = jnp.broadcast_to(jnp.sqrt(self.concentration / self._others), self.shape())
        return jnp.where(np.eye(self.event_shape[0]), 1, -root[..., None] * root[..., None, :])

    def merge(self, groups: Sequence[Sequence[int]]) -> Self:
        """Give the law of the counts summed within groups, which must hold each category once.

        Examples
        --------
        >>> DirichletMultinomial(jnp.array([1.0, 2.0, 4.0])).merge([[0, 2], [1]]).concentration
        Array([5., 2.], dtype=float32)
        """
        size = self.event_shape[0]
        listed = all(np.ndim(group) == 1 and len(group) for group in groups)
        if not listed or sorted(k for group in groups for k in group) != list(range(size)):
            raise ValueError(f"groups must be lists that hold each of 0 to {size - 1} once")
        sums = [self.concentration[..., np.asarray(group)].sum(axis=-1) for group in groups]
        return type(self)(jnp.stack(sums, axis=-1), self.total_count)

    def marginal(self, category: int) -> BetaBinomial:
        """Give the law of one category's count."""
        k = range(self.event_shape[0])[category]
        return _BetaBinomial(self.concentration[..., k], self._others[..., k], self.total_count)

    def posterior(self, counts: Counts) -> Dirichlet:
        """Give the law of p after seeing counts."""
        return Dirichlet(self.concentration + self._counts(counts))

    def update(self, counts: Counts, total_count: Int[ArrayLike, "*#batch"] | None = None) -> Self:
        """Give the law of further counts from the same p. By default the total stays."""
        total = self.total_count if total_count is None else total_count
        return type(self)(self.concentration + self._counts(counts), total)

    def predictive(self, counts: Counts) -> Float[Array, "... category"]:
        """Give the urn's probability of each category for the next draw, after these counts."""
        return self.update(counts).proportions


class _BetaBinomial(BetaBinomial):
    """NumPyro's beta-binomial, with the accuracy of the two-category case above."""

    def _pair(self) -> DirichletMultinomial:
        pair = jnp.broadcast_arrays(self.concentration1, self.concentration0)
        return DirichletMultinomial(jnp.stack(pair, axis=-1), self.total_count, validate_args=False)

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Int[Array, "..."]:
        return self._pair().sample(key, sample_shape)[..., 0]

    @validate_sample
    def log_prob(self, value: Real[ArrayLike, "..."]) -> Float[Array, "..."]:
        pair = jnp.broadcast_arrays(value, self.total_count - value)
        return self._pair().log_prob(jnp.stack(pair, axis=-1))
