"""Regressions on smooth functions: sums of basis functions, and Gaussian processes."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, Float
from numpyro import distributions as dist

from polyax.data.cells import other_rows
from polyax.data.formula import MAX_TERMS
from polyax.data.regression_table import RegressionTable
from polyax.distributions.special import product
from polyax.models.regression import CoefficientPrior, Regression
from polyax.priors.hyperparameters import (
    Hyperparameter,
    check_concentration,
    check_single,
    check_whole,
    declare,
    is_learnt,
)
from polyax.priors.names import check_names
from polyax.priors.record import prior

Inputs = Float[np.ndarray, "row input"]

# A Gaussian process is exact by default up to the first number of rows, and never past the second.
EXACT_ROWS, MAX_EXACT_ROWS = 250, 5000
# This share of the amplitude joins its noise, so that noiseless data can be factorised.
NOISE_FLOOR = 1e-5


@dataclass(frozen=True, eq=False, repr=False)
class Smooth(Regression):
    """y = xᵀβ + f(inputs) + N(0, noise²). x is the intercept and indicators; the rest are inputs.

    Parameters
    ----------
    noise, amplitude
        Standard deviations, in the response's units. By default they are learnt, under half-normals
        with the response's standard deviation, and with twice that, or five times for a basis.
    """

    noise: Hyperparameter | None = prior()
    amplitude: Hyperparameter | None = prior()

    _amplitudes: ClassVar[float] = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_single("noise", self.noise)

    def linear_terms(self, table: RegressionTable) -> np.ndarray:
        return np.flatnonzero(table.design.is_indicator)

    def ranges(self, table: RegressionTable) -> tuple[np.ndarray, np.ndarray]:
        """Give the middle of each fitted input, and half of its range."""
        design, smooth = table.design, ~table.design.is_indicator
        if not smooth.any():
            raise ValueError(f"{self.formula!r} needs a term with more values than 0 and 1")
        low, high = (
            f(design.matrix, axis=0) * design.scale + design.centre for f in (np.min, np.max)
        )
        return (low + high)[smooth] / 2, (high - low)[smooth] / 2

    def inputs(self, table: RegressionTable, rows: Float[np.ndarray, "row term"]) -> Inputs:
        """Give the inputs of standardised rows, such that the fitted ones run from −1 to 1."""
        (middle, half), design = self.ranges(table), table.design
        return ((rows * design.scale + design.centre)[:, ~design.is_indicator] - middle) / half

    @abstractmethod
    def features(self, inputs: Inputs) -> Float[np.ndarray, "row basis"] | None:
        """Give the basis functions, or None for an exact Gaussian process."""

    @abstractmethod
    def weight_scales(self, values: dict[str, Array]) -> Float[Array, " basis"]:
        """Give each weight's prior standard deviation, from standardised hyperparameters."""

    def hyperparameter_units(self, table: RegressionTable) -> dict[str, np.ndarray]:
        """Give what divides each value of each hyperparameter to standardise it."""
        return dict.fromkeys(["noise", "amplitude"], np.full(1, self.units(table).scale))

    def _default_priors(self, units: dict[str, Any]) -> dict[str, Any]:
        return {
            "noise": dist.HalfNormal(units["noise"][0]),
            "amplitude": dist.HalfNormal(self._amplitudes * units["amplitude"][0]),
        }

    def hyperparameters(self, units: dict[str, Any]) -> dict[str, Any]:
        """Give each hyperparameter or its prior. A learnt one has a value for each of its units."""
        laws = {
            name: law if getattr(self, name) is None else getattr(self, name)
            for name, law in self._default_priors(units).items()
        }
        return {
            name: x.expand(units[name].shape) if is_learnt(x) else x for name, x in laws.items()
        }

    def resolve(self, data: Any) -> Self:
        table = self.read(data)
        units, _ = self.hyperparameter_units(table), self.ranges(table)
        for name, unit in units.items():
            check_concentration(name, getattr(self, name), len(unit))
        defaults = self._default_priors(units).items()
        return (
            super()
            .resolve(table)
            ._with(**{name: x for name, x in defaults if getattr(self, name) is None})
        )

    def arguments(self, data: Any) -> dict[str, Any]:
        table = self.read(data)
        inputs = self.inputs(table, table.design.matrix)
        return super().arguments(table) | {
            "inputs": inputs,
            "features": self.resolve(table).features(inputs),
            "units": self.hyperparameter_units(table),
        }

    def program(
        self,
        design: Float[Array, "row term"],
        coefficient_prior: CoefficientPrior,
        inputs: Inputs,
        features: Float[Array, "row basis"] | None,
        units: dict[str, Array],
        y: Any = None,
    ) -> None:
        """The resolved model in NumPyro, with the response standardised.

        Without ``y`` it simulates.
        """
        values = {
            name: declare(name, x, len(units[name])) / units[name]
            for name, x in self.hyperparameters(units).items()
        }
        mean = product(design, coefficient_prior.declare())
        if features is None:
            numpyro.sample("y", dist.MultivariateNormal(mean, covariance(inputs, values)), obs=y)
        else:
            scores = numpyro.sample("scores", dist.Normal().expand(features.shape[1:]).to_event())
            mean += product(
                features, numpyro.deterministic("weights", scores * self.weight_scales(values))
            )
            numpyro.sample("y", dist.Normal(mean, values["noise"]).to_event(), obs=y)

    def in_data_units(self, table: RegressionTable, draws: dict[str, Any]) -> dict[str, Any]:
        scale = self.units(table).scale
        weights = {"weights": scale * draws["weights"]} if "weights" in draws else {}
        return super().in_data_units(table, draws) | weights


def kernel(first: Any, second: Any, values: dict[str, Any]) -> Float[Any, "first second"]:
    """Give the squared-exponential covariances of two sets of inputs, in NumPy or in JAX."""
    lengths = values["length_scale"]
    squares = sum(((first[:, None, i] - second[:, i]) / x) ** 2 for i, x in enumerate(lengths))
    return values["amplitude"] ** 2 * lengths.__array_namespace__().exp(-squares / 2)


def covariance(inputs: Any, values: dict[str, Any]) -> Float[Any, "row row"]:
    """Give the covariance of the responses at some inputs."""
    noise = values["noise"] ** 2 + (NOISE_FLOOR * values["amplitude"]) ** 2
    return kernel(inputs, inputs, values) + noise * np.eye(len(inputs))


@dataclass(frozen=True, eq=False, repr=False)
class BasisRegression(Smooth):
    """f adds up a weighted basis in each input. Each input has its own learnt ``amplitude``.

    Parameters
    ----------
    basis
        ``"spline"``: evenly spaced cubic B-splines, whose coefficients take a random walk that
        drifts by about the amplitude over the range. ``"gaussian"``: bumps exp(−(x − x_h)² / ℓ²) on
        a grid, with independent weights of that standard deviation, and ℓ of 1.5 grid steps.
    num_basis
        The number of functions for each input. Beyond the fitted range, f stays level.

    The other parameters are those of `Regression` and `Smooth`.
    """

    basis: Literal["spline", "gaussian"] = field(default="spline", kw_only=True)
    num_basis: int = field(default=24, kw_only=True)

    _amplitudes: ClassVar[float] = 5.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_names([self.basis], ["spline", "gaussian"], "basis")
        check_whole("num_basis", self.num_basis, 4)

    def hyperparameter_units(self, table: RegressionTable) -> dict[str, np.ndarray]:
        units, count = super().hyperparameter_units(table), len(self.ranges(table)[0])
        if count * self.num_basis > MAX_TERMS:
            raise ValueError(f"num_basis times inputs may be at most {MAX_TERMS:,}")
        return units | {"amplitude": units["amplitude"].repeat(count)}

    def features(self, inputs: Inputs) -> Float[np.ndarray, "row basis"]:
        from scipy.interpolate import BSpline

        x, size = inputs.clip(-1, 1), self.num_basis
        if self.basis == "gaussian":
            gaps = (x[..., None] - np.linspace(-1, 1, size)) * (size - 1) / 3
            return np.exp(-(gaps**2)).reshape(len(x), -1)
        # A weight is the step from one coefficient to the next, about the coefficients' mean.
        steps = np.tri(size) - np.tri(size).mean(axis=0)
        knots = np.arange(-3, size + 1) * 2 / (size - 3) - 1
        return BSpline(knots, steps / np.sqrt(size), 3)(x)[..., 1:].reshape(len(x), -1)

    def weight_scales(self, values: dict[str, Array]) -> Float[Array, " basis"]:
        return values["amplitude"].repeat(self.num_basis - (self.basis == "spline"))


@dataclass(frozen=True, eq=False, repr=False)
class GPRegression(Smooth):
    """f is a Gaussian process with the kernel amplitude² exp(−Σ (x − x′)² / 2 length_scale²).

    Parameters
    ----------
    length_scale
        One for each input, in its own units. By default each is learnt, under a log-normal with a
        median of a quarter of the input's range and a scale of 1.
    exact
        By default it is exact up to 250 rows, or with over three inputs. Otherwise f is NumPyro's
        Hilbert-space approximation (Solin and Särkkä 2020), whose cost hardly grows with the rows.
    num_basis
        That approximation's first number of sines for each input. It grows until they resolve the
        length scales.

    The other parameters are those of `Regression` and `Smooth`.

    Examples
    --------
    >>> GPRegression("y ~ x").resolve({"x": np.arange(300.0), "y": np.arange(300) % 7}).num_basis
    48
    """

    length_scale: Hyperparameter | None = prior()
    exact: bool | None = field(default=None, kw_only=True)
    num_basis: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_single("amplitude", self.amplitude)
        if self.num_basis is not None:
            check_whole("num_basis", self.num_basis, 2)
            if self.exact:
                raise ValueError("an exact Gaussian process has no num_basis")

    def hyperparameter_units(self, table: RegressionTable) -> dict[str, np.ndarray]:
        return super().hyperparameter_units(table) | {"length_scale": self.ranges(table)[1]}

    def _default_priors(self, units: dict[str, Any]) -> dict[str, Any]:
        half = units["length_scale"]
        length = dist.LogNormal(half.__array_namespace__().log(half / 2), 1.0)
        return super()._default_priors(units) | {"length_scale": length}

    def resolve(self, data: Any) -> Self:
        table = self.read(data)
        model, count = super().resolve(table), len(self.ranges(table)[0])
        exact = self.num_basis is None and (len(table) <= EXACT_ROWS or count > 3)
        if exact if self.exact is None else self.exact:
            if len(table) > MAX_EXACT_ROWS:
                raise ValueError(
                    f"an exact Gaussian process suits at most {MAX_EXACT_ROWS:,} rows. Use "
                    "exact=False with up to three inputs, or BasisRegression"
                )
            return model._with(exact=True)
        size = self.num_basis or {1: 48, 2: 12}.get(count, 6)
        if size**count > MAX_TERMS:
            raise ValueError(
                f"{size} sines in each of {count} inputs pass the limit of {MAX_TERMS:,} in all"
            )
        return model._with(exact=False, num_basis=size)

    @staticmethod
    def boundary(num_inputs: int) -> float:
        """Where the sines vanish, in halves of the fitted range from its middle."""
        return 2.0 if num_inputs == 1 else 1.6

    def inputs(self, table: RegressionTable, rows: Float[np.ndarray, "row term"]) -> Inputs:
        inputs = super().inputs(table, rows)
        far = np.flatnonzero((abs(inputs) > (1 + self.boundary(inputs.shape[1])) / 2).any(axis=1))
        if len(far) and not self.exact:
            raise ValueError(
                f"row {far[0]} lies too far outside the fitted range for the low-rank process"
                f"{other_rows(far)}. Fit with exact=True"
            )
        return inputs

    def features(self, inputs: Inputs) -> Float[np.ndarray, "row basis"] | None:
        from numpyro.contrib.hsgp.laplacian import eigenfunctions

        if self.exact:
            return None
        edge = self.boundary(inputs.shape[1])
        with jax.enable_x64(True):
            return np.asarray(
                jax.jit(eigenfunctions, static_argnums=(1, 2))(inputs, edge, self.num_basis)
            )

    def weight_scales(self, values: dict[str, Array]) -> Float[Array, " basis"]:
        from numpyro.contrib.hsgp.spectral_densities import (
            diag_spectral_density_squared_exponential,
        )

        lengths = values["length_scale"]
        density = diag_spectral_density_squared_exponential(
            1.0, lengths, self.boundary(len(lengths)), self.num_basis, len(lengths)
        )
        return values["amplitude"] * jnp.sqrt(density + 1e-30)
