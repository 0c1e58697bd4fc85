"""HDP topics on AP, beside tomotopy's HDP and polyax's LDA."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polyax as px
from benchmarks.corpora import BETA, load, perplexity, smooth
from benchmarks.peer import Tomotopy
from benchmarks.timing import timed


def race(folder: Path) -> Iterator[dict]:
    """One chain each. polyax's times include compilation, unless an earlier row has done it."""
    warnings.simplefilter("ignore", px.results.ConvergenceWarning)
    train, test = load(folder, "ap")
    for start in (2, 100):
        peer = Tomotopy("HDP", train, start, seed=0)
        seconds, (doc_topic, topic_word) = peer.train(300, workers=0), peer.counts()
        live = topic_word.any(axis=1)
        prior = peer.model.alpha * topic_word[live].sum(axis=1) / topic_word.sum()
        # It gets the best of its own smoothing and a few others.
        phi = smooth(topic_word[live], BETA)
        score = min(
            perplexity(test, smooth(doc_topic[:, live], x), phi) for x in (prior, 0.01, 0.1)
        )
        name = f"tomotopy, 300 sweeps from {start} topics"
        yield {"run": name, "seconds": seconds, "topics": live.sum(), "perplexity": score}

    def ours(name: str, model: px.models.Model, **options: object) -> dict:
        seconds, fit = timed(partial(px.fit, model, train, num_chains=1, **options))
        score = perplexity(test, fit.doc_topic.values, fit.topic_word.values)
        return {"run": name, "seconds": seconds, "topics": len(fit.topic_word), "perplexity": score}

    model = px.models.HDPTopics()
    for warmup, samples in [(20, 3), (48, 16)]:
        brief = {"num_warmup": warmup, "num_samples": samples, "thinning": 1}
        yield ours(f"polyax, {warmup} + {samples} sweeps", model, **brief)
        yield ours("the same, once compiled", model, **brief)
    for start in (5, 200):
        yield (
            row := ours(
                f"default, from {start} topics",
                model,
                method=px.inference.Sparse(initial_clusters=start),
            )
        )
    yield ours("default LDA", px.models.LDA(row["topics"]))
    yield ours("LDA, β = 0.05", px.models.LDA(row["topics"], word_concentration=0.05))
