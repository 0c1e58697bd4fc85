"""Maximum likelihood for one Dirichlet-multinomial."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float
from scipy import special

from polyax.data import CountTable, as_count_table
from polyax.models.dirichlet_multinomial import Counts, cheapest_form, log_likelihood

# Beyond these bounds on log Σa, the likelihood is that of its limit to rounding error.
_LOWEST, _HIGHEST = -35.0, 55.0


class Estimate(NamedTuple):
    """The maximum, whose log-likelihood includes the multinomial coefficients.

    With no overdispersion it is the multinomial: ``intraclass_correlation`` is 0, and the
    concentrations are infinite. If no row has counts in two categories, the correlation is 1, and
    they are 0. An unused category always has 0.
    """

    concentration: pd.Series
    proportions: pd.Series
    intraclass_correlation: float
    log_likelihood: float


@jax.jit
def _value_and_slope(logs: Float[Array, " category"], counts: Counts) -> tuple[Array, Array]:
    groups = jnp.zeros(counts.shape[0], int)
    return jax.value_and_grad(lambda x: log_likelihood(jnp.exp(x)[None], groups, counts).sum())(
        logs
    )


def _maximise(table: CountTable) -> tuple[np.ndarray, float, float]:
    """Give the proportions, Σa and the log-likelihood, for a table with no unused category."""
    from scipy.optimize import minimize

    counts = jax.device_put(cheapest_form(table))
    sums, present = table.counts.sum(axis=0).astype(float), (table.counts > 0).sum(axis=0)

    def limit(weights: np.ndarray, log_mass: float) -> float:
        return float(_value_and_slope(np.log(weights / weights.sum()) + log_mass, counts)[0])

    if (np.diff(table.counts.indptr) <= 1).all() and table.totals.max() > 1:
        return present / present.sum(), 0.0, limit(present, _LOWEST)
    # Each category's curvature is about the number of rows that have it.
    scale = 1 / np.sqrt(np.r_[present, present.sum()])

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        logs = special.log_softmax(x[:-1] * scale[:-1])
        value, slope = map(np.asarray, _value_and_slope(logs + x[-1] * scale[-1], counts))
        return -float(value), -np.r_[slope - np.exp(logs) * slope.sum(), slope.sum()] * scale

    shares = (1 / np.maximum(table.totals, 1)) @ table.counts
    bounds = [(None, None)] * len(sums) + [(_LOWEST / scale[-1], _HIGHEST / scale[-1])]
    options = {"ftol": 1e-15, "gtol": 1e-6, "maxcor": 20}
    start = np.r_[np.log(shares), 2] / scale
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    if (multinomial := limit(sums, _HIGHEST)) >= -found.fun - 1e-9 * (1 + abs(found.fun)):
        return sums / sums.sum(), np.inf, multinomial
    best = found.x * scale
    return special.softmax(best[:-1]), float(np.exp(best[-1])), -found.fun


def fit_dirichlet_multinomial(data: Any) -> Estimate:
    """Find the concentrations that make a table of counts most likely. It works in float64.

    Examples
    --------
    >>> estimate = fit_dirichlet_multinomial([[9, 1], [2, 8], [5, 5], [10, 0]])
    >>> round(estimate.intraclass_correlation, 2)
    0.37
    >>> fit_dirichlet_multinomial([[5, 5], [6, 4]]).intraclass_correlation
    0.0
    """
    table = as_count_table(data)
    used = np.unique(table.counts.indices)
    if len(used) == 0:
        raise ValueError("the table is empty: every count is 0")
    shares = np.zeros(table.shape[1])
    with jax.enable_x64(True):
        found = (
            _maximise(CountTable(table.counts[:, used])) if len(used) > 1 else (1.0, np.inf, 0.0)
        )
    shares[used], mass, value = found
    proportions = pd.Series(shares, table.categories, name="proportion")
    concentration = (proportions * mass).fillna(0).rename("concentration")
    return Estimate(concentration, proportions, 1 / (1 + mass), value)
