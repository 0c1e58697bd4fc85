"""Calibrate every Gibbs sampler through px.fit. The exit code is 0 only if all pass."""

import argparse
import multiprocessing
import os
import sys
from functools import partial

from benchmarks.calibration.cases import CASES
from benchmarks.calibration.ranks import LIMIT, ranks, scores
from benchmarks.tables import markdown


def _row(name: str, replicates: int, seed: int) -> dict:
    """Four times the fits would double the score of a fault, and shrink one that is by chance."""
    for count in (replicates, 4 * replicates):
        found = scores(table := ranks(CASES[name], count, seed))
        if passed := found.abs().max(axis=None) < LIMIT:
            break
    [by_data] = found.index[found.index.str.startswith("data")]
    quantity, kind = found.abs().stack().idxmax()
    return {
        "sampler": name,
        "fits": len(table),
        "quantities": len(found),
        "by the data: bias, spread": "{:+.1f}, {:+.1f}".format(*found.loc[by_data]),
        "largest score": f"{found.loc[quantity, kind]:+.1f}",
        "of": f"{kind} of {quantity.removeprefix('data: ')}",
        "verdict": "passed" if passed else "FAILED",
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="SAMPLER")
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args, rows = parser.parse_args(), []
    with multiprocessing.get_context("spawn").Pool(len(os.sched_getaffinity(0))) as pool:
        for row in pool.imap(partial(_row, replicates=args.replicates, seed=args.seed), args.only):
            print(*markdown([row]).splitlines()[2 * bool(rows) :], sep="\n", flush=True)
            rows.append(row)
    sys.exit(any(row["verdict"] != "passed" for row in rows))


if __name__ == "__main__":
    main()
