"""The weights and atoms of a mixture's draws, and what they say of any rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, Float, Int

from polyax.components import Multinomial, Rows
from polyax.components.base import Atoms
from polyax.data import CountTable
from polyax.inference.mixtures.layout import process
from polyax.results.fit import evenly


@partial(jax.jit, static_argnames=["fixed_size", "ordered", "expected"])
def _redraw(
    number: Array,
    given: dict[str, Any],
    rows: Any,
    fixed_size: int | None,
    ordered: bool,
    expected: bool,
) -> tuple[Array, Atoms]:
    """Draw weights and atoms given labels or, if ``expected``, give mean weights and statistics."""
    keys = jax.random.split(jax.random.fold_in(jax.random.key(0, impl="philox4x32"), number))
    family, sizes = given["family"], given["sizes"].astype(float)
    urn = process(given["concentration"], given["discount"], fixed_size)
    statistics = family.summarise(rows, given["labels"].astype(int), len(sizes))
    if expected:
        weights = jnp.where(
            sizes > 0, sizes - urn.discount, urn.opening((sizes > 0).sum()) / (sizes == 0).sum()
        )
        return jnp.log(weights / weights.sum()), statistics
    if ordered:
        return urn.draw_log_weights(keys[0], sizes, given["num_classes"]), family.draw(
            keys[1], statistics
        )
    return urn.draw_log_weights_in_any_order(keys[0], sizes), family.draw(keys[1], statistics)


@partial(jax.jit, static_argnames="expected")
def _scores(family: Any, atoms: Atoms, rows: Any, expected: bool) -> Float[Array, "row atom"]:
    return (family.predictive(atoms, rows) if expected else family.scorer(atoms)(rows)).T


@jax.jit
def _prior_predictive(family: Any, rows: Rows) -> Float[Array, " row"]:
    def of_row(row: Rows) -> Array:
        alone = family.statistics(jax.tree.map(lambda x: x.astype(float), row))
        logs = family.log_marginal(jax.tree.map(lambda x: jnp.stack([x, 0 * x]), alone))
        return logs[0] - logs[1]

    return jax.lax.map(of_row, rows)


class MixtureDraws:
    """Draws are numbered chain by chain.

    Atoms that were not kept are drawn again from the labels.
    """

    def __init__(
        self, model: Any, table: Any, posterior: xr.Dataset, kept: xr.Dataset, method: str
    ) -> None:
        self.model, self.coding = model, model.coding(table)
        self.arrays = {
            str(name): x.values.reshape(-1, *x.shape[2:])
            for name, x in (dict(posterior) | dict(kept)).items()
        }
        self.tracked, self.ordered = (
            kept["tracked_row"].values,
            method == "gibbs" and not model.fixed_size,
        )
        self.stored = any(name.startswith("atoms.") for name in self.arrays)
        self.common_weights = not {"group_log_weights", "sticks"} & set(self.arrays)
        self.rows = None if self.stored else self.coding.encode(table, self.tracked)
        self.num_classes = len(model.known(table).classes)
        self._prior = self.coding.family.as_argument()
        # Densities, scores and predictions use the same few hundred draws.
        self._redrawn: dict[tuple[int, bool], Any] = {}

    def __len__(self) -> int:
        return len(self.arrays["labels"])

    def evenly(self, most: float) -> Int[np.ndarray, " sample"]:
        return evenly(len(self), most)

    def _family(self, number: int) -> Any:
        family = self._prior
        learnt = {
            name: self.arrays[site][number].astype(float)
            for name, (site, _) in family.learnable.items()
            if site in self.arrays
        }
        return family._with(**learnt)

    def parameters(self, number: int, expected: bool = False) -> tuple[Any, dict[str, Any]]:
        """Give a draw's log weights and atoms, in the samplers' units."""
        arrays = {name: x[number] for name, x in self.arrays.items()}
        if self.stored:
            atoms = {
                name.removeprefix("atoms."): x.astype(float)
                for name, x in arrays.items()
                if name.startswith("atoms.")
            }
            return arrays["log_weights"].astype(float), atoms
        log_weights, atoms = self._redrawn.get((number, expected)) or self._draw(
            number, arrays, expected
        )
        return arrays.get("log_weights", log_weights), atoms

    def _draw(self, number: int, arrays: dict[str, Any], expected: bool) -> tuple[Any, Any]:
        given = {name: arrays[name] for name in ("labels", "sizes")} | {
            "family": self._family(number),
            "concentration": float(arrays.get("concentration", self.model.concentration)),
            "discount": float(self.model.stick_discount),
            "num_classes": self.num_classes,
        }
        with jax.enable_x64(True):
            found = jax.device_get(
                _redraw(number, given, self.rows, self.model.fixed_size, self.ordered, expected)
            )
        if (1 + len(self._redrawn)) * sum(x.size for x in found[1].values()) < 5e6:
            self._redrawn[number, expected] = found
        return found

    def row_weights(self, covariates: pd.DataFrame) -> Callable[[Any, np.ndarray], np.ndarray]:
        """Give the function from a draw's number and overall log weights to those of some rows."""
        return lambda number, log_weights: log_weights

    def _class_means(self) -> tuple[Any, dict[str, Any]] | None:
        """Give the mean weights and atoms, if they were kept and each is a known class."""
        if not self.stored or self.num_classes < self.model.num_atoms:
            return None
        atoms = {name: self.arrays[f"atoms.{name}"].mean(axis=0) for name in self.parameters(0)[1]}
        return np.log(np.exp(self.arrays["log_weights"]).mean(axis=0)), atoms

    def scores(
        self, table: Any, numbers: np.ndarray, new: bool
    ) -> Iterator[tuple[slice, int, Float[np.ndarray, "row atom"]]]:
        """Give log π_h k(y | θ_h) for some of the rows and one of the draws at a time.

        For ``new`` rows, what can be is integrated out: empty atoms, as few prior draws land near
        an outlier, and all atoms of words, as one draw gives nearly no chance to an unused word.
        Classes that cannot be integrated use their means.
        """
        count, size = table.shape[0], self.model.num_atoms
        expected = new and not self.stored and isinstance(self.coding.family, Multinomial)
        means = self._class_means() if new and isinstance(table, CountTable) else None
        step = count if isinstance(table, CountTable) else max(1, 2**22 // (size * table.shape[1]))
        for part in (slice(start, start + step) for start in range(0, count, step)):
            rows = self.coding.encode(table, part)
            fresh, weigh = None, self.row_weights(table.covariates.iloc[part])
            if new and isinstance(rows, Rows) and self.coding.family.is_conjugate:
                with jax.enable_x64(True):
                    typical = self._family(len(self) // 2)
                    fresh = np.asarray(_prior_predictive(typical, rows))[:, None]
            for number in numbers:
                log_weights, atoms = means or self.parameters(number, expected)
                with jax.enable_x64(True):
                    scores = np.asarray(_scores(self._family(number), atoms, rows, expected))
                if fresh is not None:
                    scores = np.where(self.arrays["sizes"][number] == 0, fresh, scores)
                yield part, number, scores + (weigh(number, log_weights) - self.coding.log_scale)
