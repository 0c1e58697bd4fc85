"""The Dirichlet-multinomial log-pmf as a sum of terms that do not cancel, after Loader (2000).

With concentrations a, counts x, their totals A and n, s = a + x and T = A + n,

    log P = Σ_k [R(a_k, x_k) − D(x_k, s_k n / T) − D(a_k, s_k A / T)] − R(A, n).

D is the deviance of `log_ratio`, and R(a, x) = δ(a + x) − δ(a) − δ(x) − ½ log[2πx (1 + x / a)] is
what Stirling's formula leaves over. Only the gap (x_k A − a_k n) / T needs extra precision.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.scipy.special import digamma
from jaxtyping import Array, Float, Int, Real

from polyax.distributions.double_word import (
    Double,
    as_double,
    divide,
    exact_sum,
    minus_product,
    split_for_sum,
)
from polyax.distributions.fusion import map_rows, stored
from polyax.distributions.sparse_counts import SparseCounts
from polyax.distributions.special import log_ratio, stirling, stirling_from_one

Cells = Float[Array, "*cell"]
Rows = Float[Array, "*row"]

# Shorter rows than this vectorise badly, so the categories go first.
_LONG_ROW = 64


class Terms(NamedTuple):
    """Each row's log-pmf and its derivative in log A, and each cell's derivative in a_k.

    The last lacks a part that is the same across a row. ``empty`` is minus that of an empty cell.
    """

    value: Rows
    scale_slope: Rows
    slope: Cells
    empty: Rows


def _remainder(a: Cells, x: Cells, log_growth: Cells, whole: bool) -> tuple[Cells, Cells]:
    """Give R(a, x) and a [h(a) − h(a + x)], for x > 0. ``log_growth`` is log(1 + x / a)."""
    of = stirling_from_one if whole else stirling
    before, after = stirling(a), of(a + x)
    value = after.error - before.error - of(x).error - (jnp.log(2 * math.pi * x) + log_growth) / 2
    return value, before.digamma_gap - a / (a + x) * after.digamma_gap


def _terms(
    a: Cells, counts: Array, mass: Double, rest: Rows | float, total: Callable, spread: Callable
) -> Terms:
    """``rest`` is the concentration of the cells that are not listed, all of which are empty."""
    whole = jnp.issubdtype(counts.dtype, jnp.integer)
    n, x = exact_sum(counts, total, spread, a.dtype), as_double(counts, a.dtype)
    both = mass.high + n.high
    share, trials = mass.high / both, n.high / both
    shrink = log_ratio(both, mass.high, -n.high)
    empty, loss = -shrink.log, shrink.deviance / both
    odds = divide(n, mass)

    seen = counts > 0
    gap = minus_product(x, a, jax.tree.map(spread, odds)) * spread(share)
    y = jnp.where(seen, x.high, 1)
    prior = log_ratio(a, (a + y) * spread(share), gap)
    data = log_ratio(y, jnp.where(seen, (a + y) * spread(trials), 1), -gap)
    remainder, pull = _remainder(a, y, prior.log + spread(empty), whole)
    value = jnp.where(seen, remainder - data.deviance - prior.deviance, -a * spread(empty))
    scale_slope = jnp.where(seen, pull - prior.deviance, -a * spread(loss))
    slope = jnp.where(seen, prior.log + pull / a, -spread(empty))

    # A sum would take its terms into its own kernel, and compute them one at a time.
    value, scale_slope = stored((value, scale_slope))

    any_seen = n.high > 0
    remainder, pull = _remainder(mass.high, jnp.where(any_seen, n.high, 1), empty, whole)
    return Terms(
        jnp.where(any_seen, total(value) - rest * empty - remainder, 0),
        jnp.where(any_seen, total(scale_slope) - rest * loss - pull, 0),
        slope,
        empty,
    )


def _sum(x: Array) -> Array:
    return x.sum(axis=-1)


def _across(x: Array) -> Array:
    return x[..., None]


def _dense_terms(a: Cells, x: Array) -> Terms:
    *batch, size = jnp.broadcast_shapes(a.shape, x.shape)
    rows = math.prod(batch)
    axis = 0 if size < min(rows, _LONG_ROW) else 1
    along = partial(jnp.sum, axis=axis), partial(jnp.expand_dims, axis=axis)

    def chunk(tables: list[Array]) -> Terms:
        a, x = tables if axis else stored([table.T for table in tables])
        terms = _terms(a, x, exact_sum(a, *along, a.dtype), 0.0, *along)
        return terms if axis else terms._replace(slope=stored(terms.slope).T)

    a = a if a.size == size else jnp.broadcast_to(a, (*batch, size))
    tables = [y.reshape(-1, size) for y in (a, jnp.broadcast_to(x, (*batch, size)))]
    return jax.tree.map(lambda y: y.reshape((*batch, *y.shape[1:])), map_rows(chunk, tables))


@jax.custom_jvp
def dense_log_pmf(a: Float[Array, "*#row category"], x: Real[Array, "*#row category"]) -> Rows:
    """Give log P(x | a, Σx), the multinomial coefficient included."""
    return _dense_terms(a, x).value


@partial(dense_log_pmf.defjvp, symbolic_zeros=True)
def _dense_jvp(primals: tuple, tangents: tuple) -> tuple[Rows, Rows]:
    (a, x), (da, dx) = primals, tangents
    terms = _dense_terms(a, x)
    tangent = jnp.zeros_like(terms.value)
    if not isinstance(da, SymbolicZero):
        # The slopes nearly cancel along a common scale, so that direction has its own derivative.
        growth = _sum(da) / _sum(a)
        tangent += _sum(terms.slope * (da - a * _across(growth))) + terms.scale_slope * growth
    if not isinstance(dx, SymbolicZero) and jnp.issubdtype(x.dtype, jnp.floating):
        by_row = digamma(_sum(x) + 1) - digamma(_sum(a + x))
        tangent += _sum((digamma(a + x) - digamma(x + 1) + _across(by_row)) * dx)
    return terms.value, tangent


def _at(a: Array, counts: SparseCounts, groups: Array) -> Cells:
    return a.ravel()[groups[counts.rows] * a.shape[1] + counts.columns]


def _by_row(counts: SparseCounts) -> Callable[[Cells], Rows]:
    return partial(jax.ops.segment_sum, segment_ids=counts.rows, num_segments=counts.shape[0])


def _sparse_terms(a: Array, counts: SparseCounts, groups: Array) -> Terms:
    total, cells, bound = _by_row(counts), _at(a, counts, groups), _sum(a)
    # What the listed cells leave of A is a difference, so it is formed from parts that add exactly.
    listed = split_for_sum(cells, bound[groups][counts.rows])
    every = split_for_sum(a, _across(bound))
    coarse, fine = (_sum(x)[groups] - total(y) for x, y in zip(every, listed, strict=True))
    mass = jax.tree.map(lambda x: x[groups], exact_sum(a, _sum, _across, a.dtype))
    return _terms(
        cells, jnp.asarray(counts.counts), mass, coarse + fine, total, lambda x: x[counts.rows]
    )


@jax.custom_jvp
def sparse_log_pmf(
    a: Float[Array, "group category"], counts: SparseCounts, groups: Int[Array, " row"]
) -> Rows:
    """Give `dense_log_pmf` of ``a[groups]``, at the cost of a and the non-zero counts alone."""
    return _sparse_terms(a, counts, groups).value


@sparse_log_pmf.defjvp
def _sparse_jvp(primals: tuple, tangents: tuple) -> tuple[Rows, Rows]:
    (a, counts, groups), da = primals, tangents[0]
    terms, total, growth = _sparse_terms(a, counts, groups), _by_row(counts), _sum(da) / _sum(a)
    shape = da - a * _across(growth)
    # A copy keeps the cotangents of this difference apart until they have cancelled.
    copy = 1.0 * shape
    rest = _sum(copy)[groups] - total(_at(copy, counts, groups))
    listed = total(terms.slope * _at(shape, counts, groups))
    return terms.value, listed - terms.empty * rest + terms.scale_slope * growth[groups]


def log_multinomial_coefficient(counts: Real[Array, "*row category"], dtype: jnp.dtype) -> Rows:
    """Give log[n! / Π x_k!], as Σ x_k log(n / x_k) and what Stirling's formula leaves over."""
    n, x = exact_sum(counts, _sum, _across, dtype), as_double(counts, dtype)

    def leftover(z: Array) -> Array:
        return jnp.log(2 * math.pi * z) / 2 + stirling(z).error

    y, size = jnp.where(counts > 0, x.high, 1), jnp.where(n.high > 0, n.high, 1)
    others = (_across(n.high) - x.high) + (_across(n.low) - x.low)
    cells = y * log_ratio(y, _across(size), others).log - leftover(y)
    return jnp.where(n.high > 0, _sum(jnp.where(counts > 0, cells, 0)) + leftover(size), 0)
