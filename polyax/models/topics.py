"""What topic models share: the topics, and the words drawn from them."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, Int
from numpyro import distributions as dist
from scipy import sparse

from polyax.data import Corpus, as_corpus
from polyax.data.checks import check_size
from polyax.distributions import GeneralizedDirichlet, SparseCounts
from polyax.models.base import Model
from polyax.priors.hyperparameters import (
    Hyperparameter,
    check_concentration,
    check_whole,
    declare,
)
from polyax.priors.names import check_names
from polyax.priors.record import prior
from polyax.priors.spec import WordLists

# Tables of documents or words by topics are indexed by one 32-bit integer.
MAX_CELLS = 1_500_000_000


@dataclass(frozen=True, eq=False, repr=False)
class TopicModel(Model):
    """φ_k ~ Dirichlet(β), and the words of document d come from Σ_k θ_dk φ_k.

    A subclass supplies the prior of the proportions θ.
    """

    word_concentration: Hyperparameter | None = prior()

    def __post_init__(self) -> None:
        check_concentration("word_concentration", self.word_concentration)

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of topics in the program."""

    @abstractmethod
    def _proportions(self, documents: numpyro.plate, design: Any) -> Float[Array, "document topic"]:
        """Declare θ and its prior."""

    def _defaults(self) -> dict[str, Any]:
        return {"word_concentration": dist.Gamma(1.0, 10.0)}

    def read(self, data: Any) -> Corpus:
        return as_corpus(data)

    def resolve(self, data: Any) -> Self:
        corpus = self.read(data)
        if corpus.num_tokens == 0:
            raise ValueError("the corpus has no tokens: every count is 0")
        if max(corpus.shape) * self.size > MAX_CELLS:
            raise ValueError(
                f"{self.size:,} topics are too many for {corpus}: topics times documents, "
                f"and topics times words, may be at most {MAX_CELLS:,}"
            )
        check_concentration("word_concentration", self.word_concentration, corpus.shape[1])
        return self._with_defaults()

    def arguments(self, data: Any) -> dict[str, Any]:
        corpus = self.read(data)
        counts = SparseCounts.from_matrix(corpus.counts)
        return {"lengths": corpus.lengths, "num_words": corpus.shape[1], "counts": counts}

    def program(
        self,
        lengths: Int[np.ndarray, " document"],
        num_words: int,
        counts: SparseCounts | None = None,
        seeds: Int[np.ndarray, "word topic"] | None = None,
        design: Float[np.ndarray, "document term"] | None = None,
    ) -> None:
        """The NumPyro model. Without ``counts`` it simulates them, as a dense matrix."""
        model = self._with_defaults()
        beta = declare("word_concentration", model.word_concentration, num_words)
        beta = beta if seeds is None else beta + seeds.T
        with numpyro.plate("topic", self.size):
            topics = numpyro.sample("topic_word", GeneralizedDirichlet.from_dirichlet(beta))
        documents = numpyro.plate("document", len(lengths))
        proportions = model._proportions(documents, design)
        with documents:
            if counts is None:
                probs = jnp.matmul(proportions, topics, precision="highest")
                longest = int(np.max(lengths))
                numpyro.sample("counts", dist.Multinomial(lengths, probs, total_count_max=longest))
            else:
                # The same multinomial, at the cost of the non-zero counts alone.
                probs = (proportions[counts.rows] * topics.T[counts.columns]).sum(axis=-1)
                terms = counts.counts * jnp.log(probs) - gammaln(counts.counts + 1.0)
                numpyro.factor("counts", gammaln(lengths + 1.0).at[counts.rows].add(terms))


def _word_lists(given: Any, most: int) -> WordLists:
    lists = dict(given) if isinstance(given, Mapping | WordLists) else {}
    if not lists or not all(
        isinstance(x, Collection) and len(x) and not isinstance(x, str) for x in lists.values()
    ):
        raise TypeError(f"seed_words must be like {{'war': ['army', 'navy']}}, not {given!r:.80}")
    if len(lists) > most:
        raise ValueError(f"seed_words has {len(lists)} topics, but num_topics is {most}")
    return WordLists((str(label), tuple(sorted({*map(str, x)}))) for label, x in lists.items())


@dataclass(frozen=True, eq=False, repr=False)
class FixedTopics(TopicModel):
    """A topic model that is told its number of topics.

    Parameters
    ----------
    num_topics
        The number of topics, K.
    seed_words
        Labels and their words, such as ``{"war": ["army", "navy"]}``, for the first topics.
    seed_weight
        How many tokens of its seed words a topic's prior holds, shared equally among them and
        rounded up. By default it is 0.5% of the tokens of an average topic. Much more would
        shrink the topic to little but its seeds.
    """

    num_topics: int  # type: ignore[misc]  # The field before it is keyword-only.
    seed_words: Any = field(default=None, kw_only=True)
    seed_weight: int | None = field(default=None, kw_only=True)

    min_topics: ClassVar[int] = 1

    def __post_init__(self) -> None:
        check_whole("num_topics", self.num_topics, self.min_topics)
        super().__post_init__()
        if self.seed_weight is not None:
            check_whole("seed_weight", self.seed_weight, 1)
        if self.seed_words is not None:
            object.__setattr__(self, "seed_words", _word_lists(self.seed_words, self.num_topics))

    @property
    def size(self) -> int:
        return self.num_topics

    def resolve(self, data: Any) -> Self:
        corpus = self.read(data)
        model = super().resolve(corpus)
        if self.seed_words is None:
            return model
        model = model._with(
            seed_weight=self.seed_weight or -(-corpus.num_tokens // (200 * self.size))
        )
        check_size(*corpus.shape, corpus.num_tokens + model.seeds(corpus).sum())
        return model

    def seeds(self, corpus: Corpus) -> Any:
        """Give what the seed words add to β in each topic, as a sparse words × topics matrix."""
        if self.seed_words is None:
            return None
        names = corpus.words.astype(str)
        found = sparse.dok_array((corpus.shape[1], self.size), dtype=np.int64)
        for topic, (label, words) in enumerate(self.seed_words):
            spelt = [x if x in names else x.lower() for x in words]
            check_names(
                [x for x in spelt if x not in names],
                names,
                f"seed word for {label!r}, which is not in the vocabulary:",
            )
            found[names.get_indexer(pd.Index(spelt)), topic] = -(
                -(self.seed_weight or 1) // len(words)
            )
        return found.tocoo()

    def arguments(self, data: Any) -> dict[str, Any]:
        corpus = self.read(data)
        seeds = self.resolve(corpus).seeds(corpus)
        return super().arguments(corpus) | ({} if seeds is None else {"seeds": seeds.toarray()})
