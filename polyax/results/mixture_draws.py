"""The weights and atoms of a mixture's draws, and what they say of any rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float, Int

from polyax.components import Multinomial, Rows
from polyax.components.base import Atoms
from polyax.data import CountTable
from polyax.inference.mixtures.layout import process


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
def _scores(family: Any, log_weights: Array, atoms: Atoms, rows: Any, expected: bool) -> Array:
    scores = family.predictive(atoms, rows) if expected else family.scorer(atoms)(rows)
    return (scores + log_weights[:, None]).T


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
        self.stored = "log_weights" in kept
        self.rows = None if self.stored else self.coding.encode(table, self.tracked)
        self.num_classes = len(model.known(table).classes)

    def __len__(self) -> int:
        return len(self.arrays["labels"])

    def evenly(self, most: float) -> Int[np.ndarray, " sample"]:
        count = int(min(len(self), max(most, 8)))
        return (2 * np.arange(count) + 1) * len(self) // (2 * count)

    def _family(self, number: int) -> Any:
        family = self.coding.family.as_argument()
        if "word_concentration" in self.arrays:
            return family._with(
                concentration=self.arrays["word_concentration"][number].astype(float)
            )
        return family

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
        given = {name: arrays[name] for name in ("labels", "sizes")} | {
            "family": self._family(number),
            "concentration": float(arrays.get("concentration", self.model.concentration)),
            "discount": float(self.model.stick_discount),
            "num_classes": self.num_classes,
        }
        with jax.enable_x64(True):
            return jax.device_get(
                _redraw(number, given, self.rows, self.model.fixed_size, self.ordered, expected)
            )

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
            fresh = None
            if new and isinstance(rows, Rows) and self.coding.family.is_conjugate:
                with jax.enable_x64(True):
                    fresh = np.asarray(_prior_predictive(self._family(0), rows))[:, None]
            for number in numbers:
                log_weights, atoms = means or self.parameters(number, expected)
                with jax.enable_x64(True):
                    scores = np.asarray(
                        _scores(self._family(number), log_weights, atoms, rows, expected)
                    )
                if fresh is not None:
                    scores = np.where(
                        self.arrays["sizes"][number] == 0, fresh + log_weights, scores
                    )
                yield part, number, scores - self.coding.log_scale
