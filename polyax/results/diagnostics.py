"""Whether each chain had settled, and whether the chains agree."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy.special import ndtri


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


class DriftWarning(ConvergenceWarning):
    """A chain was still moving when its draws were kept."""


def find_drift(posterior: xr.Dataset, tolerances: Mapping[str, float]) -> pd.DataFrame:
    """Compare the first and last third of each chain's draws.

    A shift counts if it passes the variable's tolerance, and is over three times the spread of the
    draws within those thirds. So neither noise nor a slow creep of no consequence is reported.
    """
    third, rows = posterior.sizes["draw"] // 3, []
    for name, tolerance in tolerances.items() if third >= 4 else ():
        draws = posterior[name].values.astype(float)
        first, last = draws[:, :third], draws[:, -third:]
        shift = last.mean(axis=1) - first.mean(axis=1)
        spread = np.sqrt((first.var(axis=1) + last.var(axis=1)) / 2)
        moving = np.abs(shift) > np.maximum(tolerance, 3 * spread)
        rows += [(name, chain, shift[chain]) for chain in np.flatnonzero(moving)]
    return pd.DataFrame(rows, columns=["variable", "chain", "shift"])


def _halves(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, draws.shape[1] - half :]])


def _sample_size(draws: Float[np.ndarray, "chain draw quantity"]) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        size, most = effective_sample_size(draws), draws.shape[0] * draws.shape[1]
    # Antithetic draws can make the estimate negative or huge.
    return np.where(size < 0, np.inf, size).clip(max=most * np.log10(most))


def monte_carlo_error(draws: Float[np.ndarray, "chain draw quantity"]) -> np.ndarray:
    """Give the standard error of each mean. It is 0 for a constant, and NaN with too few draws."""
    if draws.shape[1] < 8:
        return np.full(draws.shape[2], np.nan)
    spread = draws.std(axis=(0, 1), dtype=float)
    return np.where(spread > 0, spread / np.sqrt(_sample_size(_halves(draws.astype(float)))), 0)


def _rank_diagnostics(draws: Float[np.ndarray, "chain draw quantity"]) -> np.ndarray:
    halves = _halves(draws)
    columns = np.ascontiguousarray(halves.reshape(-1, draws.shape[2]).T)
    count, scores = columns.shape[1], np.empty(columns.shape)
    # Tied draws share their mean rank, which is a multiple of a half.
    normal = ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))
    for i, column in enumerate(columns):
        _, runs, lengths = np.unique(column, return_inverse=True, return_counts=True)
        scores[i] = normal[2 * lengths.cumsum() - lengths - 1][runs]
    scores = scores.T.reshape(halves.shape)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.c_[gelman_rubin(scores), _sample_size(scores)]


def entry_names(variable: xr.DataArray, entries: Iterable[int]) -> list[str]:
    """Name some entries of a draw, by their flat positions, as in ``coefficients[age]``."""
    labels, shape = [variable[dim].values for dim in variable.dims[2:]], variable.shape[2:]
    places = (zip(labels, np.unravel_index(x, shape), strict=True) for x in entries)
    return [
        f"{variable.name}[{', '.join(str(x[i]) for x, i in place)}]".removesuffix("[]")
        for place in places
    ]


def convergence(variables: xr.Dataset, most: int = 500) -> pd.DataFrame:
    """Give split R-hat and bulk effective sample size, from ranks (Vehtari et al. 2021).

    Constants are left out. Of a variable with more than ``most`` entries, that many stand for all.
    """
    rows, names = [np.empty((0, 2))], []
    for variable in variables.values() if variables.sizes["draw"] >= 8 else ():
        draws = variable.values.reshape(*variable.shape[:2], -1)
        moving = np.flatnonzero(np.ptp(draws, axis=(0, 1)) > 0)
        moving = moving[:: max(1, -(-len(moving) // most))]
        rows += [_rank_diagnostics(draws[:, :, moving])] if len(moving) else []
        names += entry_names(variable, moving)
    return pd.DataFrame(
        np.concatenate(rows), pd.Index(names, name="quantity"), ["r_hat", "ess_bulk"]
    )


def disagreement(table: pd.DataFrame, num_draws: int) -> str | None:
    """Describe the worst row of a `convergence` table, if it is bad enough to warn of."""
    if table.empty:
        return None
    # The largest of many R-hats exceeds 1.01 by chance, and so does one from few draws.
    if table["r_hat"].max() > 1.01 + 0.005 * np.log(len(table)) + 8 / num_draws:
        return f"{table['r_hat'].idxmax()} has R-hat {table['r_hat'].max():.3f}"
    if table["ess_bulk"].min() < min(100, num_draws / 3):
        return (
            f"{table['ess_bulk'].idxmin()} has only {table['ess_bulk'].min():.0f} effective draws"
        )
    return None


def check_prob(prob: float) -> None:
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, not {prob}")


def count_and_interval(draws: xr.DataArray) -> str:
    return "{} (90% interval {} to {})".format(
        *np.quantile(draws, [0.5, 0.05, 0.95], method="nearest")
    )


def band(values: Float[np.ndarray, "sample point"], index: pd.Index, prob: float) -> pd.DataFrame:
    """Give the mean of some draws at each point, and their central interval."""
    check_prob(prob)
    lower, upper = np.quantile(values, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    return pd.DataFrame({"mean": values.mean(axis=0), "lower": lower, "upper": upper}, index)


def summarise(draws: xr.DataArray, prob: float) -> pd.DataFrame:
    """Give each entry's mean, standard deviation and central interval, and the mean's ``mcse``."""
    check_prob(prob)
    values = draws.values.reshape(*draws.shape[:2], -1)
    lower, upper = np.quantile(values, [(1 - prob) / 2, (1 + prob) / 2], axis=(0, 1))
    moments = {
        "mean": values.mean(axis=(0, 1), dtype=float),
        "sd": values.std(axis=(0, 1), dtype=float),
    }
    table = moments | {"lower": lower, "upper": upper, "mcse": monte_carlo_error(values)}
    index = draws[0, 0].to_series().index if draws.ndim > 2 else [draws.name]
    return pd.DataFrame(table, index, dtype=float)
