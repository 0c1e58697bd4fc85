"""The checks that every matrix of counts passes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Real
from scipy import sparse

MAX_SIDE = 100_000_000
MAX_TOKENS = 2_000_000_000


def check_size(num_documents: float, num_words: float, num_tokens: float = 0) -> None:
    """Refuse a corpus past the limits, before anything of its size is allocated."""
    for size, limit, name in (
        (num_documents, MAX_SIDE, "documents or rows"),
        (num_words, MAX_SIDE, "words or columns"),
        (num_tokens, MAX_TOKENS, "tokens"),
    ):
        if size > limit:
            raise ValueError(f"counts may have at most {limit:,} {name}, not {size:,.0f}")


def check_counts(values: Real[np.ndarray, " entry"], place: Callable[[int], str]) -> None:
    """Refuse anything but whole numbers from 0 up. ``place`` describes where an entry is."""
    bad = np.flatnonzero(~(np.isfinite(values) & (values >= 0) & (values == np.floor(values))))
    if len(bad) == 0:
        return
    value = values[bad[0]]
    if np.isnan(value):
        fault = "missing"
    elif value < 0:
        fault = f"negative ({value})"
    else:
        fault = f"not a whole number ({value})"
    others = f", and {len(bad) - 1:,} more are wrong too" if len(bad) > 1 else ""
    raise ValueError(
        f"the count at {place(int(bad[0]))} is {fault}{others}. "
        "Give raw counts, not proportions or weights such as tf-idf, with 0 for what is absent"
    )


def matrix_entries(counts: Any) -> sparse.coo_array:
    """Take a sparse or dense matrix of numbers, whose values have yet to be checked."""
    if not sparse.issparse(counts):
        try:
            counts = np.ma.filled(np.ma.asarray(counts, dtype=float), np.nan)
        except (TypeError, ValueError) as error:
            raise TypeError(
                "counts must be a matrix of numbers, sparse or dense "
                f"({str(error)[:100]}). Read a file with polyax.data.read_corpus or read_table"
            ) from None
    if counts.ndim != 2 or 0 in counts.shape:
        raise ValueError(
            f"counts must be a matrix with rows and columns, not of shape {counts.shape}"
        )
    if counts.dtype.kind not in "biuf":
        raise TypeError(f"counts must be real numbers, not {counts.dtype}")
    check_size(*counts.shape)
    return sparse.coo_array(counts)
