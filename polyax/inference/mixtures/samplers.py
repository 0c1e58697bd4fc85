"""Blocked Gibbs and the collapsed urn sampler, for any mixture."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from polyax.components import Rows
from polyax.components.base import Labels
from polyax.distributions.uniform import Key, draw_uniform
from polyax.inference import shards
from polyax.inference.blocks.slice_step import learn_positive
from polyax.inference.blocks.weights import Sizes, walk
from polyax.inference.mixtures.allocation import (
    draw_from_scores,
    draw_labels,
    draw_labels_from_urn,
    tally,
)
from polyax.inference.mixtures.atoms import draw_atoms, draw_learnt, first_learnt
from polyax.inference.mixtures.layout import Data, Prior, State
from polyax.inference.mixtures.split_merge import (
    Judge,
    judge_partition,
    split_or_merge,
    swap_labels,
)
from polyax.inference.sampler import Index, Observation, Sampler, Variables, when
from polyax.priors.hyperparameters import is_learnt, starting_value

# The search starts on about this many rows, and takes in the rest as it ends.
_FIRST_ROWS = 4096


def progress(prior: Prior, index: Index) -> Array:
    """Give how much of the search is done, from 0 to 1."""
    done = (index + 1 - prior.search_start) / (prior.search_stop - prior.search_start)
    return jnp.where(index + 1 < prior.search_stop, done, 1)


def _active(data: Data, prior: Prior, index: Index) -> Array:
    count, length = data.known.shape
    first = min(count, -(-_FIRST_ROWS // length))
    return jnp.round(first * (count / first) ** progress(prior, index) ** 4).astype(int)


def init(key: Key, guess: None, data: Data, prior: Prior) -> State:
    """Grow one cluster from each known class, and the others from rows chosen at random."""
    keys, learnt, size = jax.random.split(key, 3), first_learnt(prior.family), data.size
    family, head = prior.family._with(**learnt), -(-_FIRST_ROWS // data.known.shape[1])
    known, rows = data.known[:head].ravel(), data.chunk(0)
    if isinstance(rows, Rows):
        rows = jax.tree.map(lambda x: x[:head].reshape(-1, *x.shape[2:]), data.chunks)
    ranks = jnp.argsort(jnp.argsort(jnp.where(known < 0, draw_uniform(keys[0], known.shape), 2)))
    ranks = jnp.where(shards.number() == 0, ranks, size)
    seeds = data.num_classes + ranks
    labels = jnp.where(known >= 0, known, jnp.where(seeds < prior.initial_clusters, seeds, size))
    sizes, statistics = shards.total(tally(family, rows, labels, size))
    state = State(
        jnp.full(data.known.shape, size, jnp.int32),
        sizes,
        statistics,
        family.estimate(keys[1], statistics)
        if family.is_conjugate
        else shards.of_first(family.launch(keys[1], rows, labels, size)),
        jnp.log(sizes > 0).astype(float),
        starting_value(prior.concentration, 1.0),
        learnt,
        jnp.zeros(()),
        _active(data, prior, prior.search_start),
    )
    return draw_labels(keys[2], state, data, prior)


def init_collapsed(key: Key, guess: None, data: Data, prior: Prior) -> State:
    return init(key, guess, data, prior)._replace(atoms={})


def draw_concentration(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Update α given the labels, with the weights integrated out."""
    sizes = state.customers

    def log_likelihood(alpha: Array) -> Array:
        process = data.process(alpha, prior.discount)
        if data.ordered:
            return process.log_labels(sizes, data.num_classes)
        blocks = process.log_block(sizes).sum() if data.finite else 0
        return process.log_partition(sizes) + blocks

    new = learn_positive(key, state.concentration, prior.concentration, log_likelihood)
    return state._replace(concentration=new)


def split_and_merge(
    key: Key, state: State, data: Data, prior: Prior, index: Index, judge: Judge
) -> State:
    """A split or merge costs about a sweep, so few sweeps try one. On a table, the urn's fewer."""
    if not prior.family.is_conjugate or data.size == 1:
        return state
    searching, dense = index < prior.search_stop, isinstance(data.chunks, Rows)
    due = index % (9 if dense and not state.atoms else 3) == 0

    def attempt(i: Array, state: State) -> State:
        return split_or_merge(jax.random.fold_in(key, i), state, data, prior, searching, judge)

    return lax.fori_loop(0, jnp.where(searching, 3 if dense else 1, due), attempt, state)


def learn_family(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """Apply `draw_learnt` on every third sweep."""
    if not first_learnt(prior.family):
        return state
    return when(index % 3 == 1, lambda state: draw_learnt(key, state, data, prior), state)


def move_partition(
    key: Key, state: State, data: Data, prior: Prior, index: Index, judge: Judge = judge_partition
) -> State:
    """Make the moves that integrate out the weights, and the atoms too if they are conjugate."""
    keys = jax.random.split(key, 4)
    if data.ordered:
        state = swap_labels(keys[0], state, data, prior)
    state = split_and_merge(keys[1], state, data, prior, index, judge)
    state = learn_family(keys[2], state, data, prior, index)
    return draw_concentration(keys[3], state, data, prior)


def draw_log_weights(key: Key, state: State, data: Data, prior: Prior) -> State:
    process = data.process(state.concentration, prior.discount)
    return state._replace(
        log_weights=process.draw_log_weights(key, state.customers, data.num_classes)
        if data.ordered
        else process.draw_log_weights_in_any_order(key, state.customers)
    )


def revive(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """Early in the search, now and then copy a large atom into an empty one.

    That stands in for the splits that a family without a marginal likelihood cannot have.
    """
    source, empty = walk(state.sizes**2, draw_uniform(key, ())), state.sizes.argmin()
    few = state.sizes[empty] <= (state.sizes.sum() / 20 / data.size if data.finite else 0)
    due = (progress(prior, index) < 0.6) & (index % 10 == 0) & few
    atoms, log_weights = jax.tree.map(
        lambda x: x.at[empty].set(x[jnp.where(due, source, empty)]),
        (state.atoms, state.log_weights.T),
    )
    return state._replace(atoms=atoms, log_weights=log_weights.T)


def draw_atoms_and_labels(
    keys: Key, state: State, data: Data, prior: Prior, index: Index, label: Callable | None = None
) -> State:
    """End a blocked sweep, given the weights. It takes three keys, and any other `draw_labels`."""
    label = label or draw_labels
    state = draw_atoms(keys[0], state, data, prior, index)
    state = state._replace(active=_active(data, prior, index))
    if prior.family.is_conjugate:
        return label(keys[1], state, data, prior)
    state = revive(keys[1], state, data, prior, index)
    power = jnp.minimum(0.05 + progress(prior, index) ** 2 * 1.5, 1)
    if data.finite:
        # Even weights keep an atom alive until the likelihood is sharp enough to judge it.
        state = state._replace(log_weights=jnp.where(power < 1, 0, state.log_weights))
    return label(keys[2], state, data, prior, power)


def sweep_blocked(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """One scan of blocked Gibbs on the truncation (Ishwaran and James 2001)."""
    keys = jax.random.split(key, 5)
    state = move_partition(keys[0], state, data, prior, index)
    state = draw_log_weights(keys[1], state, data, prior)
    return draw_atoms_and_labels(keys[2:], state, data, prior, index)


def sweep_collapsed(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """One scan of the Pólya urn (Escobar and West 1995)."""
    keys = jax.random.split(key)
    return draw_labels_from_urn(
        keys[1], move_partition(keys[0], state, data, prior, index), data, prior
    )


def observe_labels(labels: Labels, sizes: Sizes, score: Array, rest: Variables) -> Observation:
    small = {
        "num_clusters": (sizes > 0).sum(),
        "num_large_clusters": (100 * sizes >= sizes.sum()).sum(),
        "largest_share": sizes.max() / sizes.sum(),
        "row_log_probability": score,
        "sizes": sizes.astype(jnp.int32),
        "labels": labels.astype(jnp.int16),
    }
    return Observation(small | rest, {})


def atom_variables(log_weights: Sizes, atoms: Variables) -> Variables:
    return {"log_weights": log_weights} | {f"atoms/{name}": x for name, x in atoms.items()}


def observe(state: State, data: Data, prior: Prior) -> Observation:
    """Keep the atoms only if they could not be drawn again from the labels that are kept."""
    rest = {
        prior.family.learnable[name].site: state.learnt[name] for name in first_learnt(prior.family)
    }
    for name in ("concentration", "group_concentration"):
        if is_learnt(getattr(prior, name)):
            rest[name] = getattr(state, name)
    if state.atoms and (data.num_tracked < data.num_rows or not prior.family.is_conjugate):
        rest |= atom_variables(state.log_weights, state.atoms)
    rows = data.num_tracked if state.atoms else data.num_rows
    labels = shards.first_rows(state.labels.ravel(), rows)
    return observe_labels(labels, state.sizes, state.score, rest)


def observe_sites(sites: dict[str, Any], model: Any, arguments: dict[str, Any]) -> Observation:
    """Draw the labels that the program summed out or, at a mode, take the likeliest."""
    scores = sites["label_scores"]
    labels, logs = choose_labels(sites["rng_key"], scores, arguments.get("known"))
    names = ["concentration", "group_concentration"]
    names += [each.site for each in model.family.learnable.values()]
    rest: Variables = {name: sites[name] for name in names if name in sites}
    rest |= atom_variables(jnp.log(sites["weights"]), sites["atoms"])
    return observe_labels(labels, jnp.zeros(len(scores)).at[labels].add(1), logs.mean(), rest)


def choose_labels(
    key: Key | None, scores: Float[Array, "atom row"], known: Labels | None = None
) -> tuple[Labels, Array]:
    if key is None:
        return scores.argmax(axis=0), jax.nn.logsumexp(scores, axis=0)
    return draw_from_scores(key, scores, jnp.full(scores.shape[1], -1) if known is None else known)


BLOCKED = Sampler(init, sweep_blocked, observe, by_row=(".labels",))
COLLAPSED = Sampler(init_collapsed, sweep_collapsed, observe)
