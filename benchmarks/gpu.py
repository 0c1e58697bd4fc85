"""The GPU checks: throughput, the correctness suite, and the same seed twice.

    python -m benchmarks.gpu

It needs no data, network or ArviZ. Its exit code is 0 only if every check ran and passed.
"""

import argparse
import multiprocessing
import os
import sys
import time
import warnings
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from benchmarks.mixtures import twelve_gaussians
from benchmarks.timing import timed

_SECONDS = 3.0


def _corpus(num_documents: int, num_words: int = 30_000, length: int = 200) -> sparse.csr_array:
    """Simulate words by Zipf's law. A sweep's cost hardly depends on any structure in them."""
    words = (num_words ** np.random.default_rng(0).random(num_documents * length)).astype(
        np.int32
    ) - 1
    starts = np.arange(0, len(words) + 1, length)
    return sparse.csr_array((np.ones_like(words), words, starts), (num_documents, num_words))


def throughput(scale: float) -> Iterator[str]:
    """Time exact sweeps of four chains, once compiled, and count every chain's tokens or rows."""
    import jax

    import polyax as px
    from polyax.inference.driver import run_chains
    from polyax.inference.sampler import Schedule
    from polyax.registry import REGISTRY

    corpus = px.data.Corpus(_corpus(int(100_000 * scale)))
    points = twelve_gaussians(int(2_000_000 * scale))[0]
    for model, data, count, unit in [
        (
            px.models.LDA(100, doc_concentration=0.1, word_concentration=0.01),
            corpus,
            corpus.num_tokens,
            "tokens",
        ),
        (px.models.CTM(100, word_concentration=0.01), corpus, corpus.num_tokens, "tokens"),
        (px.models.FiniteMixture(32), points, len(points), "rows"),
    ]:
        table = model.read(data)
        sampler, prepare, *_, x64 = REGISTRY[type(model)].methods["gibbs"]
        arrays, prior = prepare(model.resolve(table), table, px.inference.Gibbs())

        def seconds(sweeps: int, given: tuple = (sampler, arrays, [prior] * 4)) -> float:
            return timed(lambda: run_chains(*given, Schedule(0, 1, sweeps), 0))[0]

        with jax.enable_x64(x64):
            seconds(1)
            # The time of one sweep stands for starting the chains and fetching their results.
            start, more = seconds(1), 3
            while (spent := seconds(1 + more) - start) < _SECONDS:
                more *= 3
        rate = 4 * count * more / spent / 1e6
        yield f"{type(model).__name__}: {rate:,.1f} million {unit} a second"


def _check(name: str) -> str:
    """Run a row of the suite, with its replicates side by side, and then one seed twice."""
    import polyax as px
    from tests.correctness.cases import CASES
    from tests.correctness.joint import largest_z_scores
    from tests.standard_errors import LIMIT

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


def _measure(scale: float) -> list[str]:
    import jax

    return [f"{jax.devices()[0].device_kind}, jax {jax.__version__}", *throughput(scale)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--only", nargs="*", help="check only the rows whose names start so")
    parser.add_argument("--scale", type=float, default=1.0, help="of the data that are timed")
    parser.add_argument("--minutes", type=float, default=7.7, help="give up on the rest after this")
    args, began = parser.parse_args(), time.monotonic()
    # Compiling takes most of the time, so a process on each core shares the card.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    from tests.correctness.cases import CASES

    # The sparse topic samplers are for a CPU.
    names = [x for x, case in CASES.items() if case.method != "sparse"]
    names = [x for x in names if args.only is None or x.startswith(tuple(args.only))]
    context, failures = multiprocessing.get_context("spawn"), 0

    def left() -> float:
        return max(0, began + 60 * args.minutes - time.monotonic())

    if args.scale:
        with context.Pool(1) as pool:
            print(*pool.apply_async(_measure, [args.scale]).get(left()), sep="\n", flush=True)
    with context.Pool(min(16, len(os.sched_getaffinity(0)))) as pool:
        for name, result in [(name, pool.apply_async(_check, [name])) for name in names]:
            try:
                verdict = result.get(left())
            except multiprocessing.TimeoutError:
                verdict = "not finished in time"
            except Exception as error:
                verdict = f"{type(error).__name__}: {error}"[:300]
            failures += not verdict.startswith("passed")
            print(f"{name}: {verdict}", flush=True)
    print(
        f"{len(names) - failures} of {len(names)} passed, in {time.monotonic() - began:.0f} seconds"
    )
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
