"""The weights and atoms of a mixture's draws, and what they say of any rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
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
from polyax.distributions.fusion import stored_in_shape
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


@dataclass(frozen=True)
class _Score:
    """Give log π_h k(y | θ_h) by row and atom or, as a ``total``, with the atoms summed out."""

    expected: bool
    total: bool

    def __call__(self, shared: dict[str, Any], draw: dict[str, Any]) -> Float[Array, "row *atom"]:
        family, atoms, rows = (
            shared["family"]._with(**draw["learnt"]),
            draw["atoms"],
            shared["rows"],
        )
        scores = family.predictive(atoms, rows) if self.expected else family.scorer(atoms)(rows)
        if shared["fresh"] is not None:
            scores = jnp.where(draw["empty"][:, None], shared["fresh"], scores)
        scores = scores + draw["weights"].T[:, shared["kinds"]]
        if not self.total:
            return scores.T
        possible = (shared["known"] < 0) | (shared["known"] == jnp.arange(len(scores))[:, None])
        return jax.nn.logsumexp(stored_in_shape(jnp.where(possible, scores, -jnp.inf)), axis=0)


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

    def kinds_of_rows(self, covariates: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Give one row of each kind that has its own weights, and each row's kind."""
        return np.zeros(1, int), np.zeros(len(covariates), int)

    def most_in_use(self, covariates: pd.DataFrame) -> int:
        """Bound the atoms on which these rows have any weight in one draw."""
        return self.model.num_atoms

    def scores(
        self, table: Any, numbers: np.ndarray, new: bool, known: np.ndarray | None = None
    ) -> Iterator[tuple[slice, int, Float[np.ndarray, "row *atom"]]]:
        """Give log π_h k(y | θ_h) for some of the rows and one of the draws at a time.

        Given each row's ``known`` class or −1, give the total over the atoms that it may have.

        For ``new`` rows, what can be is integrated out: empty atoms, as few prior draws land near
        an outlier, and all atoms of words, as one draw gives nearly no chance to an unused word.
        Classes that cannot be integrated use their means.
        """
        size = self.model.num_atoms if known is None else self.most_in_use(table.covariates)
        step = (
            table.shape[0]
            if isinstance(table, CountTable)
            else max(1, 2**22 // (size * table.shape[1]))
        )
        for part in (slice(start, start + step) for start in range(0, table.shape[0], step)):
            own = None if known is None else known[part]
            found = self._score(table, part, numbers, new, own, size)
            for number, scores in zip(numbers, found, strict=True):
                yield part, number, scores - self.coding.log_scale

    def _score(
        self, table: Any, part: slice, numbers: np.ndarray, new: bool, known: Any, size: int
    ) -> Iterator[np.ndarray]:
        expected = new and not self.stored and isinstance(self.coding.family, Multinomial)
        means = self._class_means() if new and isinstance(table, CountTable) else None
        rows, covariates, fresh = self.coding.encode(table, part), table.covariates.iloc[part], None
        if new and isinstance(rows, Rows) and self.coding.family.is_conjugate:
            with jax.enable_x64(True):
                fresh = _prior_predictive(self._prior._with(**self._learnt(len(self) // 2)), rows)
        examples, kinds = self.kinds_of_rows(covariates)
        weigh = self.row_weights(covariates.iloc[examples])

        def draw(number: int, parameters: tuple) -> dict[str, Any]:
            weights = np.atleast_2d(weigh(number, parameters[0]))
            kept: Any = slice(None)
            if size < self.model.num_atoms:
                kept = np.argsort(np.isneginf(weights).all(axis=0), kind="stable")[:size]
            return {
                "learnt": self._learnt(number),
                "atoms": {name: x[kept] for name, x in parameters[1].items()},
                "weights": weights[:, kept],
                "empty": self.arrays["sizes"][number][kept] == 0,
            }

        shared = {
            "family": self._prior,
            "rows": rows,
            "fresh": fresh,
            "kinds": kinds,
            "known": known,
        }
        each = repeat(means) if means else self.parameters(numbers, expected)
        block = block_size(
            max(size * rows.shape[0] / (1 if known is None else 8), self.atom_numbers)
        )
        return for_each_draw(
            _Score(expected, known is not None), shared, map(draw, numbers, each), block
        )
