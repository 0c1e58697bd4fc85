"""A config: a TOML file with a model, its data, how to fit it, and what to sweep over."""

import copy
import hashlib
import inspect
import itertools
import json
import math
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from polyax import api
from polyax.batch import sources
from polyax.inference.settings import as_settings
from polyax.models import Model, from_spec
from polyax.priors.names import UnknownNameError, check_names
from polyax.registry import REGISTRY, entry_of

MAX_JOBS = 10_000
# The command line keeps checkpoints in each job's folder.
FIT_KEYS = [x for x in list(inspect.signature(api.fit).parameters)[2:] if x != "checkpoint"]
_SWEEP_HOLDOUT = 0.1


class Job(NamedTuple):
    """One fit.

    Attributes
    ----------
    name
        Its folder within that of the results. It is empty if there is no sweep.
    config, swept
        Its three tables, and those of their values that the sweep set.
    base
        The folder that the config's paths are relative to.
    """

    name: str
    config: dict[str, dict[str, Any]]
    swept: dict[str, Any]
    base: Path

    def model(self) -> Model:
        check_names(
            [self.config["model"].get("name")], [x.__name__ for x in REGISTRY], "model name"
        )
        return from_spec(self.config["model"])

    def options(self) -> dict[str, Any]:
        options = self.config["fit"]
        check_names(options, FIT_KEYS, "key in [fit]")
        return options | {x: as_settings(options[x]) for x in {"method"} & set(options)}


def _set(config: dict[str, Any], key: str, value: Any) -> None:
    *tables, last = key.split(".")
    for name in tables:
        own = config.setdefault(name, {})
        if name == "method" and isinstance(own, str):
            own = config[name] = {"name": own}
        if not isinstance(own, dict):
            raise ValueError(f"cannot set {key!r}, because {name!r} is {own!r} and not a table")
        config = own
    config[last] = copy.deepcopy(value)


def _axes(table: Any, prefix: str = "") -> dict[str, list]:
    """Give each swept key its values. A key may be in quotes or not."""
    if isinstance(table, list) and table and prefix:
        return {prefix[:-1]: table}
    if not isinstance(table, dict):
        raise ValueError(f"in [sweep], {prefix[:-1]!r} needs a list of values, not {table!r}")
    return {k: v for key, x in table.items() for k, v in _axes(x, f"{prefix}{key}.").items()}


def _override(text: str) -> tuple[str, Any]:
    """A value that is not TOML is text, so that it needs no quotes."""
    key, equals, value = (x.strip() for x in text.partition("="))
    if not equals or "." not in key:
        raise ValueError(f"--set takes table.key=value, such as fit.seed=1, not {text!r}")
    with suppress(tomllib.TOMLDecodeError):
        value = tomllib.loads(f"x = {value}")["x"]
    return key, value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def _folder_name(swept: dict[str, Any]) -> str:
    """Name a job by its values, so that it keeps its folder when the sweep grows."""
    short = [key.rpartition(".")[2] for key in swept]
    keys = short if len(set(short)) == len(short) else swept
    pairs = sorted(zip(keys, map(as_text, swept.values()), strict=True))
    whole = ",".join(map("=".join, pairs))
    name = re.sub(r"[^A-Za-z0-9_.,=-]+", "_", whole)[:80]
    return name if name == whole else f"{name}-{hashlib.sha256(whole.encode()).hexdigest()[:8]}"


def _job(config: dict[str, Any], swept: dict[str, Any], fixed: dict[str, Any], base: Path) -> Job:
    config = copy.deepcopy({"fit": {}} | config)
    for key, value in (*sorted(swept.items()), *fixed.items()):
        _set(config, key, value)
    check_names(config, ["model", "data", "fit", "sweep"], "table")
    for name in ("model", "data", "fit"):
        if not isinstance(config.get(name), dict):
            raise ValueError(f"the config needs a [{name}] table")
    job = Job(_folder_name(swept), config, swept, base)
    checks = (
        job.options,
        lambda: sources.check(config["data"]),
        lambda: entry_of(job.model(), job.options().get("method")),
    )
    for check in checks:
        try:
            check()
        except (TypeError, ValueError) as error:
            # A value that suits some jobs of a sweep and not others fails only those.
            if isinstance(error, UnknownNameError) or not swept:
                raise
    if swept and config["model"]["name"] != "DPDistribution":
        config["data"].setdefault("holdout", _SWEEP_HOLDOUT)
    return job


def read_jobs(path: Path, overrides: Sequence[str] = ()) -> list[Job]:
    """Read a config and check its keys, but not its data. The last swept key varies fastest."""
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        axes, fixed = _axes(config.pop("sweep", {})), {}
        for key, value in map(_override, overrides):
            if key.startswith("sweep."):
                axes |= _axes(value, key.removeprefix("sweep.").strip("\"'") + ".")
            else:
                fixed[key] = value
        axes = {key: values for key, values in axes.items() if key not in fixed}
        if (count := math.prod(map(len, axes.values()))) > MAX_JOBS:
            raise ValueError(f"a sweep may have at most {MAX_JOBS:,} jobs, not {count:,}")
        jobs = [
            _job(config, dict(zip(axes, values, strict=True)), fixed, path.parent)
            for values in itertools.product(*axes.values())
        ]
        if len({job.name.casefold() for job in jobs}) < len(jobs):
            raise ValueError("[sweep] lists a value twice")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None
    return jobs
