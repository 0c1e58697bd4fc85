"""Run one benchmark and print its table. See docs/benchmarks.md."""

import argparse
import inspect
import os
import platform
from importlib import import_module, metadata
from pathlib import Path

from benchmarks.tables import markdown

# Each benchmark's function, and its numbers of topics if it runs on corpora.
BENCHMARKS = {
    "lda-sweeps": ("sweeps.lda", [20, 100, 500]),
    "lda-race": ("quality.lda_race", [50]),
    "lda-cold": ("cold.lda", [50]),
    "ctm-sweeps": ("sweeps.ctm", [20, 50, 100]),
    "ctm-quality": ("quality.ctm", [20, 50, 100]),
    "ctm-peer": ("quality.ctm_peer", [20, 50, 100]),
    "ctm-ess": ("quality.ctm_ess", [20]),
    "memory": ("cold.memory", [100]),
    "pg-speed": ("polya_gamma.speed", None),
    "pg-accuracy": ("polya_gamma.accuracy", None),
    "pg-approximations": ("polya_gamma.approximations", None),
    "dm-accuracy": ("counts.accuracy", None),
    "dm-speed": ("counts.speed", None),
    "dm-mle": ("counts.maximum_likelihood", None),
    "counts-nuts": ("counts.against_nuts", None),
    "counts-values": ("counts.values", None),
    "mixture-cold": ("mixtures.cold", None),
    "mixture-scaling": ("mixtures.scaling", None),
    "mixture-ess": ("mixtures.effective_samples", None),
    "mixture-twins": ("mixtures.twins", None),
    "mixture-text": ("mixtures.text", None),
    "groups-planted": ("groups.planted", None),
    "groups-moving": ("groups.moving", None),
    "groups-hospitals": ("groups.hospitals", None),
    "groups-covariates": ("groups.covariates", None),
    "hdp-topics": ("hdp_topics.race", None),
    "regression-nuts": ("regression.against_nuts", None),
    "regression-values": ("regression.values", None),
    "batch-sweep": ("batch.sweep", None),
    "poliblog": ("topic_workflow.poliblog", None),
}
CORPORA = ["ap", "20ng", "nips"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("data", type=Path, nargs="?", help="the folder of data sets")
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=CORPORA)
    parser.add_argument("--topics", nargs="+", type=int)
    parser.add_argument("--seeds", type=int, default=3, help="for lda-race and lda-cold")
    parser.add_argument("--cores", type=int, help="use only this many, for both tools")
    args = parser.parse_args()
    path, topics = BENCHMARKS[args.benchmark]
    # JAX sizes its thread pool when it starts, so this comes before any import of it.
    cores = sorted(os.sched_getaffinity(0))[: args.cores]
    os.sched_setaffinity(0, cores)
    module, name = path.split(".")
    measure = getattr(import_module(f"benchmarks.{module}"), name)
    needs_data = bool(inspect.signature(measure).parameters)
    if needs_data and args.data is None:
        parser.error(f"{args.benchmark} needs the data folder")

    print(f"Python {platform.python_version()}, jax {metadata.version('jax')}, cores: {len(cores)}")
    rows = (
        (
            {"corpus": corpus, "topics": size} | row
            for corpus in args.corpora
            for size in args.topics or topics
            for row in measure(args.data, corpus, size, args.seeds)
        )
        if topics
        else measure(*[args.data] * needs_data)
    )
    header = None
    for row in rows:
        lines = markdown([row]).splitlines()
        print(*(["", *lines] if list(row) != header else lines[2:]), sep="\n", flush=True)
        header = list(row)


if __name__ == "__main__":
    main()
