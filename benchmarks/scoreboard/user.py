"""What a user's own process does: it reads a file, fits it, and makes calls on the fit.

    python -m benchmarks.scoreboard.user TASK CONFIG [METHOD]

It prints what it measured as JSON. The clock of a cold start is the parent's.
"""

import json
import sys
import time
import tomllib
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import polyax as px
from benchmarks.timing import peak_gigabytes, timed


def read(config: Path) -> tuple[Any, Any]:
    tables = tomllib.loads(config.read_text())
    path = Path(tables["data"]["path"])
    reader = px.data.read_table if path.suffix == ".csv" else px.data.read_corpus
    return px.models.from_spec(tables["model"]), reader(path)


def yield_of(fit: Any) -> float:
    """Count the sweeps of a model of words, and any other's least bulk effective sample size."""
    if fit._chains_may_differ:
        each = fit.settings["num_warmup"] + fit.settings["num_samples"] * fit.settings["thinning"]
        return each * fit.settings["num_chains"]
    return float(fit.diagnostics()["ess_bulk"].min())


def _calls(fit: Any, data: Any, folder: Path) -> dict[str, float]:
    """Each call gets a fit that has cached nothing, and pays for what it imports or compiles."""
    from benchmarks.scoreboard.cases import CASES

    calls = CASES[type(fit.model).__name__].calls | {
        "print": lambda fit, data: repr(fit),
        "diagnostics": lambda fit, data: fit.diagnostics(),
        "plot": lambda fit, data: fit.plot().figure.savefig(folder / "plot.png"),
        "report": lambda fit, data: fit.report(folder / "report.html"),
        "export": lambda fit, data: fit.export(folder / "tables"),
        "save": lambda fit, data: fit.save(folder / "fit.nc"),
        "load": lambda fit, data: px.load(folder / "fit.nc"),
    }
    return {
        name: timed(partial(call, type(fit)(fit.tree.copy()), data))[0]
        for name, call in calls.items()
    }


def _once_compiled(work: Callable[[], Any]) -> tuple[float, Any]:
    """Another seed may need another truncation, and so compile again. Then it is repeated."""
    from jax import monitoring

    events: list[str] = []
    monitoring.register_event_duration_secs_listener(lambda name, _, **__: events.append(name))
    found = timed(work)
    return timed(work) if any("backend_compile" in x for x in events) else found


def measure(task: str, config: Path, method: str | None = None) -> dict[str, Any]:
    """The task is ``start``, ``twice if quick``, ``twice`` or ``calls``, from least to most."""
    model, data = read(config)
    first, fit = timed(lambda: px.fit(model, data, method=method))
    found: dict[str, Any] = {"finished": time.time(), "GB": peak_gigabytes(), "first": first}
    if task == "calls":
        found["calls"] = _calls(fit, data, config.parent)
    if task != "start" and (task != "twice if quick" or first < 8):
        seconds, fit = _once_compiled(lambda: px.fit(model, data, method=method, seed=1))
        found |= {"compiled": seconds, "yield": yield_of(fit), "warned": bool(fit.problems())}
        found |= {"method": fit.settings["method"]}
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]), *sys.argv[3:])))
