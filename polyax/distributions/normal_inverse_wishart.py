"""The conjugate prior of a multivariate normal's mean and covariance."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import multigammaln
from jaxtyping import Array, ArrayLike, Float

from polyax.distributions.gamma import draw_gamma
from polyax.distributions.small_matrices import cholesky, solve_lower
from polyax.distributions.special import product
from polyax.distributions.uniform import Key, as_philox


class NormalInverseWishart(NamedTuple):
    """Σ ~ InverseWishart(df, scale_matrix) and μ | Σ ~ Normal(loc, Σ / mean_precision).

    A record that can draw, score and update. It is a pytree, and its fields may have leading batch
    axes. In p dimensions it is proper for df > p − 1, and E Σ = scale_matrix / (df − p − 1).

    Examples
    --------
    >>> prior = NormalInverseWishart(jnp.zeros(2), 1.0, 4.0, jnp.eye(2))
    >>> prior.update(jnp.array([[1.0, 2.0], [2.0, 4.0]])).loc.tolist()
    [1.0, 2.0]
    >>> mean, covariance = prior.sample(jax.random.key(0))
    """

    loc: Float[ArrayLike, "*#batch dim"]
    mean_precision: Float[ArrayLike, "*#batch"]
    df: Float[ArrayLike, "*#batch"]
    scale_matrix: Float[ArrayLike, "*#batch dim dim"]

    def _arrays(self) -> tuple[Array, ...]:
        return tuple(jnp.asarray(field, float) for field in self)

    def validate(self) -> None:
        """Raise a ValueError unless this is a proper distribution. The fields must be concrete."""
        loc, mean_precision, df, scale = (np.asarray(field, float) for field in self)
        if loc.ndim == 0 or scale.shape[-2:] != 2 * loc.shape[-1:]:
            raise ValueError(
                f"loc must be a vector and scale_matrix a square matrix of its size, "
                f"but their shapes are {loc.shape} and {scale.shape}"
            )
        if not all(np.isfinite(field).all() for field in (loc, mean_precision, df, scale)):
            raise ValueError("loc, mean_precision, df and scale_matrix must be finite")
        if (mean_precision <= 0).any():
            raise ValueError(f"mean_precision must be positive, not {mean_precision}")
        if (df <= loc.shape[-1] - 1).any():
            raise ValueError(f"df must exceed {loc.shape[-1] - 1}, the dimension less 1, not {df}")
        if not np.allclose(scale, scale.mT) or (np.linalg.eigvalsh(scale) <= 0).any():
            raise ValueError("scale_matrix must be symmetric and positive definite")

    def sample_factor(
        self, key: Key, sample_shape: tuple[int, ...] = ()
    ) -> tuple[Float[Array, "... dim"], Float[Array, "... dim dim"]]:
        """Draw μ and the lower Cholesky factor of Σ, by Bartlett's decomposition."""
        loc, mean_precision, df, scale = self._arrays()
        dim = scale.shape[-1]
        batch = jnp.broadcast_shapes(
            loc.shape[:-1], mean_precision.shape, df.shape, scale.shape[:-2]
        )
        shape = (*sample_shape, *batch, dim)
        diagonal_key, normal_key = jax.random.split(as_philox(key))
        # With degrees of freedom rising along the diagonal, AᵀA is Wishart(df, I).
        halves = jnp.broadcast_to((df[..., None] - jnp.arange(dim)[::-1]) / 2, shape)
        diagonal = jnp.sqrt(2 * draw_gamma(diagonal_key, halves))
        normal = jax.random.normal(normal_key, (*shape, dim))
        bartlett = jnp.tril(normal, -1) + diagonal[..., None] * jnp.eye(dim)
        root = jnp.broadcast_to(cholesky(scale), bartlett.shape)
        factor = solve_lower(bartlett, root.mT, transposed=True).mT
        # Bartlett's matrix left the diagonal of the normals unused.
        noise = jnp.diagonal(normal, axis1=-2, axis2=-1) / jnp.sqrt(mean_precision)[..., None]
        return loc + (factor * noise[..., None, :]).sum(axis=-1), factor

    def sample(
        self, key: Key, sample_shape: tuple[int, ...] = ()
    ) -> tuple[Float[Array, "... dim"], Float[Array, "... dim dim"]]:
        """Draw μ and Σ."""
        mean, factor = self.sample_factor(key, sample_shape)
        return mean, product(factor, factor.mT)

    def log_prob(
        self, mean: Float[ArrayLike, "... dim"], covariance: Float[ArrayLike, "... dim dim"]
    ) -> Float[Array, "..."]:
        """Give the joint log density of μ and Σ."""
        loc, mean_precision, df, scale = self._arrays()
        dim = scale.shape[-1]
        gap = jnp.asarray(mean) - loc
        spread = scale + mean_precision[..., None, None] * gap[..., :, None] * gap[..., None, :]
        return (
            df / 2 * (jnp.linalg.slogdet(scale)[1] - dim * math.log(2))
            - multigammaln(df / 2, dim)
            + dim / 2 * jnp.log(mean_precision / (2 * math.pi))
            - (df + dim + 2) / 2 * jnp.linalg.slogdet(covariance)[1]
            - (jnp.linalg.inv(covariance) * spread).sum(axis=(-2, -1)) / 2
        )

    def update(
        self,
        points: Float[ArrayLike, "*#batch point dim"],
        weights: Float[ArrayLike, "*#batch point"] = 1.0,
        total: Callable[[Array], Array] = lambda sums: sums,
    ) -> Self:
        """Give the posterior after seeing normal points. A weight of 0 leaves a point out.

        If other devices hold more points, ``total`` adds a sum over the devices.
        """
        loc, mean_precision, df, scale = self._arrays()
        points = jnp.asarray(points, float)
        weights = jnp.asarray(weights, float)[..., None] * jnp.ones_like(points[..., :1])
        count = total(weights.sum(axis=(-2, -1)))
        precision = mean_precision + count
        new_loc = (
            loc
            + total((weights * (points - loc[..., None, :])).sum(axis=-2)) / precision[..., None]
        )
        # The scatter about the new mean does not cancel, and needs no mean of zero points.
        centred, gap = points - new_loc[..., None, :], loc - new_loc
        scatter = total(product((weights * centred).mT, centred))
        pull = mean_precision[..., None, None] * gap[..., :, None] * gap[..., None, :]
        return type(self)(new_loc, precision, df + count, scale + scatter + pull)
