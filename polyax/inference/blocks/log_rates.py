"""Coefficients of log rates, when categories are independent given their exposures.

Given q_i ~ Beta(A_i, n_i), a Dirichlet-multinomial row has the likelihood Π_k (a_k)_{x_k}
q_i^{a_k}. Given the tables t that x customers fill, (a)_x becomes a^t, and the likelihood is
Poisson's.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from polyax.data.padding import padded
from polyax.distributions import SparseCounts
from polyax.distributions.fusion import stored
from polyax.distributions.gamma import draw_log_gamma
from polyax.distributions.small_matrices import cholesky, solve_lower
from polyax.distributions.special import digamma_step, log_rising_ratio, product, table_information
from polyax.distributions.uniform import Key, draw_normal_and_uniform, draw_uniform

Table = Float[Array, "group category"]
Coefficients = Float[Array, "term category"]
Mask = Bool[Array, "term category"]

# Drawing tables costs a uniform for each customer. Beyond this many, summing them out is cheaper.
MOST_SEATED = 6


class LargeCounts(NamedTuple):
    """Distinct pairs of a cell of the flattened `Table` and a count, and how often each occurs."""

    cells: Int[Array, " entry"]
    counts: Float[Array, " entry"]
    times: Float[Array, " entry"]


class Seating(NamedTuple):
    """Counts as customers. The first in a cell surely opens a table, and each later one may."""

    firsts: Int[Array, "group category"]
    cells: Int[Array, " customer"]
    earlier: Float[Array, " customer"]
    large: LargeCounts


def seat(entries: SparseCounts, groups: Int[np.ndarray, " row"], num_groups: int) -> Seating:
    """Lay counts out on the host."""
    size, counts = entries.shape[1], np.asarray(entries.counts)
    cells = groups[np.asarray(entries.rows)].astype(np.int64) * size + entries.columns
    small = counts <= MOST_SEATED
    firsts = np.bincount(cells[small], minlength=num_groups * size).reshape(-1, size)
    which, earlier = np.nonzero(counts[small, None] > np.arange(1, MOST_SEATED))
    pairs, times = np.unique(cells[~small] << 31 | counts[~small], return_counts=True)
    large = padded(pairs >> 31, 0), padded(1.0 * (pairs & 2**31 - 1), 1), padded(1.0 * times, 0)
    # Customers who only pad never open a table.
    seated: tuple = firsts, padded(cells[small][which], 0), padded(earlier + 1.0, np.inf)
    return Seating(*seated, LargeCounts(*large))  # type: ignore[call-arg]


class Evidence(NamedTuple):
    """The likelihood of rates a: Π a^tables exp(−a exposure) by cell, and (a)_x if large."""

    tables: Table
    exposure: Float[Array, "group #category"]
    large: LargeCounts | None = None

    def _add_large(self, table: Table, values: Float[Array, " entry"] | float) -> Table:
        assert self.large is not None
        return (
            table.ravel().at[self.large.cells].add(self.large.times * values).reshape(table.shape)
        )

    def gain(self, rates: Table, change: Table) -> Float[Array, " category"]:
        """Give the log-likelihood's gain from moving to ``rates * exp(change)``."""
        gap = rates * jnp.expm1(change)
        gains = self.tables * change - gap * self.exposure
        if self.large is not None:
            moved = stored((rates, rates * jnp.exp(change), gap))
            a, b, e = (x.ravel()[self.large.cells] for x in moved)
            gains = self._add_large(gains, log_rising_ratio(a, b, e, self.large.counts))
        return gains.sum(axis=0)

    def least_information(self) -> Float[Array, " category"]:
        """Bound the information of a factor on each category's rates, whatever they are."""
        return self._add_large(self.tables, 1.0).sum(axis=0)

    def slope_and_curvature(self, rates: Table) -> tuple[Table, Table]:
        """Give the derivative in log a, and a positive curvature between a and the mode."""
        expected = rates * self.exposure
        if self.large is None:
            return self.tables - expected, (self.tables + expected) / 2
        # A large count has this mean number of tables, and less information by their variance.
        a, x = rates.ravel()[self.large.cells], self.large.counts
        tables = self._add_large(self.tables, digamma_step(a, x))
        information = self._add_large(self.tables, table_information(a, x))
        return tables - expected, (tables + expected) / 2 * jnp.where(
            tables > 0, information / tables, 1
        )


def draw_evidence(
    key: Key, rates: Table, seating: Seating, groups: Int[Array, " row"], totals: Int[Array, " row"]
) -> Evidence:
    """Draw each row's exposure −log q, with q ~ Beta(A, n), and the tables of the small counts."""
    beta_key, table_key = jax.random.split(key)
    logs = draw_log_gamma(beta_key, jnp.stack([totals.astype(float), rates.sum(axis=1)[groups]]))
    exposure = jax.ops.segment_sum(jax.nn.softplus(logs[0] - logs[1]), groups, len(rates))
    a = rates.ravel()[seating.cells]
    opens = draw_uniform(table_key, a.shape) * (a + seating.earlier) <= a
    tables = seating.firsts.ravel().at[seating.cells].add(opens.astype(seating.firsts.dtype))
    return Evidence(tables.reshape(rates.shape).astype(float), exposure[:, None], seating.large)


class SlabPrior(NamedTuple):
    """Each coefficient that is in the model is normal. ``log_odds`` is that of being in."""

    mean: Float[Array, " term"]
    scale: Float[Array, " term"]
    log_odds: Float[Array, " term"]

    def log_prob(self, coefficients: Coefficients, active: Mask) -> Float[Array, " category"]:
        """Leave out 2π, as `_Newton.log_prob` does."""
        mean, scale, log_odds = (x[:, None] for x in self)
        logs = log_odds - jnp.log(scale) - ((coefficients - mean) / scale) ** 2 / 2
        return jnp.where(active, logs, 0).sum(axis=0)


class _Newton(NamedTuple):
    """For each category, a normal with the precision factor factorᵀ."""

    mean: Coefficients
    factor: Float[Array, "category term term"]

    def log_prob(self, coefficients: Coefficients) -> Float[Array, " category"]:
        scores = (self.factor * (coefficients - self.mean).T[:, :, None]).sum(axis=1)
        return (jnp.log(jnp.diagonal(self.factor, axis1=1, axis2=2)) - scores**2 / 2).sum(axis=1)


def _newton(
    start: Coefficients,
    target: Mask,
    step: Array,
    design: Array,
    evidence: Evidence,
    prior: SlabPrior,
) -> _Newton:
    """Expand the log-likelihood about ``start``, and aim at the posterior of ``target`` terms."""
    terms = len(start)
    slope, curvature = evidence.slope_and_curvature(jnp.exp(product(design, start)))
    squares = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
    information = product(curvature.T, squares).reshape(-1, terms, terms)
    base = jnp.where(target, start, 0)
    pull = product(design.T, slope) - (base - prior.mean[:, None]) / prior.scale[:, None] ** 2
    pull += (information * (start - base).T[:, None]).sum(axis=2).T
    precision = information * (1 + 1e-5 * jnp.eye(terms)) + jnp.diag(prior.scale**-2)
    factor = cholesky(jnp.where(target.T[:, None] & target.T[..., None], precision, jnp.eye(terms)))
    drift = solve_lower(factor, solve_lower(factor, jnp.where(target, pull, 0).T[..., None]), True)[
        ..., 0
    ].T
    # Far above the data, the likelihood falls much faster than the expansion says.
    drift *= (1 - jnp.sqrt(1 - jnp.minimum(step, 1) ** 2)) * jnp.minimum(
        1, 3 / jnp.abs(drift).max(axis=0)
    )
    return _Newton(base + drift, factor / jnp.where(target.T, step[:, None], 1)[:, None])


def propose_coefficients(
    key: Key,
    old: Coefficients,
    masks: tuple[Mask, Mask],
    step: Float[Array, " category"],
    design: Float[Array, "group term"],
    evidence: Evidence,
    prior: SlabPrior,
) -> tuple[Coefficients, Float[Array, " category"], Float[Array, " category"]]:
    """Propose new coefficients for every category, by a noisy Newton step (Gamerman 1997).

    ``masks`` says which terms are in before and after; the rest are 0. A ``step`` of 1 draws from
    the whole normal approximation, a smaller one stays nearer, and a larger one widens it.

    Returns
    -------
    The proposal, the gain in log posterior, and the Hastings correction to it.
    """
    forth = _newton(old, masks[1], step, design, evidence, prior)
    noise = jnp.where(masks[1], draw_normal_and_uniform(key, old.shape)[0], 0).T[..., None]
    new = forth.mean + solve_lower(forth.factor, noise, transposed=True)[..., 0].T
    back = _newton(new, masks[0], step, design, evidence, prior)
    gain = evidence.gain(jnp.exp(product(design, old)), product(design, new - old))
    gain += prior.log_prob(new, masks[1]) - prior.log_prob(old, masks[0])
    return new, gain, back.log_prob(old) - forth.log_prob(new)
