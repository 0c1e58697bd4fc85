"""Mixtures for rows in groups, which differ in what the groups share."""

from dataclasses import dataclass, field
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float, Int
from numpyro import distributions as dist

from polyax.components import Component, Gaussian
from polyax.components.shifted import ShiftedGaussian
from polyax.data.groups import Groups, check_group_column, read_groups
from polyax.distributions import GeneralizedDirichlet, StickBreaking
from polyax.models.mixtures import MAX_ATOMS, MAX_NESTED_ATOMS, AnyFamily, declare_rows
from polyax.priors.hyperparameters import (
    Hyperparameter,
    check_single,
    check_whole,
    declare,
)
from polyax.priors.record import prior

MAX_GROUPS = 100_000


def weights_about(top: Float[Array, " atom"], alpha: Array) -> GeneralizedDirichlet:
    """Give Dirichlet(αλ), with a floor under concentrations that would underflow."""
    return GeneralizedDirichlet.from_dirichlet(jnp.maximum(alpha * top, 1e-25))


@dataclass(frozen=True, eq=False, repr=False)
class Grouped(AnyFamily):
    """A mixture for each group of rows.

    Parameters
    ----------
    group
        The column that names each row's group.
    concentration
        β, which governs the number of clusters. By default it is learnt, under Gamma(2, 2).
    group_concentration
        α, which governs how groups differ, as each model says. By default it is learnt.

    ``component`` and ``columns`` are those of `polyax.models.DPMixture`.
    """

    labels: None = field(default=None, init=False)
    group: str = field(kw_only=True)
    group_concentration: Hyperparameter | None = prior()

    def __post_init__(self) -> None:
        check_group_column(self.group)
        super().__post_init__()
        check_single("group_concentration", self.group_concentration)
        if self.group in (self.columns or ()):
            raise ValueError(f"{self.group!r} names the groups, so leave it out of columns")

    def _defaults(self) -> dict[str, Any]:
        return {
            "concentration": dist.Gamma(2.0, 2.0),
            "group_concentration": dist.LogNormal(1.0, 2.0),
        }

    def read(self, data: Any) -> Any:
        return self.family.read(data, self.columns, [self.group])

    def _first_truncation(self, table: Any) -> int:
        """Groups call for more clusters, and many rows for more room after them."""
        return super()._first_truncation(table) + 12 * (table.shape[0] > 1000)

    def groups(self, table: Any) -> Groups:
        return read_groups(table.covariates, self.group)

    def resolve(self, data: Any) -> Self:
        table = self.read(data)
        if (count := len(self.groups(table).names)) > MAX_GROUPS:
            raise ValueError(
                f"column {self.group!r} has {count:,} groups; the limit is {MAX_GROUPS:,}"
            )
        return super().resolve(table)


@dataclass(frozen=True, eq=False, repr=False)
class DependentDP(Grouped):
    """Groups have the same weights, and each shifts every Gaussian atom (De Iorio et al. 2004).

    Group j has the mean μ_h + δ_jh in cluster h, with δ_jh ~ N(0, Σ_h / α). So α is how many rows'
    worth of evidence there is that a group's cluster lies where all groups' do. By default it is
    learnt, under LogNormal(1, 2). The other parameters are those of `Grouped`.
    """

    truncation: int | None = field(default=None, kw_only=True)

    @property
    def family(self) -> ShiftedGaussian:
        if type(self.component) is not Gaussian:
            raise TypeError(
                f"DependentDP shifts Gaussian components, not {self.component!r:.80}. HDPMixture "
                "takes any family"
            )
        return ShiftedGaussian(self.component.covariance)._with(
            prior=self.component.prior,
            group=self.group,
            group_concentration=self._with_defaults().group_concentration,
        )

    def _with_family(self, family: Any) -> Self:
        return self._with(component=self.component._with(prior=family.prior))


@dataclass(frozen=True, eq=False, repr=False)
class OwnWeights(Grouped):
    """A model in which a row's weights depend on its group."""

    def arguments(self, data: Any) -> dict[str, Any]:
        groups, arguments = self.groups(self.read(data)), super().arguments(data)
        del arguments["num_classes"], arguments["known"]
        return arguments | {"groups": groups.codes, "num_groups": len(groups.names)}


@dataclass(frozen=True, eq=False, repr=False)
class _Hierarchical(OwnWeights):
    def program(  # type: ignore[override]
        self,
        family: Component,
        num_atoms: int,
        width: int,
        given: Any,
        groups: Int[np.ndarray, " row"],
        num_groups: int,
        y: Any = None,
    ) -> None:
        """The NumPyro model, in the units of `coding`. Without ``y`` it simulates."""
        top = self._declare_weights("weights", num_atoms)
        alpha = declare("group_concentration", self._with_defaults().group_concentration, 1)
        law = weights_about(top, alpha).expand([num_groups])
        own = numpyro.sample("group_weights", law.to_event())
        atoms = family.declare(num_atoms, width, given)
        declare_rows(family, atoms, jnp.log(own)[groups].T, given, np.full(len(groups), -1), y)


@dataclass(frozen=True, eq=False, repr=False)
class GroupedMixture(_Hierarchical):
    """Groups share ``num_components`` atoms: λ ~ Dirichlet(β, …, β), and π_j ~ Dirichlet(αλ).

    The larger α, the more alike the groups. By default it is learnt, under LogNormal(1, 2). The
    other parameters are those of `Grouped`.
    """

    num_components: int  # type: ignore[misc]  # The fields before it are keyword-only.

    def __post_init__(self) -> None:
        check_whole("num_components", self.num_components, 1)
        super().__post_init__()

    @property
    def fixed_size(self) -> int:
        return self.num_components


@dataclass(frozen=True, eq=False, repr=False)
class HDPMixture(_Hierarchical):
    """The hierarchical Dirichlet process (Teh et al. 2006): P₀ ~ DP(β), and P_j ~ DP(α, P₀).

    Groups share a learnt number of atoms, and differ in weights. The larger α, the more alike they
    are. By default it is learnt, under LogNormal(1, 2). The other parameters are those of
    `Grouped`.

    Examples
    --------
    >>> HDPMixture(group="hospital", columns=["weeks"]).columns
    ('weeks',)
    """

    truncation: int | None = field(default=None, kw_only=True)


@dataclass(frozen=True, eq=False, repr=False)
class Nested(OwnWeights):
    """Groups are clustered by a DP(α), and each cluster of them has a distribution from a DP(β).

    Two groups have one distribution with prior probability 1 / (1 + α). By default α is learnt,
    under Gamma(2, 2).

    Parameters
    ----------
    truncation, group_truncation
        The first numbers of atoms in a distribution, and of distributions, to try. Each doubles
        until it does not bind.
    """

    truncation: int | None = field(default=None, kw_only=True)
    group_truncation: int = field(default=16, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("group_truncation", self.group_truncation, 2)
        if self.group_truncation > MAX_ATOMS or (self.depth and self.num_atoms > MAX_NESTED_ATOMS):
            raise ValueError(
                f"there may be at most {MAX_ATOMS:,} distributions, with {MAX_NESTED_ATOMS:,} atoms"
            )

    def _defaults(self) -> dict[str, Any]:
        return dict.fromkeys(["concentration", "group_concentration"], dist.Gamma(2.0, 2.0))

    def program(  # type: ignore[override]
        self,
        family: Component,
        num_atoms: int,
        width: int,
        given: Any,
        groups: Int[np.ndarray, " row"],
        num_groups: int,
        y: Any = None,
    ) -> None:
        """The NumPyro model, in the units of `coding`. Without ``y`` it simulates."""
        count = self.group_truncation
        alpha = declare("group_concentration", self._with_defaults().group_concentration, 1)
        shares = numpyro.sample("shares", StickBreaking(alpha[0], count))
        depth = num_atoms // count if isinstance(self, NestedDP) else num_atoms
        logs = jnp.log(self._declare_weights("distribution_weights", depth, (count,)))
        atoms = family.declare(num_atoms, width, given)
        if y is None:
            with numpyro.plate("group", num_groups):
                labels = numpyro.sample("group_labels", dist.Categorical(shares))
            own = over_all_atoms(logs, num_atoms)[labels[groups]].T
            return declare_rows(family, atoms, own, given, np.full(len(groups), -1), None)
        scores = numpyro.deterministic("atom_scores", family.scorer(atoms)(y))
        by_row = logsumexp(logs[..., None] + scores.reshape(-1, depth, len(groups)), axis=1)
        by_group = jax.ops.segment_sum(by_row.T, groups, num_groups) + jnp.log(shares)
        numpyro.factor("y", logsumexp(numpyro.deterministic("group_scores", by_group), axis=1))
        numpyro.deterministic("atoms", atoms)


def over_all_atoms(
    log_weights: Float[Any, "distribution place"], num_atoms: int
) -> Float[Any, "distribution atom"]:
    """Give each distribution a log weight on every atom: −∞ on those of another distribution."""
    (count, depth), xp = log_weights.shape, log_weights.__array_namespace__()
    if depth == num_atoms:
        return log_weights
    own = np.arange(count)[:, None] == np.arange(num_atoms) // depth
    return xp.where(own, log_weights.reshape(-1), -np.inf)


@dataclass(frozen=True, eq=False, repr=False)
class NestedDP(Nested):
    """The nested Dirichlet process (Rodríguez, Dunson and Gelfand 2008).

    Different distributions share no atom. The family must be conjugate. See `Nested`.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.family.is_conjugate:
            raise TypeError(
                f"NestedDP needs a family with a log_marginal, which {type(self.family).__name__} "
                "lacks. CommonAtoms takes any family"
            )

    @property
    def num_atoms(self) -> int:
        return self.group_truncation * self.depth

    def _first_truncation(self, table: Any) -> int:
        return min(36, super()._first_truncation(table))


@dataclass(frozen=True, eq=False, repr=False)
class CommonAtoms(Nested):
    """The common-atoms model (Denti et al. 2023): all distributions weigh one sequence of atoms.

    See `Nested`.
    """
