"""From scores under each draw to log predictive densities, with their Monte Carlo error."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ppl.results.bridging import Bridge, variance_of_sum
from ppl.validation.scores import Scores


class Average(NamedTuple):
    elpd: np.ndarray
    lpd: np.ndarray
    """The same under the whole fit."""
    rules_out: np.ndarray
    """Whether a row is impossible under some of the refit's draws."""
    variance: float
    """Of the sum of `elpd`, from the refit's draws."""
    influence: np.ndarray
    """Of each of the whole fit's draws on that sum. All folds share those draws."""


def _densities(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest score of each row, and the densities over that of the largest."""
    peaks = scores.max(0)
    densities = scores - np.where(np.isfinite(peaks), peaks, 0)
    return peaks, np.exp(densities, out=densities)


def average(refit: Scores, fit: Scores, link: Bridge | None, times: int) -> Average:
    """Average scores over a refit, each of whose draws is there `times` over.

    With a `link` from it to the whole fit, the draws of both count, weighted as draws from their
    mixture (Geyer 1994). That has the same mean, and it reaches the values that suit a surprising
    row, where the refit seldom goes.
    """
    (peaks, own), (fit_peaks, others) = _densities(refit.each), _densities(fit.each)
    count, lpd = len(own), fit_peaks + np.log(others.mean(0))
    rules_out = np.asarray(np.isneginf(refit.each[np.isneginf(refit.together)]).any(0))
    if link is None:
        sums = own.sum(0)
        variance = variance_of_sum((own @ (1 / sums)).reshape(-1, times).sum(1))
        return Average(
            peaks + np.log(sums / count), lpd, rules_out, variance, np.zeros(len(others))
        )

    odds = np.concatenate([refit.together, fit.together])
    odds += math.log(len(others) / count) - link.log_ratio
    logs = -np.logaddexp(0, odds)
    # The weights of the fit's draws may be as tiny as their densities are large.
    scales = logs[:count].max(), logs[count:].max()
    weights = np.exp(logs - np.repeat(scales, [count, len(others)]))
    top = np.maximum(peaks + scales[0], fit_peaks + scales[1])
    shares = np.exp(peaks + scales[0] - top), np.exp(fit_peaks + scales[1] - top)
    sums = weights[:count] @ own * shares[0] + weights[count:] @ others * shares[1]
    influence = weights * np.concatenate([own @ (shares[0] / sums), others @ (shares[1] / sums)])
    influence += link.influence * (influence @ -np.expm1(logs))
    variance = variance_of_sum(influence[:count].reshape(-1, times).sum(1))
    return Average(top + np.log(sums / count), lpd, rules_out, variance, influence[count:])
