"""Ranks of true values among draws, and whether they are uniform.

The test is that of Säilynoja, Bürkner and Vehtari (2022): the ranks' distribution function must
stay within a band that holds at all points at once.
"""

from __future__ import annotations

import numpy as np
from scipy import stats

RANKS = 100
SHARES = np.arange(1, RANKS) / RANKS
"""Of uniform ranks, these lie at or below 0, 1, and so on."""
_ROUNDING = 1e-10
"""A truth and a draw come from different code, so equal ones may differ by this share."""
_BISECTIONS = 20


def rank_among(draws: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rank each element among evenly spaced draws of (chain, draw, ...). Ties go by lot."""
    pooled = draws.reshape(-1, *truth.shape)
    some = pooled[np.linspace(0, len(pooled) - 1, RANKS - 1).astype(int)]
    is_tied = np.isclose(some, truth, _ROUNDING, 0, equal_nan=True)
    return np.asarray(((some < truth) & ~is_tied).sum(0) + rng.integers(is_tied.sum(0) + 1))


def cumulative_counts(ranks: np.ndarray) -> np.ndarray:
    """From (simulation, element) to how many ranks lie at or below each value, by element."""
    size = ranks.shape[1]
    counts = np.bincount((ranks + RANKS * np.arange(size)).ravel(), minlength=RANKS * size)
    return counts.reshape(size, RANKS).cumsum(1)[:, :-1]


def _tails(count: int) -> np.ndarray:
    """The two-sided chance of each number of ranks, at each point, as (point, number)."""
    numbers, law = np.arange(count + 1), stats.binom(count, SHARES[:, None])
    return 2 * np.minimum(law.cdf(numbers), law.sf(numbers - 1))


class Uniformity:
    """The test for so many simulations."""

    def __init__(self, count: int) -> None:
        self.count, self._tails = count, _tails(count)

    def extremes(self, ranks: np.ndarray) -> np.ndarray:
        """Return, for each element, the least chance at any one point."""
        return self._tails[np.arange(RANKS - 1), cumulative_counts(ranks)].min(1)

    def p_value(self, extreme: float) -> float:
        """Return the chance that uniform ranks are as extreme at some point.

        Their counts are Poisson increments, given their total. Each step drops those that leave.
        """
        count, rate = self.count, self.count / RANKS
        numbers = np.arange(count + 1)
        step = np.trim_zeros(stats.poisson.pmf(numbers, rate), "b")
        endings = stats.poisson.pmf(count - numbers, count * (1 - SHARES[:, None]))
        inside, left = np.ones(1), 0.0
        for tails, ending in zip(self._tails, endings, strict=True):
            inside = np.convolve(inside, step)[: count + 1]
            leaves = tails[: len(inside)] <= extreme
            left += (inside * ending[: len(inside)])[leaves].sum()
            inside[leaves] = 0
        return min(float(left / stats.poisson.pmf(count, count)), 1.0)

    def band(self, chance: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the limits of counts that uniform ranks leave with at most this chance."""
        low, high = np.log(chance / RANKS), np.log(chance)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (middle, high) if self.p_value(np.exp(middle)) <= chance else (low, middle)
        inside = self._tails > np.exp(low)
        return inside.argmax(1), self.count - inside[:, ::-1].argmax(1)


def pattern_of(ranks: np.ndarray) -> str:
    """Say how the posterior of one element errs, by the larger of two standardised moments."""
    centred = (ranks + 0.5) / RANKS - 0.5
    shift, spread = centred.mean() * 12**0.5, (np.mean(centred**2) - 1 / 12) * 180**0.5
    if abs(shift) >= abs(spread):
        return "too low" if shift > 0 else "too high"
    return "too narrow" if spread > 0 else "too wide"
