"""Priors as arguments of a compiled function, with their arrays in a fixed order.

NumPyro lists a distribution's arrays in the order of a set, which differs from one process to the
next. The compiled program would differ with it, and so miss JAX's cache on the disk.
"""

from dataclasses import dataclass, field
from typing import Any

import jax
from numpyro.distributions import Distribution


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Pinned:
    arrays: dict[str, Any]
    kind: type[Distribution] = field(metadata={"static": True})
    rest: tuple = field(metadata={"static": True})


def _replace(kind: type, function: Any, tree: Any) -> Any:
    return jax.tree.map(
        lambda x: function(x) if isinstance(x, kind) else x,
        tree,
        is_leaf=lambda x: isinstance(x, kind),
    )


def pinned(tree: Any) -> Any:
    """Replace each distribution by a dictionary of its arrays, which JAX sorts by name."""

    def pin(law: Distribution) -> _Pinned:
        names, (arrays, rest) = law.gather_pytree_data_fields(), law.tree_flatten()
        return _Pinned(pinned(dict(zip(names, arrays, strict=True))), type(law), rest)

    return _replace(Distribution, pin, tree)


def unpinned(tree: Any) -> Any:
    """Undo `pinned`."""

    def unpin(law: _Pinned) -> Distribution:
        arrays = [law.arrays[name] for name in law.kind.gather_pytree_data_fields()]
        return law.kind.tree_unflatten(law.rest, unpinned(arrays))

    return _replace(_Pinned, unpin, tree)
