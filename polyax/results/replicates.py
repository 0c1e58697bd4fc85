"""Data simulated from a fit, beside the real data, as one number for each row."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float
from scipy import special

from polyax.components import Gaussian
from polyax.data import CountTable
from polyax.distributions.uniform import as_threefry
from polyax.results.arrays import evenly
from polyax.results.dirichlet_multinomial import DirichletMultinomialFit
from polyax.results.fit import Fit
from polyax.results.laws import Binomial, Categorical
from polyax.results.logistic_normal import LogisticNormalFit
from polyax.results.mixtures import MixtureFit
from polyax.results.predictions import Predictions
from polyax.results.topics import TopicFit

_SAMPLES = 40


class Replicates(NamedTuple):
    """If the values are shares of events, ``expected`` has their predicted probabilities."""

    name: str
    observed: Float[np.ndarray, " row"]
    simulated: Float[np.ndarray, "sample row"]
    expected: Float[np.ndarray, " row"] | None = None


def _rows(rng: np.random.Generator, count: int, width: int) -> np.ndarray:
    return np.sort(rng.permutation(count)[: max(20, min(2000, 400_000 // width))])


def _diversity(counts: np.ndarray) -> np.ndarray:
    shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
    return np.exp(special.entr(shares).sum(axis=-1))


def _of_counts(rng: np.random.Generator, counts: Any, weights: Any, kind: str) -> Replicates:
    """Draw each row's counts in proportion to each of some tables of weights."""
    observed, simulated = counts.toarray(), []
    for each in weights:
        each = each.astype(float) + 1e-300
        simulated.append(
            _diversity(rng.multinomial(observed.sum(axis=1), each / each.sum(axis=1)[:, None]))
        )
    return Replicates(f"effective number of {kind}", _diversity(observed), np.array(simulated))


def _of_topics(fit: TopicFit, rng: np.random.Generator) -> Replicates:
    rows = _rows(rng, *fit.data.shape)
    weights = [fit.doc_topic.values[rows] @ fit.topic_word.values] * _SAMPLES
    return _of_counts(rng, fit.data.counts[rows], weights, "words in a document")


def _of_dirichlet(fit: DirichletMultinomialFit, rng: np.random.Generator) -> Replicates:
    rows = _rows(rng, *fit.data.shape)
    weights = (rng.gamma(a[fit._groups[rows]]) for a in fit._each_draw(_SAMPLES))
    return _of_counts(rng, fit.data.counts[rows], weights, "categories in a row")


def _of_logits(fit: LogisticNormalFit, rng: np.random.Generator) -> Replicates:
    rows = _rows(rng, *fit.data.shape)
    design, zeros = fit._group_rows[fit.design.groups[rows]], np.zeros(fit.data.shape[1])
    logits = (
        design @ coefficients + rng.multivariate_normal(zeros, covariance, len(rows), "ignore")
        for coefficients, covariance in fit._normals(_SAMPLES)
    )
    weights = (special.softmax(x, axis=1) for x in logits)
    return _of_counts(rng, fit.data.counts[rows], weights, "categories in a row")


def _of_regression(fit: Predictions, rng: np.random.Generator) -> Replicates:
    frame = fit._frame.iloc[_rows(rng, len(fit._frame), 1)]
    laws = [law for _, law in fit._joint_laws(frame, np.resize(fit._numbers(200), 200))]
    name, observed = fit._target().names[0], fit._response(frame)
    simulated = np.concatenate([law.sample(rng) for law in laws], axis=1)
    if not isinstance(laws[0], Binomial | Categorical):
        return Replicates(name, observed, simulated)
    expected = np.concatenate([law.mean.mean(axis=0) for law in laws])
    if isinstance(laws[0], Binomial):
        trials = np.maximum(np.concatenate([law.trials for law in laws]), 1)  # type: ignore[attr-defined]
        return Replicates(name, observed / trials, simulated / trials, expected)
    events = np.eye(expected.shape[1])
    return Replicates(
        name, events[observed].ravel(), events[simulated].reshape(200, -1), expected.ravel()
    )


def _of_mixture(fit: MixtureFit, rng: np.random.Generator) -> Replicates:
    data: Any = fit.data
    draws, rows, drawn = fit._draws, _rows(rng, *data.shape), []
    weigh = draws.row_weights(data.covariates.iloc[rows])
    numbers = np.resize(evenly(len(draws), _SAMPLES), _SAMPLES)
    for number, (log_weights, atoms) in zip(numbers, draws.parameters(numbers), strict=True):
        noise = rng.gumbel(size=(len(rows), len(log_weights)))
        drawn.append((atoms, (weigh(number, log_weights) + noise).argmax(axis=1)))
    if isinstance(data, CountTable):
        weights = (
            atoms["proportions"][labels]
            if "proportions" in atoms
            else rng.gamma(atoms["atom_concentration"][labels])
            for atoms, labels in drawn
        )
        return _of_counts(rng, data.counts[rows], weights, "categories in a row")
    if isinstance(fit.model.family, Gaussian):
        name, simulated = draws.coding.coordinates["column"][0], []
        for atoms, labels in drawn:
            own = {key: x[labels] for key, x in atoms.items()}
            if "shift" in own:
                own["mean"] = (
                    own["mean"]
                    + own["shift"][np.arange(len(rows)), fit.model.groups(data).codes[rows]]
                )
            found = draws.coding.decode(own)
            simulated.append(rng.normal(found["mean"][1][:, 0], found["sd"][1][:, 0]))
        return Replicates(
            str(name), data.values[rows, data.columns.get_loc(name)], np.array(simulated)
        )
    encoded = draws.coding.encode(data, rows)
    own = jax.tree.map(
        lambda *xs: np.stack(xs),
        *({k: x[labels] for k, x in atoms.items()} for atoms, labels in drawn),
    )
    values = draws.coding.family.distribution(own, encoded.given).sample(
        as_threefry(jax.random.key(0))
    )
    name = "sum of a row's columns" if data.shape[1] > 1 else str(data.columns[0])
    name += ", standardised" * bool(draws.coding.log_scale)
    return Replicates(name, encoded.values.sum(axis=-1), np.asarray(values).sum(axis=-1))


_KINDS: dict[type, Callable[[Any, np.random.Generator], Replicates]] = {
    TopicFit: _of_topics,
    DirichletMultinomialFit: _of_dirichlet,
    LogisticNormalFit: _of_logits,
    Predictions: _of_regression,
    MixtureFit: _of_mixture,
}


def can_replicate(fit: Fit) -> bool:
    return isinstance(fit, tuple(_KINDS))


def replicate(fit: Fit) -> Replicates:
    """Simulate up to 2,000 of the fitted rows again, from a few dozen draws."""
    simulate = next(x for kind, x in _KINDS.items() if isinstance(fit, kind))
    return simulate(fit, np.random.default_rng(0))
