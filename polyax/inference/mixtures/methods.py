"""What is done for a mixture on the host: its layout, run length, method and truncation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from polyax.data import CountTable
from polyax.distributions.fusion import on_cpu
from polyax.inference.chain import Chain
from polyax.inference.mixtures.layout import Data, Prior, lay_out, num_tracked
from polyax.inference.mixtures.samplers import BLOCKED, COLLAPSED
from polyax.inference.run import Run
from polyax.inference.sampler import Method, Sampler, Schedule
from polyax.inference.settings import Collapsed, Gibbs
from polyax.models.mixtures import MAX_ATOMS, MAX_NESTED_ATOMS, Mixture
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
    return 25 + coding.family.row_size(row)


def _has_few_components(model: Mixture) -> bool:
    """A few components mix quickly, even when they are drawn, as no cluster has to be born."""
    return 0 < (model.fixed_size or 0) <= 10


def default_method(model: Mixture, table: Any) -> str:
    """Collapse where that mixes better: on counts, on small tables, and under Pitman-Yor."""
    rows = table.shape[0]
    small = (
        rows <= 200
        or (rows * _row_cost(model, table) <= 1e5 and not _has_few_components(model))
        or (model.stick_discount > 0 and rows <= 50_000)
    )
    return (
        "collapsed"
        if model.family.is_conjugate and (small or isinstance(table, CountTable))
        else "gibbs"
    )


def _schedule(
    model: Mixture, table: Any, sweeps: float, num_warmup: int, others: int = 0
) -> Schedule:
    """Keep at most 1,000 or 2,000 draws a chain, and about five million numbers."""
    rows, dense = table.shape[0], not isinstance(table, CountTable)
    numbers = num_tracked(rows, dense)
    if numbers < rows or not model.family.is_conjugate:
        numbers += model.num_atoms * int(_row_cost(model, table) if dense else table.shape[1])
    most = 1000
    if dense and model.family.is_conjugate and _has_few_components(model):
        sweeps = most = int(min(sweeps, 2000))
    num_samples = int(min(sweeps, np.clip(5e6 // (numbers + others), 40, most)))
    return Schedule(num_warmup, num_samples, round(sweeps / num_samples), num_warmup * 9 // 10)


def blocked_schedule(model: Mixture, table: Any, effort: float = 1, others: int = 0) -> Schedule:
    """``effort`` multiplies the sweeps, and a draw keeps ``others`` more numbers."""
    if isinstance(table, CountTable):
        sweeps = np.clip(2e7 / table.counts.nnz, 40, 2000)
    else:
        sweeps = np.clip(4e9 / (table.shape[0] * _row_cost(model, table)), 40, 3000)
    num_warmup = int(np.clip(sweeps, 100, 300 if model.family.is_conjugate else 600))
    return _schedule(model, table, effort * sweeps, int(max(1, effort) * num_warmup), others)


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
        room = 2**22 if on_cpu() else 2**32
        chunk = int(
            np.clip(
                room / (model.depth * _row_cost(model, table)), 16, 2**20 if room > 2**22 else 1024
            )
        )
    chunks, labels = lay_out(table, coding, known.labels, size, chunk, settings.num_devices)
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
        model.depth,
    )
    first = settings.initial_clusters or (size if finite else (model.depth + classes) // 2)
    hyperparameters = traced(model.concentration), traced(model.stick_discount)
    return data, Prior(
        coding.family.as_argument(),
        *hyperparameters,
        np.array(min(first, model.depth)),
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


def _doubled(model: Mixture, name: str) -> Mixture:
    grown = model._with(**{name: min(2 * getattr(model, name), MAX_ATOMS)})
    if getattr(model, name) >= MAX_ATOMS or grown.num_atoms > MAX_NESTED_ATOMS:
        raise ValueError(
            f"{model.num_atoms:,} atoms, the limit, are too few for these data and this prior. "
            "Lower the concentration or the discount, or try method='collapsed' if the model has "
            "it, which needs fewer"
        )
    return grown


def _after_warm_up(model: Mixture, data: Data, chains: list[Chain]) -> Mixture:
    """Double a truncation that is over 80% full."""
    used = np.array([chain.state.sizes > 0 for chain in chains]).reshape(-1, data.depth)
    if data.depth < MAX_ATOMS and used.mean(axis=1).max() > 0.8:
        return _doubled(model, "truncation")
    return model


def _after_sampling(model: Mixture, data: Data, chains: list[Chain]) -> Mixture:
    """Double a truncation that binds."""
    sizes = np.concatenate([chain.draws["sizes"] for chain in chains])
    used = sizes.reshape(len(sizes), -1, data.depth) > 0
    crowded = used[..., -1].any(axis=1) if data.ordered else used.all(axis=(1, 2))
    if crowded.mean() > MOST_CROWDED:
        return _doubled(model, "truncation")
    most = vars(model).get("group_truncation")
    if most and np.mean([c.draws["num_distributions"] >= most for c in chains]) > MOST_CROWDED:
        return _doubled(model, "group_truncation")
    return model


def _warm_up(run: Callable[..., list[Chain]], how: Run, search_again: bool) -> list[Chain]:
    """Without splits and merges a chain cannot leave a poor mode, so its search starts again."""
    chains = run(how.num_chains, warm_up_only=True)
    for retry in range(3 if how.schedule.num_heuristic and search_again else 0):
        if behind := _laggards(chains):
            again = run(len(behind), seed=[how.seed, retry + 1], warm_up_only=True)
            fresh = dict(zip(behind, again, strict=True))
            chains = [fresh.get(i, chain) for i, chain in enumerate(chains)]
    return chains


def _attempt(
    sampler: Sampler, prepare: Callable, model: Mixture, table: Any, how: Run
) -> tuple[Mixture, list[Chain]]:
    """Warm up and sample. Give a larger model as soon as a truncation is seen to be too small."""
    (data, prior), schedule = prepare(model, table, how.settings), how.schedule
    start = np.array(-schedule.num_warmup)
    prior = prior._replace(search_start=start, search_stop=np.array(start + schedule.num_heuristic))
    roomy = data.finite or (not data.ordered and data.size > data.num_rows)
    with jax.enable_x64(True):
        data = jax.device_put(data) if how.settings.num_devices == 1 else data

        def run(count: int, **options: Any) -> list[Chain]:
            exact = schedule._replace(num_heuristic=0)
            return how.chains(sampler, data, [prior] * count, schedule=exact, **options)

        if not (paused := how.earlier):
            chains = _warm_up(run, how, search_again=not model.family.is_conjugate)
            if not roomy and (grown := _after_warm_up(model, data, chains)) is not model:
                return grown, []
            paused = [chain.paused() for chain in chains]
        chains = run(how.num_chains, resume=paused)
    return model if roomy else _after_sampling(model, data, chains), chains


def _run(
    sampler: Sampler, prepare: Callable, model: Mixture, table: Any, how: Run
) -> tuple[Mixture, list[Chain]]:
    """Double the truncation, and begin again, until it does not bind."""
    if not model.fixed_size:
        model = model._with(truncation=max(model.depth, (how.settings.initial_clusters or 0) + 2))
    while (found := _attempt(sampler, prepare, model, table, how))[0] is not model:
        model = found[0]
        how.restart()
    return found


def method(sampler: Sampler, prepare: Callable, schedule: Callable) -> Method:
    """Give a sampler of a mixture its search, its float64 and its growing truncation."""
    return Method(sampler, prepare, schedule, partial(_run, sampler, prepare), x64=True)


METHODS = {
    "gibbs": method(BLOCKED, prepare, blocked_schedule),
    "collapsed": method(COLLAPSED, prepare, collapsed_schedule),
}
