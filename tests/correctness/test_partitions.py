"""Both mixture samplers, over every family, against the sum over all partitions."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpyro import distributions as dist
from scipy import special

import polyax as px
from polyax.components import Bernoulli, Gaussian, Linear, Multinomial, Poisson
from polyax.inference import NUTS
from polyax.inference.blocks.weights import Process
from polyax.models import DPMixture, FiniteMixture
from tests.correctness.mixture_models import BLOCKED, POINTS, WORDS, posterior_of_partitions
from tests.standard_errors import LIMIT, assert_frequencies, mean_and_error

NINE = np.array([-1.48, -1.40, -1.16, -1.08, -1.02, 0.14, 0.51, 0.53, 0.78])
FRAME = pd.DataFrame(POINTS, columns=["x", "y"]).assign(kind=["b", None, None, "a", None])
PRIOR = dist.Gamma(4.0, 4.0)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gibbs", "collapsed"])
def test_nine_points_with_a_known_kernel(method):
    # So many degrees of freedom fix the kernel's standard deviation at 0.1.
    prior = px.distributions.NormalInverseWishart(np.zeros(1), 0.01, 1e7, np.full((1, 1), 1e5))
    fit = px.fit(
        DPMixture(component=Gaussian(prior=prior), concentration=1.0),
        NINE,
        method=method,
        num_samples=5000,
    )
    mean, error = mean_and_error(fit.posterior["num_clusters"].values[..., None] == np.arange(3, 8))
    assert (abs(mean - [0.06392, 0.49231, 0.35821, 0.07762, 0.00719]) < LIMIT * error).all()
    table = fit.num_clusters()
    np.testing.assert_allclose(table.loc[3:7, "posterior"], mean)
    np.testing.assert_allclose(table.loc[[1, 2], "prior"], [1 / 9, sum(1 / np.arange(1, 9)) / 9])


ROWS = {
    "full, Pitman-Yor, known labels": (DPMixture(labels="kind", discount=0.5), FRAME, "collapsed"),
    "diagonal": (DPMixture(component=Gaussian("diagonal")), POINTS, "collapsed"),
    "spherical, known labels": (
        FiniteMixture(3, component=Gaussian("spherical"), labels="kind", concentration=PRIOR),
        FRAME,
        BLOCKED,
    ),
    "linear, known labels": (
        DPMixture(component=Linear("y ~ x"), labels="kind", concentration=PRIOR),
        FRAME,
        BLOCKED,
    ),
    "Poisson": (FiniteMixture(3, component=Poisson()), WORDS, "gibbs"),
    "Bernoulli": (DPMixture(component=Bernoulli(), concentration=0.7), WORDS > 0, "gibbs"),
    "multinomial": (
        FiniteMixture(3, component=Multinomial(concentration=PRIOR)),
        3 * WORDS,
        "gibbs",
    ),
    "multinomial, large counts": (
        DPMixture(component=Multinomial(concentration=2.0)),
        3 * WORDS,
        "collapsed",
    ),
    "the program, known labels": (
        DPMixture(component=Poisson(), labels="kind", concentration=PRIOR, truncation=24),
        pd.DataFrame(WORDS).assign(kind=FRAME["kind"]),
        NUTS(target_accept_prob=0.9),
    ),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:[0-9] draws followed a divergence")
@pytest.mark.parametrize(("model", "data", "method"), ROWS.values(), ids=ROWS)
def test_each_pair_of_rows_shares_a_cluster_as_often_as_it_should(model, data, method):
    fit = px.fit(
        model,
        data,
        method=method,
        num_chains=2,
        num_samples=2000 if isinstance(method, NUTS) else 8000,
        thinning=1,
    )
    every, probs, means = posterior_of_partitions(model, data)
    labels = fit.tree["allocation"]["labels"].values
    mean, error = mean_and_error(labels[..., None] == labels[..., None, :])
    exact = np.tensordot(probs, every[..., None] == every[:, None], 1)
    assert (abs(mean - exact) <= LIMIT * error + 1e-3).all()
    if "concentration" in fit.posterior:
        mean, error = mean_and_error(fit.posterior["concentration"])
        assert abs(mean - probs @ means[:, 0]) < LIMIT * error
    if model.labels:
        assert fit.labels[[0, 3]].tolist() == ["b", "a"]
    np.testing.assert_allclose(fit.similarity(slice(None)), exact, atol=0.08)
    assert len(fit.cluster_parameters["cluster"]) == len(fit.summary())


def test_clusters_take_their_places_among_the_sticks_with_the_right_probabilities():
    process, sizes = Process(1.5, 0.3), jnp.array([0.0, 1, 0, 3, 0, 0])
    places, fits = jax.vmap(lambda key: process.draw_places(key, sizes, 0))(
        jax.random.split(jax.random.key(0), 40_000)
    )
    places = np.asarray(places)[np.asarray(fits)]
    assert (np.sort(places) == np.arange(6)).all()
    logs = np.full((6, 6), -np.inf)
    for one, three in itertools.permutations(range(5), 2):
        counts = np.eye(6)[one] + 3 * np.eye(6)[three]
        b, later = 1.5 + 0.3 * np.arange(1, 7), 4 - counts.cumsum()
        logs[one, three] = special.betaln(0.7 + counts, b + later)[:-1].sum()
    assert_frequencies(6 * places[:, 1] + places[:, 3], special.softmax(logs.ravel()))
