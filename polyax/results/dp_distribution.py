"""The posterior of one unknown distribution."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, ArrayLike, Float

from polyax.data import NumberTable
from polyax.distributions import DiscreteMeasure
from polyax.inference.chain import Chain
from polyax.inference.dp_distribution import draw_measures
from polyax.inference.sampler import Schedule
from polyax.models import Model
from polyax.priors.hyperparameters import is_learnt
from polyax.results.arrays import check_numbers, label
from polyax.results.diagnostics import summarise
from polyax.results.fit import Fit
from polyax.results.observed import table_from_group, table_to_group

Table = Float[np.ndarray, "draw atom"]


def _moments(weights: Table, atoms: Table) -> Float[np.ndarray, "draw 2"]:
    mean = np.vecdot(weights, atoms)
    return np.c_[mean, np.sqrt(np.vecdot(weights, (atoms - mean[:, None]) ** 2))]


def _cdf(points: np.ndarray, weights: Table, atoms: Table) -> Float[np.ndarray, "draw point"]:
    grid, places = np.unique(points, return_inverse=True)
    bins = np.searchsorted(grid, atoms) + (len(grid) + 1) * np.arange(len(atoms))[:, None]
    masses = np.bincount(bins.ravel(), weights.ravel(), len(atoms) * (len(grid) + 1))
    return masses.reshape(len(atoms), -1).cumsum(axis=1).clip(0, 1)[:, places]


def _quantiles(probs: np.ndarray, weights: Table, atoms: Table) -> Float[np.ndarray, "draw prob"]:
    order = np.argsort(atoms, axis=1, kind="stable")
    sums = np.take_along_axis(weights, order, 1).cumsum(axis=1)
    ranks = np.array([np.searchsorted(x, probs * x[-1]) for x in sums])
    return np.take_along_axis(atoms, np.take_along_axis(order, ranks, 1), 1)


class DistributionFit(Fit):
    """A fitted `polyax.models.DPDistribution`. Each draw is a whole distribution P.

    The posterior holds P's ``mean`` and ``sd``. The methods give draws of other functions of the
    same P.
    """

    @classmethod
    def groups(
        cls, model: Any, data: NumberTable, chains: Sequence[Chain], schedule: Schedule
    ) -> dict[str, xr.Dataset]:
        posterior = label([chain.draws for chain in chains], ("draw",), {}, {})
        return {"posterior": posterior, "observed_data": table_to_group(data)}

    @classmethod
    def from_chains(
        cls, model: Model, data: Any, chains: list[Chain], schedule: Schedule, settings: dict
    ) -> Self:
        fit = super().from_chains(model, data, chains, schedule, settings)
        both = fit._each(_moments)
        kept = (
            fit.posterior
            if is_learnt(fit.model.concentration)
            else fit.posterior.drop_vars("concentration")
        )
        fit.tree["posterior"] = kept.assign(mean=both[..., 0], sd=both[..., 1])
        return fit

    @cached_property
    def data(self) -> NumberTable:
        """The values that were fitted."""
        return table_from_group(self.tree["observed_data"].to_dataset())

    def _each(self, function: Callable[[Table, Table], np.ndarray]) -> xr.DataArray:
        """Give draws of a function of the weights and atoms. Every call sees the same P."""
        coords = {dim: self.posterior[dim].values for dim in ("chain", "draw")}
        shape = tuple(map(len, coords.values()))
        alphas = self.posterior.get("concentration", self.model.concentration)
        alphas = np.broadcast_to(alphas, shape).astype(float).ravel()
        # The base's part is cut off where about a millionth of it is left.
        truncation = 1 + int(np.ceil(14 * (alphas.max() + 1))) * bool(alphas.max())
        check_numbers("each draw of P", 25 * truncation, "Lower the concentration")
        blocks = draw_measures(
            self.settings["seed"], alphas, self.model.base, self.data.values, truncation
        )
        values = np.concatenate([function(*block) for block in blocks])
        dims = [*coords, *(f"axis_{i}" for i in range(values.ndim - 1))]
        return xr.DataArray(values.reshape(*shape, *values.shape[1:]), coords, dims)

    def apply(self, function: Callable[[DiscreteMeasure], Array]) -> xr.DataArray:
        """Give draws of any JAX function of P, whose ``weights`` and ``atoms`` are in float64."""

        @jax.jit
        def each(*block: Array) -> Array:
            return jax.lax.map(lambda x: function(DiscreteMeasure(*x, validate_args=False)), block)

        with jax.enable_x64(True):
            return self._each(each)

    def _along(self, name: str, points: ArrayLike, function: Callable) -> xr.DataArray:
        flat = np.asarray(points, float).ravel()
        check_numbers(
            f"the draws at each {name}", flat.size * self.posterior["mean"].size, "Ask for fewer"
        )
        found = self._each(partial(function, flat)).rename(axis_0=name).assign_coords({name: flat})
        return found if np.ndim(points) else found.squeeze(name)

    def cdf(self, points: ArrayLike) -> xr.DataArray:
        """Give draws of P(y ≤ point)."""
        return self._along("point", points, _cdf)

    def quantile(self, probs: ArrayLike) -> xr.DataArray:
        """Give draws of the least value at which P's CDF reaches each probability."""
        if not ((np.asarray(probs) > 0) & (np.asarray(probs) < 1)).all():
            raise ValueError(f"probs must lie between 0 and 1, not {probs}")
        return self._along("prob", probs, _quantiles)

    def expectation(self, function: Callable[[Array], Array]) -> xr.DataArray:
        """Give draws of the mean under P of a function, such as ``jax.numpy.log``."""
        return self.apply(
            lambda p: jnp.where(p.weights > 0, p.weights * function(p.atoms), 0).sum()
        )

    @cached_property
    def _quartiles(self) -> xr.DataArray:
        return self.quantile(np.array([0.25, 0.5, 0.75]))

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Give P's mean, standard deviation and quartiles, each with a central interval."""
        quartiles = summarise(self._quartiles, prob).set_axis(["25%", "50%", "75%"])
        return pd.concat([*(summarise(x, prob) for x in self.posterior.values()), quartiles])

    @property
    def _subject(self) -> str:
        return f"{self.model} on {self.data.shape[0]:,} values"

    def findings(self) -> list[str]:
        mean, lower, upper = summarise(self.posterior["mean"], 0.9).iloc[0][
            ["mean", "lower", "upper"]
        ]
        return [f"The mean is {mean:.4g} (90% interval {lower:.4g} to {upper:.4g})."]
