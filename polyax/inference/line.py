"""A corpus laid out for drawing one label at a time, with a short list of topics for each word."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from polyax.data import Corpus
from polyax.inference import memory

PerToken = Int[Array, " token"]

# A word's list is read this many slots at a time.
BLOCK = 4


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Line:
    """The tokens, document by document.

    Attributes
    ----------
    by_word
        The order that sorts them by word.
    starts
        Where each document starts, and where the last ends.
    first_slots
        Where each word's list starts. It has room for all the word's topics, and a block to spare.
    """

    documents: PerToken
    words: PerToken
    by_word: PerToken
    starts: Int[Array, " document+1"]
    first_slots: Int[Array, " word"]
    num_topics: int = field(metadata={"static": True})

    @property
    def lengths(self) -> Int[Array, " document"]:
        return jnp.diff(self.starts)

    @property
    def num_words(self) -> int:
        return len(self.first_slots)

    @property
    def num_slots(self) -> int:
        return min(len(self.words), self.num_words * self.num_topics) + (BLOCK + 1) * self.num_words

    def count(self, rows: PerToken, num_rows: int, labels: PerToken) -> Int[Array, "row topic"]:
        """Tabulate the labels by document or by word."""
        return jnp.zeros((num_rows, self.num_topics), jnp.int32).at[rows, labels].add(1)


def from_tokens(documents: Any, words: Any, shape: tuple[int, int], num_topics: int) -> Line:
    """Take NumPy's or JAX's arrays, in order of document."""
    xp = words.__array_namespace__()
    by_word = xp.argsort(words, stable=True)
    starts = xp.searchsorted(documents, xp.arange(shape[0] + 1))
    frequencies = xp.diff(xp.searchsorted(words[by_word], xp.arange(shape[1] + 1)))
    room = xp.minimum(frequencies, num_topics) + BLOCK + 1
    arrays = documents, words, by_word, starts, room.cumsum() - room
    return Line(*(x.astype(np.int32) for x in arrays), num_topics=int(num_topics))  # type: ignore[call-arg,misc]


def line_up(corpus: Corpus, num_topics: int) -> Line:
    remedy = "Use method='gibbs', which needs less for each token"
    memory.require(40.0 * corpus.num_tokens, memory.free_on_host(), "of memory", remedy)
    documents = np.repeat(np.arange(len(corpus), dtype=np.int32), corpus.lengths)
    words = np.repeat(corpus.counts.indices.astype(np.int32), corpus.counts.data)
    return jax.device_put(from_tokens(documents, words, corpus.shape, num_topics))
