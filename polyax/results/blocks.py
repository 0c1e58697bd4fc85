"""A compiled function of one draw, applied to many."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

import jax
import numpy as np

from polyax.inference.placement import num_cores


def block_size(numbers_each: float) -> int:
    """Give how many draws to take at a time, when each makes so many numbers."""
    return int(np.clip(2**19 // numbers_each, 1, 50))


@jax.jit(static_argnums=0)
def _map(function: Callable[[Any, Any], Any], shared: Any, block: Any) -> Any:
    return jax.lax.map(lambda draw: function(shared, draw), block)


def for_each_draw(
    function: Callable[[Any, Any], Any], shared: Any, draws: Iterable, size: int
) -> Iterator[Any]:
    """Give ``function(shared, draw)`` for each draw in turn, in float64.

    A call for each draw would cost more than its work. So blocks of one ``size`` share a call and a
    compilation, and every core takes a block. Equal functions share it too.
    """
    draws, waiting, device = iter(draws), deque[Future](), jax.default_device.value
    with jax.enable_x64(True):
        shared = jax.device_put(shared)

    def apply(block: list) -> list:
        stacked = jax.tree.map(lambda *xs: np.stack(xs), *block, *block[:1] * (size - len(block)))
        with jax.enable_x64(True), jax.default_device(device):
            leaves, structure = jax.tree.flatten(jax.device_get(_map(function, shared, stacked)))
        return [jax.tree.unflatten(structure, [x[i] for x in leaves]) for i in range(len(block))]

    # The first block compiles, and the others would only compile the same beside it.
    if block := list(islice(draws, size)):
        yield from apply(block)
    with ThreadPoolExecutor(cores := min(num_cores(), 8)) as pool:
        while block := list(islice(draws, size)):
            waiting.append(pool.submit(apply, block))
            if len(waiting) > cores:
                yield from waiting.popleft().result()
        for future in waiting:
            yield from future.result()
