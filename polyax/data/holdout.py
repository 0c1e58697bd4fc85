"""Rows set aside, to score a fit on."""

from typing import Any

import numpy as np
import pandas as pd


def hold_out(data: Any, fraction: float) -> tuple[Any, Any]:
    """Give the rows to fit, and the others or None. Equally many rows always split alike."""
    if not fraction:
        return data, None
    held = np.random.default_rng(0).permutation(len(data)) < max(1, round(fraction * len(data)))
    rows = data.iloc if isinstance(data, pd.DataFrame) else data
    return rows[~held], rows[held]
