"""The posterior of one unknown distribution."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, ArrayLike

from polyax.data import NumberTable
from polyax.distributions import DiscreteMeasure
from polyax.inference.chain import Chain
from polyax.inference.dp_distribution import draw_measure
from polyax.inference.sampler import Schedule
from polyax.models import Model
from polyax.priors.hyperparameters import is_learnt, traced
from polyax.results.diagnostics import summarise
from polyax.results.fit import Fit, check_numbers, label
from polyax.results.observed import table_from_group, table_to_group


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
        both = fit.apply(lambda p: jnp.stack([p.mean, jnp.sqrt(p.variance)]))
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

    def apply(self, function: Callable[[DiscreteMeasure], Array]) -> xr.DataArray:
        """Give draws of any JAX function of P, whose ``weights`` and ``atoms`` are in float64."""
        coords = {dim: self.posterior[dim].values for dim in ("chain", "draw")}
        shape = tuple(map(len, coords.values()))
        alphas = np.broadcast_to(
            self.posterior.get("concentration", self.model.concentration), shape
        ).astype(float)
        # The base's part is cut off where about a millionth of it is left.
        truncation = 1 + int(np.ceil(14 * (alphas.max() + 1))) * bool(alphas.max())
        check_numbers("each draw of P", 25 * truncation, "Lower the concentration")

        @jax.jit
        def draws(key: Array, alphas: Array, base: Any, values: Array, counts: Array) -> Array:
            pairs = jax.random.split(key, len(alphas)), alphas
            return jax.lax.map(
                lambda x: function(draw_measure(x[0], x[1], base, values, counts, truncation)),
                pairs,
            )

        with jax.enable_x64(True):
            key = jax.random.key(
                np.random.SeedSequence(self.settings["seed"]).generate_state(1)[0],
                impl="philox4x32",
            )
            given = traced(self.model.base), *np.unique(self.data.values, return_counts=True)
            values = np.asarray(draws(key, alphas.ravel(), *given))
        dims = [*coords, *(f"axis_{i}" for i in range(values.ndim - 1))]
        return xr.DataArray(values.reshape(*shape, *values.shape[1:]), coords, dims)

    def _along(self, name: str, points: ArrayLike, function: Callable[..., Array]) -> xr.DataArray:
        flat = np.asarray(points, float).ravel()
        check_numbers(
            f"the draws at each {name}", flat.size * self.posterior["mean"].size, "Ask for fewer"
        )

        def of_measure(p: DiscreteMeasure) -> Array:
            order = jnp.argsort(p.atoms)
            return function(p.atoms[order], jnp.cumsum(p.weights[order]), flat)

        found = self.apply(of_measure).rename(axis_0=name).assign_coords({name: flat})
        return found if np.ndim(points) else found.squeeze(name)

    def cdf(self, points: ArrayLike) -> xr.DataArray:
        """Give draws of P(y ≤ point)."""
        return self._along(
            "point",
            points,
            lambda atoms, sums, x: jnp.r_[0, sums.clip(0, 1)][jnp.searchsorted(atoms, x, "right")],
        )

    def quantile(self, probs: ArrayLike) -> xr.DataArray:
        """Give draws of the least value at which P's CDF reaches each probability."""
        if not ((np.asarray(probs) > 0) & (np.asarray(probs) < 1)).all():
            raise ValueError(f"probs must lie between 0 and 1, not {probs}")
        return self._along("prob", probs, lambda atoms, sums, q: atoms[jnp.searchsorted(sums, q)])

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
