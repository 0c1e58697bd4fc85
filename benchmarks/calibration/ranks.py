"""The rank of the truth among a fit's draws, which is uniform if the fit is right (Talts et al.

2018).
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd

import polyax as px
from benchmarks.calibration.cases import Case
from benchmarks.calibration.simulation import simulate
from polyax.inference.settings import as_settings

DRAWS, THINNING, WARMUP = 19, 25, 200
# Right samplers pass this in all of the few hundred scores 97 times in 100.
LIMIT = 3.9


def _rank(truth: float, draws: np.ndarray, rng: np.random.Generator) -> int:
    """Ties, as of counts, are broken at random."""
    if not (np.isfinite(truth) and np.isfinite(draws).all()):
        raise ValueError(f"not every value is finite: {truth}, {draws}")
    tied = np.isclose(draws, truth, rtol=1e-6, atol=0)
    return int((draws[~tied] < truth).sum() + rng.integers(tied.sum() + 1))


def ranks(case: Case, replicates: int, seed: int = 0, **wrong: Any) -> pd.DataFrame:
    """Fit one chain to each simulated data set. ``wrong`` gives the fitted model other priors."""
    rng, rows = np.random.default_rng(seed), []
    # Only snapshots hold a logistic-normal model's proportions.
    snapshots = DRAWS * isinstance(case.model, px.models.LogisticNormalCounts)
    options: dict[str, Any] = {
        "method": as_settings({"name": case.method, "num_snapshots": snapshots}),
        "num_chains": 1,
        "num_warmup": WARMUP,
        "num_samples": DRAWS,
        "thinning": THINNING,
        "progress_bar": False,
    }
    for model, data, truth in simulate(case.model, case.template, case.responses, replicates, seed):
        with warnings.catch_warnings(action="ignore", category=px.results.ConvergenceWarning):
            fit = px.fit(model._with(**wrong), data, seed=int(rng.integers(2**31)), **options)
        rows.append({k: _rank(*x, rng) for k, x in case.compare(fit, truth, rng).items()})
    return pd.DataFrame(rows)


def scores(table: pd.DataFrame) -> pd.DataFrame:
    """Give standard scores against uniform ranks: of their mean, and of their spread."""
    centred, uniform = table - DRAWS / 2, np.arange(DRAWS + 1) - DRAWS / 2
    found = {
        name: ((centred**power).mean() - (uniform**power).mean()) / (uniform**power).std()
        for name, power in (("bias", 1), ("spread", 2))
    }
    return pd.DataFrame(found) * len(table) ** 0.5
