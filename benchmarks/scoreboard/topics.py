"""Topic models on one core, beside tomotopy and MALLET: sweeps a second, and quality against time.

    python -m benchmarks.scoreboard.topics TASK DATA ...

Priors are fixed and equal. It prints what it measured as JSON.
"""

import json
import os
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import polyax as px
from benchmarks.corpora import ALPHA, BETA, perplexity, smooth
from benchmarks.peer import Mallet, Tomotopy
from benchmarks.sweeps import exact_sweeps
from benchmarks.timing import timed
from polyax.inference.line import line_up, tabulate
from polyax.registry import entry_of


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
    """Sparse samplers speed up as their counts get sparse, so sweeps 21 to 100 are timed."""
    corpus, model = read(data / "corpora", name), _model(kind, num_topics := int(size))
    ours = exact_sweeps(model, corpus, 1, method := entry_of(model).default(model, corpus))
    ours(1)
    found = {"corpus": repr(corpus), "method": method, "polyax": 80 / (ours(100) - ours(20))}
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
        marks = Mallet(corpus.counts, Path(folder)).train(num_topics, 100, ALPHA, BETA)
    return found | {"MALLET": 80 / (marks[10] - marks[2])}


def _last_counts(fit: Any) -> tuple[np.ndarray, np.ndarray]:
    state = fit.tree["final_state"]
    if "labelling.labels" not in state:
        return state["allocation.doc_topic"].values[0], state["allocation.word_topic"].values[0].T
    line, labels = line_up(fit.data, fit.model.size), state["labelling.labels"].values[0]
    doc_topic, word_topic = (
        tabulate(rows, labels, (length, fit.model.size))
        for rows, length in zip((line.documents, line.words), fit.data.shape, strict=True)
    )
    return np.asarray(doc_topic), np.asarray(word_topic).T


def race(data: Path, name: str, size: str) -> dict[str, Any]:
    """Give the seconds and the last state's held-out perplexity, for runs of growing length."""
    train, test = read(data / "corpora", name).split_tokens(0.1, seed=0)
    model, found = _model("LDA", int(size)), {"polyax": [], "tomotopy": [], "MALLET": []}
    entry, lengths = entry_of(model), (20, 60, 200, 600)[: 4 if model.size < 100 else 3]
    thinning = entry.methods[entry.default(model, train)].default_schedule(model, train).thinning

    def add(tool: str, seconds: float, doc_topic: np.ndarray, topic_word: np.ndarray) -> None:
        score = perplexity(test.counts, smooth(doc_topic, ALPHA), smooth(topic_word, BETA))
        found[tool].append((seconds, score))

    def ours(sweeps: int) -> Any:
        draws = max(1, sweeps // 4 // thinning)
        return px.fit(
            model, train, num_chains=1, num_warmup=sweeps - draws * thinning, num_samples=draws
        )

    first = timed(partial(ours, lengths[0]))[0]
    for sweeps in lengths:
        seconds, fit = timed(partial(ours, sweeps))
        add("polyax", seconds, *_last_counts(fit))
    peer, seconds = Tomotopy("LDA", train.counts, model.size, seed=0).fix_alpha(), 0.0
    for more in np.diff(lengths, prepend=0).tolist():
        if seconds < 8:
            add("tomotopy", seconds := seconds + peer.train(more, 1), *peer.counts())
    with tempfile.TemporaryDirectory() as folder:
        mallet = Mallet(train.counts, Path(folder))
        for sweeps in lengths[:3]:
            seconds = mallet.train(model.size, sweeps, ALPHA, BETA)[-1]
            add("MALLET", seconds, *mallet.counts(model.size))
    return found | {"compiling": first - found["polyax"][0][0]}


if __name__ == "__main__":
    # JAX sizes its thread pool at its first use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    warnings.simplefilter("ignore")
    print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])))
