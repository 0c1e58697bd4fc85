"""A response that is one of a few levels."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from polyax.data.cells import check_complete, check_spelling, check_unseen
from polyax.data.tables import as_stored
from polyax.priors.names import check_names

MAX_LEVELS = 200


def read_levels(frame: pd.DataFrame, column: str) -> list[Any]:
    """Give a column's levels: in a categorical's own order, and otherwise sorted."""
    check_names([column], frame.columns, "response")
    check_complete(frame, [column])
    check_spelling(frame, [column])
    levels = np.asarray(pd.factorize(as_stored(frame[column]), sort=True)[1]).tolist()
    if frame[column].dtype.kind in "mM":
        raise TypeError(f"the response {column!r} holds dates or durations, not levels")
    if len(levels) > MAX_LEVELS:
        raise ValueError(f"column {column!r} has {len(levels):,} levels; the limit is {MAX_LEVELS}")
    return levels


def number_levels(frame: pd.DataFrame, column: str, levels: list[Any]) -> Int[np.ndarray, " row"]:
    """Give each row's place among the levels."""
    check_names([column], frame.columns, "response")
    check_complete(frame, [column])
    own = as_stored(frame[column])
    check_unseen(own.to_frame(), column, levels)
    codes, found = pd.factorize(own)
    return np.array([levels.index(x) for x in found])[codes]
