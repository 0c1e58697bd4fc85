"""One job in its folder: fitted, gone on with, extended, or found to be finished."""

import hashlib
import itertools
import json
import shutil
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np

from polyax import api
from polyax.batch import sources
from polyax.batch.config import Job
from polyax.data.holdout import hold_out
from polyax.inference import shards
from polyax.results import ConvergenceWarning, Fit, storage
from polyax.results.atomic import clear_drafts, write_text
from polyax.results.checkpoints import holding
from polyax.results.comparison import held_out_score

FIT, RECORD, REPORT = "fit.nc", "job.json", "report.html"
TABLES, CHECKPOINTS = "tables", "checkpoints"
# These change nothing in the result.
_INCIDENTAL = "progress_bar", "checkpoint_seconds"


def essentials(job: Job) -> dict[str, Any]:
    """Give what a job's results depend on, other than the data, as it comes back from JSON."""
    options = {key: x for key, x in job.config["fit"].items() if key not in _INCIDENTAL}
    return json.loads(json.dumps(job.config | {"fit": options}, default=str))


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def _write_record(folder: Path, record: dict[str, Any]) -> None:
    write_text(folder / RECORD, json.dumps(record, indent=2, ensure_ascii=False) + "\n")


def _made_from(folder: Path) -> dict[str, Any] | None:
    """Give the config and data of a folder's fit: None without one, and {} if it is foreign."""
    if not (folder / FIT).exists():
        return None
    try:
        return json.loads(storage.read_attributes(folder / FIT).get("job", "{}"))
    except ValueError:
        return {}


def _without_length(identity: dict[str, Any]) -> dict[str, Any]:
    config = identity.get("config", {})
    return identity | {"config": config | {"fit": config.get("fit", {}) | {"num_samples": None}}}


def _set_aside(folder: Path) -> Path:
    """Move the results of another config out of the way. The fit goes last, as it marks them."""
    aside = next(x for i in itertools.count(1) if not (x := folder / f"earlier-{i}").exists())
    aside.mkdir()
    for name in (REPORT, TABLES, FIT):
        if (folder / name).exists():
            (folder / name).rename(aside / name)
    return aside


def _fit(job: Job, data: Any, checkpoints: Path, earlier: Fit | None) -> tuple[Fit, bool]:
    """Extend an earlier fit that lacks only draws, or else fit afresh. Say if it was extended."""
    options: dict[str, Any] = job.options() | {"checkpoint": checkpoints}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # They go into the record.
        if (
            earlier is not None
            and jax.process_count() == 1
            # A fresh job that names its num_samples would not have such long chains.
            and "lengthened" not in earlier.settings
            and not api.obstacle_to_extending(earlier)
        ):
            more = options.get("num_samples", 0) - earlier.settings["num_samples"]
            own = {key: options[key] for key in (*_INCIDENTAL, "checkpoint") if key in options}
            if more > 0:
                return api.extend(earlier, more, **own), True
        return api.fit(job.model(), data, **options), False


def _measures(fit: Fit, held_out: Any) -> dict[str, Any]:
    """Give a job's row of the summary. Rows that cannot be scored do not cost it its fit."""
    table, notes = fit.diagnostics(), [*map(str, fit.problems())]
    found = {"r_hat": table["r_hat"].max(), "ess_bulk": table["ess_bulk"].min()}
    if held_out is not None:
        try:
            found |= held_out_score(fit, held_out)
        except (TypeError, ValueError) as error:
            notes.append(f"the held-out rows have no score: {error}")
    numbers = {key: float(x) for key, x in found.items() if np.isfinite(x)}
    return numbers | {"warnings": notes}


def _fingerprint(identity: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:7]


def _as_leader_says(identity: dict[str, Any], choice: bool) -> bool:
    """Check that all processes have the same job, and give them the first one's choice."""
    mine = np.array([int(_fingerprint(identity), 16), choice], np.int32)
    every = shards.from_processes(mine, jax.device_count())
    if (every[:, 0] != mine[0]).any():
        raise ValueError("the processes do not all have the same config and data")
    return bool(every[0, 1])


def _store(fit: Fit, folder: Path, draft: Path, identity: dict, before: dict | None) -> str | None:
    """Put a new fit in its place, once it is whole.

    Say what became of any that was there before.
    """
    fit.tree.attrs["job"], news = json.dumps(identity), None
    clear_drafts(draft.parent)
    fit.save(draft)
    if before is not None:
        same_data = before.get("data_hash") == identity["data_hash"]
        what = "config has" if same_data else "data have" if before else "source of the fit has"
        news = f"the {what} changed, so the results before are now in {_set_aside(folder)}"
    draft.replace(folder / FIT)
    return news


def _complete(
    job: Job, data: Any, folder: Path, identity: dict, overwrite: bool, say: Callable[[str], None]
) -> Fit:
    """Make what the folder lacks. Of several processes, only the first writes results."""
    leader, checkpoints = jax.process_index() == 0, folder / CHECKPOINTS / _fingerprint(identity)
    began, before = time.monotonic(), _made_from(folder) if leader and not overwrite else None
    fitted, held_out = hold_out(data, job.config["data"].get("holdout", 0))
    alike = before is not None and _without_length(before) == _without_length(identity)
    fit: Any = api.load(folder / FIT) if alike else None
    if _as_leader_says(identity, before != identity):
        if leader and any(checkpoints.glob("*/*.npz")):
            say("going on from the last checkpoint")
        fit, extended = _fit(job, fitted, checkpoints, fit)
        replaced = None if extended else before
        if leader and (news := _store(fit, folder, checkpoints / FIT, identity, replaced)):
            say(news)
        if extended:
            say(f"extended to {fit.settings['num_samples']:,} draws a chain")
    if leader:
        measures = {"seconds": round(time.monotonic() - began, 2)} | _measures(fit, held_out)
        for name in read_record(folder).get("tables", ()):
            (folder / TABLES / name).unlink(missing_ok=True)
        tables = [path.name for path in fit.export(folder / TABLES)]
        fit.report(folder / REPORT)
        about = {key: fit.settings[key] for key in ("seed", "device", "versions")}
        _write_record(folder, identity | measures | about | {"status": "done", "tables": tables})
    _as_leader_says(identity, True)  # The checkpoints are needed until then.
    shutil.rmtree(checkpoints, ignore_errors=True)
    with suppress(OSError):
        checkpoints.parent.rmdir()
    return fit


def run_job(
    job: Job,
    load: Callable[[], sources.Source],
    folder: Path,
    overwrite: bool,
    say: Callable[[str], None],
) -> Fit | None:
    """Bring a folder up to date with its job, and give the fit, or None if it already was."""
    leader, identity = jax.process_index() == 0, dict[str, Any](config=essentials(job))
    with holding(folder) if leader else nullcontext():
        old = read_record(folder) if leader else {}
        others = [x for x in (REPORT, TABLES) if (folder / x).exists()]
        if leader and others and not old:
            raise ValueError(f"{folder / others[0]} is not from polyax run. Choose another --out")

        def record(**values: Any) -> None:
            if leader:
                _write_record(folder, identity | values | {"tables": old.get("tables", [])})

        try:
            job.model()
            data, identity["data_hash"] = load()
            recorded = not overwrite and (identity | {"status": "done"}).items() <= old.items()
            if _as_leader_says(identity, recorded and _made_from(folder) == identity):
                return None
            record(status="unfinished")
            return _complete(job, data, folder, identity, overwrite, say)
        except Exception as error:
            with suppress(OSError):
                record(status="failed", error=describe(error))
            raise


def run_alone(job: Job, folder: Path, overwrite: bool) -> None:
    """Run a job that is not part of a sweep, and print what it found."""
    fit = run_job(job, lambda: sources.load(job.config["data"], job.base), folder, overwrite, print)
    if jax.process_index():
        return
    record = read_record(folder)
    print("This job was finished before. --overwrite fits it again." if fit is None else fit)
    if "score" in record:
        print("Held-out score: {score:.5g}, with standard error {score_se:.2g}".format(**record))
    for text in record["warnings"]:
        print(f"polyax: warning: {text}", file=sys.stderr)
    print(f"Saved to {folder}: {FIT}, {REPORT} and {TABLES}/")


def describe(error: Exception) -> str:
    """Give an error as a line for the user. An unforeseen one keeps its type."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    foreseen = isinstance(error, OSError | TypeError | ValueError | MemoryError)
    return str(error) if foreseen else f"{type(error).__name__}: {error}"
