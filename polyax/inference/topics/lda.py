"""Blocked Gibbs for LDA: φ is drawn, and θ is integrated out."""

from typing import NamedTuple

import jax
from jaxtyping import Array, Float

from polyax.data import Corpus
from polyax.distributions import draw_dirichlet
from polyax.distributions.uniform import Key
from polyax.inference import shards
from polyax.inference.blocks.concentration import learn_concentration
from polyax.inference.blocks.labels import (
    BY_DOCUMENT,
    Allocation,
    Proportions,
    Topics,
    draw_labels_collapsed,
    random_allocation,
)
from polyax.inference.blocks.topics import TopicState, draw_topics, expected_topics
from polyax.inference.sampler import (
    Index,
    Method,
    Observation,
    Sampler,
    Schedule,
    Search,
    Variables,
)
from polyax.inference.settings import Gibbs
from polyax.inference.tokens import Tokens, lay_out
from polyax.inference.topics import common, search
from polyax.inference.topics.common import default_sweeps, observe_topics
from polyax.inference.topics.search import Concentrations, Guess
from polyax.models import LDA
from polyax.priors.hyperparameters import is_learnt, traced


class State(NamedTuple):
    allocation: Allocation
    topics: TopicState
    doc_concentration: Float[Array, "*topic"]


def prior_of(model: LDA) -> Concentrations:
    return Concentrations(traced(model.doc_concentration), traced(model.word_concentration))


def prepare(model: LDA, corpus: Corpus, settings: Gibbs) -> tuple[Tokens, Concentrations]:
    return lay_out(
        corpus, model.num_topics, settings.chunks, settings.num_devices, seeds=model.seeds(corpus)
    ), prior_of(model)


def default_schedule(corpus: Corpus, num_topics: int) -> Schedule:
    sweeps = default_sweeps(corpus, num_topics)
    return Schedule(sweeps * 3 // 4, sweeps // 4, thinning=1, num_heuristic=sweeps * 3 // 5)


def init(key: Key, guess: Guess, tokens: Tokens, prior: Concentrations) -> State:
    allocation, alpha, beta = guess
    return State(
        allocation,
        TopicState(expected_topics(tokens.seeded(allocation.word_topic), beta), beta),
        alpha,
    )


def sweep(key: Key, state: State, tokens: Tokens, prior: Concentrations, index: Index) -> State:
    """One scan of the partially collapsed sampler (Magnusson et al. 2018)."""
    keys, alpha, size = jax.random.split(key, 3), state.doc_concentration, tokens.capacity
    counts = draw_labels_collapsed(keys[0], tokens, state.allocation, alpha, state.topics.probs)
    topics = draw_topics(keys[1], state.topics, counts, prior.word, tokens, index)
    alpha, _ = learn_concentration(keys[2], alpha, prior.doc, counts.doc_topic, size, 1, index)
    return State(counts, topics, alpha)


def _expected_proportions(allocation: Allocation, alpha: Array) -> Proportions:
    weights = allocation.doc_topic + alpha
    return weights / weights.sum(axis=1, keepdims=True)


def observe(state: State, tokens: Tokens, prior: Concentrations) -> Observation:
    allocation, topics, alpha = state
    seen = observe_topics(
        allocation, topics, _expected_proportions(allocation, alpha), tokens, prior.word
    )
    if is_learnt(prior.doc):
        seen.small["doc_concentration"] = alpha
    return seen


def snapshot(key: Key, state: State, tokens: Tokens, prior: Concentrations) -> Variables:
    proportions = draw_dirichlet(
        shards.own(key), state.allocation.doc_topic + state.doc_concentration
    )
    return {"topic_word": state.topics.probs, "doc_topic": proportions}


observe_sites = common.observe_sites
SAMPLER = Sampler(init, sweep, observe, snapshot, Search(search.start, search.improve), BY_DOCUMENT)
GIBBS = Method(SAMPLER, prepare, lambda model, corpus: default_schedule(corpus, model.num_topics))


class Known(NamedTuple):
    """What is held fixed while the proportions of new documents are inferred."""

    topics: Topics
    doc_concentration: Float[Array, "*topic"]


NEW_DOCUMENTS = Sampler(
    init=lambda key, _, tokens, known: random_allocation(key, tokens),
    sweep=lambda key, state, tokens, known, _: draw_labels_collapsed(
        key, tokens, state, known.doc_concentration, known.topics
    )._replace(word_topic=state.word_topic),
    observe=lambda state, _, known: Observation(
        {}, {"doc_topic": _expected_proportions(state, known.doc_concentration)}
    ),
)
