"""How much of each topic to expect in documents with given covariates."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float
from scipy import special

from polyax.data.formula import Design, parse
from polyax.data.tables import as_stored, is_numeric
from polyax.priors.names import check_names
from polyax.results.arrays import evenly

# Expectations are averages over this many simulated documents, at up to this many draws.
_DOCUMENTS, _DRAWS = 256, 200


def covariate_values(design: Design, metadata: pd.DataFrame, name: str) -> tuple[pd.Index, bool]:
    """Give a covariate's levels with the baseline first, or else a grid. Say if they are levels."""
    check_names([name], sorted(parse(design.formula).covariates), "covariate")
    column = as_stored(metadata[name])
    if (
        is_numeric(column)
        and column.nunique() > 2
        and not re.search(rf"\bC\(\s*`?{re.escape(name)}\b", design.formula)
    ):
        return pd.Index(np.linspace(column.min(), column.max(), 30), name=name), False
    levels = pd.Index(np.asarray(pd.factorize(column, sort=True)[1]), name=name)
    rows = design.rows(metadata.iloc[[0] * len(levels)].assign(**{name: levels.to_numpy()}))
    return levels[np.argsort(np.count_nonzero(rows, axis=1), kind="stable")], True


def expected_shares(
    posterior: xr.Dataset, design: Design, metadata: pd.DataFrame, name: str, values: Sequence[Any]
) -> Float[np.ndarray, "sample value topic"]:
    """Average softmax(η) over the corpus's documents, as if each had the value, in one chain.

    The same documents and residuals serve every value and draw, so that differences are precise.
    """
    rng, size = np.random.default_rng(0), posterior.sizes["topic"]
    frame = metadata.iloc[np.resize(rng.permutation(len(metadata)), _DOCUMENTS)]
    rows = np.stack([design.rows(frame.assign(**{name: x})) - design.mean_row for x in values])
    half = rng.normal(size=(_DOCUMENTS // 2, size))
    noise = np.r_[half, -half] / half.std(axis=0)
    (first, second) = np.triu_indices(size, 1)
    found = []
    draws = posterior.isel(draw=evenly(posterior.sizes["draw"], _DRAWS))
    names = "logit_mean", "logit_scale", "correlation", "coefficients"
    for mean, scale, pairs, coefficients in zip(*(draws[x].values for x in names), strict=True):
        matrix = np.eye(size)
        matrix[first, second] = matrix[second, first] = pairs
        # The symmetric root changes smoothly from draw to draw.
        spreads, axes = np.linalg.eigh(matrix)
        residuals = noise @ (axes * np.sqrt(spreads.clip(0)) @ axes.T) * scale
        logits = (mean + residuals + rows[..., 1:] @ coefficients).astype(np.float32)
        found.append(special.softmax(logits, axis=-1).mean(axis=1))
    return np.array(found, float)
