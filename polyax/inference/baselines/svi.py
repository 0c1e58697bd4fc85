"""Stochastic variational inference, with independent normals (Kucukelbir et al. 2017)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, UInt32

from polyax.distributions.uniform import Key, draw_normal_and_uniform, philox_key
from polyax.inference.baselines.problem import Point, Problem, snapshot
from polyax.inference.sampler import Index, Observation, Sampler


class Guide(NamedTuple):
    loc: Point
    log_scale: Point


class State(NamedTuple):
    point: Point
    elbo: Float[Array, ""]
    guide: Guide
    optimiser: Any
    num_warmup: Index
    seed: UInt32[Array, "2"]


def _adam() -> Any:
    import optax

    # The first gradients are huge, and a long memory of them would stall the later steps.
    return optax.scale_by_adam(b2=0.99)


def init(key: Key, guess: None, problem: Problem, numbers: dict) -> State:
    point = problem.start(key, numbers)
    guide = Guide(point, jnp.full_like(point, -2))
    return State(
        point,
        jnp.zeros(()),
        guide,
        _adam().init(guide),
        jnp.zeros((), int),
        jax.random.key_data(key),
    )


def sweep(key: Key, state: State, problem: Problem, numbers: dict, index: Index) -> State:
    """Draw from the guide and, during warm-up, step up the gradient of that draw's ELBO."""
    noise_key, key = jax.random.split(key)
    noise = draw_normal_and_uniform(noise_key, state.point.shape)[0]
    offset = jnp.exp(state.guide.log_scale) * noise
    point = state.guide.loc + offset
    potential, slope = jax.value_and_grad(problem.potential)(point)
    entropy = (state.guide.log_scale + (noise**2 + jnp.log(2 * jnp.pi)) / 2).sum()
    num_warmup = jnp.maximum(state.num_warmup, -index)
    state = state._replace(
        point=point, elbo=entropy - potential, num_warmup=num_warmup, seed=jax.random.key_data(key)
    )

    def step() -> State:
        updates, optimiser = _adam().update(Guide(slope, slope * offset - 1), state.optimiser)
        rate = numbers["learning_rate"] * (index / num_warmup) ** 2
        guide = jax.tree.map(lambda x, update: x - rate * update, state.guide, updates)
        return state._replace(guide=guide, optimiser=optimiser)

    return lax.cond((index < 0) & jnp.isfinite(slope**2).all(), step, lambda: state)


def observe(state: State, problem: Problem, numbers: dict) -> Observation:
    return problem.observe(state.point, philox_key(state.seed), elbo=state.elbo)


SAMPLER = Sampler(init, sweep, observe, snapshot)
