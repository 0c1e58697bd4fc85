"""What is done for a mixture on the host: its layout, run length, method and truncation."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from polyax.data import CountTable
from polyax.inference.driver import Chain, Run, run_chains
from polyax.inference.mixtures.layout import Data, Prior, lay_out, num_tracked
from polyax.inference.mixtures.samplers import BLOCKED, COLLAPSED
from polyax.inference.sampler import Method, Sampler, Schedule
from polyax.inference.settings import Collapsed, Gibbs
from polyax.models.mixtures import MAX_ATOMS, Mixture
from polyax.priors.hyperparameters import traced

# The share of draws in which the last atom may be occupied.
MOST_CROWDED = 1e-3


def _row_cost(model: Mixture, table: Any) -> float:
    """Give about how many numbers one row and one atom take to score."""
    if isinstance(table, CountTable):
        return 25 + table.counts.nnz / len(table) * (1 if model.family.is_conjugate else 3)
    coding = model.coding(table)
    if not model.family.is_conjugate:
        return 25 + 10 * table.shape[1]
    row = jax.tree.map(lambda x: x[0], coding.encode(table, np.arange(1)))
    return 25 + sum(x.size for x in jax.tree.leaves(jax.eval_shape(coding.family.statistics, row)))


def default_method(model: Mixture, table: Any) -> str:
    """Collapse where that mixes better: on counts, on small tables, and under a Pitman-Yor prior."""
    rows = table.shape[0]
    small = (
        rows <= 200
        or rows * _row_cost(model, table) <= 1e5
        or (model.stick_discount > 0 and rows <= 50_000)
    )
    return (
        "collapsed"
        if model.family.is_conjugate and (small or isinstance(table, CountTable))
        else "gibbs"
    )


def _schedule(model: Mixture, table: Any, sweeps: float, num_warmup: int) -> Schedule:
    """Keep at most 1,000 draws a chain, and about five million numbers."""
    rows, dense = table.shape[0], not isinstance(table, CountTable)
    numbers = num_tracked(rows, dense)
    if numbers < rows or not model.family.is_conjugate:
        numbers += model.num_atoms * int(_row_cost(model, table) if dense else table.shape[1])
    num_samples = int(min(sweeps, np.clip(5e6 // numbers, 40, 1000)))
    return Schedule(num_warmup, num_samples, round(sweeps / num_samples), num_warmup * 9 // 10)


def blocked_schedule(model: Mixture, table: Any) -> Schedule:
    sweeps = np.clip(4e9 / (table.shape[0] * _row_cost(model, table)), 40, 3000)
    if isinstance(table, CountTable):
        sweeps = np.clip(sweeps * 2e6 / max(2e6, sweeps * table.counts.nnz / 10), 40, 3000)
    return _schedule(model, table, sweeps, int(np.clip(sweeps, 100, 300)))


def collapsed_schedule(model: Mixture, table: Any) -> Schedule:
    sweeps = np.clip(1e8 / (table.shape[0] * _row_cost(model, table)), 100, 10_000)
    return _schedule(model, table, sweeps, int(np.clip(sweeps, 100, 500)))


def prepare(model: Mixture, table: Any, settings: Gibbs | Collapsed) -> tuple[Data, Prior]:
    coding, known, size = model.coding(table), model.known(table), model.num_atoms
    chunk = None
    if isinstance(settings, Collapsed):
        if not model.family.is_conjugate:
            raise ValueError(
                f"{type(model.family).__name__} has no log_marginal to collapse with. Use method='gibbs'"
            )
    elif settings.chunks:
        chunk = settings.chunks.documents
    else:
        room = 2**22 if jax.default_backend() == "cpu" else 2**32
        chunk = int(
            np.clip(room / (size * _row_cost(model, table)), 16, 2**20 if room > 2**22 else 1024)
        )
    chunks, labels = lay_out(table, coding, known.labels, size, chunk)
    finite, classes = model.fixed_size is not None, len(known.classes)
    data = Data(
        chunks,
        labels,
        np.array(classes),
        table.shape[0],
        size,
        finite,
        chunk is not None and not finite,
    )  # type: ignore[arg-type]
    first = settings.initial_clusters or (size if finite else (size + classes) // 2)
    hyperparameters = traced(model.concentration), traced(model.stick_discount)
    return data, Prior(
        coding.family.as_argument(),
        *hyperparameters,
        np.array(min(first, size)),
        np.array(0),
        np.array(0),
    )


def _crowded(sizes: np.ndarray, ordered: bool) -> np.ndarray:
    return sizes[..., -1] > 0 if ordered else (sizes > 0).all(axis=-1)


def _run(sampler: Sampler) -> Callable[[Mixture, Any, Run], tuple[Mixture, list[Chain]]]:
    def run(model: Mixture, table: Any, how: Run) -> tuple[Mixture, list[Chain]]:
        """Warm up and sample, and begin again with twice the atoms if either finds too few."""
        schedule, finite = how.schedule, model.fixed_size is not None
        if not finite:
            model = model._with(
                truncation=max(model.num_atoms, (how.settings.initial_clusters or 0) + 2)
            )
        while True:
            data, prior = prepare(model, table, how.settings)
            start = -schedule.num_warmup
            prior = prior._replace(
                search_start=np.array(start), search_stop=np.array(start + schedule.num_heuristic)
            )
            with jax.enable_x64(True):
                arguments = (
                    sampler,
                    jax.device_put(data),
                    [prior] * how.num_chains,
                    schedule._replace(num_heuristic=0),
                    how.seed,
                    how.report,
                )
                ordered, roomy = (
                    data.ordered,
                    finite or (not data.ordered and data.size > data.num_rows),
                )
                del data
                chains = run_chains(*arguments, warm_up_only=True)
                if (
                    roomy
                    or all((c.state.sizes > 0).mean() <= 0.8 for c in chains)
                    or 2 * model.num_atoms > MAX_ATOMS
                ):
                    chains = run_chains(*arguments, resume=chains)
                    if (
                        roomy
                        or np.mean([_crowded(c.draws["sizes"], ordered) for c in chains])
                        <= MOST_CROWDED
                    ):
                        return model, chains
            if model.num_atoms >= MAX_ATOMS:
                raise ValueError(
                    f"{MAX_ATOMS:,} atoms, the limit, are too few for these data and this prior. Lower "
                    "the concentration or the discount, or try method='collapsed', which needs fewer"
                )
            model = model._with(truncation=min(2 * model.num_atoms, MAX_ATOMS))
            how.restart()

    return run


METHODS = {
    "gibbs": Method(BLOCKED, prepare, blocked_schedule, run=_run(BLOCKED)),
    "collapsed": Method(COLLAPSED, prepare, collapsed_schedule, run=_run(COLLAPSED)),
}
