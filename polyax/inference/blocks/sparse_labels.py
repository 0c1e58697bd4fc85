"""Collapsed draws of topic labels, at a cost that follows a word's topics and not all topics.

These loops are scalar code, for a CPU. XLA updates an array in place only if it can see that every
read of the old one comes first. So a token's writes sit in a loop of their own, whose operands are
all that was read.
"""

from functools import partial, reduce
from itertools import accumulate
from operator import add
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from polyax.distributions.fusion import one_kernel
from polyax.distributions.uniform import Key, draw_uniform_pair
from polyax.inference.line import BLOCK, Line, PerToken
from polyax.inference.sampler import Index, when


class Lists(NamedTuple):
    """Each word's topics and their counts, in any order. A free slot has count 0 and no topic."""

    topics: Int[Array, " slot"]
    counts: Int[Array, " slot"]
    lengths: Int[Array, " word"]


class Labelling(NamedTuple):
    labels: PerToken
    lists: Lists
    sizes: Int[Array, " topic"]


def _get(array: Array, place: Any) -> Array:
    return lax.dynamic_index_in_dim(array, place, 0, False, allow_negative_indices=False)


def _put(array: Array, place: Any, value: Any) -> Array:
    value = jnp.asarray(value, array.dtype)
    return lax.dynamic_update_index_in_dim(array, value, place, 0, allow_negative_indices=False)


def count_earlier(labels: PerToken, groups: PerToken, num_topics: int) -> PerToken:
    """Count the earlier tokens with each one's label and group. A group's tokens are together."""

    def step(i: Index, carry: tuple) -> tuple:
        earlier, latest, previous = carry
        same = (previous >= 0) & (_get(groups, previous) == _get(groups, i))
        earlier = _put(earlier, i, jnp.where(same, _get(earlier, previous) + 1, 0))
        latest = _put(latest, _get(labels, i), i)
        return earlier, latest, _get(latest, _get(labels, i + 1))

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


class _Document(NamedTuple):
    """The counts n_k of the document in hand, the sizes m_k, and (n_k + α_k) / (m_k + Σβ)."""

    counts: Int[Array, " topic"]
    sizes: Int[Array, " topic"]
    factors: Float[Array, " topic"]


class _Word(NamedTuple):
    """A word's list, without the token that has the label ``old``."""

    lists: Lists
    word: Index
    first: Index
    length: Index
    old: Index

    def topic(self, place: Any) -> Array:
        return _get(self.lists.topics, self.first + place)

    def count(self, place: Any) -> Array:
        """This includes the token."""
        return _get(self.lists.counts, self.first + place)

    def block(self, number: Index, factors: Array) -> tuple[list[Array], list[Array]]:
        """Give a block's topics and their weights. Shifted arrays share one index and check."""
        at = self.first + number * BLOCK
        topics, counts = ([_get(x[j:], at) for j in range(BLOCK)] for x in self.lists[:2])
        pairs = zip(topics, counts, strict=True)
        return topics, [_get(factors, k) * (m - (k == self.old)) for k, m in pairs]

    def weigh(self, factors: Array, sums: Array) -> tuple[Array, Array, Index]:
        """Give the total weight, the sums before each block, and the old label's place."""

        def step(number: Index, carry: tuple) -> tuple:
            (total, sums, place), (topics, weights) = carry, self.block(number, factors)
            for j, topic in enumerate(topics):
                place = jnp.where(topic == self.old, number * BLOCK + j, place)
            return total + reduce(add, weights), _put(sums, number, total), place

        start = jnp.zeros((), sums.dtype), sums, jnp.int32(0)
        return lax.fori_loop(
            jnp.int32(0), lax.div(self.length + BLOCK - 1, jnp.int32(BLOCK)), step, start
        )

    def reach(self, target: Array, factors: Array, sums: Array) -> Index:
        """Find the place at which the weights add up to the target."""
        number = lax.while_loop(
            lambda b: ((b + 1) * BLOCK < self.length) & (_get(sums, b + 1) <= target),
            lambda b: b + 1,
            jnp.int32(0),
        )
        weights, rest = self.block(number, factors)[1], target - _get(sums, number)
        passed = sum((x <= rest).astype(jnp.int32) for x in accumulate(weights[:-1]))
        return jnp.minimum(number * BLOCK + passed, self.length - 1)

    def find(self, topic: Index) -> Index:
        """Give a topic's place, or the first free one."""
        return lax.while_loop(
            lambda j: (j < self.length) & (self.topic(j) != topic), lambda j: j + 1, jnp.int32(0)
        )

    def writes(
        self, source: Index, place: Index, topic: Index, no_topic: int
    ) -> tuple[list, Index]:
        """Plan to move the token to another place. The last entry fills any gap that it leaves."""
        last, gone = self.length - (place < self.length), self.count(source) == 1
        behind = (
            jnp.where(gone, jnp.where(last == place, topic, self.topic(last)), self.old),
            jnp.where(gone, self.count(last) + (last == place), self.count(source) - 1),
        )
        length = last + 1 - gone
        return [
            (place, topic, self.count(place) + 1),
            (source, *behind),
            (length, no_topic, 0),
        ], length

    def written(self, writes: list, length: Index, lists: Lists) -> Lists:
        topics, counts, lengths = lists
        for place, topic, count in writes:
            topics = _put(topics, self.first + place, topic)
            counts = _put(counts, self.first + place, count)
        return Lists(topics, counts, _put(lengths, self.word, length))


def _bisect(sums: Float[Array, " topic"], target: Array) -> Index:
    def halve(level: Index, below: Index) -> Index:
        trial = below + (top >> level).astype(below.dtype)
        return jnp.where((trial < len(sums)) & (_get(sums, trial - 1) <= target), trial, below)

    levels = len(sums).bit_length()
    top = 1 << (levels - 1)
    return lax.fori_loop(0, levels, halve, jnp.int32(0))


def draw_labels_sparsely(
    key: Key, old: Labelling, line: Line, alpha: Float[Array, "*topic"], beta: Float[Array, "*word"]
) -> Labelling:
    """Update each z in turn, given P(z_di = k | rest) ∝ (n_dk⁻ + α_k) (m_kv⁻ + β_v) / (m_k⁻ + Σβ).

    The term in m_kv⁻ needs only the word's own topics (Yao, Mimno and McCallum 2009). For the term
    in β_v, the proposal puts a constant c in place of 1 / (m_k⁻ + Σβ). It then only has to copy the
    label of another of the document's tokens, or draw one from α. Metropolis-Hastings corrects for
    c, with the weight (m_kv⁻ + β_v) / (m_kv⁻ + β_v c (m_k⁻ + Σβ)).
    """
    size, uniforms = line.num_topics, draw_uniform_pair(key, old.labels.shape)
    alpha, beta = jnp.broadcast_to(alpha, size), jnp.broadcast_to(beta, line.num_words)
    alphas, mass, shares = alpha.cumsum(), beta.sum(), alpha / alpha.sum()
    # It is the mean that α implies. One that looked at the labels would not be exact.
    c = (shares / (len(old.labels) * shares + mass)).sum()

    def changed(own: _Document, k: Index, count: int, size: int = 0) -> _Document:
        counts = _put(own.counts, k, _get(own.counts, k) + count)
        sizes = _put(own.sizes, k, _get(own.sizes, k) + size) if size else own.sizes
        factor = (_get(counts, k) + _get(alpha, k)) / (_get(sizes, k) + mass)
        return _Document(counts, sizes, _put(own.factors, k, factor))

    def token(start: Index, stop: Index, i: Index, carry: tuple) -> tuple:
        labels, lists, own, sums = carry
        v, others = _get(line.words, i), stop - start - 1
        word = _Word(lists, v, _get(line.first_slots, v), _get(lists.lengths, v), _get(labels, i))
        own, smoothing = changed(own, word.old, -1, -1), _get(beta, v)
        total, sums, source = word.weigh(own.factors, sums)
        target = _get(uniforms[0], i) * (total + smoothing * c * (others + alphas[-1]))

        def from_word() -> tuple[Index, Index]:
            place = word.reach(target, own.factors, sums)
            return place, word.topic(place)

        def from_document() -> tuple[Index, Index]:
            rest = (target - total) / (smoothing * c)
            other = start + rest.astype(jnp.int32)
            topic = lax.cond(
                rest < others,
                lambda: _get(labels, other + (other >= i)),
                lambda: _bisect(alphas, rest - others),
            )
            return word.find(topic), topic

        def weight(k: Index, count: Array) -> Array:
            return (count + smoothing) / (count + smoothing * c * (_get(own.sizes, k) + mass))

        place, new = lax.cond(target < total, from_word, from_document)
        least = _get(uniforms[1], i) * weight(word.old, word.count(source) - 1)
        moves = (new != word.old) & (least < weight(new, word.count(place)))
        move = partial(word.written, *word.writes(source, place, new, size))
        new = jnp.where(moves, new, word.old)

        def write(old: tuple) -> tuple:
            return _put(old[0], i, new), when(moves, move, old[1]), changed(old[2], new, 1, 1)

        return *when(new >= 0, write, (labels, lists, own)), sums

    def document(d: Index, carry: tuple) -> tuple:
        span = _get(line.starts, d), _get(line.starts, d + 1)

        def counted(
            sign: int, labels: PerToken, lists: Lists, own: _Document, sums: Array
        ) -> tuple:
            own = lax.fori_loop(*span, lambda i, own: changed(own, _get(labels, i), sign), own)
            return labels, lists, own, sums

        return counted(-1, *lax.fori_loop(*span, partial(token, *span), counted(1, *carry)))

    nothing = _Document(0 * old.sizes, old.sizes, alpha / (old.sizes + mass))
    first = old.labels, old.lists, nothing, jnp.zeros(size // BLOCK + 2, nothing.factors.dtype)
    labels, lists, own, _ = one_kernel(
        lambda: lax.fori_loop(0, len(line.starts) - 1, document, first)
    )
    return Labelling(labels, lists, own.sizes)
