"""Time everything with this Python, add it to a file of results, and print the tables.

Rows that the file already has are not measured again, so a run can be stopped and repeated, and
another Python can add its own.
"""

import argparse
import json
import platform
import sys
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from functools import partial
from importlib import metadata
from pathlib import Path

from benchmarks.scoreboard import board, processes
from benchmarks.scoreboard.cases import CASES, SIZES
from benchmarks.scoreboard.processes import child

_SWEEPS = [("LDA", 7), ("LDA", 37), ("LDA", 500), ("LDA", 1000), ("CTM", 7), ("CTM", 37)]
# The fits that are under twice as fast as their peers.
_PROFILED = [
    *[
        (x, "small")
        for x in ("LDA", "DMCounts", "DPDistribution", "FiniteMixture", "LogisticRegression")
    ],
    *[(x, "large") for x in ("LDA", "DPDistribution", "DependentDP")],
]


def _rows(data: Path, brief: bool) -> Iterator[tuple[tuple[str, ...], Callable[[], dict]]]:
    """Give each row's part and names, and how to measure it."""
    from polyax.models import from_spec
    from polyax.registry import entry_of

    yield ("starts",), processes.starts
    for size, scale in SIZES.items():
        yield ("files", size), partial(child, "files", data, scale)
    for size in SIZES:
        for name in CASES:
            fits = processes.brief if brief else processes.fits
            yield ("fits", name, size), partial(fits, data, name, size)
            yield ("peers", name, size), partial(processes.peers, data, name, size)
    for name, case in CASES.items():
        model = from_spec({"name": name} | case.settings)
        methods = entry_of(model).methods
        for method in (
            x for x in methods if x != "gibbs" or {"collapsed", "sparse"} & set(methods)
        ):
            yield ("methods", name, method), partial(processes.methods, data, name, method)
    for corpus in ("titles", "posts", "addresses"):
        for kind, size in _SWEEPS:
            given = corpus, kind, str(size)
            tools = "polyax" if brief else "all"
            yield ("rates", *given), partial(child, "topics", "rates", data, *given, tools)
    for corpus, size in board.RACES:
        yield ("race", corpus, size), partial(child, "topics", "race", data, corpus, size)
    for name, size in _PROFILED:
        yield ("profiles", name, size), partial(processes.profile, data, name, size)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scoreboard", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--results", type=Path, default=Path("runs/scoreboard.json"))
    parser.add_argument("--only", nargs="*", metavar="PATTERN", help="such as 'fits/LDA/*'")
    parser.add_argument("--brief", action="store_true", help="only cold and compiled times")
    parser.add_argument("--picture", type=Path, help="draw quality against time in this file")
    args, python = parser.parse_args(), ".".join(platform.python_version_tuple()[:2])
    results = json.loads(args.results.read_text()) if args.results.exists() else {}
    own = results.setdefault(python, {})
    own["versions"] = {x: metadata.version(x) for x in ("jax", "numpyro", "tomotopy")}
    args.results.parent.mkdir(parents=True, exist_ok=True)
    for names, measure in _rows(args.data.resolve(), args.brief):
        key = "/".join(names)
        if key not in own and (args.only is None or any(fnmatch(key, x) for x in args.only)):
            try:
                own[key] = measure()
            except RuntimeError as error:
                print(key, "failed:", error, file=sys.stderr, flush=True)
                continue
            print(key, own[key], file=sys.stderr, flush=True)
            args.results.write_text(json.dumps(results))
    print(board.tables(results))
    if args.picture:
        board.draw_races(own, args.picture)


if __name__ == "__main__":
    main()
