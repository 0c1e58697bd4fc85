"""Components for rows of counts over categories, such as the words of documents."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import lax
from jaxtyping import Array, Float
from numpyro import distributions as dist

from polyax.components.base import (
    Atoms,
    Coding,
    Component,
    Labels,
    Learnable,
    Scorer,
    Statistics,
    Urn,
    by_column,
)
from polyax.components.documents import Documents
from polyax.data import CountTable, as_count_table
from polyax.distributions import DirichletMultinomial, GeneralizedDirichlet, draw_dirichlet
from polyax.distributions.fusion import stored
from polyax.distributions.special import log_ratio, log_rising
from polyax.distributions.uniform import Key
from polyax.priors.hyperparameters import (
    Hyperparameter,
    check_concentration,
    declare,
    elementwise,
    is_learnt,
    shape_of,
    starting_value,
)
from polyax.priors.record import prior


class CountComponent(Component):
    """A family for the counts of a row, given their total."""

    def read(self, data: Any, columns: Sequence | None, others: Collection[str]) -> CountTable:
        return as_count_table(data, columns, others)

    def coding(self, table: CountTable) -> Coding:
        def encode(table: CountTable, rows: Any) -> Documents:
            return Documents.from_matrix(table.counts[rows], may_split=self.is_conjugate)

        return Coding(self, encode, by_column, {"column": table.categories})

    def summarise(self, rows: Documents, labels: Labels, size: int) -> Statistics:
        counts = jnp.zeros((size, rows.shape[1]), jnp.int32 if rows.tokens else int)
        return {"counts": counts.at[labels[rows.rows], rows.columns].add(rows.counts, mode="drop")}


@dataclass(frozen=True, eq=False, repr=False)
class Multinomial(CountComponent):
    """Counts from proportions φ ~ Dirichlet(β): in a mixture, naive Bayes.

    Parameters
    ----------
    concentration
        β: a number, an array, or the prior of one shared value. By default that is Gamma(1, 1).
    """

    concentration: Hyperparameter | None = prior()

    learnable: ClassVar = {"concentration": Learnable("word_concentration", 0.05)}

    def __post_init__(self) -> None:
        check_concentration("concentration", self.concentration)
        if is_learnt(self.concentration) and shape_of(self.concentration):
            raise ValueError(
                "a learnt concentration is one value for all categories, so do not expand its prior"
            )

    def resolve(self, table: CountTable) -> Self:
        check_concentration("concentration", self.concentration, table.shape[1])
        return (
            self._with(concentration=dist.Gamma(1.0, 1.0)) if self.concentration is None else self
        )

    def declare(self, size: int, width: int, given: Array) -> Atoms:
        law = GeneralizedDirichlet.from_dirichlet(
            declare("word_concentration", self.concentration, width)
        )
        return {"proportions": numpyro.sample("proportions", law.expand([size]).to_event())}

    def distribution(self, atoms: Atoms, given: Array) -> dist.Distribution:
        return dist.Multinomial(given, atoms["proportions"], total_count_max=int(np.max(given)))

    def scorer(self, atoms: Atoms) -> Scorer:
        logs = jnp.log(
            jnp.maximum(atoms["proportions"], jnp.finfo(atoms["proportions"].dtype).tiny)
        ).T

        def terms(part: Documents) -> Array:
            return part.counts[:, None] * logs[part.columns]

        return lambda rows: rows.sum_by_row(terms, logs.shape[1]) + rows.constant

    def _shapes(self, statistics: Statistics) -> Float[Array, "atom category"]:
        return statistics["counts"] + jnp.asarray(self.concentration, float)

    def predictive(self, statistics: Statistics, rows: Documents) -> Float[Array, "atom row"]:
        """Give the log-likelihood of new rows, with each atom's proportions integrated out."""
        shapes = self._shapes(statistics).T
        cells = rows.sum_by_row(lambda part: part.rising(shapes[part.columns]), shapes.shape[1])
        return (
            cells
            - log_rising(shapes.sum(axis=0)[:, None], rows.given.astype(float))
            + rows.constant
        )

    def log_marginal(self, statistics: Statistics) -> Float[Array, " atom"]:  # type: ignore[override]
        counts = statistics["counts"].astype(float)
        beta = jnp.broadcast_to(jnp.asarray(self.concentration, float), counts.shape[1])
        return log_rising(beta, counts).sum(axis=1) - log_rising(beta.sum(), counts.sum(axis=1))

    def draw(self, key: Key, statistics: Statistics) -> Atoms:  # type: ignore[override]
        return {"proportions": draw_dirichlet(key, self._shapes(statistics))}

    def estimate(self, key: Key, statistics: Statistics) -> Atoms:
        shapes = self._shapes(statistics)
        return {"proportions": shapes / shapes.sum(axis=1, keepdims=True)}

    def urn(self, statistics: Statistics, rows: Documents) -> Urn:
        beta = jnp.broadcast_to(jnp.asarray(self.concentration, float), rows.shape[1])
        mass, piece = beta.sum(), rows.piece

        def over_pieces(i: Array, step: Any, start: Any) -> Any:
            first, stop = rows.starts[i], rows.starts[i + 1]

            def take(number: Array, carry: Any) -> Any:
                begin = first + number * piece
                return step(carry, rows.take(begin, piece), begin + jnp.arange(piece) < stop)

            return lax.fori_loop(0, (stop - first + piece - 1) // piece, take, start)

        def score(cache: tuple, i: Array, sign: Array) -> Array:
            (counts, totals), own, total = cache, sign < 0, rows.given[i]

            def add(score: Array, part: Documents, inside: Array) -> Array:
                others = counts[part.columns] - own * (part.cell * inside)[:, None]
                a = others + beta[part.columns, None]
                if not rows.tokens:
                    return score + jnp.where(inside[:, None], part.rising(a), 0).sum(axis=0)
                # In float64 eight factors can share one logarithm.
                factors = jnp.where(inside[:, None], a + part.earlier[:, None], 1)
                groups = (reduce(jnp.multiply, factors[j : j + 8]) for j in range(0, piece, 8))
                return score + sum(log_ratio(jnp.ones_like(x), x, x - 1).log for x in groups)

            start = rows.constant[i] - log_rising(
                mass + (totals - own * total), total.astype(float)
            )
            return over_pieces(i, add, start)

        def move(cache: tuple, i: Array, atom: Array, sign: Array) -> tuple:
            def add(counts: Array, part: Documents, inside: Array) -> Array:
                return counts.at[part.columns, atom].add(
                    sign.astype(counts.dtype) * part.counts * inside
                )

            return over_pieces(i, add, cache[0]), cache[1].at[atom].add(
                sign.astype(int) * rows.given[i]
            )

        return Urn(
            (statistics["counts"].T, statistics["counts"].sum(axis=1, dtype=int)), score, move
        )


@dataclass(frozen=True, eq=False, repr=False)
class OverdispersedMultinomial(CountComponent):
    """Dirichlet-multinomial counts: community types, or documents whose words come in bursts.

    Parameters
    ----------
    prior
        That of each concentration. By default it is Gamma(0.1, 0.1) (Holmes et al. 2012).
    """

    prior: Any = prior()

    def __post_init__(self) -> None:
        if self.prior is not None and not is_learnt(self.prior):
            raise TypeError(f"prior must be a NumPyro distribution, not {self.prior!r}")
        check_concentration("prior", self.prior)

    def resolve(self, table: CountTable) -> Self:
        check_concentration("prior", self.prior, table.shape[1])
        return self._with(prior=dist.Gamma(0.1, 0.1)) if self.prior is None else self

    def priors(self, width: int) -> dict[str, dist.Distribution]:
        return {"atom_concentration": elementwise(self.prior).expand([width])}

    def distribution(self, atoms: Atoms, given: Array) -> dist.Distribution:
        return DirichletMultinomial(atoms["atom_concentration"], given)

    def scorer(self, atoms: Atoms) -> Scorer:
        a = atoms["atom_concentration"].T

        def score(rows: Documents) -> Float[Array, "atom row"]:
            columns, counts = rows.pairs
            table = stored(log_rising(a.T[:, columns], counts.astype(a.dtype))).T
            cells = rows.sum_by_row(lambda part: table[part.pair], a.shape[1])
            return (
                cells
                - log_rising(a.sum(axis=0)[:, None], rows.given.astype(a.dtype))
                + rows.constant
            )

        return score

    def launch(self, key: Key, rows: Documents, labels: Labels, size: int) -> Atoms:
        """Halfway between the labelled rows and the whole table, so that no category is missing."""
        own, every = (
            self.summarise(rows, x, n)["counts"] + 0.1 for x, n in [(labels, size), (0 * labels, 1)]
        )
        shares = own / own.sum(axis=1, keepdims=True) + every / every.sum()
        return {"atom_concentration": starting_value(elementwise(self.prior), 15 * shares)}
