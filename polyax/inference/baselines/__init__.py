"""NUTS, SVI and MAP, written once against any model's program."""

from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from polyax.inference.baselines import mode, nuts, svi
from polyax.inference.baselines.problem import ObserveSites, prepare
from polyax.inference.chain import Chain
from polyax.inference.run import Run
from polyax.inference.sampler import Method, Sampler, Schedule


def baselines(observe_sites: ObserveSites) -> dict[str, Method]:
    """Give the three methods, for a model that says what its fits record of its program's sites."""
    ready = partial(prepare, observe_sites)

    def method(sampler: Sampler, schedule: Schedule, select: Callable = list) -> Method:
        def run(model: Any, data: Any, how: Run) -> tuple[Any, list[Chain]]:
            problem, numbers = ready(model, data, how.settings)
            names = [name for name, _ in problem.shapes]
            starts = [
                {"start": {x: np.array(sites[x], float) for x in names}} for sites in how.starts
            ]
            priors = [
                numbers | start for start, _ in zip(cycle(starts or [{}]), range(how.num_chains))
            ]
            return model, select(how.chains(sampler, problem, priors))

        return Method(sampler, ready, lambda *_: schedule, run)

    return {
        "nuts": method(nuts.SAMPLER, Schedule(1000, 1000)),
        "svi": method(svi.SAMPLER, Schedule(5000, 1000)),
        "map": method(mode.SAMPLER, Schedule(2000, 1), mode.highest),
    }
