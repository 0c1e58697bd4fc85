"""Time or check every Gibbs sampler on a GPU. It needs no data, network or ArviZ.

The exit code of the checks is 0 only if every one ran and passed.
"""

import argparse
import os
import sys

import jax

from benchmarks.gpu import checks, rates


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("task", nargs="?", choices=["checks", "rates"], default="checks")
    parser.add_argument("--only", nargs="+", default=[""], help="rows whose names start so")
    parser.add_argument("--minutes", type=float, default=7.7, help="for the checks, at most")
    args = parser.parse_args()
    # Many processes share the card.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    print(f"{jax.devices()[0].device_kind}, jax {jax.__version__}", flush=True)
    if args.task == "rates":
        groups = [x for x in rates.jobs() if x[0].name.startswith(tuple(args.only))]
        for job, each in rates.measure(groups):
            print(f"{job.name}, {job.method}, scale {job.scale}: {each:.3g} ms", flush=True)
        return
    names, passed = [x for x in checks.NAMES if x.startswith(tuple(args.only))], 0
    for name, verdict in checks.verdicts(names, 60 * args.minutes):
        passed += verdict.startswith("passed")
        print(f"{name}: {verdict}", flush=True)
    print(f"{passed} of {len(names)} passed")
    sys.exit(passed < len(names))


if __name__ == "__main__":
    main()
