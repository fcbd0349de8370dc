"""ADVI's schedule: rounds of steps that double in length, and the rule that ends them.

A round's answer is the average of its iterates (Polyak and Juditsky 1992). Its mean gradient times
its whole move is what the bound gained in it, if the iterates still drift. If they only wander, it
is on average twice what their average falls short of the optimum. So one figure serves for both.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from samplers.variational import Ascent, Normal

_FIRST_LENGTH, _STEPS_PER_COLUMN = 100, 4
"""Correlations take longer to settle, the more there are."""
_FIRST_RATE, _FIRST_MEMORY = 0.1, 25
_FAR = 0.05
"""A gain, for each parameter, at which a drift brings back a higher rate."""
_FEWEST_FINITE = 0.1
_SPARE_STEPS, _SPARE_COST, _SPARE_FACTOR = 1000, 1e8, 1e-2
"""While the steps are fewer or cheaper than that, they aim for this part of the tolerance."""


class _Round(NamedTuple):
    moves: list[np.ndarray]
    """Of the mean, the scales and any correlations, whitened."""
    rates: list[np.ndarray]
    """Their sums over the steps. A move over its rate is a mean gradient."""

    def gain_along(self, other: _Round) -> float:
        parts = zip(self.moves, self.rates, other.moves, strict=True)
        return sum(float(np.vdot(move / rate, along)) for move, rate, along in parts)


class Rounds:
    """Climbs from where `ascent` is. `run` may be called again, and goes on."""

    def __init__(self, ascent: Ascent, tolerance: float) -> None:
        self.ascent, self.allowed = ascent, tolerance * ascent.size
        self._average: Normal | None = None
        self.shortfall = math.inf
        """The estimate of how far its bound is below the optimum."""
        self._losses = np.empty(0)
        length = max(_FIRST_LENGTH, _STEPS_PER_COLUMN * ascent.size * ascent.full_rank)
        self._length = int(length * ascent.dilution)
        self._first_memory = _FIRST_MEMORY * ascent.dilution
        self._rate, self._memory = _FIRST_RATE, self._first_memory
        self._finite_shares = [1.0, 1.0]
        self._last: _Round | None = None
        self._start, self._first, self._end = ascent.normal, 0, 0
        """Of the round that is open: the normal and the step at its start, and its last step."""

    @property
    def normal(self) -> Normal:
        """The latest average, or while the steps go on the last iterate."""
        return self._average or self.ascent.normal

    @property
    def losses(self) -> np.ndarray:
        return self._losses[: self.ascent.steps]

    @property
    def has_converged(self) -> bool:
        return self.shortfall < self.allowed

    @property
    def is_cornered(self) -> bool:
        """Whether nearly all steps of the last two rounds met a density of 0."""
        return max(self._finite_shares[-2:]) < _FEWEST_FINITE

    def run(self, most: int, every: int, report: Callable[[int], object]) -> None:
        """Take up to `most` steps. `report` is given the count of each slice, and may raise.

        Slices end at each multiple of `every`, unless that is 0.
        """
        ascent, end, average = self.ascent, self.ascent.steps + most, self._average
        self._average = None
        try:
            while (step := ascent.steps) < end:
                if step == self._end:
                    self._open(end - step)
                count = min(end - step, self._end - step, ascent.slice_length)
                count = min(count, every - step % every) if every else count
                ascent.climb(self._losses[step : step + count], self._rate, self._memory)
                report(count)
                if ascent.steps == self._end:
                    average = self._close() or average
                    if self._is_done():
                        return
        finally:
            # A round that has barely begun has a worse average than the one before.
            is_young = average is not None and ascent.summed < self._length / 4
            self._average = average if is_young or not ascent.summed else ascent.average

    def _open(self, left: int) -> None:
        """Begin a round. One of about the length that is `left` ends with the steps."""
        length = left if 0.5 <= left / self._length < 1.5 else self._length
        self._start, self._first = self.ascent.normal, self.ascent.steps
        self._end = self._first + length
        self._losses = np.concatenate([self.losses, np.empty(length)])
        self.ascent.begin_round()

    def _is_done(self) -> bool:
        ascent = self.ascent
        is_cheap = ascent.steps < _SPARE_STEPS or ascent.steps * ascent.cost < _SPARE_COST
        is_near = self.shortfall < self.allowed * (_SPARE_FACTOR if is_cheap else 1)
        return is_near or self.is_cornered or bool(ascent.normal.is_endless.any())

    def _close(self) -> Normal | None:
        """Judge a round, set the next one's rate and length, and return its average."""
        count = self.ascent.summed
        self._finite_shares.append(count / (self._end - self._first))
        if not count:
            self.shortfall, self._last = math.inf, None
            return None
        average = self.ascent.average
        this, last = self._measure(average.factor), self._last
        gain = this.gain_along(this)
        if last is not None:
            # With few parameters, one round's gain may be small by chance.
            noise = float(self.ascent.vectors["scale_power"].sum()) / (2 * count)
            self.shortfall = max(gain, last.gain_along(last) / 2, noise) / 2
            # Iterates that wander turn back, and those that drift go on (Pflug 1983).
            onward = this.gain_along(last)
            self._memory = max(self._first_memory, count // 2)
            if onward < gain / 8:
                self._rate /= 2
            elif onward > gain / 3 and gain > _FAR * self.ascent.size:
                self._rate, self._memory = min(2 * self._rate, _FIRST_RATE), self._first_memory
        self._last, self._length = this, max(self._length, 2 * count)
        return average

    def _measure(self, factor: np.ndarray) -> _Round:
        from scipy.linalg import solve_triangular

        start, end, vectors = self._start, self.ascent.normal, self.ascent.vectors
        *rates, shear_rates = (vectors[f"{k}_rates"].copy() for k in ("mean", "scale", "shear"))
        shift, stretch = end.mean - start.mean, np.log(end.diagonal / start.diagonal)
        if not self.ascent.full_rank:
            return _Round([shift / factor, stretch], rates)
        changes = np.column_stack([shift, end.factor - start.factor])
        white = solve_triangular(factor, changes, lower=True, check_finite=False)
        moves = [white[:, 0], stretch, np.tril(white[:, 1:], -1)]
        return _Round(moves, [*rates, shear_rates[:, None]])
