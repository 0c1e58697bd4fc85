"""The concentration of Dirichlet vectors that have been integrated out."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Real
from numpyro.distributions import Distribution

from polyax.distributions.gamma import draw_log_gamma
from polyax.distributions.uniform import Key, draw_uniform
from polyax.inference import shards
from polyax.inference.blocks.slice_step import slice_positive
from polyax.priors.hyperparameters import is_learnt


def expected_tables(counts: Array, concentration: Array) -> Array:
    """Give roughly the mean of `draw_table_counts`, for one logarithm."""
    a = concentration
    return jnp.where(counts > 0, 1 + a * jnp.log((a + counts - 0.5) / (a + 0.5)), 0)


def draw_table_counts(
    key: Key,
    counts: Int[Array, "row column"],
    concentration: Float[Array, "#row #column"],
    capacity: int,
    first: Any = 0,
    others: Int[Array, "row column"] | None = None,
) -> Int[Array, "row column"]:
    """Draw the tables that each cell's customers fill in a Chinese restaurant.

    t ~ Σ_{j < n} Bernoulli(a / (a + j)), for a cell with count n and concentration a.
    ``capacity`` is a static bound on the sum of the counts. If it is less, only that many
    customers are seated, from the ``first``. With ``others`` added to a cell's concentration, give
    only the tables that are due to a.
    """
    flat = counts.ravel()
    ends = jnp.cumsum(flat) - first
    # Number the customers cell by cell. Those past the last cell are dropped.
    cells = jnp.cumsum(jnp.zeros(capacity, jnp.int32).at[ends.clip(0)].add(1, mode="drop"))
    earlier = ends.at[cells].get(mode="clip") - 1 - jnp.arange(capacity)
    if others is not None:
        earlier += others.ravel().at[cells].get(mode="clip")
    a = jnp.broadcast_to(concentration, counts.shape).ravel().at[cells].get(mode="clip")
    opens = draw_uniform(key, (capacity,)) * (a + earlier) <= a
    tables = jnp.zeros_like(flat).at[cells].add(opens.astype(flat.dtype), mode="drop")
    return tables.reshape(counts.shape)


def draw_exposure(key: Key, mass: Array, totals: Int[Array, " vector"]) -> Float[Array, ""]:
    """Draw −Σ log q_g for q_g ~ Beta(A, n_g), which turns Π Γ(A) / Γ(A + n_g) into Π q_g^A."""
    logs = draw_log_gamma(key, jnp.stack(jnp.broadcast_arrays(totals.astype(float), mass)))
    return jax.nn.softplus(logs[0] - logs[1]).sum()


def draw_given_tables(
    key: Key,
    concentration: Float[Array, "*category"],
    prior: Distribution,
    tables: Real[Array, "*category"],
    rate: Float[Array, ""],
) -> Float[Array, "*category"]:
    """Update a under p(a) Π_k a_k^t_k exp(−rate a_k). The categories may share one value."""
    if concentration.ndim == 0:
        tables, rate = tables.sum(), rate * tables.size
    return slice_positive(
        key,
        concentration,
        prior,
        lambda delta: tables * delta - rate * concentration * jnp.expm1(delta),
    )


def draw_concentration(
    key: Key,
    concentration: Float[Array, "*category"],
    prior: Distribution,
    counts: Int[Array, "row column"],
    capacity: int,
    axis: int,
    others: Int[Array, "row column"] | None = None,
) -> Float[Array, "*category"]:
    """Update a, one value or one for each category, where counts along ``axis`` are DM(a).

    With the tables t and with q_g ~ Beta(Σ a, n_g) for each vector g of n_g counts, the conditional
    is p(a) Π_k a_k^t_k (Π_g q_g)^a_k (Teh et al. 2006). Any ``others`` are a fixed
    addition to a.

    Rows that are vectors are a shard's own documents. Otherwise every shard has the whole table,
    and seats its share of the customers.
    """
    table_key, beta_key, slice_key = jax.random.split(key, 3)
    size = counts.shape[axis]
    spread = jnp.expand_dims(concentration, 1 - axis) if concentration.ndim else concentration
    first = 0 if axis else shards.number() * capacity
    tables = draw_table_counts(shards.own(table_key), counts, spread, capacity, first, others)
    tables = shards.total(tables.sum(axis=1 - axis))
    mass = jnp.broadcast_to(concentration, (size,)).sum()
    mass = mass if others is None else mass + others.sum(axis=axis)
    rate = draw_exposure(shards.own(beta_key) if axis else beta_key, mass, counts.sum(axis=axis))
    rate = shards.total(rate) if axis else rate
    return draw_given_tables(slice_key, concentration, prior, tables, rate)


def learn_concentration(
    key: Key,
    concentration: Float[Array, "*category"],
    prior: Any,
    counts: Int[Array, "row column"],
    capacity: int,
    axis: int,
    index: Int[Array, ""],
    others: Int[Array, "row column"] | None = None,
) -> tuple[Float[Array, "*category"], Bool[Array, ""] | bool]:
    """Apply `draw_concentration` on every fifth sweep, unless it is fixed. Also say if it did.

    An update costs nearly as much as the rest of a sweep, and the counts behind it move slowly.
    """
    if not is_learnt(prior):
        return concentration, False
    due = index % 5 == 0
    draw = partial(draw_concentration, key, concentration, prior, counts, capacity, axis, others)
    return lax.cond(due, draw, lambda: concentration), due
