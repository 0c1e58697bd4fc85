"""Topic models on one core, beside tomotopy and MALLET: sweeps a second, and quality against time.

    python -m benchmarks.scoreboard.topics TASK DATA ...

Priors are fixed and equal. It prints what it measured as JSON.
"""

import json
import os
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import polyax as px
from benchmarks.corpora import ALPHA, BETA, perplexity, smooth
from benchmarks.peer import Mallet, Tomotopy
from benchmarks.sweeps import exact_sweeps
from benchmarks.timing import timed


def read(folder: Path, name: str) -> px.data.Corpus:
    if name == "addresses":
        return px.data.from_texts(px.data.read_table(folder / "sotu.csv.gz")["text"][::3])
    if name == "titles":
        return px.data.read_corpus(folder / "googlenews.mtx")
    return px.data.read_corpus(folder / "poliblog5k.mtx.gz")[:2000]


def _model(kind: str, size: int) -> Any:
    own = {"doc_concentration": ALPHA} if kind == "LDA" else {}
    return getattr(px.models, kind)(size, word_concentration=BETA, **own)


def rates(data: Path, name: str, kind: str, size: str, tools: str) -> dict[str, Any]:
    """MALLET speeds up as its counts get sparse, so its sweeps 31 to 40 are timed."""
    corpus, num_topics = read(data / "corpora", name), int(size)
    ours = exact_sweeps(_model(kind, num_topics), corpus, chains=1)
    ours(1)
    count = int(np.clip(2 * 4 / ours(4), 20, 1000))
    found = {"corpus": repr(corpus), "polyax": count / ours(count)}
    if tools == "polyax":
        return found
    peer = Tomotopy(kind, corpus.counts, num_topics, seed=0)
    if kind == "CTM":
        peer.train(0, 1)
        return found | {
            "tomotopy": peer.model.optim_interval / peer.train(peer.model.optim_interval, 1)
        }
    count = int(np.clip(5 / peer.fix_alpha().train(5, 1), 5, 500))
    found["tomotopy"] = count / peer.train(count, 1)
    with tempfile.TemporaryDirectory() as folder:
        marks = Mallet(corpus.counts, Path(folder)).train(num_topics, 40, ALPHA, BETA)
    return found | {"MALLET": 10 / (marks[-1] - marks[-2])}


def race(data: Path, size: str) -> dict[str, list]:
    """Give the seconds and the last state's held-out perplexity, for runs of growing length."""
    train, test = (x.counts for x in read(data / "corpora", "posts").split_tokens(0.1, seed=0))
    num_topics, found = int(size), {"polyax": [], "tomotopy": [], "MALLET": []}

    def add(tool: str, seconds: float, doc_topic: np.ndarray, topic_word: np.ndarray) -> None:
        score = perplexity(test, smooth(doc_topic, ALPHA), smooth(topic_word, BETA))
        found[tool].append((seconds, score))

    def ours(sweeps: int) -> Any:
        lengths = {"num_warmup": sweeps * 3 // 4, "num_samples": sweeps // 4}
        return px.fit(_model("LDA", num_topics), train, num_chains=1, **lengths).tree["final_state"]

    compiling = timed(lambda: ours(4))[0]
    for sweeps in (20, 60, 200, 600):
        seconds, state = timed(lambda sweeps=sweeps: ours(sweeps))
        tables = (state[f"allocation.{x}"].values[0] for x in ("doc_topic", "word_topic"))
        add("polyax", seconds, next(tables), next(tables).T)
    peer, seconds = Tomotopy("LDA", train, num_topics, seed=0).fix_alpha(), 0.0
    for more in (20, 40, 140, 400):
        add("tomotopy", seconds := seconds + peer.train(more, 1), *peer.counts())
    with tempfile.TemporaryDirectory() as folder:
        mallet = Mallet(train, Path(folder))
        for sweeps in (20, 60, 200):
            add(
                "MALLET",
                mallet.train(num_topics, sweeps, ALPHA, BETA)[-1],
                *mallet.counts(num_topics),
            )
    return found | {"compiling": compiling}


if __name__ == "__main__":
    # JAX sizes its thread pool at its first use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    warnings.simplefilter("ignore")
    print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])))
