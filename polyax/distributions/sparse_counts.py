"""A table of counts as its non-zero entries, in a form that `jax.jit` takes."""

from dataclasses import dataclass, field
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import ArrayLike, Int
from scipy import sparse


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseCounts:
    """The entries of a rows × categories matrix. No cell may be listed twice."""

    rows: Int[ArrayLike, " entry"]
    columns: Int[ArrayLike, " entry"]
    counts: Int[ArrayLike, " entry"]
    shape: tuple[int, int] = field(metadata={"static": True})

    @classmethod
    def from_matrix(cls, matrix: Any) -> Self:
        """Take a dense array, or any of SciPy's sparse formats."""
        entries = sparse.csr_array(matrix, copy=True)
        entries.sum_duplicates()
        entries = entries.tocoo()
        rows, columns = (ids.astype(np.int32) for ids in entries.coords)
        return cls(rows, columns, entries.data, entries.shape)
