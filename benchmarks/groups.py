"""Grouped mixtures and density regression, beside plain mixtures, NUTS and plain blocked Gibbs."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import polyax as px
from benchmarks.timing import timed
from polyax.models import (
    CommonAtoms,
    DensityRegression,
    DependentDP,
    DPMixture,
    GroupedMixture,
    HDPMixture,
    NestedDP,
)

warnings.simplefilter("ignore", px.results.ConvergenceWarning)

MEANS = np.array([0.0, -5, 10, 5])
WEIGHTS = np.array([[0.5, 0.5, 0, 0], [0.7, 0, 0, 0.3], [0.3, 0.2, 0.5, 0]])


def three_families(sizes: list[int]) -> pd.DataFrame:
    """Group j is of family j % 3. One cluster is in all three families, and two are private."""
    rng = np.random.default_rng(0)
    values = [rng.normal(rng.choice(MEANS, n, p=WEIGHTS[j % 3])) for j, n in enumerate(sizes)]
    return pd.DataFrame({"y": np.concatenate(values), "g": np.repeat(range(len(sizes)), sizes)})


def _checks(fit: px.results.Fit) -> dict:
    worst = fit.diagnostics()["r_hat"]
    return {
        "own checks": f"warned: {worst.idxmax()} {worst.max():.2f}" if fit.problems() else "passed"
    }


def planted() -> Iterator[dict]:
    """Thirty groups of 15 to 200 rows, at default settings. Chains start from 1 or 18 clusters."""
    table = three_families([*np.random.default_rng(1).integers(15, 200, 30)])
    families = np.arange(30) % 3
    for kind in (HDPMixture, NestedDP, CommonAtoms):
        for start in (1, 18):
            method = px.inference.Gibbs(initial_clusters=start)
            seconds, fit = timed(partial(px.fit, kind(group="g"), table, method=method))
            nearest = abs(fit.summary()["mean y"].to_numpy()[:, None] - MEANS).argmin(axis=1)
            has = (fit.sharing() > 0.5).to_numpy() @ np.eye(4)[nearest] > 0
            found = {
                "clusters": len(nearest),
                "group has cluster, right of 120": (has == (WEIGHTS[families] > 0)).sum(),
            }
            labels = getattr(fit, "group_labels", None)
            right = "" if labels is None else (pd.factorize(labels)[0] == families).sum()
            yield (
                {"model": kind.__name__, "start": start, "seconds": seconds}
                | found
                | {"groups right of 30": right}
                | _checks(fit)
            )


def _plain_nested(table: pd.DataFrame, seed: int, sweeps: int) -> np.ndarray:
    """Give group labels from the sampler of Rodríguez et al. (2008), with polyax's priors."""
    rng = np.random.default_rng(seed)
    y = stats.zscore(table["y"].to_numpy()) / 0.75**0.5
    groups = table["g"].to_numpy()
    labels, places, draws = rng.integers(0, 4, groups.max() + 1), rng.integers(0, 3, len(y)), []

    def sticks(counts: np.ndarray) -> np.ndarray:
        v = rng.beta(
            1 + counts, 1 + counts.sum(axis=-1, keepdims=True) - counts.cumsum(axis=-1)
        ).clip(0, 1 - 1e-12)
        return np.log(v) + np.log1p(-v).cumsum(axis=-1) - np.log1p(-v)

    for _ in range(sweeps):
        n, total, squares = (
            np.bincount(8 * labels[groups] + places, x, 64).reshape(8, 8, 1)
            for x in (1 + 0 * y, y, y**2)
        )
        variance = (1 + squares - total**2 / (n + 0.1)) / rng.chisquare(3 + n)
        mean = rng.normal(total / (n + 0.1), np.sqrt(variance / (n + 0.1)))
        terms = (
            np.exp(sticks(n[..., 0])[..., None] - (y - mean) ** 2 / (2 * variance)) / variance**0.5
        )
        scores = np.array([np.bincount(groups, x) for x in np.log(terms.sum(axis=1) + 1e-300)]).T
        scores += sticks(np.bincount(labels, minlength=8))
        labels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
        sums = terms[labels[groups], :, np.arange(len(y))].cumsum(axis=1)
        places = (sums < rng.random((len(y), 1)) * sums[:, -1:]).sum(axis=1)
        draws.append(labels)
    return np.array(draws)


def moving() -> Iterator[dict]:
    """Eight groups of 1,000 rows, whose two humps change weight, so the partition is unsure.

    Every tool has four chains from random starts, no search, and 1,000 + 2,000 sweeps.
    """
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(8), 1000)
    shares = np.array([0.3, 0.3, 0.36, 0.42, 0.48, 0.54, 0.6, 0.6])[groups]
    table = pd.DataFrame({"y": rng.normal(6.0 * (rng.random(8000) < shares)), "g": groups})
    fixed = {"group": "g", "concentration": 1.0, "group_concentration": 1.0}
    lengths = {"init": "random", "num_warmup": 1000, "num_samples": 2000, "thinning": 1}
    draws = {
        "plain blocked Gibbs": np.array(
            [_plain_nested(table, seed, 3000)[1000:] for seed in range(4)]
        )
    }
    for kind in (NestedDP, CommonAtoms):
        draws[kind.__name__] = (
            px.fit(kind(**fixed), table, **lengths).tree["allocation"]["group_labels"].values
        )
    for name, labels in draws.items():
        alike = labels[..., None] == labels[..., None, :]
        count = (np.diff(np.sort(labels), axis=-1) > 0).sum(axis=-1) + 1
        yield {
            "sampler": name,
            "changes of partition": np.diff(alike, axis=1).any(axis=(2, 3)).sum(),
            "births and deaths": (np.diff(count, axis=1) != 0).sum(),
            "distributions, by chain": count.mean(axis=1).round(2).tolist(),
            "largest gap between chains' similarities": float(
                np.ptp(alike.mean(axis=1), axis=0).max()
            ),
        }


def _against(scores: dict[str, pd.Series], data: str) -> Iterator[dict]:
    """Give each model's mean score, and its gains over the first two, with standard errors."""
    table = pd.DataFrame(scores)
    for name in table:
        gains = {f"over {x}": table[name] - table[x] for x in table.columns[:2]}
        shown = {key: f"{x.mean():+.4f} ± {x.sem():.4f}" for key, x in gains.items()}
        yield {"data": data, "model": name, "score": f"{table[name].mean():.4f}"} | shown


def _score(model: px.models.Model, train: pd.DataFrame, test: pd.DataFrame) -> pd.Series:
    """Give held-out rows' log predictive densities, from two chains of 300 + 1,000 sweeps."""
    short = {"num_chains": 2, "num_warmup": 300, "num_samples": 500, "thinning": 2}
    return px.fit(model, train, **short).log_predictive(test)


def _separate(column: str, by: str, train: pd.DataFrame, test: pd.DataFrame) -> pd.Series:
    model = DPMixture(columns=[column])
    return pd.concat([_score(model, train[train[by] == key], x) for key, x in test.groupby(by)])


def hospitals(folder: Path) -> Iterator[dict]:
    """A third of each hospital's births are held out."""
    cpp = pd.read_csv(folder / "continuous" / "cpp.csv")
    train = cpp.groupby("hosp").sample(frac=2 / 3, random_state=0)
    halves, given = (train, cpp.drop(train.index)), {"group": "hosp", "columns": ["gest"]}
    scores = {
        "pooled": _score(DPMixture(columns=["gest"]), *halves),
        "separate": _separate("gest", "hosp", *halves),
    }
    for kind in (partial(GroupedMixture, 4), HDPMixture, DependentDP, NestedDP, CommonAtoms):
        scores[type(kind(**given)).__name__] = _score(kind(**given), *halves)
    yield from _against(scores, "cpp, by hospital")


def covariates(folder: Path) -> Iterator[dict]:
    """Cross-validation. The separate mixtures are for each third of the covariate's values."""
    for name, y, x, count in [("cpp", "gest", "dde", 3), ("mcycle", "accel", "times", 4)]:
        table = pd.read_csv(folder / "continuous" / f"{name}.csv").sort_values(x, kind="stable")
        # Folds of one size share their compilations.
        table = table[len(table) % (3 * count) :]
        table = table.assign(third=np.arange(len(table)) * 3 // len(table))
        folds = [(table.drop(table.index[k::count]), table[k::count]) for k in range(count)]
        scorers = {
            "pooled": partial(_score, DPMixture(columns=[y])),
            "separate": partial(_separate, y, "third"),
        }
        for weights in (None, f"~ {x}"):
            scorers[f"weights={weights!r}"] = partial(
                _score, DensityRegression(f"{y} ~ {x}", weights=weights)
            )
        scores = {key: pd.concat([f(*fold) for fold in folds]) for key, f in scorers.items()}
        yield from _against(scores, f"{name}, against {x}")
