"""A system's matrices as a recurrence reads them, and the filter's step on them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.distributions.statespace.matrices import Dense, Entries, number, pattern_of
from ppl.distributions.statespace.recurrence import At, Matrix
from ppl.distributions.statespace.system import System
from ppl_core import ops
from ppl_core.graph.extents import is_same
from ppl_core.graph.node import Node, constant


class Reading(NamedTuple):
    design: Matrix
    """As a column."""
    noise: Entries
    value: Entries
    seen: Entries
    used: Entries


class Tables:
    """They have time first, and are `Entries` unless a step would take over `most_products`."""

    def __init__(self, system: System, most_products: int) -> None:
        moves, design = pattern_of(system.transition), pattern_of(system.design)
        products = np.count_nonzero(moves) + np.count_nonzero(design) + design.size // 2
        self.form: Any = Entries if len(moves) * products <= most_products else Dense
        self._steps, self._has_gaps = system.steps, system.used is not None
        self.transition = self._table(system.transition, moves)
        self.drift = self._table(system.drift, pattern_of(system.drift))
        self.shocks = self._table(system.shocks, pattern_of(system.shocks))
        columns = system.noises, system.values, system.seen, system.used
        self.readings = [
            Reading(
                self._table(system.design[..., j, :, None], row[:, None]),
                *[self._numbers(x, j) for x in columns],
            )
            for j, row in enumerate(design)
        ]

    def _by_time(self, x: Node) -> Node:
        x = _for_all_series(ops.move_axis(x, x.ndim - 3, 0), 1)
        return x if is_same(x.shape[0], 1) else ops.broadcast_to(x, (self._steps, *x.shape[1:]))

    def _table(self, x: Node, pattern: np.ndarray) -> Matrix:
        return self.form.of(self._by_time(x), pattern)

    def _numbers(self, columns: Node | None, j: int) -> Entries:
        if columns is None:
            return number(constant([1.0]))
        return Entries.of(self._by_time(ops.as_float(columns)[..., j, None, :]))

    def start(self, x: Node) -> Matrix:
        """Read a matrix that has no time."""
        return self.form.of(_for_all_series(x, 0))

    def next_cov(
        self, at: At, cov: Matrix, invert: Callable[[Node], Node]
    ) -> tuple[Matrix, list[Matrix], list[Entries], list[Node]]:
        """Return too each reading's covariance with the state, and variance with and without noise.

        One that is not used shares nothing, and has a variance of 1.
        """
        shares, variances, signals = [], [], []
        for reading in self.readings:
            design, used = at(reading.design), at(reading.used).item()
            shared = (design.T @ cov).T
            signals.append((design.T @ shared).item())
            variance = signals[-1] + at(reading.noise).item()
            if self._has_gaps:
                shared, variance = shared * used, ops.where(used > 0, variance, 1.0)
            cov -= (shared * invert(variance)) @ shared.T
            shares.append(shared)
            variances.append(number(variance))
        return at(self.transition).around(cov) + at(self.shocks), shares, variances, signals

    def next_mean(
        self, at: At, mean: Matrix, shares: Sequence[Matrix], variances: Sequence[Entries]
    ) -> tuple[Matrix, list[Entries]]:
        """Return too each reading's error, beside its mean given those before it."""
        errors = []
        for reading, shared, variance in zip(self.readings, shares, variances, strict=True):
            error = at(reading.value).item() - (at(reading.design).T @ mean).item()
            mean += shared * (1.0 / variance.item()) * error
            errors.append(number(error))
        return at(self.transition) @ mean + at(self.drift), errors


def _for_all_series(x: Node, first: int) -> Node:
    """Drop the axes of the series, which begin at `first`, if nothing differs along them."""
    axes = range(first, x.ndim - 2)
    return ops.drop_axes(x, axes) if all(is_same(x.shape[k], 1) for k in axes) else x
