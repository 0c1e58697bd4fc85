"""Collapsed draws of topic labels, at a cost that follows a word's topics and not all topics.

These loops are scalar code for a CPU, shaped by two rules of XLA's.

- It updates an array in place only if it can see that every read of the old one comes first. So a
  token's writes sit in a loop of their own, whose operands are all that was read.
- With several cores, it will not make one kernel of a step that has over eight operations, if two
  of them could touch large arrays at once. So those reads are in small `one_kernel` calls.
"""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from polyax.distributions.fusion import one_kernel
from polyax.distributions.uniform import Key, draw_uniform_pair
from polyax.inference.blocks.word_lists import Labelling, Lists, Slot, Word, plan_move, read, write
from polyax.inference.line import BLOCK, Line, PerToken
from polyax.inference.sampler import Index, when

# A sum is kept for each group of so many topics.
_GROUP = 32


class _Document(NamedTuple):
    """The counts n_k of the document in hand, the sizes m_k, and (n_k + α_k) / (m_k + Σβ).

    Those factors are also summed by group, and in all.
    """

    counts: Int[Array, " topic"]
    sizes: Int[Array, " topic"]
    factors: Float[Array, " topic"]
    groups: Float[Array, " group"]
    total: Float[Array, ""]

    def added(self, k: Index, amount: Array) -> "_Document":
        group = lax.div(k, jnp.asarray(_GROUP, k.dtype))
        groups = write(self.groups, group, read(self.groups, group) + amount)
        return self._replace(groups=groups, total=self.total + amount)

    def summed(self) -> "_Document":
        """Take the sums afresh, before their rounding errors can grow."""
        start = self._replace(groups=jnp.zeros_like(self.groups), total=jnp.zeros_like(self.total))
        return lax.fori_loop(
            0, len(self.factors), lambda k, own: own.added(k, read(own.factors, k)), start
        )

    def draw(self, uniform: Array, otherwise: Index) -> Index:
        """Draw a topic by its factor. Rounding may leave a sliver of a sum that no topic has."""
        group, rest = _walk(self.groups, 0, len(self.groups), uniform * self.total)
        stop = jnp.minimum((group + 1) * _GROUP, len(self.factors))
        topic, _ = _walk(self.factors, group * _GROUP, stop, rest)
        return jnp.where(topic < stop, topic, otherwise)


def _walk(weights: Array, start: Any, stop: Any, target: Array) -> tuple[Index, Array]:
    """Find the place at which the weights pass the target, and what is left of it there."""
    return lax.while_loop(
        lambda x: (x[0] < stop) & (read(weights, x[0]) <= x[1]),
        lambda x: (x[0] + 1, x[1] - read(weights, x[0])),
        (jnp.int32(start), target),
    )


def draw_labels_sparsely(
    key: Key, old: Labelling, line: Line, alpha: Float[Array, "*topic"], beta: Float[Array, "*word"]
) -> Labelling:
    """Draw each z in turn, from P(z_di = k | rest) ∝ (n_dk⁻ + α_k) (m_kv⁻ + β_v) / (m_k⁻ + Σβ).

    The term in m_kv⁻ needs only the word's own topics, and the sum of the term in β_v is kept up to
    date (Yao, Mimno and McCallum 2009).
    """
    size, uniforms = line.num_topics, draw_uniform_pair(key, old.labels.shape)
    alpha, beta = jnp.broadcast_to(alpha, size), jnp.broadcast_to(beta, line.num_words)
    mass = beta.sum()

    def changed(own: _Document, k: Index, count: int, overall: int = 0) -> _Document:
        counts = write(own.counts, k, read(own.counts, k) + count)
        sizes = write(own.sizes, k, read(own.sizes, k) + overall) if overall else own.sizes
        n, m, a = (read(x, k) for x in (counts, sizes, alpha))
        factor, before = (n + a) / (m + mass), (n - count + a) / (m - overall + mass)
        own = own.added(k, factor - before)
        return own._replace(counts=counts, sizes=sizes, factors=write(own.factors, k, factor))

    def token(i: Index, carry: tuple) -> tuple:
        labels, lists, own, sums = carry
        v, label, *draws = one_kernel(lambda: [read(x, i) for x in (line.words, labels, *uniforms)])
        smoothing, first, length = one_kernel(
            lambda: [read(x, v) for x in (beta, line.first_slots, lists.lengths)]
        )
        word, own = Word(lists, v, first, length, label), changed(own, label, -1, -1)
        total, sums, source = word.weigh(own.factors, sums)
        target = draws[0] * (total + smoothing * own.total)

        def from_word() -> tuple[Index, Index]:
            place = word.reach(target, own.factors, sums)
            return place, word.topic(place)

        def from_document() -> tuple[Index, Index]:
            topic = own.draw(draws[1], label)
            return word.find(topic), topic

        place, new = lax.cond(target < total, from_word, from_document)
        last = word.length - (place < word.length)
        end, *counts = one_kernel(
            lambda: [word.topic(last), *map(word.tokens, (source, last, place))]
        )
        slots = [*map(Slot, (source, last, place), (label, end, new), counts)]
        move = partial(word.written, plan_move(slots, size))

        def record(old: tuple) -> tuple:
            own = one_kernel(lambda: changed(old[2], new, 1, 1))
            return write(old[0], i, new), when(new != label, move, old[1]), own

        return *when(new >= 0, record, (labels, lists, own)), sums

    def document(d: Index, carry: tuple) -> tuple:
        span = one_kernel(lambda: (read(line.starts, d), read(line.starts, d + 1)))

        def counted(
            sign: int, labels: PerToken, lists: Lists, own: _Document, sums: Array
        ) -> tuple:
            own = lax.fori_loop(*span, lambda i, own: changed(own, read(labels, i), sign), own)
            return labels, lists, own, sums

        labels, lists, own, sums = counted(-1, *lax.fori_loop(*span, token, counted(1, *carry)))
        # About once in as many tokens as there are topics.
        return labels, lists, when(span[0] // size != span[1] // size, _Document.summed, own), sums

    def sweep() -> tuple:
        first = old.labels, old.lists, nothing.summed(), jnp.zeros(size // BLOCK + 2, factors.dtype)
        return lax.fori_loop(0, len(line.starts) - 1, document, first)

    factors = alpha / (old.sizes + mass)
    groups = jnp.zeros(-(-size // _GROUP), factors.dtype)
    nothing = _Document(0 * old.sizes, old.sizes, factors, groups, groups[0])
    labels, lists, own, _ = one_kernel(sweep)
    return Labelling(labels, lists, own.sizes)
