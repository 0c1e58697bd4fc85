"""The correlated topic model."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax
import numpy as np
import numpyro
from jaxtyping import Array, Float
from numpyro import distributions as dist

from polyax.data import Corpus
from polyax.data.formula import Design, parse
from polyax.distributions import NormalInverseWishart
from polyax.distributions.logistic_normal import contrast_basis
from polyax.distributions.special import product
from polyax.models.topics import FixedTopics
from polyax.priors.hyperparameters import check_scale
from polyax.priors.record import prior


@dataclass(frozen=True, eq=False, repr=False)
class CTM(FixedTopics):  # type: ignore[misc]
    """The correlated topic model (Blei and Lafferty 2006): θ_d = softmax(η_d), η_d ~ N(μ, Σ).

    No topic is singled out as a reference. Adding a constant to η_d changes nothing, so the program
    declares only its K − 1 orthonormal contrasts, and fits report centred log-ratios.

    Parameters
    ----------
    formula
        Such as ``"~ party + bs(year, df=5)"``, over the corpus's metadata. The mean of η_d is then
        μ + Bᵀx_d for the standardised terms x_d, as in the structural topic model.
    effect_scale
        Each row of B is N(0, effect_scale² Σ). So at 1, an indicator or two standard deviations of
        another term may move a document about as far as documents differ anyway.
    logit_prior
        The prior of μ and Σ, with a coordinate for each topic. The default treats all topics alike:
        ``NormalInverseWishart(zeros(K), 1, 2K + 2, 4(K + 1) eye(K))``. So E Σ = 4I, with the weight
        of K + 1 documents, which keeps Σ from overfitting when topics are many.
    word_concentration
        β, for each word. By default one shared value is learnt, under Gamma(1, 10).

    The other parameters are those of `FixedTopics`.
    """

    logit_prior: NormalInverseWishart | None = prior()
    formula: str | None = field(default=None, kw_only=True)
    effect_scale: float | None = prior()

    min_topics: ClassVar[int] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.formula is not None and parse(self.formula).responses:
            raise ValueError(f"the formula {self.formula!r} needs no left side, as in '~ party'")
        if self.effect_scale is not None:
            check_scale("effect_scale", self.effect_scale)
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
        effects = {"effect_scale": 1.0} if self.formula else {}
        return super()._defaults() | {"logit_prior": alike} | effects

    def design(self, corpus: Corpus) -> Design | None:
        """Give the formula's standardised matrix, if it has terms."""
        if not self.formula or not parse(self.formula).covariates:
            return None
        return Design(self.formula, corpus.metadata)

    def arguments(self, data: Any) -> dict[str, Any]:
        corpus = self.read(data)
        design = self.design(corpus)
        return super().arguments(corpus) | ({"design": design.matrix[:, 1:]} if design else {})

    @property
    def contrast_prior(self) -> NormalInverseWishart:
        """The prior that ``logit_prior`` implies for the mean and covariance of the contrasts."""
        given = self.logit_prior or self._defaults()["logit_prior"]
        loc, mean_precision, df, scale = (
            x if isinstance(x, jax.core.Tracer) else np.asarray(x, float) for x in given
        )
        basis = contrast_basis(self.num_topics)
        return NormalInverseWishart(basis @ loc, mean_precision, df - 1, basis @ scale @ basis.T)

    def _proportions(self, documents: numpyro.plate, design: Any) -> Float[Array, "document topic"]:
        loc, mean_precision, df, scale = self.contrast_prior
        covariance = numpyro.sample("contrast_covariance", dist.InverseWishart(df, scale))
        mean = numpyro.sample(
            "contrast_mean", dist.MultivariateNormal(loc, covariance / mean_precision)
        )
        if design is not None:
            rows = dist.MultivariateNormal(0 * loc, self.effect_scale**2 * covariance)  # type: ignore[operator]
            effects = numpyro.sample("contrast_effects", rows.expand(design.shape[1:]).to_event())
            mean = mean + product(design, effects)
        with documents:
            contrasts = numpyro.sample("contrasts", dist.MultivariateNormal(mean, covariance))
            logits = product(contrasts, contrast_basis(self.num_topics))
            return numpyro.deterministic("doc_topic", jax.nn.softmax(logits))
