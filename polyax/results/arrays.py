"""The arrays of draws: joined, named, thinned, and kept within a size."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

# Arrays that are made on demand hold at most this many numbers.
MAX_NUMBERS = 250_000_000


def check_numbers(what: str, count: float, remedy: str) -> None:
    if count > MAX_NUMBERS:
        raise ValueError(
            f"{what} would hold {count:,.0f} numbers; the limit is {MAX_NUMBERS:,}. {remedy}"
        )


def evenly(count: int, most: float) -> np.ndarray:
    """Choose at most so many of some numbered draws, but no fewer than 8, evenly spaced."""
    size = int(min(count, max(most, 8)))
    return (2 * np.arange(size) + 1) * count // (2 * size)


def stack(parts: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Join the chains' arrays along a new first axis."""
    return {name: np.stack([part[name] for part in parts]) for name in parts[0]}


def label(
    parts: Sequence[Mapping[str, np.ndarray]],
    leading: tuple[str, ...],
    axes: Mapping[str, tuple[str, ...]],
    coords: Mapping[str, Any],
) -> xr.Dataset:
    """Join the chains' arrays, and name their axes. Those without coordinates are numbered."""
    group = xr.Dataset(
        {
            name: (("chain", *leading, *axes.get(name, ()))[: array.ndim], array)
            for name, array in stack(parts).items()
        }
    )
    return group.assign_coords(
        {dim: coords.get(str(dim), np.arange(n)) for dim, n in group.sizes.items()}
    )
