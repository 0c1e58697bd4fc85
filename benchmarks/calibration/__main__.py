"""Calibrate every Gibbs sampler through px.fit. The exit code is 0 only if all pass."""

import argparse
import multiprocessing
import os
import sys
from functools import partial

from benchmarks.calibration.cases import CASES
from benchmarks.calibration.verdicts import verdict
from benchmarks.tables import markdown


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="SAMPLER")
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args, rows = parser.parse_args(), []
    with multiprocessing.get_context("spawn").Pool(len(os.sched_getaffinity(0))) as pool:
        for row in pool.imap(
            partial(verdict, replicates=args.replicates, seed=args.seed), args.only
        ):
            print(*markdown([row]).splitlines()[2 * bool(rows) :], sep="\n", flush=True)
            rows.append(row)
    sys.exit(any(row["verdict"] != "passed" for row in rows))


if __name__ == "__main__":
    main()
