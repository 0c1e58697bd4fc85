"""A response whose whole distribution changes with covariates."""

from dataclasses import dataclass, field
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, Float
from numpyro import distributions as dist

from polyax.components import Linear
from polyax.data.formula import Design, parse
from polyax.distributions.special import product
from polyax.distributions.stick_breaking import Sticks
from polyax.models.mixtures import Mixture, declare_rows
from polyax.priors.hyperparameters import Hyperparameter, check_single, declare
from polyax.priors.record import prior

_OF_FAMILY = "variance", "precision", "centre", "scale"


@dataclass(frozen=True, eq=False, repr=False)
class DensityRegression(Mixture):
    """A Dirichlet-process mixture of normal linear regressions, whose weights may vary too.

    Parameters
    ----------
    formula
        The regression within each cluster, such as ``"weeks ~ dose"``.
    weights
        A formula such as ``"~ dose"`` makes each stick a logistic regression on it (Rigon and
        Durante 2021), so that clusters can come and go with the covariates.
    concentration
        α, for weights that do not vary. By default it is learnt, under Gamma(2, 2).
    weight_scale
        For weights that vary, the prior standard deviation of the sticks' standardised
        coefficients. By default it is learnt, under LogNormal(1, 1).
    variance, precision, centre, scale
        Those of `polyax.components.Linear`. By default the first two are learnt, under
        LogNormal(−2, 1.5) and LogNormal(−3.5, 2).

    Examples
    --------
    >>> DensityRegression("accel ~ times", weights="~ times").family.formula
    'accel ~ times'
    """

    formula: str  # type: ignore[misc]  # The fields before it are keyword-only.
    columns: None = field(default=None, init=False)
    labels: None = field(default=None, init=False)
    weights: str | None = field(default=None, kw_only=True)
    weight_scale: Hyperparameter | None = prior()
    variance: Hyperparameter | None = prior()
    precision: Hyperparameter | None = prior()
    centre: float | None = prior()
    scale: float | None = prior()
    truncation: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        Linear(self.formula, **{name: getattr(self, name) for name in _OF_FAMILY})
        super().__post_init__()
        check_single("weight_scale", self.weight_scale)
        if self.weights is not None and (
            not isinstance(self.weights, str) or parse(self.weights).responses
        ):
            raise ValueError(f"weights must be a formula such as '~ x', not {self.weights!r}")
        if (self.concentration if self.weights else self.weight_scale) is not None:
            raise ValueError(
                "concentration is for constant weights, and weight_scale for a formula"
            )

    def _defaults(self) -> dict[str, Any]:
        own = {"weight_scale": dist.LogNormal(1.0, 1.0)} if self.weights else super()._defaults()
        return own | {"variance": dist.LogNormal(-2.0, 1.5), "precision": dist.LogNormal(-3.5, 2.0)}

    @property
    def family(self) -> Linear:
        model = self._with_defaults()
        return Linear(self.formula)._with(**{name: getattr(model, name) for name in _OF_FAMILY})

    def _with_family(self, family: Linear) -> Self:
        return self

    def _first_truncation(self, table: Any) -> int:
        return super()._first_truncation(table) + 12 * (table.shape[0] > 1000 and not self.weights)

    def stick_design(self, table: Any) -> Design | None:
        return Design(self.weights, table.covariates) if self.weights else None

    def arguments(self, data: Any) -> dict[str, Any]:
        design = self.stick_design(self.read(data))
        return super().arguments(data) | {"design": design and design.matrix}

    def program(  # type: ignore[override]
        self,
        family: Linear,
        num_atoms: int,
        width: int,
        given: Float[Array, "row term"],
        known: Any,
        num_classes: int = 0,
        design: Float[np.ndarray, "row stick_term"] | None = None,
        y: Any = None,
    ) -> None:
        """The NumPyro model, in standardised units. Without ``y`` it simulates."""
        if design is None:
            return super().program(family, num_atoms, width, given, known, y=y)
        scale = declare("weight_scale", self._with_defaults().weight_scale, 1)[0]
        law = dist.Normal(0, scale).expand([num_atoms - 1, design.shape[1]])
        odds = product(design, numpyro.sample("sticks", law.to_event()).T)
        logs = Sticks.from_log_odds(odds).log_weights
        numpyro.deterministic("weights", jnp.exp(logs).mean(axis=0))
        declare_rows(family, family.declare(num_atoms, width, given), logs.T, given, known, y)
