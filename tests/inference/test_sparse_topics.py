import itertools

import jax
import numpy as np
import pytest
from scipy import special, stats

import polyax as px
from polyax.inference.blocks.labels import random_labels
from polyax.inference.blocks.sparse_labels import draw_labels_sparsely
from polyax.inference.blocks.word_lists import count_earlier, labelling
from polyax.inference.line import line_up, tabulate
from polyax.inference.topics import sparse, sparse_hdp

KEY = jax.random.key(0, impl="philox4x32")


def chain(counts, alpha, beta, sweeps):
    line = line_up(px.data.Corpus(counts), len(alpha))

    def step(old, key):
        new = draw_labels_sparsely(key, old, line, alpha, beta)
        return new, new.labels

    def run(keys):
        first = labelling(random_labels(KEY, line.words.shape, len(alpha)), line)
        return jax.lax.scan(step, first, keys)

    return line, *jax.device_get(jax.jit(run)(jax.random.split(KEY, sweeps)))


def test_earlier_tokens_are_counted_within_their_group():
    labels, groups = np.array([2, 0, 2, 2, 2, 0, 2]), np.array([0, 0, 0, 0, 3, 3, 3])
    found = count_earlier(*jax.device_put((labels, groups)), 3)
    assert found.tolist() == [0, 0, 1, 2, 0, 0, 1]


def test_the_lists_still_count_the_labels_when_words_have_many_topics_or_none():
    counts = np.random.default_rng(0).poisson(np.geomspace(30, 0.01, 40), (9, 40))
    counts[[0, 4, 8]] = 0
    line, last, _ = chain(counts, np.full(23, 0.5, np.float32), np.float32(0.3), 30)
    table = np.zeros((40, 24), int)
    owners = np.searchsorted(line.first_slots, np.arange(line.num_slots), "right") - 1
    np.add.at(table, (owners, last.lists.topics), last.lists.counts)
    np.testing.assert_array_equal(table[:, :-1], tabulate(line.words, last.labels, (40, 23)))
    np.testing.assert_array_equal(last.lists.lengths, (table > 0).sum(axis=1))
    np.testing.assert_array_equal(last.sizes, table[:, :-1].sum(axis=0))
    assert last.lists.lengths.max() > 8


def test_labels_have_the_enumerated_law_under_unequal_concentrations():
    alpha, beta = np.float32([0.1, 0.7, 1.5]), np.float32([0.2, 0.05])
    line, _, draws = chain([[2, 1], [0, 0], [1, 1]], alpha, beta, 200_000)
    every = np.eye(3)[[*itertools.product(range(3), repeat=5)]]
    documents, words = np.eye(3)[line.documents].T @ every, np.eye(2)[line.words].T @ every
    logs = special.gammaln(documents + alpha).sum(axis=(1, 2))
    logs += special.gammaln(words + beta[:, None]).sum(axis=(1, 2))
    logs -= special.gammaln(words.sum(axis=1) + beta.sum()).sum(axis=1)
    seen = np.bincount(draws[::20] @ 3 ** np.arange(5)[::-1], minlength=243)
    expected = special.softmax(logs) * seen.sum()
    pooled = (np.r_[x[expected > 5], x[expected <= 5].sum()] for x in (seen, expected))
    assert stats.chisquare(*pooled).pvalue > 1e-3


def test_a_word_with_several_blocks_of_topics_keeps_the_prior():
    # With one word the likelihood is flat, so the labels are a Pólya urn's.
    alpha = np.linspace(0.5, 3, 14, dtype=np.float32)
    draws = chain([[12], [9]], alpha, np.float32(0.4), 40_000)[2][::10]
    for token in (0, 11, 20):
        seen = np.bincount(draws[:, token], minlength=14)
        assert stats.chisquare(seen, alpha / alpha.sum(dtype=float) * len(draws)).pvalue > 1e-3


def test_a_token_alone_in_its_topic_leaves_with_its_full_conditional_probability():
    # A proposal that ignored the topics' sizes would keep it there, and so keep too many topics.
    line, beta = line_up(px.data.Corpus([[1, 60], [0, 40]]), 70), np.float32(0.5)
    alpha, labels = np.linspace(0.01, 0.2, 70, dtype=np.float32), np.r_[69, np.arange(100) % 2 * 40]
    old = jax.jit(labelling)(labels, line)
    draws = jax.lax.map(
        lambda key: draw_labels_sparsely(key, old, line, alpha, beta).labels[0],
        jax.random.split(KEY, 20_000),
    )
    own, sizes = (np.bincount(x, minlength=70) for x in (labels[1:61], labels[1:]))
    chances = (own + alpha) / (sizes + 2 * beta)
    expected = chances / chances.sum() * len(draws)
    assert stats.chisquare(np.bincount(draws, minlength=70), expected).pvalue > 1e-3


def test_another_number_of_topics_gives_the_layout_that_it_would_have_had():
    corpus = px.data.Corpus(np.random.default_rng(0).poisson(np.geomspace(9, 0.01, 12), (5, 12)))
    jax.tree.map(
        np.testing.assert_array_equal, line_up(corpus, 3).with_topics(9), line_up(corpus, 9)
    )


def test_a_large_corpus_is_swept_in_one_kernel(tmp_path):
    # Past some size, XLA may fall back on a call for each operation, which is thirty times slower.
    line = line_up(px.data.Corpus(np.random.default_rng(0).poisson(0.1, (20, 100_000))), 50)
    old = jax.jit(labelling)(random_labels(KEY, line.words.shape, 50), line)
    given = KEY, old, line, np.float32(0.1), np.float32(0.1)
    sweep = jax.jit(draw_labels_sparsely).lower(*given).compile()
    with jax.profiler.trace(tmp_path):
        jax.block_until_ready(sweep(*given))
    trace = jax.profiler.ProfileData.from_file(str(next(tmp_path.rglob("*.pb"))))
    assert 0 < sum(len([*x.events]) for plane in trace.planes for x in plane.lines) < 5000


def test_it_is_the_default_only_for_many_topics_without_seed_words():
    corpus = px.data.load_example("sotu")
    models = [px.models.LDA(x) for x in (20, 1000)]
    models.append(px.models.LDA(1000, seed_words={"war": ["army"]}))
    assert [sparse.default_method(x, corpus) for x in models] == ["gibbs", "sparse", "gibbs"]
    assert sparse_hdp.default_method(px.models.HDPTopics(), corpus) == "sparse"
    with pytest.raises(ValueError, match="no seed_words"):
        px.fit(models[2], corpus, method="sparse")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::polyax.results.ConvergenceWarning")
def test_vectorised_chains_give_the_draws_of_threads():
    counts = np.random.default_rng(1).poisson(1, (6, 9))
    options = {"method": "sparse", "num_chains": 2, "num_warmup": 0, "num_samples": 3}
    model = px.models.LDA(4, doc_concentration=0.25, word_concentration=0.5)
    first, second = (
        px.fit(model, counts, chain_method=x, **options).tree["final_state"]["labelling.labels"]
        for x in ("parallel", "vectorized")
    )
    np.testing.assert_array_equal(first, second)
