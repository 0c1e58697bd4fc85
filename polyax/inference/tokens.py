"""A corpus laid out for drawing many labels at a time."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Int

from polyax.data import Corpus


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
    if jax.default_backend() == "cpu":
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
    """

    short: Grid
    long: Grid | None
    long_documents: Int[Array, " long"] | None
    lengths: Int[Array, " document"]
    num_words: int = field(metadata={"static": True})
    num_topics: int = field(metadata={"static": True})
    chunks: Chunks = field(metadata={"static": True})

    @property
    def capacity(self) -> int:
        """A static bound on the number of tokens."""
        return sum(grid.words.size for grid in (self.short, self.long) if grid is not None)


def _order_by_word(documents: np.ndarray, words: np.ndarray, span: int) -> np.ndarray:
    """Order a lane so that each group of about ``span`` tokens passes once through the vocabulary.

    Lanes then want the same words at about the same time, and so find them in the cache. The first
    and last documents stay where they are, as they may go on in another lane.
    """
    starts = np.searchsorted(documents, documents)
    groups = np.where(documents == documents[-1], len(documents), (starts + span - 1) // span)
    return np.argsort(groups << 32 | words)


def _grid(
    corpus: Corpus, rows: np.ndarray, ids: np.ndarray, padding: int, steps: int, group: int
) -> Grid:
    counts = corpus.counts[rows]
    documents = np.repeat(ids.astype(np.int32), corpus.lengths[rows])
    words = np.repeat(counts.indices.astype(np.int32), counts.data)
    lanes = max(1, math.ceil(len(words) / steps))
    span = math.ceil(steps / math.ceil(max(1, len(rows)) / group))
    grid = [np.full((steps + 1, lanes), x, np.int32) for x in (padding, corpus.shape[1])]
    for lane, start in enumerate(range(0, len(words), steps)):
        part = documents[start : start + steps], words[start : start + steps]
        order = _order_by_word(*part, span)
        for table, values in zip(grid, part, strict=True):
            table[: len(order), lane] = values[order]
    return Grid(*jax.device_put(grid))


def lay_out(corpus: Corpus, num_topics: int, chunks: Chunks | None = None) -> Tokens:
    """Put a corpus on the device. This takes 8 bytes a token."""
    chunks, lengths = chunks or default_chunks(num_topics), corpus.lengths
    limit = max(chunks.steps, math.ceil(corpus.num_tokens / chunks.lanes))
    short, long = np.flatnonzero(lengths <= limit), np.flatnonzero(lengths > limit)

    def steps(rows: np.ndarray) -> int:
        return math.ceil(lengths[rows].sum() / chunks.lanes)

    longest = int(lengths[short].max(initial=1))
    return Tokens(
        _grid(corpus, short, short, len(corpus), max(steps(short), longest), chunks.group),
        _grid(corpus, long, np.arange(len(long)), len(long), steps(long), chunks.group)
        if len(long)
        else None,
        jax.device_put(long.astype(np.int32)) if len(long) else None,
        jax.device_put(lengths.astype(np.int32)),
        corpus.shape[1],
        int(num_topics),
        chunks,
    )
