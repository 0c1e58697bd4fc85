"""What a component family provides. An atom is one cluster's parameters."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, Float, Int
from numpyro.distributions import Distribution

from polyax.data import as_number_table
from polyax.distributions.fusion import on_cpu
from polyax.distributions.uniform import Key
from polyax.priors.record import Record

# Every array of these has a leading axis of atoms.
Atoms = dict[str, Array]
Statistics = dict[str, Array]
Labels = Int[Array, " row"]
Scorer = Callable[[Any], Float[Array, "atom row"]]
# Each parameter's axes after those of the atoms, and its values.
Parameters = dict[str, tuple[tuple[str, ...], np.ndarray]]


class Rows(NamedTuple):
    """What is modelled, and what is taken as given, such as covariates."""

    values: Float[Array, "row column"]
    given: Any = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape


class Coding(NamedTuple):
    """How a table is put into the units that samplers work in, and atoms are put back.

    Attributes
    ----------
    family
        The family, with its prior in those units.
    encode
        ``(table, row numbers) -> Rows``.
    log_scale
        What to take from a row's log density to have it in the data's units.
    """

    family: "Component"
    encode: Callable[[Any, Any], Any]
    decode: Callable[[dict[str, np.ndarray]], Parameters]
    coordinates: dict[str, Any]
    log_scale: float = 0.0


class Learnable(NamedTuple):
    """A conjugate family's hyperparameter that may have a prior: its site, and a first value."""

    site: str
    start: float


def sum_by_label(
    terms: Float[Array, "row ..."], labels: Labels, size: int
) -> Float[Array, "atom ..."]:
    if on_cpu():
        return jax.ops.segment_sum(terms, labels, size)
    # Float scatters are not reproducible on a GPU.
    return jnp.tensordot(jax.nn.one_hot(labels, size), terms, (0, 0), precision="highest")


def by_column(atoms: dict[str, np.ndarray]) -> Parameters:
    return {name: (("column",) * (x.ndim - 1), x) for name, x in atoms.items()}


class Component(Record):
    """A frozen dataclass that gives the prior of an atom, and the law of a row given its atom.

    `priors` and `distribution` are enough, and atoms then move by Metropolis steps. A conjugate
    family also has ``statistics(row)``, ``log_marginal(statistics)`` and ``draw(key, statistics)``,
    which give it exact draws, split and merge moves, and the collapsed sampler. Every other method
    has a default, and is overridden only for speed or for another kind of data.
    """

    learnable: ClassVar[Mapping[str, Learnable]] = {}
    statistics: Callable[[Rows], Statistics]
    log_marginal: Callable[[Statistics], Float[Array, " atom"]]
    draw: Callable[[Key, Statistics], Atoms]

    @property
    def is_conjugate(self) -> bool:
        return hasattr(self, "log_marginal")

    def priors(self, width: int) -> dict[str, Distribution]:
        """Give the independent priors of one atom's parameters, for rows of ``width`` columns."""
        raise NotImplementedError(f"{type(self).__name__} needs priors(width), or its own declare")

    @abstractmethod
    def distribution(self, atoms: Atoms, given: Any) -> Distribution:
        """Give the law of a row, with the atoms' leading axes as its batch axes."""

    def declare(self, size: int, width: int, given: Any) -> Atoms:
        """Inside a program, make the sample sites of ``size`` atoms."""
        priors = self.priors(width).items()
        return {
            name: numpyro.sample(name, law.expand_by([size]).to_event()) for name, law in priors
        }

    def read(self, data: Any, columns: Sequence | None, others: Collection[str]) -> Any:
        """Check the user's data. ``others`` are columns that have another use."""
        return as_number_table(data, columns, others)

    def resolve(self, table: Any) -> Self:
        """Fill in the defaults that depend on the data."""
        return self

    def coding(self, table: Any) -> Coding:
        def encode(table: Any, rows: Any) -> Rows:
            return Rows(table.values[rows])

        def decode(atoms: dict[str, np.ndarray]) -> Parameters:
            axes = {
                name: [f"{name}_axis_{i}" for i in range(x.ndim - 1)] for name, x in atoms.items()
            }
            return {name: (tuple(axes[name]), x) for name, x in atoms.items()}

        return Coding(self, encode, decode, {})

    def scorer(self, atoms: Atoms) -> Scorer:
        """Give the function from rows to their log-likelihood under each atom."""
        spread = jax.tree.map(lambda x: x[:, None], atoms)
        return lambda rows: self.distribution(spread, rows.given).log_prob(rows.values)

    def row_size(self, row: Rows) -> int:
        """Give how many numbers one row adds to a conjugate atom's statistics."""
        return sum(x.size for x in jax.tree.leaves(jax.eval_shape(self.statistics, row)))

    def summarise(self, rows: Any, labels: Labels, size: int) -> Statistics:
        """Add up the statistics of each atom's rows. A label of ``size`` leaves a row out."""
        each = jax.vmap(self.statistics)(jax.tree.map(lambda x: x.astype(float), rows))
        return {name: sum_by_label(x, labels, size) for name, x in each.items()}

    def estimate(self, key: Key, statistics: Statistics) -> Atoms:
        """Give atoms near the centre of their conjugate posterior."""
        return self.draw(key, statistics)

    def launch(self, key: Key, rows: Any, labels: Labels, size: int) -> Atoms:
        """Give atoms that roughly suit the labelled rows, to start a family with no `draw`."""
        return numpyro.handlers.seed(self.declare, key)(size, rows.shape[1], rows.given)

    def urn(self, statistics: Statistics, rows: Any) -> "Urn":
        """Give what the collapsed sampler needs in order to move one row at a time."""

        def of_row(i: Array) -> Statistics:
            return self.statistics(jax.tree.map(lambda x: x[i].astype(float), rows))

        def add(statistics: Statistics, i: Array, times: Array) -> Statistics:
            return jax.tree.map(lambda x, y: x + jnp.tensordot(times, y, 0), statistics, of_row(i))

        def score(statistics: Statistics, i: Array, sign: Array) -> Array:
            return sign * (
                self.log_marginal(add(statistics, i, sign)) - self.log_marginal(statistics)
            )

        def move(statistics: Statistics, i: Array, atom: Array, sign: Array) -> Statistics:
            return jax.tree.map(lambda x, y: x.at[atom].add(sign * y), statistics, of_row(i))

        return Urn(statistics, score, move)


class Urn(NamedTuple):
    """Cached statistics, and two functions of them.

    Attributes
    ----------
    score
        ``(cache, row, signs) ->`` the row's log predictive density under each atom's other rows.
        The sign is −1 for the atom that holds the row, and 1 for the rest.
    move
        ``(cache, row, atom, sign) -> cache``, adding the row to an atom or removing it.
    is_plain
        Whether they suit `polyax.distributions.fusion.one_kernel`.
    """

    cache: Any
    score: Callable[[Any, Array, Array], Float[Array, " atom"]]
    move: Callable[[Any, Array, Array, Array], Any]
    is_plain: bool = False
