"""For each kind of fit, the true values and the draws of some quantities that no label changes.

Each function gives ``{name: (truth, draws)}``. A name that starts with "data" depends on the data.
"""

from typing import Any

import numpy as np
from scipy import special

from benchmarks.calibration.simulation import Truth
from polyax.distributions.logistic_normal import contrast_basis

Pairs = dict[str, tuple[float, np.ndarray]]

_HYPERPARAMETERS = (
    *("amplitude", "atom_precision", "atom_variance", "concentration", "dispersion"),
    *("doc_concentration", "group_concentration", "group_scale", "inclusion_probability"),
    *("length_scale", "noise", "weight_scale", "word_concentration"),
)


def _draws(fit: Any, name: str) -> np.ndarray:
    values = fit.posterior[name].values[0]
    return values.reshape(len(values), -1)


def _hyperparameters(fit: Any, truth: Truth) -> Pairs:
    """One with several values is compared by their mean logarithm."""
    return {
        name: (np.log(truth.sites[name]).mean(), np.log(_draws(fit, name)).mean(axis=1))
        for name in _HYPERPARAMETERS
        if name in fit.posterior and name in truth.sites
    }


def _coefficients(fit: Any, values: np.ndarray) -> Pairs:
    values, draws = np.ravel(values), _draws(fit, "coefficients")
    return {"intercept": (values[0], draws[:, 0]), "slope": (values[-1], draws[:, -1])}


def _log_likelihood(fit: Any, truth: Truth) -> Pairs:
    draws = np.sum([*fit._pointwise()], axis=1)
    return {"data: log-likelihood": (truth.log_likelihood, draws)}


def _partition(fit: Any, truth: Truth) -> Pairs:
    sizes = np.unique(truth.sites["labels"], return_counts=True)[1]
    found = {"num_clusters": len(sizes), "largest_share": sizes.max() / sizes.sum()}
    if "group_labels" in truth.sites:
        found["num_distributions"] = len(set(truth.sites["group_labels"]))
    return {x: (found[x], _draws(fit, x)[:, 0]) for x in found if x in fit.posterior}


def of_topics(fit: Any, truth: Truth, rng: np.random.Generator) -> Pairs:
    """The program has summed the labels out, so they are drawn given the rest."""
    sites, theta = truth.sites, truth.sites["doc_topic"]
    weights = theta[:, None] * sites["topic_word"].T + 1e-300
    labels = rng.multinomial(
        sites["counts"].astype(int), weights / weights.sum(axis=2, keepdims=True)
    )
    words = labels.sum(axis=0)
    shapes = words + sites["word_concentration"]
    score = (words * np.log(shapes / shapes.sum(axis=0))).sum() / words.sum()
    found = {"data: word_log_probability": (score, _draws(fit, "word_log_probability")[:, 0])}
    if "num_topics" in fit.posterior:
        found["num_topics"] = words.any(axis=0).sum(), _draws(fit, "num_topics")[:, 0]
    else:
        found["largest share"] = words.sum(0).max() / words.sum(), _draws(fit, "topic_share").max(1)
    if "contrast_covariance" in sites:
        spread = (_draws(fit, "logit_scale") ** 2).sum(axis=1)
        found["total variance"] = np.trace(sites["contrast_covariance"]), spread
        found["doc_entropy"] = special.entr(theta).sum(1).mean(), _draws(fit, "doc_entropy")[:, 0]
    return found | _hyperparameters(fit, truth)


def of_counts(fit: Any, truth: Truth, rng: np.random.Generator) -> Pairs:
    found = _log_likelihood(fit, truth) | _hyperparameters(fit, truth)
    if "coefficients" not in truth.sites:
        first = truth.sites["concentration"][0], _draws(fit, "concentration")[:, 0]
        return found | {"first concentration": first}
    return found | _coefficients(fit, fit.design.in_data_units(truth.sites["coefficients"]))


def of_logits(fit: Any, truth: Truth, rng: np.random.Generator) -> Pairs:
    sites, basis = truth.sites, contrast_basis(fit.data.shape[1])
    true = (sites["counts"] * special.log_softmax(sites["contrasts"] @ basis, axis=1)).sum()
    drawn = special.xlogy(sites["counts"], fit.tree["snapshots"]["proportions"].values[0])
    variance = sites["variance"] * np.trace(sites["covariance_shape"])
    return {
        "data: log-likelihood": (true, drawn.sum(axis=(1, 2))),
        "total variance": (variance, (_draws(fit, "logit_scale") ** 2).sum(axis=1)),
    } | _coefficients(fit, fit.design.in_data_units(sites["contrast_coefficients"] @ basis))


def of_distribution(fit: Any, truth: Truth, rng: np.random.Generator) -> Pairs:
    """The program has integrated P out. Given α, its CDF at any point is a beta variable."""
    alpha, y = truth.sites["concentration"], truth.sites["y"]
    below = alpha * special.ndtr(y[0]) + (y <= y[0]).sum()
    cdf = rng.beta(below, alpha + len(y) - below), fit.cdf(y[0]).values[0]
    return {"data: CDF at the first value": cdf} | _hyperparameters(fit, truth)


def of_mixture(fit: Any, truth: Truth, rng: np.random.Generator) -> Pairs:
    return _log_likelihood(fit, truth) | _partition(fit, truth) | _hyperparameters(fit, truth)


def _true_coefficients(truth: Truth) -> np.ndarray:
    """Convert the sites as a fit converts its draws."""
    sites = truth.sites
    draw = {"coefficients": sites["coefficients"]}
    if "labels" in sites:
        atoms = sites.get("atoms") or {"effects": sites["effects"]}
        draw |= {f"atoms/{name}": x for name, x in atoms.items()}
        draw |= {"log_weights": np.log(sites["weights"]), "row_log_probability": 0.0}
    return truth.model.in_data_units(truth.table, draw)["coefficients"]


def of_regression(fit: Any, truth: Truth, rng: np.random.Generator) -> Pairs:
    found = _log_likelihood(fit, truth) | _coefficients(fit, _true_coefficients(truth))
    clusters = _partition(fit, truth) if "labels" in truth.sites else {}
    return found | clusters | _hyperparameters(fit, truth)


def of_process(fit: Any, truth: Truth, rng: np.random.Generator) -> Pairs:
    """The function is integrated out, so the data enter through the mean's standard score."""
    [intercept], mean = _true_coefficients(truth), fit.data["y"].mean()
    drawn = (mean - _draws(fit, "coefficients")) / _draws(fit, "amplitude")
    true = (mean - intercept) / truth.sites["amplitude"].item()
    found = {"data: squared score of the mean": (true**2, drawn[:, 0] ** 2)}
    return (
        found
        | {"intercept": (intercept, _draws(fit, "coefficients")[:, 0])}
        | _hyperparameters(fit, truth)
    )
