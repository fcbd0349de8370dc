"""Draws from an approximation, and what importance sampling says of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.errors import SamplingError
from ppl.results.container import uses_trees

FEWEST_PROPOSALS = 1000
"""Pareto k is judged on at least so many, however few draws are kept."""
_EVEN_WEIGHTS = math.log(1.5)
"""Of the largest ratio over the median. Below it the tail's shape says nothing of the fit."""


class Proposals(NamedTuple):
    positions: np.ndarray
    logp: np.ndarray
    """Of the posterior, up to a constant."""
    logq: np.ndarray
    """Of the approximation."""

    def take(self, rows: np.ndarray | slice) -> Proposals:
        return Proposals(*(array[rows] for array in self))

    @staticmethod
    def joined(parts: Sequence[Proposals]) -> Proposals:
        return Proposals(*map(np.concatenate, zip(*parts, strict=True)))


def no_mass() -> SamplingError:
    return SamplingError("every draw of the approximation has density 0: use `ppl.sample`")


def normal_logq(noise: np.ndarray, log_determinant: float) -> np.ndarray:
    """Return the density of draws made from rows of standard noise, given log |covariance|."""
    constant = log_determinant + noise.shape[1] * math.log(2 * math.pi)
    return -0.5 * (np.einsum("ij,ij->i", noise, noise) + constant)


def smoothed_weights(ratios: np.ndarray) -> tuple[np.ndarray, float]:
    """From log ratios to smoothed weights that sum to 1, and Pareto k (Vehtari et al. 2024)."""
    inside = np.isfinite(ratios)
    logs = ratios[inside] - ratios[inside].max()
    if len(logs) < FEWEST_PROPOSALS // 10:
        k = math.inf
    elif np.median(logs) > -_EVEN_WEIGHTS:
        k = 0.0
    else:
        with np.errstate(all="ignore"):
            logs, k = _psis(np.maximum(logs, math.log(np.finfo(float).tiny) + 1))
    weights = np.zeros(len(ratios))
    weights[inside] = np.exp(logs)
    return weights / weights.sum(), math.inf if math.isnan(k) else k


def _psis(logs: np.ndarray) -> tuple[np.ndarray, float]:
    if uses_trees():
        from arviz_stats.base import array_stats

        smoothed, k = array_stats.psislw(-logs)  # it takes log likelihoods, and negates them
    else:
        import arviz

        smoothed, k = arviz.psislw(logs)
    return smoothed if np.isfinite(smoothed).all() else logs, float(k)
