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
from jaxtyping import Float, Int

from polyax.data import Corpus, as_corpus
from polyax.inference.chain import Chain, snapshot_draws
from polyax.inference.driver import run_chains
from polyax.inference.sampler import Sampler, Schedule
from polyax.inference.tokens import Tokens, lay_out
from polyax.inference.topics import lda
from polyax.priors.hyperparameters import check_whole, is_learnt
from polyax.results import ldavis
from polyax.results.alignment import match_topics, overlap
from polyax.results.arrays import label
from polyax.results.diagnostics import find_drift
from polyax.results.fit import Fit, Target
from polyax.results.observed import corpus_from_group, corpus_to_group, row_labels, word_coordinate
from polyax.results.topic_words import coherence, frex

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
    "coefficients": ("term", "topic"),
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
            for chain in np.flatnonzero((np.diff(orders) < 0).any(axis=1)):
                variable.values[chain] = variable.values[chain].take(orders[chain], axis - 1)
    return group.transpose(..., "word", missing_dims="ignore")


class TopicFit(Fit):
    """A fitted topic model.

    Correct chains find different sets of topics. So topics and proportions come from one chain,
    `reference_chain`; the others are put in its order, and show how stable each topic is.
    """

    monitored: ClassVar = MappingProxyType({"word_log_probability": 0.03, "doc_entropy": 0.05})
    _new_documents: ClassVar[Sampler]
    _printed_rows = 30
    _glossary: ClassVar = {
        "share": "of all the tokens",
        "stability": "how much of the topic the other chains' best match has too, from 0 to 1",
        "stable": "whether every chain found the topic",
        "npmi": "whether its top words occur in the same documents, from −1 to 1. Above 0 is good",
        "frex": "words that are both frequent in the topic and exclusive to it",
    }

    @classmethod
    def _coordinates(cls, model: Any, data: Corpus) -> dict[str, Any]:
        return word_coordinate(data) | {"document": row_labels(data.metadata)}

    @classmethod
    def groups(
        cls, model: Any, data: Corpus, chains: Sequence[Chain], schedule: Schedule
    ) -> dict[str, xr.Dataset]:
        # Sharp topics can be bought with diffuse documents, so both count.
        scores = [np.mean(c.draws["word_log_probability"] - c.draws["doc_entropy"]) for c in chains]
        reference = int(np.argmax(scores))
        topics = [chain.means["topic_word"].T for chain in chains]
        # A seeded topic has its place in every chain.
        fixed = len(vars(model).get("seed_words") or ())
        orders = np.tile(np.arange(len(topics[reference])), (len(chains), 1))
        for chain in set(range(len(chains))) - {reference}:
            orders[chain, fixed:] = fixed + match_topics(
                *(topics[i][fixed:] for i in (reference, chain))
            )
        coords = cls._coordinates(model, data)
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

    def drift(self) -> pd.DataFrame:
        """A mean over few documents wanders further, though its chain has settled."""
        room = max(1, np.sqrt(300 / self.means.sizes["document"]))
        return find_drift(self.posterior, {name: room * x for name, x in self.monitored.items()})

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

    def _best(
        self, scores: Float[np.ndarray, "topic word"], n: int
    ) -> Int[np.ndarray, "topic rank"]:
        check_whole("n", n, 1)
        return np.argsort(-scores, axis=1, kind="stable")[:, :n]

    def _word_table(self, best: Int[np.ndarray, "topic rank"]) -> pd.DataFrame:
        ranks = pd.RangeIndex(1, best.shape[1] + 1, name="rank")
        return pd.DataFrame(self.means["word"].values[best], self._topics, ranks)

    def top_words(self, n: int = 10) -> pd.DataFrame:
        """Give each topic's ``n`` most probable words, in a row for each topic."""
        return self._word_table(self._best(self.topic_word.values, n))

    def frex_words(self, n: int = 10, *, weight: float = 0.5) -> pd.DataFrame:
        """Give each topic's frequent and exclusive words, with this ``weight`` on exclusivity."""
        if not 0 <= weight <= 1:
            raise ValueError(f"weight must be from 0 to 1, not {weight}")
        return self._word_table(self._best(frex(self.topic_word.values, weight), n))

    def coherence(self, n: int = 10, *, documents: Any = None) -> pd.DataFrame:
        """Give each topic's ``npmi`` and ``umass``: how often its top words share a document.

        Higher is better. They are counted in the fitted corpus, or in other ``documents``.
        """
        corpus = self.data if documents is None else self._match_words(documents)
        return pd.DataFrame(
            coherence(corpus.counts, self._best(self.topic_word.values, n)), self._topics
        )

    def typical_documents(self, n: int = 3) -> pd.DataFrame:
        """Give the documents with the highest proportion of each topic, and their metadata."""
        proportions = np.where(self.data.lengths > 0, self.doc_topic.values.T, 0)
        best = self._best(proportions, n)
        index = pd.MultiIndex.from_product(
            [self._topics, range(1, best.shape[1] + 1)], names=["topic", "rank"]
        )
        found = {
            "document": self.means["document"].values[best].ravel(),
            "proportion": np.take_along_axis(proportions, best, 1).ravel(),
        }
        beside = self.data.metadata.iloc[best.ravel()].set_axis(index)
        return pd.concat([pd.DataFrame(found, index), beside], axis=1)

    @cached_property
    def topic_names(self) -> pd.Series:
        """Each topic's number, and its seeds' label or else its three top words."""
        names = self.top_words(3).astype(str).agg(" ".join, axis=1)
        seeded = pd.Series(
            [label for label, _ in vars(self.model).get("seed_words") or ()], dtype=str
        )
        return self._topics.astype(str) + " " + seeded.reindex(names.index).fillna(names)

    def to_pyldavis(self, **options: Any) -> Any:
        """Give what ``pyLDAvis.save_html`` takes. It counts from 1, so its topic k + 1 is our k."""
        return ldavis.prepare(self, options)

    def tables(self) -> dict[str, pd.DataFrame]:
        proportions = pd.DataFrame(
            self.doc_topic.values, self.data.metadata.index, self.topic_names
        )
        return super().tables() | {
            "summary": self._highlights(),
            "top_words": self.top_words(30),
            "typical_documents": self.typical_documents(5),
            "documents": pd.concat([self.data.metadata, proportions], axis=1),
        }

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
        if seeded := vars(self.model).get("seed_words"):
            table["seed"] = pd.Series([label for label, _ in seeded]).reindex(
                self._topics, fill_value=""
            )
        return pd.DataFrame(table).sort_values("share", ascending=False)

    @cached_property
    def _described(self) -> pd.DataFrame:
        table = self.summary().assign(frex=self.frex_words(6).astype(str).agg(" ".join, axis=1))
        table.insert(3, "npmi", self.coherence()["npmi"])
        return table

    def _highlights(self) -> pd.DataFrame:
        return self._described.copy()

    @property
    def _subject(self) -> str:
        return f"{type(self.model).__name__} with {len(self._topics)} topics on {self.data}"

    def findings(self) -> list[str]:
        if self.posterior.sizes["chain"] == 1:
            return ["Stability needs a second chain."]
        stable = (self.overlap.min(axis=1) >= STABLE).sum()
        found = f"All chains found {stable} of the {len(self._topics)} topics."
        return [f"{found} The topics shown are those of chain {self.reference_chain}."]

    def _print(self, table: pd.DataFrame) -> str:
        labels = table.get("seed", pd.Series("", table.index)).map(lambda x: x and f"[{x}] ")
        rows = (
            f"{x.Index:>5}  {x.share:5.1%}  "
            f"{x.stability:9.2f}{'*' if x.stable else ' '} {label}{x.words}"
            for x, label in zip(table.itertuples(), labels, strict=True)
        )
        return "\n".join(["topic  share  stability  words (*: found by all chains)", *rows])

    def _target(self) -> Target:
        return Target("the probability of each token", self.data.words.tolist(), [self.data.counts])

    def _lay_out(self, corpus: Corpus) -> Tokens:
        return lay_out(corpus, self.means.sizes["topic"])

    def _match_words(self, documents: Any) -> Corpus:
        known = self.data
        corpus = as_corpus(self.model.respell(documents), like=known)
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
        tokens, known = self._lay_out(corpus), [*map(self._known, chains)]
        runs = run_chains(self._new_documents, tokens, known, schedule, seed)
        return [run.means["doc_topic"] for run in runs]

    def transform(self, documents: Any, *, num_sweeps: int = 200, seed: int = 0) -> xr.DataArray:
        """Infer the topic proportions of new documents, with the topics held at `topic_word`.

        If both the fit and the documents have a vocabulary, words are matched by name, and those
        that the fit does not know are left out. Raw texts are split as the fitted ones were.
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
        logs, sizes = self._held_out(documents, given, num_sweeps, seed)
        return float(np.exp(-logs.sum() / sizes.sum()))

    def _held_out(
        self, data: Any, given: Any = None, num_sweeps: int = 200, seed: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        scored = self._match_words(data)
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
        logs = entries.data * np.log(probs / len(topics))
        return np.bincount(entries.row, logs, len(scored)), scored.lengths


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
