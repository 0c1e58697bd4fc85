"""A corpus laid out for drawing one label at a time, with a short list of topics for each word."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from polyax.data import Corpus
from polyax.inference import memory
from polyax.inference.tokens import spell_out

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

    def with_topics(self, num_topics: int) -> "Line":
        """Give each word's list the room for another number of topics."""
        frequencies = np.bincount(self.words, minlength=self.num_words)
        first_slots = jax.device_put(_first_slots(frequencies, num_topics))
        return replace(self, first_slots=first_slots, num_topics=int(num_topics))


def tabulate(rows: PerToken, labels: PerToken, shape: tuple[int, int]) -> Int[Array, "row topic"]:
    """Count the labels by document or by word."""
    return jnp.zeros(shape, jnp.int32).at[rows, labels].add(1)


def _first_slots(frequencies: Any, num_topics: int) -> Any:
    room = frequencies.clip(max=num_topics) + BLOCK + 1
    return (room.cumsum() - room).astype(np.int32)


def from_tokens(documents: Any, words: Any, shape: tuple[int, int], num_topics: int) -> Line:
    """Take NumPy's or JAX's arrays, in order of document."""
    xp = words.__array_namespace__()
    by_word = xp.argsort(words, stable=True)
    starts = xp.searchsorted(documents, xp.arange(shape[0] + 1))
    frequencies = xp.diff(xp.searchsorted(words[by_word], xp.arange(shape[1] + 1)))
    arrays = documents, words, by_word, starts, _first_slots(frequencies, num_topics)
    return Line(*(x.astype(np.int32) for x in arrays), num_topics=int(num_topics))  # type: ignore[call-arg,misc]


def line_up(corpus: Corpus, num_topics: int) -> Line:
    remedy = "Use method='gibbs', which needs less for each token"
    memory.require(40.0 * corpus.num_tokens, memory.free_on_host(), "of memory", remedy)
    return jax.device_put(from_tokens(*spell_out(corpus.counts), corpus.shape, num_topics))
