"""What a chain leaves on the host, and the form in which it is put away to go on later."""

from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from polyax.inference.sampler import Schedule

Arrays = dict[str, np.ndarray]
# A paused chain, with names such as ``sweep``, ``draws/noise`` and ``state/topics.probs``.
Paused = Arrays


class Chain(NamedTuple):
    """One chain, after so many sweeps. Draws and snapshots have a leading axis."""

    draws: Arrays
    means: Arrays
    snapshots: Arrays
    state: Any
    sweep: int = 0

    def paused(self) -> Paused:
        arrays = {
            f"{kind}/{name}": x
            for kind in ("draws", "means", "snapshots")
            for name, x in getattr(self, kind).items()
        }
        return arrays | named("state", self.state) | {"sweep": np.array(self.sweep)}


def named(kind: str, tree: Any) -> Arrays:
    """Name each array of a tree by its path."""
    return {
        f"{kind}/{jax.tree_util.keystr(path)[1:]}": x for path, x in jax.tree.leaves_with_path(tree)
    }


def rebuilt(kind: str, paused: Paused, like: Any) -> Any:
    """Undo `named`."""
    if missing := sorted(named(kind, like).keys() - paused.keys()):
        raise ValueError(f"these chains lack {missing[0]!r}, so another version of polyax ran them")
    return jax.tree.unflatten(jax.tree.structure(like), [paused[x] for x in named(kind, like)])


def part(kind: str, paused: Paused) -> Arrays:
    return {
        name.removeprefix(f"{kind}/"): x
        for name, x in paused.items()
        if name.startswith(f"{kind}/")
    }


def snapshot_draws(schedule: Schedule) -> list[int]:
    """The numbers, from 0, of the draws at which the large variables are kept."""
    fresh = schedule.num_samples - schedule.num_earlier
    count = min(schedule.num_snapshots, fresh)
    return [schedule.num_earlier + (i + 1) * fresh // count - 1 for i in range(count)]


class Checkpoints(Protocol):
    """Somewhere to put paused chains, every so many ``seconds``."""

    seconds: float

    def save(self, name: str, chains: list[Paused]) -> None: ...

    def load(self, name: str) -> list[Paused]:
        """Give what was last saved under this name, or an empty list."""
