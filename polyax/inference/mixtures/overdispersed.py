"""The concentrations of Dirichlet-multinomial atoms, given the labels."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array
from numpyro.distributions import Gamma

from polyax.components.base import Atoms
from polyax.distributions.fusion import stored
from polyax.distributions.gamma import draw_log_gamma
from polyax.distributions.special import (
    log_ratio,
    log_rising,
    product,
    stirling,
    stirling_from_one,
    table_information,
)
from polyax.distributions.uniform import Key, draw_uniform
from polyax.inference import shards
from polyax.inference.blocks.metropolis import accepts, draw_stride
from polyax.inference.blocks.slice_step import allowed
from polyax.inference.mixtures.layout import Data, State
from polyax.priors.hyperparameters import elementwise

# Each sweep tries to move this many rows with rare categories, in a table up to this size that
# lies on one device.
_RARE_MOVES, _MOST_CELLS = 8, 1_000_000


def draw_concentrations(key: Key, state: State, data: Data, family: Any, searching: Array) -> Atoms:
    """Update every a_hk given the rows' exposures, and then a factor on each atom without them.

    Given q_i ~ Beta(A, n_i), a_hk has the likelihood Π_i (a)_x q_i^a. Near any a that is the kernel
    of a gamma with the same slope and curvature, which makes a close proposal.
    """
    keys, rows, labels = jax.random.split(key, 7), data.chunk(0), state.labels[0]
    a, prior = state.atoms["atom_concentration"], elementwise(family.prior)
    cells = labels[rows.rows] * a.shape[1] + rows.columns
    x = rows.counts.astype(float)
    totals = rows.given.astype(float)

    def by_atom(terms: Array) -> Array:
        return shards.total(jax.ops.segment_sum(terms, labels, data.size))

    def by_cell(terms: Array) -> Array:
        sums = jax.ops.segment_sum(jnp.where(x > 0, terms, 0), cells, a.size)
        return shards.total(sums).reshape(a.shape)

    logs = draw_log_gamma(shards.own(keys[0]), jnp.stack([totals, a.sum(axis=1)[labels]]))
    exposure = by_atom(jax.nn.softplus(logs[0] - logs[1]))[:, None]

    def evaluate(a: Array) -> tuple[Array, Array]:
        """Give Σ log (a)_x, up to a constant, and its derivative in log a."""
        own, z = a.ravel()[cells], a.ravel()[cells] + jnp.maximum(x, 1)
        growth = log_ratio(own, z, jnp.maximum(x, 1)).log
        (error, gap) = stirling_from_one(z)
        before = stirling(a)
        value, tables = stored(((z - 0.5) * growth + error, own * (growth - gap / z)))
        return by_cell(value) + sums * jnp.log(a) - used * before.error, by_cell(
            tables
        ) + used * before.digamma_gap

    sums, used = by_cell(x), by_cell(jnp.ones_like(x))

    def log_prior(a: Array) -> Array:
        return jnp.where(allowed(a, prior), prior.log_prob(a) + jnp.log(a), -jnp.inf)

    def gamma_near(a: Array, tables: Array) -> tuple[Array, Array]:
        slope = jax.grad(lambda u: (prior.log_prob(jnp.exp(u)) + u).sum())(jnp.log(a))
        own = prior.concentration if isinstance(prior, Gamma) else 0.5 + jnp.maximum(slope, 0)
        shape = own + by_cell(table_information(a.ravel()[cells], jnp.maximum(x, 1)))
        pull = prior.rate if isinstance(prior, Gamma) else (own - slope) / a
        rate = exposure + pull
        return shape, jnp.maximum(
            rate - jnp.where(used > 0, (tables + own - shape) / a, 0),
            rate * shape / (tables + own) / 3,
        )

    def log_gamma(a: Array, shape: Array, rate: Array) -> Array:
        return shape * jnp.log(rate * a) - rate * a - lax.lgamma(shape)

    old, tables = evaluate(a)
    forth = gamma_near(a, tables)
    b = jnp.exp(draw_log_gamma(keys[1], forth[0])) / forth[1]
    new, tables = evaluate(b)
    gain = new - old - exposure * (b - a) + log_prior(b) - log_prior(a)
    correction = log_gamma(a, *gamma_near(b, tables)) - log_gamma(b, *forth)
    accepted = accepts(keys[2], gain + jnp.where(searching, jnp.fmax(correction, -3), correction))
    a, old = jnp.where(accepted, b, a), jnp.where(accepted, new, old)

    def log_density(a: Array, by_cell: Array) -> Array:
        by_row = by_atom(log_rising(a.sum(axis=1)[labels], totals))
        return (by_cell + log_prior(a)).sum(axis=1) - by_row

    entries = by_atom(jnp.diff(rows.starts))
    scale = 3 * lax.rsqrt(entries + 2.0) * 30 ** (draw_uniform(keys[3], entries.shape) ** 4)
    b = a * jnp.exp(scale * draw_stride(keys[4], scale.shape))[:, None]
    gain = log_density(b, evaluate(b)[0]) - log_density(a, old)
    return {"atom_concentration": jnp.where(accepts(keys[5], gain)[:, None], b, a)}


def move_rare_rows(key: Key, state: State, data: Data, family: Any) -> State:
    """Propose to move a few rows to other atoms, each with the concentrations that only it needs.

    A category that none of an atom's rows has gets a tiny a_hk, which bars every row that has it.
    So the move gives the new atom a fair a_hk, and the old atom a tiny one if no row is left with
    it.
    """
    rows = data.chunk(0)
    known = data.known[0]
    (size, width) = state.atoms["atom_concentration"].shape
    if size == 1 or rows.shape[0] * width > _MOST_CELLS or shards.count() > 1:
        return state
    prior = elementwise(family.prior)
    keys = jax.random.split(key, 3)
    totals = rows.given.astype(float)
    dense = jnp.zeros(rows.shape).at[rows.rows, rows.columns].add(rows.counts)
    rarity = product(1.0 * (dense > 0), jnp.maximum((dense > 0).sum(axis=0), 1) ** -2.0) * (
        known < 0
    )
    chosen = jnp.searchsorted(
        jnp.cumsum(rarity),
        rarity.sum() * draw_uniform(keys[0], (_RARE_MOVES,)),
        method="compare_all",
    )
    power = jnp.minimum(prior.concentration, 1) if isinstance(prior, Gamma) else 0.1
    exposure = jnp.log1p(totals / 30).mean()
    log_weights = jnp.broadcast_to(state.row_weights(data, 0), (size, len(totals)))

    def attempt(carry: tuple, noise: tuple) -> tuple[tuple, None]:
        (labels, a, used), (i, uniforms, u) = carry, noise
        pair = jnp.array([labels[i], (labels[i] + 1 + (u[0] * (size - 1)).astype(int)) % size])
        x, members = dense[i], (labels == pair[:, None]) & (jnp.arange(len(labels)) != i)
        old, rate = a[pair], (1 + exposure * members.sum(axis=1))[:, None]
        others = used[pair].at[0].add(-1.0 * (x > 0))
        renewed = (x > 0) & (others == 0)
        # A tiny one follows a power law, and a fair one is exponential.
        logs = jnp.log(uniforms)
        new = jnp.where(renewed, jnp.stack([jnp.exp(logs[0] / power), -logs[1]]) / rate, old)

        def log_weight(a: Array, holder: int) -> Array:
            scaled, mass = a * rate, a.sum(axis=1)
            tiny = jnp.where(scaled < 1, jnp.log(power) + (power - 1) * jnp.log(scaled), -jnp.inf)
            proposal = jnp.where(np.arange(2)[:, None] == holder, -scaled, tiny)
            of_prior = jnp.where(allowed(a, prior), prior.log_prob(a), -jnp.inf)
            inside = members.at[holder, i].set(True)
            by_row = jnp.where(inside, log_rising(mass[:, None], totals), 0).sum()
            own = log_rising(a[holder], x).sum() + log_weights[pair[holder], i]
            return own - by_row + jnp.where(renewed, of_prior - proposal, 0).sum()

        gain = log_weight(new, 1) - log_weight(old, 0)
        accepted = (jnp.log(u[1]) < gain) & (known[i] < 0)
        return (
            labels.at[i].set(pair[accepted.astype(int)].astype(labels.dtype)),
            a.at[pair].set(jnp.where(accepted, new, old)),
            used.at[pair].set(others.at[accepted.astype(int)].add(1.0 * (x > 0))),
        ), None

    used = product(jax.nn.one_hot(state.labels[0], size, axis=0), 1.0 * (dense > 0))
    noise = (
        chosen,
        draw_uniform(keys[1], (_RARE_MOVES, 2, width)),
        draw_uniform(keys[2], (_RARE_MOVES, 2)),
    )
    labels, a, _ = lax.scan(
        attempt, (state.labels[0], state.atoms["atom_concentration"], used), noise
    )[0]
    return state._replace(labels=labels[None], atoms={"atom_concentration": a})
