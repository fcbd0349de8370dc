"""Getting near the optimum of a mean field's bound, from far away.

With its noise held fixed the bound is a smooth function (Giordano, Ingram and Broderick 2024), on
which L-BFGS crosses long distances and narrow ridges that stochastic steps would not.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ppl.approximations.objective import walled
from samplers.variational import Ascent, Normal

_FEWEST_PAIRS, _MOST_PAIRS = 4, 32
_COST_OF_PYTHON = 4e5
"""Of an iteration, in a kernel's units. Pairs that cost less than that are nearly free."""
_ROWS_PER_PARAMETER = 30
_RESCALINGS = 40
_JOINT_LEGS, _MEAN_LEGS = (8, 16, 32), (64, 128, *[256] * 6)
"""The most iterations of each leg. The next works in the units that it has found."""
MOST_EVALUATIONS = 2 * sum(_JOINT_LEGS + _MEAN_LEGS)
_LEVEL, _SMALL_GAIN = 1e-3, 5
"""A whitened gradient that ends a leg, and a gain beyond 1 for each parameter that ends all."""
_LARGEST_FRAME = 150
_DIFFERENCE, _FLATTEST = 1e-3, 1e-14
"""The step of a finite difference in deviations, and the least ratio of two curvatures."""
_REACH = 3
"""Of the log of a scale in one leg. Far from the optimum it would collapse, at next to no cost."""
_OUT_OF_ITERATIONS = 1
_SETTLING_STEPS, _SETTLING_RATE = 60, 0.2


class Found(NamedTuple):
    normal: Normal
    couplings: np.ndarray | None
    """The curvature there, scaled to a unit diagonal, if there are few parameters."""


class _Leg(NamedTuple):
    end: Normal
    gain: float
    is_level: bool


def _fewest_pairs(ascent: Ascent) -> float:
    """Batches must show each parameter some rows, such as those of its group."""
    return _ROWS_PER_PARAMETER * ascent.dilution if ascent.row_counts.size else _FEWEST_PAIRS


class HeadStart:
    """It works with the cheapest of some mean fields. `advance` counts evaluations of the bound."""

    def __init__(
        self, ascents: Iterable[Ascent], rng: np.random.Generator, advance: Callable[[int], object]
    ) -> None:
        ascent = min(ascents, key=lambda x: x.cost * _fewest_pairs(x))
        self._ascent, self._rng, self._advance = ascent, rng, advance
        self._couplings: np.ndarray | None = None
        count = int(np.clip(_COST_OF_PYTHON // ascent.cost, _FEWEST_PAIRS, _MOST_PAIRS))
        self._noise, self._held_out = (
            ascent.padded(x / np.sqrt(np.mean(x**2, axis=0)))
            for x in rng.standard_normal((2, count, ascent.size))
        )
        self._pairs = count * math.ceil(_fewest_pairs(ascent) / count)

    def __call__(self, starts: Iterable[Normal], jitter: float) -> Found:
        """Return the highest that the starts lead to."""
        ends = []
        for start in starts:
            self._couplings = None
            ends.append(Found(self._from(start, jitter), self._couplings))
        return max(ends, key=lambda end: self._held_out_bound(end.normal))

    def _held_out_bound(self, normal: Normal) -> float:
        value = self._ascent.fixed_bound(normal, self._held_out, self._pairs)[0]
        return value if math.isfinite(value) else -math.inf

    def _from(self, normal: Normal, jitter: float) -> Normal:
        size = self._ascent.size
        normal = self._rescaled(normal, may_widen=False)
        # Mirrored draws would never leave a point of symmetry.
        normal = normal._replace(mean=normal.at(jitter * self._rng.uniform(-1, 1, size)))
        for iterations in _JOINT_LEGS:
            if (normal := self._rescaled(normal, may_widen=True)).is_endless.any():
                return normal
            normal, gain, is_level = self._climbed(normal, iterations, with_scales=True)
            if not gain:
                break
        # In a long search the scales would learn the few draws by heart.
        for iterations in _MEAN_LEGS:
            normal = self._settled(self._rescaled(normal, may_widen=True))
            normal, gain, is_level = self._climbed(normal, iterations, with_scales=False)
            if gain < size + _SMALL_GAIN and (is_level or iterations == max(_MEAN_LEGS)):
                break
        return normal

    def _bound(self, normal: Normal) -> tuple[float, np.ndarray, np.ndarray]:
        self._advance(1)
        return self._ascent.fixed_bound(normal, self._noise, self._pairs)

    def _rescaled(self, normal: Normal, may_widen: bool) -> Normal:
        """Get the scales' orders of magnitude right, on which L-BFGS would be slow."""
        for _ in range(_RESCALINGS):
            value, _, slope = self._bound(normal)
            excess = np.abs(1 - slope) if math.isfinite(value) else np.array(1e4)
            excess = np.where((excess > 10) | (may_widen & (excess < 1e-3)), excess, 1)
            if (excess == 1).all():
                break
            may_widen &= math.isfinite(value)
            normal = normal._replace(factor=normal.factor / np.clip(excess, 1e-4, 1e4) ** 0.25)
        return normal

    def _settled(self, normal: Normal) -> Normal:
        """Let fresh noise set the scales."""
        self._ascent.move_to(*normal)
        self._ascent.begin_round()
        losses = np.empty(int(_SETTLING_STEPS * self._ascent.dilution))
        for part in np.array_split(losses, math.ceil(len(losses) / self._ascent.slice_length)):
            self._ascent.climb(part, _SETTLING_RATE, len(losses) / 6)
        return self._ascent.normal

    def _frame(self, normal: Normal) -> np.ndarray | None:
        """Return directions that whiten the curvature in the mean, if there are few enough."""
        if len(normal.mean) > _LARGEST_FRAME:
            return None
        shifts = np.diag(_DIFFERENCE * normal.factor)
        means = [normal.mean, *(normal.mean + shifts)]
        pulls = np.array([self._bound(normal._replace(mean=x))[1] for x in means]) * normal.factor
        curvature = (pulls[0] - pulls[1:]) / _DIFFERENCE
        if not (np.isfinite(curvature).all() and curvature.any()):
            return None
        curvature = (curvature + curvature.T) / 2
        units = np.sqrt(np.abs(np.diag(curvature)))
        self._couplings = np.clip(np.nan_to_num(curvature / units / units[:, None]), -1, 1)
        values, vectors = np.linalg.eigh(curvature)
        return vectors / np.sqrt(np.maximum(np.abs(values), _FLATTEST * np.abs(values).max()))

    def _climbed(self, origin: Normal, iterations: int, with_scales: bool) -> _Leg:
        """Run L-BFGS in the whitened coordinates of `origin`."""
        from scipy import optimize

        size, values = self._ascent.size, []
        frame = None if with_scales else self._frame(origin)

        def moved(z: np.ndarray) -> Normal:
            if with_scales:
                stretch = np.exp(_REACH * np.tanh(z[size:] / _REACH))
                return Normal(origin.at(z[:size]), origin.factor * stretch)
            return origin._replace(mean=origin.at(z if frame is None else frame @ z))

        def objective(z: np.ndarray) -> tuple[float, np.ndarray]:
            value, pull, push = self._bound(moved(z))
            values.append(value)
            pull *= origin.factor
            if with_scales:
                return value, np.concatenate([pull, push / np.cosh(z[size:] / _REACH) ** 2])
            return value, pull if frame is None else pull @ frame

        zeros = np.zeros(size * (1 + with_scales))
        settings = {"maxiter": iterations, "maxfun": 2 * iterations, "gtol": _LEVEL, "ftol": 1e-14}
        end = optimize.minimize(
            walled(objective), zeros, jac=True, method="L-BFGS-B", options=settings
        )
        # Many parameters can fit the few draws in place of the density.
        bound = self._held_out_bound
        if not math.isfinite(values[0]) or (frame is None and bound(moved(end.x)) < bound(origin)):
            return _Leg(origin, 0, True)
        return _Leg(moved(end.x), -end.fun - values[0], end.status != _OUT_OF_ITERATIONS)
