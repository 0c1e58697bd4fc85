import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro import distributions as dist

import polyax as px
from polyax.data import Corpus
from polyax.inference.blocks.concentration import draw_table_counts
from polyax.inference.blocks.labels import (
    draw_labels_collapsed,
    draw_topic_counts,
    random_allocation,
)
from polyax.inference.blocks.slice_step import slice_positive
from polyax.inference.blocks.topics import TopicState, draw_topics
from polyax.inference.tokens import lay_out
from polyax.inference.topics import hdp
from tests.standard_errors import assert_frequencies, assert_mean

KEY = jax.random.key(0, impl="philox4x32")


@pytest.mark.parametrize("size", [5, 37, 301])
def test_labels_follow_their_conditional_at_every_depth_of_tree(size):
    rng, kinds = np.random.default_rng(0), np.arange(60_000) % 2
    tokens = lay_out(Corpus(np.eye(2)[kinds]), size)
    theta, topics = rng.uniform(1, 4, (2, 2, size)).astype(np.float32)

    independent = jax.jit(draw_topic_counts)(KEY, tokens, theta[kinds], topics)
    # A document of one token has no other labels, so its collapsed weights are α.
    old = random_allocation(jax.random.fold_in(KEY, 1), tokens)
    collapsed = jax.jit(draw_labels_collapsed)(KEY, tokens, old, theta[0], topics)
    for counts, weights in ((independent, theta * topics), (collapsed, theta[0] * topics)):
        assert (counts.doc_topic.sum(axis=1) == 1).all()
        for word in range(2):
            rows = np.asarray(counts.doc_topic)[kinds == word]
            assert (rows.sum(axis=0) == counts.word_topic[word]).all()
            assert_frequencies(rows.argmax(axis=1), weights[word] / weights[word].sum())


def test_table_counts_have_the_right_means():
    counts, a = np.tile([0, 1, 20, 0, 7], (20_000, 1)), np.array([[1.0, 1.0, 1.0, 2.0, 0.1]])
    tables = np.asarray(draw_table_counts(KEY, jnp.asarray(counts), a, counts.sum() + 5))
    assert (tables[:, [0, 1, 3]] == [0, 1, 0]).all()
    assert_mean(tables[:, [2, 4]], [3.598, sum(0.1 / (0.1 + np.arange(7)))])


def test_slice_steps_reach_a_sharp_posterior_from_far_away():
    def step(value, key):
        ratio = lambda delta: 1e5 * delta - 2e7 * value * jnp.expm1(delta)  # noqa: E731
        return slice_positive(key, value, dist.Gamma(2.0, 1.0), ratio), None

    draws = jax.lax.scan(step, jnp.ones(5000), jax.random.split(KEY, 60))[0]
    shape, rate = 1e5 + 2, 2e7 + 1
    assert_mean(draws, shape / rate)
    assert_mean((np.asarray(draws, float) - shape / rate) ** 2, shape / rate**2)


def test_an_empty_topic_with_a_tiny_prior_does_not_underflow():
    tokens = lay_out(Corpus([[1, 0, 0]]), 3000)
    old = TopicState(jnp.full((3, 3000), 1 / 3), jnp.array(1e-4))
    new = draw_topics(KEY, old, random_allocation(KEY, tokens), 1e-4, tokens, jnp.array(1))
    np.testing.assert_allclose(new.probs.sum(axis=0), 1, rtol=1e-5)
    assert_frequencies(new.probs.argmax(axis=0), np.full(3, 1 / 3))


def test_the_hdp_refreshes_topics_by_their_sticks_and_not_their_columns():
    corpus = px.data.Corpus([[3, 1, 0], [0, 2, 2]])
    model = px.models.HDPTopics(truncation=5, word_concentration=5.0).resolve(corpus)
    tokens, prior = hdp.prepare(model, corpus, px.inference.Gibbs())

    @jax.jit
    def changed(key):
        state = hdp.init(key, None, tokens, prior)._replace(places=jnp.array([4, 2, 1, 3, 0]))
        new = hdp.draw_likely_topics(key, state, tokens, prior, jnp.array(1))
        return (new.probs != state.lda.topics.probs).any(axis=0)

    assert changed(jax.random.key(0, impl="philox4x32")).tolist() == [0, 0, 1, 0, 1]
