"""The jobs of a config, one after another, and the table of how they went."""

import json
import math
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import filelock
import jax
import pandas as pd

from polyax.batch import jobs, sources
from polyax.batch.config import Job, as_text
from polyax.results.checkpoints import InUseError
from polyax.results.export import write_csv

SUMMARY = "summary.csv"
_COLUMNS = "status", "score", "score_se", "held_out", "r_hat", "ess_bulk", "seconds"


def _row(number: int, job: Job, out: Path, hashes: Mapping[str, str]) -> dict[str, Any]:
    record = jobs.read_record(out / job.name)
    fitted_to = record.get("data_hash")
    changed = fitted_to and hashes.get(json.dumps(job.config["data"]), fitted_to) != fitted_to
    if changed or record.get("config") != jobs.essentials(job):
        record = {"status": "outdated" if record else "not run"}
    swept = {key: x if isinstance(x, int | float) else as_text(x) for key, x in job.swept.items()}
    notes = {"warnings": "; ".join(record.get("warnings", [])), "error": record.get("error", "")}
    measures = {name: record.get(name) for name in _COLUMNS}
    return {"job": number} | swept | measures | notes | {"folder": job.name}


def write_summary(every: Sequence[Job], out: Path, hashes: Mapping[str, str]) -> pd.DataFrame:
    """Make the table afresh from the jobs' records, which other processes may have written.

    ``hashes`` are those of the data that this process has read.
    """
    with filelock.FileLock(out / ".summary.lock"):
        table = pd.DataFrame([_row(number, job, out, hashes) for number, job in enumerate(every)])
        table = table.astype({"held_out": "Int64"})
        write_csv(table, out / SUMMARY, index=False)
    return table


def run_sweep(every: Sequence[Job], chosen: Sequence[int], out: Path, overwrite: bool) -> int:
    """Run the chosen jobs, whatever becomes of any of them. Give the number that failed."""
    leader, failures, hashes = jax.process_index() == 0, 0, dict[str, str]()
    out.mkdir(parents=True, exist_ok=True)

    @lru_cache(maxsize=1)
    def load(table: str) -> sources.Source:
        source = sources.load(json.loads(table), every[0].base)
        hashes[table] = source.data_hash
        return source

    def say(number: int, text: str) -> None:
        if leader:
            print(f"job {number} ({every[number].name}): {text}", flush=True)

    if leader and (share := every[chosen[0]].config["data"].get("holdout")):
        print(
            f"{share:.0%} of the rows are held out to score each fit. data.holdout=0 fits them all."
        )
    summarised = -math.inf
    for number in chosen:
        job, tell = every[number], partial(say, number)
        source = partial(load, json.dumps(job.config["data"]))
        try:
            fit = jobs.run_job(job, source, out / job.name, overwrite, tell)
            tell("finished before" if fit is None else "done")
        except Exception as error:
            if jax.process_count() > 1:
                raise  # The other processes may not have met it, and would wait.
            if isinstance(error, InUseError):
                tell("left to the other process that is running it")
            else:
                failures += 1
                print(f"job {number} ({job.name}) failed: {jobs.describe(error)}", file=sys.stderr)
        finally:
            # A long sweep's table is not made again after each short job.
            if leader and time.monotonic() > summarised + len(every) / 100:
                with suppress(OSError):
                    write_summary(every, out, hashes)
                summarised = time.monotonic()
    if leader:
        table = write_summary(every, out, hashes)
        shown = table.iloc[list(chosen)].drop(columns=["error", "folder"]).dropna(axis=1, how="all")
        shown["warnings"] = shown["warnings"].map(lambda text: "yes" if text else "")
        print(shown.to_string(index=False, na_rep="", float_format="{:.5g}".format))
        print(f"Saved to {out / SUMMARY}")
    return failures
