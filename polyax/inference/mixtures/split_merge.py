"""Moves on a whole partition, with the weights and atoms integrated out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from polyax.components import Rows
from polyax.components.base import Atoms, Labels
from polyax.distributions.special import softplus
from polyax.distributions.uniform import Key, draw_uniform
from polyax.inference import shards
from polyax.inference.blocks.metropolis import accepts
from polyax.inference.blocks.weights import Process, Sizes
from polyax.inference.mixtures.allocation import tally
from polyax.inference.mixtures.layout import Data, Prior, State

# A split is planned on this many of its rows, found among the first so many of the table.
_PLANNED_ROWS, _SEARCHED_ROWS = 512, 32_768
_PLANNING_SCANS = 4
# More than the error in a log ratio that adding the rows in another order could make.
_ROUNDING = 1.0


class Move(NamedTuple):
    """A split, or the merge that undoes it.

    Attributes
    ----------
    pair
        The two atoms. When they are merged, the first holds every row.
    num_clusters
        Of their distribution, when they are merged.
    sizes, cells
        The rows on each side: in all and, if there are groups, by group.
    """

    split: Bool[Array, ""]
    pair: Int[Array, "2"]
    num_clusters: Int[Array, ""]
    sizes: Float[Array, "2"]
    cells: Any

    def placed(self, whole: Array, parts: Array, apart: Any) -> Array:
        """Put the two sides' sums among those of all atoms, apart or together."""
        together = jnp.stack([parts[0] + parts[1], 0 * parts[0]])
        return whole.at[self.pair].set(jnp.where(apart, parts, together))


class Verdict(NamedTuple):
    """What the prior of the weights says of a `Move`.

    Attributes
    ----------
    log_odds
        Of the two sides against their union, with the proposal of anything else that was drawn.
    places, tables
        If the move is accepted, where each atom goes, and the tables that it has before it goes.
    """

    log_odds: Float[Array, ""]
    possible: Any
    places: Any
    tables: Any = None


Judge = Callable[[Key, State, Data, Process, Move], Verdict]


def relabel(state: State, data: Data, table: Array) -> State:
    def step(number: Array, _: Any, labels: Array) -> Array:
        return labels.at[number].set(table.astype(labels.dtype)[labels[number]])

    return state._replace(labels=data.fold(step, state.labels, state.active))


def rearranged(state: State, places: Array) -> State:
    """Move each atom's sums and parameters to its place."""
    sources = jnp.zeros_like(places).at[places].set(jnp.arange(len(places)))
    names = "sizes", "statistics", "atoms", "tables"
    return state._replace(
        **jax.tree.map(lambda x: x[sources], {name: getattr(state, name) for name in names})
    )


def reorder(state: State, data: Data, places: Array) -> State:
    return relabel(rearranged(state, places), data, jnp.append(places, data.size))


def swap_labels(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Redraw the order of all the clusters among the sticks.

    While the last atom is empty, the truncated and the full process give labels the same
    probability.
    """
    process = data.process(state.concentration, prior.discount)
    places, fits = process.draw_places(key, state.customers, data.num_classes)
    places = jnp.where(fits & (state.sizes[-1] == 0), places, jnp.arange(data.size))
    return reorder(state, data, places)


def draw_order(key: Key, data: Data, process: Process, move: Move, sizes: Sizes) -> tuple[Any, Any]:
    """Say whether the moved distribution's clusters fit among its sticks, and where they go."""
    if not data.ordered:
        return True, None
    own, slots = move.pair[0] // data.depth, jnp.arange(data.size).reshape(-1, data.depth)
    places, fits = process.draw_places(key, sizes[slots[own]], data.num_classes)
    return fits, slots.at[own].set(slots[own, places]).ravel()


def judge_partition(key: Key, state: State, data: Data, process: Process, move: Move) -> Verdict:
    """Judge a move under one set of weights, or within one distribution of a nested process."""
    after = move.placed(state.sizes, move.sizes, move.split)
    odds = process.log_split(move.sizes, move.num_clusters)
    return Verdict(odds, *draw_order(key, data, process, move, after))


def _log_odds(family: Any, plan: tuple[Atoms, Array]) -> Any:
    scorer, odds = family.scorer(plan[0]), plan[1]
    return lambda rows, groups: (
        jnp.diff(scorer(rows), axis=0)[0] + (odds if groups is None else odds[groups])
    )


def _by_group(groups: Labels, sides: Labels, num_groups: int) -> Int[Array, "group 2"]:
    return jnp.zeros((num_groups, 2), jnp.int32).at[groups, sides].add(1, mode="drop")


def _plan(
    key: Key, state: State, data: Data, family: Any, pair: Array, as_now: Array
) -> tuple[Atoms, Array]:
    """Fit two atoms and their log-odds to the rows of the pair, from two of them chosen at random.

    That depends on the union of the pair alone, so a split and the merge that undoes it plan alike.
    """
    searched = -(-_SEARCHED_ROWS // data.known.shape[1])
    labels, known = state.labels[:searched].ravel(), data.known[:searched].ravel()
    inside, rows = (labels == pair[0]) | (labels == pair[1]), data.chunk(0)
    groups = None if data.groups is None else data.groups[:searched].ravel()
    if isinstance(rows, Rows) and data.known.size > min(_PLANNED_ROWS, data.known.shape[1]):
        [chosen] = jnp.nonzero(inside, size=min(_PLANNED_ROWS, len(inside)))
        rows = jax.tree.map(lambda x: x[jnp.divmod(chosen, x.shape[1])], data.chunks)
        inside = jnp.arange(len(chosen)) < inside.sum()
        labels, known, groups = jax.tree.map(lambda x: x[chosen], (labels, known, groups))
    noise_key = shards.own(jax.random.fold_in(key, 0))
    uniforms = draw_uniform(noise_key, (_PLANNING_SCANS + 1, len(inside)))
    draws, pinned = uniforms[-1], inside & (known >= 0)

    def highest(among: Array, values: Array) -> Array:
        return among & (values == shards.largest(jnp.where(among, values, -1).max()))

    second = highest(inside & ~pinned, draws)
    first = jnp.where(shards.total(pinned.sum()) > 0, pinned, highest(inside, -draws))
    sides = jnp.where(as_now, labels == pair[1], jnp.where(first, 0, jnp.where(second, 1, 2)))

    def scan(number: Array, carry: tuple) -> tuple:
        sides = jnp.where(inside, carry[0], 2)
        statistics = shards.total(family.summarise(rows, sides, 2))
        atoms = family.estimate(jax.random.fold_in(key, number + 1), statistics)
        counts = shards.total((sides[:, None] == jnp.arange(2)).sum(axis=0)) + 0.5
        if groups is not None:
            counts = _by_group(groups, sides, data.num_groups) + counts / counts.sum()
        plan = atoms, jnp.log(counts[..., 1] / counts[..., 0])
        chances = jnp.where(pinned, 0, jax.nn.sigmoid(_log_odds(family, plan)(rows, groups)))
        return (uniforms[number] < chances).astype(sides.dtype), plan

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(scan, 0, (sides, None))[1])
    return lax.fori_loop(0, jnp.where(as_now, 1, _PLANNING_SCANS), scan, (sides, blank))[1]


def split_gain(family: Any, parts: Any, batch: tuple[int, ...] = ()) -> Float[Array, "..."]:
    """Give the log marginal likelihood of two parts, less that of their union."""

    def stacked(x: Array) -> Array:
        every = jnp.stack([x[0], x[1], x[0] + x[1], 0 * x[0]])
        return every.reshape(-1, *x.shape[1 + len(batch) :])

    logs = family.log_marginal(jax.tree.map(stacked, parts))
    first, second, union, nothing = logs.reshape(4, *batch)
    return first + second - union - nothing


def _choose(
    key: Key, state: State, inside: Array, family: Any, process: Process, searching: Array
) -> tuple[Bool[Array, ""], Array]:
    """Among the atoms ``inside``, split a cluster into the first empty atom, or merge two."""
    size, occupied = len(state.sizes), inside & (state.sizes > 0)
    uniforms = draw_uniform(key, (size + 1,))
    draws, split = jnp.where(occupied, uniforms[:-1], -jnp.inf), uniforms[-1] < 0.5
    first = draws.argmax()

    def closeness() -> Array:
        sizes, parts = jax.tree.map(
            lambda x: jnp.stack([x, jnp.broadcast_to(x[first], x.shape)]),
            (state.sizes, state.statistics),
        )
        gains = split_gain(family, parts, (size,)) + process.log_split(sizes, 1)
        return jnp.where(occupied, uniforms[:-1] - gains / (1 + sizes.min(axis=0)), -jnp.inf)

    if sum(x.size for x in jax.tree.leaves(state.statistics)) <= 50_000:
        draws = lax.cond(searching & ~split, closeness, lambda: draws)
    second = jnp.where(occupied.sum() > 1, draws.at[first].set(-jnp.inf).argmax(), first)
    return split, jnp.where(
        split,
        jnp.array([first, (inside & ~occupied).argmax()]),
        jnp.array([jnp.minimum(first, second), jnp.maximum(first, second)]),
    )


def split_or_merge(
    key: Key, state: State, data: Data, prior: Prior, searching: Array, judge: Judge
) -> State:
    """Split one cluster or merge two, by Metropolis-Hastings (after Jain and Neal 2004).

    The pair is chosen uniformly at random. Given the plan, rows choose their sides independently.
    While ``searching``, a merge takes a close pair and is judged by their present atoms. That is
    not exact, but clears away duplicates.
    """
    keys, family, size = jax.random.split(key, 6), state.family(prior), data.size
    process = data.process(state.concentration, prior.discount)
    used = state.sizes.reshape(-1, data.depth) > 0
    own = jnp.where(used.any(axis=1), draw_uniform(keys[5], used.shape[:1]), -1).argmax()
    within = jnp.arange(size) // data.depth == own
    split, pair = _choose(keys[0], state, within, family, process, searching)
    clusters = used[own].sum() - ~split
    possible = (pair[0] != pair[1]) & (pair[1] >= data.num_classes) & (clusters < data.depth)
    possible &= (state.sizes[pair].sum() >= 2) & ~(data.ordered & used[own, -1])
    if judge is judge_partition:
        # A proposal has probability at most 1, so most merges are seen to fail before any plan.
        sizes, parts = jax.tree.map(lambda x: x[pair], (state.sizes, state.statistics))
        odds = split_gain(family, parts) + process.log_split(sizes, clusters)
        possible &= split | accepts(keys[3], _ROUNDING - odds - jnp.log(2 / (clusters + 1)))

    def attempt(_: Array, state: State) -> State:
        log_odds = _log_odds(family, _plan(keys[1], state, data, family, pair, searching & ~split))

        def step(number: Array, rows: Any, carry: tuple) -> tuple:
            labels: Labels = carry[0][number]
            inside = (labels == pair[0]) | (labels == pair[1])
            odds = log_odds(rows, None if data.groups is None else data.groups[number])
            odds = jnp.where(data.known[number] < 0, odds, -jnp.inf)
            uniforms = draw_uniform(jax.random.fold_in(shards.own(keys[2]), number), odds.shape)
            second = inside & jnp.where(split, uniforms < jax.nn.sigmoid(odds), labels == pair[1])
            # The two sides have no names, so a split could also be drawn the other way round.
            signed = jnp.where(second, odds, -odds)
            chances = jnp.where(inside, -softplus(jnp.stack([-signed, signed])), 0)
            found = *tally(family, rows, jnp.where(inside, second, 2), 2), chances.sum(axis=1)
            marked = carry[0].at[number].set(jnp.where(second, size + 1, labels))
            return marked, jax.tree.map(jnp.add, carry[1], found)

        def two(x: Array) -> Array:
            return jnp.zeros((2, *x.shape[1:]), x.dtype)

        start = state.labels, jax.tree.map(two, (state.sizes, state.statistics, state.sizes))
        labels, sums = data.fold(step, start, state.active)
        sizes, parts, chances = shards.total(sums)
        sides = jnp.where(labels == pair[0], 0, jnp.where(labels > size, 1, 2))
        cells = None if data.groups is None else _by_group(data.groups, sides, data.num_groups)
        move = Move(split, pair, clusters, sizes, cells)
        verdict = judge(keys[4], state, data, process, move)
        log_ratio = split_gain(family, parts) + verdict.log_odds
        log_ratio += jnp.log(2 / (clusters + 1)) - jnp.logaddexp(*chances)
        accepted = accepts(keys[3], jnp.where(split, log_ratio, -log_ratio))
        accepted &= (sizes > 0).all() & verdict.possible

        apart, places = split == accepted, jnp.arange(size)
        sizes, statistics = jax.tree.map(
            lambda x, y: move.placed(x, y, apart), (state.sizes, state.statistics), (sizes, parts)
        )
        tables = jax.tree.map(lambda x, y: jnp.where(accepted, x, y), verdict.tables, state.tables)
        state = state._replace(labels=labels, sizes=sizes, statistics=statistics, tables=tables)
        if verdict.places is not None:
            places = jnp.where(accepted, verdict.places, places)
            state = rearranged(state, places)
        return relabel(state, data, jnp.r_[places, size, places[pair[apart.astype(int)]]])

    return lax.fori_loop(0, possible.astype(int), attempt, state)
