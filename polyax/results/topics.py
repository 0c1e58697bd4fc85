"""Fitted topic models."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float

from polyax.data import Corpus, as_corpus
from polyax.inference.driver import Chain, run_chains, snapshot_draws
from polyax.inference.sampler import Sampler, Schedule
from polyax.inference.tokens import lay_out
from polyax.inference.topics import lda
from polyax.priors.hyperparameters import check_whole, is_learnt
from polyax.results.alignment import match_topics, overlap
from polyax.results.fit import Fit, label
from polyax.results.observed import corpus_from_group, corpus_to_group, row_labels, word_coordinate

# A topic is stable if every other chain has one that shares this much of its probability.
STABLE = 0.7

# A concentration that is one shared value has no axis.
_AXES = {
    "topic_share": ("topic",),
    "doc_concentration": ("topic",),
    "topic_concentration": ("topic",),
    "word_concentration": ("word",),
    "logit_mean": ("topic",),
    "logit_scale": ("topic",),
    "correlation": ("topic", "other_topic"),
    "topic_word": ("word", "topic"),
    "imputed_word": ("missing",),
    "doc_topic": ("document", "topic"),
}


def _label(
    parts: Sequence[dict[str, np.ndarray]],
    orders: np.ndarray,
    leading: tuple[str, ...],
    coords: dict,
) -> xr.Dataset:
    """Name the axes of the chains' arrays, with each chain's topics put in the given order."""
    group = label(parts, leading, _AXES, coords)
    for variable in group.values():
        for axis in (i for i, dim in enumerate(variable.dims) if str(dim).endswith("topic")):
            for chain, order in enumerate(orders):
                variable.values[chain] = variable.values[chain].take(order, axis - 1)
    return group.transpose(..., "word", missing_dims="ignore")


class TopicFit(Fit):
    """A fitted topic model.

    Correct chains find different sets of topics. So topics and proportions come from one chain,
    `reference_chain`; the others are put in its order, and show how stable each topic is.
    """

    monitored: ClassVar = MappingProxyType({"word_log_probability": 0.03, "doc_entropy": 0.05})
    _new_documents: ClassVar[Sampler]

    @classmethod
    def groups(
        cls, model: Any, data: Corpus, chains: Sequence[Chain], schedule: Schedule
    ) -> dict[str, xr.Dataset]:
        # Sharp topics can be bought with diffuse documents, so both count.
        scores = [np.mean(c.draws["word_log_probability"] - c.draws["doc_entropy"]) for c in chains]
        reference = int(np.argmax(scores))
        topics = [chain.means["topic_word"].T for chain in chains]
        orders = np.stack([match_topics(topics[reference], other) for other in topics])
        orders[reference] = np.arange(len(topics[reference]))
        coords = word_coordinate(data) | {"document": row_labels(data.metadata)}
        means = _label([chain.means for chain in chains], orders, (), coords)
        means["original_topic"] = (("chain", "topic"), orders)
        kept = coords | {"draw": snapshot_draws(schedule)}
        posterior = _label([chain.draws for chain in chains], orders, ("draw",), coords)
        imputed = {"imputed": posterior[["imputed_word"]]} if "imputed_word" in posterior else {}
        return imputed | {
            "posterior": posterior.drop_dims("missing", errors="ignore"),
            "means": means.assign_attrs(reference_chain=reference),
            "snapshots": _label([chain.snapshots for chain in chains], orders, ("draw",), kept),
            "observed_data": corpus_to_group(data),
        }

    _chains_may_differ = True

    def _comparable(self) -> xr.Dataset:
        return self.posterior[list(self.monitored)]

    @abstractmethod
    def _known(self, chain: int) -> Any:
        """Give a chain's posterior means, as `_new_documents` takes them."""

    @cached_property
    def data(self) -> Corpus:
        """The corpus that was fitted."""
        return corpus_from_group(self.tree["observed_data"].to_dataset())

    @property
    def means(self) -> xr.Dataset:
        """Each chain's posterior means of ``topic_word`` and ``doc_topic``."""
        return self.tree["means"].to_dataset()

    @property
    def reference_chain(self) -> int:
        """The chain that explains the tokens and their labels best."""
        return int(self.means.attrs["reference_chain"])

    @property
    def _topics(self) -> pd.Index:
        """The reference chain's topics, which come first."""
        return self.means.indexes["topic"]

    def _of_reference(self, array: xr.DataArray) -> xr.DataArray:
        return array.isel(chain=self.reference_chain, topic=slice(len(self._topics)), drop=True)

    @property
    def topic_word(self) -> xr.DataArray:
        """The probability of each word in each topic."""
        return self._of_reference(self.means["topic_word"])

    @property
    def doc_topic(self) -> xr.DataArray:
        """The proportion of each topic in each document."""
        return self._of_reference(self.means["doc_topic"])

    @cached_property
    def overlap(self) -> pd.DataFrame:
        """The probability that each topic shares with its match in each of the other chains."""
        columns = {
            chain: overlap(self.topic_word.values, topics[: len(self._topics)])
            for chain, topics in enumerate(self.means["topic_word"].values)
            if chain != self.reference_chain
        }
        table = pd.DataFrame(columns, index=self._topics, dtype=float)
        return table.rename_axis(columns="chain")

    @property
    def stability(self) -> pd.Series:
        """Each topic's mean `overlap`, from 0 to 1. It is NaN if there was only one chain."""
        return self.overlap.mean(axis=1).rename("stability")

    def top_words(self, n: int = 10) -> pd.DataFrame:
        """Give each topic's ``n`` most probable words, in a row for each topic."""
        check_whole("n", n, 1)
        best = np.argsort(-self.topic_word.values, axis=1, kind="stable")[:, :n]
        ranks = pd.RangeIndex(1, best.shape[1] + 1, name="rank")
        return pd.DataFrame(self.means["word"].values[best], self._topics, ranks)

    def summary(self, num_words: int = 8) -> pd.DataFrame:
        """Give each topic's share of the tokens, stability and top words, largest first.

        ``stable`` marks the topics that every chain found.
        """
        shares = self._of_reference(self.posterior["topic_share"]).mean("draw")
        table = {
            "share": shares.to_series().astype(float),
            "stability": self.stability,
            "stable": self.overlap.min(axis=1) >= STABLE,
            "words": self.top_words(num_words).astype(str).agg(" ".join, axis=1),
        }
        return pd.DataFrame(table).sort_values("share", ascending=False)

    def __repr__(self) -> str:
        chains = self.posterior.sizes["chain"]
        table, size = self.summary(), len(self._topics)
        agreement = f"All chains found {table['stable'].sum()} of the {size} topics."
        rows = [
            f"{topic:>5}  {share:5.1%}  {stability:9.2f}{' *'[stable]} {words}"
            for topic, share, stability, stable, words in table.head(30).itertuples()
        ]
        return "\n".join(
            [
                f"{type(self.model).__name__} with {size} topics on {self.data}",
                f"{self._describe_run()}; topics are those of chain {self.reference_chain}. "
                + (agreement + " (*)" if chains > 1 else "Stability needs a second chain."),
                "topic  share  stability  words",
                *rows,
                *([f"... and {size - 30} more in summary()"] if size > 30 else []),
            ]
        )

    def _match_words(self, documents: Any) -> Corpus:
        corpus, known = as_corpus(documents), self.data
        if corpus.vocabulary is not None and known.vocabulary is not None:
            return corpus.with_words(known.words)
        if corpus.shape[1] != known.shape[1]:
            raise ValueError(
                f"the documents have {corpus.shape[1]:,} columns, but the fit has "
                f"{known.shape[1]:,} words. To match words by name, give both a vocabulary"
            )
        return corpus

    def _infer(
        self, corpus: Corpus, chains: Sequence[int], num_sweeps: int, seed: int
    ) -> list[Float[np.ndarray, "document topic"]]:
        check_whole("num_sweeps", num_sweeps, 1)
        check_whole("seed", seed, 0)
        schedule = Schedule(num_sweeps // 4, num_sweeps - num_sweeps // 4)
        tokens, known = lay_out(corpus, self.means.sizes["topic"]), [*map(self._known, chains)]
        runs = run_chains(self._new_documents, tokens, known, schedule, seed)
        return [run.means["doc_topic"] for run in runs]

    def transform(self, documents: Any, *, num_sweeps: int = 200, seed: int = 0) -> xr.DataArray:
        """Infer the topic proportions of new documents, with the topics held at `topic_word`.

        If both the fit and the documents have a vocabulary, words are matched by name, and those
        that the fit does not know are left out.
        """
        corpus = self._match_words(documents)
        [proportions] = self._infer(corpus, [self.reference_chain], num_sweeps, seed)
        coords = {"document": row_labels(corpus.metadata), "topic": self._topics.values}
        own = proportions[:, : len(self._topics)]
        return xr.DataArray(own / own.sum(axis=1, keepdims=True), coords, name="doc_topic")

    def perplexity(
        self, documents: Any, *, given: Any = None, num_sweeps: int = 200, seed: int = 0
    ) -> float:
        """Score held-out tokens, as exp(−mean log probability). Lower is better.

        Each document's proportions are inferred from some of its tokens, and the others are scored,
        with probabilities pooled over the chains. Words are matched as in `transform`.

        Parameters
        ----------
        documents
            Documents that the fit has not seen. A random half of their tokens is scored.
        given
            Other tokens of the same documents, from which to infer proportions. Then all of
            ``documents`` is scored. See `Corpus.split_tokens`.
        """
        scored = self._match_words(documents)
        seen, scored = (
            scored.split_tokens(0.5, seed=seed)
            if given is None
            else (self._match_words(given), scored)
        )
        if len(seen) != len(scored):
            raise ValueError(f"given has {len(seen):,} documents, not the same {len(scored):,}")
        if scored.num_tokens == 0:
            raise ValueError("the documents have too few known words to score")
        topics, entries = self.means["topic_word"].values, scored.counts.tocoo()
        probs = np.zeros(entries.nnz)
        inferred = self._infer(seen, range(len(topics)), num_sweeps, seed)
        for theta, phi in zip(inferred, topics, strict=True):
            for start in range(0, entries.nnz, 2**14):
                part = slice(start, start + 2**14)
                probs[part] += np.vecdot(theta[entries.row[part]], phi.T[entries.col[part]])
        return float(np.exp(-np.average(np.log(probs / len(topics)), weights=entries.data)))


class LDAFit(TopicFit):
    """A fitted `polyax.models.LDA`. Learnt concentrations are in the posterior."""

    _new_documents = lda.NEW_DOCUMENTS

    def imputed_words(self) -> pd.DataFrame:
        """Give draws of the words that ``Collapsed(missing_words=...)`` named, a row for each."""
        if "imputed" not in self.tree:
            raise ValueError("no words were missing. Fit with method=Collapsed(missing_words=...)")
        draws = np.concatenate(self.tree["imputed"].to_dataset()["imputed_word"].values).T
        documents = np.repeat(
            self.means["document"].values, np.asarray(self.settings["missing_words"], int)
        )
        words = pd.DataFrame(self.means["word"].values[draws], pd.Index(documents, name="document"))
        return words.rename_axis(columns="sample")

    def _known(self, chain: int) -> lda.Known:
        alpha = self.model.doc_concentration
        if is_learnt(alpha):
            alpha = self.posterior["doc_concentration"][chain].mean("draw")
        elif np.ndim(alpha):
            alpha = alpha[self.means["original_topic"].values[chain]]
        topics = self.means["topic_word"].values[chain].T
        return lda.Known(*jax.device_put((topics, np.array(alpha, float))))
