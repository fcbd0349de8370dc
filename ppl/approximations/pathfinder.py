"""Pathfinder (Zhang, Carpenter, Gelman and Vehtari 2022): the best normal along a path uphill."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator, Sequence

import numpy as np

from ppl.approximations.objective import Objective
from ppl.approximations.proposals import Proposals, normal_logq
from ppl.errors import SamplingError

_HISTORY = 12
ELBO_DRAWS = 25
_Pair = tuple[np.ndarray, np.ndarray]


class _Normal:
    """The normal that L-BFGS implies at a point. Its covariance is diagonal plus low rank."""

    def __init__(
        self, x: np.ndarray, gradient: np.ndarray, diagonal: np.ndarray, history: Sequence[_Pair]
    ) -> None:
        self._scale = np.sqrt(diagonal)
        steps = np.array([step for step, _ in history]) / self._scale
        changes = np.array([change for _, change in history]) * self._scale
        # Outside the span of the pairs, BFGS leaves the whitened covariance at the identity.
        self._basis = np.linalg.qr(np.concatenate([steps, changes]).T)[0]
        identity = inner = np.eye(self._basis.shape[1])
        for step, change in zip(steps @ self._basis, changes @ self._basis, strict=True):
            projector = identity - np.outer(step, change) / (step @ change)
            inner = projector @ inner @ projector.T + np.outer(step, step) / (step @ change)
        factor = np.linalg.cholesky(inner)
        self._stretch = factor - identity
        self._log_determinant = np.log(diagonal).sum() + 2 * np.log(np.diag(factor)).sum()
        slope = self._scale * gradient
        newton = slope + self._basis @ ((inner - identity) @ (slope @ self._basis))
        self._mean = x + self._scale * newton

    def propose(self, objective: Objective, noise: np.ndarray) -> Proposals:
        stretched = noise + noise @ self._basis @ self._stretch.T @ self._basis.T
        positions = self._mean + self._scale * stretched
        logp = np.array([objective.logp(x) for x in positions])
        return Proposals(positions, logp, normal_logq(noise, self._log_determinant))


def _normals(path: Iterator[_Pair], first: _Pair) -> Iterator[_Normal]:
    history: collections.deque[_Pair] = collections.deque(maxlen=_HISTORY)
    last, diagonal = first, np.ones(len(first[0]))
    for x, gradient in path:
        step, change = x - last[0], last[1] - gradient
        last, bend = (x, gradient), step @ change
        if not bend > 1e-10 * np.linalg.norm(step * change):
            continue
        # Gilbert and Lemaréchal's (1989) update of the diagonal.
        a, c = change @ (diagonal * change), step @ (step / diagonal)
        updated = bend / (a / diagonal + change**2 - a * (step / diagonal) ** 2 / c)
        if np.isfinite(updated).all() and (updated > 0).all():
            diagonal = updated
        history.append((step, change))
        try:
            yield _Normal(x, gradient, diagonal, history)
        except np.linalg.LinAlgError:  # rounding, in a history of very unlike scales
            continue


def _best_normal(
    objective: Objective, start: np.ndarray, maxiter: int, rng: np.random.Generator
) -> _Normal | None:
    from scipy import optimize

    iterates: list[np.ndarray] = []
    optimize.minimize(
        objective.loss(),
        start,
        jac=True,
        method="L-BFGS-B",
        callback=iterates.append,
        options={"maxiter": maxiter, "maxcor": _HISTORY, "ftol": 1e-12, "gtol": 1e-8},
    )
    # One set of noise for all, so that their ELBOs differ by more than chance.
    noise = rng.standard_normal((ELBO_DRAWS, len(start)))

    def merit(normal: _Normal) -> tuple[int, float]:
        _, logp, logq = normal.propose(objective, noise)
        ratios = (logp - logq)[np.isfinite(logp)]
        return len(ratios), ratios.mean() if len(ratios) else -math.inf

    path = ((x, objective(x)[1]) for x in iterates)
    return max(_normals(path, (start, objective(start)[1])), key=merit, default=None)


def pathfinder(
    objective: Objective,
    starts: Sequence[np.ndarray],
    count: int,
    maxiter: int,
    rng: np.random.Generator,
) -> Proposals:
    """Pool `count` draws from each start's path."""
    parts = [
        normal.propose(objective, rng.standard_normal((count, len(start))))
        for start in starts
        if (normal := _best_normal(objective, start, maxiter, rng)) is not None
    ]
    if not parts:
        raise SamplingError(
            "Pathfinder found no place where the density curves downwards. It may be flat: use "
            "`ppl.sample`, and `ppl.explain` on its result"
        )
    return Proposals.joined(parts)
