"""NUTS, SVI and MAP, written once against any model's program."""

from functools import partial

from polyax.inference.baselines import mode, nuts, svi
from polyax.inference.baselines.problem import ObserveSites, prepare
from polyax.inference.sampler import Method, Schedule


def baselines(observe_sites: ObserveSites) -> dict[str, Method]:
    """Give the three methods, for a model that says what its fits record of its program's sites."""
    ready = partial(prepare, observe_sites)
    return {
        "nuts": Method(nuts.SAMPLER, ready, lambda *_: Schedule(1000, 1000)),
        "svi": Method(svi.SAMPLER, ready, lambda *_: Schedule(5000, 1000)),
        "map": Method(mode.SAMPLER, ready, lambda *_: Schedule(2000, 1), mode.highest),
    }
