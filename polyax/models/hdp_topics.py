"""Topics whose number is learnt."""

from dataclasses import dataclass, field
from typing import Any

import numpyro
from jaxtyping import Array, Float
from numpyro import distributions as dist

from polyax.distributions import StickBreaking
from polyax.models.grouped import weights_about
from polyax.models.topics import TopicModel
from polyax.priors.hyperparameters import Hyperparameter, check_single, check_whole, declare
from polyax.priors.record import prior

MAX_TOPICS = 4096


@dataclass(frozen=True, eq=False, repr=False)
class HDPTopics(TopicModel):
    """LDA under a hierarchical Dirichlet process (Teh et al. 2006): λ ~ GEM(γ), θ_d ~ DP(α, λ).

    Parameters
    ----------
    word_concentration
        β, for each word, which sets the grain: the smaller it is, the more topics. By default it
        is 0.05. Given a prior it is learnt, and in real text then asks for thousands of topics.
    concentration
        γ. By default it is learnt, under Gamma(1, 0.1).
    doc_concentration
        α, the sum over topics. By default it is learnt, under Gamma(1, 0.2).
    truncation
        The least number of sticks. Gibbs sampling takes as many more as it needs. The program
        has 32 unless told.
    """

    concentration: Hyperparameter | None = prior()
    doc_concentration: Hyperparameter | None = prior()
    truncation: int = field(default=32, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_single("concentration", self.concentration)
        check_single("doc_concentration", self.doc_concentration)
        check_whole("truncation", self.truncation, 2)
        if self.truncation > MAX_TOPICS:
            raise ValueError(f"truncation may be at most {MAX_TOPICS:,}, not {self.truncation:,}")

    @property
    def size(self) -> int:
        return self.truncation

    def _defaults(self) -> dict[str, Any]:
        return {
            "word_concentration": 0.05,
            "concentration": dist.Gamma(1.0, 0.1),
            "doc_concentration": dist.Gamma(1.0, 0.2),
        }

    def _proportions(self, documents: numpyro.plate, design: Any) -> Float[Array, "document topic"]:
        gamma = declare("concentration", self.concentration, 1)[0]
        top = numpyro.sample("weights", StickBreaking(gamma, self.truncation))
        alpha = declare("doc_concentration", self.doc_concentration, 1)
        with documents:
            return numpyro.sample("doc_topic", weights_about(top, alpha))
