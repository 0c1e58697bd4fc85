"""The weights and atoms of a mixture's draws, and what they say of any rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat, tee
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
from polyax.results.arrays import evenly
from polyax.results.blocks import block_size, for_each_draw


@dataclass(frozen=True)
class _Redraw:
    """Draw weights and atoms given labels or, if ``expected``, give mean weights and statistics."""

    fixed_size: int | None
    ordered: bool
    expected: bool

    def __call__(self, shared: dict[str, Any], draw: dict[str, Any]) -> tuple[Array, Atoms]:
        seed = jax.random.key(0, impl="philox4x32")
        keys = jax.random.split(jax.random.fold_in(seed, draw["number"]))
        family, sizes = shared["family"]._with(**draw["learnt"]), draw["sizes"].astype(float)
        urn = process(draw["concentration"], shared["discount"], self.fixed_size)
        statistics = family.summarise(shared["rows"], draw["labels"].astype(int), len(sizes))
        if self.expected:
            empty = urn.opening((sizes > 0).sum()) / (sizes == 0).sum()
            weights = jnp.where(sizes > 0, sizes - urn.discount, empty)
            return jnp.log(weights / weights.sum()), statistics
        if self.ordered:
            log_weights = urn.draw_log_weights(keys[0], sizes, shared["num_classes"])
        else:
            log_weights = urn.draw_log_weights_in_any_order(keys[0], sizes)
        return log_weights, family.draw(keys[1], statistics)


def _given_atoms(shared: tuple, draw: tuple) -> Float[Array, "atom row"]:
    (family, rows), (learnt, atoms) = shared, draw
    return family._with(**learnt).scorer(atoms)(rows)


def _given_statistics(shared: tuple, draw: tuple) -> Float[Array, "atom row"]:
    (family, rows), (learnt, statistics) = shared, draw
    return family._with(**learnt).predictive(statistics, rows)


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
        self.tracked = kept["tracked_row"].values
        self.ordered = method == "gibbs" and not model.fixed_size
        self.stored = any(name.startswith("atoms.") for name in self.arrays)
        self.common_weights = not {"group_log_weights", "sticks"} & set(self.arrays)
        self.rows = None if self.stored else self.coding.encode(table, self.tracked)
        self.num_classes = len(model.known(table).classes)
        self._prior = self.coding.family.as_argument()

    def __len__(self) -> int:
        return len(self.arrays["labels"])

    def evenly(self, most: float) -> Int[np.ndarray, " sample"]:
        return evenly(len(self), most)

    def _learnt(self, number: int) -> dict[str, np.ndarray]:
        sites = {name: each.site for name, each in self._prior.learnable.items()}
        return {
            x: self.arrays[sites[x]][number].astype(float) for x in sites if sites[x] in self.arrays
        }

    @cached_property
    def atom_numbers(self) -> int:
        """About how many numbers the atoms of one draw hold."""
        if self.stored:
            return sum(x[0].size for name, x in self.arrays.items() if name.startswith("atoms."))
        labels, size = self.arrays["labels"][0], self.model.num_atoms
        shapes = jax.eval_shape(
            lambda: self._prior.summarise(self.rows, jnp.asarray(labels, int), size)
        )
        return sum(x.size for x in shapes.values())

    def parameters(
        self, numbers: Iterable[int], expected: bool = False
    ) -> Iterator[tuple[Any, dict]]:
        """Give some draws' log weights and atoms, in the samplers' units."""
        arrays, numbers = self.arrays, list(numbers)
        if self.stored:
            names = {x.removeprefix("atoms."): x for x in arrays if x.startswith("atoms.")}
            for i in numbers:
                atoms = {name: arrays[x][i].astype(float) for name, x in names.items()}
                yield arrays["log_weights"][i].astype(float), atoms
            return
        alphas = np.broadcast_to(arrays.get("concentration", self.model.concentration), len(self))
        shared = {"family": self._prior, "rows": self.rows, "num_classes": self.num_classes}
        shared["discount"] = float(self.model.stick_discount)
        draws = (
            {name: arrays[name][i] for name in ("labels", "sizes")}
            | {"number": int(i), "learnt": self._learnt(i), "concentration": float(alphas[i])}
            for i in numbers
        )
        redraw = _Redraw(self.model.fixed_size, self.ordered, expected)
        redrawn = for_each_draw(redraw, shared, draws, block_size(4 * self.atom_numbers))
        for i, (log_weights, atoms) in zip(numbers, redrawn, strict=True):
            yield arrays["log_weights"][i] if "log_weights" in arrays else log_weights, atoms

    def log_weights(self, numbers: np.ndarray) -> Iterable[Float[np.ndarray, " atom"]]:
        if "log_weights" in self.arrays:
            return self.arrays["log_weights"][numbers]
        return (log_weights for log_weights, _ in self.parameters(numbers))

    def row_weights(self, covariates: pd.DataFrame) -> Callable[[Any, np.ndarray], np.ndarray]:
        """Give the function from a draw's number and overall log weights to those of some rows."""
        return lambda number, log_weights: log_weights

    def _class_means(self) -> tuple[Any, dict[str, Any]] | None:
        """Give the mean weights and atoms, if they were kept and each is a known class."""
        if not self.stored or self.num_classes < self.model.num_atoms:
            return None
        [(_, first)] = self.parameters([0])
        atoms = {name: self.arrays[f"atoms.{name}"].mean(axis=0) for name in first}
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
                    typical = self._prior._with(**self._learnt(len(self) // 2))
                    fresh = np.asarray(_prior_predictive(typical, rows))[:, None]
            each, again = tee(
                repeat(means, len(numbers)) if means else self.parameters(numbers, expected)
            )
            draws = ((self._learnt(i), x) for i, (_, x) in zip(numbers, again, strict=True))
            function = _given_statistics if expected else _given_atoms
            block = block_size(max(size * rows.shape[0], self.atom_numbers))
            found = for_each_draw(function, (self._prior, rows), draws, block)
            for number, (log_weights, _), by_atom in zip(numbers, each, found, strict=True):
                scores = by_atom.T
                if fresh is not None:
                    scores = np.where(self.arrays["sizes"][number] == 0, fresh, scores)
                yield part, number, scores + (weigh(number, log_weights) - self.coding.log_scale)
