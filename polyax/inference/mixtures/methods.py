"""What is done for a mixture on the host: its layout, run length, method and truncation."""

from functools import partial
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
    if not model.family.is_conjugate:
        return 25 + 10 * table.shape[1]
    coding = model.coding(table)
    row = jax.tree.map(lambda x: x[0], coding.encode(table, np.arange(1)))
    return 25 + sum(x.size for x in jax.tree.leaves(jax.eval_shape(coding.family.statistics, row)))


def default_method(model: Mixture, table: Any) -> str:
    """Collapse where that mixes better: on counts, on small tables, and under Pitman-Yor."""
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
    if isinstance(table, CountTable):
        sweeps = np.clip(2e7 / table.counts.nnz, 40, 2000)
    else:
        sweeps = np.clip(4e9 / (table.shape[0] * _row_cost(model, table)), 40, 3000)
    return _schedule(
        model, table, sweeps, int(np.clip(sweeps, 100, 300 if model.family.is_conjugate else 600))
    )


def collapsed_schedule(model: Mixture, table: Any) -> Schedule:
    work = table.shape[0] * _row_cost(model, table)
    if isinstance(table, CountTable):
        # The cost of counts grows with the atoms, which for short texts are many.
        work = work * max(1, model.num_atoms / 128) + model.num_atoms * table.shape[1] / 2
    sweeps = np.clip(7e7 / work, 100, 8000)
    # With every label known, only hyperparameters move, and they settle at once.
    num_warmup = 20 if model.known(table).labels.min() >= 0 else int(np.clip(sweeps, 100, 500))
    return _schedule(model, table, sweeps, num_warmup)


def prepare(model: Mixture, table: Any, settings: Gibbs | Collapsed) -> tuple[Data, Prior]:
    coding, known, size = model.coding(table), model.known(table), model.num_atoms
    chunk = None
    if isinstance(settings, Collapsed):
        if not model.family.is_conjugate:
            raise ValueError(
                f"{type(model.family).__name__} has no log_marginal to collapse "
                "with. Use method='gibbs'"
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
        np.flatnonzero(labels < 0) if chunk is None else None,
        np.array(classes),
        table.shape[0],
        size,
        finite,
        chunk is not None and not finite,
    )
    first = settings.initial_clusters or (size if finite else (size + classes) // 2)
    hyperparameters = traced(model.concentration), traced(model.stick_discount)
    return data, Prior(
        coding.family.as_argument(),
        *hyperparameters,
        np.array(min(first, size)),
        np.array(0),
        np.array(0),
    )


def _laggards(chains: list[Chain]) -> list[int]:
    """List the chains that explain the rows far worse than the best, with no fewer large clusters.

    Within a mode, the log-likelihood varies by about the root of the number of parameters.
    """
    states = [chain.state for chain in chains]
    totals = np.array([state.score * state.sizes.sum() for state in states])
    large = np.array([(100 * state.sizes >= state.sizes.sum()).sum() for state in states])
    margin = 10 + 4 * np.sqrt(sum(x.size for x in states[0].atoms.values()))
    return np.flatnonzero(
        (totals < totals.max() - margin) & (large >= large[totals.argmax()])
    ).tolist()


def _attempt(sampler: Sampler, model: Mixture, table: Any, how: Run) -> list[Chain] | None:
    """Warm up and sample. Give None as soon as the truncation is seen to be too small."""
    (data, prior), schedule = prepare(model, table, how.settings), how.schedule
    start = np.array(-schedule.num_warmup)
    prior = prior._replace(search_start=start, search_stop=np.array(start + schedule.num_heuristic))
    roomy = data.finite or (not data.ordered and data.size > data.num_rows)
    with jax.enable_x64(True):
        data = jax.device_put(data)

        def run(count: int, seed: Any, **options: Any) -> list[Chain]:
            exact = schedule._replace(num_heuristic=0)
            return run_chains(sampler, data, [prior] * count, exact, seed, how.report, **options)

        chains = run(how.num_chains, how.seed, warm_up_only=True)
        # Without splits and merges a chain cannot leave a poor mode, so its search starts again.
        for retry in range(3 if schedule.num_heuristic and not model.family.is_conjugate else 0):
            if behind := _laggards(chains):
                fresh = dict(
                    zip(
                        behind,
                        run(len(behind), [how.seed, retry + 1], warm_up_only=True),
                        strict=True,
                    )
                )
                chains = [fresh.get(i, chain) for i, chain in enumerate(chains)]
        if (
            not roomy
            and data.size < MAX_ATOMS
            and any((c.state.sizes > 0).mean() > 0.8 for c in chains)
        ):
            return None
        chains = run(how.num_chains, how.seed, resume=chains)
    sizes = np.concatenate([chain.draws["sizes"] for chain in chains])
    crowded = sizes[:, -1] > 0 if data.ordered else (sizes > 0).all(axis=1)
    return chains if roomy or crowded.mean() <= MOST_CROWDED else None


def _run(sampler: Sampler, model: Mixture, table: Any, how: Run) -> tuple[Mixture, list[Chain]]:
    """Double the truncation, and begin again, until it does not bind."""
    if not model.fixed_size:
        model = model._with(
            truncation=max(model.num_atoms, (how.settings.initial_clusters or 0) + 2)
        )
    while (chains := _attempt(sampler, model, table, how)) is None:
        if model.num_atoms >= MAX_ATOMS:
            raise ValueError(
                f"{MAX_ATOMS:,} atoms, the limit, are too few for these data and this prior. Lower "
                "the concentration or the discount, or try method='collapsed', which needs fewer"
            )
        model = model._with(truncation=min(2 * model.num_atoms, MAX_ATOMS))
        how.restart()
    return model, chains


METHODS = {
    "gibbs": Method(BLOCKED, prepare, blocked_schedule, partial(_run, BLOCKED)),
    "collapsed": Method(COLLAPSED, prepare, collapsed_schedule, partial(_run, COLLAPSED)),
}
