"""Simulated corpora whose topics are known."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

import polyax as px


class Planted(NamedTuple):
    corpus: px.data.Corpus
    topics: np.ndarray
    proportions: np.ndarray


def planted_corpus(covariance=None, num_documents=300, length=60, seed=0):
    """Each topic has ten words of its own, and one word is common to all."""
    covariance = 2 * np.eye(4) if covariance is None else covariance
    rng, size = np.random.default_rng(seed), len(covariance)
    own = np.kron(np.eye(size), np.linspace(2, 1, 10) / 15)
    topics = np.column_stack([0.95 * own, np.full(size, 0.05)])
    proportions = softmax(rng.multivariate_normal(np.zeros(size), covariance, num_documents), 1)
    counts = rng.multinomial(length, proportions @ topics)
    words = [f"t{k}w{i}" for k in range(size) for i in range(10)] + ["null"]
    metadata = pd.DataFrame(
        {"year": 1900 + np.arange(num_documents)}, [f"doc {d}" for d in range(num_documents)]
    )
    return Planted(px.data.Corpus(counts, words, metadata), topics, proportions)


def true_order(fit):
    """The fit's topic for each planted one."""
    return np.argsort(fit.topic_word.values[:, :-1].argmax(axis=1) // 10)
