"""A fitted topic model whose number of topics is learnt."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from polyax.data import Corpus
from polyax.inference.chain import Chain
from polyax.inference.mixtures.methods import MOST_CROWDED
from polyax.inference.sampler import Schedule
from polyax.inference.topics import lda
from polyax.results.diagnostics import ConvergenceWarning, count_and_interval
from polyax.results.topics import TopicFit


class HDPTopicsFit(TopicFit):
    """A fitted `polyax.models.HDPTopics`.

    Its topics are those that have a token in most of the reference chain's draws, largest first.
    """

    _new_documents = lda.NEW_DOCUMENTS

    @classmethod
    def groups(
        cls, model: Any, data: Corpus, chains: Sequence[Chain], schedule: Schedule
    ) -> dict[str, xr.Dataset]:
        shares = [chain.draws["topic_share"] for chain in chains]
        lasting = [np.mean(x * data.num_tokens > 0.5, axis=0) > 0.5 for x in shares]
        counts, trimmed = np.maximum(np.sum(lasting, axis=1), 1), []
        for chain, share, kept in zip(chains, shares, lasting, strict=True):
            order = np.argsort(-share.mean(axis=0) - kept, kind="stable")[: counts.max()]
            means, snapshots = (
                {name: x[..., order] for name, x in arrays.items()}
                for arrays in (chain.means, chain.snapshots)
            )
            draws = chain.draws | {"topic_share": share[:, order]}
            trimmed.append(Chain(draws, means, snapshots, None))
        groups = super().groups(model, data, trimmed, schedule)
        groups["means"]["num_lasting"] = ("chain", counts)
        return groups

    @property
    def _topics(self) -> pd.Index:
        return super()._topics[: int(self.means["num_lasting"][self.reference_chain])]

    @property
    def doc_topic(self) -> xr.DataArray:
        """The proportion of each topic in each document, leaving out those that come and go."""
        own = super().doc_topic
        return own / own.sum("topic")

    def _known(self, chain: int) -> lda.Known:
        means = self.means.isel(chain=chain)
        return lda.Known(
            *jax.device_put((means["topic_word"].values.T, means["topic_concentration"].values))
        )

    def num_topics(self) -> pd.DataFrame:
        """Give the probability of each number of topics, and of those with 0.1% of the tokens."""
        table = {
            name: self.posterior[variable].to_series().value_counts(normalize=True)
            for name, variable in [
                ("posterior", "num_topics"),
                ("posterior_large", "num_large_topics"),
            ]
        }
        return pd.DataFrame(table).fillna(0).sort_index().rename_axis("num_topics")

    def problems(self) -> list[ConvergenceWarning]:
        found = super().problems()
        if self.tree["sample_stats"].to_dataset()["last_stick_used"].mean() > MOST_CROWDED:
            remedy = f"Use the default method, or truncation={2 * self.model.truncation}"
            found += [
                ConvergenceWarning(f"the last stick is in use, so the truncation binds. {remedy}")
            ]
        return found

    def findings(self) -> list[str]:
        counts = self.posterior["num_topics"]
        means = ", ".join(f"{x:.0f}" for x in counts.mean("draw").values)
        return [
            *super().findings(),
            f"Topics in use: {count_and_interval(counts)}; by chain, {means}.",
        ]
