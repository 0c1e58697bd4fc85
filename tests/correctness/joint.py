"""The joint-distribution test (Geweke 2004), for any model.

Many independent replicates start from the prior, then alternate fresh data from the model's program
with the production sweep. A right sampler leaves every statistic's distribution as it was.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
from numpyro import distributions as dist
from numpyro import handlers
from numpyro.primitives import Messenger

from polyax.distributions.uniform import as_threefry
from polyax.inference.programs import compiler_options
from tests.standard_errors import LIMIT, z_scores

_BATCHES = 20


class Joint(NamedTuple):
    """
    arguments
        For the program, without the observations.
    observed
        The name of the observed site.
    advance
        ``(key, sites) -> latent sites``: rebuild the state and the data, and run some sweeps.
    statistics
        ``sites -> {name: array}``, with some that depend on the data.
    """

    arguments: dict[str, Any]
    observed: str
    advance: Callable
    statistics: Callable
    replicates: int = 6000
    x64: bool = False


class _KeysForPoisson(Messenger):
    def process_message(self, site):
        law = getattr(site.get("fn"), "base_dist", site.get("fn"))
        if isinstance(law, dist.Poisson | dist.GammaPoisson) and site["value"] is None:
            site["kwargs"]["rng_key"] = as_threefry(site["kwargs"]["rng_key"])


def run_sweeps(sweep, key, state, data, prior, count=2):
    def advance(index, state):
        return sweep(jax.random.fold_in(key, index), state, data, prior, index)

    return jax.lax.fori_loop(0, count, advance, state)


def largest_z_scores(model, build, planted, side_by_side=False):
    """Give each statistic's largest score, for the sweep as it is and with an error planted in it.

    A traced switch chooses between the two, so that they share one compilation. Replicates run
    in turn, which suits a CPU, or side by side.
    """
    module, name, spoil = planted
    right, switch = getattr(module, name), []

    def either(*arguments, **options):
        spoilt, plain = (partial(f, *arguments, **options) for f in (spoil(right), right))
        return jax.lax.cond(switch[-1], lambda: spoilt(), lambda: plain())

    with jax.enable_x64(build(model).x64), mock.patch.object(module, name, either):
        return _largest_z_scores(model, build(model), switch, side_by_side)


def _largest_z_scores(model, joint, switch, side_by_side, rounds=4):
    def simulate(key, latent):
        program = handlers.substitute(
            _KeysForPoisson(handlers.seed(model.program, key)), data=latent
        )
        trace = handlers.trace(program).get_trace(**joint.arguments)
        return {name: site["value"] for name, site in trace.items() if site["type"] != "plate"}

    def alternate(sites, key):
        data_key, sweep_key = jax.random.split(key)
        latent = {name: x for name, x in sites.items() if name != joint.observed}
        sites = simulate(data_key, latent)
        return sites | joint.advance(sweep_key, sites), None

    def replicate(key):
        start_key, key = jax.random.split(key)
        before = simulate(start_key, {})
        after, _ = jax.lax.scan(alternate, before, jax.random.split(key, rounds))
        return joint.statistics(before), joint.statistics(after)

    keys = jax.random.split(
        jax.random.key(0, impl="philox4x32"), (_BATCHES, joint.replicates // _BATCHES)
    )

    @jax.jit(compiler_options=compiler_options())
    def run(keys, spoilt):
        switch.append(spoilt)
        return jax.vmap(replicate)(keys) if side_by_side else jax.lax.map(replicate, keys)

    def scores(spoilt):
        """A planted error usually shows within the first few batches."""
        batches = []
        for each in keys:
            batches.append(jax.device_get(run(each, spoilt)))
            before, after = jax.tree.map(lambda *xs: np.concatenate(xs), *batches)
            found = {name: np.abs(z_scores(after[name] - x)).max() for name, x in before.items()}
            if spoilt and max(found.values()) > 1.5 * LIMIT:
                break
        for name in () if spoilt else before:
            assert np.mean(before[name] != after[name]) > 0.5, f"{name} hardly moves"
        return found

    return scores(False), scores(True)
