"""HDP topics with φ integrated out too, so that the hundreds of empty sticks cost nothing."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from polyax.data import Corpus
from polyax.distributions.uniform import Key
from polyax.inference.blocks.labels import random_labels
from polyax.inference.blocks.word_lists import labelling
from polyax.inference.line import Line, line_up
from polyax.inference.sampler import Index, Observation, Sampler, Schedule
from polyax.inference.settings import Sparse
from polyax.inference.topics import hdp, sparse, truncation
from polyax.inference.topics.hdp import Prior, State
from polyax.inference.topics.search import Concentrations
from polyax.models import HDPTopics


def default_method(model: HDPTopics, corpus: Corpus) -> str:
    """The blocked sampler skips about half of its sticks."""
    return "sparse" if sparse.is_quicker(corpus, truncation.usual_sticks(corpus) // 2) else "gibbs"


def prepare(model: HDPTopics, corpus: Corpus, settings: Sparse) -> tuple[Line, Prior]:
    return line_up(corpus, model.size), hdp.prior_of(model, settings)


def default_schedule(model: HDPTopics, corpus: Corpus) -> Schedule:
    """Exact sweeps empty some of the search's topics, which would otherwise show as drift."""
    usual = hdp.default_schedule(model, corpus)
    return sparse.thinned(usual._replace(num_warmup=usual.num_warmup * 5 // 3))


def _start(key: Key, line: Line, prior: Prior) -> sparse.State:
    labels = random_labels(key, line.words.shape, prior.initial)
    return sparse.State(labelling(labels, line), *hdp.starting_values(line.num_topics, prior))


def init(key: Key, guess: None, line: Line, prior: Prior) -> State:
    (labels, _, sizes), each, beta = prior.guess or _start(key, line, prior)
    order, each, rest = hdp.first_weights(sizes, each, line.num_topics, prior)
    return State(sparse.State(labelling(jnp.argsort(order)[labels], line), each, beta), *rest)


def sweep(key: Key, state: State, line: Line, prior: Prior, index: Index) -> State:
    """One scan of the labels (Teh et al. 2006, by direct assignment), and of the weights if due."""
    keys = jax.random.split(key)
    inner = sparse.sweep(keys[0], state.lda, line, Concentrations(None, prior.word), index)

    def seat(key: Key) -> Int[Array, " topic"]:
        return sparse.of_documents(inner, line).draw_tables(key)

    return hdp.renew_weights(keys[1], state._replace(lda=inner), seat, line.lengths, prior, index)


def observe(state: State, line: Line, prior: Prior) -> Observation:
    seen = sparse.observe(state.lda, line, Concentrations(None, prior.word))
    return hdp.with_weights(seen, state, prior)


SAMPLER = Sampler(
    init, sweep, observe, lambda key, state, *rest: sparse.snapshot(key, state.lda, *rest)
)
METHOD = truncation.method(
    truncation.Stages(
        prepare,
        Line.with_topics,
        truncation.searcher(_start, sparse.improve),
        lambda guess: guess.labelling.sizes,
        jax.jit(lambda guess, line: sparse.of_documents(guess, line).expected_tables()),
        SAMPLER,
        room=2,
    ),
    default_schedule,
)
