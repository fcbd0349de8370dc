"""Going on from where an optimiser stopped short: in awkward units, or on a saddle."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.approximations.objective import LBFGS_OPTIONS, Objective

_MOST_CLIMBS, _MOST_SADDLES = 6, 50
_EQUILIBRATIONS, _LANCZOS_STEPS = 7, 40
_SADDLE_STEPS = 2.0 ** np.arange(-4, 12)
_ROUNDING, _LEAST_RISE = 1e-12, 1e-4


def _scales(objective: Objective, x: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Equilibrate the Hessian, so that a steep coordinate does not hide the gentle ones."""
    rng, scales = np.random.default_rng(0), moves.astype(float)
    for _ in range(_EQUILIBRATIONS):
        products = [objective.curvature(x, scales * z) for z in rng.standard_normal((2, len(x)))]
        sizes = scales * np.hypot(products[0], products[1])
        scales /= np.sqrt(np.where(sizes > 0, sizes, 1))
    return scales


def _rises(objective: Objective, before: np.ndarray, after: np.ndarray) -> bool:
    level = objective.logp(before)
    return objective.logp(after) > level + _LEAST_RISE + _ROUNDING * abs(level)


def _climb_in(objective: Objective, x: np.ndarray, scales: np.ndarray, **options: Any) -> Any:
    from scipy import optimize

    loss = objective.loss()

    def scaled(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(x + scales * z)
        return value, scales * gradient

    settings = LBFGS_OPTIONS | options
    end = optimize.minimize(scaled, 0 * x, jac=True, method="L-BFGS-B", options=settings)
    end.x, end.jac = x + scales * end.x, end.jac / scales
    del end["hess_inv"]
    return end


def in_own_units(objective: Objective, end: Any, **options: Any) -> Any:
    """Go on from SciPy's result `end` in units that suit the curvature, while that leads higher."""
    for _ in range(_MOST_CLIMBS):
        scales = _scales(objective, end.x, np.ones(len(end.x), bool))
        further = _climb_in(objective, end.x, scales, **options)
        if not _rises(objective, end.x, further.x):
            break
        end = further
    return end


def _flattest_direction(objective: Objective, x: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Use Lanczos's method, which is exact for few coordinates and finds the extremes of many."""
    scales = _scales(objective, x, moves)
    basis, images = np.empty((2, 0, len(x)))
    vector = moves * np.random.default_rng(0).standard_normal(len(x))
    for _ in range(min(moves.sum(), _LANCZOS_STEPS)):
        for _ in range(2):
            vector = vector - basis @ vector @ basis
        if not (length := np.linalg.norm(vector)) > _ROUNDING:
            break
        basis = np.vstack([basis, vector / length])
        vector = np.nan_to_num(scales * objective.curvature(x, scales * basis[-1]))
        images = np.vstack([images, vector])
    return np.asarray(scales * (np.linalg.eigh(basis @ images.T)[1][:, 0] @ basis))


def _off_saddle(objective: Objective, x: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Return the highest point on the line that curves down least, before any dip."""
    direction, level = _flattest_direction(objective, x, moves), objective.logp(x)
    best, highest = x, level
    for sign in (1, -1):
        for step in _SADDLE_STEPS:
            value = objective.logp(y := x + sign * step * direction)
            if value < level - _ROUNDING * (1 + abs(level)):
                break
            if value > highest:
                best, highest = y, value
    return best


def past_saddles(
    objective: Objective, end: Any, climb: Callable[[np.ndarray], Any], moves: np.ndarray
) -> Any:
    """Go on from SciPy's result `end` while it is no maximum in the coordinates that `moves`."""
    for _ in range(_MOST_SADDLES if moves.any() else 0):
        if not _rises(objective, end.x, higher := _off_saddle(objective, end.x, moves)):
            break
        if not _rises(objective, end.x, (further := climb(higher)).x):
            break  # the user's bounds hold it
        end = further
    return end
