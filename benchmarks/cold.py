"""Whole cold processes with default settings: time, perplexity and peak memory.

Run as a module, this is one such process. It loads a saved sparse matrix, fits it and reports.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.corpora import BETA, load, perplexity, smooth
from benchmarks.timing import peak_gigabytes


def _run(counts: tuple[sparse.csr_array, ...], tool: str, num_topics: int, **options: int) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        for name, matrix in zip(("train", "test"), counts, strict=True):
            sparse.save_npz(Path(folder, name), matrix, compressed=False)
        command = [
            sys.executable,
            "-m",
            __name__,
            folder,
            tool,
            str(num_topics),
            json.dumps(options),
        ]
        start = time.time()
        report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return {"s": report.pop("finished") - start} | report


def lda(folder: Path, corpus: str, num_topics: int, seeds: int) -> Iterator[dict]:
    """``px.fit`` with no options, against tomotopy's defaults and 1,000 sweeps on every core."""
    runs = [
        {
            f"{name} {key}": value
            for name, tool in (("tomotopy", "tomotopy"), ("polyax", "LDA"))
            for key, value in _run(load(folder, corpus), tool, num_topics, seed=seed).items()
        }
        for seed in range(seeds)
    ]
    row = {key: np.median([run[key] for run in runs]) for key in runs[0]}
    yield row | {"ratio": row["tomotopy s"] / row["polyax s"]}


def memory(folder: Path, corpus: str, num_topics: int, seeds: int) -> Iterator[dict]:
    """A default fit, then short ones of the corpus and of ten copies of it."""
    short = {"num_warmup": 15, "num_samples": 5}
    cases = ("LDA", 1, {}), ("LDA", 1, short), ("LDA", 10, short), ("CTM", 1, short)
    for tool, copies, options in cases:
        counts = tuple(sparse.vstack([x] * copies, format="csr") for x in load(folder, corpus))
        row = {"model": tool, "copies": copies, "sweeps": sum(options.values()) or "default"}
        yield row | _run(counts, tool, num_topics, **options)


def _stop_the_clock() -> dict:
    return {"finished": time.time(), "GB": peak_gigabytes()}


def _child(folder: str, tool: str, num_topics: str, options: str) -> dict:
    train, test = (sparse.load_npz(Path(folder, f"{name}.npz")) for name in ("train", "test"))
    if tool == "tomotopy":
        from benchmarks.peer import Tomotopy

        peer = Tomotopy("LDA", train, int(num_topics), **json.loads(options))
        peer.train(1000, workers=0)
        report, (doc_topic, topic_word) = _stop_the_clock(), peer.counts()
        theta = smooth(doc_topic, peer.model.alpha)
        return report | {"perplexity": perplexity(test, theta, smooth(topic_word, BETA))}

    import polyax as px

    fit = px.fit(getattr(px.models, tool)(int(num_topics)), train, **json.loads(options))
    return _stop_the_clock() | {
        "perplexity": perplexity(
            test, fit.means["doc_topic"].values, fit.means["topic_word"].values
        ),
        "one chain": perplexity(test, fit.doc_topic.values, fit.topic_word.values),
        "drifting": fit.drift()["chain"].nunique(),
    }


if __name__ == "__main__":
    print(json.dumps(_child(*sys.argv[1:])))
