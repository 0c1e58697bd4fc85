"""How long chains run: as the user says, or by default, or longer if that falls short."""

from collections.abc import Iterator
from typing import Any

from polyax.inference.sampler import Schedule
from polyax.priors.hyperparameters import check_whole

_MAX_SWEEPS = 2_000_000_000
# A longer chain may take this many sweeps times non-zero counts. A row of numbers counts as ten.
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


def longer_runs(default: Schedule, data: Any) -> Iterator[Schedule]:
    """Give 4 and then 16 times the warm-up and the thinning, as far as the data's size allows."""
    size = (
        data.counts.nnz
        if hasattr(data, "counts")
        else 10 * (data.shape[0] if hasattr(data, "shape") else len(data))
    )
    for factor in (4, 16):
        if factor * default.num_sweeps * size <= _MOST_WORK:
            names = "num_warmup", "num_heuristic", "thinning"
            yield default._replace(**{name: factor * getattr(default, name) for name in names})
