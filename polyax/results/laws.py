"""The law of a response at some rows, for each of some draws. All of it is in the data's units."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float
from scipy import special

Table = Float[np.ndarray, "sample row"]


def log_total(logs: np.ndarray) -> np.ndarray:
    """Give logsumexp along the last axis, without the extra passes that SciPy makes."""
    top = np.nan_to_num(logs.max(axis=-1))
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(logs - top[..., None]).sum(axis=-1))


class Law(Protocol):
    @property
    def mean(self) -> np.ndarray: ...

    def log_prob(self, y: np.ndarray) -> Table: ...

    def sample(self, rng: np.random.Generator) -> np.ndarray: ...


class NormalMixture(NamedTuple):
    log_weights: Float[np.ndarray, "#sample #row atom"]
    loc: Float[np.ndarray, "sample row #atom"]
    scale: Float[np.ndarray, "sample #row #atom"]

    @property
    def mean(self) -> Table:
        return (np.exp(self.log_weights) * self.loc).sum(axis=-1)

    def _white(self, y: np.ndarray) -> np.ndarray:
        return (y[..., None] - self.loc) / self.scale

    def log_prob(self, y: np.ndarray) -> Table:
        logs = self.log_weights - np.log(self.scale * np.sqrt(2 * np.pi)) - self._white(y) ** 2 / 2
        return log_total(logs)

    def sample(self, rng: np.random.Generator) -> Table:
        arrays = np.broadcast_arrays(np.exp(self.log_weights).cumsum(axis=-1), self.loc, self.scale)
        atoms = (arrays[0][..., :-1] < rng.random((*arrays[0].shape[:2], 1))).sum(axis=-1)
        return rng.normal(
            *(np.take_along_axis(x, atoms[..., None], -1)[..., 0] for x in arrays[1:])
        )

    def quantile(self, prob: float) -> Table:
        """Invert each draw's CDF by Newton steps, kept within a bracket."""
        weights, each = np.exp(self.log_weights), self.loc + self.scale * special.ndtri(prob)
        low, high, x = each.min(axis=-1), each.max(axis=-1), (weights * each).sum(axis=-1)
        for _ in range(60):
            white = self._white(x)
            excess = (weights * special.ndtr(white)).sum(axis=-1) - prob
            if np.abs(excess).max() < 1e-4 * min(prob, 1 - prob):
                break
            low, high = np.where(excess < 0, x, low), np.where(excess < 0, high, x)
            slope = (weights / self.scale * np.exp(-(white**2) / 2)).sum(axis=-1) + 1e-300
            x = x - np.sqrt(2 * np.pi) * excess / slope
            x = np.where((low <= x) & (x <= high), x, (low + high) / 2)
        return x


def normal(loc: Table, scale: Any) -> NormalMixture:
    return NormalMixture(np.zeros((1, 1, 1)), loc[..., None], scale[..., None])


class Binomial(NamedTuple):
    odds: Table
    trials: Float[np.ndarray, " row"]

    @property
    def mean(self) -> Table:
        """Of one trial."""
        return special.expit(self.odds)

    def log_prob(self, y: np.ndarray) -> Table:
        ways = -np.log1p(self.trials) - special.betaln(y + 1, self.trials - y + 1)
        return ways + y * self.odds + self.trials * special.log_expit(-self.odds)

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(self.trials.astype(int), self.mean)


class NegativeBinomial(NamedTuple):
    mean: Table
    shape: Float[np.ndarray, "sample 1"]

    def log_prob(self, y: np.ndarray) -> Table:
        ways = -np.log(y + self.shape) - special.betaln(y + 1, self.shape)
        return (
            ways
            - y * np.log1p(self.shape / self.mean)
            - self.shape * np.log1p(self.mean / self.shape)
        )

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(np.minimum(rng.gamma(self.shape, self.mean / self.shape), 1e18))


class Categorical(NamedTuple):
    log_probs: Float[np.ndarray, "sample row category"]

    @property
    def mean(self) -> np.ndarray:
        return np.exp(self.log_probs)

    def log_prob(self, y: np.ndarray) -> Table:
        return self.log_probs[:, np.arange(len(y)), y]

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return (self.log_probs + rng.gumbel(size=self.log_probs.shape)).argmax(axis=-1)
