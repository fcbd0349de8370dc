"""The Kalman filter and the state smoother, as graphs.

Covariances do not depend on the values, so series with the same matrices and gaps share them.
While the start is vague, they are P + A A', where P is what they would be from a known start, and A
is updated by Potter's method. No large variance is then subtracted from another.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.distributions.numerics.tails import LOG_SQRT_2PI
from ppl.distributions.statespace.covariances import deviations, root
from ppl.distributions.statespace.matrices import Dense, Entries, in_form, number, pattern_of
from ppl.distributions.statespace.recurrence import Matrix, Recurrence
from ppl.distributions.statespace.start import vague_steps
from ppl.distributions.statespace.system import System
from ppl.distributions.statespace.tables import Tables
from ppl_core import ops
from ppl_core.graph.extents import broadcast_shapes, is_same, is_same_shape
from ppl_core.graph.node import Extent, Node, Shape, constant

MOST_PRODUCTS, FEW_PRODUCTS = 1400, 60
"""In a step that is written out entry by entry, which runs fastest but is slow to compile: for a
sampler, and for what runs only once for each draw."""
_MOST_VAGUE_PRODUCTS = 400
_STILL = 1e-15
"""The relative change in a variance that rounding alone makes."""


class _Span(NamedTuple):
    """What so many `steps` have found for each reading, given all before it."""

    steps: Extent
    shares: Sequence[Matrix]
    """Its covariance with the state."""
    variances: Sequence[Entries]
    errors: Sequence[Entries]


class _Vague(NamedTuple):
    """A at the start and at the end, and for each reading the terms of Potter's update."""

    first: Node
    last: Dense
    loads: Sequence[Dense]
    shrinkages: Sequence[Entries]


def _cases(*tensors: tuple[Node | None, int]) -> Shape:
    """Broadcast the axes of the series, of tensors with so many others. Drop them if all are 1."""
    shape = broadcast_shapes([x.shape[:-ndim] for x, ndim in tensors if x is not None])
    return () if all(is_same(n, 1) for n in shape) else shape


def _reciprocal(x: Node) -> Node:
    """Give 0 for 0: a reading with no noise shares nothing with a state that is known."""
    return ops.where(x > 0, 1.0 / ops.where(x > 0, x, 1.0), 0.0)


def _split(records: Sequence[Matrix], kinds: int) -> list[Sequence[Matrix]]:
    count = len(records) // kinds
    return [records[k * count : (k + 1) * count] for k in range(kinds)]


class Filter:
    """With `steady_from`, after which no matrix changes, covariances stop at their limit."""

    def __init__(self, system: System, most_products: int, steady_from: int | None = None) -> None:
        self._system = s = system
        self._tables = tables = Tables(system, most_products)
        self._most_vague_products = min(most_products, _MOST_VAGUE_PRODUCTS)
        shared = [(x, 3) for x in (s.transition, s.shocks, s.design, s.noises, s.used)]
        shared.append((s.initial_cov, 2))
        self._shared = _cases(*shared)
        self._cases = _cases(*shared, (s.values, 3), (s.drift, 3), (s.initial_mean, 2))
        self._spans: list[_Span] = []
        self._known, self._vague = s.initial_cov, None

        pattern = pattern_of(s.initial_cov)
        is_vague = ~s.is_settled & (pattern.diagonal() != 0)
        factor = root(s.initial_cov, is_vague, pattern) if is_vague.any() else None
        steps = 0 if factor is None else vague_steps(s, factor)
        first = s.steps if steps is None else ops.extent(ops.minimum(steps, s.steps))
        mean, cov = tables.start(s.initial_mean), tables.start(s.initial_cov).symmetric()
        if factor is not None and steps != 0:
            is_kept = np.outer(s.is_settled, s.is_settled)
            self._known = s.initial_cov * is_kept if is_kept.any() else ops.zeros(is_kept.shape)
            cov, self._vague, shares, variances = self._run_vague(factor, first)
            mean = self._run_means(mean, shares, variances, first, 0)
        if steps is not None:
            self._run_rest(mean, cov, first, steady_from)

    def _run_vague(
        self, first: Node, count: Extent
    ) -> tuple[Matrix, _Vague, list[Matrix], Sequence[Entries]]:
        """Run P and then A. Return their sum after that, and the readings' shares and variances."""
        tables, dense = [Tables(self._system, n) for n in (self._most_vague_products, -1)]
        loop = Recurrence(ops.StoppingLoop(), self._shared, count)
        cov = loop.state(tables.start(self._known).symmetric())
        cov, shares, variances, _ = tables.next_cov(loop.at, cov, _reciprocal)
        (cov,), records = loop.run([cov], [*shares, *variances])
        known = _split(records, 2)

        loop, found = Recurrence(ops.Loop(), self._shared, count), []
        at, factor = loop.at, loop.state(dense.start(first))
        for reading, shared, least in zip(dense.readings, *known, strict=True):
            shared, least = loop.recorded(in_form(Dense, shared)), loop.recorded(least).item()
            loads = at(reading.design).T @ factor * at(reading.used).item()
            more, variance = factor @ loads.T, least + (loads @ loads.T).item()
            middle = deviations(least * variance)
            shrinkage = 1.0 / (variance + middle)
            factor -= (shared * _reciprocal(middle) + more * shrinkage) @ loads
            found.append([more, number(variance), loads, number(shrinkage)])
        records = [x for kind in zip(*found, strict=True) for x in kind]
        (last,), records = loop.run([at(dense.transition) @ factor], records)
        more, totals, *terms = _split(records, 4)

        own = functools.partial(in_form, self._tables.form)
        shares = [own(a) + own(b) for a, b in zip(known[0], more, strict=True)]
        return (
            own(cov).symmetric() + own(last @ last.T),
            _Vague(first, last, *terms),
            shares,
            totals,
        )

    def _run_rest(self, mean: Matrix, cov: Matrix, first: Extent, steady_from: int | None) -> None:
        tables, count = self._tables, ops.extent(self._system.steps - first)
        loop = Recurrence(ops.StoppingLoop(), self._shared, count, first)
        cov, shares, variances, signals = tables.next_cov(loop.at, loop.state(cov), lambda x: 1 / x)
        if steady_from is None and is_same_shape(self._shared, self._cases):
            # With nothing to share or to stop, one loop keeps less for the reverse pass.
            mean, errors = tables.next_mean(loop.at, loop.state(mean), shares, variances)
            _, records = loop.run([cov, mean], [*shares, *variances, *errors])
            self._spans.append(_Span(count, *_split(records, 3)))
            return
        stop = () if steady_from is None else self._steadiness(loop, signals, steady_from)
        _, records = loop.run([cov], [*shares, *variances], *stop)
        self._run_means(mean, records[: len(shares)], records[len(shares) :], count, first)

    def _steadiness(
        self, loop: Recurrence, signals: Sequence[Node], steady_from: int
    ) -> tuple[list[Node], Node]:
        """Stop once the readings' variances have stood still for more steps than there are states.

        Whatever still changes in the covariance is then out of the readings' sight for good.
        """
        signals = [ops.stop_gradient(ops.broadcast_to(x, self._shared)) for x in signals]
        is_still = loop.time > steady_from
        for x in signals:
            is_still &= ops.all(ops.absolute(x - loop.carry(ops.zeros(x.shape))) <= _STILL * x)
        calm = ops.where(is_still, loop.carry(constant(0)) + 1, 0)
        return [*signals, calm], calm > self._system.design.shape[-1]

    def _run_means(
        self,
        mean: Matrix,
        shares: Sequence[Matrix],
        variances: Sequence[Entries],
        count: Extent,
        first: Extent,
    ) -> Matrix:
        loop = Recurrence(ops.StoppingLoop(), self._cases, count, first)
        now = [[*map(loop.recorded, records)] for records in (shares, variances)]
        mean, errors = self._tables.next_mean(loop.at, loop.state(mean), *now)
        (mean,), errors = loop.run([mean], errors)
        self._spans.append(_Span(count, shares, variances, errors))
        return mean

    def log_densities(self) -> Node:
        """Return, along a last axis, that of each step's readings given the earlier ones."""

        def score(span: _Span, j: int) -> Node:
            tables = span.errors[j].item(), span.variances[j].item()
            error, variance = [ops.move_axis(x, 0, x.ndim - 1) for x in tables]
            term = -0.5 * (error * error / variance) - 0.5 * ops.log(variance) - LOG_SQRT_2PI
            return ops.broadcast_to(
                ops.where(variance > 0, term, -np.inf), (*self._cases, span.steps)
            )

        seen, terms = self._system.seen, []
        for j in range(len(self._tables.readings)):
            term = ops.concatenate([score(span, j) for span in self._spans], len(self._cases))
            terms.append(term if seen is None else ops.where(seen[..., j, 0], term, 0.0))
        return functools.reduce(ops.add, terms)

    def _joined(self, field: str, j: int) -> Matrix:
        """Return a table of all times, of what the spans have found for a reading."""
        records = [getattr(span, field)[j] for span in self._spans]
        cases = self._cases if field == "errors" else self._shared
        pieces = [x.tensors((s.steps, *cases)) for x, s in zip(records, self._spans, strict=True)]
        return records[0].with_tensors(map(ops.concatenate, zip(*pieces, strict=True)))

    def _pulls(self, loop: Recurrence, j: int, later: Node) -> Node:
        """Weigh what a reading tells beyond the `later` ones."""
        error, variance = [loop.at(self._joined(x, j)).item() for x in ("errors", "variances")]
        return (error * loop.at(self._tables.readings[j].seen).item() - later) / variance

    def _scores(self) -> tuple[Matrix, Matrix]:
        """Return the slope of the log density in the mean of the first state, and of each next."""
        s, tables = self._system, self._tables
        loop = Recurrence(ops.Loop(reverse=True), self._cases, s.steps)
        at, later = loop.at, loop.state(tables.form.of(ops.zeros(s.drift.shape[-2:])))
        score = at(tables.transition).T @ later
        for j, reading in reversed(list(enumerate(tables.readings))):
            shared = at(self._joined("shares", j))
            score += at(reading.design) * self._pulls(loop, j, (shared.T @ score).item())
        (first,), (others,) = loop.run([score], [later])
        return first, others

    def _vague_score(self, vague: _Vague, scores: Matrix) -> Node:
        """Return A' times the first score. As a plain product, A would magnify its rounding."""
        count = self._spans[0].steps
        loop = Recurrence(ops.Loop(reverse=True), self._cases, count)
        after = scores.map(lambda x: ops.take_at(x, ops.extent(count - 1)))
        score = loop.state(vague.last.T @ in_form(Dense, after))
        for j in reversed(range(len(vague.loads))):
            loads = loop.recorded(vague.loads[j])
            lost = loop.recorded(vague.shrinkages[j]).item() * (loads @ score).item()
            score += loads.T * (self._pulls(loop, j, constant(0.0)) - lost)
        return loop.run([score])[0][0].whole()

    def smoothed(self) -> Node:
        """Return each state's mean given all readings, by Durbin and Koopman's fast smoother."""
        s, tables, (score, scores) = self._system, self._tables, self._scores()
        first = s.initial_mean + self._known @ score.whole()
        if self._vague is not None:
            first += self._vague.first @ self._vague_score(self._vague, scores)
        loop = Recurrence(ops.Loop(), self._cases, s.steps)
        at, state = loop.at, loop.state(tables.start(first))
        pushed = at(tables.drift) + at(tables.shocks) @ at(scores)
        _, (path,) = loop.run([at(tables.transition) @ state + pushed], [state])
        return ops.move_axis(path.whole()[..., 0], 0, len(self._cases))
