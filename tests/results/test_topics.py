import warnings

import arviz as az
import numpy as np
import pytest

import polyax as px
from polyax.inference.chain import Chain
from polyax.inference.sampler import Schedule
from tests.planted import planted_corpus, true_order


def test_planted_topics_are_found_by_every_chain(fitted, planted):
    order = true_order(fitted)
    for topics in fitted.means["topic_word"].values:
        np.testing.assert_allclose(topics[order], planted.topics, atol=0.025)
    assert np.abs(fitted.doc_topic.values[:, order] - planted.proportions).mean() < 0.05
    assert (fitted.stability > 0.95).all()
    assert fitted.summary()["stable"].all()
    assert "found 4 of the 4" in repr(fitted)
    for planted_topic, topic in enumerate(order):
        assert all(w.startswith(f"t{planted_topic}") for w in fitted.top_words(5).loc[topic])


def test_a_topic_that_one_chain_lacks_is_unstable_and_is_not_averaged():
    def chain(topics, score):
        draws = {
            "word_log_probability": np.array([score]),
            "doc_entropy": np.zeros(1),
            "topic_share": topics[None, :, 0],
        }
        means = {"topic_word": topics.T, "doc_topic": topics[None, :, 0]}
        return Chain(draws, means, {}, ())

    words = np.eye(5)
    chains = [chain(words[[4, 0, 1]], 0.0), chain(words[:3], 1.0), chain(words[[1, 2, 0]], 0.0)]
    corpus = px.data.Corpus(np.ones((1, 5)))
    fit = px.results.LDAFit.from_chains(px.models.LDA(3), corpus, chains, Schedule(0, 1), {})
    assert fit.reference_chain == 1
    assert (fit.topic_word == words[:3]).all()
    assert fit.stability.tolist() == [1, 1, 0.5]
    assert fit.summary().sort_index()["stable"].tolist() == [True, True, False]
    assert (fit.posterior["topic_share"] == [1, 0, 0]).all()


def test_arviz_reads_the_result_and_aligned_chains_agree(fitted):
    assert fitted.idata.posterior["topic_share"].dims == ("chain", "draw", "topic")
    assert fitted.topic_word.dims == ("topic", "word")
    assert fitted.doc_topic["document"].values[3] == "doc 3"
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        table = az.summary(fitted.idata)
    assert table.notna().all(axis=None)
    shares = table.filter(like="topic_share", axis=0)["mean"].astype(float)
    np.testing.assert_allclose(shares, fitted.summary()["share"].sort_index(), atol=0.005)
    assert (np.ptp(fitted.means["doc_topic"].values, axis=0) < 0.06).all()


def test_transform_recovers_new_documents_by_word_name(fitted):
    new = planted_corpus(seed=1)
    proportions = fitted.transform(new.corpus)
    assert np.abs(proportions.values[:, true_order(fitted)] - new.proportions).mean() < 0.05

    counts = np.column_stack([new.corpus.counts.toarray()[:, ::-1], np.ones(300)])
    shuffled = px.data.Corpus(counts, [*new.corpus.vocabulary[::-1], "unseen"], new.corpus.metadata)
    assert fitted.transform(shuffled).identical(proportions)
    with pytest.raises(ValueError, match="42 columns, but the fit has 41 words"):
        fitted.transform(counts)


def test_an_empty_new_document_gets_the_priors_proportions(fitted):
    [proportions] = fitted.transform(np.zeros((1, 41)), num_sweeps=4000).values
    np.testing.assert_allclose(proportions, fitted.doc_topic.mean("document"), atol=0.04)


def test_perplexity_lies_just_above_that_of_the_truth(fitted):
    new = planted_corpus(seed=1)
    seen, scored = new.corpus.split_tokens(0.5)
    logs = scored.counts.toarray() * np.log(new.proportions @ new.topics)
    truth = np.exp(-logs.sum() / scored.num_tokens)
    assert truth < fitted.perplexity(new.corpus) < 1.08 * truth
    assert fitted.perplexity(scored, given=seen) == fitted.perplexity(new.corpus)


def test_correlations_come_with_intervals(fitted):
    if not isinstance(fitted, px.results.CTMFit):
        assert "correlation" not in fitted.posterior
        return
    table = fitted.correlations(0.999)
    assert len(table) == 6
    assert ((table["lower"] < -1 / 3) & (table["upper"] > -1 / 3)).all()
    assert (table["mcse"] < 0.02).all()
    np.testing.assert_allclose(fitted.covariance.sum("topic"), 0, atol=1e-5)
