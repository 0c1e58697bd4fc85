"""Where chains run: in threads or as one vectorised batch, and on one device or several."""

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from polyax.distributions.fusion import on_cpu
from polyax.inference import shards

CHAIN_METHODS = "parallel", "sequential", "vectorized"


def num_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_chain_method() -> Any:
    return "parallel" if on_cpu() else "vectorized"


class Placement(NamedTuple):
    """How chains are put on devices. A team is the chains that one call advances.

    Attributes
    ----------
    by_row
        The ends of the paths of those arrays, other than the data, that have an axis of rows.
    """

    vectorized: bool = False
    num_devices: int = 1
    by_row: tuple[str, ...] = ()

    def teams(self, num_chains: int) -> list[range]:
        size = num_chains if self.vectorized else 1
        return [range(first, first + size) for first in range(0, num_chains, size)]

    def _is_cut(self, path: Any, array: Any) -> bool:
        name = jax.tree_util.keystr(path)
        return name.endswith(self.by_row) or (".data." in name and np.ndim(array) > 0)

    def _map(self, function: Callable[[Any, int | None], Any], tree: Any) -> Any:
        """Apply ``function(array, its axis of rows)``."""
        return jax.tree.map_with_path(
            lambda path, x: function(x, int(self.vectorized) if self._is_cut(path, x) else None),
            tree,
        )

    def wrap(self, function: Callable[..., Any], chain_axes: tuple) -> Callable[..., Any]:
        """Turn a function of one chain on one shard into that of a team on all."""
        if self.num_devices > 1:
            function = shards.on_each(function, self.num_devices, self._is_cut)
        return jax.vmap(function, chain_axes) if self.vectorized else function

    def put(self, trees: Sequence[Any]) -> Any:
        """Copy a tree for each chain of a team to the devices."""
        tree = jax.tree.map(lambda *xs: np.stack(xs), *trees) if self.vectorized else trees[0]
        if self.num_devices == 1:
            return jax.tree.map(jax.numpy.array, tree)
        return self._map(lambda x, axis: shards.put(x, self.num_devices, axis), tree)

    def get(self, tree: Any, num_chains: int) -> list[Any]:
        """Undo `put`. The copies are the host's own, so the devices may reuse their memory."""
        tree = self._map(shards.get, tree) if self.num_devices > 1 else tree
        tree = jax.tree.map(np.array, tree)
        if not self.vectorized:
            return [tree]
        return [jax.tree.map(lambda x, c=c: x[c], tree) for c in range(num_chains)]

    def abstract(self, tree: Any) -> Any:
        """Say where arrays of these shapes will lie."""
        if self.num_devices == 1:
            return tree
        return self._map(lambda x, axis: shards.abstract(x, self.num_devices, axis), tree)
