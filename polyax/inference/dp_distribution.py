"""Draws for `DPDistribution`: a chain for its concentration, and exact draws of P given that."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int
from numpyro.distributions import Distribution

from polyax.data import NumberTable
from polyax.distributions import DiscreteMeasure, draw_dirichlet
from polyax.distributions.stick_breaking import draw_sticks
from polyax.distributions.uniform import Key, as_threefry
from polyax.inference.blocks.slice_step import slice_positive
from polyax.inference.sampler import Index, Method, Observation, Sampler, Schedule, Variables
from polyax.inference.settings import Gibbs
from polyax.models.dp_distribution import DPDistribution, log_evidence
from polyax.priors.hyperparameters import is_learnt, starting_value, traced


class Ties(NamedTuple):
    counts: Int[Array, " value"]
    masses: Float[Array, " value"] | None


class State(NamedTuple):
    concentration: Float[Array, ""]


def prepare(model: DPDistribution, table: NumberTable, settings: Gibbs) -> tuple[Ties, Any]:
    arguments = model.arguments(table)
    return Ties(arguments["counts"], arguments["masses"]), traced(model.concentration)


def sweep(key: Key, state: State, ties: Ties, prior: Any, index: Index) -> State:
    """Update α with P integrated out."""
    if not is_learnt(prior):
        return state
    alpha, now = state.concentration, log_evidence(state.concentration, *ties)
    return State(
        slice_positive(key, alpha, prior, lambda x: log_evidence(alpha * jnp.exp(x), *ties) - now)
    )


def draw_measure(
    key: Key,
    alpha: Array,
    base: Distribution,
    values: Float[Array, " value"],
    counts: Array,
    truncation: int,
) -> DiscreteMeasure:
    """Draw P: Dirichlet(n_1, …, n_J, α) weights on the seen values and on a fresh DP(α, base)."""
    keys = jax.random.split(key, 3)
    shares = draw_dirichlet(keys[0], jnp.append(counts, alpha))
    sticks = draw_sticks(keys[1], jnp.ones(truncation - 1), jnp.full(truncation - 1, alpha))
    weights = jnp.r_[shares[:-1], shares[-1] * jnp.exp(sticks.log_weights)]
    return DiscreteMeasure(
        weights,
        jnp.r_[values, base.sample(as_threefry(keys[2]), (truncation,))],
        validate_args=False,
    )


def observe_sites(
    sites: Variables, model: DPDistribution, arguments: dict[str, Any]
) -> Observation:
    return Observation({"concentration": sites["concentration"]}, {})


SAMPLER = Sampler(
    lambda key, guess, ties, prior: State(starting_value(prior, 1.0)),
    sweep,
    lambda state, *_: Observation(state._asdict(), {}),
)
GIBBS = Method(
    SAMPLER,
    prepare,
    lambda model, table: Schedule(100, max(50, min(1000, 50_000_000 // table.shape[0])), 2),
)
