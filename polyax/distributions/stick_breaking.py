"""Weights made by breaking a stick: π_h = v_h Π_{l<h} (1 − v_l), with the last taking the rest."""

from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float
from numpyro.distributions import Distribution, biject_to, constraints
from numpyro.distributions.transforms import Transform
from numpyro.distributions.util import promote_shapes, validate_sample

from polyax.distributions.gamma import draw_log_gamma
from polyax.distributions.special import log_beta, softplus
from polyax.distributions.uniform import Key

Weights = Float[Array, "... atom"]
PerStick = Float[Array, "... stick"]


def _floored(weights: Weights) -> Weights:
    """Keep a weight that underflows large enough for its logarithm to have a finite slope."""
    return jnp.maximum(weights, float(jnp.finfo(jnp.result_type(float)).tiny) ** 0.75)


def _extend(x: Array, before: int, after: int) -> Array:
    return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, after)])


class Sticks(NamedTuple):
    """log v and log(1 − v). Either of v and 1 − v may round to 1, so both are carried."""

    taken: PerStick
    left: PerStick

    @classmethod
    def from_log_odds(cls, odds: PerStick) -> "Sticks":
        return cls(-softplus(-odds), -softplus(odds))

    @property
    def log_weights(self) -> Weights:
        return _extend(self.taken, 0, 1) + _extend(jnp.cumsum(self.left, axis=-1), 1, 0)

    @property
    def weights(self) -> Weights:
        return _floored(jax.nn.softmax(self.log_weights))


def draw_sticks(key: Key, concentration1: PerStick, concentration0: PerStick) -> Sticks:
    """Draw v ~ Beta(concentration1, concentration0), in logs."""
    logs = draw_log_gamma(key, jnp.stack(jnp.broadcast_arrays(concentration1, concentration0)))
    return Sticks.from_log_odds(logs[0] - logs[1])


def _remaining(weights: Weights) -> Weights:
    return lax.cumsum(weights, axis=weights.ndim - 1, reverse=True)


def _in_logs(weights: Weights) -> tuple[Weights, Weights]:
    return jnp.log(_floored(weights)), jnp.log(_remaining(_floored(weights)))


def _log_kernel(
    log_weights: Weights, remaining: Weights, a: PerStick, b: PerStick
) -> Float[Array, "..."]:
    """Give the log density but for its constant. ``remaining`` sums each weight and those after."""
    before = remaining[..., :-1]
    taken, left = log_weights[..., :-1] - before, remaining[..., 1:] - before
    return ((a - 1) * taken + (b - 1) * left - before).sum(axis=-1)


class _StickSimplex(constraints.Constraint):
    """The simplex, with the shapes of the sticks for `_FromLogHazards`."""

    event_dim = 1

    def __init__(self, a: PerStick, b: PerStick) -> None:
        self.a, self.b = a, b

    def __call__(self, x: Weights) -> Bool[Array, "..."]:
        return (x >= 0).all(axis=-1) & (abs(x.sum(axis=-1) - 1) < 1e-5)

    def feasible_like(self, prototype: Weights) -> Weights:
        return constraints.simplex.feasible_like(prototype)

    def tree_flatten(self) -> tuple:
        return (self.a, self.b), (("a", "b"), {})


@biject_to.register(_StickSimplex)
class _FromLogHazards(Transform):
    """From u = log(−log(1 − v)) to weights. Under a Dirichlet process u has unit scale at any α.

    Samplers add the Jacobian to the density of the weights, which cannot be computed once they
    underflow. So the Jacobian is given as the density of u less that of the weights: the same
    number where nothing underflows, and the right sum everywhere.
    """

    domain = constraints.real_vector

    def __init__(self, simplex: _StickSimplex) -> None:
        self.simplex = simplex

    @property
    def codomain(self) -> _StickSimplex:
        return self.simplex

    @staticmethod
    def _sticks(u: PerStick) -> Sticks:
        safe = jnp.maximum(u, -40)
        return Sticks(jnp.log(-jnp.expm1(-jnp.exp(safe))) + (u - safe), -jnp.exp(u))

    def __call__(self, u: PerStick) -> Weights:
        return self._sticks(u).weights

    def _inverse(self, weights: Weights) -> PerStick:
        weights = _floored(weights)
        return jnp.log(jnp.log1p(weights[..., :-1] / _remaining(weights)[..., 1:]))

    def log_abs_det_jacobian(
        self, u: PerStick, weights: Weights, intermediates: Any = None
    ) -> Float[Array, "..."]:
        (taken, left), a, b = self._sticks(u), self.simplex.a, self.simplex.b
        of_u = ((a - 1) * taken + b * left + u).sum(axis=-1)
        return of_u - _log_kernel(*_in_logs(weights), a, b)

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-1], shape[-1] + 1)

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-1], shape[-1] - 1)

    def tree_flatten(self) -> tuple:
        return (self.simplex,), (("simplex",), {})


class _StickWeights(Distribution):
    """What follows from independent sticks v_h ~ Beta(concentration1_h, concentration0_h)."""

    concentration1: PerStick
    concentration0: PerStick

    @constraints.dependent_property(is_discrete=False, event_dim=1)
    def support(self) -> constraints.Constraint:
        return _StickSimplex(self.concentration1, self.concentration0)

    def _shapes(self, sample_shape: tuple[int, ...] = ()) -> tuple[PerStick, PerStick]:
        shape = (*sample_shape, *self.batch_shape, self.event_shape[0] - 1)
        return (
            jnp.broadcast_to(self.concentration1, shape),
            jnp.broadcast_to(self.concentration0, shape),
        )

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Weights:
        return draw_sticks(key, *self._shapes(sample_shape)).weights

    def sample_log_weights(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Weights:
        """Draw the logarithms of the weights, which cannot underflow."""
        return draw_sticks(key, *self._shapes(sample_shape)).log_weights

    @validate_sample
    def log_prob(self, value: Float[ArrayLike, "... atom"]) -> Float[Array, "..."]:
        return self._log_density(*_in_logs(jnp.asarray(value, float)))

    def log_prob_from_logs(self, log_weights: Weights) -> Float[Array, "..."]:
        """Give `log_prob` of ``exp(log_weights)``, even where those would underflow."""
        remaining = lax.cumlogsumexp(log_weights, axis=log_weights.ndim - 1, reverse=True)
        return self._log_density(log_weights, remaining)

    def _log_density(self, log_weights: Weights, remaining: Weights) -> Float[Array, "..."]:
        a, b = self._shapes()
        return _log_kernel(log_weights, remaining, a, b) - log_beta(a, b).sum(axis=-1)

    @property
    def _log_mean(self) -> Weights:
        a, b = self._shapes()
        return Sticks(-jnp.log1p(b / a), -jnp.log1p(a / b)).log_weights

    @property
    def mean(self) -> Weights:
        return jnp.exp(self._log_mean)

    @property
    def variance(self) -> Weights:
        # E π² / (E π)² is a product of terms that are each a little over 1.
        a, b = self._shapes()
        excess = Sticks(jnp.log1p(b / a / (a + b + 1)), jnp.log1p(a / b / (a + b + 1))).log_weights
        return jnp.exp(2 * self._log_mean + excess) * -jnp.expm1(-excess)

    def posterior(self, counts: Float[ArrayLike, "... atom"]) -> "GeneralizedDirichlet":
        """Give the law of the weights after seeing how many draws fell on each atom."""
        counts = jnp.asarray(counts)
        a, b = self._shapes()
        return GeneralizedDirichlet(a + counts[..., :-1], b + _remaining(counts)[..., 1:])


class GeneralizedDirichlet(_StickWeights):
    """K weights from K − 1 independent beta sticks (Connor and Mosimann 1969).

    It is Dirichlet(a) when ``concentration1`` is a_h and ``concentration0`` is Σ_{l>h} a_l.

    Examples
    --------
    >>> GeneralizedDirichlet(jnp.array([2.0, 1.0]), jnp.array([2.0, 1.0])).mean.round(4).tolist()
    [0.5, 0.25, 0.25]
    """

    arg_constraints: ClassVar = {
        "concentration1": constraints.independent(constraints.positive, 1),
        "concentration0": constraints.independent(constraints.positive, 1),
    }
    reparametrized_params: ClassVar = ["concentration1", "concentration0"]

    def __init__(
        self,
        concentration1: Float[ArrayLike, "*#batch stick"],
        concentration0: Float[ArrayLike, "*#batch stick"],
        *,
        validate_args: bool | None = None,
    ) -> None:
        a, b = jnp.broadcast_arrays(
            *(jnp.asarray(x, float) for x in (concentration1, concentration0))
        )
        if a.ndim == 0:
            raise ValueError("concentration1 and concentration0 need an axis of sticks")
        self.concentration1, self.concentration0 = a, b
        super().__init__(a.shape[:-1], (a.shape[-1] + 1,), validate_args=validate_args)

    @classmethod
    def from_dirichlet(cls, concentration: Float[ArrayLike, "*batch atom"]) -> Self:
        """Give a Dirichlet that stays exact under NUTS when its smallest weights underflow."""
        a = jnp.asarray(concentration, float)
        return cls(a[..., :-1], _remaining(a)[..., 1:])


def check_discount(concentration: ArrayLike, discount: ArrayLike) -> None:
    """Refuse parameters outside those of a Pitman-Yor process. Traced values pass."""
    if isinstance(concentration, jax.core.Tracer) or isinstance(discount, jax.core.Tracer):
        return
    alpha, d = np.asarray(concentration), np.asarray(discount)
    if not ((d >= 0) & (d < 1)).all():
        raise ValueError(f"discount must be at least 0 and less than 1, not {d}")
    if not ((alpha + d > 0) & (alpha < np.inf)).all():
        raise ValueError(f"concentration must be finite and exceed -discount, not {alpha}")


class StickBreaking(_StickWeights):
    """The first weights of a Dirichlet process (Sethuraman 1994), or of a Pitman-Yor process.

    v_h ~ Beta(1 − discount, concentration + h discount), for h from 1 to ``truncation`` − 1.
    Weights that would underflow are held at 4e-29 (2e-231 in float64). NUTS is exact all the same,
    and `sample_log_weights` and `log_prob_from_logs` have no floor.

    Examples
    --------
    >>> StickBreaking(1.0, truncation=4).mean.round(4).tolist()
    [0.5, 0.25, 0.125, 0.125]
    """

    arg_constraints: ClassVar = {
        "concentration": constraints.greater_than(-1.0),
        "discount": constraints.unit_interval,
    }
    reparametrized_params: ClassVar = ["concentration", "discount"]

    def __init__(
        self,
        concentration: Float[ArrayLike, "*#batch"],
        truncation: int,
        discount: Float[ArrayLike, "*#batch"] = 0.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(truncation, int | np.integer) or truncation < 1:
            raise ValueError(f"truncation must be a whole number of at least 1, not {truncation!r}")
        check_discount(concentration, discount)
        alpha, d = jnp.asarray(concentration, float), jnp.asarray(discount, float)
        self.concentration, self.discount = promote_shapes(alpha, d)
        batch_shape = lax.broadcast_shapes(alpha.shape, d.shape)
        super().__init__(batch_shape, (int(truncation),), validate_args=validate_args)

    @property
    def truncation(self) -> int:
        return self.event_shape[0]

    @property
    def concentration1(self) -> PerStick:  # type: ignore[override]
        return 1 - self.discount[..., None]

    @property
    def concentration0(self) -> PerStick:  # type: ignore[override]
        steps = jnp.arange(1, self.truncation)
        return self.concentration[..., None] + self.discount[..., None] * steps
