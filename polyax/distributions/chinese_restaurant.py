"""The partition that a Dirichlet or Pitman-Yor process makes, and its number of clusters."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import promote_shapes, validate_sample
from scipy import special

from polyax.distributions.stick_breaking import check_discount
from polyax.distributions.uniform import Key, as_philox, draw_uniform_pair


def _seat(key: Key, alpha: Array, discount: Array, size: int) -> Int[Array, " item"]:
    """A table's weight n − d is 1 for each customer but its first, and 1 − d for itself."""

    def seat(carry: tuple[Array, Array], step: tuple) -> tuple[tuple[Array, Array], Array]:
        (tables, joined), (i, pick_key, u) = carry, step
        weight, joiners = u * (alpha + i), i - tables
        opens = (i == 0) | (weight < alpha + discount * tables)
        follows = weight >= alpha + tables
        pick = jax.random.randint(pick_key, (), 0, jnp.where(follows, joiners, tables))
        label = jnp.where(opens, tables, jnp.where(follows, joined[pick], pick))
        return (tables + opens, joined.at[joiners].set(label)), label

    kind_key, pick_key = jax.random.split(key)
    coarse, fine = draw_uniform_pair(kind_key, (size,))
    # Opening a table grows rare, so one uniform's steps would be too coarse.
    u = (jnp.floor(coarse * 2**16) + fine) / 2**16
    steps = jnp.arange(size), jax.random.split(pick_key, size), jnp.minimum(u, 1 - 2**-24)
    return lax.scan(seat, (jnp.zeros((), int), jnp.zeros(size, int)), steps)[1]


class ChineseRestaurantProcess(Distribution):
    """A random partition of ``num_items`` items, as a label for each.

    Draws number the clusters in order of first appearance. `log_prob` is the probability of the
    partition, whichever labels below ``num_items`` describe it.

    Examples
    --------
    >>> round(float(jnp.exp(ChineseRestaurantProcess(1.0, 3).log_prob(jnp.array([0, 1, 0])))), 4)
    0.1667
    """

    arg_constraints: ClassVar = {
        "concentration": constraints.greater_than(-1.0),
        "discount": constraints.unit_interval,
    }

    def __init__(
        self,
        concentration: Float[ArrayLike, "*#batch"],
        num_items: int,
        discount: Float[ArrayLike, "*#batch"] = 0.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(num_items, int | np.integer) or num_items < 1:
            raise ValueError(f"num_items must be a whole number of at least 1, not {num_items!r}")
        check_discount(concentration, discount)
        alpha, d = jnp.asarray(concentration, float), jnp.asarray(discount, float)
        self.concentration, self.discount = promote_shapes(alpha, d)
        batch_shape = lax.broadcast_shapes(alpha.shape, d.shape)
        super().__init__(batch_shape, (int(num_items),), validate_args=validate_args)

    @property
    def num_items(self) -> int:
        return self.event_shape[0]

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        return constraints.independent(constraints.integer_interval(0, self.num_items - 1), 1)

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Int[Array, "... item"]:
        shape = (*sample_shape, *self.batch_shape)
        alpha, d = (jnp.broadcast_to(x, shape).ravel() for x in (self.concentration, self.discount))
        keys = jax.random.split(as_philox(key), alpha.size)
        labels = jax.vmap(_seat, (0, 0, 0, None))(keys, alpha, d, self.num_items)
        return labels.reshape(*shape, self.num_items)

    @validate_sample
    def log_prob(self, value: Int[ArrayLike, "... item"]) -> Float[Array, "..."]:
        # Seat the items cluster by cluster, and multiply the chance of each seat.
        labels, i = jnp.sort(jnp.asarray(value), axis=-1), jnp.arange(1, self.num_items)
        opens = labels[..., 1:] != labels[..., :-1]
        first = lax.cummax(jnp.where(opens, i, 0), axis=opens.ndim - 1)
        alpha, d = self.concentration[..., None], self.discount[..., None]
        weights = jnp.where(opens, alpha + d * jnp.cumsum(opens, axis=-1), i - first - d)
        return jnp.log(weights / (alpha + i)).sum(axis=-1)


def _sum_of_steps(alpha: np.ndarray, d: np.ndarray, count: int) -> np.ndarray:
    """Give Σ log(1 + d / (α + i)) / d over 0 < i < count, which at d = 0 is Σ 1 / (α + i)."""
    near = np.arange(1, min(count, 1000))
    x = 1 / (alpha[..., None] + near)
    total = (x / special.exprel(np.log1p(d[..., None] * x))).sum(axis=-1)
    if count <= 1000:
        return total
    # The far terms are 1 / z + (d² / 12) / z³ + …, at z = α + i + d / 2. Sum them as integrals.
    low, high = alpha + (d + 1999) / 2, alpha + (d - 1) / 2 + count
    return total + np.log1p((count - 1000) / low) + (d**2 - 1) / 24 * (low**-2 - high**-2)


def expected_num_clusters(
    concentration: Float[ArrayLike, "*#batch"],
    num_items: int,
    discount: Float[ArrayLike, "*#batch"] = 0.0,
) -> Float[np.ndarray, "*batch"]:
    """Give the prior mean of the number of clusters among so many items, in NumPy float64.

    Examples
    --------
    >>> expected_num_clusters(1.0, 20).round(3).item()
    3.598
    """
    check_discount(concentration, discount)
    if num_items < 1:
        raise ValueError(f"num_items must be at least 1, not {num_items}")
    alpha, d = np.broadcast_arrays(np.asarray(concentration, float), np.asarray(discount, float))
    steps = _sum_of_steps(alpha, d, num_items)
    return 1 + (alpha + d) * steps * special.exprel(d * steps)


def concentration_for(num_clusters: float, num_items: int, discount: float = 0.0) -> float:
    """Give the concentration at which `expected_num_clusters` is ``num_clusters``.

    Examples
    --------
    >>> round(concentration_for(5, 1000), 3)
    0.589
    """
    from scipy.optimize import brentq

    check_discount(1.0, discount)
    if not 1 < num_clusters < num_items:
        raise ValueError(f"num_clusters must lie between 1 and {num_items}, not {num_clusters}")

    def excess(log: float) -> float:
        return (
            float(expected_num_clusters(np.exp(log) - discount, num_items, discount)) - num_clusters
        )

    return float(np.exp(brentq(excess, -35, 70, xtol=1e-13)) - discount)
