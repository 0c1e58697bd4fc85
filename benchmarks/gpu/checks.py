"""The correctness suite's joint tests, and the same seed twice, on the device that JAX finds."""

import multiprocessing
import time
import warnings
from collections.abc import Iterator

import polyax as px
from polyax.inference.placement import num_cores
from tests.correctness.cases import CASES
from tests.correctness.joint import largest_z_scores
from tests.standard_errors import LIMIT

# The sparse topic samplers are for a CPU.
NAMES = [name for name, case in CASES.items() if case.method != "sparse"]


def check(name: str) -> str:
    """Run a row of the suite, with its replicates side by side, and then one seed twice."""
    case = CASES[name]
    right, wrong = (
        max(x.values()) for x in largest_z_scores(case.model, case.joint, case.planted, True)
    )
    options = {
        "method": case.method,
        "num_warmup": 20,
        "num_samples": 10,
        "chain_method": "vectorized",
    }
    with warnings.catch_warnings(action="ignore", category=px.results.ConvergenceWarning):
        first, second = (
            px.fit(case.model, case.data, **options, progress_bar=False) for _ in range(2)
        )
    faults = {
        "wrong distribution": not right < LIMIT,
        "planted error missed": not wrong > LIMIT,
        "one seed gave other draws": not first.tree.identical(second.tree),
    }
    verdict = ", ".join(x for x in faults if faults[x]) or "passed"
    return f"{verdict} (z {right:.1f}, planted {wrong:.1f})"


def verdicts(names: list[str], seconds: float) -> Iterator[tuple[str, str]]:
    """Compiling takes most of the time, so a process on each core shares the card."""
    deadline = time.monotonic() + seconds
    with multiprocessing.get_context("spawn").Pool(min(16, num_cores())) as pool:
        for name, result in [(name, pool.apply_async(check, [name])) for name in names]:
            try:
                yield name, result.get(max(0, deadline - time.monotonic()))
            except multiprocessing.TimeoutError:
                yield name, "not finished in time"
            except Exception as error:
                yield name, f"{type(error).__name__}: {error}"[:300]
