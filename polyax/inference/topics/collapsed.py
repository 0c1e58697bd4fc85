"""The textbook samplers of LDA and the CTM: one token at a time, with φ integrated out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

from polyax.data import Corpus
from polyax.data.checks import check_counts, check_size
from polyax.distributions import draw_dirichlet
from polyax.distributions.polya_gamma import APPROXIMATIONS
from polyax.distributions.polya_gamma_draws import draw_by_series
from polyax.distributions.uniform import Key, draw_uniform
from polyax.inference.blocks.concentration import learn_concentration
from polyax.inference.blocks.labels import Counts
from polyax.inference.blocks.logits import draw_softmax_logits
from polyax.inference.blocks.topics import (
    add_concentration,
    expected_topics,
    learn_word_concentration,
)
from polyax.inference.blocks.weights import walk
from polyax.inference.line import PerToken, tabulate
from polyax.inference.sampler import Index, Method, Observation, Sampler, Search, Variables
from polyax.inference.settings import Collapsed
from polyax.inference.tokens import Tokens, spell_out
from polyax.inference.topics import ctm, lda
from polyax.inference.topics.search import Guess
from polyax.models import LDA


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Data:
    """The tokens in a line, with the missing words last.

    ``lanes`` holds the others for the search.
    """

    documents: PerToken
    words: Int[Array, " seen"]
    lanes: Tokens
    polya_gamma: str = field(metadata={"static": True})


class State(NamedTuple):
    """``blocked`` is the state of the model's blocked sampler, whose topics go unused."""

    labels: PerToken
    words: PerToken
    blocked: Any


def _prepare(blocked: Method, model: Any, corpus: Corpus, settings: Collapsed) -> tuple[Data, Any]:
    missing = (
        np.zeros(len(corpus))
        if settings.missing_words is None
        else np.asarray(settings.missing_words, float)
    )
    if missing.shape != (len(corpus),):
        raise ValueError(f"missing_words needs a count for each of the {len(corpus):,} documents")
    check_counts(missing, lambda row: f"missing_words[{row}]")
    check_size(*corpus.shape, corpus.num_tokens + missing.sum())
    if missing.any() if not isinstance(model, LDA) else settings.polya_gamma != "exact":
        raise ValueError("missing_words is for LDA, and polya_gamma is for the CTM")
    lanes, prior = blocked.prepare(model, corpus, settings)
    seen, words = spell_out(corpus.counts)
    documents = np.r_[seen, np.repeat(np.arange(len(corpus), dtype=np.int32), missing.astype(int))]
    return Data(
        jax.device_put(documents), jax.device_put(words), lanes, settings.polya_gamma
    ), prior


def count(labels: PerToken, words: PerToken, data: Data) -> Counts:
    lanes = data.lanes
    return Counts(
        tabulate(data.documents, labels, (len(lanes.lengths), lanes.num_topics)),
        tabulate(words, labels, (lanes.num_words, lanes.num_topics)),
    )


def draw_labels_in_turn(
    key: Key,
    state: State,
    counts: Counts,
    data: Data,
    beta: Array,
    weights: Callable[[Array, Array], Array],
) -> tuple[PerToken, PerToken, Counts]:
    """Draw each z with probability ∝ weights(n_d⁻, d) (m_kv⁻ + β_v) / (m_k⁻ + Σβ).

    A missing word gets a topic by the first factor alone, and then a word by the second.
    """
    beta = jnp.broadcast_to(beta, data.lanes.num_words)
    mass, uniforms = beta.sum(), draw_uniform(key, (2, len(data.documents)))

    def add(tables: tuple, document: Array, word: Array, label: Array, sign: int) -> tuple:
        places = (document, label), (word, label), label
        return tuple(table.at[place].add(sign) for table, place in zip(tables, places, strict=True))

    def step(missing: bool, i: Array, carry: tuple) -> tuple:
        labels, words, tables = carry
        document, word = data.documents[i], words[i]
        doc_topic, word_topic, totals = tables = add(tables, document, word, labels[i], -1)
        chances = weights(doc_topic[document], document)
        if not missing:
            chances *= (word_topic[word] + beta[word]) / (totals + mass)
        label = walk(chances, uniforms[0, i])
        if missing:
            word = walk(word_topic[:, label] + beta, uniforms[1, i])
        return labels.at[i].set(label), words.at[i].set(word), add(tables, document, word, label, 1)

    seeded = data.lanes.seeded(counts.word_topic)
    carry = (
        state.labels,
        state.words,
        (counts.doc_topic, seeded, seeded.sum(axis=0, dtype=jnp.int32)),
    )
    carry = lax.fori_loop(0, len(data.words), partial(step, False), carry)
    if len(data.words) < len(data.documents):
        carry = lax.fori_loop(len(data.words), len(data.documents), partial(step, True), carry)
    return carry[0], carry[1], Counts(carry[2][0], data.lanes.seeded(carry[2][1], -1))


def _first_labels(key: Key, guess: Guess, data: Data) -> tuple[PerToken, PerToken, Counts]:
    words = jnp.resize(data.words, data.documents.shape)
    theta = guess.allocation.doc_topic + guess.doc_concentration
    phi = expected_topics(guess.allocation.word_topic, guess.word_concentration)
    tokens = data.documents, words, draw_uniform(key, words.shape)
    labels = lax.map(lambda x: walk(theta[x[0]] * phi[x[1]], x[2]), tokens)
    return labels, words, count(labels, words, data)


def _draw_beta(key: Key, topics: Any, counts: Counts, data: Data, prior: Any, index: Index) -> Any:
    beta, _ = learn_word_concentration(
        key, topics.concentration, prior, counts.word_topic, data.lanes, len(data.documents), index
    )
    return topics._replace(concentration=beta)


def _init_lda(key: Key, guess: Guess, data: Data, prior: Any) -> State:
    labels, words, counts = _first_labels(key, guess, data)
    return State(labels, words, lda.init(key, guess, data.lanes, prior)._replace(allocation=counts))  # type: ignore[arg-type]


def sweep_lda(key: Key, state: State, data: Data, prior: Any, index: Index) -> State:
    """One scan of Griffiths and Steyvers (2004), with θ integrated out too."""
    keys, (counts, topics, alpha) = jax.random.split(key, 3), state.blocked
    labels, words, counts = draw_labels_in_turn(
        keys[0], state, counts, data, topics.concentration, lambda own, _: own + alpha
    )
    topics = _draw_beta(keys[1], topics, counts, data, prior.word, index)
    alpha, _ = learn_concentration(
        keys[2], alpha, prior.doc, counts.doc_topic, len(data.documents), 1, index
    )
    return State(labels, words, lda.State(counts, topics, alpha))  # type: ignore[arg-type]


def _init_ctm(key: Key, guess: Guess, data: Data, prior: Any) -> State:
    keys = jax.random.split(key)
    labels, words, counts = _first_labels(keys[0], guess, data)
    return State(labels, words, ctm.init(keys[1], guess, data.lanes, prior)._replace(counts=counts))


def sweep_ctm(key: Key, state: State, data: Data, prior: Any, index: Index) -> State:
    """One scan of Chen et al. (2013)."""
    keys, (counts, topics, logits, *_) = jax.random.split(key, 4), state.blocked
    theta, chunk = jax.nn.softmax(logits), data.lanes.chunks.documents
    labels, words, counts = draw_labels_in_turn(
        keys[0], state, counts, data, topics.concentration, lambda _, d: theta[d]
    )
    topics = _draw_beta(keys[1], topics, counts, data, prior.word, index)
    normal, effects = ctm.draw_normal(keys[2], logits, data.lanes, prior)
    draw_omega = APPROXIMATIONS.get(data.polya_gamma, draw_by_series)
    logits = draw_softmax_logits(
        keys[3],
        logits,
        counts.doc_topic,
        ctm.by_document(normal, effects, data.lanes),
        chunk,
        draw_omega=draw_omega,
    )
    return State(labels, words, ctm.State(counts, topics, logits, normal, effects))


def _method(blocked: Method, init: Callable, sweep: Callable) -> Method:
    """Search, observe and schedule as the blocked sampler does."""
    inner: Any = blocked.sampler

    def observe(state: State, data: Data, prior: Any) -> Observation:
        seen = inner.observe(state.blocked, data.lanes, prior)
        if len(data.words) < len(data.documents):
            seen.small["imputed_word"] = state.words[len(data.words) :]
        return seen

    def snapshot(key: Key, state: State, data: Data, prior: Any) -> Variables:
        keys, (counts, topics, *_) = jax.random.split(key), state.blocked
        probs = draw_dirichlet(
            keys[0],
            add_concentration(data.lanes.seeded(counts.word_topic), topics.concentration),
            axis=0,
        )
        return inner.snapshot(keys[1], state.blocked, data.lanes, prior) | {"topic_word": probs}

    search = Search(
        lambda key, data, prior: inner.search.start(key, data.lanes, prior),
        lambda key, guess, data, *rest: inner.search.improve(key, guess, data.lanes, *rest),
    )
    return Method(
        Sampler(init, sweep, observe, snapshot, search),
        partial(_prepare, blocked),
        blocked.default_schedule,
    )


LDA_METHOD = _method(lda.GIBBS, _init_lda, sweep_lda)
CTM_METHOD = _method(ctm.GIBBS, _init_ctm, sweep_ctm)
