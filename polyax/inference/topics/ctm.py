"""Blocked Gibbs for the correlated topic model, with Pólya-Gamma augmentation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from numpyro.distributions import Gamma

from polyax.data import Corpus
from polyax.distributions import NormalInverseWishart
from polyax.distributions.logistic_normal import contrast_basis
from polyax.distributions.special import product
from polyax.distributions.uniform import Key, draw_normal_and_uniform
from polyax.inference import shards
from polyax.inference.blocks.labels import BY_DOCUMENT, Counts, Topics, draw_topic_counts
from polyax.inference.blocks.logits import (
    CentredNormal,
    Logits,
    centred_normal,
    draw_centred_normal,
    draw_centred_regression,
    draw_softmax_logits,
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
from polyax.models import CTM
from polyax.priors.hyperparameters import traced

Effects = Float[Array, "term topic"] | None


class State(NamedTuple):
    counts: Counts
    topics: TopicState
    logits: Logits
    normal: CentredNormal
    effects: Effects = None


class Prior(NamedTuple):
    contrasts: NormalInverseWishart
    word: Any
    effect_scale: Any


def prepare(model: CTM, corpus: Corpus, settings: Gibbs) -> tuple[Tokens, Prior]:
    prior = Prior(
        model.contrast_prior, *map(traced, (model.word_concentration, model.effect_scale))
    )
    design = model.design(corpus)
    given = {"seeds": model.seeds(corpus), "design": design and design.matrix[:, 1:]}
    return lay_out(corpus, model.num_topics, settings.chunks, settings.num_devices, **given), prior


def default_schedule(model: CTM, corpus: Corpus) -> Schedule:
    sweeps = default_sweeps(corpus, model.num_topics)
    # A long document's logits are tied closely to its labels, so they settle slowly.
    unit = sweeps * min(4, max(1, corpus.num_tokens // len(corpus) // 700))
    return Schedule(2 * unit, sweeps, thinning=2, num_heuristic=unit * 5 // 4)


def _as_lda(tokens: Tokens, prior: Prior) -> Concentrations:
    """The search fits LDA, which is quicker, with an α that it estimates for each topic."""
    return Concentrations(Gamma(1.0, 1.0).expand([tokens.num_topics]), prior.word)


def init(key: Key, guess: Guess, tokens: Tokens, prior: Prior) -> State:
    allocation, alpha, beta = guess
    # Σ moves slowly, so start the logits of unused topics with about their final spread.
    counts = allocation.doc_topic
    noise = draw_normal_and_uniform(shards.own(key), counts.shape)[0] * jax.lax.rsqrt(counts + 0.5)
    logits = jnp.log(counts + 0.5 * alpha + 0.02) + noise
    logits = logits - logits.mean(axis=1, keepdims=True)
    # The first sweep draws the normal before it uses it.
    zeros = jnp.zeros((tokens.num_topics,) * 2)
    topics = TopicState(expected_topics(tokens.seeded(allocation.word_topic), beta), beta)
    normal = CentredNormal(zeros[0], zeros, zeros)
    effects = None if tokens.design is None else jnp.zeros((tokens.design.shape[1], len(zeros)))
    return State(Counts(counts, allocation.word_topic), topics, logits, normal, effects)


def draw_normal(
    key: Key, logits: Logits, tokens: Tokens, prior: Prior
) -> tuple[CentredNormal, Effects]:
    if tokens.design is None:
        return draw_centred_normal(key, prior.contrasts, logits), None
    return draw_centred_regression(key, prior.contrasts, prior.effect_scale, logits, tokens.design)


def by_document(normal: CentredNormal, effects: Effects, tokens: Tokens) -> CentredNormal:
    """Give each document the mean that its covariates imply."""
    if tokens.design is None or effects is None:
        return normal
    return normal._replace(mean=normal.mean + product(tokens.design, effects))


def sweep(key: Key, state: State, tokens: Tokens, prior: Prior, index: Index) -> State:
    """One scan of the correlated topic model (Chen et al. 2013)."""
    keys, chunk = jax.random.split(key, 4), tokens.chunks.documents
    counts = draw_topic_counts(keys[0], tokens, jax.nn.softmax(state.logits), state.topics.probs)
    topics = draw_topics(keys[1], state.topics, counts, prior.word, tokens, index)
    normal, effects = draw_normal(keys[2], state.logits, tokens, prior)
    own = by_document(normal, effects, tokens)
    logits = draw_softmax_logits(keys[3], state.logits, counts.doc_topic, own, chunk)
    return State(counts, topics, logits, normal, effects)


def _add_normal(seen: Observation, normal: CentredNormal, effects: Effects) -> Observation:
    scale, correlation = normal.scale_and_correlation()
    seen.small.update(logit_mean=normal.mean, logit_scale=scale, correlation=correlation)
    seen.small.update({} if effects is None else {"coefficients": effects})
    return seen


def observe(state: State, tokens: Tokens, prior: Prior) -> Observation:
    seen = observe_topics(
        state.counts, state.topics, jax.nn.softmax(state.logits), tokens, prior.word
    )
    return _add_normal(seen, state.normal, state.effects)


def observe_sites(sites: Variables, model: CTM, arguments: dict[str, Any]) -> Observation:
    basis = contrast_basis(model.num_topics)
    mean = product(sites["contrast_mean"], basis)
    effects = product(sites["contrast_effects"], basis) if "design" in arguments else None
    normal = centred_normal(mean, jnp.linalg.cholesky(sites["contrast_covariance"]))
    return _add_normal(common.observe_sites(sites, model, arguments), normal, effects)


def snapshot(key: Key, state: State, tokens: Tokens, prior: Prior) -> Variables:
    return {"topic_word": state.topics.probs, "doc_topic": jax.nn.softmax(state.logits)}


SAMPLER = Sampler(
    init,
    sweep,
    observe,
    snapshot,
    Search(
        lambda key, tokens, prior: search.start(key, tokens, _as_lda(tokens, prior)),
        lambda key, guess, tokens, prior, fraction: search.improve(
            key, guess, tokens, _as_lda(tokens, prior), fraction
        ),
    ),
    BY_DOCUMENT,
)
GIBBS = Method(SAMPLER, prepare, default_schedule)


class Known(NamedTuple):
    """What is held fixed while the proportions of new documents are inferred."""

    topics: Topics
    normal: CentredNormal
    effects: Effects = None


def _sweep_new(key: Key, logits: Logits, tokens: Tokens, known: Known, index: Index) -> Logits:
    label_key, logit_key = jax.random.split(key)
    counts = draw_topic_counts(label_key, tokens, jax.nn.softmax(logits), known.topics).doc_topic
    normal = by_document(known.normal, known.effects, tokens)
    return draw_softmax_logits(logit_key, logits, counts, normal, tokens.chunks.documents)


NEW_DOCUMENTS = Sampler(
    # Equal proportions give every topic that suits a document some of its tokens at once.
    init=lambda key, _, tokens, known: jnp.zeros((len(tokens.lengths), tokens.num_topics)),
    sweep=_sweep_new,
    observe=lambda logits, *_: Observation({}, {"doc_topic": jax.nn.softmax(logits)}),
)
