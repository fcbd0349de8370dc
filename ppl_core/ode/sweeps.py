"""The programs for one system: forward through its pieces, and back again for the adjoint."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ppl_core.graph.node import INT, Node
from ppl_core.graph.walk import substitute, toposort
from ppl_core.loops.cases import Array, Cases, Lanes, Table, Variable
from ppl_core.loops.subroutines import code_size
from ppl_core.ode import adjoint
from ppl_core.ode.equations import (
    BAD_TIMES,
    TIME,
    TOO_MANY_STEPS,
    Directions,
    Equations,
    Operands,
    parameter,
    place_of,
    symbol,
)
from ppl_core.ode.integrator import Integrator, Tolerances, Watcher
from ppl_core.ode.steps import Step, System

MOST_UNROLLED_STATES, MOST_UNROLLED_CODE = 16, 200
FIRST_STEP = 1e-3
"""As a share of the whole span. A few steps correct it either way."""
ADJOINT_ATOL = 1e-4
"""As a share of `rtol`, for cotangents of which the largest is 1."""
ADJOINT_STEPS = 20
"""For each forward step that is allowed: every cotangent starts a new transient."""

_ORIGIN = symbol("origin", 0)


def is_small(rates: Sequence[Node]) -> bool:
    """Whether its explicit steps are worth writing out whole, to work in registers."""
    return len(rates) <= MOST_UNROLLED_STATES and code_size(toposort(rates)) <= MOST_UNROLLED_CODE


def _enter_piece(system: System, given: Operands[Table], piece: Lanes) -> Lanes:
    """Give each lane its parameters in a piece, and return that piece's start."""
    cases, start = system.cases, given.starts[piece]
    origin = system.arrays[place_of(_ORIGIN)[0]] = cases.in_memory(1)
    origin[0] = system.held[_ORIGIN] = start
    for number, block in enumerate(given.blocks):
        array = system.arrays[place_of(parameter(number, 0))[0]] = cases.in_memory(block.shape[-1])
        for column in cases.each(block.shape[-1]):
            array[column] = value = block[(piece, column)[-len(block.shape) :]].as_float()
            if isinstance(column, int):
                system.held[parameter(number, column)] = value
    return start


class _Forward(Watcher):
    """Goes through the pieces. Time is counted from the start of each."""

    def __init__(self, equations: Equations, cases: Cases, given: Operands[Table]) -> None:
        self.equations, self.cases, self.given = equations, cases, given
        self.pieces, self.count = given.ends.extent(0), given.times.extent(0)
        self.size, self.row = equations.size, cases.variable(0, INT)
        self.span = given.ends[self.pieces - 1] - given.starts[0]

    def run(self) -> Variable:
        """Return the status."""
        cases, given, equations = self.cases, self.given, self.equations
        cases.unrolls = is_small(equations.rates)
        system = System(cases, substitute(equations.rates, {TIME: _ORIGIN + TIME}))
        tolerances = Tolerances(given.rtol.__getitem__, given.atol.__getitem__)
        first, longest = self.span * FIRST_STEP, given.longest_step[0]
        integrator = Integrator(system, tolerances, equations.options, first, longest)
        y, entered = integrator.y, cases.temporary(self.size)
        for i in cases.each(self.size):
            y[i] = given.initial[i]
        self._due = cases.variable(given.times[0])
        with cases.loop(self.pieces) as piece:
            self._start, self._end = _enter_piece(system, given, piece), given.ends[piece]
            is_in_order = (self._start <= self._end) & (self._start <= self._due.get())
            integrator.status.set(BAD_TIMES, integrator.is_well & ~is_in_order)
            self.begin_piece(piece, y)
            system.evaluate(equations.enter, self._start, y, entered)
            for i in cases.each(self.size):
                y[i] = entered[i]
            integrator.advance(self._end - self._start, cases.true, self)
            self.end_piece(piece, y)
        return integrator.status

    def next_time(self) -> Lanes:
        due = self._due.get()
        return (due <= self._end).where(due - self._start, math.inf)

    def take(self, step: Step, end: Lanes, accepted: Lanes) -> None:
        with self.cases.loop(self.count):
            time, row = self.next_time(), self.row.get()
            is_due = accepted & (time <= end)
            self.cases.stop_unless(is_due)
            self.pass_time(step, time, row, is_due)
            later = self.given.times[(row + 1).at_most(self.count - 1)]
            self._due.set((row + 1 < self.count).where(later, math.inf), is_due)
            self.row.set(row + 1, is_due)

    def begin_piece(self, piece: Lanes, y: Array) -> None:
        pass

    def pass_time(self, step: Step, time: Lanes, row: Lanes, lanes: Lanes) -> None:
        pass

    def end_piece(self, piece: Lanes, y: Array) -> None:
        pass


def _spoil(cases: Cases, result: Table, failed: Lanes) -> None:
    with cases.loop(result.extent(0)) as row:
        cases.stop_unless(failed)
        with cases.loop(result.extent(1)) as column:
            result.store((row, column), cases.number(math.nan), failed)


class _Solution(_Forward):
    result: Table

    def pass_time(self, step: Step, time: Lanes, row: Lanes, lanes: Lanes) -> None:
        passed = time - step.t
        state, is_inside = step.between(passed / step.length), passed < step.length
        for i in self.cases.each(self.size):
            self.result.store((i, row), is_inside.where(state(i), step.new[i]), lanes)

    def end_piece(self, piece: Lanes, y: Array) -> None:
        for i in self.cases.each(self.size):
            self.result.store((i, self.count + piece), y[i])


def write_solution(
    equations: Equations, cases: Cases, result: Table, operands: Sequence[Table]
) -> None:
    sweep = _Solution(equations, cases, Operands(operands))
    sweep.result = result
    status = sweep.run().get()
    _spoil(cases, result, status > 0)
    with cases.loop(sweep.size) as i:
        result.store((i, sweep.count + sweep.pieces), status)


class _Recording(_Forward):
    """Keeps each step's ends and polynomials, and the state with which each piece is reached."""

    def __init__(self, equations: Equations, cases: Cases, given: Operands[Table]) -> None:
        super().__init__(equations, cases, given)
        room = equations.options.max_steps + given.ends.shape[0]
        self.tape = cases.tape(room, 2 + adjoint.COEFFICIENTS * self.size)
        self.arrivals = cases.tape(given.ends.shape[0], self.size)
        self.kept = cases.variable(0, INT)

    def begin_piece(self, piece: Lanes, y: Array) -> None:
        for i in self.cases.each(self.size):
            self.arrivals.store((piece, i), y[i])

    def take(self, step: Step, end: Lanes, accepted: Lanes) -> None:
        row, is_kept = self.kept.get(), accepted & (step.length > 0)
        self.tape.store((row, 0), step.t, is_kept)
        self.tape.store((row, 1), 1.0 / step.length, is_kept)
        for i in self.cases.each(self.size):
            for power, value in enumerate(step.polynomial(i)):
                self.tape.store((row, i * adjoint.COEFFICIENTS + (2 + power)), value, is_kept)
        self.kept.set(row + 1, is_kept)
        super().take(step, end, accepted)


class _Backward:
    """Takes the adjoint back through the recorded steps, and adds each cotangent at its time."""

    def __init__(self, forward: _Recording, status: Lanes, directions: Directions) -> None:
        cases, equations, given = forward.cases, forward.equations, forward.given
        self.forward, self.cases, self.size = forward, cases, forward.size
        self.equations = adjoint.equations_of(equations, directions, _ORIGIN)
        cases.unrolls = is_small(self.equations.rates)
        self.system = System(cases, self.equations.rates)
        rtol = given.rtol[0]
        tolerances = Tolerances(lambda _: rtol, lambda _: rtol * ADJOINT_ATOL)
        steps = ADJOINT_STEPS * equations.options.max_steps
        options = equations.options._replace(max_steps=steps, own_states=0, scales_atol=False)
        self.integrator = Integrator(self.system, tolerances, options, forward.span, forward.span)
        self.integrator.status.set(status)
        self._limit = cases.size(steps, self)
        self._segment = self.system.arrays[("segment",)] = cases.in_memory(forward.tape.shape[1])
        self._position = self.system.arrays[("position",)] = cases.in_memory(1)

    def run(self, cotangents: Table, result: Table) -> None:
        cases, forward, y = self.cases, self.forward, self.integrator.y
        pulled = cases.temporary(len(self.equations.leave))
        for i in cases.each(self.size):
            y[i] = cases.number(0)
        with cases.loop(forward.pieces, down=True) as piece:
            start = _enter_piece(self.system, forward.given, piece)
            for i in cases.each(self.size):
                y[i] = y[i] + cotangents[i, forward.count + piece]
            for i in cases.each(self.system.size, self.size):
                y[i] = cases.number(0)
            self._cross(piece, start, cotangents)
            for i in cases.each(self.size):
                self._segment[i] = forward.arrivals[piece, i]
            self.system.evaluate(self.equations.leave, start, y, pulled)
            for i in cases.each(len(self.equations.leave)):
                result.store((piece, i), pulled[i])
            for i in cases.each(self.size):
                y[i] = pulled[i]
        _spoil(cases, result, ~self.integrator.is_well)

    def _cross(self, piece: Lanes, start: Lanes, cotangents: Table) -> None:
        """Go from a piece's end to its start, with a stop at each step's start and each time."""
        cases, forward, integrator = self.cases, self.forward, self.integrator
        position, y = cases.variable(forward.given.ends[piece] - start), integrator.y
        with cases.loop(self._limit):
            now, row = position.get(), (forward.row.get() - 1).at_least(0)
            time = forward.given.times[row]
            is_here = (forward.row.get() > 0) & ((time > start) | (piece <= 0))
            due = is_here.where(time - start, -1)
            is_due = integrator.is_well & (due >= now)
            is_moving = integrator.is_well & ~is_due & (now > 0)
            cases.stop_unless(is_due | is_moving)
            for i in cases.each(self.size):
                y[i] = y[i] + is_due.where(cotangents[i, row], 0)
            forward.row.set(row, is_due)

            kept = (forward.kept.get() - 1).at_least(0)
            with cases.loop(forward.tape.extent(1)) as i:
                self._segment[i] = forward.tape[kept, i]
            stop = self._segment[0].at_least(due)
            self._position[0] = now
            integrator.advance(now - stop, is_moving, Watcher())
            position.set(stop, is_moving)
            forward.kept.set(kept, is_moving & (stop <= self._segment[0]))
        integrator.status.set(TOO_MANY_STEPS, integrator.is_well & (position.get() > 0))


def write_adjoint(
    equations: Equations,
    directions: Directions,
    cases: Cases,
    result: Table,
    operands: Sequence[Table],
) -> None:
    """The first operand has the cotangents of a solution. The result is by piece and direction."""
    forward = _Recording(equations, cases, Operands(operands[1:]))
    _Backward(forward, forward.run().get(), directions).run(operands[0], result)
