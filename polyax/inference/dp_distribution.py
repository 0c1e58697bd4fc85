"""Draws for `DPDistribution`: a chain for its concentration, and exact draws of P given that."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int
from numpyro.distributions import Distribution

from polyax.data import NumberTable
from polyax.data.padding import padded
from polyax.distributions.uniform import Key
from polyax.inference.blocks.slice_step import learn_positive
from polyax.inference.sampler import Index, Method, Observation, Sampler, Schedule, Variables
from polyax.inference.settings import Gibbs
from polyax.models.dp_distribution import DPDistribution, log_evidence
from polyax.priors.hyperparameters import starting_value, traced


class Ties(NamedTuple):
    counts: Int[Array, " value"]
    masses: Float[Array, " value"] | None


class State(NamedTuple):
    concentration: Float[Array, ""]


def prepare(model: DPDistribution, table: NumberTable, settings: Gibbs) -> tuple[Ties, Any]:
    arguments = model.arguments(table)
    counts, masses = arguments["counts"], arguments["masses"]
    return Ties(padded(counts, 0), None if masses is None else padded(masses, 1)), traced(
        model.concentration
    )


def sweep(key: Key, state: State, ties: Ties, prior: Any, index: Index) -> State:
    """Update α with P integrated out."""
    return State(learn_positive(key, state.concentration, prior, lambda x: log_evidence(x, *ties)))


def draw_measures(
    seed: int,
    alphas: Float[np.ndarray, " draw"],
    base: Distribution,
    seen: np.ndarray,
    truncation: int,
) -> Iterator[tuple[Float[np.ndarray, "draw atom"], Float[np.ndarray, "draw atom"]]]:
    """Draw P: Dirichlet(n_1, …, n_J, α) weights on the seen values and on a fresh DP(α, base).

    It gives the weights and atoms of a few draws at a time. They need no chain, and NumPy makes
    them sooner than XLA could compile.
    """
    values, counts = np.unique(seen, return_counts=True)
    rng, step = np.random.default_rng(seed), max(1, 2**21 // (len(values) + truncation))
    for alpha in np.array_split(alphas[:, None], range(step, len(alphas), step)):
        shape = len(alpha), truncation
        with np.errstate(divide="ignore"):
            left = np.exp(-rng.standard_exponential(shape).cumsum(axis=1) / alpha)
        sticks = -np.diff(left[:, :-1], prepend=1, append=0) * rng.standard_gamma(alpha)
        weights = np.c_[rng.standard_gamma(counts, (len(alpha), len(counts))), sticks]
        weights /= weights.sum(axis=1, keepdims=True)
        with jax.enable_x64(True):
            # A power of two, so that few truncations need a compilation of their own.
            count = 1 << (len(alpha) * truncation - 1).bit_length()
            fresh = np.resize(_sample(traced(base), rng.integers(2**31), count), shape)
        yield weights, np.c_[np.broadcast_to(values, (len(alpha), len(values))), fresh]


@jax.jit(static_argnums=2)
def _sample(base: Distribution, seed: int, count: int) -> Array:
    return base.sample(jax.random.key(seed), (count,))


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
