"""The normal distribution that matches the posterior's mode and its curvature there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.approximations.objective import LBFGS_OPTIONS, Objective
from ppl.approximations.proposals import Proposals, normal_logq
from ppl.approximations.refinement import in_own_units, past_saddles
from ppl.errors import SamplingError

_NEWTON_STEPS = 20
_AT_THE_MODE = 1e-4
"""Of the squared distance from it, in deviations."""
_FLATTEST = 1e-11
"""Of the eigenvalues of a precision matrix with a unit diagonal."""


def laplace(
    objective: Objective,
    starts: Sequence[np.ndarray],
    count: int,
    maxiter: int,
    rng: np.random.Generator,
    spans: Mapping[str, slice],
) -> Proposals:
    """Draw around the highest of the modes that the starts lead to."""
    from scipy import linalg, optimize

    settings = LBFGS_OPTIONS | {"maxiter": maxiter, "maxfun": 20 * maxiter}

    def climb(x: np.ndarray) -> Any:
        end = optimize.minimize(objective.loss(), x, jac=True, method="L-BFGS-B", options=settings)
        return in_own_units(objective, end, **settings)

    highest = max(map(climb, starts), key=lambda end: objective.logp(end.x))
    highest = past_saddles(objective, highest, climb, np.ones(len(highest.x), bool))
    mode, factor = _polish(objective, highest.x, spans)
    noise = rng.standard_normal((count, len(mode)))
    positions = mode + linalg.solve_triangular(factor, noise.T, trans="T", lower=True).T
    logp = np.array([objective.logp(x) for x in positions])
    return Proposals(positions, logp, normal_logq(noise, -2 * np.log(np.diag(factor)).sum()))


def _polish(
    objective: Objective, x: np.ndarray, spans: Mapping[str, slice]
) -> tuple[np.ndarray, np.ndarray]:
    """Finish with Newton's method. Return the mode and the Cholesky factor of the precision."""
    from scipy import linalg

    for _ in range(_NEWTON_STEPS):
        value, gradient = objective(x)
        factor = _factorise(objective.precision(x), spans)
        step = linalg.cho_solve((factor, True), gradient)
        if gradient @ step < _AT_THE_MODE:
            return x + step, factor
        better = (y for n in range(30) if objective.logp(y := x + step / 2**n) > value)
        if (moved := next(better, None)) is None:
            break
        x = moved
    raise _no_mode(np.abs(step) * np.linalg.norm(factor, axis=1), spans, "has no smooth maximum")


def _factorise(precision: np.ndarray, spans: Mapping[str, slice]) -> np.ndarray:
    diagonal = np.diag(precision)
    if (flat := ~(np.isfinite(diagonal) & (diagonal > 0))).any():
        raise _no_mode(flat.astype(float), spans, "does not curve downwards")
    scale = np.sqrt(diagonal)
    scaled = precision / scale / scale[:, None]
    try:
        factor = np.linalg.cholesky(scaled)
        if np.diag(factor).min() ** 2 > _FLATTEST:
            return scale[:, None] * factor
    except np.linalg.LinAlgError:
        pass
    raise _no_mode(np.abs(np.linalg.eigh(scaled)[1][:, 0]), spans, "does not curve downwards")


def _no_mode(blame: np.ndarray, spans: Mapping[str, slice], fault: str) -> SamplingError:
    names = [name for name, span in spans.items() if (blame[span] > 0.3 * blame.max()).any()]
    return SamplingError(
        f"there is no Laplace approximation: where the search ended, the density {fault} along "
        f"{names}. They may not be identified, or peak at a kink or a boundary: use `ppl.sample`, "
        "and `ppl.explain` on its result"
    )
