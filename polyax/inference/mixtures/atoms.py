"""The atoms of a mixture given its labels, and a family's own hyperparameters."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float
from numpyro.distributions import biject_to

from polyax.components import Multinomial, OverdispersedMultinomial
from polyax.components.base import Atoms
from polyax.distributions.special import log_rising, log_rising_ratio
from polyax.distributions.uniform import Key, draw_normal_and_uniform, draw_uniform
from polyax.inference import shards
from polyax.inference.blocks.metropolis import accepts
from polyax.inference.blocks.slice_step import learn_positive, slice_positive
from polyax.inference.mixtures.layout import Data, Prior, State
from polyax.inference.mixtures.overdispersed import draw_concentrations, move_rare_rows
from polyax.priors.hyperparameters import is_learnt, starting_value

_METROPOLIS_STEPS = 5


def first_learnt(family: Any) -> dict[str, Array]:
    return {
        name: starting_value(getattr(family, name), each.start)
        for name, each in family.learnable.items()
        if is_learnt(getattr(family, name))
    }


def draw_learnt(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Update each of a family's own hyperparameters, with the atoms integrated out."""
    if isinstance(prior.family, Multinomial):
        return _draw_word_concentration(key, state, data, prior)
    # A marginal likelihood is known up to a constant, which is that of no rows.
    padded = jax.tree.map(lambda x: jnp.concatenate([x, 0 * x[:1]]), state.statistics)

    def log_likelihood(family: Any, name: str, value: Array) -> Array:
        logs = family._with(**{name: value}).log_marginal(padded)
        return (logs - logs[-1]).sum()

    for i, name in enumerate(first_learnt(prior.family)):
        new = learn_positive(
            jax.random.fold_in(key, i),
            state.learnt[name],
            getattr(prior.family, name),
            partial(log_likelihood, state.family(prior), name),
        )
        state = state._replace(learnt=state.learnt | {name: new})
    return state


def _draw_word_concentration(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Update a multinomial family's β from p(β) Π_h S(m_h | β)."""
    counts, beta = state.statistics["counts"], state.learnt["concentration"]
    rows, labels = data.chunk(0), state.labels[0]
    if by_cell := counts.size < len(rows.rows):
        values, times = jnp.maximum(counts.ravel(), 1.0), (counts.ravel() > 0).astype(float)
    else:
        # Most cells are empty, so reach the others through the entries that make them up.
        values = jnp.maximum(counts[labels[rows.rows], rows.columns], 1.0)
        times = rows.counts / values.astype(float)
    totals = shards.total(jax.ops.segment_sum(rows.given.astype(float), labels, data.size))
    values, mass = values.astype(float), beta * counts.shape[1]

    def gain(change: Array) -> Array:
        a, b, gap = jnp.broadcast_arrays(
            beta, beta * jnp.exp(change), beta * jnp.expm1(change), values
        )[:3]
        by_atom = log_rising(mass * jnp.exp(change), totals) - log_rising(mass, totals)
        cells = times @ log_rising_ratio(a, b, gap, values)
        return (cells if by_cell else shards.total(cells)) - by_atom.sum()

    family: Any = prior.family
    return state._replace(
        learnt={"concentration": slice_positive(key, beta, family.concentration, gain)}
    )


def _by_metropolis(key: Key, state: State, data: Data, family: Any) -> Atoms:
    """Walk each occupied atom's unconstrained parameters, and draw empty ones from the prior."""
    priors, size = family.priors(data.chunk(0).shape[1]), data.size
    transforms = {name: biject_to(law.support) for name, law in priors.items()}

    def constrain(point: Atoms) -> Atoms:
        return {name: transforms[name](x) for name, x in point.items()}

    def where(mask: Array, new: Any, old: Any) -> Any:
        return jax.tree.map(
            lambda x, y: jnp.where(mask.reshape(-1, *[1] * (x.ndim - 1)), x, y), new, old
        )

    def log_density(point: Atoms) -> Float[Array, " atom"]:
        atoms = constrain(point)
        scorer = family.scorer(atoms)

        def add(number: Array, rows: Any, total: Array) -> Array:
            return total + jnp.where(
                state.labels[number] == jnp.arange(size)[:, None], scorer(rows), 0
            ).sum(axis=1)

        terms = [law.log_prob(atoms[name]) for name, law in priors.items()]
        terms += [
            transforms[name].log_abs_det_jacobian(x, atoms[name]) for name, x in point.items()
        ]
        likelihood = shards.total(data.fold(add, jnp.zeros(size), state.active))
        return likelihood + sum(x.reshape(size, -1).sum(axis=1) for x in terms)

    def step(number: Array, carry: tuple[Atoms, Array]) -> tuple[Atoms, Array]:
        keys = jax.random.split(jax.random.fold_in(key, number + 1), 2 + len(priors))
        # No one scale suits every family and unit, so each step tries another.
        scale = 10 ** (1 - 2.5 * draw_uniform(keys[0], (size,))) * lax.rsqrt(state.sizes + 1)
        new = {
            name: x + (draw_normal_and_uniform(each, x.shape)[0].T * scale).T
            for (name, x), each in zip(carry[0].items(), keys[2:], strict=True)
        }
        value = log_density(new)
        return where(accepts(keys[1], value - carry[1]), (new, value), carry)

    point = {name: transforms[name].inv(x) for name, x in state.atoms.items()}
    walked = constrain(lax.fori_loop(0, _METROPOLIS_STEPS, step, (point, log_density(point)))[0])
    keys = jax.random.split(jax.random.fold_in(key, 0), len(priors))
    fresh = {
        name: law.sample(each, (size,))
        for (name, law), each in zip(priors.items(), keys, strict=True)
    }
    return where(state.sizes > 0, walked, fresh)


def draw_atoms(key: Key, state: State, data: Data, prior: Prior, index: Array) -> State:
    """Update each θ_h from its prior times the likelihood of its rows."""
    family = state.family(prior)
    if family.is_conjugate:
        return state._replace(atoms=family.draw(key, state.statistics))
    if isinstance(family, OverdispersedMultinomial):
        keys = jax.random.split(key)
        atoms = draw_concentrations(keys[0], state, data, family, index < prior.search_stop)
        return move_rare_rows(keys[1], state._replace(atoms=atoms), data, family)
    return state._replace(atoms=_by_metropolis(key, state, data, family))
