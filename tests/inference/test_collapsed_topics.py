import jax
import jax.numpy as jnp
import numpy as np
import pytest

import polyax as px
from polyax.distributions import PolyaGamma
from polyax.distributions.polya_gamma import APPROXIMATIONS
from polyax.inference import Collapsed
from tests.planted import true_order
from tests.standard_errors import LIMIT, assert_mean, mean_and_error


@pytest.mark.slow
def test_a_missing_word_is_drawn_from_its_documents_predictive():
    corpus = px.data.Corpus([[6, 1, 0], [0, 1, 5]], vocabulary=["war", "the", "tax"])
    model = px.models.LDA(2, doc_concentration=0.3, word_concentration=0.2)
    settings = Collapsed(missing_words=[1, 2])
    words = px.fit(model, corpus, method=settings, num_chains=2, num_samples=10_000).imputed_words()
    assert list(words.index) == [0, 1, 1]
    # Weight draws from the prior by the likelihood of the words that were seen.
    rng = np.random.default_rng(0)
    probs = rng.dirichlet([0.3] * 2, (2_000_000, 2)) @ rng.dirichlet([0.2] * 3, (2_000_000, 2))
    exact = np.average(probs, 0, (probs ** corpus.counts.toarray()).prod(axis=(1, 2)))
    mean, error = mean_and_error(
        words.to_numpy().T.reshape(2, -1, 3, 1) == np.array(corpus.vocabulary)
    )
    assert (abs(mean - exact[[0, 1, 1]]) < LIMIT * error + 0.002).all()


@pytest.mark.parametrize("name", APPROXIMATIONS)
def test_an_approximation_matches_two_moments_and_misses_the_third(name):
    law, full = PolyaGamma(40.0, 1.5), jnp.ones(400_000)
    draws = np.asarray(
        jax.jit(APPROXIMATIONS[name])(jax.random.key(0), 40 * full, 1.5 * full), float
    )
    scores, exact = (
        (x - law.mean) / law.variance**0.5
        for x in (draws, law.sample(jax.random.key(1), full.shape))
    )
    assert_mean(scores, 0)
    assert_mean(scores**2, 1)
    assert abs((scores**3).mean() - (exact**3).mean()) > 0.2


@pytest.mark.slow
def test_an_approximate_ctm_finds_the_topics_and_says_what_it_is(planted):
    settings = Collapsed(polya_gamma="subsampled")
    fit = px.fit(
        px.models.CTM(4),
        planted.corpus,
        method=settings,
        num_chains=1,
        num_warmup=200,
        num_samples=20,
    )
    assert sorted(true_order(fit)) == [0, 1, 2, 3]
    assert "subsampled Pólya-Gamma approximation" in repr(fit)
    with pytest.raises(ValueError, match="polya_gamma is for the CTM"):
        px.fit(px.models.LDA(4), planted.corpus, method=settings)
