"""The entry points, and the registry of which samplers and which kind of fit each model has."""

import json
import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from os import PathLike
from types import ModuleType
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from rich.console import Console
from rich.progress import Progress

from polyax import models, results
from polyax.inference import MAP, NUTS, SVI, Collapsed, Gibbs, dp_distribution
from polyax.inference.baselines import baselines
from polyax.inference.counts import dm_counts, dm_regression, logistic_normal
from polyax.inference.driver import Run, run_chains
from polyax.inference.groups import common_atoms, dependent, hierarchical, nested, sticks
from polyax.inference.kernel import Kernel
from polyax.inference.mixtures import methods as mixture_methods
from polyax.inference.mixtures import samplers as mixture_samplers
from polyax.inference.regression import effects, errors, glm, smooth
from polyax.inference.sampler import Method, Schedule
from polyax.inference.settings import Settings
from polyax.inference.topics import collapsed, ctm, hdp, lda
from polyax.models import Model, from_spec
from polyax.priors.hyperparameters import check_whole
from polyax.priors.spec import check_names
from polyax.results import storage


class Entry(NamedTuple):
    """A model's methods by name, the class of its results, and which method is the default."""

    methods: Mapping[str, Method]
    fit: type[results.Fit]
    default: Callable[[Any, Any], str] = lambda model, data: "gibbs"


def _with_baselines(module: ModuleType, **others: Method) -> dict[str, Method]:
    return {"gibbs": module.GIBBS} | others | baselines(module.observe_sites)


_MIXTURE = Entry(
    mixture_methods.METHODS | baselines(mixture_samplers.observe_sites),
    results.MixtureFit,
    mixture_methods.default_method,
)
_HIERARCHICAL = Entry(_with_baselines(hierarchical), results.GroupedFit)
_GLM = _with_baselines(glm)
REGISTRY: dict[type[Model], Entry] = {
    models.LDA: Entry(_with_baselines(lda, collapsed=collapsed.LDA_METHOD), results.LDAFit),
    models.CTM: Entry(_with_baselines(ctm, collapsed=collapsed.CTM_METHOD), results.CTMFit),
    models.HDPTopics: Entry(_with_baselines(hdp), results.HDPTopicsFit),
    models.DMCounts: Entry(_with_baselines(dm_counts), results.DMCountsFit),
    models.DMRegression: Entry(_with_baselines(dm_regression), results.DMRegressionFit),
    models.LogisticNormalCounts: Entry(_with_baselines(logistic_normal), results.LogisticNormalFit),
    models.DPDistribution: Entry(_with_baselines(dp_distribution), results.DistributionFit),
    models.FiniteMixture: _MIXTURE,
    models.DPMixture: _MIXTURE,
    models.NaiveBayes: _MIXTURE,
    models.DMMixture: _MIXTURE,
    models.GroupedMixture: _HIERARCHICAL,
    models.HDPMixture: _HIERARCHICAL,
    models.DependentDP: Entry(_with_baselines(dependent), results.GroupedFit),
    models.NestedDP: Entry(_with_baselines(nested), results.NestedFit),
    models.CommonAtoms: Entry(_with_baselines(common_atoms), results.NestedFit),
    models.DensityRegression: Entry(_with_baselines(sticks), results.DensityRegressionFit),
    models.LogisticRegression: Entry(_GLM, results.LogisticFit),
    models.NegativeBinomialRegression: Entry(_GLM, results.NegativeBinomialFit),
    models.MultinomialRegression: Entry(_GLM, results.MultinomialFit),
    models.DPErrorRegression: Entry(_with_baselines(errors), results.DPErrorFit),
    models.DPRandomEffects: Entry(_with_baselines(effects), results.EffectsFit),
    models.DPCurves: Entry(_with_baselines(effects), results.CurvesFit),
    models.BasisRegression: Entry(_with_baselines(smooth), results.SmoothFit),
    models.GPRegression: Entry(_with_baselines(smooth), results.GPFit),
}
_SETTINGS = {settings.name: settings for settings in (Gibbs, Collapsed, NUTS, SVI, MAP)}
_MAX_SWEEPS = 2_000_000_000


def _entry(model: Any, method: Any = None) -> Entry:
    if type(model) not in REGISTRY:
        names = ", ".join(cls.__name__ for cls in REGISTRY)
        raise TypeError(f"expected a model such as LDA(20), one of {names}; not {model!r:.80}")
    entry, asked = (
        REGISTRY[type(model)],
        [] if method is None else [getattr(method, "name", method)],
    )
    check_names(asked, entry.methods, f"method for {type(model).__name__}")
    return entry


def _settings(entry: Entry, model: Model, data: Any, method: str | Settings | None) -> Settings:
    method = entry.default(model, data) if method is None else method
    return _SETTINGS[method]() if isinstance(method, str) else method


def _schedule(default: Schedule, search: bool, **given: int | None) -> Schedule:
    chosen = {name: value for name, value in given.items() if value is not None}
    for name, value in chosen.items():
        check_whole(name, value, 1 if name in ("num_samples", "thinning") else 0)
    schedule = default._replace(**{name: int(value) for name, value in chosen.items()})
    if schedule.num_sweeps > _MAX_SWEEPS:
        raise ValueError(
            f"a chain may run at most {_MAX_SWEEPS:,} sweeps, not {schedule.num_sweeps:,}"
        )
    heuristic = schedule.num_warmup * default.num_heuristic // default.num_warmup
    return schedule._replace(num_heuristic=heuristic if search else 0)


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
    progress_bar: bool = True,
) -> Any:
    """Draw from a model's posterior, with as many chains at a time as there are cores.

    Parameters
    ----------
    model
        One of `polyax.models`.
    data
        For a topic model: a `polyax.data.Corpus`, or a documents × words matrix of counts.
        For other models: a data frame, an array, or a `polyax.data.CountTable`.
    method
        ``"gibbs"``, ``"collapsed"``, ``"nuts"``, ``"svi"`` or ``"map"``, or a settings object from
        `polyax.inference`.
    num_warmup, num_samples, thinning
        Each chain runs ``num_warmup`` sweeps, then keeps ``num_samples`` draws, ``thinning``
        sweeps apart. The defaults depend only on the model and the size of the data.
    init
        Chains start at random. ``"search"`` spends the first part of warm-up on a heuristic that
        reaches the posterior sooner; ``"random"`` runs exact sweeps from the start. NUTS, SVI
        and MAP can also start from the last draws of a mixture's fit.
    seed
        The same seed, device and versions give the same draws.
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
    entry = _entry(model, method)
    earlier = init if isinstance(init, results.Fit) else None
    if earlier is None:
        check_names([init], ["search", "random"], "init")
    elif getattr(method, "name", method) not in ("nuts", "svi", "map"):
        raise ValueError("only 'nuts', 'svi' and 'map' can start from a fit")
    check_whole("num_chains", num_chains, 1)
    check_whole("seed", seed, 0)

    data = model.read(data)
    model = model.resolve(data)
    if earlier is not None and earlier.model not in (
        model,
        model._with(truncation=vars(earlier.model).get("truncation")),
    ):
        raise ValueError(f"init must be a fit of the same model, not of {earlier.model}")
    model = model if earlier is None else earlier.model
    settings = _settings(entry, model, data, method)
    sampler, prepare, default_schedule, run, x64 = entry.methods[settings.name]
    schedule = _schedule(
        default_schedule(model, data),
        init == "search",
        num_warmup=num_warmup,
        num_samples=num_samples,
        thinning=thinning,
        num_snapshots=settings.num_snapshots if sampler.snapshot else 0,
    )
    record = {"method": settings.name, **asdict(settings), **schedule._asdict()} | {
        "num_chains": int(num_chains),
        "init": "fit" if earlier else init,
        "seed": int(seed),
        "dtype": jnp.result_type(float).name,
        "device": jax.devices()[0].device_kind,
        "versions": {package: version(package) for package in ("polyax", "jax", "numpyro")},
    }

    console = Console(stderr=True)
    shown = progress_bar and (console.is_terminal or console.is_jupyter)
    with Progress(console=console, transient=True, disable=not shown) as bar:
        title = f"{type(model).__name__}, {num_chains} × {schedule.num_sweeps} sweeps"
        task = bar.add_task(title, total=num_chains * schedule.num_sweeps)
        report, starts = partial(bar.advance, task), earlier.starting_sites() if earlier else ()
        if run is None:
            arrays, prior = prepare(model, data, settings)
            with jax.enable_x64(x64 or jax.enable_x64.value):
                chains = run_chains(sampler, arrays, [prior] * num_chains, schedule, seed, report)
        else:
            how = Run(
                settings, schedule, num_chains, seed, report, partial(bar.reset, task), starts
            )
            model, chains = run(model, data, how)

    result = entry.fit.from_chains(model, data, chains, schedule, record)
    for problem in result.problems():
        warnings.warn(problem, stacklevel=2)
    return result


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
    entry, data = _entry(model, method), model.read(data)
    model = model.resolve(data)
    settings = _settings(entry, model, data, method)
    chosen = entry.methods[settings.name]
    given, schedule = chosen.prepare(model, data, settings), chosen.default_schedule(model, data)
    return Kernel(chosen, given, schedule, partial(model.in_data_units, data))


def load(path: str | PathLike[str]) -> Any:
    """Read a fit that `Fit.save` wrote. No code in the file is run."""
    tree = storage.read(path)
    return _entry(from_spec(json.loads(tree.attrs["model"]))).fit(tree)
