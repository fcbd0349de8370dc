"""The ratio of two densities' masses from draws of both (Meng and Wong 1996), and its error."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

MIN_OVERLAP = 25
"""With less, an estimate's error is a guess."""
_MOST_STEPS = 200
_TOLERANCE = 1e-11
_BATCHES = 32


class Bridge(NamedTuple):
    log_ratio: float
    """Of the second density's mass to the first's."""
    influence: np.ndarray
    """Of each draw on that, the first density's first: the error is that of their sum."""
    overlap: float
    """About how many draws could have come from either density."""


def bridge(first: np.ndarray, second: np.ndarray) -> Bridge:
    """Take log(second density / first density) at draws from the first, and from the second.

    Given the ratio, each draw has a chance of being from the second. Those add up to its draws.
    """
    ratios = np.concatenate([first, second]) + math.log(len(second) / len(first))
    finite = ratios[np.isfinite(ratios)]
    low, high = finite.min() - 40, finite.max() + 40
    shift = (finite[0] + finite[-1]) / 2
    for _ in range(_MOST_STEPS):  # Newton's method on the log of the balance, within a bracket
        odds = ratios - shift
        chances, rests = _chances(odds), _chances(-odds)
        taken, lost = chances[: len(first)], rests[len(first) :]
        inward, outward = taken.sum() + 1e-300, lost.sum() + 1e-300
        slope = taken @ rests[: len(first)] / inward + lost @ chances[len(first) :] / outward
        step = (math.log(inward) - math.log(outward)) / max(slope, 1e-3)
        if abs(step) < _TOLERANCE * (1 + abs(shift)):
            break
        low, high = (shift, high) if step > 0 else (low, shift)
        shift = shift + step if low < shift + step < high else (low + high) / 2
    overlap = float(chances @ rests) + 1e-300
    return Bridge(float(shift), chances / overlap, overlap)


def _chances(odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(-odds, 700)))


def variance_of_sum(terms: np.ndarray) -> float:
    """Estimate it by batch means, for chains that are laid end to end."""
    batches = min(_BATCHES, len(terms) // 2)
    if batches < 2:
        return math.inf
    length = len(terms) // batches
    sums = terms[: batches * length].reshape(batches, length).sum(1)
    return float(max(sums.var(ddof=1) / length, 0.5 * terms.var()) * len(terms))
