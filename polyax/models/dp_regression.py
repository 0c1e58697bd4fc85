"""What regressions with a Dirichlet process in them share."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpyro
from jaxtyping import Array, Float
from numpyro import distributions as dist

from polyax.distributions import StickBreaking
from polyax.models.mixtures import DPMixture
from polyax.models.regression import Regression
from polyax.priors.hyperparameters import (
    Hyperparameter,
    declare,
)
from polyax.priors.record import prior


@dataclass(frozen=True, eq=False, repr=False)
class DPRegression(Regression):
    """A regression with a Dirichlet process in it.

    Parameters
    ----------
    concentration
        α. By default it is learnt, under Gamma(2, 2).
    truncation
        The first number of atoms to try. It doubles until it does not bind.
    """

    concentration: Hyperparameter | None = prior()
    truncation: int = field(default=48, kw_only=True)

    fixed_size: ClassVar[None] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        DPMixture(concentration=self.concentration, truncation=self.truncation)

    @property
    def depth(self) -> int:
        return self.truncation

    num_atoms = depth

    def _defaults(self) -> dict[str, Any]:
        return {"concentration": dist.Gamma(2.0, 2.0)}

    def _declare_weights(self) -> Float[Array, " atom"]:
        alpha = declare("concentration", self._with_defaults().concentration, 1)[0]
        return numpyro.sample("weights", StickBreaking(alpha, self.truncation))
