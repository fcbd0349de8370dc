"""The ratio of two densities' masses from draws of both (Meng and Wong 1996), and its error."""

from __future__ import annotations

import math

import numpy as np

_MOST_STEPS = 200
_TOLERANCE = 1e-11
_BATCHES = 32


def bridge(first: np.ndarray, second: np.ndarray) -> tuple[float, np.ndarray]:
    """Take log(second density / first density) at draws from the first, and from the second.

    Return the log of the second's mass over the first's, and for all draws in that order the log
    odds that they came from the second. The chances of that add up to its number of draws.
    """
    ratios = np.concatenate([first, second]) + math.log(len(second) / len(first))
    finite = ratios[np.isfinite(ratios)]
    low, high = finite.min() - 40, finite.max() + 40
    shift = (np.median(second) + finite.mean()) / 2
    for _ in range(_MOST_STEPS):  # Newton's method on the log of the balance, within a bracket
        odds = ratios - shift
        chances, rests = chances_of(odds), chances_of(-odds)
        taken, lost = chances[: len(first)], rests[len(first) :]
        inward, outward = taken.sum() + 1e-300, lost.sum() + 1e-300
        slope = taken @ rests[: len(first)] / inward + lost @ chances[len(first) :] / outward
        step = (math.log(inward) - math.log(outward)) / max(slope, 1e-3)
        if abs(step) < _TOLERANCE * (1 + abs(shift)):
            break
        low, high = (shift, high) if step > 0 else (low, shift)
        shift = shift + step if low < shift + step < high else (low + high) / 2
    return float(shift), odds


def chances_of(odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(-odds, 700)))


def variance_of_sum(terms: np.ndarray) -> float:
    """Estimate it by batch means, for chains that are laid end to end."""
    batches = min(_BATCHES, len(terms) // 2)
    if batches < 2:
        return math.inf
    length = len(terms) // batches
    sums = terms[: batches * length].reshape(batches, length).sum(1)
    return float(max(sums.var(ddof=1) / length, 0.5 * terms.var()) * len(terms))
