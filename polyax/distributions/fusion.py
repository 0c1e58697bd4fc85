"""Control over what XLA computes twice."""

from typing import TypeVar

import jax
import numpy as np
from jaxtyping import Array

Arrays = TypeVar("Arrays")


def stored(arrays: Arrays) -> Arrays:
    """Have XLA compute these arrays once, and not again inside each of their consumers.

    It takes a random number's hash to be cheap, and would repeat it ten times over. Some versions
    remove `jax.lax.optimization_barrier` before they fuse; none fuses across a scatter, so this is
    one that writes nothing.
    """

    def store(array: Array) -> Array:
        outside = np.full(2, array.size)
        return array.ravel().at[outside].set(0, mode="drop").reshape(array.shape)

    return jax.tree.map(store, arrays)
