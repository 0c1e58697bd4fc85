"""Held-out perplexity, and the time that it takes to reach it."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

import polyax as px
from benchmarks.corpora import ALPHA, BETA, load, perplexity, smooth
from benchmarks.peer import Tomotopy
from benchmarks.timing import timed

LADDER = (400, 800, 1600)


def _fit(model: px.models.Model, counts: sparse.csr_array, **options: Any) -> px.results.TopicFit:
    with warnings.catch_warnings(action="ignore", category=px.results.DriftWarning):
        return px.fit(model, counts, num_chains=1, progress_bar=False, **options)


def _averaged(fit: px.results.TopicFit, test: sparse.csr_array) -> float:
    return perplexity(test, fit.doc_topic.values, fit.topic_word.values)


def lda_race(folder: Path, corpus: str, num_topics: int, seeds: int) -> Iterator[dict]:
    """One chain each, equal fixed priors. Both average over the last quarter of their sweeps.

    polyax makes fresh runs of growing length, until its median perplexity is tomotopy's or lower.
    """
    train, test = load(folder, corpus)
    model = px.models.LDA(num_topics, doc_concentration=ALPHA, word_concentration=BETA)

    def theirs(seed: int) -> tuple[float, float, float]:
        peer = Tomotopy("LDA", train, num_topics, seed).fix_alpha()
        seconds, theta, phi = peer.train(750, workers=1), 0, 0
        for _ in range(25):
            seconds += peer.train(10, workers=1)
            doc_topic, topic_word = peer.counts()
            last = smooth(doc_topic, ALPHA), smooth(topic_word, BETA)
            theta, phi = theta + last[0] / 25, phi + last[1] / 25
        return seconds, perplexity(test, *last), perplexity(test, theta, phi)

    def ours(sweeps: int, seed: int) -> tuple[float, float, float]:
        lengths = {"num_warmup": sweeps * 3 // 4, "num_samples": sweeps // 4}
        seconds, fit = timed(lambda: _fit(model, train, seed=seed, **lengths))
        state = fit.tree["final_state"]
        theta = smooth(state["allocation.doc_topic"].values[0], ALPHA)
        phi = smooth(state["allocation.word_topic"].values[0].T, BETA)
        return seconds, perplexity(test, theta, phi), _averaged(fit, test)

    peer_seconds, *scores = np.median([theirs(seed) for seed in range(seeds)], axis=0)
    targets = dict(zip(("last", "averaged"), scores, strict=True))
    ours(4, 0)
    for sweeps in LADDER:
        seconds, *scores = np.median([ours(sweeps, seed) for seed in range(seeds)], axis=0)
        for name, score in zip(("last", "averaged"), scores, strict=True):
            if name in targets and (score <= targets[name] or sweeps == LADDER[-1]):
                yield {
                    "state": name,
                    "tomotopy s": peer_seconds,
                    "tomotopy perplexity": targets.pop(name),
                    "polyax sweeps": sweeps,
                    "polyax s": seconds,
                    "polyax perplexity": score,
                    "ratio": peer_seconds / seconds,
                }
        if not targets:
            return


def ctm(folder: Path, corpus: str, num_topics: int, seeds: int) -> Iterator[dict]:
    """One chain of the CTM at its default length, beside LDA at its own and at the CTM's."""
    train, test = load(folder, corpus)
    fit = _fit(px.models.CTM(num_topics, word_concentration=BETA), train)
    state, lda = fit.tree["final_state"], px.models.LDA(num_topics, word_concentration=BETA)
    theta = smooth(state["counts.doc_topic"].values[0], ALPHA)
    phi = smooth(state["counts.word_topic"].values[0].T, BETA)
    lengths = {name: fit.settings[name] for name in ("num_warmup", "num_samples", "thinning")}
    yield {
        "CTM last": perplexity(test, theta, phi),
        "CTM": _averaged(fit, test),
        "LDA": _averaged(_fit(lda, train), test),
        "LDA as long": _averaged(_fit(lda, train, **lengths), test),
    }


def ctm_peer(folder: Path, corpus: str, num_topics: int, seeds: int) -> Iterator[dict]:
    """tomotopy's CTM after 400 sweeps. This takes hours on the larger cases."""
    train, test = load(folder, corpus)
    peer = Tomotopy("CTM", train, num_topics, seed=0)
    peer.train(400, workers=1)
    doc_topic, topic_word = peer.counts()
    # It has two estimates of the proportions, and gets the better.
    estimates = smooth(doc_topic, ALPHA), softmax(peer.logits(), axis=1)
    yield {"tomotopy": min(perplexity(test, x, smooth(topic_word, BETA)) for x in estimates)}


def ctm_ess(folder: Path, corpus: str, num_topics: int, seeds: int) -> Iterator[dict]:
    """Bulk effective samples a second of the correlations, from a default fit once compiled.

    Chains find different topics, so it is given summed over single chains, and across all four.
    """
    import arviz as az

    model, train = px.models.CTM(num_topics), load(folder, corpus)[0]
    _fit(model, train, num_warmup=2, num_samples=2)
    seconds, fit = timed(lambda: px.fit(model, train, progress_bar=False))
    pairs = fit.posterior["correlation"].transpose("pair", ...).values
    within = [sum(float(az.ess(chain[None])) for chain in pair) for pair in pairs]
    across = [float(az.ess(pair)) for pair in pairs]
    yield {
        "seconds": seconds,
        "drifting chains": fit.drift()["chain"].nunique(),
        "within, median": np.median(within) / seconds,
        "within, least": min(within) / seconds,
        "across, median": np.median(across) / seconds,
    }
