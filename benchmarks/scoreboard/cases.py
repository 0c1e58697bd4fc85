"""What is timed: a model, a file of data in two sizes, and the calls that follow a fit."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import io

SIZES = {"small": 1, "large": 10}


def measurements(scale: int) -> pd.DataFrame:
    """230 rows in 7 groups and 23 subjects, for each unit of scale, with three hidden classes."""
    rng, rows = np.random.default_rng(7), 230 * scale
    site, subject = rng.integers(0, 7, rows), np.arange(rows) // 10
    hidden = (rng.random(rows)[:, None] > np.array([[0.6, 0.9], [0.1, 0.5]])[site % 2]).sum(axis=1)
    x, z, time = rng.normal(size=rows), rng.normal(size=rows), rng.uniform(0, 9, rows)
    shift = (3 * (np.arange(23 * scale) % 3) + rng.normal(0, 0.1, 23 * scale))[subject]
    scores = np.c_[0 * x, x, z - 0.5] + rng.gumbel(size=(rows, 3))
    table = {
        "site": np.array([*"ABCDEFG"])[site],
        "subject": [f"s{i}" for i in subject],
        "x": x,
        "z": z,
        "time": time,
        "a": rng.normal(5.0 * hidden),
        "b": rng.normal(np.array([0, 4, -3])[hidden]),
        "c": rng.normal(2.0 * (hidden == 1)),
        "heavy": 1 + 2 * x - z + rng.standard_t(3, rows),
        "lines": np.where(hidden > 0, 2 + x, -2 - x) + rng.normal(0, 0.5, rows),
        "path": shift + 0.5 * time + rng.normal(0, 0.7, rows),
        "wave": np.sin(time) + rng.normal(0, 0.3, rows),
        "event": 1 * (rng.logistic(x - 0.5 * z + 0.3 * (site % 2) - 1) > 0),
        "visits": rng.negative_binomial(2, 2 / (2 + np.exp(1 + 0.5 * x))),
        "choice": np.array(["bus", "car", "train"])[scores.argmax(axis=1)],
    }
    return pd.DataFrame(table).round(4)


def counts(scale: int) -> pd.DataFrame:
    """70 rows of 17 overdispersed counts for each unit of scale, in two arms."""
    rng, rows = np.random.default_rng(8), 70 * scale
    arm = np.arange(rows) % 2
    concentration = np.geomspace(9, 0.2, 17) * np.where(
        arm[:, None] & (np.arange(17) % 4 == 1), 4, 1
    )
    values = [rng.multinomial(rng.integers(50, 3000), rng.dirichlet(a)) for a in concentration]
    table = pd.DataFrame(values, columns=[f"k{k}" for k in range(17)])
    return table.assign(arm=np.array(["control", "treated"])[arm])


def _documents(name: str, rows: int) -> Callable[[Path, Path, int], Path]:
    def write(data: Path, folder: Path, scale: int) -> Path:
        matrix = io.mmread(data / "corpora" / name).tocsr()
        matrix = matrix[np.random.default_rng(0).permutation(matrix.shape[0])[: rows * scale]]
        io.mmwrite(path := folder / "corpus.mtx", matrix[:, np.unique(matrix.indices)])
        return path

    return write


def _table(make: Callable[[int], pd.DataFrame]) -> Callable[[Path, Path, int], Path]:
    def write(data: Path, folder: Path, scale: int) -> Path:
        make(scale).to_csv(path := folder / "table.csv", index=False)
        return path

    return write


Calls = dict[str, Callable[[Any, Any], Any]]


class Case(NamedTuple):
    """
    Attributes
    ----------
    settings
        The model's, as in a config.
    write
        ``(data folder, scratch folder, scale) ->`` the file to fit.
    calls
        Functions of the fit and its data, beyond those that every fit has.
    peer
        The name of a function in `benchmarks.scoreboard.peers`.
    """

    settings: dict[str, Any]
    write: Callable[[Path, Path, int], Path]
    calls: Calls
    peer: str = "nuts"


_POSTS, _TITLES = _documents("poliblog5k.mtx.gz", 70), _documents("googlenews.mtx", 300)
_MEASUREMENTS, COUNTS = _table(measurements), _table(counts)

_TOPICS: Calls = {
    "transform": lambda fit, data: fit.transform(data),
    "perplexity": lambda fit, data: fit.perplexity(data),
}
_SCORES: Calls = {
    "log_likelihood": lambda fit, data: fit.log_likelihood(),
    "log_predictive": lambda fit, data: fit.log_predictive(data),
}
_PREDICT: Calls = _SCORES | {"predict": lambda fit, data: fit.predict(data)}
_LABELS: Calls = _PREDICT | {"labels": lambda fit, data: fit.labels}
_DENSITY: Calls = _LABELS | {"density": lambda fit, data: fit.density(column="a")}
_POINTS = {"columns": ["a", "b", "c"]}
_GROUPS = {"group": "site", "columns": ["a"]}
_SUBJECTS = {"formula": "path ~ time", "group": "subject"}

CASES = {
    "LDA": Case({"num_topics": 7}, _POSTS, _TOPICS, "tomotopy"),
    "CTM": Case({"num_topics": 7}, _POSTS, _TOPICS, "tomotopy"),
    "HDPTopics": Case({}, _POSTS, _TOPICS, "tomotopy"),
    "DMCounts": Case({}, COUNTS, _SCORES),
    "DMRegression": Case({"formula": "~ arm"}, COUNTS, _PREDICT),
    "LogisticNormalCounts": Case({"formula": "~ arm"}, COUNTS, _PREDICT),
    "DPDistribution": Case(
        {"column": "heavy"},
        _MEASUREMENTS,
        {"cdf": lambda fit, data: fit.cdf(np.linspace(-5, 5, 50))},
        "bootstrap",
    ),
    "FiniteMixture": Case({"num_components": 3} | _POINTS, _MEASUREMENTS, _DENSITY, "bayesm"),
    "DPMixture": Case(_POINTS, _MEASUREMENTS, _DENSITY, "bayesm"),
    "NaiveBayes": Case({"num_classes": 7}, _TITLES, _LABELS),
    "DMMixture": Case({"num_components": 2}, COUNTS, _LABELS),
    "GroupedMixture": Case({"num_components": 3} | _GROUPS, _MEASUREMENTS, _DENSITY),
    "HDPMixture": Case(_GROUPS, _MEASUREMENTS, _DENSITY),
    "DependentDP": Case(_GROUPS, _MEASUREMENTS, _DENSITY),
    "NestedDP": Case(_GROUPS, _MEASUREMENTS, _DENSITY),
    "CommonAtoms": Case(_GROUPS, _MEASUREMENTS, _DENSITY),
    "DensityRegression": Case(
        {"formula": "lines ~ x"},
        _MEASUREMENTS,
        _LABELS | {"density": lambda fit, data: fit.density(data[:3])},
    ),
    "LogisticRegression": Case({"formula": "event ~ x + z + site"}, _MEASUREMENTS, _PREDICT),
    "NegativeBinomialRegression": Case({"formula": "visits ~ x + site"}, _MEASUREMENTS, _PREDICT),
    "MultinomialRegression": Case({"formula": "choice ~ x + z"}, _MEASUREMENTS, _PREDICT),
    "DPErrorRegression": Case({"formula": "heavy ~ x + z"}, _MEASUREMENTS, _PREDICT),
    "DPRandomEffects": Case(_SUBJECTS, _MEASUREMENTS, _LABELS),
    "DPCurves": Case(_SUBJECTS, _MEASUREMENTS, _LABELS),
    "BasisRegression": Case({"formula": "wave ~ time"}, _MEASUREMENTS, _PREDICT),
    "GPRegression": Case({"formula": "wave ~ time"}, _MEASUREMENTS, _PREDICT),
}
