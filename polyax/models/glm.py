"""Regressions for yes-or-no answers, counts and classes."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from jaxtyping import Array, Float, Int
from numpyro import distributions as dist

from polyax.data import as_number_table
from polyax.data.formula import MAX_TERMS
from polyax.data.groups import check_group_column
from polyax.data.levels import number_levels, read_levels
from polyax.data.regression_table import RegressionTable, read_numbers, read_whole_numbers
from polyax.distributions.special import product
from polyax.models.regression import CoefficientPrior, Regression, Units
from polyax.priors.hyperparameters import Hyperparameter, check_single, declare, is_learnt
from polyax.priors.names import check_names
from polyax.priors.record import prior


@dataclass(frozen=True, eq=False, repr=False)
class GLM(Regression):
    """A regression with linear predictors η = Xβ + u[group], where u_j ~ N(0, group_scale²).

    Parameters
    ----------
    group
        A column of groups, each of which gets a random intercept.
    group_scale
        By default it is learnt, under HalfNormal(2.5).

    The other parameters are those of `Regression`.
    """

    group: str | None = field(default=None, kw_only=True)
    group_scale: Hyperparameter | None = prior()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_single("group_scale", self.group_scale)
        if self.group is not None or self.group_scale is not None:
            check_group_column(self.group)

    def _defaults(self) -> dict[str, Any]:
        return {"group_scale": dist.HalfNormal(2.5)} if self.group else {}

    def units(self, table: RegressionTable) -> Units:
        return Units()

    def num_predictors(self, table: RegressionTable) -> int:
        return 1

    def exposures(self, frame: pd.DataFrame) -> Float[np.ndarray, " row"] | None:
        """Give what else each row's law depends on: its trials, or its offset."""
        return None

    @abstractmethod
    def _law(
        self, predictors: Float[Array, "predictor row"], exposures: Any
    ) -> dist.Distribution: ...

    def arguments(self, data: Any) -> dict[str, Any]:
        table = self.read(data)
        return super().arguments(table) | {
            "y": self.observed(table.frame, table),
            "exposures": self.exposures(table.frame),
            "num_predictors": self.num_predictors(table),
            "groups": table.groups and table.groups.codes,
            "num_groups": len(table.groups.names) if table.groups else 0,
        }

    def program(
        self,
        design: Float[Array, "row term"],
        coefficient_prior: CoefficientPrior,
        exposures: Any = None,
        num_predictors: int = 1,
        groups: Int[Array, " row"] | None = None,
        num_groups: int = 0,
        y: Any = None,
    ) -> None:
        """The NumPyro model, on the standardised design. Without ``y`` it simulates."""
        predictors = product(coefficient_prior.declare((num_predictors,)), design.T)
        if groups is not None:
            scale = self._with_defaults().group_scale
            scale = scale.expand([num_predictors]) if is_learnt(scale) else scale  # type: ignore[union-attr]
            scale = declare("group_scale", scale, num_predictors)[:, None]
            law = dist.Normal().expand([num_predictors, num_groups])
            scores = numpyro.sample("group_scores", law.to_event())
            predictors += numpyro.deterministic("intercepts", scale * scores)[:, groups]
        law = self._law(predictors, exposures)
        with numpyro.plate("row", len(design)):
            numpyro.sample("y", law, obs=y)


@dataclass(frozen=True, eq=False, repr=False)
class LogisticRegression(GLM):
    """The log-odds of an event are linear.

    Parameters
    ----------
    event
        The level of the response to predict. By default it is the later of the two: 1, True, the
        second category, or the later text in sorted order.
    trials
        A column of numbers of trials. The response then counts successes.

    The other parameters are those of `GLM`.

    Examples
    --------
    >>> table = pd.DataFrame({"test": ["neg", "pos", "neg"], "age": [30, 50, 40]})
    >>> LogisticRegression("test ~ age").resolve(table)
    LogisticRegression(formula='test ~ age', event='pos')
    """

    event: Any = field(default=None, kw_only=True)
    trials: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.trials, str | None) or None not in (self.trials, self.event):
            raise ValueError("trials must name a column, and a count of successes has no event")

    def levels(self, table: RegressionTable) -> list[Any]:
        """Give the response's other level, and then the event."""
        levels = read_levels(table.frame, self.response)
        if len(levels) == 1 and levels[0] in (0, 1):
            levels = [type(levels[0])(x) for x in (0, 1)]
        if len(levels) != 2:
            raise ValueError(
                f"{self.response!r} needs two levels, not {levels!s:.200}. For counts of "
                "successes give trials, and for more classes use MultinomialRegression"
            )
        check_names([] if self.event is None else [self.event], levels, "event")
        return levels[::-1] if self.event == levels[0] else levels

    def exposures(self, frame: pd.DataFrame) -> Float[np.ndarray, " row"] | None:
        return read_whole_numbers(frame, self.trials) if self.trials else None

    def observed(self, frame: pd.DataFrame, fitted: RegressionTable) -> np.ndarray:
        if self.trials is None:
            return number_levels(frame, self.response, self.levels(fitted))
        counts = read_whole_numbers(frame, self.response)
        as_number_table(frame, [self.response]).require(
            (counts <= self.exposures(frame))[:, None], f"that is more than its {self.trials!r}"
        )
        return counts

    def resolve(self, data: Any) -> Self:
        table = self.read(data)
        model = super().resolve(table)
        return model if self.trials else model._with(event=self.levels(table)[1])

    def _law(self, predictors: Array, exposures: Any) -> dist.Distribution:
        if exposures is None:
            return dist.Bernoulli(logits=predictors[0])
        return dist.Binomial(exposures.astype(int), logits=predictors[0])


@dataclass(frozen=True, eq=False, repr=False)
class NegativeBinomialRegression(GLM):
    """Counts with mean μ = exp(η + offset), and variance μ + dispersion μ².

    Parameters
    ----------
    dispersion
        By default it is learnt, under LogNormal(−1, 2).
    offset, exposure
        A column to add to log μ, and one by which to multiply μ.

    The other parameters are those of `GLM`.
    """

    dispersion: Hyperparameter | None = prior()
    offset: str | None = field(default=None, kw_only=True)
    exposure: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_single("dispersion", self.dispersion)
        if not all(isinstance(x, str | None) for x in (self.offset, self.exposure)):
            raise TypeError("offset and exposure must each name a column of the data")

    def _defaults(self) -> dict[str, Any]:
        return super()._defaults() | {"dispersion": dist.LogNormal(-1.0, 2.0)}

    def observed(self, frame: pd.DataFrame, fitted: RegressionTable) -> np.ndarray:
        return read_whole_numbers(frame, self.response)

    def exposures(self, frame: pd.DataFrame) -> Float[np.ndarray, " row"]:
        offsets = np.zeros(len(frame))
        if self.offset:
            offsets += read_numbers(frame, self.offset)
            as_number_table(frame, [self.offset]).require(
                abs(offsets[:, None]) < 100, "an offset is a logarithm. Give it as the exposure"
            )
        if self.exposure:
            table = as_number_table(frame, [self.exposure])
            table.require(table.values > 0, "an exposure must be positive")
            offsets += np.log(table.values[:, 0])
        return offsets

    def standard_prior(self, table: RegressionTable) -> CoefficientPrior:
        """Centre the default intercept on the overall rate, whatever the units of exposure."""
        law, rows = super().standard_prior(table), table.frame
        if self.coefficient_prior is None:
            law.loc[0] = np.log(
                (self.observed(rows, table).sum() + 1) / np.exp(self.exposures(rows)).sum()
            )
        return law

    def _law(self, predictors: Array, exposures: Any) -> dist.Distribution:
        dispersion = declare("dispersion", self._with_defaults().dispersion, 1)[0]
        return dist.NegativeBinomial2(jnp.exp(predictors[0] + exposures), 1 / dispersion)


@dataclass(frozen=True, eq=False, repr=False)
class MultinomialRegression(GLM):
    """The log-odds of each class against a reference are linear.

    Parameters
    ----------
    reference
        By default it is the commonest class. Each other class has the same ``coefficient_prior``,
        and its own random intercepts.

    The other parameters are those of `GLM`.
    """

    reference: Any = field(default=None, kw_only=True)

    def levels(self, table: RegressionTable) -> list[Any]:
        """Give the reference, and then the other classes in order."""
        levels = read_levels(table.frame, self.response)
        if len(levels) < 2:
            raise ValueError(f"{self.response!r} needs at least two classes, not only {levels}")
        if (count := (len(levels) - 1) * len(table.design.terms)) > MAX_TERMS:
            raise ValueError(f"{count:,} coefficients are too many; the limit is {MAX_TERMS:,}")
        first = self.reference
        if first is None:
            first = levels[np.bincount(number_levels(table.frame, self.response, levels)).argmax()]
        check_names([first], levels, "reference")
        return sorted(levels, key=lambda level: level != first)

    def num_predictors(self, table: RegressionTable) -> int:
        return len(self.levels(table)) - 1

    def observed(self, frame: pd.DataFrame, fitted: RegressionTable) -> np.ndarray:
        return number_levels(frame, self.response, self.levels(fitted))

    def resolve(self, data: Any) -> Self:
        table = self.read(data)
        return super().resolve(table)._with(reference=self.levels(table)[0])

    def _law(self, predictors: Array, exposures: None) -> dist.Distribution:
        return dist.Categorical(logits=jnp.pad(predictors, ((1, 0), (0, 0))).T)
