"""What the samplers of count tables prepare and do alike."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from polyax.data import CountTable
from polyax.distributions import SparseCounts
from polyax.distributions.uniform import Key, draw_normal_and_uniform, draw_uniform
from polyax.inference.blocks.log_rates import (
    Coefficients,
    Evidence,
    Mask,
    Seating,
    SlabPrior,
    propose_coefficients,
    seat,
)
from polyax.inference.blocks.metropolis import accepts, tune
from polyax.inference.counts.alternation import MOST_PARAMETERS
from polyax.inference.sampler import Index, Schedule
from polyax.models.dirichlet_multinomial import LEVEL_SCALE, Counts, cheapest_form


class Rows(NamedTuple):
    """A table for the Dirichlet-multinomial samplers. Rows of one group share their covariates."""

    counts: Counts
    totals: Int[Array, " row"]
    groups: Int[Array, " row"]
    seating: Seating
    log_shares: Float[Array, " category"]


def lay_out(table: CountTable, groups: Int[np.ndarray, " row"]) -> Rows:
    seating = seat(SparseCounts.from_matrix(table.counts), groups, groups.max() + 1)
    shares = (1 / (table.totals + 1)) @ table.counts + 0.1 / np.max(table.totals + 1)
    rest: tuple = table.totals, groups, seating, np.log(shares / shares.sum())
    return Rows(cheapest_form(table), *rest)


def schedule(numbers: int, thinning: int) -> Schedule:
    """Keep 1,000 draws a chain, or fewer where a draw has over 10,000 numbers."""
    return Schedule(500, int(np.clip(10**7 // numbers, 100, 1000)), thinning)


def smooth_schedule(numbers: int, table: CountTable) -> Schedule:
    """With Hamiltonian steps every sweep is worth keeping, and on a small table they are cheap."""
    if numbers >= MOST_PARAMETERS:
        return schedule(numbers, 2)
    return Schedule(500, int(np.clip(5e6 // table.counts.nnz, 2000, 4000)))


def dispersed_start(key: Key, log_shares: Float[Array, " category"]) -> Float[Array, " category"]:
    """Give log concentrations that add up to between about 3 and 150."""
    noise = draw_normal_and_uniform(key, (len(log_shares) + 1,))[0]
    return log_shares + 3 + noise[0] + 0.5 * noise[1:]


def draw_level(key: Key, logs: Float[Array, " category"], scale: Any) -> Float[Array, ""]:
    """Draw the level, given log concentrations that are N(level, scale²)."""
    variance = 1 / (LEVEL_SCALE**-2 + len(logs) / scale**2)
    noise = draw_normal_and_uniform(key, ())[0]
    return variance * logs.sum() / scale**2 + jnp.sqrt(variance) * noise


def draw_coefficients(
    key: Key,
    old: Coefficients,
    active: Mask,
    step: Float[Array, " category"],
    conditional: tuple[Float[Array, "group term"], Evidence, SlabPrior],
    index: Index,
) -> tuple[Coefficients, Float[Array, " category"]]:
    """Update each category's active coefficients by Metropolis-Hastings, and tune the step."""
    proposal_key, accept_key, width_key = jax.random.split(key, 3)
    # A rare category's posterior has a long tail, in which a narrow proposal would stick.
    width = step * jnp.where(draw_uniform(width_key, step.shape) < 0.25, 1.6, 1)
    new, gain, correction = propose_coefficients(
        proposal_key, old, (active, active), width, *conditional
    )
    # From far away no Newton step is reversible, so early warm-up takes any that climbs.
    correction = jnp.where(index < -100, jnp.fmax(correction, -5), correction)
    accepted = accepts(accept_key, gain + correction)
    return jnp.where(accepted, new, old), jnp.clip(tune(step, accepted, 0.3, index), 0.05, 1)
