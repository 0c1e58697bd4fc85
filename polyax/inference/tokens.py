"""A corpus laid out for drawing many labels at a time."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from polyax.data import Corpus
from polyax.distributions.fusion import on_cpu
from polyax.inference import memory, shards


class Chunks(NamedTuple):
    """How much is done at once. It changes the speed and the random numbers, not the posterior.

    Attributes
    ----------
    lanes
        The most tokens that get a label in one step.
    steps
        Use fewer lanes if that lets documents up to this long stay in one lane.
    documents
        The most documents whose logits are drawn at once.
    group
        About how many documents make one pass through the vocabulary together.
    """

    lanes: int
    steps: int
    documents: int
    group: int = 2**30


def default_chunks(num_topics: int) -> Chunks:
    """Fit a step's rows in a CPU's cache, or give a GPU enough to do."""
    if on_cpu():
        lanes = min(256, max(64, 12_800 // num_topics))
        return Chunks(lanes, steps=1024, documents=1024, group=max(lanes, 4_000_000 // num_topics))
    return Chunks(lanes=2**18, steps=128, documents=2**20)


class Grid(NamedTuple):
    """Tokens by step and lane. Padding, which fills the last step, has ids one past the end."""

    documents: Int[Array, "step lane"]
    words: Int[Array, "step lane"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tokens:
    """Documents laid end to end and cut into equal lanes.

    Attributes
    ----------
    short
        The documents that are no longer than a lane, so that no step holds two tokens of one.
    long, long_documents
        The rest, and their ids, which ``long.documents`` indexes. None if there are none.
    real
        False for an empty document that only pads a shard.
    seeds
        The words, topics and pseudo-counts that seed words add to β, if there are any.
    design
        The documents' standardised covariates, if there are any.
    """

    short: Grid
    long: Grid | None
    long_documents: Int[Array, " long"] | None
    lengths: Int[Array, " document"]
    real: Bool[Array, " document"]
    seeds: Int[Array, "seed 3"] | None
    design: Float[Array, "document term"] | None
    num_words: int = field(metadata={"static": True})
    num_topics: int = field(metadata={"static": True})
    chunks: Chunks = field(metadata={"static": True})

    def seeded(self, counts: Int[Array, "word topic"], times: int = 1) -> Int[Array, "word topic"]:
        """Add the seed words' pseudo-counts."""
        if self.seeds is None:
            return counts
        words, topics, amounts = self.seeds.T
        return counts.at[words, topics].add(times * amounts)

    @property
    def capacity(self) -> int:
        """A static bound on the number of tokens in a shard."""
        return sum(grid.words.size for grid in (self.short, self.long) if grid is not None)


def spell_out(counts: Any, ids: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Give each token's document, as its row or that row's id, and its word."""
    ids = np.arange(counts.shape[0]) if ids is None else ids
    documents = np.repeat(ids.astype(np.int32), counts.sum(axis=1))
    return documents, np.repeat(counts.indices.astype(np.int32), counts.data)


def _order_by_word(documents: np.ndarray, words: np.ndarray, span: int) -> np.ndarray:
    """Order a lane so that each group of about ``span`` tokens passes once through the vocabulary.

    Lanes then want the same words at about the same time, and so find them in the cache. The first
    and last documents stay where they are, as they may go on in another lane.
    """
    starts = np.searchsorted(documents, documents)
    groups = np.where(documents == documents[-1], len(documents), (starts + span - 1) // span)
    return np.argsort(groups << 32 | words)


def _grid(
    corpus: Corpus, rows: np.ndarray, ids: np.ndarray, padding: int, shape: tuple, group: int
) -> Grid:
    (documents, words), (steps, lanes) = spell_out(corpus.counts[rows], ids), shape
    span = math.ceil(steps / math.ceil(max(1, len(rows)) / group))
    grid = [np.full((steps + 1, lanes), x, np.int32) for x in (padding, corpus.shape[1])]
    for lane, start in enumerate(range(0, len(words), steps)):
        part = documents[start : start + steps], words[start : start + steps]
        order = _order_by_word(*part, span)
        for table, values in zip(grid, part, strict=True):
            table[: len(order), lane] = values[order]
    return Grid(*grid)  # type: ignore[arg-type]


def lay_out(
    corpus: Corpus,
    num_topics: int,
    chunks: Chunks | None = None,
    num_shards: int = 1,
    *,
    seeds: Any = None,
    design: np.ndarray | None = None,
) -> Tokens:
    """Put a corpus on the device, or this process's shards on its devices: 8 bytes a token."""
    chunks, held = chunks or default_chunks(num_topics), shards.held(num_shards)
    # A column for each shard, which empty documents make equally long.
    lengths = np.pad(corpus.lengths, (0, -len(corpus) % num_shards)).reshape(-1, num_shards)
    remedy = "Use fewer documents, or spread them over several machines"
    memory.require(20.0 * lengths[:, held].sum(), memory.free_on_host(), "of memory", remedy)
    limit = max(chunks.steps, math.ceil(lengths.sum(axis=0).max() / chunks.lanes))
    is_long = lengths > limit
    num_long = int(is_long.sum(axis=0).max())

    def shape(own: np.ndarray, least: int) -> tuple[int, int]:
        most = own.sum(axis=0).max()
        steps = max(math.ceil(most / chunks.lanes), least)
        return steps, max(1, math.ceil(most / steps))

    short_shape = shape(lengths * ~is_long, int(lengths[~is_long].max(initial=1)))
    long_shape = shape(lengths * is_long, 1)

    def of_shard(shard: int) -> tuple:
        rows = np.arange(shard, len(corpus), num_shards)
        short, long = (np.flatnonzero(is_long[: len(rows), shard] == x) for x in (False, True))
        grid, size = partial(_grid, corpus, group=chunks.group), len(lengths)
        ids = np.pad(long, (0, num_long - len(long)), constant_values=size).astype(np.int32)
        return (
            grid(rows[short], short, size, short_shape),
            grid(rows[long], np.arange(len(long)), num_long, long_shape) if num_long else None,
            ids if num_long else None,
            lengths[:, shard].astype(np.int32),
            np.arange(size) < len(rows),
            None if seeds is None else np.c_[seeds.row, seeds.col, seeds.data].astype(np.int32),
            None if design is None else np.pad(design[rows], ((0, size - len(rows)), (0, 0))),
        )

    arrays: Any = shards.spread([*map(of_shard, held)], num_shards)
    return Tokens(*arrays, num_words=corpus.shape[1], num_topics=int(num_topics), chunks=chunks)  # type: ignore[misc]
