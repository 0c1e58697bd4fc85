"""High-precision values for the Pólya-Gamma law, and the exact law of polyax's series method."""

import math
from collections.abc import Callable

import mpmath
import numpy as np


def _series(x: float, b: float, c: float, term: Callable) -> mpmath.mpf:
    """Sum the alternating series of Polson, Scott and Windle, with digits enough to cancel."""
    with mpmath.workdps(40 + int(b + 2.2 * x + b * b / x / 18)):
        x, b, c = map(mpmath.mpf, (x, b, abs(c)))
        total, weight, n = 0, (2 * mpmath.cosh(c / 2)) ** b, 0
        while True:
            value = weight * term(x, 2 * n + b, c)
            total += value
            if n > 2 and abs(value) < abs(total) * 1e-20:
                return +total
            weight *= -(n + b) / (n + 1)
            n += 1


def log_density(x: float, b: float, c: float) -> float:
    def levy(x: mpmath.mpf, a: mpmath.mpf, c: mpmath.mpf) -> mpmath.mpf:
        return a / mpmath.sqrt(8 * mpmath.pi * x**3) * mpmath.exp(-a * a / (8 * x) - c * c * x / 2)

    return float(mpmath.log(_series(x, b, c, levy)))


def cdf(x: float, b: float, c: float) -> float:
    def inverse_gaussian(x: mpmath.mpf, a: mpmath.mpf, c: mpmath.mpf) -> mpmath.mpf:
        root = mpmath.sqrt(x)
        return sum(
            mpmath.exp(-s * a * c / 2) * mpmath.ncdf(s * c * root - a / (2 * root)) for s in (1, -1)
        )

    return float(_series(x, b, c, inverse_gaussian))


def log_laplace(t: np.ndarray, b: float, c: float) -> np.ndarray:
    """Give log E exp(−tω), for real or complex t with a real part of at least 0."""
    u, root = abs(c) / 2, np.sqrt(c * c + 2 * t) / 2
    gap = t / 2 / (root + u)
    return -b * (gap + np.log1p(np.exp(-2 * root)) - np.log1p(np.exp(-2 * u)))


def _rates(c: float) -> np.ndarray:
    return 2 * math.pi**2 * (np.arange(100_000) + 0.5) ** 2 + c * c / 2


def cumulants(b: float, c: float) -> list[float]:
    """Give the first eight cumulants."""
    mean = b * (math.tanh(c / 2) / (2 * c) if c else 0.25)
    return [mean] + [b * math.factorial(m - 1) * (_rates(c) ** -m).sum() for m in range(2, 9)]


def series_distance(b: float, c: float, terms: int) -> float:
    """Give the Kolmogorov distance of so many gamma terms and a matched tail from PG(b, c).

    Both characteristic functions are known, so Gil-Pelaez's formula gives the gap between the CDFs.
    """
    mean, variance = cumulants(b, c)[:2]
    head, tail = np.split(_rates(c), [terms])
    k1, k2, k3 = mean - b * (1 / head).sum(), b * (tail**-2).sum(), 2 * b * (tail**-3).sum()
    centre = 3 * k2**2 / k3 if terms else mean
    shape = centre**3 / k2 if terms else mean * b * c / 2
    shift = k1 - centre
    step = 0.1 / math.sqrt(variance)
    t = step * (np.arange(8000) + 0.5)
    log_method = (
        1j * t * shift
        + 2j * centre * t / (1 + np.sqrt(1 - 2j * centre**2 * t / shape))
        - b * np.log(1 - 1j * t[:, None] / head).sum(axis=1)
    )
    gap = (np.exp(log_laplace(-1j * t, b, c)) - np.exp(log_method)) / t
    x = np.linspace(max(0, mean - 4 * variance**0.5), mean + 4 * variance**0.5, 100)
    return float(np.abs((np.exp(-1j * np.outer(x, t)) @ gap).imag).max() * step / math.pi)
