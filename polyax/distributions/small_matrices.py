"""Factorisations of many small matrices, for which a LAPACK call each costs more than the sums."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

Matrices = Float[Array, "*batch dim dim"]

_LARGEST_UNROLLED, _LARGEST_LOOPED = 4, 16


def _suits_a_loop(matrices: Matrices) -> bool:
    size = matrices.shape[-1]
    return size <= _LARGEST_LOOPED and matrices.ndim == 3 and len(matrices) >= 2 * size


def cholesky(matrices: Matrices) -> Matrices:
    """Give the lower factors."""
    size, columns = matrices.shape[-1], []
    if size > _LARGEST_UNROLLED:
        return (
            _cholesky_by_loop(matrices)
            if _suits_a_loop(matrices)
            else jnp.linalg.cholesky(matrices)
        )
    for j in range(size):
        column = matrices[..., j] * lax.rsqrt(matrices[..., j, j, None]) * (np.arange(size) >= j)
        matrices = matrices - column[..., None] * column[..., None, :]
        columns.append(column)
    return jnp.stack(columns, axis=-1)


def _cholesky_by_loop(matrices: Float[Array, "batch dim dim"]) -> Matrices:
    """The batch goes last, where it makes vector code."""
    places = jnp.arange(matrices.shape[-1])[:, None]

    def eliminate(rest: Array, j: Array) -> tuple[Array, Array]:
        column = jnp.where(places >= j, rest[j] / jnp.sqrt(rest[j, j]), 0)
        return rest - column * column[:, None], column

    return lax.scan(eliminate, matrices.T, places[:, 0])[1].T


def solve_lower(
    factors: Matrices, right: Float[Array, "*batch dim column"], transposed: bool = False
) -> Float[Array, "*batch dim column"]:
    """Solve L x = b, or Lᵀ x = b."""
    size, rows = factors.shape[-1], {}
    if size > _LARGEST_UNROLLED:
        return solve_triangular(factors, right, lower=True, trans=int(transposed))
    factors = factors.mT if transposed else factors
    for j in reversed(range(size)) if transposed else range(size):
        rows[j] = right[..., j, :] / factors[..., j, j, None]
        right = right - factors[..., j, None] * rows[j][..., None, :]
    return jnp.stack([rows[j] for j in range(size)], axis=-2)
