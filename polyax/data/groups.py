"""The group of each row, read from one column."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse

from polyax.data.cells import check_complete, check_spelling, describe_cell, plain_level
from polyax.data.tables import as_stored
from polyax.priors.names import check_names

_MAX_SUMS = 200_000_000


def check_group_column(group: Any) -> None:
    if not isinstance(group, str):
        raise TypeError(f"group must name a column of the data, not {group!r:.80}")


def _factorise(table: pd.DataFrame, column: str) -> tuple[np.ndarray, pd.Index]:
    check_names([column], map(str, table.columns), "column of groups")
    codes, found = pd.factorize(as_stored(table[column]), sort=True)
    names = pd.Index(np.asarray(found), name=column)
    blank = np.r_[[isinstance(x, str) and not x.strip() for x in names], True][codes]
    if blank.any():
        check_complete(table[[column]].mask(blank[:, None] > 0), [column])
    check_spelling(table, [column])
    return codes.astype(np.int32), names


def _plain(name: Any) -> str:
    """A column of whole numbers turns to floats when it has a gap, so 7.0 is spelt like 7."""
    return plain_level(name).removesuffix(".0")


class Groups(NamedTuple):
    """The groups' names in order, and each row's number among them."""

    names: pd.Index
    codes: Int[np.ndarray, " row"]

    def moments(self, rows: Float[np.ndarray, "row side"]) -> Float[np.ndarray, "group side side"]:
        """Add up each group's outer products."""
        if len(self.names) * rows.shape[1] ** 2 > _MAX_SUMS:
            raise ValueError(f"groups times terms squared may be at most {_MAX_SUMS:,}")
        members = sparse.csr_array((np.ones(len(rows)), (self.codes, np.arange(len(rows)))))
        return np.stack([members @ (rows * x[:, None]) for x in rows.T], axis=1)

    def match(self, table: pd.DataFrame) -> Int[np.ndarray, " row"]:
        """Number the groups of other rows. A new group has the number after the last.

        A name that differs from a known one only in spelling or type is refused.
        """
        column = str(self.names.name)
        codes, names = _factorise(table, column)
        places = self.names.get_indexer(names)
        new = np.flatnonzero(places < 0)
        known = {_plain(x): x for x in self.names.tolist()[::-1]} if len(new) else {}
        for code, name in zip(new, names[new].tolist(), strict=True):
            if _plain(name) in known:
                raise ValueError(
                    f"{describe_cell(table, int(np.argmax(codes == code)), column)} holds "
                    f"{name!a}, but the fit has the group {known[_plain(name)]!a}. Write them alike"
                )
        return np.where(places < 0, len(self.names), places).astype(np.int32)[codes]


def read_groups(table: pd.DataFrame, column: str) -> Groups:
    """Refuse a missing or blank name, by its row."""
    codes, names = _factorise(table, column)
    return Groups(names, codes)
