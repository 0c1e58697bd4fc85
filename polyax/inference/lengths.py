"""How long chains run: as the user says, or by default, or longer if that falls short."""

import math
from collections.abc import Iterator
from typing import Any

from polyax import models
from polyax.data import CountTable
from polyax.inference.sampler import Schedule
from polyax.models.counts import CountModel
from polyax.models.mixtures import Mixture
from polyax.models.regression import Regression
from polyax.models.smooth import Smooth
from polyax.models.topics import TopicModel
from polyax.priors.hyperparameters import check_whole

_MAX_SWEEPS = 2_000_000_000
# A longer chain may take this many sweeps times `_size`: about a minute for four on two cores.
_MOST_WORK = 4e8


def checked(schedule: Schedule) -> Schedule:
    if schedule.num_sweeps > _MAX_SWEEPS:
        raise ValueError(
            f"a chain may run at most {_MAX_SWEEPS:,} sweeps, not {schedule.num_sweeps:,}"
        )
    return schedule


def chosen_schedule(default: Schedule, search: bool, **given: int | None) -> Schedule:
    chosen = {name: value for name, value in given.items() if value is not None}
    for name, value in chosen.items():
        check_whole(name, value, 1 if name in ("num_samples", "thinning") else 0)
    schedule = default._replace(**{name: int(value) for name, value in chosen.items()})
    heuristic = schedule.num_warmup * default.num_heuristic // default.num_warmup
    return checked(schedule._replace(num_heuristic=heuristic if search else 0))


def _size(model: Any, data: Any) -> float:
    """Give roughly what a sweep costs, in non-zero counts. That of a user's model is unknown."""
    if isinstance(model, models.LogisticNormalCounts):
        return data.shape[1] * (len(data) + data.shape[1] ** 2 / 100)
    if isinstance(model, TopicModel):
        return (data.num_tokens + data.shape[1] * model.size) / 4
    if isinstance(model, CountModel | Mixture | models.DPDistribution):
        if isinstance(data, CountTable):
            return data.counts.nnz * max(1, getattr(model, "num_atoms", 1) / 8)
        return data.shape[0] * (9 + data.shape[1] ** 2 / 4)
    if isinstance(model, Smooth):
        inputs = len(model.ranges(data)[0])
        each = vars(model).get("num_basis")
        side = len(data) if not each else each**inputs if "exact" in vars(model) else each * inputs
        return inputs * side**3 / 200
    if isinstance(model, Regression):
        return len(data) * (9 + len(data.design.terms) / 4)
    return math.inf


def longer_runs(default: Schedule, model: Any, data: Any) -> Iterator[tuple[int, Schedule]]:
    """Give 4 and then 16 times the warm-up and the thinning, as far as the size allows."""
    for factor in (4, 16):
        if factor * default.num_sweeps * _size(model, data) <= _MOST_WORK:
            names = "num_warmup", "num_heuristic", "thinning"
            yield factor, default._replace(**{x: factor * getattr(default, x) for x in names})
