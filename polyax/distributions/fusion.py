"""Control over how XLA cuts array code into CPU kernels. On a GPU these functions do nothing."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Float, PRNGKeyArray

Arrays = TypeVar("Arrays")

# This many numbers stay in a CPU's cache from one kernel to the next.
_CHUNK = 8192


def current_device() -> Any:
    """Give the device that work goes to: JAX's first, unless `jax.default_device` names another."""
    chosen = jax.default_device.value
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def on_cpu() -> bool:
    chosen = jax.default_device.value
    return (getattr(chosen, "platform", chosen) or jax.default_backend()) == "cpu"


def stored(arrays: Arrays) -> Arrays:
    """End a kernel here, and have the next read these arrays from memory.

    Otherwise XLA repeats a random number's hash inside each of its consumers, and builds chains of
    dependent operations so long that the processor cannot overlap them. Some versions remove
    `jax.lax.optimization_barrier` before they fuse. None fuses across a scatter, so this is one
    that writes nothing.
    """

    def store(array: Array) -> Array:
        if array.size < 64:  # One more kernel to compile would cost more than it saves.
            return array
        return stored_in_shape(jnp.ravel(array)).reshape(array.shape)

    return jax.tree.map(store, arrays) if on_cpu() else arrays


def stored_in_shape(array: Array) -> Array:
    """Apply `stored` without flattening, which spares a long row's kernel its divisions.

    The array must not be a constant of the program: jax 0.10 folds a transposed one wrongly.
    """
    if not on_cpu():
        return array
    outside = tuple(np.full(2, length) for length in array.shape)
    return jnp.asarray(array).at[outside].set(0, mode="drop")


def one_kernel(loop: Callable[[], Arrays]) -> Arrays:
    """Run small steps, such as a scalar loop's, as one kernel and not as a call for each operation.

    Newer versions of XLA do that to loops unasked. jax 0.10 fails to if a step sorts, calls a
    library or scatters more than one value. Under `jax.vmap` the members therefore take turns.
    """
    if not on_cpu():
        return loop()
    traced, shapes = jax.make_jaxpr(loop, return_shape=True)()

    @sequential_vmap
    def call(*operands: Any) -> Any:
        found = jax.jit(partial(jax.core.eval_jaxpr, traced.jaxpr))(operands)
        # The mark goes on the call that gives this array.
        mark = {"xla_cpu_small_call": "true", "inlineable": "false"}
        return set_xla_metadata(found[0], **mark), *found[1:]

    return jax.tree.unflatten(jax.tree.structure(shapes), call(*traced.consts))


def draw_in_chunks(
    key: PRNGKeyArray,
    table: Float[Array, "row *column"],
    draw: Callable[[PRNGKeyArray, Array, Callable[[Array], Array]], Array],
) -> Float[Array, "row *column"]:
    """Replace a few rows of a table at a time by ``draw(key, those rows, take)``.

    ``take(array)`` gives the same rows of another array.
    """
    rows = len(table)
    count = min(rows, -(-table.size // _CHUNK)) if on_cpu() else 1
    if count <= 1:
        return draw(key, table, lambda array: array)
    size = -(-rows // count)
    keys = jax.random.split(key, -(-rows // size))

    def replace(i: Array, table: Array) -> Array:
        # The last chunk steps back to fit, and keeps the rows that it shares with the one before.
        start = jnp.minimum(i * size, rows - size)
        done = lax.broadcasted_iota(i.dtype, (size, *table.shape[1:]), 0) < i * size - start

        def take(array: Array) -> Array:
            return lax.dynamic_slice_in_dim(array, start, size, allow_negative_indices=False)

        new = stored(jnp.where(done, take(table), draw(keys[i], take(table), take)))
        return lax.dynamic_update_slice_in_dim(table, new, start, 0, allow_negative_indices=False)

    return lax.fori_loop(0, len(keys), replace, table)


def map_rows(function: Callable[[list[Array]], Arrays], tables: Sequence[Array]) -> Arrays:
    """Apply a function of each row to a few rows at a time. A table of one row is shared by all."""
    rows = max(len(table) for table in tables)
    count = min(rows, max(table.size for table in tables) // (2 * _CHUNK))
    if count <= 4 or not on_cpu():
        return function(list(tables))
    size = -(-rows // count)

    def apply(start: Array) -> Arrays:
        return function(
            [x if len(x) == 1 else lax.dynamic_slice_in_dim(x, start, size) for x in tables]
        )

    def fill(i: Array, whole: Arrays) -> Arrays:
        start = jnp.minimum(i * size, rows - size)
        place = partial(lax.dynamic_update_slice_in_dim, start_index=start, axis=0)
        return jax.tree.map(place, whole, stored(apply(start)))

    empty = jax.tree.map(
        lambda x: jnp.zeros((rows, *x.shape[1:]), x.dtype), jax.eval_shape(apply, 0)
    )
    return lax.fori_loop(0, -(-rows // size), fill, empty)
