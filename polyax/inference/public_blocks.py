"""Blocks for users' own NumPyro models, to call from the function that `HMCGibbs` takes."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int
from numpyro import distributions as dist

from polyax.distributions import StickBreaking
from polyax.distributions.polya_gamma_draws import draw_polya_gamma
from polyax.distributions.special import product
from polyax.distributions.uniform import Key, as_philox
from polyax.inference.blocks.linear import Quadratic, draw_omega, evidence
from polyax.inference.mixtures.allocation import draw_from_scores
from polyax.priors.hyperparameters import as_normal


def _as_quadratic(prior: dist.Distribution, size: int) -> Quadratic:
    prior = as_normal("prior", prior)
    diagonal = isinstance(prior, dist.Normal)
    precision = (
        jnp.eye(size) / jnp.asarray(prior.scale) ** 2 if diagonal else prior.precision_matrix
    )
    return Quadratic(precision, product(precision, jnp.broadcast_to(prior.loc, size)))


def draw_logistic_coefficients(
    key: Key,
    coefficients: Float[Array, " term"],
    design: Float[ArrayLike, "row term"],
    successes: Float[ArrayLike, " row"],
    prior: dist.Distribution,
    *,
    trials: Float[ArrayLike, "#row"] = 1.0,
    offset: Float[ArrayLike, "#row"] = 0.0,
) -> Float[Array, " term"]:
    """Update β ~ prior, given successes ~ Binomial(trials, sigmoid(Xβ + offset)).

    It draws ω ~ PG(trials, Xβ + offset), then β | ω, and drops ω. Standardise the design: in
    float32 a badly scaled one loses the digits that the draw needs.

    Examples
    --------
    >>> arguments = jnp.zeros(1), jnp.ones((400, 1)), jnp.ones(400), dist.Normal(0, 5)
    >>> bool(draw_logistic_coefficients(jax.random.key(0), *arguments)[0] > 1)
    True
    """
    keys, design = jax.random.split(as_philox(key)), jnp.asarray(design, float)
    odds = product(design, coefficients) + offset
    if jnp.shape(successes) != odds.shape:
        raise ValueError(f"successes must have shape {odds.shape}, not {jnp.shape(successes)}")
    trials = jnp.broadcast_to(jnp.asarray(trials, float), odds.shape)
    omega = draw_omega(keys[0], trials, odds, draw_polya_gamma)
    pulls = jnp.asarray(successes, float) - trials / 2 - omega * offset
    return _as_quadratic(prior, design.shape[1]).plus(evidence(design, omega, pulls)).draw(keys[1])


def draw_mixture_labels(
    key: Key, weights: Float[Array, "*row atom"], log_likelihoods: Float[Array, "row atom"]
) -> Int[Array, " row"]:
    """Draw each row's label with probability ∝ its atom's weight times its likelihood there.

    Examples
    --------
    >>> logs = jnp.array([[0.0, -99], [-99, 0]])
    >>> draw_mixture_labels(jax.random.key(0), jnp.array([0.5, 0.5]), logs).tolist()
    [0, 1]
    """
    scores = (jnp.log(weights) + log_likelihoods).T
    return draw_from_scores(as_philox(key), scores, jnp.full(scores.shape[1], -1))[0].astype(int)


def draw_stick_weights(
    key: Key, labels: Int[Array, " row"], prior: StickBreaking
) -> Float[Array, " atom"]:
    """Draw weights ~ prior given the labels: v_h ~ Beta(a_h + n_h, b_h + n_{>h}).

    The prior is a `polyax.distributions.StickBreaking` or `GeneralizedDirichlet`.
    """
    return prior.posterior(jnp.bincount(labels, length=prior.event_shape[0])).sample(key)
