"""Hamiltonian steps between the Gibbs sweeps of a count model with few parameters.

Where warm-up finds the posterior nearly normal, they take seven sweeps in eight. Where it does not,
as with many rare categories, they stop when it ends.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from polyax.distributions.uniform import Key
from polyax.inference.blocks import hamiltonian
from polyax.inference.blocks.hamiltonian import Point, Reference, Vector
from polyax.inference.sampler import Index, when

MOST_PARAMETERS = 100
# Gibbs sweeps take a chain near the posterior before the normal is fitted to it.
_FIRST_SWEEPS = 40
# Angles of a leapfrog step: the least that is tried, and the least that is worth its gradients.
_LEAST_STEP, _GOOD_STEP = 0.3, 0.4


class Motion(NamedTuple):
    """The part of a state that the Hamiltonian steps own. ``age`` counts sweeps."""

    point: Point
    reference: Reference
    age: Int[Array, ""]


class Coordinates(NamedTuple):
    """A state as one vector, and back. The log density has a term for each row, and the prior's."""

    pack: Callable[[Any], Vector]
    unpack: Callable[[Any, Vector], Any]
    log_density: Callable[[Vector], Float[Array, " row+1"]]


def first_motion(position: Vector, num_rows: int) -> Motion | None:
    if (size := len(position)) > MOST_PARAMETERS:
        return None
    identity, moments = jnp.eye(size), jnp.zeros((2, size + 1, size + 1))
    reference = Reference(
        position, identity / 5, 5 * identity, jnp.array(_LEAST_STEP, float), moments
    )
    return Motion(hamiltonian.unlocated(position, (num_rows + 1,)), reference, jnp.array(0, int))


def alternate(
    key: Key, state: Any, scan: Callable[[Key, Any], Any], coordinates: Coordinates, index: Index
) -> Any:
    """Apply a Gibbs ``scan``, a Hamiltonian step, or both, to a state that has a ``motion``."""
    if state.motion is None:
        return scan(key, state)
    keys, (_, reference, age) = jax.random.split(key), state.motion
    good = reference.step > _GOOD_STEP

    def by_gibbs(state: Any) -> Any:
        state = scan(keys[0], state)
        point = hamiltonian.unlocated(coordinates.pack(state), state.motion.point.log_density.shape)
        return state._replace(motion=state.motion._replace(point=point))

    def by_gradient(state: Any) -> Any:
        start, target = state.motion.point, coordinates.log_density
        point, chance = hamiltonian.rotate(keys[1], start, reference, target)
        tuned = when(index < 0, lambda x: hamiltonian.adapt(x, point, chance, index), reference)
        tuned = tuned._replace(step=jnp.maximum(tuned.step, _LEAST_STEP))
        return coordinates.unpack(state, point.position)._replace(motion=Motion(point, tuned, age))

    state = when(~good | (index % 8 == 0), by_gibbs, state)
    state = when(good | ((index < 0) & (age >= _FIRST_SWEEPS)), by_gradient, state)
    return state._replace(motion=state.motion._replace(age=age + 1))
