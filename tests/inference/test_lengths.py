import numpy as np
import pandas as pd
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


@pytest.mark.parametrize(
    ("model", "rows", "factors"),
    [
        (px.models.DPMixture(), 100, [4, 16]),
        (px.models.DPMixture(), 3000, [4]),
        (px.models.DPMixture(), 10**5, []),
        (px.models.GPRegression("y ~ x", exact=True), 1000, []),
        (object(), 100, []),
    ],
)
def test_costly_fits_get_no_longer_run(model, rows, factors):
    data = pd.DataFrame({"x": np.sqrt(np.arange(rows)), "y": np.arange(rows) % 7})
    data = model.read(data) if hasattr(model, "read") else data
    assert [x for x, _ in longer_runs(Schedule(500, 1000, 2), model, data)] == factors
