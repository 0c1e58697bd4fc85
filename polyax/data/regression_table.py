"""The rows of a regression, with their design."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from polyax.data.formula import Design
from polyax.data.groups import read_groups
from polyax.data.number_table import as_number_table
from polyax.data.tables import as_frame, with_row_names


class RegressionTable:
    """A data frame, the standardised design of a formula on it, and any groups."""

    frame: pd.DataFrame

    def __init__(self, data: Any, formula: str, group: str | None = None) -> None:
        self.frame = (
            data.frame if isinstance(data, RegressionTable) else with_row_names(as_frame(data))
        )
        self.groups: Any = None if group is None else read_groups(self.frame, group)
        self.design, self.key = Design(formula, self.frame), (formula, group)

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        groups = f", {len(self.groups.names):,} groups" if self.groups else ""
        return f"RegressionTable({len(self):,} rows, {len(self.design.terms):,} terms{groups})"


def read_numbers(frame: pd.DataFrame, column: str) -> Float[np.ndarray, " row"]:
    return as_number_table(frame, [column]).values[:, 0]


def read_whole_numbers(frame: pd.DataFrame, column: str) -> Float[np.ndarray, " row"]:
    table = as_number_table(frame, [column])
    table.require_counts()
    return table.values[:, 0]
