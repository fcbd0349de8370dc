"""The Kalman filter and the state smoother, as graphs.

Covariances do not depend on the values, so they have a recurrence of their own, which series with
the same matrices and gaps share. While the start is vague, they are P + A A', where P is what they
would be from a known start, and A is updated by Potter's method. No large variance is then
subtracted from another.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.distributions.numerics.tails import LOG_SQRT_2PI
from ppl.distributions.statespace.covariances import deviations, root
from ppl.distributions.statespace.matrices import Dense, Entries, in_form, pattern_of
from ppl.distributions.statespace.start import vague_steps
from ppl.distributions.statespace.system import System
from ppl_core import ops
from ppl_core.graph.extents import broadcast_shapes, is_same
from ppl_core.graph.node import Extent, Node, Shape, constant

Matrix = Any
"""`Entries` or `Dense`, but the same for all that meet in a step."""
At = Callable[[Matrix], Matrix]
"""From a table to its matrix for the present step."""

_MOST_PRODUCTS, _MOST_VAGUE_PRODUCTS = 1400, 400
"""In a step that is written out entry by entry, which is slow to compile. Vague steps are few."""
_STILL = 1e-15
"""The relative change in a variance that rounding alone makes."""


class _Recurrence:
    """A loop over `count` times from `first`, whose states and records are matrices."""

    def __init__(self, loop: ops.Loop, cases: Shape, count: Extent, first: Extent = 0) -> None:
        self.loop, self._cases, self._count, self._first = loop, cases, count, first
        self._initials: list[Node] = []
        loop.is_finite = True

    def carry(self, initial: Node) -> Node:
        self._initials.append(initial)
        return self.loop.carry(len(self._initials) - 1, initial)

    def state(self, initial: Matrix) -> Matrix:
        return initial.with_tensors(map(self.carry, initial.tensors(self._cases)))

    def _row(self, table: Node) -> Node:
        if is_same(table.shape[0], 1):
            return ops.take_at(table, 0)
        return ops.gather(ops.slice_axis(table, 0, self._first, self._count), [self.loop.step()])

    def at(self, table: Matrix) -> Matrix:
        return table.map(self._row)

    def run(
        self,
        state: Matrix,
        records: Sequence[Matrix] = (),
        others: Sequence[Node] = (),
        until: Node | None = None,
    ) -> tuple[Matrix, list[Matrix]]:
        """Take the next `state`, and the next values of the `others` that were carried after it.

        Return the last state, and the records of all steps.
        """
        loop, count = self.loop, self._count
        updates = [*state.tensors(self._cases), *others]
        recorded = [x for matrix in records for x in matrix.tensors()]
        initials = self._initials + [ops.zeros(x.shape) for x in recorded]
        if isinstance(loop, ops.StoppingLoop):
            finals, histories, _ = loop.run_until(until, count, initials, updates + recorded)
        else:
            histories = loop.run(count, initials, updates + recorded)
            finals = [ops.take_at(x, 0 if loop.reverse else count) for x in histories]
        rows = (
            ops.slice_axis(x, 0, int(not loop.reverse), count) for x in histories[len(updates) :]
        )
        return state.with_tensors(iter(finals)), [x.with_tensors(rows) for x in records]


def _number(x: Node) -> Entries:
    return Entries([[x]])


class _Reading(NamedTuple):
    design: Matrix
    noise: Entries
    used: Entries | None


class _Tables:
    """A system's matrices in one form, with time first."""

    def __init__(self, system: System, most_products: int) -> None:
        moves, design = pattern_of(system.transition), pattern_of(system.design)
        products = np.count_nonzero(moves) + np.count_nonzero(design) + design.size // 2
        self.form: Any = Entries if len(moves) * products <= most_products else Dense
        self._steps = system.steps
        self.transition = self.of(system.transition, moves)
        self.drift, self.shocks = [self.of(x, pattern_of(x)) for x in (system.drift, system.shocks)]
        self.readings = [
            _Reading(
                self.of(system.design[..., j, :, None], row[:, None]),
                self.numbers(system.noises, j),
                None if system.used is None else self.numbers(system.used, j),
            )
            for j, row in enumerate(design)
        ]

    def _by_time(self, x: Node) -> Node:
        x = ops.move_axis(x, x.ndim - 3, 0)
        if all(is_same(n, 1) for n in x.shape[1:-2]):
            x = ops.drop_axes(x, range(1, x.ndim - 2))
        return x if is_same(x.shape[0], 1) else ops.broadcast_to(x, (self._steps, *x.shape[1:]))

    def of(self, x: Node, pattern: np.ndarray | None = None) -> Matrix:
        return self.form.of(self._by_time(x), pattern)

    def start(self, x: Node) -> Matrix:
        """Read a matrix that has no time."""
        return self.form.of(x if _cases((x, 2)) else ops.drop_axes(x, range(x.ndim - 2)))

    def numbers(self, columns: Node, j: int) -> Entries:
        return Entries.of(self._by_time(ops.as_float(columns)[..., j, None, :]))

    def step(
        self, at: At, cov: Matrix, invert: Callable[[Node], Node]
    ) -> tuple[Matrix, list[Matrix], list[Node]]:
        """Return the next covariance, the records, and the variances without the noise."""
        records, signals = [], []
        for reading in self.readings:
            design, use = at(reading.design), _use(at, reading)
            shared = (design.T @ cov).T
            signals.append((design.T @ shared).item())
            variance = signals[-1] + at(reading.noise).item()
            if reading.used is not None:
                shared, variance = shared * use, ops.where(use > 0, variance, 1.0)
            cov -= (shared * invert(variance)) @ shared.T
            records += [shared, _number(variance)]
        return at(self.transition).around(cov) + at(self.shocks), records, signals


def _cases(*tensors: tuple[Node | None, int]) -> Shape:
    """Broadcast the axes of the series, of tensors with so many others. Drop them if all are 1."""
    shape = broadcast_shapes([x.shape[:-ndim] for x, ndim in tensors if x is not None])
    return () if all(is_same(n, 1) for n in shape) else shape


class Filter:
    """With `steady_from`, after which no matrix changes, covariances stop at their limit."""

    def __init__(self, system: System, steady_from: int | None = None) -> None:
        self._system = s = system
        self._tables = _Tables(system, _MOST_PRODUCTS)
        by_time = [(x, 3) for x in (s.transition, s.shocks, s.design, s.noises, s.used)]
        self._shared = _cases(*by_time, (s.initial_cov, 2))
        own = (s.values, 3), (s.drift, 3), (s.initial_mean, 2)
        self._cases = _cases(*by_time, (s.initial_cov, 2), *own)

        pattern = pattern_of(s.initial_cov)
        is_vague = ~s.is_settled & (pattern.diagonal() != 0)
        factor = root(s.initial_cov, is_vague, pattern) if is_vague.any() else None
        steps = 0 if factor is None else vague_steps(s, factor)
        self._vague_steps = s.steps if steps is None else ops.extent(ops.minimum(steps, s.steps))
        self._known, self._factor, spans = s.initial_cov, None, []
        if factor is None or steps == 0:
            cov = self._tables.start(self._known).symmetric()
        else:
            is_kept = np.outer(s.is_settled, s.is_settled)
            self._known = self._known * is_kept if is_kept.any() else ops.zeros(is_kept.shape)
            self._factor, (cov, records) = factor, self._run_vague(factor)
            spans.append((self._vague_steps, records))
        if steps is not None:
            count = ops.extent(s.steps - self._vague_steps)
            spans.append((count, self._run_rest(cov, count, steady_from)))
        joined = []
        for k, last in enumerate(spans[-1][1]):
            pieces = [records[k].tensors((n, *self._shared)) for n, records in spans]
            joined.append(last.with_tensors(map(ops.concatenate, zip(*pieces, strict=True))))
        self._shares, self._variances = joined[::2], joined[1::2]
        """For each reading, its covariance with the state and its variance, given earlier ones."""

    def _run_vague(self, first: Node) -> tuple[Matrix, list[Matrix]]:
        """Return the covariance after the vague steps, and their records."""
        tables, dense = [_Tables(self._system, n) for n in (_MOST_VAGUE_PRODUCTS, -1)]
        count, form = self._vague_steps, self._tables.form
        loop = _Recurrence(ops.StoppingLoop(), self._shared, count)
        cov = loop.state(tables.start(self._known).symmetric())
        cov, parts = loop.run(*tables.step(loop.at, cov, _reciprocal)[:2])

        loop, records = _Recurrence(ops.Loop(), self._shared, count), []
        at, factor = loop.at, loop.state(dense.start(first))
        for reading, shared, least in zip(dense.readings, parts[::2], parts[1::2], strict=True):
            loads = at(reading.design).T @ factor * _use(at, reading)
            more, variance = factor @ loads.T, at(least).item() + (loads @ loads.T).item()
            middle = deviations(at(least).item() * variance)
            shrinkage, own = 1.0 / (variance + middle), at(in_form(Dense, shared))
            factor -= (own * _reciprocal(middle) + more * shrinkage) @ loads
            records += [more, _number(variance), _number(shrinkage), loads]
        self._last_factor, records = loop.run(at(dense.transition) @ factor, records)
        self._shrinkages, self._loads = records[2::4], records[3::4]
        for j, more in enumerate(records[::4]):
            parts[2 * j] = in_form(form, parts[2 * j]) + in_form(form, more)
        parts[1::2] = records[1::4]
        vague = in_form(form, self._last_factor @ self._last_factor.T)
        return in_form(form, cov).symmetric() + vague, parts

    def _run_rest(self, cov: Matrix, count: Extent, steady_from: int | None) -> list[Matrix]:
        """Stop once the readings' variances have stood still for more steps than there are states.

        Whatever still changes in the covariance is then out of the readings' sight for good.
        """
        loop = _Recurrence(ops.StoppingLoop(), self._shared, count, self._vague_steps)
        cov, records, signals = self._tables.step(loop.at, loop.state(cov), lambda x: 1.0 / x)
        if steady_from is None:
            return loop.run(cov, records)[1]
        signals = [ops.stop_gradient(ops.broadcast_to(x, self._shared)) for x in signals]
        is_still = loop.loop.step() + self._vague_steps > steady_from
        for x in signals:
            is_still &= ops.all(ops.absolute(x - loop.carry(ops.zeros(x.shape))) <= _STILL * x)
        calm = ops.where(is_still, loop.carry(constant(0)) + 1, 0)
        return loop.run(cov, records, [*signals, calm], calm > self._system.design.shape[-1])[1]

    def _weight(self, at: At, j: int) -> Node:
        return _use(at, self._tables.readings[j]) / at(self._variances[j]).item()

    @functools.cached_property
    def _errors(self) -> list[Entries]:
        """Of each reading, beside its mean given those before it."""
        s, tables, errors = self._system, self._tables, []
        loop = _Recurrence(ops.Loop(), self._cases, s.steps)
        at, mean = loop.at, loop.state(tables.start(s.initial_mean))
        for j, reading in enumerate(tables.readings):
            error = at(tables.numbers(s.values, j)).item() - (at(reading.design).T @ mean).item()
            mean += at(self._shares[j]) * (error * self._weight(at, j))
            errors.append(_number(error))
        return loop.run(at(tables.transition) @ mean + at(tables.drift), errors)[1]

    def log_densities(self) -> Node:
        """Return, along a last axis, that of each step's readings given the earlier ones."""
        seen, terms = self._system.seen, []
        for j, tables in enumerate(zip(self._errors, self._variances, strict=True)):
            error, variance = [ops.move_axis(x.item(), 0, x.item().ndim - 1) for x in tables]
            term = -0.5 * (error * error / variance) - 0.5 * ops.log(variance) - LOG_SQRT_2PI
            term = ops.where(variance > 0, term, -np.inf)
            terms.append(term if seen is None else ops.where(seen[..., j, 0], term, 0.0))
        return functools.reduce(ops.add, terms)

    def _seen_error(self, at: At, j: int) -> Node:
        error, seen = at(self._errors[j]).item(), self._system.seen
        return error if seen is None else error * at(self._tables.numbers(seen, j)).item()

    def _scores(self) -> tuple[Matrix, Matrix]:
        """Return the slope of the log density in the mean of the first state, and of each next."""
        s, tables = self._system, self._tables
        loop = _Recurrence(ops.Loop(reverse=True), self._cases, s.steps)
        at, later = loop.at, loop.state(tables.form.of(ops.zeros(s.drift.shape[-2:])))
        score = at(tables.transition).T @ later
        for j, reading in reversed(list(enumerate(tables.readings))):
            rest = self._seen_error(at, j) - (at(self._shares[j]).T @ score).item()
            score += at(reading.design) * (rest * self._weight(at, j))
        first, (others,) = loop.run(score, [later])
        return first, others

    def _vague_score(self, scores: Matrix) -> Node:
        """Return A' times the first score. As a plain product, A would magnify its rounding."""
        loop = _Recurrence(ops.Loop(reverse=True), self._cases, self._vague_steps)
        last = scores.map(lambda x: ops.take_at(x, ops.extent(self._vague_steps - 1)))
        at, score = loop.at, loop.state(self._last_factor.T @ in_form(Dense, last))
        for j in reversed(range(len(self._loads))):
            loads = at(self._loads[j])
            lost = at(self._shrinkages[j]).item() * (loads @ score).item()
            score += loads.T * (self._seen_error(at, j) * self._weight(at, j) - lost)
        return loop.run(score)[0].whole()

    def smoothed(self) -> Node:
        """Return each state's mean given all readings, by Durbin and Koopman's fast smoother."""
        s, tables, (score, scores) = self._system, self._tables, self._scores()
        first = s.initial_mean + self._known @ score.whole()
        if self._factor is not None:
            first += self._factor @ self._vague_score(scores)
        loop = _Recurrence(ops.Loop(), self._cases, s.steps)
        at, state = loop.at, loop.state(tables.start(first))
        pushed = at(tables.drift) + at(tables.shocks) @ at(scores)
        path = loop.run(at(tables.transition) @ state + pushed, [state])[1][0].whole()[..., 0]
        return ops.move_axis(path, 0, path.ndim - 2)


def _use(at: At, reading: _Reading) -> Node:
    return constant(1.0) if reading.used is None else at(reading.used).item()


def _reciprocal(x: Node) -> Node:
    """Give 0 for 0: a reading with no noise shares nothing with a state that is known."""
    return ops.where(x > 0, 1.0 / ops.where(x > 0, x, 1.0), 0.0)
