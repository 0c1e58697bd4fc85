"""A fitted correlated topic model."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float

from polyax.data import Corpus
from polyax.distributions.logistic_normal import contrast_basis
from polyax.inference.blocks.logits import CentredNormal
from polyax.inference.driver import Chain
from polyax.inference.sampler import Schedule
from polyax.inference.topics import ctm
from polyax.results.diagnostics import summarise
from polyax.results.topics import TopicFit


class CTMFit(TopicFit):
    """A fitted `polyax.models.CTM`.

    Means, scales and correlations are those of the centred log-ratios, log θ_k − mean_j log θ_j.
    These sum to 0, so K unrelated topics of equal spread have correlation −1 / (K − 1), not 0.
    """

    _new_documents = ctm.NEW_DOCUMENTS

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

    def _known(self, chain: int) -> ctm.Known:
        basis, covariance = contrast_basis(self.model.num_topics), self._covariance(chain).values
        precision = basis.T @ np.linalg.solve(basis @ covariance @ basis.T, basis)
        mean = self.posterior["logit_mean"][chain].mean("draw").values
        topics = self.means["topic_word"].values[chain].T
        return ctm.Known(
            jax.device_put(topics), CentredNormal(*jax.device_put((mean, covariance, precision)))
        )
