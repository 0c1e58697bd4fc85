"""The examples of users' own models, the page on extending, and the adapter for NumPyro."""

import re
import runpy
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro import distributions as dist
from numpyro.infer import MCMC
from scipy import special, stats

import polyax as px
from polyax.api import REGISTRY
from tests.correctness.cases import CASES, COUNTS
from tests.correctness.topic_models import enumerate_lda
from tests.standard_errors import LIMIT, mean_and_error

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_logistic_example_finds_its_coefficients_and_their_scale():
    found = runpy.run_path(f"{ROOT}/examples/own_logistic_model.py")
    draws = found["mcmc"].get_samples()
    for name, truth in [("beta", found["truth"]), ("scale", 0.5), ("intercept", -1)]:
        assert (abs(draws[name].mean(axis=0) - truth) < 3.5 * draws[name].std(axis=0)).all()


@pytest.mark.slow
def test_the_mixture_example_finds_its_weights_and_its_tails():
    found = runpy.run_path(f"{ROOT}/examples/own_mixture_model.py")
    assert found["below"].mean() == pytest.approx((found["y"] < 0).mean(), abs=0.03)
    assert 2 < np.median(found["draws"]["df"]) < 7


def test_the_logistic_block_has_the_posterior_of_quadrature():
    x, successes, trials, offset = (
        np.array([[1.0], [-2], [0.5]]),
        np.array([1, 0, 4]),
        np.array([1, 3, 9]),
        0.7,
    )

    def step(beta, key):
        beta = px.inference.draw_logistic_coefficients(
            key, beta, x, successes, dist.Normal(-1, 2), trials=trials, offset=offset
        )
        return beta, beta

    draws = jax.lax.scan(step, jnp.zeros(1), jax.random.split(jax.random.key(0), 20_000))[1]
    grid = np.linspace(-10, 10, 2001)
    logs = stats.binom.logpmf(successes, trials, special.expit(grid[:, None] * x.T + offset)).sum(
        axis=1
    )
    weights = special.softmax(logs + stats.norm.logpdf(grid, -1, 2))
    mean, error = mean_and_error(np.c_[draws, draws**2][None])
    assert (abs(mean - weights @ np.c_[grid, grid**2]) < LIMIT * error).all()


@pytest.mark.slow
def test_the_page_on_extending_runs_and_its_model_has_the_closed_form():
    names = {"__name__": __name__}
    with mock.patch.dict(REGISTRY):
        for code in re.findall(
            r"```python\n(.*?)```", (ROOT / "docs" / "extending.md").read_text("utf-8"), re.S
        ):
            exec(compile(code, "extending.md", "exec", dont_inherit=True), names)
    for fit in (names["fit"], names["baseline"]):
        [(mean, error)] = fit.summary()[["mean", "mcse"]].values
        assert abs(mean - 202 / (1 + names["y"].sum())) < LIMIT * error
    assert 2 <= np.median(names["mcmc"].get_samples()["num_clusters"]) <= 9


def test_a_sampler_with_a_search_runs_under_numpyro_in_vectorised_chains():
    model = px.models.LDA(2, doc_concentration=0.4, word_concentration=0.3)
    mcmc = MCMC(
        px.kernel(model, COUNTS),
        num_warmup=50,
        num_samples=5000,
        num_chains=2,
        chain_method="vectorized",
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0))
    mean, error = mean_and_error(mcmc.get_samples(group_by_chain=True)["doc_entropy"])
    assert abs(mean - enumerate_lda(model, COUNTS)["doc_entropy"][0]) < LIMIT * error


@pytest.mark.parametrize(
    "name",
    ["HDPTopics", "DMRegression", "NestedDP", "DPCurves", "GPRegression"],
)
def test_other_samplers_lower_under_numpyro_and_keep_the_shape_of_their_state(name):
    kernel = px.kernel(CASES[name].model, CASES[name].data)
    state = jax.eval_shape(lambda key: kernel.init(key, 10, None, (), {}), jax.random.key(0))
    after = jax.eval_shape(lambda state: kernel.sample(state, (), {}), state)
    assert jax.tree.map(lambda x: (x.shape, x.dtype), after) == jax.tree.map(
        lambda x: (x.shape, x.dtype), state
    )
    assert all(x.dtype.itemsize <= 4 for x in jax.tree.leaves(state))
