"""A bridge from a refit to the fit, where leaving out a fold moves the posterior far."""

from __future__ import annotations

import numpy as np

from ppl.results.bridging import Bridge, bridge
from ppl.sampling.replay import Stacks
from ppl.validation.folds import Fold
from ppl.validation.refits import Refits

_DRAWS_PER_COVARIANCE = 10
"""With fewer for each element of a covariance, the map would fit the draws' noise."""


def _factor(points: np.ndarray, is_dense: bool) -> np.ndarray:
    return np.linalg.cholesky(np.atleast_2d(np.cov(points.T))) if is_dense else points.std(0)


def warped_bridge(refits: Refits, fold: Fold, refit: Stacks, fit: Stacks) -> Bridge | None:
    """Move the refit's draws to the fit's mean and covariance first.

    The ratio of masses is the joint predictive density of the rows (Meng and Schilling 2002).
    """
    if refits.is_apart or (replay := refits.shared.replay).plan.stepped or not replay.size:
        return None
    if not fit.keys() >= set(replay.names):
        return None
    own, others = replay.points(refit), replay.points(fit)
    is_dense = replay.size**2 * _DRAWS_PER_COVARIANCE < 2 * min(len(own), len(others))
    try:
        first, second = _factor(own, is_dense), _factor(others, is_dense)
    except np.linalg.LinAlgError:
        return None
    centres = own.mean(0), others.mean(0)
    if is_dense:
        forward = np.linalg.solve(first.T, second.T)
        moved = (own - centres[0]) @ forward, (others - centres[1]) @ np.linalg.inv(forward)
        first, second = np.diag(first), np.diag(second)
    else:
        moved = (own - centres[0]) * (second / first), (others - centres[1]) * (first / second)

    def logp(points: np.ndarray, masks: Stacks) -> np.ndarray:
        return replay.logps(points, [masks], cores=1)[0]

    kept, whole = refits.masks(fold.is_held), refits.masks(fold.is_held & ~fold.is_scored)
    stretch = np.log(second / first).sum()
    ratios = (
        logp(centres[1] + moved[0], whole) - logp(own, kept) + stretch,
        logp(others, whole) - logp(centres[0] + moved[1], kept) + stretch,
    )
    return bridge(*ratios) if all(np.isfinite(x).any() for x in ratios) else None
