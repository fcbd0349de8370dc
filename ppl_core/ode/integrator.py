"""Choosing each lane's steps and method, and giving up in time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from ppl_core.graph.node import BOOL, INT
from ppl_core.loops.cases import Array, Lanes, Position
from ppl_core.ode.equations import BLOW_UP, NOT_FINITE, TOO_MANY_STEPS, Options
from ppl_core.ode.steps import ExplicitStep, RosenbrockStep, Step, System

SAFETY, MOST_GROWTH = 0.9, 10.0
STRETCH = 1.05
"""A step may be this much longer than planned, rather than leave a sliver before a stop."""
SHORTEST_STEP, SHORTEST_FIRST_STEP = 1e-15, 1e-30
"""As shares of the time so far, and of the step that was tried first."""
FORGIVEN_STEP = 1e-9
"""As a share of the way. The derivatives of a root may be singular, and get no shorter steps."""
LEAST_SCALE, OVERFLOWING = 1e-20, 1e250
STIFF_STEP = 2.5
"""In units of the fastest time scale. The explicit method is unstable beyond about 3.3."""
STEPS_TO_SWITCH = 12


class Tolerances(NamedTuple):
    rtol: Callable[[Position], Lanes]
    atol: Callable[[Position], Lanes]


class Watcher:
    """What is done with the steps that are accepted."""

    def next_time(self) -> Lanes | None:
        """Where a stiff step should end: nothing bounds the error of its interpolant."""
        return None

    def take(self, step: Step, end: Lanes, accepted: Lanes) -> None:
        pass


def _growth(error: Lanes, order: int) -> Lanes:
    """Roughly `SAFETY * error ** (-1 / order)`, within bounds. The next step has to wait for it."""
    bounded = error.at_least(MOST_GROWTH**-order).at_most(MOST_GROWTH**order)
    x = bounded.rough_log2() * (-math.log(2) / (4 * order))
    root = (x * 0.5 + 1) * x + 1
    return (root * root) * (root * root) * SAFETY


class Integrator:
    """Takes `y` forward in time. A lane whose `status` is not 0 has failed, and stays put."""

    def __init__(
        self, system: System, tolerances: Tolerances, options: Options, first: Lanes, longest: Lanes
    ) -> None:
        """The steps start at the length `first`."""
        cases = self._cases = system.cases
        self._system, self._tolerances, self._options = system, tolerances, options
        self.y, self.status = cases.array(system.size), cases.variable(0)
        self._longest, self._shortest = longest, first * SHORTEST_FIRST_STEP
        self._t, self._planned = cases.variable(0), cases.variable(first.at_most(longest))
        self._limit = cases.size(options.max_steps, self)
        self._steps, self._peak = cases.variable(0, INT), cases.variable(LEAST_SCALE)
        self._is_moving = cases.variable(False, BOOL)
        self._is_stiff = cases.variable(options.method == "stiff", BOOL)
        self._doubts, self._size = cases.variable(0), cases.variable(0)

    @property
    def is_well(self) -> Lanes:
        return self.status.get() <= 0

    def advance(self, duration: Lanes, lanes: Lanes, watcher: Watcher) -> None:
        """Take at least one step. Time counts from 0, so that a fast start is resolved."""
        self._t.set(0)
        self._is_moving.set(lanes & self.is_well)
        with self._cases.loop(self._limit):
            self._cases.stop_unless(self._is_moving.get())
            if self._options.method != "stiff":
                self._take_explicit_steps(duration, watcher)
            if self._options.method != "explicit":
                self._cases.stop_unless(self._is_moving.get())
                self._take_stiff_steps(duration, watcher)

    def _take_explicit_steps(self, duration: Lanes, watcher: Watcher) -> None:
        cases, system = self._cases, self._system
        slope = cases.array(system.size)
        system.evaluate(system.rates, self._t.get(), self.y, slope)
        with cases.loop(self._limit):
            stepping = self._is_moving.get() & ~self._is_stiff.get()
            cases.stop_unless(stepping)
            length, end = self._next_step(duration)
            step = ExplicitStep(system, self._t.get(), length, self.y, slope)
            accepted = self._judge(step, end, duration, stepping, watcher)
            for i in cases.each(system.size):
                slope[i] = accepted.where(step.k[-1][i], slope[i])

    def _take_stiff_steps(self, duration: Lanes, watcher: Watcher) -> None:
        """They work in memory even for a small system: few need them, but all compile them."""
        cases, system = self._cases, self._system
        y = cases.in_memory(system.size)
        for i in cases.each(system.size):
            y[i] = self.y[i]
        with cases.rolled(), cases.loop(self._limit):
            stepping = self._is_moving.get() & self._is_stiff.get()
            cases.stop_unless(stepping)
            wanted = watcher.next_time()
            length, end = self._next_step(duration.at_most(wanted) if wanted else duration)
            step = RosenbrockStep(system, self._t.get(), length, y)
            self._judge(step, end, duration, stepping, watcher)
        for i in cases.each(system.size):
            self.y[i] = y[i]

    def _next_step(self, stop: Lanes) -> tuple[Lanes, Lanes]:
        t, planned = self._t.get(), self._planned.get()
        end = (stop <= t + planned * STRETCH).where(stop, t + planned)
        return end - t, end

    def _judge(
        self, step: Step, end: Lanes, duration: Lanes, stepping: Lanes, watcher: Watcher
    ) -> Lanes:
        """Accept a step or refuse it, and plan the next. Return where it was accepted."""
        cases, size, (rtol, atol) = self._cases, self._system.size, self._tolerances
        switches = self._options.method == "auto"
        worst, largest, pushes, moves = (cases.variable(0) for _ in range(4))
        scale, own = self._scale_of(step.y), self._options.own_states
        for i in cases.each(size):
            magnitude = abs(step.y[i]).at_least(abs(step.new[i]))
            weight = 1.0 / (atol(i) * scale + rtol(i) * magnitude)
            error = abs(step.error(i)) * weight
            if self._system.has_roots and own < size:
                is_derivative = cases.number(own, INT) <= i
                error = (is_derivative & (step.length < duration * FORGIVEN_STEP)).where(0, error)
            worst.set(worst.get().at_least(error))
            largest.set(largest.get() + magnitude)
            if switches and isinstance(step, ExplicitStep):
                push, move = (x * weight for x in step.probe(i))
                pushes.set(pushes.get() + push * push)
                moves.set(moves.get() + move * move)
        is_finite = (largest.get() < math.inf) & (worst.get() < math.inf)
        accepted = stepping & is_finite & (worst.get() <= 1)

        watcher.take(step, end, accepted)
        for i in cases.each(size):
            step.y[i] = accepted.where(step.new[i], step.y[i])
        self._t.set(end, accepted)
        self._plan(step, is_finite.where(worst.get(), 1e10), accepted, stepping)
        self._is_moving.set(False, accepted & (end >= duration))
        self._size.set(largest.get(), accepted)
        self._give_up(stepping & self._is_moving.get(), is_finite)
        if switches and isinstance(step, RosenbrockStep):
            planned = self._planned.get()
            self._switch(accepted, planned * planned * step.squared_rate < STIFF_STEP**2, False)
        elif switches:
            self._switch(accepted, pushes.get() > moves.get() * STIFF_STEP**2, True)
        return accepted

    def _scale_of(self, y: Array) -> Lanes:
        """Return the factor on `atol`."""
        if not self._options.scales_atol:
            return self._cases.number(1)
        for i in self._cases.each(self._options.own_states):
            self._peak.set(self._peak.get().at_least(abs(y[i])))
        return self._peak.get().at_most(1)

    def _plan(self, step: Step, error: Lanes, accepted: Lanes, stepping: Lanes) -> None:
        growth = _growth(error, step.tableau.error_order)
        fitting = step.length * growth
        # A step that a stop cut short says little about how long one can be.
        was_cut = accepted & (growth >= 1)
        planned = was_cut.where(fitting.at_least(self._planned.get()), fitting)
        self._planned.set(planned.at_most(self._longest), stepping)
        self._steps.set(self._steps.get() + 1, stepping)

    def _give_up(self, going_on: Lanes, is_finite: Lanes) -> None:
        is_stuck = ~(self._planned.get() > self._t.get() * SHORTEST_STEP + self._shortest)
        fails = going_on & (is_stuck | (self._steps.get() >= self._limit))
        cause = (is_finite | (self._size.get() > OVERFLOWING)).where(BLOW_UP, NOT_FINITE)
        self.status.set(is_stuck.where(cause, TOO_MANY_STEPS), fails)
        self._is_moving.set(False, fails)

    def _switch(self, accepted: Lanes, speaks_for: Lanes, to_stiff: bool) -> None:
        """Change the method once enough steps speak for that."""
        doubts = (self._doubts.get() + speaks_for.where(1, -0.5)).at_least(0)
        is_sure = accepted & (doubts >= STEPS_TO_SWITCH)
        self._doubts.set(is_sure.where(0, doubts), accepted)
        self._is_stiff.set(to_stiff, is_sure)
