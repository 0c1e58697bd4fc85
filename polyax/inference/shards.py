"""One chain over several devices, each of which holds a shard of the rows.

Row r lives on device r mod n. A sweep marks the few places where that matters: `total` where it
adds over rows, and `own` where it draws for them. On one device both do nothing.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from polyax.distributions.fusion import on_cpu
from polyax.distributions.uniform import Key

Tree = TypeVar("Tree")

_AXIS = "polyax_shard"
_ZERO: ContextVar[Any] = ContextVar("zero", default=None)


def count() -> int:
    """Give the number of shards, inside a sweep."""
    return lax.axis_size(_AXIS) if _AXIS in jax.sharding.get_abstract_mesh().manual_axes else 1


def number() -> Any:
    """Say which shard this is."""
    return lax.axis_index(_AXIS) if count() > 1 else 0


def _in_turn(exchange: Callable[[Array], Array], values: Any) -> Array:
    """Make an exchange between shards wait for the one before it.

    On a CPU, XLA may start one that is inside a branch or a loop after a later one, and then the
    shards wait for each other for ever. So each takes a zero from the last, which XLA cannot see is
    zero. A GPU keeps them in order.
    """
    values, zero = jnp.asarray(values), _ZERO.get()
    if zero is None:
        return exchange(values)
    found = exchange(values + zero[...].astype(values.dtype))
    zero[...] &= (found.ravel()[:1] > 0).sum(dtype=jnp.int32)
    return found


def total(sums: Tree) -> Tree:
    """Add up over the shards."""
    if count() == 1:
        return sums
    return jax.tree.map(partial(_in_turn, partial(lax.psum, axis_name=_AXIS)), sums)


def largest(values: Array) -> Array:
    return _in_turn(partial(lax.pmax, axis_name=_AXIS), values) if count() > 1 else values


def of_first(values: Tree) -> Tree:
    """Give every shard the first one's values."""
    return total(jax.tree.map(lambda x: jnp.where(number() == 0, x, 0), values))


def own(key: Key) -> Key:
    """Give each shard its own random numbers. A key that skips this draws the same on all."""
    return jax.random.fold_in(key, number()) if count() > 1 else key


def first_rows(values: Array, rows: int) -> Array:
    """Give every shard the values of the first rows of all."""
    if count() > 1:
        values = _in_turn(
            partial(lax.all_gather, axis_name=_AXIS, axis=1), values[: -(-rows // count())]
        ).ravel()
    return values[:rows]


@cache
def _mesh(size: int) -> Mesh:
    return Mesh(np.array(jax.devices()[:size]), (_AXIS,))


def check_devices(size: int) -> None:
    if size > jax.device_count():
        raise ValueError(
            f"num_devices is {size}, but JAX has {jax.device_count()}. To make more on a CPU, set "
            "the environment variable JAX_NUM_CPU_DEVICES"
        )
    if jax.process_count() > 1 and 1 < size < jax.device_count():
        raise ValueError(
            f"a fit over several processes takes all {jax.device_count()} devices, not {size}"
        )


def held(size: int) -> list[int]:
    """List the shards that this process holds."""
    devices = jax.devices()[:size]
    return [i for i, x in enumerate(devices) if size == 1 or x.process_index == jax.process_index()]


def _sharding(size: int, axis: int | None) -> NamedSharding:
    spec = PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, _AXIS)
    return NamedSharding(_mesh(size), spec)


def put(values: Any, size: int, axis: int | None) -> Array:
    """Put this process's rows, which lie along ``axis``, on its devices. None copies to all."""
    values = np.asarray(values, jax.dtypes.canonicalize_dtype(np.result_type(values)))
    return jax.make_array_from_process_local_data(_sharding(size, axis), values)


def abstract(like: Any, size: int, axis: int | None) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(like.shape, like.dtype, sharding=_sharding(size, axis))


def get(array: Array, axis: int | None) -> np.ndarray:
    """Undo `put`."""
    if axis is None:
        return np.asarray(array.addressable_data(0))
    parts = sorted(array.addressable_shards, key=lambda part: part.index[axis].start or 0)
    return np.concatenate([part.data for part in parts], axis)


def spread(parts: Sequence[Tree], size: int) -> Tree:
    """Put data on the devices, given a tree of arrays for each shard that is `held`."""
    if size == 1:
        return jax.device_put(parts[0])
    return jax.tree.map(lambda *xs: put(np.concatenate(xs), size, 0), *parts)


def on_each(
    function: Callable[..., Any], size: int, by_row: Callable[[Any, Any], bool]
) -> Callable[..., Any]:
    """Run a function on each shard. ``by_row(path, array)`` says which arrays are cut up."""
    specs = PartitionSpec(_AXIS), PartitionSpec()

    def divide(tree: Any) -> tuple[tuple[list, list], Callable[[Any], Any]]:
        leaves, structure = jax.tree.flatten_with_path(tree)
        marks = [by_row(*leaf) for leaf in leaves]

        def join(sides: tuple[list, list]) -> Any:
            cut, whole = map(iter, sides)
            return jax.tree.unflatten(structure, [next(cut if mark else whole) for mark in marks])

        pairs = [(x, mark) for (_, x), mark in zip(leaves, marks, strict=True)]
        return ([x for x, mark in pairs if mark], [x for x, mark in pairs if not mark]), join

    def sharded(*arguments: Any) -> Any:
        (sides, join_arguments), joins = divide(arguments), []

        def local(*sides: list) -> tuple[list, list]:
            outer = _ZERO.set(
                jax.new_ref(lax.psum(number(), _AXIS) - size * (size - 1) // 2)
                if on_cpu()
                else None
            )
            try:
                results, join = divide(function(*join_arguments(sides)))
            finally:
                _ZERO.reset(outer)
            joins.append(join)
            return results

        options: Any = {"in_specs": specs, "out_specs": specs, "check_vma": False}
        results = jax.shard_map(local, mesh=_mesh(size), **options)(*sides)
        return joins[0](results)

    return sharded


def from_processes(values: Any, size: int) -> np.ndarray:
    """On the host, stack the values of each process that takes part. They all must call this."""
    if size == 1 or jax.process_count() == 1:
        return np.asarray(values)[None]
    return multihost_utils.process_allgather(np.asarray(values))


def in_order(values: np.ndarray, size: int, axis: int, rows: int) -> np.ndarray:
    """Gather every process's rows on the host, and put them back in the data's order."""
    by_shard = np.concatenate(from_processes(np.moveaxis(values, axis, 0), size))
    by_shard = by_shard.reshape(size, -1, *by_shard.shape[1:])
    return np.moveaxis(np.concatenate(by_shard.swapaxes(0, 1))[:rows], 0, axis)
