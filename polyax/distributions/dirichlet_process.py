"""The truncated Dirichlet process: a random discrete distribution."""

from dataclasses import dataclass, field
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.special import logsumexp
from jaxtyping import Array, ArrayLike, Float, Shaped
from numpyro.distributions import Distribution, constraints

from polyax.distributions.stick_breaking import StickBreaking, check_discount
from polyax.distributions.uniform import Key


class DiscreteMeasure(Distribution):
    """The distribution that puts each weight on its atom."""

    arg_constraints: ClassVar = {"weights": constraints.independent(constraints.nonnegative, 1)}
    pytree_data_fields = ("weights", "atoms")

    def __init__(
        self,
        weights: Float[ArrayLike, "*batch atom"],
        atoms: Shaped[ArrayLike, "*batch_atom_event"],
        *,
        validate_args: bool | None = None,
    ) -> None:
        self.weights, self.atoms = jnp.asarray(weights, float), jnp.asarray(atoms)
        shape = self.weights.shape
        if not shape or self.atoms.shape[: len(shape)] != shape:
            raise ValueError(f"atoms of shape {self.atoms.shape} do not suit weights {shape}")
        super().__init__(shape[:-1], self.atoms.shape[len(shape) :], validate_args=validate_args)

    @constraints.dependent_property(is_discrete=True)
    def support(self) -> constraints.Constraint:
        return constraints.independent(constraints.real, self.event_dim)

    @property
    def _atom_axis(self) -> int:
        return -1 - self.event_dim

    def _average(self, values: Array) -> Array:
        weights = self.weights.reshape(self.weights.shape + (1,) * self.event_dim)
        return (weights * values).sum(axis=self._atom_axis)

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        shape = (*sample_shape, *self.batch_shape)
        picks = jax.random.categorical(key, jnp.log(self.weights), shape=shape)
        picks = picks.reshape(shape + (1,) * (1 + self.event_dim))
        atoms = self.atoms.reshape((1,) * len(sample_shape) + self.atoms.shape)
        return jnp.take_along_axis(atoms, picks, self._atom_axis).squeeze(self._atom_axis)

    def log_prob(self, value: ArrayLike) -> Float[Array, "..."]:
        same = jnp.expand_dims(value, self._atom_axis) == self.atoms
        return logsumexp(jnp.log(self.weights), -1, same.all(range(-self.event_dim, 0)))

    def cdf(self, value: ArrayLike) -> Float[Array, "..."]:
        """For atoms that are vectors, give each coordinate's own CDF."""
        return self._average(self.atoms <= jnp.expand_dims(value, self._atom_axis))

    @property
    def mean(self) -> Array:
        return self._average(self.atoms)

    @property
    def variance(self) -> Array:
        return self._average((self.atoms - jnp.expand_dims(self.mean, self._atom_axis)) ** 2)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DirichletProcess:
    """Σ_h π_h δ(θ_h), with π ~ `StickBreaking` and each θ_h drawn from ``base``.

    It is a record and a pytree, not a NumPyro distribution, since a draw is a `DiscreteMeasure`.
    Any batch axes of ``base`` become axes of each atom.

    Examples
    --------
    >>> process = DirichletProcess(2.0, numpyro.distributions.Normal(), truncation=50)
    >>> measure = process.sample(jax.random.key(0))
    >>> measure.sample(jax.random.key(1), (10,)).shape
    (10,)
    """

    concentration: Float[ArrayLike, ""]
    base: Distribution
    truncation: int = field(metadata={"static": True})
    discount: Float[ArrayLike, ""] = 0.0

    def _parts(self) -> tuple[StickBreaking, Distribution]:
        sticks = StickBreaking(self.concentration, self.truncation, self.discount)
        if sticks.batch_shape:
            raise ValueError("concentration and discount must be single numbers; use jax.vmap")
        return sticks, self.base.to_event().expand([self.truncation]).to_event()

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> DiscreteMeasure:
        parts = zip(self._parts(), jax.random.split(key), strict=True)
        return DiscreteMeasure(*(law.sample(key, sample_shape) for law, key in parts))

    def log_prob(self, measure: DiscreteMeasure) -> Float[Array, "..."]:
        """Give the joint log density of the weights and the atoms."""
        sticks, atoms = self._parts()
        return sticks.log_prob(measure.weights) + atoms.log_prob(measure.atoms)

    def declare(self, name: str) -> DiscreteMeasure:
        """Inside a NumPyro model, make the sites ``{name}_weights`` and ``{name}_atoms``."""
        sticks, atoms = self._parts()
        return DiscreteMeasure(
            numpyro.sample(f"{name}_weights", sticks), numpyro.sample(f"{name}_atoms", atoms)
        )


def truncation_bound(
    concentration: Float[ArrayLike, "*#batch"],
    truncation: int,
    num_items: int,
    discount: Float[ArrayLike, "*#batch"] = 0.0,
) -> Float[np.ndarray, "*batch"]:
    """Bound the total variation between so many draws from the full and the truncated process.

    It is the expected number of draws on the last atom, or 1 (Ishwaran and James 2001).

    Examples
    --------
    >>> truncation_bound(1.0, truncation=20, num_items=1000).round(4).item()
    0.0019
    """
    check_discount(concentration, discount)
    if truncation < 1 or num_items < 0:
        raise ValueError("truncation must be at least 1, and num_items at least 0")
    alpha, d = (np.asarray(x, float)[..., None] for x in (concentration, discount))
    left = -np.log1p((1 - d) / (alpha + d * np.arange(1, truncation))).sum(axis=-1)
    return np.minimum(num_items * np.exp(left), 1)
