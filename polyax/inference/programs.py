"""The compiled pieces of a chain: each advances it between two sweep numbers.

Sweep numbers and run lengths are traced, and keys come from (seed, chain, sweep). So runs of the
same shapes share a compilation, and the draws do not depend on how a run is cut into calls.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import UInt32

from polyax.distributions.fusion import on_cpu
from polyax.distributions.uniform import Key, philox_key
from polyax.inference.placement import Placement
from polyax.inference.sampler import Index, Sampler, Schedule, Variables, when
from polyax.priors.ordering import unpinned

_CPU_OPTIONS = {
    # Hoisting splits each inner loop's hash into dozens of kernels, and stores its first round.
    "xla_disable_hlo_passes": "while-loop-invariant-code-motion",
    # Level 3 unrolls short rows into scalar code, before it would have vectorised them.
    "xla_backend_optimization_level": 2,
}
# One call returns at most this many draws of the small variables, and about this many numbers.
_MAX_DRAWS, _MAX_NUMBERS = 1024, 2**20
_START, _INIT, _SWEEP, _SNAPSHOT = range(4)


class Inputs(NamedTuple):
    """All that stays fixed over one chain."""

    seeds: UInt32[np.ndarray, "purpose 2"]
    data: Any
    prior: Any
    schedule: Schedule

    def key(self, purpose: int, sweep: Index | None = None) -> Key:
        key = philox_key(jnp.asarray(self.seeds[purpose]))
        return key if sweep is None else jax.random.fold_in(key, sweep)


def chain_seeds(seed: int | Sequence[int], chain: int) -> UInt32[np.ndarray, "purpose 2"]:
    return np.random.SeedSequence(seed, spawn_key=(chain,)).generate_state(8).reshape(4, 2)


def _start(sampler: Sampler, inputs: Inputs) -> Any:
    return sampler.search and sampler.search.start(inputs.key(_START), inputs.data, inputs.prior)


def _search(sampler: Sampler, guess: Any, inputs: Inputs, first: Index, stop: Index) -> Any:
    def improve(sweep: Index, guess: Any) -> Any:
        assert sampler.search is not None
        fraction = (sweep + 1) / inputs.schedule.num_heuristic
        key = inputs.key(_SWEEP, sweep)
        return sampler.search.improve(key, guess, inputs.data, inputs.prior, fraction)

    return lax.fori_loop(first, stop, improve, guess)


def _init(sampler: Sampler, guess: Any, inputs: Inputs) -> tuple[Any, Variables]:
    state = sampler.init(inputs.key(_INIT), guess, inputs.data, inputs.prior)
    large = jax.eval_shape(sampler.observe, state, inputs.data, inputs.prior).large
    return state, jax.tree.map(jnp.zeros_like, large)


def _sample(
    sampler: Sampler, carry: tuple[Any, Variables], inputs: Inputs, first: Index, stop: Index
) -> tuple[tuple[Any, Variables], Variables]:
    """Run exact sweeps. Draw number n of the small variables lands in row n of a ring buffer."""
    _, data, prior, schedule = inputs
    small = jax.eval_shape(sampler.observe, carry[0], data, prior).small
    size = sum(math.prod(x.shape) for x in small.values())
    rows = max(1, min(_MAX_DRAWS, _MAX_NUMBERS // max(1, size)))

    def advance(sweep: Index, loop: tuple[Any, Variables, Variables]) -> tuple:
        state, means, draws = loop
        index = sweep - schedule.num_warmup
        state = sampler.sweep(inputs.key(_SWEEP, sweep), state, data, prior, index)
        count, wait = jnp.divmod(index + 1, schedule.thinning)

        def record(kept: tuple[Variables, Variables]) -> tuple[Variables, Variables]:
            seen = sampler.observe(state, data, prior)
            return (
                jax.tree.map(lambda mean, x: mean + (x - mean) / count, kept[0], seen.large),
                jax.tree.map(lambda all, x: all.at[(count - 1) % rows].set(x), kept[1], seen.small),
            )

        return state, *when((count > 0) & (wait == 0), record, (means, draws))

    draws = {name: jnp.zeros((rows, *x.shape), x.dtype) for name, x in small.items()}
    state, means, draws = lax.fori_loop(first, stop, advance, (*carry, draws))
    return (state, means), draws


def _snapshot(sampler: Sampler, state: Any, inputs: Inputs, sweep: Index) -> Variables:
    assert sampler.snapshot is not None
    return sampler.snapshot(inputs.key(_SNAPSHOT, sweep), state, inputs.data, inputs.prior)


class Programs(NamedTuple):
    start: Any
    search: Any
    init: Any
    sample: Any
    snapshot: Any


def compiler_options() -> dict[str, Any] | None:
    return _CPU_OPTIONS if on_cpu() else None


def programs(sampler: Sampler, where: Placement) -> Programs:
    """Wrap a sampler in `jax.jit`, once, so that JAX's caches find it again."""
    return _programs(sampler, where, on_cpu())


@cache
def _programs(sampler: Sampler, where: Placement, for_cpu: bool) -> Programs:
    """``for_cpu`` keeps apart in the cache what was traced and compiled for each kind of device."""
    options = compiler_options()

    def jit(function: Callable[..., Any], chain_axes: tuple, *donated: int) -> Any:
        def program(*arguments: Any) -> Any:
            return function(sampler, *unpinned(arguments))

        program.__name__ = function.__name__
        return jax.jit(
            where.wrap(program, chain_axes), donate_argnums=donated, compiler_options=options
        )

    inputs = Inputs(0, None, 0, None)  # type: ignore[arg-type]
    return Programs(
        jit(_start, (inputs,)),
        jit(_search, (0, inputs, None, None), 0),
        jit(_init, (0, inputs)),
        jit(_sample, (0, inputs, None, None), 0),
        jit(_snapshot, (0, inputs, None)),
    )
