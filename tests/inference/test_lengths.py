import numpy as np
import pytest

import polyax as px
from polyax.inference.lengths import longer_runs
from polyax.inference.sampler import Schedule

MODEL, VALUES = px.models.DPDistribution(), np.arange(9.0)


@pytest.mark.parametrize(("failures", "factor"), [(0, 1), (1, 4), (9, 16)])
def test_a_default_fit_that_fails_its_checks_runs_longer(monkeypatch, failures, factor):
    answers = iter([False] * failures + [True] * 2)
    monkeypatch.setattr(px.results.Fit, "is_settled", lambda fit: next(answers))
    fit = px.fit(MODEL, VALUES)
    assert (fit.settings["num_warmup"], fit.settings["thinning"]) == (100 * factor, 2 * factor)
    again = px.fit(MODEL, VALUES, num_warmup=100 * factor, thinning=2 * factor)
    assert again.posterior.identical(fit.posterior)


def test_lengths_that_were_asked_for_are_kept(monkeypatch):
    monkeypatch.setattr(px.results.Fit, "is_settled", lambda fit: False)
    assert px.fit(MODEL, VALUES, num_samples=500).settings["thinning"] == 2


def test_large_data_get_no_longer_run():
    default = Schedule(500, 1000, 2, 400)
    sizes = [len([*longer_runs(default, np.zeros((rows, 1)))]) for rows in (100, 3000, 10**5)]
    assert sizes == [2, 1, 0]
