"""The logistic-normal distribution, and coordinates for log-ratios."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from numpyro.distributions import Distribution, MultivariateNormal, constraints
from numpyro.distributions.util import validate_sample
from scipy.linalg import helmert

from polyax.distributions.uniform import Key


def contrast_basis(size: int) -> Float[np.ndarray, "contrast category"]:
    """Give orthonormal rows that span the vectors summing to 0.

    Logits times its transpose are isometric log-ratios; those times it are centred log-ratios.
    """
    return helmert(size)


class LogisticNormal(Distribution):
    """Proportions ``softmax([η, 0])`` with normal η (Aitchison and Shen 1980).

    The last of the K categories is the reference, so the parameters have K − 1 coordinates. The
    density is that of the first K − 1 proportions, as for NumPyro's ``Dirichlet``. The moments
    have no closed form.

    Parameters
    ----------
    loc
        The mean of η.
    covariance_matrix, precision_matrix, scale_tril
        Exactly one of these, as for NumPyro's ``MultivariateNormal``.

    Examples
    --------
    >>> LogisticNormal(jnp.zeros(2), jnp.eye(2)).sample(jax.random.key(0), (5,)).shape
    (5, 3)
    """

    arg_constraints: ClassVar = {
        "loc": constraints.real_vector,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.simplex
    reparametrized_params: ClassVar = ["loc", "scale_tril"]

    def __init__(
        self,
        loc: Float[ArrayLike, "*#batch ratio"] = 0.0,
        covariance_matrix: Float[ArrayLike, "*#batch ratio ratio"] | None = None,
        precision_matrix: Float[ArrayLike, "*#batch ratio ratio"] | None = None,
        scale_tril: Float[ArrayLike, "*#batch ratio ratio"] | None = None,
        *,
        validate_args: bool | None = None,
    ) -> None:
        matrices = covariance_matrix, precision_matrix, scale_tril
        if sum(matrix is not None for matrix in matrices) != 1:
            raise ValueError("give exactly one of covariance_matrix, precision_matrix, scale_tril")
        normal = MultivariateNormal(
            jnp.asarray(loc, float),
            *(None if matrix is None else jnp.asarray(matrix, float) for matrix in matrices),
            validate_args=validate_args,
        )
        self.loc, self.scale_tril = normal.mean, normal.scale_tril
        event_shape = (normal.event_shape[0] + 1,)
        super().__init__(normal.batch_shape, event_shape, validate_args=validate_args)

    @property
    def log_ratios(self) -> MultivariateNormal:
        """The normal distribution of η."""
        return MultivariateNormal(self.loc, scale_tril=self.scale_tril)

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Float[Array, "... category"]:
        ratios = self.log_ratios.sample(key, sample_shape)
        proportions = jax.nn.softmax(jnp.insert(ratios, ratios.shape[-1], 0, axis=-1))
        # An underflow to 0 would be a draw with no density.
        return jnp.maximum(proportions, jnp.finfo(proportions.dtype).tiny)

    @validate_sample
    def log_prob(self, value: Float[ArrayLike, "... category"]) -> Float[Array, "..."]:
        logs = jnp.log(value)
        return self.log_ratios.log_prob(logs[..., :-1] - logs[..., -1:]) - logs.sum(axis=-1)
