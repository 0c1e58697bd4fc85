"""Each word's short list of topics, as a scalar loop reads and changes it."""

from functools import partial, reduce
from itertools import accumulate
from operator import add
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from polyax.distributions.fusion import one_kernel
from polyax.inference.line import BLOCK, Line, PerToken
from polyax.inference.sampler import Index


class Lists(NamedTuple):
    """Each word's topics and their counts, in any order. A free slot has count 0 and no topic."""

    topics: Int[Array, " slot"]
    counts: Int[Array, " slot"]
    lengths: Int[Array, " word"]


class Labelling(NamedTuple):
    labels: PerToken
    lists: Lists
    sizes: Int[Array, " topic"]


def read(array: Array, place: Any) -> Array:
    """Indexing would be a gather, with more checks. A place past the end reads the last entry."""
    return lax.dynamic_index_in_dim(array, place, 0, False, allow_negative_indices=False)


def write(array: Array, place: Any, value: Any) -> Array:
    value = jnp.asarray(value, array.dtype)
    return lax.dynamic_update_index_in_dim(array, value, place, 0, allow_negative_indices=False)


def count_earlier(labels: PerToken, groups: PerToken, num_topics: int) -> PerToken:
    """Count the earlier tokens with each one's label and group. A group's tokens are together."""

    def step(i: Index, carry: tuple) -> tuple:
        earlier, latest, previous = carry
        same = (previous >= 0) & (read(groups, previous) == read(groups, i))
        earlier = write(earlier, i, jnp.where(same, read(earlier, previous) + 1, 0))
        latest = write(latest, read(labels, i), i)
        return earlier, latest, read(latest, read(labels, i + 1))

    start = jnp.zeros_like(labels), jnp.full(num_topics, -1, jnp.int32), jnp.int32(-1)
    return one_kernel(lambda: lax.fori_loop(0, len(labels), step, start)[0])


def labelling(labels: PerToken, line: Line) -> Labelling:
    """Make the lists that go with these labels."""
    labels, size = labels.astype(jnp.int32), line.num_topics
    own, words = labels[line.by_word], line.words[line.by_word]
    opens = count_earlier(own[::-1], words[::-1], size)[::-1] == 0
    lengths = jnp.zeros_like(line.first_slots).at[words].add(opens.astype(jnp.int32))
    shifts = line.first_slots - (lengths.cumsum() - lengths)
    slots = jnp.where(opens, opens.cumsum() - 1 + shifts[words], line.num_slots)
    topics, counts = (
        jnp.full(line.num_slots, free, jnp.int32).at[slots].set(x, mode="drop")
        for free, x in ((size, own), (0, count_earlier(own, words, size) + 1))
    )
    sizes = jnp.zeros(size, jnp.int32).at[labels].add(1)
    return Labelling(labels, Lists(topics, counts, lengths), sizes)


class Slot(NamedTuple):
    place: Index
    topic: Any
    tokens: Any


class Word(NamedTuple):
    """A word's list, without the token that has the label ``old``."""

    lists: Lists
    word: Index
    first: Index
    length: Index
    old: Index

    def topic(self, place: Any) -> Array:
        return read(self.lists.topics, self.first + place)

    def tokens(self, place: Any) -> Array:
        """This includes the token."""
        return read(self.lists.counts, self.first + place)

    def block(self, number: Index, factors: Array) -> tuple[list[Array], list[Array]]:
        """Give a block's topics and their weights. Shifted arrays share one index and check."""
        at = self.first + number * BLOCK
        topics, counts = ([read(x[j:], at) for j in range(BLOCK)] for x in self.lists[:2])
        pairs = zip(topics, counts, strict=True)
        return topics, [read(factors, k) * (m - (k == self.old)) for k, m in pairs]

    def weigh(self, factors: Array, sums: Array) -> tuple[Array, Array, Index]:
        """Give the total weight, the sums before each block, and the old label's place."""

        def step(number: Index, carry: tuple) -> tuple:
            (total, sums, place), (topics, weights) = carry, self.block(number, factors)
            for j, topic in enumerate(topics):
                place = jnp.where(topic == self.old, number * BLOCK + j, place)
            return total + reduce(add, weights), write(sums, number, total), place

        start = jnp.zeros((), sums.dtype), sums, jnp.int32(0)
        return lax.fori_loop(
            jnp.int32(0), lax.div(self.length + BLOCK - 1, jnp.int32(BLOCK)), step, start
        )

    def reach(self, target: Array, factors: Array, sums: Array) -> Index:
        """Find the place at which the weights add up to the target."""
        number = lax.while_loop(
            lambda b: ((b + 1) * BLOCK < self.length) & (read(sums, b + 1) <= target),
            lambda b: b + 1,
            jnp.int32(0),
        )
        weights, rest = self.block(number, factors)[1], target - read(sums, number)
        passed = sum((x <= rest).astype(jnp.int32) for x in accumulate(weights[:-1]))
        return jnp.minimum(number * BLOCK + passed, self.length - 1)

    def find(self, topic: Index) -> Index:
        """Give a topic's place, or the first free one."""
        return lax.while_loop(
            lambda j: (j < self.length) & (self.topic(j) != topic), lambda j: j + 1, jnp.int32(0)
        )

    def written(self, slots: list[Slot], lists: Lists) -> Lists:
        """The last slot is the first free one."""
        topics, counts, lengths = lists
        for place, topic, count in slots:
            topics = write(topics, self.first + place, topic)
            counts = write(counts, self.first + place, count)
        return Lists(topics, counts, write(lengths, self.word, slots[-1].place))


def plan_move(slots: list[Slot], no_topic: int) -> list[Slot]:
    """Give the writes that move a token. The last entry, which may be new, fills any gap."""
    source, last, target = slots
    target, gone = target._replace(tokens=target.tokens + 1), source.tokens == 1
    filler = jax.tree.map(partial(jnp.where, last.place == target.place), target, last)
    behind = Slot(
        source.place,
        jnp.where(gone, filler.topic, source.topic),
        jnp.where(gone, filler.tokens, source.tokens - 1),
    )
    return [target, behind, Slot(last.place + 1 - gone, no_topic, 0)]
