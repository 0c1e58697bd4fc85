"""What the correctness suite needs to know of mixtures, and of one unknown distribution."""

import itertools
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import distributions as dist
from scipy import special, stats

import polyax as px
from polyax.api import REGISTRY
from polyax.components import Component, Rows
from polyax.components.documents import Documents
from polyax.inference import dp_distribution
from polyax.inference.mixtures import samplers
from polyax.inference.mixtures.allocation import tally
from polyax.inference.mixtures.atoms import first_learnt
from polyax.inference.mixtures.layout import State
from tests.correctness.joint import Joint, run_sweeps

POINTS = np.array([[0.1, 1.0], [0.4, 1.3], [2.0, -0.5], [2.2, 0.1], [-1.0, 0.0]])
WORDS = np.array([[3, 1, 0], [0, 0, 0], [0, 2, 2], [1, 0, 0], [0, 1, 5]])
# With these chunks the five rows make three, of which the last is padded.
BLOCKED = px.inference.Gibbs(chunks=px.inference.Chunks(lanes=1, steps=1, documents=2))
COLLAPSED = px.inference.Collapsed()


@dataclass(frozen=True, eq=False, repr=False)
class Lifetimes(Component):
    """A family as a user would add it, with no conjugate methods."""

    def priors(self, width):
        return {"rate": dist.LogNormal().expand([width])}

    def distribution(self, atoms, given):
        return dist.Exponential(atoms["rate"]).to_event(1)


def _documents(counts, template):
    """Lay out traced counts, with an entry for every cell. Empty ones count for nothing."""
    (rows, width), piece = counts.shape, 2
    entries = jnp.arange(counts.size)
    parts = entries // width, entries % width, counts.ravel(), counts.ravel(), 0 * entries, entries
    return Documents(
        *(jnp.pad(x.astype(int), (0, piece)) for x in parts),
        (parts[1], parts[2].astype(int)),
        width * jnp.arange(rows + 1),
        jnp.asarray(template.given),
        jnp.zeros(rows),
        counts.shape,
        False,
        piece,
    )


class Weights:
    """How a model's weights go between its sites and the sampler's state. Here there is one set."""

    def to_state(self, sites):
        return {"log_weights": jnp.log(sites["weights"]), "concentration": sites["concentration"]}

    def from_state(self, state):
        return {"weights": jnp.exp(state.log_weights), "concentration": state.concentration}

    def own(self, sites, layout):
        """Give each row's weights."""
        return jnp.tile(sites["weights"], (len(sites["labels"]), 1))

    def statistics(self, sites, clusters):
        logs = jnp.log(sites["concentration"])
        return {"log alpha": logs, "alpha by clusters": logs * clusters}


def mixture_joint(settings, data, weights_of=None, replicates=10_000):
    weights_of = weights_of or Weights()

    def build(model):
        table = model.read(data)
        model, method = model.resolve(table), REGISTRY[type(model)].methods[settings.name]
        arguments, (layout, prior) = model.arguments(table), method.prepare(model, table, settings)
        layout, prior = jax.device_put((layout, prior._replace(search_stop=-1)))
        template, family, count = arguments.pop("y"), prior.family, table.shape[0]
        sweep, learnt = (
            method.sampler.sweep,
            {family.learnable[x].site: x for x in first_learnt(family)},
        )

        def rows_of(sites):
            if isinstance(template, Rows):
                return Rows(sites["y"].astype(float), template.given)
            return _documents(sites["y"], template)

        def cut(x, fill):
            padding = [(0, layout.known.size - count)] + [(0, 0)] * (x.ndim - 1)
            return jnp.pad(x, padding, constant_values=fill).reshape(
                *layout.known.shape, *x.shape[1:]
            )

        def advance(key, sites):
            keys, rows, labels = (
                jax.random.split(key, 3),
                rows_of(sites),
                sites["labels"].astype(jnp.int32),
            )
            chunks = jax.tree.map(lambda x: cut(x, 1) if isinstance(rows, Rows) else x[None], rows)
            data = replace(layout, chunks=chunks)
            state = State(
                cut(labels, data.size),
                *tally(family, rows, labels, data.size),
                sites["atoms"],
                learnt={name: sites[site] for site, name in learnt.items()},
                score=0.0,
                active=len(data.known),
                **weights_of.to_state(sites),
            )
            # Sweeps 0 to 3 make every move, and two of them split or merge.
            state = run_sweeps(sweep, keys[0], state, data, prior, 4)
            if settings is COLLAPSED:
                state = samplers.draw_log_weights(keys[1], state, data, prior)
                state = state._replace(atoms=state.family(prior).draw(keys[2], state.statistics))
            return state.atoms | {
                "atoms": state.atoms,
                "labels": state.labels.ravel()[:count].astype(int),
                **weights_of.from_state(state),
                **{site: state.learnt[name] for site, name in learnt.items()},
            }

        def statistics(sites):
            labels, weights = sites["labels"], weights_of.own(sites, layout)
            own = jax.tree.map(lambda x: x[labels], sites["atoms"])
            clusters = (jnp.zeros(layout.size).at[labels].add(1) > 0).sum()
            own_weight = weights[jnp.arange(count), labels % layout.depth]
            # The small offset keeps the counts moving.
            jitter = (own_weight[0] + jnp.tanh(jax.tree.leaves(own)[0]).mean()) / 100
            found = {
                "clusters": clusters + jitter,
                "together": (labels[0] == labels[1:]) + jitter,
                "own weight": own_weight.mean(),
                "fit to the data": jnp.arcsinh(family.scorer(own)(rows_of(sites)).diagonal()).sum(),
            } | {name: jnp.arcsinh(x).mean(axis=0) ** 2 for name, x in own.items()}
            found |= {f"log {site}": jnp.log(sites[site]) for site in learnt}
            found |= {
                name: x + jitter for name, x in weights_of.statistics(sites, clusters).items()
            }
            places = {"place": (labels % layout.depth).mean() + jitter, "first": weights[0, 0]}
            return found | (places if layout.ordered else {})

        return Joint(arguments, "y", advance, statistics, replicates, x64=True)

    return build


def partitions(count):
    return np.array(
        [
            x
            for x in itertools.product(*map(range, range(1, count + 1)))
            if all(x[i] <= max(x[:i]) + 1 for i in range(1, count))
        ]
    )


def log_evidence(family, table, rows, beta):
    """One cluster's marginal likelihood, by SciPy, and never through the family's own methods."""
    kind = type(family).__name__
    if kind == "Multinomial":
        total = table.counts[rows].toarray().sum(axis=0)
        own = (special.gammaln(beta[:, None] + total) - special.gammaln(beta[:, None])).sum(axis=1)
        return (
            own
            - special.gammaln(len(total) * beta + total.sum())
            + special.gammaln(len(total) * beta)
        )
    rng, count = np.random.default_rng(0), len(rows)
    if kind == "OverdispersedMultinomial":
        a, x = (
            rng.gamma(family.prior.concentration, 1 / family.prior.rate, (400_000, 3)),
            table.counts[rows].toarray(),
        )
        logs = sum(
            (stats.dirichlet_multinomial.logpmf(y, a, y.sum()) for y in x if y.any()),
            np.zeros(len(a)),
        )
        return special.logsumexp(logs) - np.log(len(a))
    x, ones, grid = (
        table.values[rows],
        np.ones((count, count)),
        (np.arange(20_000)[:, None, None] + 0.5) / 20_000,
    )
    if kind == "Lifetimes":
        return np.log(
            stats.expon.pdf(x, scale=np.exp(-special.ndtri(grid))).prod(axis=1).mean(axis=0)
        ).sum()
    if kind == "Poisson":
        rates = stats.gamma.ppf(grid, family.prior.concentration) / np.asarray(family.prior.rate)
        return np.log(stats.poisson.pmf(x, rates).prod(axis=1).mean(axis=0)).sum()
    if kind == "Bernoulli":
        return np.log(stats.bernoulli.pmf(x, grid).prod(axis=1).mean(axis=0)).sum()
    if kind == "Linear":
        design = np.c_[np.ones(table.shape[0]), stats.zscore(table.covariates["x"]) / 2][rows]
        shape = family.variance * (np.eye(count) + design @ design.T / family.precision)
        return stats.multivariate_t(shape=shape, df=family.df).logpdf(
            stats.zscore(table.values)[rows, 0]
        )
    loc, precision, df, scale = family.prior
    among = np.eye(count) + ones / precision
    if family.covariance == "full":
        own = df - len(loc) + 1
        return stats.matrix_t.logpdf(x, np.tile(loc, (count, 1)), among, scale, own)
    df, parts = df - len(loc) + 1, [among * s for s in np.diag(scale)]
    if family.covariance == "spherical":
        return stats.multivariate_t(
            shape=np.kron(np.diag(np.diag(scale)), among) / df, df=df
        ).logpdf((x - loc).T.ravel())
    return sum(
        stats.multivariate_t(shape=part / df, df=df).logpdf(y)
        for part, y in zip(parts, (x - loc).T, strict=True)
    )


def _grid(value):
    """Give points and log weights that integrate over a hyperparameter."""
    if not isinstance(value, dist.Distribution):
        return np.array([value or 1.0], float), np.zeros(1)
    points = np.geomspace(1e-3, 60, 150)
    return points, np.asarray(value.log_prob(points)) + np.log(points)


def posterior_of_partitions(model, data):
    """Give every partition that the known labels allow, its probability, and its E α and E β."""
    table = model.read(data)
    model, known = model.resolve(table), model.known(table).labels
    every, seen = partitions(table.shape[0]), known >= 0
    every = every[
        ((every[:, seen, None] == every[:, None, seen]) == (known[seen, None] == known[seen])).all(
            (1, 2)
        )
    ]
    every = every[every.max(axis=1) < (model.fixed_size or 99)]
    (alpha, of_alpha), (beta, of_beta), cache = (
        _grid(model.concentration),
        _grid(getattr(model.family, "concentration", 1.0)),
        {},
    )
    strength, discount = (
        (model.fixed_size * alpha, -alpha) if model.fixed_size else (alpha, model.stick_discount)
    )
    logs, means = [], []
    for labels in every:
        prior, evidence = of_alpha.copy(), of_beta.copy()
        for i in range(1, len(labels)):
            before = (labels[:i] == labels[i]).sum()
            weight = before - discount if before else strength + discount * labels[i]
            prior += np.log(weight / (strength + i))
        for k in range(labels.max() + 1):
            rows = tuple(np.flatnonzero(labels == k))
            if rows not in cache:
                cache[rows] = log_evidence(model.family, table, list(rows), beta)
            evidence += cache[rows]
        logs.append(special.logsumexp(prior) + special.logsumexp(evidence))
        means.append([special.softmax(prior) @ alpha, special.softmax(evidence) @ beta])
    return every, special.softmax(logs), np.array(means)


def enumerate_mixture(model, data):
    every, probs, means = posterior_of_partitions(model, data)
    largest = np.array([np.bincount(x).max() for x in every]) / every.shape[1]
    values = {
        "num_clusters": every.max(axis=1) + 1,
        "largest_share": largest,
        "concentration": means[:, 0],
        "word_concentration": means[:, 1],
    }
    return {name: (probs @ x, 1e-3) for name, x in values.items()}


def distribution_joint(model):
    def advance(key, sites):
        ties = dp_distribution.Ties(jnp.zeros(12).at[sites["partition"]].add(1), None)
        state = dp_distribution.State(sites["concentration"])
        return run_sweeps(dp_distribution.sweep, key, state, ties, model.concentration)._asdict()

    def statistics(sites):
        logs = jnp.log(sites["concentration"])
        return {
            "log alpha": logs,
            "squared": logs**2,
            "by clusters": logs * (sites["partition"].max() + 1),
        }

    return Joint({"num_rows": 12, "base": dist.Normal()}, "partition", advance, statistics)


def distribution_by_quadrature(model, values):
    """For a Poisson base, by the urn's probability of each value in turn."""
    alpha, logs = _grid(model.concentration)
    for i, y in enumerate(values):
        logs = logs + np.log(
            (alpha * stats.poisson.pmf(y, model.base.rate) + values[:i].count(y)) / (alpha + i)
        )
    probs, mean = (
        special.softmax(logs),
        (alpha * model.base.rate + sum(values)) / (alpha + len(values)),
    )
    return {"concentration": (probs @ alpha, 0), "mean": (probs @ mean, 0)}
