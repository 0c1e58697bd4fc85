"""The prior of the number of clusters."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from polyax.inference.mixtures.layout import process
from polyax.priors.hyperparameters import is_learnt


def num_clusters_prior(model: Any, num_rows: int, most: int) -> Float[np.ndarray, " most"]:
    """Give the probabilities of 1 to ``most`` clusters, by following the urn row by row.

    A learnt concentration is averaged over 200 quantiles. Past 4,000 rows they are taken in blocks
    of a two-thousandth, with at most one new cluster in each.
    """
    alpha = np.atleast_1d(model.concentration)
    if is_learnt(model.concentration):
        draws = model.concentration.sample(jax.random.key(0), (200_000,))
        alpha = np.quantile(draws, (np.arange(200) + 0.5) / 200)
    strength, discount = process(
        alpha.astype(float)[:, None], model.stick_discount, model.fixed_size
    )
    weights = np.maximum(strength + discount * np.arange(1, most + 1), 0)
    probs, seated = np.eye(1, most).repeat(len(alpha), axis=0), 1
    while seated < num_rows:
        block = min(max(1, seated // 2000), num_rows - seated)
        moving = probs * np.minimum(block * weights / (strength + seated + (block - 1) / 2), 1)
        probs -= moving
        probs[:, 1:] += moving[:, :-1]
        seated += block
    return probs.mean(axis=0)
