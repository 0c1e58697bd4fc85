"""Gibbs sampling for `DMCounts`, with the proportions integrated out."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpyro import distributions as dist

from polyax.data import CountTable
from polyax.distributions.uniform import Key
from polyax.inference.blocks.log_rates import draw_evidence
from polyax.inference.blocks.metropolis import accepts, draw_stride, tune
from polyax.inference.blocks.slice_step import WIDTH, allowed, slice_positive
from polyax.inference.counts.alternation import Coordinates, Motion, alternate, first_motion
from polyax.inference.counts.common import (
    Rows,
    dispersed_start,
    draw_level,
    lay_out,
    smooth_schedule,
)
from polyax.inference.sampler import Index, Method, Observation, Sampler, Variables
from polyax.inference.settings import Gibbs
from polyax.models import DMCounts
from polyax.models.dirichlet_multinomial import CATEGORY_SCALE, LEVEL_SCALE, log_likelihood
from polyax.priors.hyperparameters import is_learnt, starting_value, traced


class State(NamedTuple):
    concentration: Float[Array, " category"]
    level: Float[Array, ""]
    stride: Float[Array, ""]
    motion: Motion | None = None


def prepare(model: DMCounts, table: CountTable, settings: Gibbs) -> tuple[Rows, Any]:
    """The prior is None for the default one, about a level."""
    return lay_out(table, np.zeros(len(table), np.int32)), traced(model.concentration)


def _given(level: Array, prior: Any) -> Any:
    return dist.LogNormal(level, CATEGORY_SCALE) if prior is None else prior


def init(key: Key, guess: None, rows: Rows, prior: Any) -> State:
    logs = dispersed_start(key, jnp.maximum(rows.log_shares, -20))
    a = starting_value(_given(logs.mean(), prior), jnp.exp(logs))
    state = State(jnp.broadcast_to(a, logs.shape), logs.mean(), jnp.asarray(0.2, float))
    return state._replace(
        motion=first_motion(coordinates(rows, prior).pack(state), len(rows.totals))
    )


def _log_terms(a: Array, level: Array, rows: Rows, prior: Any) -> Float[Array, " row+1"]:
    """Give the log density of log a and the level: each row's term, and then the prior's."""
    law = _given(level, prior)
    of_prior = jnp.where(allowed(a, law), law.log_prob(a) + jnp.log(a), -jnp.inf).sum()
    of_level = -((level / LEVEL_SCALE) ** 2) / 2 * (prior is None)
    return jnp.append(log_likelihood(a[None], rows.groups, rows.counts), of_prior + of_level)


def coordinates(rows: Rows, prior: Any) -> Coordinates:
    """They are log a and, under the default prior, the level."""
    size = len(rows.log_shares)

    def pack(state: State) -> Array:
        return jnp.append(jnp.log(state.concentration), state.level)[: size + (prior is None)]

    return Coordinates(
        pack,
        lambda state, x: state._replace(concentration=jnp.exp(x[:size]), level=x[-1]),
        lambda x: _log_terms(jnp.exp(x[:size]), x[-1], rows, prior),
    )


def rescale(key: Key, state: State, rows: Rows, prior: Any, index: Index) -> State:
    """Multiply all of a by one factor, with exposures and tables integrated out.

    The exposures hold Σa in place, and the more so the less overdispersion there is.
    """
    stride_key, accept_key = jax.random.split(key)

    change = state.stride * draw_stride(stride_key)
    old, new = state[:2], (state.concentration * jnp.exp(change), state.level + change)
    terms = jax.lax.map(
        lambda x: _log_terms(x[0], x[1], rows, prior),
        jax.tree.map(lambda *xs: jnp.stack(xs), old, new),
    )
    accepted = accepts(accept_key, (terms[1] - terms[0]).sum())
    a, level = (jnp.where(accepted, y, x) for x, y in zip(old, new, strict=True))
    return State(a, level, tune(state.stride, accepted, 0.3, index), state.motion)


def scan(key: Key, state: State, rows: Rows, prior: Any, index: Index) -> State:
    """The augmentation of Teh et al. (2006), each a_k given it, and a common factor."""
    keys, a = jax.random.split(key, 4), state.concentration
    evidence = draw_evidence(keys[0], a[None], rows.seating, rows.groups, rows.totals)
    width = WIDTH * jax.lax.rsqrt(jnp.maximum(evidence.least_information(), 1))
    a = slice_positive(
        keys[1], a, _given(state.level, prior), lambda x: evidence.gain(a[None], x[None]), width
    )
    state = state._replace(concentration=a, level=draw_level(keys[2], jnp.log(a), CATEGORY_SCALE))
    return rescale(keys[3], state, rows, prior, index)


def sweep(key: Key, state: State, rows: Rows, prior: Any, index: Index) -> State:
    if not (prior is None or is_learnt(prior)):
        return state
    own = partial(scan, rows=rows, prior=prior, index=index)
    return alternate(key, state, own, coordinates(rows, prior), index)


def observe_sites(sites: Variables, model: DMCounts, arguments: dict[str, Any]) -> Observation:
    fixed: dict[str, Any] = {"concentration": model.concentration}
    a = jnp.broadcast_to((fixed | sites)["concentration"], arguments["num_categories"])
    return Observation({"concentration": a}, {})


SAMPLER = Sampler(
    init, sweep, lambda state, *_: Observation({"concentration": state.concentration}, {})
)
GIBBS = Method(SAMPLER, prepare, lambda model, table: smooth_schedule(table.shape[1], table))
