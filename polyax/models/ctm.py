"""The correlated topic model."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import numpy as np
import numpyro
from jaxtyping import Array, Float
from numpyro import distributions as dist

from polyax.distributions import NormalInverseWishart
from polyax.distributions.logistic_normal import contrast_basis
from polyax.models.topics import FixedTopics
from polyax.priors.record import prior


@dataclass(frozen=True, eq=False, repr=False)
class CTM(FixedTopics):  # type: ignore[misc]
    """The correlated topic model (Blei and Lafferty 2006): θ_d = softmax(η_d), η_d ~ N(μ, Σ).

    No topic is singled out as a reference. Adding a constant to η_d changes nothing, so the program
    declares only its K − 1 orthonormal contrasts, and fits report centred log-ratios.

    Parameters
    ----------
    num_topics
        The number of topics, K.
    logit_prior
        The prior of μ and Σ, with a coordinate for each topic. The default treats all topics alike:
        ``NormalInverseWishart(zeros(K), 1, 2K + 2, 4(K + 1) eye(K))``. So E Σ = 4I, with the weight
        of K + 1 documents, which keeps Σ from overfitting when topics are many.
    word_concentration
        β, as for `LDA`.
    """

    logit_prior: NormalInverseWishart | None = prior()

    min_topics: ClassVar[int] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.logit_prior is None:
            return
        if not isinstance(self.logit_prior, NormalInverseWishart):
            raise TypeError("logit_prior must be a polyax.distributions.NormalInverseWishart")
        self.logit_prior.validate()
        size, shapes = self.num_topics, [np.shape(x) for x in self.logit_prior]
        if shapes != [(size,), (), (), (size, size)]:
            raise ValueError(
                f"logit_prior must have a coordinate for each of the {size} topics, "
                f"but its fields have shapes {shapes}"
            )

    def _defaults(self) -> dict[str, Any]:
        size = self.num_topics
        alike = NormalInverseWishart(
            np.zeros(size), 1.0, 2.0 * size + 2, 4 * (size + 1) * np.eye(size)
        )
        return super()._defaults() | {"logit_prior": alike}

    @property
    def contrast_prior(self) -> NormalInverseWishart:
        """The prior that ``logit_prior`` implies for the mean and covariance of the contrasts."""
        given = self.logit_prior or self._defaults()["logit_prior"]
        loc, mean_precision, df, scale = (
            x if isinstance(x, jax.core.Tracer) else np.asarray(x, float) for x in given
        )
        basis = contrast_basis(self.num_topics)
        return NormalInverseWishart(basis @ loc, mean_precision, df - 1, basis @ scale @ basis.T)

    def _proportions(self, documents: numpyro.plate) -> Float[Array, "document topic"]:
        loc, mean_precision, df, scale = self.contrast_prior
        covariance = numpyro.sample("contrast_covariance", dist.InverseWishart(df, scale))
        mean = numpyro.sample(
            "contrast_mean", dist.MultivariateNormal(loc, covariance / mean_precision)
        )
        with documents:
            contrasts = numpyro.sample("contrasts", dist.MultivariateNormal(mean, covariance))
            logits = contrasts @ contrast_basis(self.num_topics)
            return numpyro.deterministic("doc_topic", jax.nn.softmax(logits))
