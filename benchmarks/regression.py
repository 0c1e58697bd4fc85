"""Regressions, beside NUTS, least squares and scikit-learn."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import polyax as px
from benchmarks.timing import REPEATS, timed
from polyax.models import (
    DPErrorRegression,
    DPRandomEffects,
    GPRegression,
    LogisticRegression,
    MultinomialRegression,
    NegativeBinomialRegression,
)
from polyax.results.diagnostics import summarise

warnings.simplefilter("ignore", px.results.ConvergenceWarning)


def _on_all(table: pd.DataFrame, response: str) -> str:
    return f"{response} ~ {' + '.join(table.columns.drop(response))}"


def cases(folder: Path) -> dict[str, tuple]:
    pima, credit, quine, glass, cbpp = (
        pd.read_csv(folder / "binary" / f"{x}.csv")
        for x in ("pima", "german_credit", "quine", "glass", "cbpp")
    )
    pima = pima[(pima[["glucose", "pressure", "triceps", "insulin", "mass"]] > 0).all(axis=1)]
    return {
        "Pima": (LogisticRegression(_on_all(pima, "diabetes")), pima),
        "German credit": (LogisticRegression(_on_all(credit, "credit_risk")), credit),
        "quine": (NegativeBinomialRegression(_on_all(quine, "Days")), quine),
        "Glass": (MultinomialRegression(_on_all(glass, "Type")), glass),
        "cbpp": (LogisticRegression("incidence ~ C(period)", trials="size", group="herd"), cbpp),
    }


def _race(model: px.models.Model, table: pd.DataFrame, repeats: int) -> dict:
    """NUTS gets as many sweeps and draws as the default fit has."""
    settings = px.fit(model, table).settings
    lengths = {name: settings[name] for name in ("num_warmup", "num_samples")}
    methods = {"Gibbs": "gibbs", "NUTS": "nuts", "dense NUTS": px.inference.NUTS(dense_mass=True)}
    rates, fits = {name: [] for name in methods}, {}
    for method in methods.values():
        px.fit(model, table, method=method, num_warmup=0, num_samples=1)
    for seed in range(repeats):
        for name, method in methods.items():
            seconds, fits[name] = timed(
                partial(px.fit, model, table, method=method, seed=seed, **lengths)
            )
            rates[name].append(fits[name].diagnostics()["ess_bulk"].min() / seconds)
    gaps = []
    for name, draws in fits["Gibbs"].posterior.items():
        centre = draws.mean(("chain", "draw"))
        for moment in (lambda x: x, lambda x: (x - centre) ** 2):  # noqa: B023
            ours, theirs = (
                summarise(moment(fits[x].posterior[name]), 0.9) for x in ("Gibbs", "dense NUTS")
            )
            gaps += [*(abs(ours["mean"] - theirs["mean"]) / np.hypot(ours["mcse"], theirs["mcse"]))]
    found = {name: median(x) for name, x in rates.items()}
    return found | {
        "ratio": found["Gibbs"] / found["NUTS"],
        "ratio to dense": found["Gibbs"] / found["dense NUTS"],
        "R-hat": f"{fits['Gibbs'].diagnostics()['r_hat'].max():.3f}",
        "largest gap": f"{max(gaps):.1f} of {len(gaps)}",
    }


def against_nuts(folder: Path) -> Iterator[dict]:
    """The least bulk effective samples a second of whole fits, once compiled."""
    for name, case in cases(folder).items():
        yield {"data": name} | _race(*case, REPEATS)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(100_000, 5)), columns=[*"abcde"])
    table["y"] = rng.logistic(table @ [1, -0.5, 0.3, 0, 0] - 7.55) > 0
    yield {"data": f"100,000 rows, {table['y'].sum()} events"} | _race(
        LogisticRegression(_on_all(table, "y")), table, 1
    )


def _loo_of_normal_errors(design: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Exact, under the usual flat prior: each row's Student t given the others."""
    from scipy import stats

    hat, free = design @ np.linalg.pinv(design), len(y) - design.shape[1] - 1
    errors, left = y - hat @ y, 1 - np.diag(hat)
    variance = ((errors**2).sum() - errors**2 / left) / free
    return stats.t.logpdf(errors / left, free, scale=np.sqrt(variance / left))


def values(folder: Path) -> Iterator[dict]:
    """Outliers, random effects and the exact Gaussian process."""
    import arviz as az
    from numpyro.distributions import Normal
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    def read(name: str) -> pd.DataFrame:
        return pd.read_csv(folder / "continuous" / f"{name}.csv")

    for name, formula in [
        ("martin_marietta", "`m.marietta` ~ CRSP"),
        ("hills", "time ~ dist + climb"),
    ]:
        for errors in ("scale", "location-scale"):
            model, table = DPErrorRegression(formula, errors=errors), read(name)
            design, y = model.read(table).design.rows(table), table[model.response].to_numpy()
            fit = px.fit(model, table)
            loo = az.loo(fit.log_likelihood(), pointwise=True)
            scores = np.array(loo.elpd_i if hasattr(loo, "elpd_i") else loo.loo_i)
            # Importance sampling flatters a model at its outliers, so those are really left out.
            for i in (refitted := np.flatnonzero(loo.pareto_k > 0.7)):
                scores[i] = px.fit(model, table.drop(i)).log_predictive(table.loc[[i]]).item()
            gain = scores - _loo_of_normal_errors(design, y)
            kept = np.argsort(abs(y - fit.predict()["mean"].to_numpy()))[:-3]
            slopes = {
                "DP": fit.summary()["mean"].to_numpy(),
                "least squares": np.linalg.lstsq(design, y)[0],
                "without the 3 worst rows": np.linalg.lstsq(design[kept], y[kept])[0],
            }
            yield {
                "data": name,
                "errors": errors,
                "LOO gain": f"{gain.sum():.1f} ± {gain.std() * len(y) ** 0.5:.1f}",
                "refitted rows": len(refitted),
            } | {key: ", ".join(f"{x:.3g}" for x in each[1:]) for key, each in slopes.items()}

    found = px.fit(
        DPRandomEffects("Reaction ~ Days", group="Subject", slopes="Days"), read("sleepstudy")
    ).summary()
    yield {"sleepstudy": "population mean"} | {
        term: f"{x['mean']:.2f} ± {x['sd']:.2f}" for term, x in found.iterrows()
    }
    table = read("mcycle")
    fixed = {
        "amplitude": 45.0,
        "length_scale": 5.0,
        "noise": 22.0,
        "coefficient_prior": Normal(0, 50),
    }
    ours = px.fit(GPRegression("accel ~ times", **fixed), table).function()
    peer = GaussianProcessRegressor(50**2 + 45**2 * kernels.RBF(5), alpha=22**2, optimizer=None)
    theirs = peer.fit(table[["times"]], table["accel"]).predict(table[["times"]], return_std=True)
    yield {"mcycle": "largest gap to scikit-learn"} | abs(
        ours - np.transpose(theirs)
    ).max().to_dict()
