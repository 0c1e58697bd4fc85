"""The entry points."""

import json
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, fields, replace
from functools import partial
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpyro
import pandas as pd
from rich.console import Console
from rich.progress import Progress

import polyax
from polyax import results
from polyax.data.digest import digest
from polyax.data.holdout import hold_out
from polyax.distributions.fusion import current_device
from polyax.inference import memory, shards
from polyax.inference.chain import Chain, Paused
from polyax.inference.kernel import Kernel
from polyax.inference.lengths import checked, chosen_schedule, longer_runs
from polyax.inference.placement import CHAIN_METHODS, default_chain_method
from polyax.inference.run import Run
from polyax.inference.sampler import Schedule
from polyax.inference.settings import Gibbs, Settings, as_settings
from polyax.models import Model, from_spec
from polyax.models.topics import FixedTopics
from polyax.priors.hyperparameters import check_whole
from polyax.priors.names import check_names
from polyax.registry import REGISTRY, Entry, entry_of
from polyax.results import storage
from polyax.results.checkpoints import CheckpointFolder, holding
from polyax.results.comparison import compare
from polyax.results.final_state import paused_chains

__all__ = ["REGISTRY", "choose_num_topics", "compare", "extend", "fit", "kernel", "load"]


def _settings(entry: Entry, model: Model, data: Any, method: str | Settings | None) -> Settings:
    settings = as_settings(entry.default(model, data) if method is None else method)
    if settings.num_devices > 1 and not entry.methods[settings.name].sampler.by_row:
        raise ValueError(
            "only the method 'gibbs' of a topic model or a mixture with one set of weights can use "
            f"several devices, not {settings.name!r} of {type(model).__name__}"
        )
    shards.check_devices(settings.num_devices)
    return settings


def _platform(num_devices: int) -> dict[str, Any]:
    """Describe what the layout of a chain's state depends on."""
    return {
        "dtype": jnp.result_type(float).name,
        "device": current_device().device_kind,
        "shards": shards.held(num_devices),
    }


def _in_order(chain: Chain, size: int, rows: int) -> Chain:
    """Gather the documents' proportions from their shards."""

    def gathered(arrays: dict, axis: int) -> dict:
        cut = {"doc_topic"} & set(arrays)
        return arrays | {name: shards.in_order(arrays[name], size, axis, rows) for name in cut}

    return chain._replace(means=gathered(chain.means, 0), snapshots=gathered(chain.snapshots, 1))


def _run(
    model: Model,
    data: Any,
    settings: Settings,
    schedule: Schedule,
    record: dict[str, Any],
    progress_bar: bool,
    checkpoint: tuple[str | PathLike[str] | None, float],
    starts: Sequence[dict] = (),
    earlier: Sequence[Paused] = (),
) -> Any:
    """Run the chains that ``record`` describes, and make them into a fit."""
    entry, num_chains, size = entry_of(model), record["num_chains"], settings.num_devices
    sampler, prepare, _, run, x64 = entry.methods[settings.name]
    record = record | {"method": settings.name, **asdict(settings), **schedule._asdict()}
    record |= _platform(size) | {
        "versions": {x.__name__: x.__version__ for x in (polyax, jax, numpyro)}
    }
    (root, seconds), console = checkpoint, Console(stderr=True)
    if not (isinstance(seconds, Real) and float(seconds) >= 0):
        raise ValueError(f"checkpoint_seconds must be a number from 0 up, not {seconds!r}")
    shown = progress_bar and (console.is_terminal or console.is_jupyter)
    memory.make_room_to_compile()
    with ExitStack() as stack:
        folder = None
        if root is not None:
            origin = digest(tuple(earlier))
            folder = CheckpointFolder(Path(root), [model, record, starts, origin], seconds, size)
            stack.enter_context(holding(folder.path))
        bar = stack.enter_context(Progress(console=console, transient=True, disable=not shown))
        sweeps = schedule.num_sweeps - (int(earlier[0]["sweep"]) if earlier else 0)
        title = f"{type(model).__name__}, {num_chains} × {sweeps} sweeps"
        task = bar.add_task(title, total=num_chains * sweeps)
        progress = partial(bar.advance, task), partial(bar.reset, task)
        where = record["chain_method"], folder, starts, earlier
        how = Run(settings, schedule, num_chains, record["seed"], *progress, *where)
        if run is None:
            arrays, prior = prepare(model, data, settings)
            with jax.enable_x64(x64 or jax.enable_x64.value):
                chains = how.chains(sampler, arrays, [prior] * num_chains)
        else:
            model, chains = run(model, data, how)

    ordered = [_in_order(chain, size, data.shape[0]) for chain in chains] if size > 1 else chains
    record |= how.schedule._asdict()
    result = entry.fit.from_chains(model, data, ordered, how.schedule, record)
    result.keep_final_state(chains)
    return result


def _warned(result: results.Fit) -> Any:
    for problem in result.problems():
        warnings.warn(problem, stacklevel=3)
    return result


def fit(
    model: Model,
    data: Any,
    *,
    method: str | Settings | None = None,
    num_chains: int = 4,
    num_warmup: int | None = None,
    num_samples: int | None = None,
    thinning: int | None = None,
    init: Literal["search", "random"] | results.Fit = "search",
    seed: int = 0,
    chain_method: Literal["parallel", "sequential", "vectorized"] | None = None,
    checkpoint: str | PathLike[str] | None = None,
    checkpoint_seconds: float = 60,
    progress_bar: bool = True,
) -> Any:
    """Draw from a model's posterior, on a GPU if JAX has one.

    Parameters
    ----------
    model
        One of `polyax.models`.
    data
        For a topic model: a `polyax.data.Corpus`, or a documents × words matrix of counts.
        For other models: a data frame, an array, or a `polyax.data.CountTable`.
    method
        ``"gibbs"``, ``"collapsed"``, ``"sparse"``, ``"nuts"``, ``"svi"`` or ``"map"``, or a
        settings object from `polyax.inference`.
    num_chains
        How many chains to run, each from its own start.
    num_warmup, num_samples, thinning
        Each chain runs ``num_warmup`` sweeps, then keeps ``num_samples`` draws, ``thinning``
        sweeps apart. The defaults depend only on the model and the size of the data. If all three
        are left out, and a small fit fails its checks, it is run again with longer chains.
    init
        Chains start at random. ``"search"`` spends the first part of warm-up on a heuristic that
        reaches the posterior sooner; ``"random"`` runs exact sweeps from the start. NUTS, SVI
        and MAP can also start from the last draws of a mixture's fit.
    seed
        The same seed, device and versions give the same draws.
    chain_method
        ``"parallel"`` runs as many chains at a time as there are cores, and is the default on a
        CPU. ``"vectorized"`` runs all as one batch, and is the default on a GPU. ``"sequential"``
        needs the least memory.
    checkpoint
        A folder to save the chains in. If the fit is interrupted, the same call goes on from there.
    checkpoint_seconds
        How often the chains are saved.
    progress_bar
        Show progress and the time left, in a terminal or a notebook.

    Returns
    -------
    A `polyax.results.Fit` of the kind that suits the model.

    Examples
    --------
    >>> import polyax as px
    >>> counts = [[9, 8, 0, 0], [7, 9, 0, 0], [0, 0, 9, 8], [0, 0, 8, 7]]
    >>> corpus = px.data.Corpus(counts, vocabulary=["war", "army", "tax", "debt"])
    >>> result = px.fit(px.models.LDA(2, doc_concentration=0.1, word_concentration=0.1), corpus)
    >>> sorted(sorted(words) for words in result.top_words(2).values.tolist())
    [['army', 'war'], ['debt', 'tax']]
    """
    entry = entry_of(model, method)
    earlier = init if isinstance(init, results.Fit) else None
    if earlier is None:
        check_names([init], ["search", "random"], "init")
    elif getattr(method, "name", method) not in ("nuts", "svi", "map"):
        raise ValueError("only 'nuts', 'svi' and 'map' can start from a fit")
    check_whole("num_chains", num_chains, 1)
    check_whole("seed", seed, 0)
    chain_method = chain_method or default_chain_method()
    check_names([chain_method], CHAIN_METHODS, "chain_method")

    data = model.read(model.respell(data))
    model = model.resolve(data)
    if earlier is not None and earlier.model not in (
        model,
        model._with(truncation=vars(earlier.model).get("truncation")),
    ):
        raise ValueError(f"init must be a fit of the same model, not of {earlier.model}")
    model = model if earlier is None else earlier.model
    settings = _settings(entry, model, data, method)
    sampler, _, default_schedule, *_ = entry.methods[settings.name]
    schedule = chosen_schedule(
        default_schedule(model, data),
        init == "search",
        num_warmup=num_warmup,
        num_samples=num_samples,
        thinning=thinning,
        num_snapshots=settings.num_snapshots if sampler.snapshot else 0,
    )
    record = {
        "num_chains": int(num_chains),
        "init": "fit" if earlier else init,
        "seed": int(seed),
        "chain_method": chain_method,
        "data_hash": digest(data),
    }
    starts, saving = earlier.starting_sites() if earlier else (), (checkpoint, checkpoint_seconds)
    result = _run(model, data, settings, schedule, record, progress_bar, saving, starts)
    by_default = isinstance(settings, Gibbs) and {num_warmup, num_samples, thinning} == {None}
    for factor, longer in longer_runs(schedule, result.model, data) if by_default else ():
        if not result.is_settled():
            record["lengthened"] = factor
            result = _run(result.model, data, settings, longer, record, progress_bar, saving)
    return _warned(result)


def obstacle_to_extending(fit: results.Fit) -> str | None:
    old = fit.settings
    if old["method"] == "map":
        return "a mode has no draws to add to. Fit again with a longer num_warmup"
    for name, value in _platform(old.get("num_devices", 1)).items():
        if old[name] != value:
            return f"the chains ran with {name} {old[name]!r}, and cannot go on with {value!r}"
    return None


def extend(
    fit: results.Fit,
    num_samples: int,
    *,
    checkpoint: str | PathLike[str] | None = None,
    checkpoint_seconds: float = 60,
    progress_bar: bool = True,
) -> Any:
    """Give a new fit whose chains have ``num_samples`` more draws each.

    They are the draws that a longer run would have made, and the snapshots are among the new ones.
    The other options are those of `fit`.
    """
    check_whole("num_samples", num_samples, 1)
    old, model = fit.settings, fit.model
    if obstacle := obstacle_to_extending(fit):
        raise ValueError(obstacle)
    kind = type(as_settings(old["method"]))
    own = {each.name: old[each.name] for each in fields(kind)}
    data = model.read(fit.data)  # type: ignore[attr-defined]
    settings = _settings(entry_of(model), model, data, as_settings(own | {"name": old["method"]}))
    schedule = Schedule(*(old[name] for name in Schedule._fields))
    schedule = checked(
        schedule._replace(
            num_samples=schedule.num_samples + int(num_samples), num_earlier=schedule.num_samples
        )
    )
    saving, earlier = (checkpoint, checkpoint_seconds), paused_chains(fit.tree)
    return _warned(
        _run(model, data, settings, schedule, old, progress_bar, saving, earlier=earlier)
    )


def kernel(model: Model, data: Any, *, method: str | Settings | None = None) -> Kernel:
    """Give a model's sampler, with its data, as a kernel for `numpyro.infer.MCMC`.

    NumPyro collects the variables that the sampler records at each draw. Unlike `fit`, it neither
    aligns components nor enlarges a truncation.

    Examples
    --------
    >>> import numpyro, polyax as px
    >>> table = {"y": [0, 0, 1, 0, 1, 1], "x": [1.0, 2, 3, 4, 5, 6]}
    >>> sampler = px.kernel(px.models.LogisticRegression("y ~ x"), table)
    >>> mcmc = numpyro.infer.MCMC(sampler, num_warmup=200, num_samples=500, progress_bar=False)
    >>> mcmc.run(jax.random.key(0))
    >>> bool(mcmc.get_samples()["coefficients"][..., 1].mean() > 0.5)
    True
    """
    entry, data = entry_of(model, method), model.read(model.respell(data))
    model = model.resolve(data)
    settings = _settings(entry, model, data, method)
    chosen = entry.methods[settings.name]
    given, schedule = chosen.prepare(model, data, settings), chosen.default_schedule(model, data)
    return Kernel(chosen, given, schedule, partial(model.in_data_units, data))


def load(path: str | PathLike[str]) -> Any:
    """Read a fit that `Fit.save` wrote. No code in the file is run."""
    tree = storage.read(path)
    return entry_of(from_spec(json.loads(tree.attrs["model"]))).fit(tree)


def choose_num_topics(
    model: FixedTopics,
    data: Any,
    candidates: Sequence[int],
    *,
    holdout: float = 0.1,
    **options: Any,
) -> pd.DataFrame:
    """Fit a topic model with each number of topics, and rank them on documents that are held out.

    It gives the table of `compare`, with each fit's mean ``npmi`` and its number of ``stable``
    topics. The score tends to favour more topics than are stable or readable, so weigh all three.
    The options are those of `fit`.
    """
    if not isinstance(model, FixedTopics):
        raise TypeError(f"expected a model with num_topics, such as LDA(20), not {model!r:.80}")
    if not 0 < holdout < 1:
        raise ValueError(f"holdout must lie between 0 and 1, not {holdout}")
    each = {size: replace(model, num_topics=size) for size in candidates}
    if len(each) < 2:
        raise ValueError(f"candidates must hold two or more numbers of topics, not {candidates}")
    fitted, held_out = hold_out(model.read(data), holdout)
    fits = {size: fit(x, fitted, **options) for size, x in each.items()}
    return (
        compare(fits, held_out)
        .assign(
            npmi=pd.Series({size: x.coherence()["npmi"].mean() for size, x in fits.items()}),
            stable=pd.Series({size: x.summary()["stable"].sum() for size, x in fits.items()}),
        )
        .drop(columns="model")
        .rename_axis("num_topics")
    )
