"""Any sampler as a kernel for `numpyro.infer.MCMC`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import export, lax
from jaxtyping import Array, Int, UInt32
from numpyro.infer.mcmc import MCMCKernel

from polyax.distributions.uniform import Key, philox_key
from polyax.inference.sampler import STATISTIC, Method, Schedule, Variables


class KernelState(NamedTuple):
    """``z`` is what NumPyro collects. ``sweep`` is the next one, and 0 after warm-up."""

    z: Variables
    packed: Any
    seed: UInt32[Array, "2"]
    sweep: Int[Array, ""]


def _pack(tree: Any) -> list[Array]:
    """Hide 64-bit arrays in 32-bit words, since NumPyro's loop may run without float64."""
    leaves = map(jnp.asarray, jax.tree.leaves(tree))
    return [lax.bitcast_convert_type(x, jnp.uint32) if x.itemsize == 8 else x for x in leaves]


def _unpack(words: list[Array], like: Any) -> Any:
    return jax.tree.map(
        lambda x, y: lax.bitcast_convert_type(x, y.dtype) if y.dtype.itemsize == 8 else x,
        jax.tree.unflatten(jax.tree.structure(like), words),
        like,
    )


class Kernel(MCMCKernel):
    """A sampler with its data. Make one with `polyax.kernel`."""

    sample_field, default_fields = "z", ("z",)

    def __init__(
        self,
        method: Method,
        given: tuple[Any, Any],
        schedule: Schedule,
        convert: Callable[[Variables], Variables],
    ) -> None:
        self.sampler, self.convert = method.sampler, convert
        self.x64, self.output = method.x64 or jax.enable_x64.value, jnp.result_type(float)
        self.searching = schedule.num_heuristic / schedule.num_warmup
        with jax.enable_x64(self.x64):
            given = jax.tree.map(jnp.asarray, given)
            self.like, self.given = jax.eval_shape(lambda x: x, given), _pack(given)

    def _first(self, key: Key, given: tuple[Any, Any], length: int) -> Any:
        keys, guess = jax.random.split(key, 3), None
        if search := self.sampler.search:

            def improve(i: Array, guess: Any) -> Any:
                key = jax.random.fold_in(keys[1], i)
                return search.improve(key, guess, *given, (i + 1) / max(length, 1))

            guess = lax.fori_loop(0, length, improve, search.start(keys[0], *given))
        return self.sampler.init(keys[2], guess, *given)

    def _advance(self, num_warmup: int, state: KernelState, words: list[Array]) -> KernelState:
        """Start a state that has only its seed, or take one sweep."""
        (data, prior), length = _unpack(words, self.like), int(self.searching * num_warmup)
        if hasattr(prior, "search_stop"):
            start = jnp.array(-num_warmup)
            prior = prior._replace(search_start=start, search_stop=start + length)
        key = jax.random.fold_in(philox_key(state.seed), state.sweep)
        index = state.sweep.astype(int)
        first = partial(self._first, given=(data, prior), length=length)
        if state.packed is None:
            new = first(key)
        else:
            old = _unpack(state.packed, jax.eval_shape(first, key))
            new = self.sampler.sweep(key, old, data, prior, index)
        with jax.default_matmul_precision("highest"):
            small = self.convert(self.sampler.observe(new, data, prior).small)
        z = {
            name: x.astype(self.output if x.dtype.kind == "f" else jnp.int32)
            for name, x in small.items()
            if not name.startswith(STATISTIC)
        }
        return KernelState(z, _pack(new), state.seed, state.sweep + 1)

    def _call(self, state: KernelState) -> KernelState:
        """An exported function keeps the precision that it was lowered in."""
        if state.seed.ndim > 1:
            return lax.map(self._call, state)
        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), (state, self.given))
        if (stage := state.packed is None) not in self.exported:
            with jax.enable_x64(self.x64):
                self.exported[stage] = export.export(
                    jax.jit(partial(self._advance, self.num_warmup))
                )(*shapes)
        return self.exported[stage].call(state, self.given)

    def init(
        self, rng_key: Key, num_warmup: int, init_params: Any, model_args: tuple, model_kwargs: dict
    ) -> KernelState:
        if init_params is not None or model_args or model_kwargs:
            raise ValueError("this kernel has its data and its own start, so give run() only a key")
        self.num_warmup, self.exported = num_warmup, dict[bool, Any]()
        seed = jax.random.key_data(rng_key)[..., -2:]
        return self._call(
            KernelState({}, None, seed, jnp.full(seed.shape[:-1], -num_warmup - 1, jnp.int32))
        )

    def sample(self, state: KernelState, model_args: tuple, model_kwargs: dict) -> KernelState:
        return self._call(state)
