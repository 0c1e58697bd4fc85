"""A fitted correlated topic model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float

from polyax.data import Corpus
from polyax.data.formula import Design, parse
from polyax.distributions.logistic_normal import contrast_basis
from polyax.inference.blocks.logits import CentredNormal
from polyax.inference.chain import Chain
from polyax.inference.sampler import Schedule
from polyax.inference.tokens import Tokens, lay_out
from polyax.inference.topics import ctm
from polyax.results.diagnostics import band, summarise
from polyax.results.prevalence import covariate_values, expected_shares
from polyax.results.topics import TopicFit


class CTMFit(TopicFit):
    """A fitted `polyax.models.CTM`.

    Means, scales and correlations are those of the centred log-ratios, log θ_k − mean_j log θ_j.
    These sum to 0, so K unrelated topics of equal spread have correlation −1 / (K − 1), not 0.
    With a formula, ``coefficients`` are theirs too, and ``logit_mean`` is at the mean covariates.
    """

    _new_documents = ctm.NEW_DOCUMENTS

    @classmethod
    def _coordinates(cls, model: Any, data: Corpus) -> dict[str, Any]:
        terms = {"term": design.terms[1:].to_numpy()} if (design := model.design(data)) else {}
        return super()._coordinates(model, data) | terms

    @classmethod
    def groups(
        cls, model: Any, data: Corpus, chains: Sequence[Chain], schedule: Schedule
    ) -> dict[str, xr.Dataset]:
        """Once the topics are aligned, keep each pair once, and not the constant diagonal."""
        groups = super().groups(model, data, chains, schedule)
        first, second = np.triu_indices(model.num_topics, 1)
        pairs = groups["posterior"]["correlation"].values[:, :, first, second]
        names = np.array([*map("{}-{}".format, first, second)], object)
        posterior = groups["posterior"].drop_dims("other_topic")
        posterior = posterior.assign(correlation=(("chain", "draw", "pair"), pairs), pair=names)
        if design := model.design(data):
            standard = posterior["coefficients"]
            posterior["coefficients"] = standard.copy(
                data=standard.values / design.scale[1:, None].astype(standard.dtype)
            )
        return groups | {"posterior": posterior}

    def _mean_matrix(self, chain: int, scale: Float[np.ndarray, "#draw topic"]) -> xr.DataArray:
        """Average scale_i correlation_ij scale_j over a chain's draws."""
        first, second = np.triu_indices(self.model.num_topics, 1)
        scale, topics = scale.astype(float), self.means["topic"].values
        pairs = self.posterior["correlation"].values[chain] * scale[:, first] * scale[:, second]
        matrix = np.diag((scale**2).mean(axis=0))
        matrix[first, second] = matrix[second, first] = pairs.mean(axis=0)
        return xr.DataArray(matrix, {"topic": topics, "other_topic": topics})

    def _covariance(self, chain: int) -> xr.DataArray:
        return self._mean_matrix(chain, self.posterior["logit_scale"].values[chain])

    @property
    def covariance(self) -> xr.DataArray:
        """The posterior mean covariance of the centred log-ratios."""
        return self._covariance(self.reference_chain)

    @property
    def correlation(self) -> xr.DataArray:
        """The posterior mean correlation of the centred log-ratios."""
        return self._mean_matrix(self.reference_chain, np.ones((1, self.model.num_topics)))

    def correlations(self, prob: float = 0.9) -> pd.DataFrame:
        """Give each pair of topics, most positively correlated first, with a central interval.

        The draws are the reference chain's. ``mcse`` is the Monte Carlo error of the mean.
        """
        table = summarise(self.posterior["correlation"][[self.reference_chain]], prob)
        pairs = np.triu_indices(self.model.num_topics, 1)
        table.index = pd.MultiIndex.from_arrays(pairs, names=["topic", "other_topic"])
        return table.sort_values("mean", ascending=False)

    @cached_property
    def design(self) -> Design | None:
        """The formula's matrix, if there is one."""
        return self.model.design(self.data)

    def _values_of(self, covariate: str) -> tuple[pd.Index, bool]:
        if self.design is None:
            raise ValueError("this needs covariates, as in CTM(20, formula='~ party')")
        return covariate_values(self.design, self.data.metadata, covariate)

    def _shares(
        self, chain: int, covariate: str, values: Any
    ) -> Float[np.ndarray, "sample value topic"]:
        design: Any = self.design
        return expected_shares(
            self.posterior.isel(chain=chain), design, self.data.metadata, covariate, values
        )

    def prevalence(self, covariate: str, values: Any = None, *, prob: float = 0.9) -> pd.DataFrame:
        """Give each topic's expected share if every document had each value, with an interval.

        The other covariates stay as they are. By default the values are all levels, or a grid.
        """
        usual = self._values_of(covariate)[0]
        values = usual if values is None else pd.Index(np.atleast_1d(values), name=covariate)
        shares = self._shares(self.reference_chain, covariate, values).mT
        return band(
            shares.reshape(len(shares), -1),
            pd.MultiIndex.from_product([self._topics, values]),
            prob,
        )

    @cached_property
    def _contrasts(self) -> xr.DataArray:
        names, parts = [], []
        for name in sorted(parse(self.model.formula or "~ 1").covariates) or [""]:
            values, levels = self._values_of(name)
            if levels:
                names += [f"{name} {x} against {values[0]}" for x in values[1:]]
            else:
                column = self.data.metadata[name]
                values = pd.Index(column.quantile([0.25, 0.75], "nearest"))
                values = values if values.is_unique else pd.Index([column.min(), column.max()])
                names += [f"{name} from {values[0]:g} to {values[1]:g}"]
            shares = np.stack(
                [self._shares(c, name, values) for c in range(self.posterior.sizes["chain"])]
            )
            parts.append(shares[:, :, 1:] - shares[:, :, :1])
        coords = {"effect": names, "topic": self._topics}
        return xr.DataArray(np.concatenate(parts, axis=2), coords, ("chain", "draw", *coords))

    def effects(self, prob: float = 0.9) -> pd.DataFrame:
        """Give the change in each topic's `prevalence` from each covariate, with an interval.

        A level is set against the baseline, and a number goes from its lower to its upper quartile.
        The draws are the reference chain's. ``lowest`` and ``highest`` are the extremes of all the
        chains' means for their matching topics, and ``replicated`` marks an effect whose interval
        lies on the same side of 0 in every chain.
        """
        each = [summarise(self._contrasts[[c]], prob) for c in range(len(self._contrasts))]
        means, lower, upper = (
            np.array([x[name] for x in each]) for name in ("mean", "lower", "upper")
        )
        replicated = np.asarray((lower > 0).all(axis=0) | (upper < 0).all(axis=0))
        return each[self.reference_chain].assign(
            lowest=means.min(axis=0), highest=means.max(axis=0), replicated=replicated
        )

    def findings(self) -> list[str]:
        found, names = super().findings(), self.topic_names
        first, second = (pairs := self.correlations()).index[0]
        if pairs["lower"].iloc[0] > 0:
            found += [
                f"Most correlated: [{names[first]}] and [{names[second]}], at "
                f"{pairs['mean'].iloc[0]:.2f}."
            ]
        for effect, table in (
            list(self.effects().groupby("effect", sort=False))[:6] if self.design else ()
        ):
            sure = table.droplevel(0).query("replicated")["mean"]
            largest = sure[sure.abs().nlargest(3).index]
            changes = ", ".join(f"[{names[k]}] {100 * x:+.1f}" for k, x in largest.items())  # type: ignore[call-overload]
            most = f", most of all {changes} points of share" * bool(len(sure))
            found += [f"For {effect}, {len(sure)} of the topics change in every chain{most}."]
        return found

    def tables(self) -> dict[str, pd.DataFrame]:
        effects = {"effects": self.effects()} if self.design else {}
        return super().tables() | {"correlations": self.correlations()} | effects

    def _lay_out(self, corpus: Corpus) -> Tokens:
        """Documents that come with none of the covariates are taken to have the mean ones."""
        if self.design is None or not parse(self.model.formula).covariates & set(corpus.metadata):
            return super()._lay_out(corpus)
        return lay_out(
            corpus, self.model.num_topics, design=self.design.standardise(corpus.metadata)[:, 1:]
        )

    def _known(self, chain: int) -> ctm.Known:
        basis, covariance = contrast_basis(self.model.num_topics), self._covariance(chain).values
        precision = basis.T @ np.linalg.solve(basis @ covariance @ basis.T, basis)
        means = self.posterior.isel(chain=chain).mean("draw")
        effects = self.design and means["coefficients"].values * self.design.scale[1:, None]
        normal = CentredNormal(means["logit_mean"].values, covariance, precision)  # type: ignore[arg-type]
        return jax.device_put(ctm.Known(self.means["topic_word"].values[chain].T, normal, effects))  # type: ignore[arg-type]
