"""Where a compiled fit spends its time: outside its chains, and in each step of their sweeps.

    python -m benchmarks.scoreboard.profiles CONFIG

It prints the shares as JSON. XLA's trace gives each kernel's time, and the compiled program the
Python frames that it came from. The trace adds about a microsecond to a kernel, which is taken off.
"""

import json
import re
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jax
from jax.extend.backend import get_backend

import polyax as px
from benchmarks.scoreboard.user import read
from benchmarks.timing import timed
from polyax.inference.run import Run

_NANOSECONDS_TO_TRACE = 1000
_MOST_SWEEPS = 60


def _frames(program: str) -> Callable[[int], list[str]]:
    """Give the function from a frame's number to the functions that led to it, outermost first."""
    names = dict(re.findall(r'^(\d+) "(.*)"$', program.partition("FunctionNames")[2], re.M))
    places = dict(re.findall(r"^(\d+) {file_name_id=\d+ function_name_id=(\d+)", program, re.M))
    frames = re.findall(r"{file_location_id=(\d+) parent_frame_id=(\d+)}", program)

    def stack(number: int) -> list[str]:
        if not number:
            return []
        place, parent = frames[number - 1]
        return [*stack(int(parent) - 1), names[places[place]].partition(".<locals>")[0]]

    return stack


def _step(stack: list[str], program: str) -> str:
    """Name a kernel by what the innermost sweep called, or else by its program."""
    for caller, called in reversed([*pairwise(stack)]):
        if re.match("sweep|move_partition|draw_atoms_and_labels", caller) and called != caller:
            return called
    if any("observe" in name for name in stack):
        return "observe"
    name = "search" if "improve" in stack else program.removeprefix("jit__")
    return "unattributed" if name == "sample" else name


def _steps() -> Iterator[tuple[tuple[str, str], str]]:
    """Give each kernel's step. Loops and branches are left out, as their kernels are counted."""
    for each in reversed(get_backend().live_executables()):
        [module] = each.hlo_modules()
        stack = _frames(text := module.to_string())
        for name, rest in re.findall(r"^ +(?:ROOT )?%(\S+) = (.*)", text, re.M):
            if not re.search(r" (while|conditional)\(", rest):
                frame = re.search(r"stack_frame_id=(\d+)", rest)
                yield (module.name, name), _step(stack(int(frame[1]) if frame else 0), module.name)


def shares_of_steps(work: Callable[[], Any]) -> dict[str, float]:
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            work()
        trace = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.pb"))))
    steps, times = dict(_steps()), Counter[str]()
    for event in (x for plane in trace.planes for line in plane.lines for x in line.events):
        facts = dict(event.stats)
        if step := steps.get((facts.get("hlo_module"), facts.get("hlo_op"))):
            times[step] += max(0, event.duration_ns - _NANOSECONDS_TO_TRACE)
    return {name: x / times.total() for name, x in times.most_common()}


def profile(model: Any, data: Any) -> dict[str, float]:
    """The steps are those of one short chain, with the default's share of warm-up."""
    inside, chains = [], Run.chains

    def clocked(*arguments: Any, **options: Any) -> Any:
        seconds, found = timed(lambda: chains(*arguments, **options))
        inside.append(seconds)
        return found

    px.fit(model, data)
    with patch.object(Run, "chains", clocked):
        seconds, fit = timed(lambda: px.fit(model, data))
    warmup, thinning = fit.settings["num_warmup"], fit.settings["thinning"]
    cut = max(1, (warmup + thinning * fit.settings["num_samples"]) / _MOST_SWEEPS)
    lengths = {x: round(fit.settings[x] / cut) for x in ("num_warmup", "num_samples")}
    steps = shares_of_steps(lambda: px.fit(fit.model, data, num_chains=1, **lengths))
    share = sum(inside) / seconds
    return {"outside the chains": 1 - share} | {name: share * x for name, x in steps.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(profile(*read(Path(sys.argv[1])))))
