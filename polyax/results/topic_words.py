"""Which words describe a topic, and whether they belong together."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse

# gensim adds this to each pair's share of the documents, so that a pair never seen has a score.
_EPSILON = 1e-12


def frex(topics: Float[np.ndarray, "topic word"], weight: float) -> Float[np.ndarray, "topic word"]:
    """Give the harmonic mean of ranks in exclusivity and frequency (Airoldi and Bischof 2016)."""
    exclusive, frequent = (
        pd.DataFrame(x).rank(axis=1, pct=True).to_numpy()
        for x in (topics / topics.sum(axis=0), topics)
    )
    return 1 / (weight / exclusive + (1 - weight) / frequent)


def coherence(
    counts: sparse.csr_array, best: Int[np.ndarray, "topic rank"]
) -> dict[str, np.ndarray]:
    """Score each row of words, most probable first, by the documents that they share.

    NPMI (Bouma 2009) and UMass (Mimno et al. 2011) are each a mean over the pairs of words. A word
    that is in no document is left out.
    """
    used, places = np.unique(best, return_inverse=True)
    present = (counts[:, used] > 0).astype(float).tocsc()
    later, earlier = np.tril_indices(best.shape[1], -1)
    scores = np.full((len(best), 2), np.nan)
    for topic, words in enumerate(places.reshape(best.shape)):
        shares = (present[:, words].T @ present[:, words]).toarray() / counts.shape[0]
        first, second = shares[earlier, earlier], shares[later, later]
        if (seen := first * second > 0).any():
            both, first, second = np.log(
                [shares[later, earlier][seen] + _EPSILON, first[seen], second[seen]]
            )
            scores[topic] = np.mean([(first + second - both) / both, both - first], axis=1)
    return {"npmi": scores[:, 0], "umass": scores[:, 1]}
