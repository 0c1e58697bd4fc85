import numpy as np
import pandas as pd
import pytest
from numpyro import distributions as dist

from benchmarks.calibration.cases import CASES
from benchmarks.calibration.ranks import DRAWS, LIMIT, ranks, scores
from polyax.registry import REGISTRY


def test_every_model_and_sampler_is_calibrated():
    assert {type(case.model) for case in CASES.values()} == set(REGISTRY)
    covered = {REGISTRY[type(case.model)].methods[case.method] for case in CASES.values()}
    for entry in REGISTRY.values():
        assert {
            x for name, x in entry.methods.items() if name in ("gibbs", "collapsed", "sparse")
        } <= covered


def test_uniform_ranks_have_standard_scores():
    found = scores(pd.DataFrame(np.random.default_rng(0).integers(DRAWS + 1, size=(200, 2000))))
    np.testing.assert_allclose([found.mean(), found.std()], [[0, 0], [1, 1]], atol=0.08)


@pytest.mark.slow
def test_calibration_passes_the_right_prior_and_catches_a_wrong_one():
    case = CASES["DPDistribution"]
    assert scores(ranks(case, 40)).abs().max(axis=None) < LIMIT
    assert scores(ranks(case, 40, concentration=dist.Gamma(12.0, 2.0))).abs().max(axis=None) > LIMIT
