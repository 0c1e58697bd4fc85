"""Sparse rows of counts, laid out for sums over their entries."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int
from scipy import sparse, special

from polyax.data.padding import padded
from polyax.distributions.fusion import on_cpu
from polyax.distributions.special import log_rising

Entries = Int[Array, " entry"]

_BY_ENTRY = "rows", "columns", "counts", "cell", "earlier", "pair"


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Documents:
    """The entries of each row in turn, and then some empty ones, so that any slice is in bounds.

    Attributes
    ----------
    cell, earlier
        The count of the entry's whole cell, and how much of that earlier entries hold.
    pairs, pair
        The distinct pairs of a column and a count, and which of them each entry is.
    given
        Each row's total.
    constant
        Each row's log multinomial coefficient.
    tokens
        Whether every count is split into entries of 1, whose rising factorials are plain factors.
    piece
        How many entries of one row to take at a time.
    """

    rows: Entries
    columns: Entries
    counts: Entries
    cell: Entries
    earlier: Entries
    pair: Entries
    pairs: tuple[Int[Array, " pair"], Int[Array, " pair"]]
    starts: Int[Array, " row+1"]
    given: Int[Array, " row"]
    constant: Float[Array, " row"]
    shape: tuple[int, int] = field(metadata={"static": True})
    tokens: bool = field(metadata={"static": True})
    piece: int = field(metadata={"static": True})

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array, may_split: bool) -> Self:
        cells, totals = matrix.tocoo(), matrix.sum(axis=1)
        tokens = may_split and bool(totals.sum(dtype=float) <= min(3 * matrix.nnz, 2e9))
        which = np.repeat(np.arange(matrix.nnz), cells.data if tokens else 1)
        rows, cell = cells.row[which], cells.data[which]
        earlier = np.arange(len(which)) - np.searchsorted(which, which)
        piece = int(np.clip(2 ** np.ceil(np.log2(len(which) / len(totals) + 1)), 4, 32))
        columns = rows, cells.col[which], np.ones_like(cell) if tokens else cell, cell, earlier
        pairs, pair = np.unique(columns[1].astype(np.int64) << 31 | columns[2], return_inverse=True)
        constant = special.gammaln(totals + 1.0)
        constant -= np.bincount(cells.row, special.gammaln(cells.data + 1.0), len(totals))
        fields: list[Any] = [
            padded(np.pad(x, (0, piece)), 0).astype(np.int32) for x in (*columns, pair)
        ]
        starts = np.searchsorted(rows, np.arange(len(totals) + 1)).astype(np.int32)
        fields += [(padded(pairs >> 31, 0), padded(pairs & 2**31 - 1, 1)), starts, totals, constant]
        fields += [matrix.shape, tokens, piece]
        return cls(*fields)

    def shard(self, number: int, count: int) -> Self:
        """On the host, give every so many rows. Empty rows and entries make all shards alike."""
        if count == 1:
            return self
        real, size = np.asarray(self.rows)[: self.starts[-1]], -(-self.shape[0] // count)
        length = int(np.bincount(real % count, minlength=1).max()) + self.piece
        own = np.flatnonzero(real % count == number)

        def filled(values: Any, length: int) -> Any:
            return np.pad(values, (0, length - len(values)))

        entries = {name: filled(getattr(self, name)[own], length) for name in _BY_ENTRY}
        return replace(
            self,
            **entries | {"rows": entries["rows"] // count},
            starts=np.searchsorted(real[own] // count, np.arange(size + 1)).astype(np.int32),  # type: ignore[arg-type]
            given=filled(self.given[number::count], size),
            constant=filled(self.constant[number::count], size),
            shape=(size, self.shape[1]),
        )

    def take(self, start: Array, size: int) -> Self:
        """Give a run of the entries."""
        cut: dict[str, Any] = {
            name: lax.dynamic_slice_in_dim(getattr(self, name), start, size) for name in _BY_ENTRY
        }
        return replace(self, **cut)

    def rising(self, a: Float[Array, "entry atom"]) -> Float[Array, "entry atom"]:
        """Give each entry's share of log (a)_cell."""
        if self.tokens:
            return jnp.log(a + self.earlier[:, None].astype(a.dtype))
        return log_rising(a, self.counts[:, None].astype(a.dtype))

    def sum_by_row(self, terms: Callable[[Self], Array], size: int) -> Float[Array, "atom row"]:
        """Add up ``terms(entries)``, which has a column for each atom, a block at a time."""
        length = len(self.rows)
        block = min(length, max(256, 2**16 // size)) if on_cpu() else min(length, 2**26 // size)

        def add(total: Array, i: Array) -> tuple[Array, None]:
            start = jnp.minimum(i * block, length - block)
            part = self.take(start, block)
            fresh = (start + jnp.arange(block) >= i * block) & (part.counts > 0)
            return total.at[part.rows].add(jnp.where(fresh[:, None], terms(part), 0)), None

        return lax.scan(add, jnp.zeros((self.shape[0], size)), jnp.arange(-(-length // block)))[0].T
