"""NumPyro's NUTS under polyax's driver, so that it compiles once for any run length and prior."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, UInt32
from numpyro.infer import hmc_util
from numpyro.infer.hmc import momentum_generator

from polyax.distributions.uniform import Key, philox_key
from polyax.inference.baselines.problem import Point, Problem, snapshot
from polyax.inference.sampler import Index, Observation, Sampler, Variables

_MAX_COORDINATES_FOR_DENSE_MASS = 10_000


class Tuning(NamedTuple):
    step_size: Float[Array, ""]
    inverse_mass: Array
    mass_root: Array
    averaging: Any
    moments: Any
    num_warmup: Index


class State(NamedTuple):
    point: Point
    potential: Float[Array, ""]
    gradient: Point
    tuning: Tuning
    statistics: Variables
    seed: UInt32[Array, "2"]


def _statistics(tree: Any, step_size: Array) -> Variables:
    return {
        "diverging": tree.diverging,
        "energy": tree.z_proposal_energy,
        "n_steps": tree.num_proposals.astype(int),
        "acceptance_rate": tree.sum_accept_probs / tree.num_proposals,
        "step_size": step_size,
    }


def _strong(tree: Any) -> Any:
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), tree)


def init(key: Key, guess: None, problem: Problem, numbers: dict) -> State:
    point, dense = problem.start(key, numbers), dict(problem.options)["dense_mass"]
    if dense and len(point) > _MAX_COORDINATES_FOR_DENSE_MASS:
        raise ValueError(
            f"dense_mass suits at most {_MAX_COORDINATES_FOR_DENSE_MASS:,} "
            f"coordinates, not {len(point):,}"
        )
    mass, zero = jnp.eye(len(point)) if dense else jnp.ones(len(point)), jnp.zeros(())
    moments = hmc_util.welford_covariance(not dense)[0](len(point))
    tuning = Tuning(
        zero + 0.1, mass, mass, hmc_util.dual_averaging()[0](zero), moments, zero.astype(int)
    )
    statistics = dict.fromkeys(["energy", "acceptance_rate", "step_size"], zero)
    statistics |= {"diverging": zero.astype(bool), "n_steps": zero.astype(int)}
    return _strong(
        State(
            point,
            *jax.value_and_grad(problem.potential)(point),
            tuning,
            statistics,
            jax.random.key_data(key),
        )
    )


def _tune(old: Tuning, point: Point, shortfall: Array, index: Index) -> Tuning:
    """Stan's scheme, with windows that double in length, counted back from the end of warm-up."""
    restart, average = hmc_util.dual_averaging()
    clear, add, estimate = hmc_util.welford_covariance(old.inverse_mass.ndim == 1)
    num_warmup = jnp.maximum(old.num_warmup, -index)
    first, last = jnp.minimum(75, num_warmup * 3 // 20), jnp.minimum(50, num_warmup // 10)
    done, span = num_warmup + index + 1 - first, num_warmup - first - last
    ends = span >> jnp.arange(31)

    averaging = average(shortfall, old.averaging)
    step_size = jnp.exp(jnp.where(index == -1, averaging[1], averaging[0]))
    moments = lax.cond(done > 0, lambda: _strong(add(point, old.moments)), lambda: old.moments)
    new = old._replace(
        step_size=step_size, averaging=averaging, moments=moments, num_warmup=num_warmup
    )

    def close_window() -> Tuning:
        inverse_mass, mass_root, _ = estimate(moments, regularize=True)
        fresh = restart(jnp.log(10 * step_size)), clear(len(point))
        return _strong(Tuning(step_size, inverse_mass, mass_root, *fresh, num_warmup))

    return lax.cond(((ends == done) & (ends >= 20)).any(), close_window, lambda: _strong(new))


def sweep(key: Key, state: State, problem: Problem, numbers: dict, index: Index) -> State:
    (momentum_key, tree_key, key), tuning = jax.random.split(key, 3), state.tuning
    kinetic = hmc_util.euclidean_kinetic_energy
    momentum = momentum_generator(state.point, tuning.mass_root, momentum_key)
    tree = hmc_util.build_tree(
        hmc_util.velocity_verlet(problem.potential, kinetic)[1],
        kinetic,
        hmc_util.IntegratorState(state.point, momentum, state.potential, state.gradient),
        tuning.inverse_mass,
        tuning.step_size,
        tree_key,
        max_tree_depth=dict(problem.options)["max_tree_depth"],
    )
    statistics = _statistics(tree, tuning.step_size)
    shortfall = numbers["target_accept_prob"] - statistics["acceptance_rate"]
    tuning = lax.cond(
        index < 0, lambda: _tune(tuning, tree.z_proposal, shortfall, index), lambda: tuning
    )
    return State(
        tree.z_proposal,
        tree.z_proposal_pe,
        tree.z_proposal_grad,
        tuning,
        statistics,
        jax.random.key_data(key),
    )


def observe(state: State, problem: Problem, numbers: dict) -> Observation:
    return problem.observe(
        state.point, philox_key(state.seed), lp=-state.potential, **state.statistics
    )


SAMPLER = Sampler(init, sweep, observe, snapshot, uneven=True)
