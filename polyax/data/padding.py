"""Lengths that depend on the data's values, rounded up so that like tables share a compilation."""

from typing import Any

import numpy as np


def padded(values: np.ndarray, fill: Any, least: int = 64) -> Any:
    """Lengthen to a multiple of ``least``, or of a power of two that adds at most a 16th."""
    step = max(least, 1 << max(0, len(values).bit_length() - 5))
    return np.pad(values, (0, -len(values) % step if len(values) else step), constant_values=fill)
