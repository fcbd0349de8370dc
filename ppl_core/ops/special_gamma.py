"""NumPy rules for the gamma function's kin, where SciPy's lose accuracy or cost too much.

Many models fold a `gammaln` of their data, and importing `scipy.special` would take longer than
fitting them, so the logarithms here do without it.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

LARGE = 10.0
"""From here on the asymptotic series are good to double precision."""
HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_STIRLING = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)][::-1]
_DIGAMMA = [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)][::-1]


def stirling_series(x: np.ndarray) -> np.ndarray:
    """gammaln(x) less Stirling's formula, for large x."""
    return np.polyval(_STIRLING, 1 / (x * x)) / x


def digamma_series(x: np.ndarray) -> np.ndarray:
    """log(x) - 1 / 2x - digamma(x), for large x."""
    return np.polyval(_DIGAMMA, 1 / (x * x)) / (x * x)


def _lgamma(x: float) -> float:
    if 1e-300 < x < LARGE:
        return math.log(math.gamma(x))  # closer than lgamma, and exact factorials
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # a pole
        return math.inf


def gammaln(x: ArrayLike) -> np.ndarray:
    x = np.asarray(x, dtype=float)
    result = np.asarray((x - 0.5) * (np.log(x) - 1) + (HALF_LOG_2PI - 0.5) + stirling_series(x))
    small = x < LARGE
    distinct = np.unique(x[small])
    places = np.searchsorted(distinct, x[small])
    result[small] = np.array([_lgamma(value) for value in distinct.tolist()])[places]
    return result


def polygamma(n: np.ndarray, x: np.ndarray) -> np.ndarray:
    from scipy import special

    # SciPy sums a term for each unit below 0, so reflect instead.
    mirrored = special.zeta(n + 1, (np.floor(x) + 1) - x) - special.zeta(n + 1, 1 + np.abs(x))
    reflected = special.zeta(n + 1, x - np.floor(x)) - (-1.0) ** n * mirrored
    zeta = np.where(x < 0, reflected, special.zeta(n + 1, np.abs(x)))
    result = np.where(n == 0, special.digamma(x), -((-1.0) ** n) * special.gamma(n + 1) * zeta)
    return np.where((n >= 0) & (n <= 170) & (n == np.floor(n)), result, np.nan)


def _ends(a: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Put a and a + n in order, the lesser kept finite so that an infinite a gives the limit."""
    return np.minimum(np.minimum(a, a + n), np.finfo(float).max), np.maximum(a, a + n)


def _signed(rise: np.ndarray, n: np.ndarray, low: np.ndarray) -> np.ndarray:
    return np.where(low >= 0, np.where(n == 0, 0.0, np.sign(n) * rise), np.nan)


def log_rising(a: np.ndarray, n: np.ndarray) -> np.ndarray:
    (low, high), gap = _ends(a, n), np.abs(n)
    far = (low - 0.5) * np.log1p(gap / low) + gap * (np.log(high) - 1)
    far += stirling_series(high) - stirling_series(low)
    return _signed(np.where(low >= LARGE, far, gammaln(high) - gammaln(low)), n, low)


def digamma_gap(a: np.ndarray, n: np.ndarray) -> np.ndarray:
    from scipy.special import digamma

    (low, high), gap = _ends(a, n), np.abs(n)
    far = np.log1p(gap / low) + 0.5 * np.fmin(gap / low / high, 1 / low)
    far += digamma_series(low) - digamma_series(high)
    return _signed(np.where(low >= LARGE, far, digamma(high) - digamma(low)), n, low)


def betaln(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    low = np.minimum(a, b)
    return gammaln(low) - log_rising(np.maximum(a, b), low)
