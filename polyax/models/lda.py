"""Latent Dirichlet allocation."""

from dataclasses import dataclass
from typing import Any

import numpyro
from jaxtyping import Array, Float
from numpyro import distributions as dist

from polyax.distributions import GeneralizedDirichlet
from polyax.models.topics import FixedTopics
from polyax.priors.hyperparameters import Hyperparameter, check_concentration, declare
from polyax.priors.record import prior


@dataclass(frozen=True, eq=False, repr=False)
class LDA(FixedTopics):  # type: ignore[misc]
    """Latent Dirichlet allocation (Blei, Ng and Jordan 2003): θ_d ~ Dirichlet(α).

    A concentration is fixed if it is a number or an array, and learnt if it is a NumPyro
    distribution. A scalar distribution learns one shared value; ``.expand([n])`` learns each.

    Parameters
    ----------
    doc_concentration
        α, for each topic and not their sum. By default each is learnt, under Gamma(1, K/5).
    word_concentration
        β, for each word. By default one shared value is learnt, under Gamma(1, 10).

    The other parameters are those of `FixedTopics`.

    Examples
    --------
    >>> LDA(20, doc_concentration=0.1, word_concentration=dist.LogNormal(-4.0, 1.0)).num_topics
    20
    """

    doc_concentration: Hyperparameter | None = prior()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_concentration("doc_concentration", self.doc_concentration, self.num_topics)

    def _defaults(self) -> dict[str, Any]:
        each = dist.Gamma(1.0, self.num_topics / 5).expand([self.num_topics])
        return super()._defaults() | {"doc_concentration": each}

    def _proportions(self, documents: numpyro.plate, design: Any) -> Float[Array, "document topic"]:
        alpha = declare("doc_concentration", self.doc_concentration, self.num_topics)
        with documents:
            return numpyro.sample("doc_topic", GeneralizedDirichlet.from_dirichlet(alpha))
