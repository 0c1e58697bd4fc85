import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import polyax as px
from polyax.results.ldavis import ldavis_arguments
from polyax.results.topic_words import coherence, frex
from tests.planted import planted_corpus, true_order


def test_coherence_is_gensims():
    """The values are gensim 4.4.0's: c_npmi with a window longer than any document, and u_mass."""
    counts = np.array([[2, 1, 0, 0], [1, 1, 3, 0], [0, 0, 1, 1], [4, 0, 0, 0], [0, 1, 1, 0]])
    found = coherence(sparse.csr_array(counts), np.array([[0, 1, 2], [3, 2, 0]]))
    np.testing.assert_allclose(found["npmi"], [-0.0450801955, -0.3236945624], atol=1e-9)
    np.testing.assert_allclose(found["umass"], [-0.6365141683, -9.0400651641], atol=1e-9)


def test_frex_passes_over_a_word_that_every_topic_has():
    topics = np.array([[0.4, 0.3, 0.2, 0.1], [0.8, 0.02, 0.03, 0.15]])
    # In the first topic, word 1 has the top rank of four in exclusivity, and the next in frequency.
    assert frex(topics, 0.5)[0, 1] == pytest.approx(2 / (1 + 4 / 3))
    assert [frex(topics, weight)[0].argmax() for weight in (0, 0.5)] == [0, 1]


def test_words_documents_and_pyldavis_follow_the_fits_topics(fitted, planted):
    order = true_order(fitted)
    for truth, topic in enumerate(order):
        assert all(word.startswith(f"t{truth}") for word in fitted.frex_words(5).loc[topic])
        best = fitted.typical_documents(2).loc[topic]
        rows = planted.corpus.metadata.index.get_indexer(best["document"])
        assert (planted.proportions[rows, truth] > 0.75).all()
        assert (best["year"] == 1900 + rows).all()
    assert (fitted.coherence()["npmi"] > 0).all()
    given = ldavis_arguments(fitted)
    np.testing.assert_allclose(given["topic_term_dists"], fitted.topic_word, rtol=1e-5)
    assert not given["sort_topics"]


@pytest.mark.slow
def test_planted_effects_on_prevalence_are_found_and_seeds_keep_their_places():
    rng, topics = np.random.default_rng(1), planted_corpus().topics
    metadata = pd.DataFrame(
        {"side": rng.choice(["a", "b"], 800), "year": rng.uniform(1900, 2000, 800)}
    )
    noise, trend = rng.normal(size=(800, 4)), np.outer((metadata["year"] - 1950) / 50, [0, 0, 1, 0])

    def shares(is_b):
        return special.softmax(noise + trend + np.outer(is_b, [1, -1, 0, 0]), axis=1)

    counts = rng.multinomial(60, shares(metadata["side"] == "b") @ topics)
    corpus = px.data.Corpus(counts, planted_corpus().corpus.vocabulary, metadata)
    seeds = {f"theme {k}": [f"T{k}w5", f"t{k}w6"] for k in range(4)}
    fit = px.fit(
        px.models.CTM(4, formula="~ side + Year", seed_words=seeds),
        corpus,
        num_warmup=400,
        num_samples=300,
    )
    assert (fit.means["topic_word"].values[..., :-1].argmax(axis=2) // 10 == np.arange(4)).all()
    assert fit.topic_names[2] == "2 theme 2"
    effects = fit.effects().loc["side b against a"]
    truth = (shares(np.ones(800)) - shares(np.zeros(800))).mean(axis=0)
    assert (abs(effects["mean"] - truth) < 3 * effects["sd"]).all()
    assert effects["replicated"][:2].all()
    slopes = fit.posterior["coefficients"].sel(term="Year").mean(["chain", "draw"])
    np.testing.assert_allclose(slopes * 50, [-0.25, -0.25, 0.75, -0.25], atol=0.15)
    curve = fit.prevalence("Year", [1900, 2000])["mean"]
    assert curve[2, 2000] > 2 * curve[2, 1900]
    # With no words to go on, a new document gets what its covariates imply.
    empty = px.data.Corpus(
        np.zeros((2, 41)), corpus.vocabulary, pd.DataFrame({"side": [*"ab"], "year": 1950})
    )
    first, second = fit.transform(empty, num_sweeps=2000).values
    assert second[0] - first[0] == pytest.approx(truth[0], abs=0.06)


def test_a_seed_word_that_is_not_in_the_vocabulary_is_refused(planted):
    with pytest.raises(ValueError, match=r"seed word for 'war'.*'nul'.*did you mean 'null'"):
        px.fit(px.models.LDA(4, seed_words={"war": ["nul"]}), planted.corpus)
    with pytest.raises(TypeError, match="seed_words must be like"):
        px.models.LDA(4, seed_words={"war": "army"})


@pytest.mark.slow
def test_the_held_out_score_prefers_the_planted_number_of_topics_to_fewer(planted):
    table = px.choose_num_topics(px.models.LDA(2), planted.corpus, [2, 4])
    assert list(table.index) == [4, 2]
    assert table["difference"][2] < -3 * table["difference_se"][2]
    assert table["stable"][4] == 4
