"""Logistic, negative-binomial and multinomial likelihoods, each as binomials in log-odds."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, Float
from scipy import linalg, special

from polyax.inference.blocks.linear import Quadratic, binomial_log_likelihood

Predictors = Float[Array, "predictor row"]


class Outcomes(NamedTuple):
    """A negative binomial has no ``trials``: with dispersion φ they are its count plus 1 / φ.

    Attributes
    ----------
    distinct
        For a negative binomial, its distinct counts, and how many rows have each.
    """

    successes: Predictors
    trials: Any
    offsets: Any = None
    distinct: Any = None

    def binomial(self, dispersion: Any) -> tuple[Any, Any]:
        """Give the trials, and what to add to a linear predictor to make it a log-odds."""
        if self.trials is not None:
            return self.trials, 0.0
        log = dispersion.__array_namespace__().log
        return self.successes[0] + 1 / dispersion, self.offsets + log(dispersion)

    def against_rest(self, predictors: Predictors, k: Any, dispersion: Any) -> tuple[Any, Any]:
        """Give `binomial` for one class, given the others (Holmes and Held 2006)."""
        if len(predictors) == 1:
            return self.binomial(dispersion)
        return self.trials, -jax.nn.logsumexp(predictors.at[k].set(0), axis=0)

    def log_likelihood(self, predictors: Predictors, dispersion: Any) -> Float[Array, ""]:
        if len(predictors) > 1:
            top = jax.lax.stop_gradient(jnp.maximum(predictors.max(axis=0), 0))
            total = jnp.exp(predictors - top).sum(axis=0) + jnp.exp(-top)
            return (self.successes * predictors).sum() - (top + jnp.log(total)).sum()
        trials, offsets = self.binomial(dispersion)
        logs = binomial_log_likelihood(predictors[0] + offsets, self.successes[0], trials).sum()
        if self.distinct is None:
            return logs
        counts, times = self.distinct
        return logs + (times * (gammaln(counts + 1 / dispersion) - gammaln(1 / dispersion))).sum()


def laplace(
    design: Float[np.ndarray, "row term"], outcomes: Outcomes, prior: Quadratic, dispersion: Any
) -> tuple[Float[np.ndarray, " coefficient"], Float[np.ndarray, "coefficient coefficient"]]:
    """On the host, find the coefficients' mode without any groups, and the precision there."""
    successes, (trials, offsets) = np.asarray(outcomes.successes), outcomes.binomial(dispersion)
    size, own = len(successes), np.kron(np.eye(len(successes)), prior.precision)

    def evaluate(x: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        odds = x.reshape(size, -1) @ design.T + offsets
        logs = np.logaddexp(0, special.logsumexp(odds, axis=0) if size > 1 else odds[0])
        pull = np.tile(prior.pull, size)
        value = (successes * odds).sum() - (trials * logs).sum() + (pull - own @ x / 2) @ x
        p = np.exp(odds - logs)
        return value, ((successes - trials * p) @ design).ravel() + pull - own @ x, p

    x = np.zeros((size, design.shape[1]))
    x[:, 0] = np.log((successes.sum(axis=1) + 0.5) / ((trials - successes.sum(axis=0)).sum() + 0.5))
    x = (x - np.mean(offsets) * (np.arange(design.shape[1]) == 0)).ravel()
    value, slope, p = evaluate(x)
    for _ in range(50):
        weights = ((trials * x * ((j == k) - p[j]) for j in range(size)) for k, x in enumerate(p))
        precision = own + np.block([[design.T * w @ design for w in row] for row in weights])
        move = linalg.cho_solve(linalg.cho_factor(precision), slope)
        if slope @ move < 0.01:
            break
        while not (found := evaluate(x + move))[0] >= value:
            move /= 2
        x, (value, slope, p) = x + move, found
    return x, precision
