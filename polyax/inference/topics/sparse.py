"""LDA with θ and φ both integrated out, and no table of words by topics but those that are kept."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from polyax.data import Corpus
from polyax.distributions import draw_dirichlet
from polyax.distributions.fusion import on_cpu
from polyax.distributions.uniform import Key, draw_uniform
from polyax.inference.blocks.concentration import draw_exposure, draw_given_tables
from polyax.inference.blocks.labels import random_labels
from polyax.inference.blocks.sparse_labels import draw_labels_sparsely
from polyax.inference.blocks.topics import add_concentration
from polyax.inference.blocks.word_lists import Labelling, count_earlier, labelling
from polyax.inference.line import Line, PerToken, line_up, tabulate
from polyax.inference.sampler import (
    Fraction,
    Index,
    Method,
    Observation,
    Sampler,
    Schedule,
    Search,
    Variables,
)
from polyax.inference.settings import Sparse
from polyax.inference.topics import common, lda, search
from polyax.inference.topics.search import Concentrations
from polyax.models import LDA
from polyax.priors.hyperparameters import is_learnt


class State(NamedTuple):
    labelling: Labelling
    doc_concentration: Float[Array, "*topic"]
    word_concentration: Float[Array, "*word"]


def is_quicker(corpus: Corpus, num_topics: int) -> bool:
    """Compare the nanoseconds that a token takes on a CPU with those of the blocked sampler."""
    frequencies, size = corpus.counts.sum(axis=0), float(num_topics)
    listed = np.average(np.minimum(0.04 * np.sqrt(size * frequencies), size), weights=frequencies)
    blocked = 15 + size / 4 + 9 * size * corpus.shape[1] / corpus.num_tokens
    return on_cpu() and corpus.num_tokens >= 1000 and 85 + 1.3 * listed < blocked


def default_method(model: LDA, corpus: Corpus) -> str:
    return "sparse" if not model.seed_words and is_quicker(corpus, model.size) else "gibbs"


def prepare(model: LDA, corpus: Corpus, settings: Sparse) -> tuple[Line, Concentrations]:
    if model.seed_words:
        raise ValueError("the method 'sparse' takes no seed_words. Use 'gibbs'")
    return line_up(corpus, model.num_topics), lda.prior_of(model)


def thinned(schedule: Schedule) -> Schedule:
    """To add a draw to the means takes as long as several sweeps."""
    thinning = min(5, schedule.num_samples // 25)
    return schedule._replace(num_samples=schedule.num_samples // thinning, thinning=thinning)


def start(key: Key, line: Line, prior: Concentrations) -> State:
    labels = random_labels(key, line.words.shape, line.num_topics)
    return State(labelling(labels, line), *search.starting_values(prior))


class Restaurants(NamedTuple):
    """The tokens as customers: of documents, with topics for dishes, or of topics, with words.

    Each opens a table with probability a / (a + earlier), for its dish's concentration a.
    """

    concentration: Float[Array, "*dish"]
    num_dishes: int
    dishes: PerToken
    earlier: PerToken
    totals: Int[Array, " restaurant"]

    def _chances(self) -> Float[Array, " token"]:
        each = jnp.broadcast_to(self.concentration, self.num_dishes)[self.dishes]
        return jnp.where(self.earlier == 0, 1, each / (each + self.earlier))

    def expected_tables(self) -> Float[Array, " dish"]:
        return jnp.zeros(self.num_dishes).at[self.dishes].add(self._chances())

    def draw_tables(self, key: Key) -> Int[Array, " dish"]:
        opens = draw_uniform(key, self.dishes.shape) < self._chances()
        return jnp.zeros(self.num_dishes, jnp.int32).at[self.dishes].add(opens.astype(jnp.int32))

    def estimate(self, prior: Any) -> Array:
        return search.fixed_point(self.concentration, prior, self.expected_tables(), self.totals)

    def draw_concentration(self, key: Key, prior: Any) -> Array:
        """Do what `polyax.inference.blocks.concentration.draw_concentration` does for a table."""
        keys, mass = (
            jax.random.split(key, 3),
            jnp.broadcast_to(self.concentration, self.num_dishes).sum(),
        )
        tables, rate = self.draw_tables(keys[0]), draw_exposure(keys[1], mass, self.totals)
        return draw_given_tables(keys[2], self.concentration, prior, tables, rate)


def of_documents(state: State, line: Line) -> Restaurants:
    labels, size = state.labelling.labels, line.num_topics
    earlier = count_earlier(labels, line.documents, size)
    return Restaurants(state.doc_concentration, size, labels, earlier, line.lengths)


def of_topics(state: State, line: Line) -> Restaurants:
    (labels, _, sizes), words = state.labelling, line.words[line.by_word]
    earlier = count_earlier(labels[line.by_word], words, line.num_topics)
    return Restaurants(state.word_concentration, line.num_words, words, earlier, sizes)


def _learn(due: Array, step: Callable, state: State, line: Line, prior: Concentrations) -> State:
    """Apply ``step(number, restaurants, prior)`` to α and to β, if they are learnt."""

    def learnt() -> list[Array]:
        each = zip(state[1:], (of_documents, of_topics), prior, strict=True)
        return [
            step(i, seat(state, line), own) if is_learnt(own) else old
            for i, (old, seat, own) in enumerate(each)
        ]

    return State(state.labelling, *lax.cond(due, learnt, lambda: list(state[1:])))


def sweep(key: Key, state: State, line: Line, prior: Concentrations, index: Index) -> State:
    """One scan of the labels and, on every fifth sweep, of α and β."""
    keys, (old, alpha, beta) = jax.random.split(key, 3), state
    state = State(draw_labels_sparsely(keys[2], old, line, alpha, beta), alpha, beta)
    return _learn(
        index % 5 == 0, lambda i, x, own: x.draw_concentration(keys[i], own), state, line, prior
    )


def improve(key: Key, state: State, line: Line, prior: Concentrations, fraction: Fraction) -> State:
    """Anneal and estimate as `polyax.inference.topics.search` does."""
    (old, alpha, beta), density = state, len(line.words) / line.num_words / line.num_topics
    hot = jnp.maximum(beta, search.heat(density, fraction))
    state = State(draw_labels_sparsely(key, old, line, alpha, hot), alpha, beta)
    return _learn(fraction > 0.3, lambda _, x, own: x.estimate(own), state, line, prior)


def _posteriors(state: State, line: Line) -> tuple[Array, Array]:
    """Give the concentrations of φ | z, by word, and of θ | z."""
    labels, size = state.labelling.labels, line.num_topics
    words = tabulate(line.words, labels, (line.num_words, size))
    documents = tabulate(line.documents, labels, (len(line.lengths), size))
    return add_concentration(words, state.word_concentration), documents + state.doc_concentration


def observe(state: State, line: Line, prior: Concentrations) -> Observation:
    ((labels, _, sizes), alpha, beta), (words, documents) = state, _posteriors(state, line)
    topics = words * (1 / (sizes + jnp.broadcast_to(beta, line.num_words).sum()))
    totals = line.lengths + jnp.broadcast_to(alpha, line.num_topics).sum()
    logs, real = jnp.log(topics[line.words, labels])[:, None], jnp.ones(len(totals), bool)
    seen = common.observe(logs, sizes, topics, documents / totals[:, None], real)
    for name, own in (("doc_concentration", prior.doc), ("word_concentration", prior.word)):
        seen.small.update({name: getattr(state, name)} if is_learnt(own) else {})
    return seen


def snapshot(key: Key, state: State, line: Line, prior: Any) -> Variables:
    keys, (words, documents) = jax.random.split(key), _posteriors(state, line)
    return {
        "topic_word": draw_dirichlet(keys[0], words, axis=0),
        "doc_topic": draw_dirichlet(keys[1], documents),
    }


SAMPLER = Sampler(lambda key, guess, *_: guess, sweep, observe, snapshot, Search(start, improve))
METHOD = Method(
    SAMPLER, prepare, lambda model, corpus: thinned(lda.default_schedule(corpus, model.num_topics))
)
