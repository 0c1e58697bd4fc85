"""The benchmark corpora, and the one evaluator that scores every tool."""

from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse

FILES = {"ap": "ap.docword.txt.gz", "20ng": "20ng.mtx.gz", "nips": "nips.docword.txt.gz"}
# The fixed priors of the races, which are tomotopy's defaults.
ALPHA, BETA = 0.1, 0.01


@cache
def load(folder: Path, name: str) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Give the training counts, and a tenth of the tokens held out at random."""
    # The peer's cold process shares this module, and must not pay for importing polyax.
    from polyax.data import read_corpus

    train, test = read_corpus(folder / "corpora" / FILES[name]).split_tokens(0.1, seed=0)
    return train.counts, test.counts


def smooth(counts: np.ndarray, concentration: float | np.ndarray) -> np.ndarray:
    """Estimate the distribution behind each row of counts."""
    weights = counts + np.asarray(concentration, float)
    return weights / weights.sum(axis=-1, keepdims=True)


def perplexity(test: sparse.csr_array, doc_topic: np.ndarray, topic_word: np.ndarray) -> float:
    """Give exp(−mean log Σ_k θ_dk φ_kw). With a leading chain axis, probabilities are pooled."""
    entries = test.tocoo()
    if doc_topic.ndim == 2:
        doc_topic, topic_word = doc_topic[None], topic_word[None]
    probs = np.mean(
        [
            np.einsum("nk,nk->n", theta[entries.row], phi.T[entries.col], dtype=float)
            for theta, phi in zip(doc_topic, topic_word, strict=True)
        ],
        axis=0,
    )
    return float(np.exp(-np.average(np.log(probs), weights=entries.data)))
