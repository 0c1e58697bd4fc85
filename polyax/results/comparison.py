"""Fits ranked by how well they predict."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float

from polyax.data.digest import digest
from polyax.priors.names import some
from polyax.results.diagnostics import ConvergenceWarning
from polyax.results.fit import Fit, PointwiseFit, for_arviz

ByRow = Float[np.ndarray, " row"]


def _mean_and_error(logs: ByRow, sizes: ByRow) -> tuple[float, float]:
    """Give the mean over units, such as tokens, with a standard error that takes rows whole."""
    mean, count = logs.sum() / sizes.sum(), np.count_nonzero(sizes)
    squares = ((logs - mean * sizes) ** 2).sum() * count / (count - 1) if count > 1 else np.nan
    return float(mean), float(np.sqrt(squares) / sizes.sum())


def held_out_score(fit: Fit, data: Any) -> dict[str, float]:
    """Give the mean log predictive probability of new rows: for a topic model, of their tokens."""
    logs, sizes = fit._held_out(data)
    score, error = _mean_and_error(logs, sizes)
    return {"score": score, "score_se": error, "held_out": len(logs)}


def _named(fits: Mapping[Any, Fit] | Sequence[Fit]) -> dict[Any, Fit]:
    if not isinstance(fits, Mapping | Sequence) or len(fits) < 2:
        raise TypeError("give two or more fits, in a list or a dictionary by name")
    named = dict(fits) if isinstance(fits, Mapping) else dict(enumerate(fits))
    for name, fit in named.items():
        if not isinstance(fit, Fit):
            raise TypeError(f"{name!r} should be a fit, not {fit!r:.60}")
    return named


def _check_comparable(fits: dict[Any, Fit], by_loo: bool) -> None:
    (first, one), *others = ((name, fit._target()) for name, fit in fits.items())
    for name, other in others:
        pair = f"{first!r} and {name!r} cannot be compared:"
        if one.measure != other.measure:
            raise ValueError(f"{pair} one gives {one.measure}, and the other {other.measure}")
        if different := sorted(set(map(str, one.names)) ^ set(map(str, other.names))):
            raise ValueError(f"{pair} only one of them models {some(different, 5)}")
        if by_loo and [*map(digest, one.values)] != [*map(digest, other.values)]:
            raise ValueError(
                f"{pair} LOO needs the same rows in the same order. Give held-out data"
            )


def _leave_one_out(name: Any, fit: Fit) -> tuple[ByRow, int]:
    """Give each row's score, by Pareto-smoothed weights, and how many are unreliable."""
    import arviz

    if not isinstance(fit, PointwiseFit) or fit.settings["method"] == "map":
        raise ValueError(f"{name!r} has no pointwise draws for LOO. Give held-out data")
    fit.log_likelihood()
    logs = fit.tree["log_likelihood"].to_dataset()
    if logs.sizes["chain"] * logs.sizes["draw"] < 50:
        raise ValueError(f"{name!r} has under 50 draws, too few for LOO. Give held-out data")
    # A row that no draw changes, such as one with no counts, has no tail to smooth.
    scores, moving = logs["y"].values[0, 0].astype(float), np.ptp(logs["y"].values, (0, 1)) > 1e-6
    if not moving.any():
        return scores, 0
    groups = {"posterior": fit.posterior, "log_likelihood": logs.isel(row=moving)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Its own warning names neither the fit nor a remedy.
        found = arviz.loo(for_arviz(xr.DataTree.from_dict(groups)), pointwise=True)
    scores[moving] = found.elpd_i if hasattr(found, "elpd_i") else found.loo_i
    return scores, int((np.asarray(found.pareto_k) > found.good_k).sum())


def compare(fits: Mapping[Any, Fit] | Sequence[Fit], data: Any = None) -> pd.DataFrame:
    """Rank fits, best first, on held-out ``data`` or else by leave-one-out cross-validation.

    Fits of different things are refused: other columns, words or rows, or a density against a
    probability.

    Returns
    -------
    ``score``, the mean log predictive probability of a row or, for topic models, a token, with its
    standard error ``se``; its ``difference`` from the best, with the standard error of that; and
    ``perplexity`` for topic models, or for LOO the number of ``unreliable`` rows.
    """
    fits = _named(fits)
    _check_comparable(fits, by_loo=data is None)
    if data is None:
        found = {name: _leave_one_out(name, fit) for name, fit in fits.items()}
        scores = {name: (x, np.ones(len(x))) for name, (x, _) in found.items()}
    else:
        for name, fit in fits.items():
            if fit._was_fitted_to(data):
                raise ValueError(f"{name!r} was fitted to these data, so they are not held out")
        scores = {name: fit._held_out(data) for name, fit in fits.items()}
    best = max(scores.values(), key=lambda x: x[0].sum())[0]
    table = pd.DataFrame(
        [
            (*_mean_and_error(x, sizes), *_mean_and_error(x - best, sizes))
            for x, sizes in scores.values()
        ],
        pd.Index(list(fits), name="fit", tupleize_cols=False),
        ["score", "se", "difference", "difference_se"],
    )
    table.insert(0, "model", [type(fit.model).__name__ for fit in fits.values()])
    if data is None:
        table["unreliable"] = [count for _, count in found.values()]
        if (table["unreliable"] > 0.01 * len(best)).any():
            worst = table["unreliable"].idxmax()
            text = f"LOO is unreliable for {table['unreliable'].max():,} rows of {worst!r}"
            warnings.warn(f"{text}. Compare on held-out data", ConvergenceWarning, stacklevel=2)
    elif hasattr(next(iter(fits.values())), "perplexity"):
        table["perplexity"] = np.exp(-table["score"])
    return table.sort_values("score", ascending=False, kind="stable")
