"""Sweeps of small fits through the command line."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polyax as px
from benchmarks.timing import take_turns, timed
from polyax.batch import sources
from polyax.batch.config import read_jobs
from polyax.data.holdout import hold_out

_CONFIGS = Path(__file__).parents[1] / "configs"


def _cold(config: Path, seeds: int) -> float:
    """Time a whole process, with an empty compilation cache."""
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("polyax"), "run", config, "--out", folder]
        command += ["--set", f"sweep.fit.seed={list(range(seeds))}"]
        environment = os.environ | {"XDG_CACHE_HOME": folder}
        return timed(
            partial(subprocess.run, command, env=environment, check=True, capture_output=True)
        )[0]


def sweep() -> Iterator[dict]:
    """Twenty seeds against one. The allowance is three times one, plus the twenty's sampling."""
    for name in ("microbiome_dm_regression", "penguins_dp_mixture", "penguins_logistic"):
        [job] = read_jobs(config := _CONFIGS / f"{name}.toml")
        data = hold_out(sources.read(job.config["data"], job.base), 0.1)[0]
        fit = partial(px.fit, job.model(), data, **job.options())
        fit()
        [sampling] = take_turns(lambda fit=fit: timed(fit)[0])
        one = _cold(config, 1)
        twenty = _cold(config, 20)
        row = {"config": name, "one": one, "compiled fit": sampling, "twenty": twenty}
        yield row | {"allowed": 3 * one + 20 * sampling}
