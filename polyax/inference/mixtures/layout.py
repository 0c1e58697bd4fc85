"""Rows laid out in chunks, and the state and prior that the mixture samplers share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from polyax.components import Component, Rows
from polyax.components.base import Atoms, Coding, Statistics
from polyax.inference import shards
from polyax.inference.blocks.weights import Process, Sizes

Carry = TypeVar("Carry")
AllLabels = Int[Array, "chunk row"]

# Every draw keeps the labels of this many rows. Those of the rest follow from the atoms.
MOST_TRACKED = 5000


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Data:
    """
    Attributes
    ----------
    chunks
        The encoded rows, with a leading axis of chunks. Sparse rows make one chunk.
    known
        A row's class, −1 if that is unknown, or ``size`` for padding.
    unknown
        For the urn, the rows whose class is unknown.
    size
        The number of atoms.
    ordered
        Whether labels are places among truncated sticks, or only names of clusters.
    depth
        The atoms of one distribution. Only a nested process has more than that in all.
    groups, design
        Each row's group, if the weights depend on it, and what a regression needs of it.
    """

    chunks: Any
    known: AllLabels
    unknown: Any
    num_classes: Any
    num_rows: int = field(metadata={"static": True})
    size: int = field(metadata={"static": True})
    finite: bool = field(metadata={"static": True})
    ordered: bool = field(metadata={"static": True})
    depth: int = field(metadata={"static": True})
    groups: Any = None
    design: Any = None
    num_groups: int = field(default=1, metadata={"static": True})
    num_distributions: int = field(default=1, metadata={"static": True})

    def chunk(self, number: Array | int) -> Any:
        return jax.tree.map(lambda x: x[number], self.chunks)

    def fold(
        self, step: Callable[[Array, Any, Carry], Carry], start: Carry, active: Array
    ) -> Carry:
        """Apply ``step(number, rows, carry)`` to the first ``active`` chunks."""
        if len(self.known) == 1:
            return step(jnp.asarray(0), self.chunk(0), start)
        return lax.fori_loop(0, active, lambda c, carry: step(c, self.chunk(c), carry), start)

    @property
    def num_tracked(self) -> int:
        return num_tracked(self.num_rows, isinstance(self.chunks, Rows))

    def process(self, concentration: Any, discount: Any) -> Process:
        return process(concentration, discount, self.size if self.finite else None)


def process(concentration: Any, discount: Any, fixed_size: int | None) -> Process:
    return (
        Process(fixed_size * concentration, -concentration)
        if fixed_size
        else Process(concentration, discount)
    )


def num_tracked(num_rows: int, dense: bool) -> int:
    return min(num_rows, MOST_TRACKED) if dense else num_rows


class Prior(NamedTuple):
    """Sweeps up to ``search_stop`` are a heuristic search, which began at ``search_start``.

    Attributes
    ----------
    coefficients, start, spreads
        For a mixture within a regression: the prior and the first value of its coefficients, and
        the priors of its other parameters.
    """

    family: Component
    concentration: Any
    discount: Any
    initial_clusters: Any
    search_start: Any
    search_stop: Any
    group_concentration: Any = None
    coefficients: Any = None
    start: Any = None
    spreads: Any = None


class State(NamedTuple):
    """Only the first ``active`` chunks are labelled. After the search that is all of them.

    Attributes
    ----------
    learnt
        The values of the family's own learnt hyperparameters.
    score
        The mean over rows of the log density that their labels were last drawn from.
    log_weights
        One set, or a set for each group or each distribution.
    tables, top_log_weights
        Under a hierarchical process, each atom's tables over all groups, and its overall weight.
    group_labels
        Under a nested process, each group's distribution.
    sticks
        The coefficients of weights that depend on covariates.
    coefficients, departures
        Those of a regression that the mixture is part of, and its groups' own.
    """

    labels: AllLabels
    sizes: Sizes
    statistics: Statistics
    atoms: Atoms
    log_weights: Float[Array, "*distribution atom"]
    concentration: Float[Array, ""]
    learnt: dict[str, Array]
    score: Float[Array, ""]
    active: Int[Array, ""]
    group_concentration: Any = None
    tables: Any = None
    top_log_weights: Any = None
    group_labels: Any = None
    sticks: Any = None
    coefficients: Any = None
    departures: Any = None

    @property
    def customers(self) -> Sizes:
        """What the process that makes clusters has seated at each atom."""
        return self.sizes if self.tables is None else self.tables

    def row_weights(self, data: Data, number: Array | int) -> Float[Array, "atom #row"]:
        """Give the log weights that apply to the rows of a chunk."""
        if self.log_weights.ndim == 1:
            return self.log_weights[:, None]
        own = data.groups[number]
        return self.log_weights[own if self.group_labels is None else self.group_labels[own]].T

    def group_counts(self, data: Data) -> Int[Array, "group atom"]:
        """Count each group's rows at each atom of its distribution."""
        places = jnp.where(self.labels < data.size, self.labels % data.depth, data.depth)
        counts = jnp.zeros((data.num_groups, data.depth), jnp.int32)
        return counts.at[data.groups, places].add(1, mode="drop")

    def family(self, prior: Prior) -> Any:
        return prior.family._with(**self.learnt)


def row_order(known: Int[np.ndarray, " row"], dense: bool) -> Int[np.ndarray, " row"]:
    """Shuffle a large table, so that its first rows are a fair sample, with every known class."""
    if num_tracked(len(known), dense) == len(known):
        return np.arange(len(known))
    order = np.random.default_rng(0).permutation(len(known)).astype(np.int32)
    labelled = np.flatnonzero(known[order] >= 0)
    for place, first in enumerate(
        np.sort(labelled[np.unique(known[order[labelled]], return_index=True)[1]])
    ):
        order[place], order[first] = order[first], order[place]
    return order


def like_rows(values: np.ndarray, data: Data) -> np.ndarray:
    """Order and cut values as the rows were, for a table without known classes."""
    order = row_order(np.broadcast_to(-1, len(values)), isinstance(data.chunks, Rows))
    return values[np.resize(order, data.known.shape)]


def _dense_shard(table: Any, coding: Coding, order: np.ndarray, shape: tuple[int, int]) -> Rows:
    # Padding repeats a real row, so that its likelihood is finite. Encoding in parts saves memory.
    sample = coding.encode(table, np.arange(1))
    rows = jax.tree.map(lambda x: np.repeat(x, shape[0] * shape[1], axis=0), sample)
    for start in range(0, len(order), 2**18):
        part = coding.encode(table, order[start : start + 2**18])
        for whole, x in zip(jax.tree.leaves(rows), jax.tree.leaves(part), strict=True):
            whole[start : start + len(x)] = x
    return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), rows)


def lay_out(
    table: Any, coding: Coding, known: np.ndarray, size: int, chunk: int | None, num_shards: int = 1
) -> tuple[Any, Any]:
    """Give the chunks and their known labels. A ``chunk`` of None makes one of everything.

    Several shards go straight to their devices.
    """
    dense = isinstance(coding.encode(table, np.arange(1)), Rows)
    count = -(-len(known) // num_shards)
    order, num_chunks = row_order(known, dense), -(-count // chunk) if dense and chunk else 1
    shape, parts = (num_chunks, -(-count // num_chunks)), []
    documents: Any = None if dense else coding.encode(table, order)
    for shard in shards.held(num_shards):
        own = order[shard::num_shards]
        labels = np.pad(known[own], (0, shape[0] * shape[1] - len(own)), constant_values=size)
        rows = (
            _dense_shard(table, coding, own, shape)
            if dense
            else jax.tree.map(lambda x: x[None], documents.shard(shard, num_shards))
        )
        parts.append((rows, labels.reshape(shape)))
    with jax.enable_x64(True):
        return parts[0] if num_shards == 1 else shards.spread(parts, num_shards)
