"""Draws where NumPy's own generators underflow or give up."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions.base import Size

SMALLEST = float(np.finfo(float).tiny)
LARGEST_COUNT = 9e18


def log_gamma_draws(rng: np.random.Generator, alpha: Any, size: Size) -> np.ndarray:
    """The logs of standard gamma draws. With a small `alpha`, the draws themselves round to 0."""
    return np.log(rng.standard_gamma(alpha + 1, size)) - rng.standard_exponential(size) / alpha


def inside_unit_interval(draws: np.ndarray) -> np.ndarray:
    """Move draws that were rounded to 0 or 1, where a density may be infinite, just inside."""
    return np.clip(draws, SMALLEST, np.nextafter(1, 0))


def _countable(x: np.ndarray) -> np.ndarray:
    if (x > LARGEST_COUNT).any():
        raise ValueError(f"a count of about {x.max():.3g} does not fit in a 64-bit integer")
    return x


def as_counts(x: np.ndarray) -> np.ndarray:
    """Round numbers from 0 up down to integers."""
    return _countable(x).astype(np.int64)


def poisson_draws(rng: np.random.Generator, mean: np.ndarray, size: Size) -> np.ndarray:
    return rng.poisson(_countable(mean), size)


def category_draws(rng: np.random.Generator, weights: np.ndarray, size: Size) -> np.ndarray:
    """Draw positions along the last axis of `weights`, which need not sum to 1."""
    totals = np.cumsum(weights, axis=-1)
    target = rng.random(size) * totals[..., -1]
    if totals.size == totals.shape[-1]:
        return np.searchsorted(totals.ravel()[:-1], target, side="right")
    draws = np.zeros(size, np.int64)
    for total in np.moveaxis(totals[..., :-1], -1, 0):
        draws += total <= target
    return draws
