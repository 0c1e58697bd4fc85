"""Whether each chain had settled. Chains that settle in different modes are not at fault."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr


class DriftWarning(UserWarning):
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
