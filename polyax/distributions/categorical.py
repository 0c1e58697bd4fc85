"""Exact categorical draws that never build a running sum over all the categories.

Column j of a row of weights is added into column ``j % width`` of a narrower row, and so on, down
to a few columns. That is plain vector addition. A draw picks one of those few, then one of the
columns that were added into it, and so on back up.

Weights are given as a formula over table rows, so that they are never stored. Loops over columns
are unrolled in Python: on a CPU, XLA's cumulative sums and short reductions are far slower.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from operator import add

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from polyax.distributions.uniform import Key, draw_uniform

Rows = Int[Array, " draw"]
Read = Callable[[Float[Array, "row column"], Rows | None], Array]
Weights = Callable[[Read], Array]
"""A formula such as ``lambda read: read(a, i) * read(b, j)``, for the weights ``a[i] * b[j]``."""


def tree_widths(num_categories: int) -> tuple[int, ...]:
    """Give the width of each level, widest first. The steps were found by timing."""
    if num_categories <= 24:
        return (num_categories,)
    if num_categories <= 256:
        return (num_categories, 8 if num_categories <= 128 else 16)
    # Adding only four blocks reads a long row nearly in order, which memory likes.
    widths = [num_categories, 16 * math.ceil(num_categories / 64)]
    while widths[-1] > 16:
        widths.append(16 * math.ceil(widths[-1] / 256))
    return tuple(widths)


def uniforms_per_draw(widths: Sequence[int]) -> int:
    """Each level takes a uniform, but the widest reuses what is left of the one before."""
    return max(1, len(widths) - 1)


def _read_block(table: Array, rows: Rows | None, *, start: int, width: int) -> Array:
    block = table[:, start : start + width]
    if rows is None:
        return block
    return block.at[rows].get(mode="clip", wrap_negative_indices=False)


def _read_entry(table: Array, rows: Rows | None, *, start: int, width: int, columns: Rows) -> Array:
    # Shifting the table and not the index lets all starts share one index and one bounds check.
    stride = table.shape[1]
    shifted = table.ravel()[start : start + table.size - stride + width]
    index = columns if rows is None else rows * stride + columns
    return shifted.at[index].get(mode="clip", wrap_negative_indices=False)


def _branches(
    weights: Weights, reader: Callable[..., Array], columns: Array, wide: int, width: int
) -> list[Array]:
    """Read the blocks that add into one level. A short last block steps back, and is masked."""
    terms = [weights(partial(reader, start=start)) for start in range(0, wide - width + 1, width)]
    if wide % width:
        last = weights(partial(reader, start=wide - width))
        terms.append(jnp.where(columns >= -wide % width, last, 0))
    return terms


def _rows_of(table: Array, rows: Rows | None) -> Weights:
    return lambda read: read(table, rows)


def partial_sums(weights: Weights, widths: Sequence[int]) -> list[Float[Array, "draw _"]]:
    """Add the weights down the tree. Returns the levels that `descend` needs, widest first."""
    sums: list[Array] = []
    for wide, width in zip(widths, widths[1:] or widths, strict=False):
        reader = partial(_read_block, width=width)
        sums.append(reduce(add, _branches(weights, reader, jnp.arange(width), wide, width)))
        weights = _rows_of(sums[-1], None)
    return sums


def _pick(running: Sequence[Array], target: Array) -> tuple[Array, Array]:
    """Find the first running sum to reach the target, and how far the target is into its term."""
    index, below = jnp.zeros(target.shape, jnp.int32), jnp.zeros_like(target)
    for total in running[:-1]:
        index, below = index + (total < target), jnp.where(total < target, total, below)
    return index, target - below


def descend(
    uniforms: Float[Array, "level draw"],
    weights: Weights,
    sums: Sequence[Float[Array, "draw _"]],
    widths: Sequence[int],
    rows: Rows | None = None,
) -> Int[Array, " draw"]:
    """Turn uniforms into one category for each draw, given the weights' `partial_sums`.

    Draws that share weights can share sums: ``rows`` then says which row of them each draw uses.
    """
    top = sums[-1] if rows is None else sums[-1][rows]
    rows = jnp.arange(len(top), dtype=jnp.int32) if rows is None else rows
    running = list(accumulate(top[:, j] for j in range(widths[-1])))
    columns, rest = _pick(running, uniforms[0] * running[-1])
    for level in reversed(range(len(widths) - 1)):
        wide, width = widths[level : level + 2]
        reader = partial(_read_entry, width=width, columns=columns)
        source = _rows_of(sums[level - 1], rows) if level else weights
        running = list(accumulate(_branches(source, reader, columns, wide, width)))
        # The minimum keeps rounding from carrying the target past the last positive weight.
        target = uniforms[level] * running[-1] if level else jnp.minimum(rest, running[-1])
        branch, rest = _pick(running, target)
        columns = columns + jnp.minimum(branch * width, wide - width)
    return columns


def draw_categorical(
    key: Key, weights: Float[ArrayLike, "*batch category"], shape: tuple[int, ...] | None = None
) -> Int[Array, "..."]:
    """Draw categories with probabilities proportional to non-negative weights.

    Parameters
    ----------
    shape
        Shape of the result, to which the batch shape of ``weights`` must broadcast.

    Examples
    --------
    >>> import jax
    >>> draw_categorical(jax.random.key(0), jnp.array([0.0, 0.0, 7.0]), (4,)).tolist()
    [2, 2, 2, 2]
    """
    weights = jnp.asarray(weights, float)
    *batch, size = weights.shape
    shape = tuple(batch) if shape is None else shape
    table, widths = weights.reshape(-1, size), tree_widths(size)
    rows = jnp.broadcast_to(jnp.arange(len(table), dtype=jnp.int32).reshape(batch), shape).ravel()
    uniforms = draw_uniform(key, (uniforms_per_draw(widths), len(rows)))
    sums = partial_sums(_rows_of(table, None), widths)
    return descend(uniforms, _rows_of(table, rows), sums, widths, rows).reshape(shape)
