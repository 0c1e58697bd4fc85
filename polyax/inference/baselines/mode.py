"""The posterior mode, by optax's L-BFGS."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from polyax.distributions.uniform import Key
from polyax.inference.baselines.problem import Point, Problem, snapshot
from polyax.inference.chain import Chain
from polyax.inference.sampler import STATISTIC, Index, Observation, Sampler

# The search ends when this many steps in a row have found nothing higher.
_PATIENCE = 20


class State(NamedTuple):
    """``point`` is the best so far, and ``search`` is where the optimiser stands."""

    point: Point
    potential: Float[Array, ""]
    search: Point
    optimiser: Any
    idle: Int[Array, ""]


def _lbfgs() -> Any:
    import optax

    return optax.lbfgs()


def init(key: Key, guess: None, problem: Problem, numbers: dict) -> State:
    point = problem.start(key, numbers)
    optimiser = jax.tree.map(lambda x: jnp.asarray(x, x.dtype), _lbfgs().init(point))
    return State(point, jnp.asarray(jnp.inf, float), point, optimiser, jnp.zeros((), int))


def sweep(key: Key, state: State, problem: Problem, numbers: dict, index: Index) -> State:
    import optax

    def potential(point: Point) -> Array:
        value = problem.potential(point)
        return jnp.where(jnp.isfinite(value), value, jnp.inf)

    def step() -> State:
        value, slope = optax.value_and_grad_from_state(potential)(
            state.search, state=state.optimiser
        )
        move, optimiser = _lbfgs().update(
            slope, state.optimiser, state.search, value=value, grad=slope, value_fn=potential
        )
        point = jnp.where(value <= state.potential, state.search, state.point)
        idle = jnp.where(value < state.potential, 0, state.idle + 1)
        return State(
            point, jnp.minimum(value, state.potential), state.search + move, optimiser, idle
        )

    return lax.cond((index < 0) & (state.idle < _PATIENCE), step, lambda: state)


def observe(state: State, problem: Problem, numbers: dict) -> Observation:
    converged = (state.idle >= _PATIENCE) & jnp.isfinite(state.potential)
    return problem.observe(state.point, None, lp=-state.potential, converged=converged)


def highest(chains: list[Chain]) -> list[Chain]:
    return [chains[int(np.argmax([chain.draws[STATISTIC + "lp"][-1] for chain in chains]))]]


SAMPLER = Sampler(init, sweep, observe, snapshot)
