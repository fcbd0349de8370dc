"""Normal distributions that are fitted to draws, for the other end of the bridge."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

MOST_DENSE = 2000
"""Larger models get a diagonal covariance."""
_SHRINKAGE = 0.3
_HELD_BACK = 4
"""One draw in so many judges the candidates."""


class Normal(NamedTuple):
    centre: np.ndarray
    factor: np.ndarray
    """The Cholesky factor of the covariance, or its diagonal if that is all of it."""

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        noise = rng.standard_normal((count, len(self.centre)))
        return self.centre + (
            noise * self.factor if self.factor.ndim == 1 else noise @ self.factor.T
        )

    def logp(self, points: np.ndarray) -> np.ndarray:
        if self.factor.ndim == 1:
            noise, scales = (points - self.centre) / self.factor, self.factor
        else:
            noise = scipy.linalg.solve_triangular(
                self.factor, (points - self.centre).T, lower=True
            ).T
            scales = np.diag(self.factor)
        constant = np.log(scales).sum() + 0.5 * len(scales) * math.log(math.tau)
        return -0.5 * np.einsum("ij,ij->i", noise, noise) - constant


def _matching_gradients(points: np.ndarray, gradients: np.ndarray, is_dense: bool) -> Normal:
    """Minimise the Fisher divergence, which finds a normal posterior with no sampling error."""
    centre, slope = points.mean(0), gradients.mean(0)
    if not is_dense:
        variances = points.std(0) / gradients.std(0)
        return Normal(centre + variances * slope, np.sqrt(variances))
    spread = np.linalg.cholesky(np.atleast_2d(np.cov(points.T)))
    values, vectors = np.linalg.eigh(np.atleast_2d(np.cov((gradients @ spread).T)))
    root = spread @ vectors * values**-0.25
    return Normal(centre + root @ (slope @ root), np.linalg.cholesky(root @ root.T))


def _matching_moments(points: np.ndarray, shrinkage: float) -> Normal:
    scales = points.std(0, ddof=1)
    if shrinkage == 1:
        return Normal(points.mean(0), scales)
    correlations = np.atleast_2d(np.corrcoef(points.T)) * (1 - shrinkage)
    np.fill_diagonal(correlations, 1)
    return Normal(points.mean(0), scales[:, None] * np.linalg.cholesky(correlations))


def fitted_normal(points: np.ndarray, logps: np.ndarray, gradients: np.ndarray | None) -> Normal:
    """Choose the normal whose log density differs most evenly from `logps`, at other draws."""
    cut = len(points) - len(points) // _HELD_BACK
    may_be_dense = points.shape[1] <= min(MOST_DENSE, cut - 2)
    recipes: list[Callable[[slice], Normal]] = [lambda rows: _matching_moments(points[rows], 1)]
    if may_be_dense:
        recipes.append(lambda rows: _matching_moments(points[rows], 0))
        recipes.append(lambda rows: _matching_moments(points[rows], _SHRINKAGE))
    if gradients is not None:
        recipes.append(lambda rows: _matching_gradients(points[rows], gradients[rows], False))
        if may_be_dense:
            recipes.append(lambda rows: _matching_gradients(points[rows], gradients[rows], True))

    def misfit(recipe: Callable[[slice], Normal]) -> float:
        try:
            spread = np.std(logps[cut:] - recipe(slice(cut)).logp(points[cut:]))
        except ValueError:  # a matrix is singular, or not finite
            return math.inf
        return spread if np.isfinite(spread) else math.inf

    with np.errstate(all="ignore"):
        return min(recipes, key=misfit)(slice(None))
