"""Mixtures: a prior on weights, times a component family."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float, Int
from numpyro import distributions as dist

from polyax.components import Component, Gaussian, Multinomial, OverdispersedMultinomial
from polyax.components.base import Atoms, Coding
from polyax.data import CountTable
from polyax.data.cells import check_spelling
from polyax.data.tables import column_names
from polyax.distributions import GeneralizedDirichlet, StickBreaking
from polyax.distributions.stick_breaking import check_discount
from polyax.models.base import Model
from polyax.priors.hyperparameters import (
    Hyperparameter,
    check_concentration,
    check_whole,
    declare,
    shape_of,
)
from polyax.priors.names import check_names
from polyax.priors.record import prior

MAX_ATOMS = 2048
# Over all the distributions of a nested process. Labels are kept in 16 bits.
MAX_NESTED_ATOMS = 16_384


class Known(NamedTuple):
    """The classes that some rows are known to have, and each row's number among them, or −1."""

    classes: pd.Index
    labels: Int[np.ndarray, " row"]


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Model):
    """Each row comes from one atom of a family, chosen by the weights.

    Parameters
    ----------
    columns
        The columns of a data frame to cluster. By default, every numeric one.
    labels
        A column that holds the class of some rows, and is missing for the others. Rows of one class
        share a cluster, and rows of different classes do not.
    concentration
        α: one number, or its prior. By default it is 1 for each of a fixed number of components,
        and Gamma(2, 2) for a Dirichlet process.
    """

    columns: tuple | None = field(default=None, kw_only=True)
    labels: str | None = field(default=None, kw_only=True)
    concentration: Hyperparameter | None = prior()

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", column_names(self.columns))
        if not isinstance(self.labels, str | None):
            raise TypeError("labels must name a column of the data, or of a corpus's metadata")
        if not isinstance(self.family, Component):
            raise TypeError(
                f"component must be a family such as Gaussian(), not {self.family!r:.80}"
            )
        check_concentration("concentration", self.concentration)
        if self.concentration is not None and shape_of(self.concentration):
            raise ValueError("concentration must be one value, as no component is special")
        for size in (self.fixed_size, getattr(self, "truncation", None)):
            if size is not None:
                check_whole("the number of components", size, 1)
            if size is not None and size > MAX_ATOMS:
                raise ValueError(
                    f"a mixture may have at most {MAX_ATOMS:,} components, not {size:,}"
                )

    @property
    @abstractmethod
    def family(self) -> Component:
        """The family of the components."""

    @abstractmethod
    def _with_family(self, family: Any) -> Self: ...

    @property
    def fixed_size(self) -> int | None:
        """The number of components, or None for a Dirichlet process."""
        return None

    @property
    def depth(self) -> int:
        """The number of atoms in one distribution."""
        return self.fixed_size or vars(self)["truncation"]

    @property
    def num_atoms(self) -> int:
        return self.depth

    @property
    def stick_discount(self) -> Any:
        return vars(self).get("discount", 0.0)

    def _defaults(self) -> dict[str, Any]:
        return {"concentration": 1.0 if self.fixed_size else dist.Gamma(2.0, 2.0)}

    def read(self, data: Any) -> Any:
        return self.family.read(data, self.columns, [self.labels] if self.labels else [])

    def known(self, table: Any) -> Known:
        if self.labels is None:
            return Known(pd.Index([]), np.broadcast_to(np.int32(-1), table.shape[:1]))
        check_names([self.labels], map(str, table.covariates.columns), "column of labels")
        check_spelling(table.covariates, [self.labels])
        labels, classes = pd.factorize(table.covariates[self.labels].replace("", None), sort=True)
        return Known(pd.Index(np.asarray(classes)), labels.astype(np.int32))

    def _first_truncation(self, table: Any) -> int:
        if not isinstance(self.family, Multinomial):
            return 24 if self.family.is_conjugate else 16
        # Short texts have many clusters, and each is cheap.
        return int(
            np.clip(
                2 ** int(np.log2(min(table.shape[0] / 20, 4e7 / (table.counts.nnz + 1)) + 1)),
                24,
                512,
            )
        )

    def resolve(self, data: Any) -> Self:
        table = self.read(data)
        if isinstance(table, CountTable) and table.counts.nnz == 0:
            raise ValueError("the table is empty: every count is 0")
        model = self._with_family(self.family.resolve(table))._with_defaults()
        classes = len(self.known(table).classes)
        if classes > (self.fixed_size or MAX_ATOMS // 2):
            raise ValueError(
                f"column {self.labels!r} has {classes:,} classes, more than the "
                "mixture has components"
            )
        if self.fixed_size:
            return model
        return model._with(
            truncation=max(self.depth or classes + self._first_truncation(table), classes + 2)
        )

    def coding(self, data: Any) -> Coding:
        """Say how these data are put into the units of `program`."""
        table = self.read(data)
        return self.family.resolve(table).coding(table)

    def arguments(self, data: Any) -> dict[str, Any]:
        table = self.read(data)
        model, coding, known = self.resolve(table), self.coding(table), self.known(table)
        rows = coding.encode(table, slice(None))
        return {
            "family": coding.family.as_argument(),
            "num_atoms": model.num_atoms,
            "width": rows.shape[1],
            "given": rows.given,
            "known": known.labels,
            "num_classes": len(known.classes),
            "y": rows,
        }

    def program(
        self,
        family: Component,
        num_atoms: int,
        width: int,
        given: Any,
        known: Int[np.ndarray, " row"],
        num_classes: int = 0,
        y: Any = None,
    ) -> None:
        """The NumPyro model, in the units of `coding`.

        Without ``y`` it simulates labels and rows.
        """
        weights = self._declare_weights("weights", num_atoms)
        if num_classes and not self.fixed_size and y is not None:
            # Any atoms could hold the known classes. Summing over which divides by their sticks.
            left = jnp.cumsum(weights[::-1])[::-1]
            numpyro.factor("classes", (jnp.log(left) - jnp.log(weights))[:num_classes].sum())
        atoms = family.declare(num_atoms, width, given)
        declare_rows(family, atoms, jnp.log(weights)[:, None], given, known, y)

    def _declare_weights(self, name: str, size: int, shape: tuple[int, ...] = ()) -> Array:
        alpha = declare("concentration", self._with_defaults().concentration, size)
        law = (
            GeneralizedDirichlet.from_dirichlet(alpha)
            if self.fixed_size
            else StickBreaking(alpha[0], size, self.stick_discount)
        )
        return numpyro.sample(name, law.expand(shape).to_event() if shape else law)


def declare_rows(
    family: Component,
    atoms: Atoms,
    log_weights: Float[Array, "atom #row"],
    given: Any,
    known: Int[np.ndarray, " row"],
    y: Any,
    name: str = "y",
) -> Any:
    """Inside a program, score the rows with their labels summed out, or simulate both."""
    with numpyro.plate("row", len(known)):
        if y is None:
            labels = numpyro.sample("labels", dist.Categorical(logits=log_weights.T))
            labels = jnp.where(known < 0, labels, known)
            y = numpyro.sample(
                name, family.distribution(jax.tree.map(lambda x: x[labels], atoms), given)
            )
        else:
            possible = (known < 0) | (known == jnp.arange(len(log_weights))[:, None])
            scores = log_weights + family.scorer(atoms)(y)
            scores = numpyro.deterministic("label_scores", jnp.where(possible, scores, -jnp.inf))
            numpyro.factor(name, logsumexp(scores, axis=0))
    numpyro.deterministic("atoms", atoms)
    return y


@dataclass(frozen=True, eq=False, repr=False)
class AnyFamily(Mixture):
    component: Any = prior(Gaussian())

    @property
    def family(self) -> Component:
        return self.component

    def _with_family(self, family: Component) -> Self:
        return self._with(component=family)


@dataclass(frozen=True, eq=False, repr=False)
class FiniteMixture(AnyFamily):
    """A mixture of ``num_components`` atoms of ``component``, with weights ~ Dirichlet(α, …, α).

    Components may stay empty. The other parameters are those of `Mixture`.
    """

    num_components: int  # type: ignore[misc]  # The fields before it are keyword-only.

    def __post_init__(self) -> None:
        check_whole("num_components", self.num_components, 1)
        super().__post_init__()

    @property
    def fixed_size(self) -> int:
        return self.num_components


@dataclass(frozen=True, eq=False, repr=False)
class DPMixture(AnyFamily):
    """A Dirichlet-process mixture of ``component``, which learns its number of clusters.

    Parameters
    ----------
    discount
        From 0 to below 1. Above 0 it is a Pitman-Yor process, which has more small clusters.
    truncation
        The first number of atoms to try. It doubles until it does not bind.

    The other parameters are those of `Mixture`.
    """

    discount: float = prior(0.0)
    truncation: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.discount, dist.Distribution) or np.ndim(self.discount):
            raise ValueError("discount must be one fixed number")
        check_discount(1.0, self.discount)


@dataclass(frozen=True, eq=False, repr=False)
class NaiveBayes(Mixture):
    """Documents whose words all come from their class: a mixture of `Multinomial` components.

    With ``labels`` for every document it is a classifier, and with some it is semi-supervised.

    Parameters
    ----------
    num_classes
        Left out, it is inferred under a Dirichlet process.
    word_concentration
        β, the pseudo-count of each word. By default it is learnt.
    """

    num_classes: int | None = None
    word_concentration: Hyperparameter | None = prior()
    truncation: int | None = field(default=None, kw_only=True)

    @property
    def fixed_size(self) -> int | None:
        return self.num_classes

    @property
    def family(self) -> Multinomial:
        return Multinomial()._with(concentration=self.word_concentration)

    def _with_family(self, family: Multinomial) -> Self:
        return self._with(word_concentration=family.concentration)

    def __post_init__(self) -> None:
        Multinomial(concentration=self.word_concentration)
        super().__post_init__()


@dataclass(frozen=True, eq=False, repr=False)
class DMMixture(Mixture):
    """A mixture of `OverdispersedMultinomial` components.

    It finds community types (Holmes et al. 2012). With ``labels`` it is the classifier of documents
    whose words come in bursts (Madsen et al. 2005).

    Parameters
    ----------
    num_components
        Left out, it is inferred under a Dirichlet process.
    atom_prior
        The prior of each component's concentrations. By default it is Gamma(0.1, 0.1).
    """

    num_components: int | None = None
    atom_prior: Any = prior()
    truncation: int | None = field(default=None, kw_only=True)

    @property
    def fixed_size(self) -> int | None:
        return self.num_components

    @property
    def family(self) -> OverdispersedMultinomial:
        return OverdispersedMultinomial()._with(prior=self.atom_prior)

    def _with_family(self, family: OverdispersedMultinomial) -> Self:
        return self._with(atom_prior=family.prior)

    def __post_init__(self) -> None:
        OverdispersedMultinomial(prior=self.atom_prior)
        super().__post_init__()
