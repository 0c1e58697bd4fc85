"""Each model as whole processes: cold, with the compilation cache, and by the command line."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import tomli_w

from benchmarks.scoreboard.cases import CASES, SIZES
from benchmarks.timing import take_turns, timed

METHOD_SECONDS = 20
_ONE_NORMAL = """
import jax, numpyro
from numpyro.infer import MCMC, NUTS
model = lambda: numpyro.sample("x", numpyro.distributions.Normal())
mcmc = MCMC(NUTS(model), num_warmup=1000, num_samples=1000, progress_bar=False)
mcmc.run(jax.random.key(0))
mcmc.get_samples()["x"].block_until_ready()
"""


def _run(*command: Any, cache: Path | None = None, limit: int | None = None) -> tuple[float, str]:
    """Give the time at which it began, and what it printed."""
    settings = {"MPLBACKEND": "agg", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    settings |= {"JAX_COMPILATION_CACHE_DIR": str(cache)} if cache else {}
    began = time.time()
    done = subprocess.run(
        [*map(str, command)],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        timeout=limit,
    )
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return began, done.stdout


def child(module: str, *arguments: Any, **options: Any) -> dict[str, Any]:
    began, text = _run(sys.executable, "-m", f"{__package__}.{module}", *arguments, **options)
    found = json.loads(text)
    return found | ({"cold": found.pop("finished") - began} if "finished" in found else {})


@contextmanager
def _config(data: Path, name: str, size: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = CASES[name].write(data, Path(folder), SIZES[size])
        tables = {"model": {"name": name} | CASES[name].settings, "data": {"path": str(path)}}
        (config := Path(folder, "config.toml")).write_text(tomli_w.dumps(tables))
        yield config


def fits(data: Path, name: str, size: str) -> dict[str, Any]:
    """The first process finds the cache empty, and the others use what it leaves."""
    with _config(data, name, size) as config:
        cache, out = config.with_name("cache"), config.with_name("out")
        found = child("user", "calls", config, cache=cache)
        if size == "small":
            found["cached"] = child("user", "start", config, cache=cache)["cold"]
        command = Path(sys.executable).with_name("polyax"), "run", config, "--out", out
        return found | {"command": timed(lambda: _run(*command, cache=cache))[0]}


def brief(data: Path, name: str, size: str) -> dict[str, Any]:
    """Only the first process, without its calls."""
    with _config(data, name, size) as config:
        return child("user", "twice", config)


def peers(data: Path, name: str, size: str) -> dict[str, Any]:
    with _config(data, name, size) as config:
        return child("peers", CASES[name].peer, config)


def profile(data: Path, name: str, size: str) -> dict[str, float]:
    with _config(data, name, size) as config:
        return child("profiles", config)


def methods(data: Path, name: str, method: str) -> dict[str, Any]:
    """A default fit that takes too long is stopped, and leaves no figures."""
    with _config(data, name, "small") as config, suppress(subprocess.TimeoutExpired):
        return child("user", "twice if quick", config, method, limit=METHOD_SECONDS)
    return {}


def starts() -> dict[str, float]:
    """Whole processes that do almost nothing. The first is the yardstick of cold starts."""
    python, command = (sys.executable, "-c"), Path(sys.executable).with_name("polyax")
    commands = {
        "NumPyro's NUTS on one normal": (*python, _ONE_NORMAL),
        "`import numpyro`": (*python, "import numpyro"),
        "`import polyax`": (*python, "import polyax"),
        "`from polyax import fit`": (*python, "from polyax import fit"),
        "`polyax --help`": (command, "--help"),
    }
    clocks = (lambda x=x: timed(lambda: _run(*x))[0] for x in commands.values())
    return dict(zip(commands, take_turns(*clocks), strict=True))
