"""Dividing particles into modes, and fitting a normal distribution to each."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from samplers.valleys import DEEP, FEWEST_IN_WINDOW, FEWEST_WINDOWS, deepest_valleys, quantiles

MOST_MODES = 32
MOST_DENSE_DIMENSIONS = 300
_FEWEST_TO_DIVIDE = FEWEST_IN_WINDOW * FEWEST_WINDOWS
_MOST_WINDOWS = 400
_MOST_AXES = 32
_LEADING_DIRECTIONS = 3
_OUTLYING = 6.0
"""In robust deviations. A row beyond it counts for less, so heavy tails have a covariance too."""
_ROWS_FOR_QUARTILES = 500
_ROWS_PER_DIMENSION = 3
_LEAST_EIGENVALUE = 1e-14


@dataclass(frozen=True, eq=False)
class Normal:
    """The distribution of `mean + scale * (stretch @ z)`, for a standard normal `z`."""

    mean: np.ndarray
    scale: np.ndarray
    stretch: np.ndarray | None = None
    """The symmetric root of the correlation matrix, unless that is the identity."""
    inverse_stretch: np.ndarray | None = None
    log_volume: float = 0.0

    def standardised(self, points: np.ndarray) -> np.ndarray:
        scores = (points - self.mean) / self.scale
        return scores if self.inverse_stretch is None else scores @ self.inverse_stretch

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        z = rng.standard_normal((count, len(self.mean)))
        return self.mean + self.scale * (z if self.stretch is None else z @ self.stretch)


def fit_normal(points: np.ndarray, weights: np.ndarray | None = None) -> Normal:
    weights = np.ones(len(points)) if weights is None else weights
    some = points[:: 1 + len(points) // _ROWS_FOR_QUARTILES]
    low, middle, high = quantiles(some, np.array([0.16, 0.5, 0.84]))
    unit = np.where(high > low, (high - low) / 2, 1.0)
    scores = (points - middle) / unit
    weights = weights / np.maximum(np.abs(scores).max(axis=1) / _OUTLYING, 1) ** 2
    weights = weights / weights.sum()
    shift = weights @ scores
    scores = (scores - shift) * np.sqrt(weights)[:, None]
    spread = np.sqrt(np.einsum("ij,ij->j", scores, scores))
    spread = np.where(spread > 0, spread, 1.0)
    mean, scale = middle + unit * shift, unit * spread
    log_volume, rows, size = float(np.log(scale).sum()), 1 / (weights @ weights), len(mean)
    if not 1 < size <= min(MOST_DENSE_DIMENSIONS, rows / _ROWS_PER_DIMENSION):
        return Normal(mean, scale, log_volume=log_volume)

    values, vectors = np.linalg.eigh(scores.T @ scores / np.outer(spread, spread))
    roots = np.sqrt(np.maximum(values, _LEAST_EIGENVALUE))
    # Chance alone spreads them by about the root of size / rows (Marchenko and Pastur).
    if np.abs(roots - 1).max() < 1.3 * np.sqrt(size / rows):
        return Normal(mean, scale, log_volume=log_volume)
    stretch, inverse = (vectors * roots) @ vectors.T, (vectors / roots) @ vectors.T
    return Normal(mean, scale, stretch, inverse, log_volume + float(np.log(roots).sum()))


def _views(points: np.ndarray) -> np.ndarray:
    """Project on the directions likeliest to show modes: a row for each."""
    normal = fit_normal(points)
    scores = np.ascontiguousarray(((points - normal.mean) / normal.scale).T)
    size = len(scores)
    if size == 1:
        return scores
    white = scores if normal.inverse_stretch is None else normal.inverse_stretch @ scores
    radii = np.einsum("ij,ij->j", white, white)
    radii = np.minimum(radii, np.quantile(radii, 0.999))
    # Unequal modes make their direction skew, and equal ones make it flat.
    views = [(white @ radii) @ white]
    if size <= MOST_DENSE_DIMENSIONS:
        views += [*np.linalg.eigh((white * radii) @ white.T)[1][:, [0, -1]].T @ white]
    leading = scores[:_LEADING_DIRECTIONS]
    for _ in range(4):
        leading = np.linalg.qr(scores @ leading.T)[0].T @ scores
    if size > _MOST_AXES:
        squares = scores * scores
        excess = (squares * squares).mean(axis=1) - (squares * scores).mean(axis=1) ** 2
        scores = scores[np.argsort(excess, kind="stable")[:_MOST_AXES]]
    return np.vstack([scores, leading, *views])


def _side_of_valley(views: np.ndarray) -> np.ndarray | None:
    depth, place = deepest_valleys(views.T, _MOST_WINDOWS)
    best = depth.argmax()
    if not depth[best] > DEEP:
        return None
    # Cut at the widest gap nearby, since one stray point would widen the other mode's fit.
    ordered = np.sort(views[best])
    near = ordered[np.searchsorted(ordered, place[best]) - FEWEST_IN_WINDOW :][
        : 2 * FEWEST_IN_WINDOW
    ]
    return np.asarray(views[best] <= near[np.diff(near).argmax()])


def are_apart(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether a valley lies between two sets of points, along Fisher's discriminant."""
    centres = first.mean(axis=0), second.mean(axis=0)
    within = fit_normal(np.vstack([first - centres[0], second - centres[1]]))
    ends = within.standardised(np.array(centres))
    view = within.standardised(np.vstack([first, second])) @ (ends[1] - ends[0])
    return _side_of_valley(view[None]) is not None


def find_modes(points: np.ndarray) -> list[np.ndarray]:
    """Return the rows of each mode. Copies are left out, since they would look like peaks."""
    distinct = np.unique(points.sum(axis=1), return_index=True)[1]
    pending = [np.sort(distinct)]
    parts: list[np.ndarray] = []
    while pending:
        rows = pending.pop(0)
        has_room = len(pending) + len(parts) + 2 <= MOST_MODES and len(rows) >= _FEWEST_TO_DIVIDE
        if has_room and (side := _side_of_valley(_views(points[rows]))) is not None:
            pending += [rows[side], rows[~side]]
        else:
            parts.append(rows)
    return _mended(points, parts) if parts[2:] else parts


def _mended(points: np.ndarray, parts: list[np.ndarray]) -> list[np.ndarray]:
    """Join the parts of a mode that a cut between two others went through."""
    normals, owners = [fit_normal(points[rows]) for rows in parts], np.arange(len(parts))
    for i, j in itertools.combinations(range(len(parts)), 2):
        gaps = [normals[a].standardised(normals[b].mean) for a, b in ((i, j), (j, i))]
        is_near = min(map(np.linalg.norm, gaps)) < _OUTLYING
        if is_near and not are_apart(points[parts[i]], points[parts[j]]):
            owners[owners == owners[j]] = owners[i]
    return [
        np.concatenate([parts[k] for k in np.flatnonzero(owners == owner)])
        for owner in np.unique(owners)
    ]
