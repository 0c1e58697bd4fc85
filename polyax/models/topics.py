"""What topic models share: the topics, and the words drawn from them."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, Int
from numpyro import distributions as dist

from polyax.data import Corpus, as_corpus
from polyax.distributions import GeneralizedDirichlet, SparseCounts
from polyax.models.base import Model
from polyax.priors.hyperparameters import (
    Hyperparameter,
    check_concentration,
    check_whole,
    declare,
)
from polyax.priors.record import prior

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
    def _proportions(self, documents: numpyro.plate) -> Float[Array, "document topic"]:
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
    ) -> None:
        """The NumPyro model. Without ``counts`` it simulates them, as a dense matrix."""
        model = self._with_defaults()
        beta = declare("word_concentration", model.word_concentration, num_words)
        with numpyro.plate("topic", self.size):
            topics = numpyro.sample("topic_word", GeneralizedDirichlet.from_dirichlet(beta))
        documents = numpyro.plate("document", len(lengths))
        proportions = model._proportions(documents)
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


@dataclass(frozen=True, eq=False, repr=False)
class FixedTopics(TopicModel):
    """A topic model that is told its number of topics."""

    num_topics: int  # type: ignore[misc]  # The field before it is keyword-only.

    min_topics: ClassVar[int] = 1

    def __post_init__(self) -> None:
        check_whole("num_topics", self.num_topics, self.min_topics)
        super().__post_init__()

    @property
    def size(self) -> int:
        return self.num_topics
