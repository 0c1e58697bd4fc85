import subprocess
import sys

import jax
import numpy as np
import pytest
from numpyro import distributions as dist

import polyax as px
from polyax.inference import driver, placement
from polyax.inference.topics import ctm
from polyax.models import CTM, LDA
from tests.compilations import count_compilations
from tests.planted import true_order

SHORT = {"num_warmup": 20, "num_samples": 10}


def refit(fit, **changes):
    names = ["num_chains", "num_warmup", "num_samples", "seed"]
    return px.fit(fit.model, fit.data, **{name: fit.settings[name] for name in names} | changes)


def test_draws_do_not_depend_on_threads_or_on_how_the_run_is_cut(fitted, monkeypatch):
    monkeypatch.setattr(driver, "SECONDS_PER_CALL", 0)
    monkeypatch.setattr(placement, "num_cores", lambda: 1)
    assert refit(fitted).tree.identical(fitted.tree)


def test_seeds_and_chains_give_different_draws(fitted):
    fits = fitted, refit(fitted, seed=1)
    assert len({x for fit in fits for x in fit.posterior["doc_entropy"].values[:, -1]}) == 6


def test_other_priors_lengths_seeds_and_words_compile_nothing(fitted, planted):
    model = type(fitted.model)(4, word_concentration=dist.Gamma(3, 7))
    refit(fitted, **SHORT)
    with count_compilations() as compilations:
        px.fit(model, planted.corpus.counts[:, ::-1], seed=5, num_chains=2, thinning=3, **SHORT)
        assert not compilations
        jax.jit(lambda x: x + 1)(1.0)
        assert compilations


@pytest.mark.parametrize("model", [LDA(9), CTM(9)], ids=repr)
def test_an_awkward_corpus_fits(model, x64):
    """Empty documents, unused words, one very long document, and more topics than documents."""
    counts = np.array(
        [[0] * 6, [2, 1, 0, 0, 0, 0], [150_000, 0, 50_000, 0, 7, 0], [0, 0, 1, 0, 0, 0]]
    )
    fit = px.fit(model, counts, num_chains=2, **SHORT)
    for group in ("posterior", "means", "snapshots"):
        assert all(np.isfinite(x).all() for x in fit.tree[group].data_vars.values())
    assert fit.doc_topic.shape == (4, 9)
    assert (fit.posterior["topic_share"].sum("topic").round(4) == 1).all()
    np.testing.assert_allclose(fit.doc_topic[2] @ fit.topic_word, counts[2] / 200_007, atol=0.01)


def test_one_topic_has_the_closed_form_posterior_mean():
    model = LDA(1, doc_concentration=1, word_concentration=np.array([1, 2, 3]))
    fit = px.fit(model, [[4, 0, 0]], num_chains=1, init="random", num_warmup=0, num_samples=1)
    np.testing.assert_allclose(fit.topic_word, [[0.5, 0.2, 0.3]], rtol=1e-6)
    assert fit.stability.isna().all()
    assert "second chain" in repr(fit)


def test_a_chain_that_has_not_settled_warns_with_the_remedy(planted):
    with pytest.warns(px.results.DriftWarning, match="num_warmup="):
        fit = px.fit(LDA(4), planted.corpus, init="random", num_warmup=0, num_samples=90)
    assert (fit.drift().query("variable == 'word_log_probability'")["shift"] > 0).all()


def test_the_progress_bar_shows_the_time_left(fitted, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    refit(fitted, progress_bar=False, **SHORT)
    assert capsys.readouterr().err == ""
    refit(fitted, **SHORT)
    shown = capsys.readouterr().err
    assert "100%" in shown
    assert "0:00:00" in shown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "gibs"}, "did you mean 'gibbs'"),
        ({"init": "zeros"}, "unknown init"),
        ({"num_chains": 0}, "num_chains"),
        ({"num_samples": 0}, "num_samples"),
        ({"num_warmup": 1e3}, "num_warmup"),
        ({"num_samples": 10**10}, "at most"),
        ({"seed": -1}, "seed"),
        ({"model": LDA}, "expected a model"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        px.fit(**{"model": LDA(2), "data": [[1, 2]]} | options)


def test_importing_is_lazy_and_leaves_jax_alone():
    code = """
import sys, polyax as px, polyax.batch.cli
assert "jax" not in sys.modules
import jax, numpyro
settings, arrays = dict(jax.config.values), len(jax.live_arrays())
px.fit, px.distributions
assert (dict(jax.config.values), len(jax.live_arrays())) == (settings, arrays)
assert not {"arviz", "matplotlib", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_two_devices_find_the_topics_with_each_document_in_its_place(planted):
    options = {"num_chains": 2, "num_warmup": 300, "num_samples": 50}
    fit = px.fit(LDA(4), planted.corpus[:-1], method=px.inference.Gibbs(num_devices=2), **options)
    for found in (fit.doc_topic, fit.tree["snapshots"]["doc_topic"][fit.reference_chain, -1]):
        assert abs(found.values[:, true_order(fit)] - planted.proportions[:-1]).mean() < 0.06


@pytest.mark.parametrize(
    ("model", "method", "message"),
    [
        (LDA(2), px.inference.Gibbs(num_devices=3), "JAX has 2"),
        (LDA(2), px.inference.Collapsed(num_devices=2), "not 'collapsed'"),
        (px.models.DMCounts(), px.inference.Gibbs(num_devices=2), "of DMCounts"),
    ],
)
def test_devices_that_cannot_be_used_are_refused(model, method, message):
    with pytest.raises(ValueError, match=message):
        px.fit(model, [[1, 2]], method=method)


def test_a_fit_is_not_extended_in_another_precision(fitted):
    with jax.enable_x64(True), pytest.raises(ValueError, match="dtype 'float32'"):
        px.extend(fitted, 5)


def test_the_ctm_warms_up_longer_on_long_documents():
    corpora = (px.data.Corpus(np.full((600_000 // n, 1), n)) for n in (200, 3000))
    assert [ctm.default_schedule(CTM(2), x).num_warmup for x in corpora] == [400, 1600]
