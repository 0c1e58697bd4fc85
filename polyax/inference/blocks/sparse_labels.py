"""Collapsed draws of topic labels, at a cost that follows a word's topics and not all topics.

These loops are scalar code for a CPU, shaped by two rules of XLA's.

- It updates an array in place only if it can see that every read of the old one comes first. So a
  token's writes sit in a loop of their own, whose operands are all that was read.
- With several cores, it will not make one kernel of a step that has over eight operations, if two
  of them could touch large arrays at once. So those reads are in small `one_kernel` calls.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from polyax.distributions.fusion import one_kernel
from polyax.distributions.uniform import Key, draw_uniform_pair
from polyax.inference.blocks.word_lists import Labelling, Lists, Slot, Word, plan_move, read, write
from polyax.inference.line import BLOCK, Line, PerToken
from polyax.inference.sampler import Index, when


class _Document(NamedTuple):
    """The counts n_k of the document in hand, the sizes m_k, and (n_k + α_k) / (m_k + Σβ)."""

    counts: Int[Array, " topic"]
    sizes: Int[Array, " topic"]
    factors: Float[Array, " topic"]


def _bisect(sums: Float[Array, " topic"], target: Array) -> Index:
    def halve(level: Index, below: Index) -> Index:
        trial = below + (top >> level).astype(below.dtype)
        return jnp.where((trial < len(sums)) & (read(sums, trial - 1) <= target), trial, below)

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

    def changed(own: _Document, k: Index, count: int, overall: int = 0) -> _Document:
        counts = write(own.counts, k, read(own.counts, k) + count)
        sizes = write(own.sizes, k, read(own.sizes, k) + overall) if overall else own.sizes
        factor = (read(counts, k) + read(alpha, k)) / (read(sizes, k) + mass)
        return _Document(counts, sizes, write(own.factors, k, factor))

    def token(start: Index, stop: Index, i: Index, carry: tuple) -> tuple:
        labels, lists, own, sums = carry
        v, label, *draws = one_kernel(lambda: [read(x, i) for x in (line.words, labels, *uniforms)])
        smoothing, first, length = one_kernel(
            lambda: [read(x, v) for x in (beta, line.first_slots, lists.lengths)]
        )
        word, others = Word(lists, v, first, length, label), stop - start - 1
        own = changed(own, label, -1, -1)
        total, sums, source = word.weigh(own.factors, sums)
        target = draws[0] * (total + smoothing * c * (others + alphas[-1]))

        def from_word() -> tuple[Index, Index]:
            place = word.reach(target, own.factors, sums)
            return place, word.topic(place)

        def from_document() -> tuple[Index, Index]:
            rest = (target - total) / (smoothing * c)
            other = start + rest.astype(jnp.int32)
            topic = lax.cond(
                rest < others,
                lambda: read(labels, other + (other >= i)),
                lambda: _bisect(alphas, rest - others),
            )
            return word.find(topic), topic

        def weight(k: Index, count: Array) -> Array:
            return (count + smoothing) / (count + smoothing * c * (read(own.sizes, k) + mass))

        place, new = lax.cond(target < total, from_word, from_document)
        last = word.length - (place < word.length)
        end, *counts = one_kernel(
            lambda: [word.topic(last), *map(word.tokens, (source, last, place))]
        )
        slots = [*map(Slot, (source, last, place), (label, end, new), counts)]
        least = draws[1] * weight(label, slots[0].tokens - 1)
        moves = (new != label) & (least < weight(new, slots[2].tokens))
        move = partial(word.written, plan_move(slots, size))
        new = jnp.where(moves, new, word.old)

        def record(old: tuple) -> tuple:
            return write(old[0], i, new), when(moves, move, old[1]), changed(old[2], new, 1, 1)

        return *when(new >= 0, record, (labels, lists, own)), sums

    def document(d: Index, carry: tuple) -> tuple:
        span = one_kernel(lambda: (read(line.starts, d), read(line.starts, d + 1)))

        def counted(
            sign: int, labels: PerToken, lists: Lists, own: _Document, sums: Array
        ) -> tuple:
            own = lax.fori_loop(*span, lambda i, own: changed(own, read(labels, i), sign), own)
            return labels, lists, own, sums

        return counted(-1, *lax.fori_loop(*span, partial(token, *span), counted(1, *carry)))

    nothing = _Document(0 * old.sizes, old.sizes, alpha / (old.sizes + mass))
    first = old.labels, old.lists, nothing, jnp.zeros(size // BLOCK + 2, nothing.factors.dtype)
    labels, lists, own, _ = one_kernel(
        lambda: lax.fori_loop(0, len(line.starts) - 1, document, first)
    )
    return Labelling(labels, lists, own.sizes)
