"""Pólya-Gamma draws: speed beside polyagamma, and accuracy beside exact values."""

from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special, stats

from benchmarks import polya_gamma_reference as reference
from benchmarks.timing import take_turns, timed
from polyax.distributions import PolyaGamma
from polyax.distributions.polya_gamma import APPROXIMATIONS
from polyax.distributions.polya_gamma_draws import draw_by_series, num_terms
from polyax.inference.blocks.logits import draw_log_odds, propose_from_prior


def _race(b: float, c: np.ndarray) -> dict:
    from polyagamma import random_polyagamma

    law, rng = PolyaGamma(jnp.full(len(c), b), c), np.random.default_rng(0)

    def ours() -> None:
        law.sample(jax.random.key(0)).block_until_ready()

    ours()
    theirs, mine = take_turns(
        lambda: timed(lambda: random_polyagamma(b, c, random_state=rng))[0] / len(c) * 1e9,
        lambda: timed(ours)[0] / len(c) * 1e9,
    )
    return {"b": b, "polyagamma ns": theirs, "polyax ns": mine, "ratio": theirs / mine}


def speed() -> Iterator[dict]:
    """A million draws, each with its own c from N(0, 2²)."""
    c = np.random.default_rng(0).normal(0, 2, 1_000_000)
    yield from (_race(b, c) for b in (0.3, 1.0, 2.5, 10.0, 50.0, 200.0, 1e4))


def _errors(b: float, c: float, seed: int) -> dict:
    x = np.asarray(PolyaGamma(b, c).sample(jax.random.key(seed), (4_000_000,)), float)
    mean, k2, k3, k4 = reference.cumulants(b, c)[:4]
    z, t = (x - mean) / k2**0.5, 1 / k2**0.5
    checks = [
        (z, 0),
        (z**2, 1),
        (z**3, k3 / k2**1.5),
        (z**4, k4 / k2**2 + 3),
        *((np.exp(-s * x - reference.log_laplace(s, b, c)), 1) for s in (t / 4, t)),
    ]
    scores = [abs(y.mean() - expected) / y.std() * len(y) ** 0.5 for y, expected in checks]
    row = {"bad draws": int((~((x > 0) & np.isfinite(x))).sum()), "largest z": max(scores)}
    if b <= 2.5:
        points = np.quantile(x[:10_000], np.linspace(0.02, 0.98, 13))
        row["empirical CDF gap"] = max(
            abs((x <= q).mean() - reference.cdf(q, b, c)) for q in points
        )
    return row


def accuracy() -> Iterator[dict]:
    """Four million float32 draws at each (b, c). A row gives the worst over c from 0 to 1,000."""
    tilts = (0.0, 0.1, -1.0, 5.0, 12.0, 17.9, -18.1, 100.0, 1000.0)
    for i, b in enumerate((0.05, 0.3, 0.99, 1.0, 2.5, 10.0, 50.0, 1e3, 1e5)):
        rows = [_errors(b, c, 100 * i + j) for j, c in enumerate(tilts)]
        row = {"b": b} | {key: max(each[key] for each in rows) for key in rows[0]}
        if b >= 1:
            # The distance peaks just before another term is added.
            steps = (np.arange(1, 12) * b**0.25 - 3.5) / 0.37 - 1e-3
            row["method's distance"] = max(
                reference.series_distance(b, c, int(num_terms(jnp.array(b), jnp.array(c))))
                for c in (*steps[(steps > 0) & (steps < 18)], 17.999, 18.0)
            )
        yield row


def _log_odds_moments(draw_omega: Callable, successes: int, trials: int) -> tuple[float, float]:
    """Run 20,000 chains of the CTM's logit step on one binomial, under a N(0, 2²) prior."""
    ones = jnp.ones(20_000)

    def step(odds: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        binomial, moves = (successes * ones, trials * ones), (draw_omega, propose_from_prior)
        odds = draw_log_odds(key, odds, *binomial, (0 * ones, jnp.array(0.25)), moves)
        return odds, odds

    draws = np.asarray(
        jax.lax.scan(step, 0 * ones, jax.random.split(jax.random.key(0), 400))[1][100:], float
    )
    return draws.mean(), draws.std()


def approximations() -> Iterator[dict]:
    """The error of each approximate draw at c = 2, and of a log-odds whose chain uses it."""
    grid = np.linspace(-15, 10, 5001)
    for trials in (5, 20, 200):
        successes, full = trials // 5, jnp.ones(1_000_000)
        probs = special.softmax(successes * grid - trials * np.logaddexp(0, grid) - grid**2 / 8)
        mean = probs @ grid
        spread = np.sqrt(probs @ (grid - mean) ** 2)
        exact = draw_by_series(jax.random.key(0), trials * full, 2 * full)
        for name, draw in ({"exact": draw_by_series} | APPROXIMATIONS).items():
            distance = stats.ks_2samp(
                draw(jax.random.key(1), trials * full, 2 * full), exact
            ).statistic
            got = _log_odds_moments(draw, successes, trials)
            errors = {
                "mean's error / sd": (got[0] - mean) / spread,
                "sd ratio": f"{got[1] / spread:.3f}",
            }
            yield {"tokens": trials, "draw": name, "Kolmogorov distance": float(distance)} | errors
