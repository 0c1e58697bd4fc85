"""Normal components, with full, diagonal or spherical covariances."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array, Float
from numpyro import distributions as dist

from polyax.components.base import (
    Atoms,
    Coding,
    Component,
    Labels,
    Parameters,
    Rows,
    Scorer,
    Statistics,
    Urn,
    sum_by_label,
)
from polyax.data import NumberTable
from polyax.distributions import NormalInverseWishart
from polyax.distributions.fusion import on_cpu, stored
from polyax.distributions.gamma import draw_gamma
from polyax.distributions.small_matrices import cholesky, solve_lower
from polyax.distributions.special import log_ratio, product
from polyax.distributions.uniform import Key, draw_normal_and_uniform
from polyax.priors.names import check_names
from polyax.priors.record import prior

# A full covariance has the square of this many entries, for each of tens of atoms.
MAX_FULL_COLUMNS = 1000
# XLA vectorises a sum over this few columns only when it is written out.
_SHORT = 16


def moments(values: Float[np.ndarray, "row column"]) -> tuple[np.ndarray, np.ndarray]:
    """Give each column's mean and standard deviation, or 1 for that of a constant column."""
    constant, mean = values.min(axis=0) == values.max(axis=0), values.mean(axis=0)
    parts = np.array_split(values, 1 + values.size // 2**22)
    spread = np.sqrt(sum(((part - mean) ** 2).sum(axis=0) for part in parts) / len(values))
    return np.where(constant, values[0], mean), np.where(constant, 1, spread)


@dataclass(frozen=True, eq=False, repr=False)
class Gaussian(Component):
    """Normal rows, under a conjugate prior.

    Parameters
    ----------
    covariance
        ``"full"``, ``"diagonal"`` or ``"spherical"``. A diagonal one has the marginal priors of the
        full one's variances. A spherical one is one such factor times the diagonal of the prior's
        ``scale_matrix``, so by default it is round once the columns are standardised.
    prior
        A `polyax.distributions.NormalInverseWishart`, in the data's own units. By default it is
        centred on the data, with ``mean_precision`` 0.1 and ``df`` D + 2 + ⌊D² / rows⌋ for D
        columns, and expects a cluster to have a quarter of each column's variance. A column that is
        the same in every row says nothing of clusters, and is then left out.
    """

    covariance: Literal["full", "diagonal", "spherical"] = "full"
    prior: NormalInverseWishart | None = prior()

    def __post_init__(self) -> None:
        check_names([self.covariance], ["full", "diagonal", "spherical"], "covariance")
        if self.prior is not None and not isinstance(self.prior, NormalInverseWishart):
            raise TypeError("prior must be a polyax.distributions.NormalInverseWishart")
        if self.prior is not None:
            self.prior.validate()

    def _kept(self, table: NumberTable) -> np.ndarray:
        width = table.shape[1]
        varies = np.flatnonzero(table.values.min(axis=0) < table.values.max(axis=0))
        if self.prior is None:
            return varies if len(varies) else np.arange(width)
        if np.shape(self.prior.loc) not in ((width,), (len(varies),)):
            raise ValueError(
                f"the prior's loc has shape {np.shape(self.prior.loc)}, for {width} columns"
            )
        return np.arange(width) if np.size(self.prior.loc) == width else varies

    def resolve(self, table: NumberTable) -> Self:
        kept = self._kept(table)
        if self.covariance == "full" and len(kept) > MAX_FULL_COLUMNS:
            raise ValueError(
                f"full covariances suit at most {MAX_FULL_COLUMNS:,} columns. Use "
                "Gaussian('diagonal')"
            )
        if self.prior is not None:
            return self
        (centre, scale), df, weight = moments(table.values), len(kept) + 2.0, 3.0
        if self.covariance == "full":
            # With few rows, a free covariance would absorb the gaps between clusters.
            df = weight = df + len(kept) ** 2 // table.shape[0]
        return self._with(
            prior=NormalInverseWishart(
                centre[kept], 0.1, df, np.diag(weight / 4 * scale[kept] ** 2)
            )
        )

    def coding(self, table: NumberTable) -> Coding:
        """In the samplers' units the prior has mean 0, and its scale matrix a diagonal of 1."""
        kept, dtype = self._kept(table), jnp.result_type(float)
        loc, mean_precision, df, matrix = (np.asarray(x, float) for x in cast(tuple, self.prior))
        scale = np.sqrt(np.diag(matrix))
        unit = matrix / np.outer(scale, scale) if self.covariance == "full" else np.ones(len(loc))
        family = self._with(prior=NormalInverseWishart(0 * loc, mean_precision, df, unit))

        def encode(table: NumberTable, rows: Any) -> Rows:
            return Rows(((table.values[rows][:, kept] - loc) / scale).astype(dtype))

        def decode(atoms: dict[str, np.ndarray]) -> Parameters:
            found: Parameters = {"mean": (("column",), loc + scale * atoms["mean"])}
            if "variance" in atoms:
                return found | {"sd": (("column",), scale * np.sqrt(atoms["variance"]))}
            matrices = atoms["covariance"] * np.outer(scale, scale)
            spread = np.sqrt(np.diagonal(matrices, axis1=1, axis2=2))
            return found | {
                "sd": (("column",), spread),
                "covariance": (("column", "other_column"), matrices),
            }

        names = dict.fromkeys(["column", "other_column"], table.columns[kept])
        return Coding(family, encode, decode, names, float(np.log(scale).sum()))

    @property
    def _prior(self) -> tuple[int, Any, Any, Any]:
        """The width, κ, the degrees of freedom of each covariance or variance, and Ψ."""
        loc, mean_precision, df, scale = cast(tuple, self.prior)
        width = np.shape(loc)[0]
        return width, mean_precision, df if self.covariance == "full" else df - width + 1, scale

    def declare(self, size: int, width: int, given: None) -> Atoms:
        _, mean_precision, df, scale = self._prior
        if self.covariance == "full":
            matrix = numpyro.sample(
                "covariance", dist.InverseWishart(df, scale).expand([size]).to_event()
            )
            law = dist.MultivariateNormal(jnp.zeros(width), matrix / mean_precision)
            return {"covariance": matrix, "mean": numpyro.sample("mean", law.to_event())}
        shape = size, width if self.covariance == "diagonal" else 1
        variance = numpyro.sample(
            "variance", dist.InverseGamma(df / 2, 0.5).expand(shape).to_event()
        )
        law = dist.Normal(jnp.zeros(width), jnp.sqrt(variance / mean_precision))
        return {"variance": variance, "mean": numpyro.sample("mean", law.to_event())}

    def distribution(self, atoms: Atoms, given: None) -> dist.Distribution:
        if "variance" in atoms:
            return dist.Normal(atoms["mean"], jnp.sqrt(atoms["variance"])).to_event(1)
        return dist.MultivariateNormal(atoms["mean"], atoms["covariance"])

    def scorer(self, atoms: Atoms) -> Scorer:
        """Whiten and then square. Expanded squares would cancel for a tight, distant cluster."""
        mean = atoms["mean"]
        size, width = mean.shape
        if "variance" in atoms:
            whiten = diagonal = jnp.broadcast_to(lax.rsqrt(atoms["variance"]), mean.shape)
            offset = whiten * mean
        else:
            identity = jnp.broadcast_to(jnp.eye(width), (size, width, width))
            whiten = solve_lower(cholesky(atoms["covariance"]), identity)
            diagonal = jnp.diagonal(whiten, axis1=1, axis2=2)
            offset = (whiten * mean[:, None]).sum(axis=2)
        constant = jnp.log(diagonal).sum(axis=1) - width / 2 * math.log(2 * math.pi)

        def score(rows: Rows) -> Float[Array, "atom row"]:
            x = stored(rows.values.T)

            def one(atom: tuple[Array, ...]) -> Float[Array, " row"]:
                matrix, shift, height = atom
                if matrix.ndim == 1:
                    white = matrix[:, None] * x - shift[:, None]
                    return (
                        height - (sum(white**2) if width <= _SHORT else (white**2).sum(axis=0)) / 2
                    )
                if width > _SHORT:
                    return height - ((product(matrix, x) - shift[:, None]) ** 2).sum(axis=0) / 2
                rows = (
                    sum(matrix[j, k] * x[k] for k in range(j + 1)) - shift[j] for j in range(width)
                )
                return height - sum(row**2 for row in rows) / 2

            parts = tuple(part.astype(x.dtype) for part in (whiten, offset, constant))
            return lax.map(one, parts) if on_cpu() and x.size > 1000 else jax.vmap(one)(parts)

        return score

    def statistics(self, row: Rows) -> Statistics:  # type: ignore[override]
        x = row.values
        if self.covariance == "full":
            return {"moments": jnp.outer(jnp.r_[1, x], jnp.r_[1, x])}
        return {"count": jnp.ones(1), "sum": x, "squares": x**2}

    def summarise(self, rows: Rows, labels: Labels, size: int) -> Statistics:
        if self.covariance != "full":
            return super().summarise(rows, labels, size)
        # Outer products vectorise when their side is a multiple of 4.
        side = rows.shape[1] + 1
        points = jnp.pad(rows.values.astype(float), ((0, 0), (1, -side % 4)), constant_values=1)
        if side > 2 * _SHORT or size <= 2:
            own = lax.map(
                lambda h: product(jnp.where(labels == h, points.T, 0), points), jnp.arange(size)
            )
        else:
            points = stored(points)
            own = sum_by_label(points[:, :, None] * points[:, None], labels, size)
        return {"moments": own[:, :side, :side]}

    def _posterior(self, statistics: Statistics) -> NormalInverseWishart:
        """Unless covariances are full, ``df`` and the scale have a column for each variance."""
        width, mean_precision, df, scale = self._prior
        if self.covariance == "full":
            every = statistics["moments"]
            count, total = every[:, 0, 0], every[:, 0, 1:]
            loc = total / (mean_precision + count)[:, None]
            scatter = every[:, 1:, 1:] - loc[:, None] * total[..., None]
            return NormalInverseWishart(loc, mean_precision + count, df + count, scale + scatter)
        count, total = statistics["count"], statistics["sum"]
        loc = total / (mean_precision + count)
        scatter, pooled = statistics["squares"] - loc * total, self.covariance == "spherical"
        scatter = scatter.sum(axis=1, keepdims=True) if pooled else scatter
        return NormalInverseWishart(
            loc, mean_precision + count, df + count * (width if pooled else 1), 1 + scatter
        )

    def log_marginal(self, statistics: Statistics) -> Float[Array, " atom"]:  # type: ignore[override]
        width = self._prior[0]
        (_, precision, df, scale) = map(jnp.asarray, self._posterior(statistics))
        rest = -width / 2 * (jnp.log(precision) + precision * math.log(math.pi)).ravel()
        if self.covariance != "full":
            return rest + (gammaln(df / 2) - df / 2 * jnp.log(scale)).sum(axis=1)
        roots = jnp.diagonal(cholesky(scale), axis1=1, axis2=2)
        return rest + (
            gammaln((df[:, None] - np.arange(width)) / 2) - df[:, None] * jnp.log(roots)
        ).sum(axis=1)

    def draw(self, key: Key, statistics: Statistics) -> Atoms:  # type: ignore[override]
        posterior: Any = self._posterior(statistics)
        if self.covariance == "full":
            return dict(zip(["mean", "covariance"], posterior.sample(key), strict=True))
        (loc, precision, df, scale), keys = posterior, jax.random.split(key)
        variance = scale / (2 * draw_gamma(keys[0], jnp.broadcast_to(df / 2, scale.shape)))
        noise = draw_normal_and_uniform(keys[1], loc.shape)[0]
        return {"mean": loc + noise * jnp.sqrt(variance / precision), "variance": variance}

    def estimate(self, key: Key, statistics: Statistics) -> Atoms:
        loc, _, df, scale = map(jnp.asarray, self._posterior(statistics))
        if self.covariance == "full":
            return {"mean": loc, "covariance": scale / df[:, None, None]}
        return {"mean": loc, "variance": scale / df}

    def urn(self, statistics: Statistics, rows: Rows) -> Urn:
        """Keep the inverse and log-determinant of M = Σ (1, x)(1, x)ᵀ + prior.

        |M| is κ |Ψ| of the posterior, and a row changes both by a term of rank one.
        """
        if self.covariance != "full":
            return super().urn(statistics, rows)
        width, mean_precision, df, scale = self._prior
        factor = cholesky(
            statistics["moments"] + jax.scipy.linalg.block_diag(mean_precision, scale)
        )
        root = solve_lower(factor, jnp.broadcast_to(jnp.eye(width + 1), factor.shape))
        log_det = 2 * jnp.log(jnp.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)
        points = jnp.pad(rows.values.astype(float), ((0, 0), (1, 0)), constant_values=1)
        # What a row adds to the log-marginal that depends on the atom's count alone.
        n = jnp.arange(len(points) + 1.0)
        steps = (
            gammaln((df + n + 1) / 2)
            - gammaln((df + n + 1 - width) / 2)
            - width / 2 * math.log(math.pi)
        )
        steps += jnp.log(mean_precision + n) / 2 + (df + n + 1 - width) / 2 * jnp.log1p(
            1 / (mean_precision + n)
        )

        def score(cache: tuple, i: Array, sign: Array) -> Array:
            (inverse, log_det, count), x = cache, points[i]
            pairs = [(j, k) for j in range(width + 1) for k in range(j + 1)]
            if len(pairs) <= 21:
                form = sum(inverse[j, k] * (x[j] * x[k] * (1 + (j != k))) for j, k in pairs)
            else:
                form = (inverse * jnp.outer(x, x)[..., None]).sum(axis=(0, 1))
            change = log_ratio(jnp.ones_like(sign), 1 + sign * form, sign * form).log
            return steps[count - (sign < 0)] - (log_det + sign * (df + count + sign) * change) / 2

        def move(cache: tuple, i: Array, atom: Array, sign: Array) -> tuple:
            (inverse, log_det, count), x = cache, points[i]
            own = inverse[..., atom]
            u = (own * x).sum(axis=1)
            form = sign * (u * x).sum()
            changed = (
                own - sign * jnp.outer(u, u) / (1 + form),
                log_det[atom] + jnp.log1p(form),
                count[atom] + sign.astype(int),
            )
            return tuple(
                lax.dynamic_update_index_in_dim(old, new, atom, -1)
                for old, new in zip(cache, changed, strict=True)
            )

        inverse = jnp.moveaxis(product(root.mT, root), 0, -1)
        return Urn(
            (inverse, log_det, jnp.round(statistics["moments"][:, 0, 0]).astype(int)),
            score,
            move,
            is_plain=inverse.size < 4096,
        )
