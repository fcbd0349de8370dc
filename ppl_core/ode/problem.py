"""From an initial value problem on tensors to the op that solves it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppl_core import ops
from ppl_core.graph.guards import guarded
from ppl_core.graph.node import BOOL, Node, ShapeError, constant
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import variables_of
from ppl_core.ode.equations import FAILURES, TIME, Equations, Options, operations, states, symbol
from ppl_core.ode.parameters import with_parameters
from ppl_core.ode.primitives import ODE_SOLUTION
from ppl_core.ode.scalars import MixedSystems, Scalars
from ppl_core.ode.switches import MIDDLE, Switches
from ppl_core.ode.systems import Systems
from ppl_core.ode.timeline import Timeline
from ppl_core.ode.traces import Trace
from ppl_core.ops.ordering import sorting_order
from ppl_core.rewrite import simplifier, simplify
from ppl_core.rewrite.engine import Rewriter
from ppl_core.tensor.convert import current_value

MOST_OPERATIONS = 20_000
"""In one system's rates. They are written out, so the time to compile grows with them."""
DEFAULT_ATOL = 1e-10
STEPS, STEPS_PER_PIECE = 10_000, 100
"""The default limit, at an `rtol` of 1e-6."""
LEAST_STEPS_IN_TIME = 25
"""Rates that depend on the time may hold a pulse, which a system at rest would step over."""


class Event(NamedTuple):
    jump: Trace
    """Of the time, the state and its arguments."""
    arguments: int


@dataclass(frozen=True)
class Problem:
    """Its operands are y0, t0, the times and what the rates capture; and then, for each event, its
    times, its arguments and what its jump captures."""

    rates: Trace
    events: tuple[Event, ...]
    rtol: float
    atol: tuple[float, ...] | None
    method: str
    gradient: str
    max_steps: int | None
    max_step: float

    def __call__(self, y0: Node, t0: Node, times: Node, *rest: Node) -> Node:
        *batch, size = y0.static_shape
        if not y0.static_size or not times.static_size:
            return ops.zeros((*batch, times.static_shape[-1], size))
        return _Assembly(self, y0, t0, times, iter(rest)).solution()


def check_times(times: Node, t0: Node, what: str) -> None:
    """Refuse times that data puts before the start. Unknown ones are checked by the solver."""
    values, start = current_value(times), current_value(t0)
    if values is not None and not np.isfinite(values).all():
        raise ValueError(
            f"{what} must be finite, but one is {values[~np.isfinite(values)][0]}; "
            "where a system has fewer than others, repeat one of its own"
        )
    if values is not None and start is not None:
        values, start = np.broadcast_arrays(values, start[..., None])
        if (early := ~(values >= start)).any():
            raise ValueError(
                f"{what} cannot precede `t0`, but {values[early][0]} < {start[early][0]}"
            )


class _Assembly:
    def __init__(
        self, problem: Problem, y0: Node, t0: Node, times: Node, rest: Iterator[Node]
    ) -> None:
        guarded(lambda: check_times(times, t0, "the `times`"))
        self._problem, self._y0, self._t0, self._rest = problem, y0, t0, rest
        *batch, self._size = y0.static_shape
        systems = self._systems = Systems(batch)
        self._first, self._times = systems.own(t0), systems.own(times, times.static_shape[-1:])
        self._last = ops.max(self._times)

    def _next(self, count: int) -> list[Node]:
        return list(itertools.islice(self._rest, count))

    def _scalars(self, trace: Trace, arguments: Sequence[Node] = ()) -> list[Node]:
        """Take the next function apart. `arguments` are the symbols for those after the state."""
        systems, size = self._systems, self._size
        leaves = {variable(None): [TIME], variable(None, self._y0.shape): states(size)}
        leaves |= {variable(None, systems.shape, x.dtype): [x] for x in arguments}
        output = trace(list(leaves), self._next(trace.captured))
        if output.shape != self._y0.shape:
            raise ShapeError(
                f"{trace.name} gives shape {output.shape} for states of {self._y0.shape}"
            )
        too_large = (
            f"{trace.name} may have at most {MOST_OPERATIONS:,} operations for one system; put "
            "states that do not interact on a leading axis of `y0`, as systems of their own"
        )
        try:
            scalars = Scalars(systems, leaves, simplify([output])[0]).of_output(size)
        except MixedSystems:
            raise ValueError(
                f"{trace.name} mixes systems, but the leading axes {systems.shape} of `y0` must be "
                "independent: take a state as `y[..., 0]`, and stack with `axis=-1`. If they do "
                "interact, flatten them into the last axis"
            ) from None
        except OverflowError:
            raise ValueError(too_large) from None
        scalars = Rewriter(simplifier.TIDYING)(scalars)
        if operations(scalars) > MOST_OPERATIONS:
            raise ValueError(too_large)
        return scalars

    def _events(self) -> tuple[list[Node], Timeline, list[tuple[Node, int, Node | None]]]:
        """Return the state after any event, and each symbol's event and values; a flag has none."""
        entered, all_times = states(self._size), list[Node]()
        symbols: list[tuple[Node, int, Node | None]] = []
        for event in self._problem.events:
            times, *arguments = self._next(1 + event.arguments)
            check_times(times, self._t0, "the times of `events`")
            number, core = len(all_times), times.static_shape[-1:]
            leaves = [symbol("argument", number, k, dtype=x.dtype) for k, x in enumerate(arguments)]
            jumped = self._scalars(event.jump, leaves)
            if times.static_size:
                flag = symbol("event", number, dtype=BOOL)
                entered = list(map(functools.partial(ops.where, flag), jumped, entered))
                all_times.append(self._systems.own(times, core))
                symbols.append((flag, number, None))
                pairs = zip(leaves, arguments, strict=True)
                symbols += [(leaf, number, self._systems.own(x, core)) for leaf, x in pairs]
        return entered, Timeline(self._systems, self._first, self._times, all_times), symbols

    def _options(self, pieces: int) -> Options:
        problem = self._problem
        steps = (STEPS + STEPS_PER_PIECE * pieces) * max(1e-6 / problem.rtol, 1) ** 0.25
        limit = problem.max_steps or int(steps) + self._times.static_size
        return Options(problem.method, problem.gradient, limit, self._size, not problem.atol)

    def solution(self) -> Node:
        problem, systems, size = self._problem, self._systems, self._size
        switches = Switches(systems, self._first, self._last)
        rates = switches.of_rates(self._scalars(problem.rates))
        entered, timeline, symbols = self._events()
        timeline.cut_at_switches(switches.times)
        by_piece = {MIDDLE: timeline.middles} | {
            x: timeline.starts_with(event) if values is None else timeline.by_piece(event, values)
            for x, event, values in symbols
        }
        outputs = Rewriter(simplifier.TIDYING)(switches.elementwise([*entered, *rates]))
        outputs, blocks = with_parameters(outputs, systems, by_piece, switches.is_moving)
        options = self._options(timeline.count)
        equations = Equations(tuple(outputs[:size]), tuple(outputs[size:]), options)

        longest = constant([problem.max_step])
        if TIME in variables_of(equations.rates):
            longest = ops.minimum(longest, (self._last - self._first) / LEAST_STEPS_IN_TIME)
        order, count = sorting_order(self._times), self._times.static_size
        known = systems.values(order)
        is_sorted = known is not None and (known == np.arange(count)).all()
        times = self._times if is_sorted else ops.gather(self._times, [order])
        atol = np.maximum(problem.atol or DEFAULT_ATOL, 1e-280)
        if atol.size not in (1, size):
            raise ShapeError(f"`atol` has {atol.size} entries, for {size} states")
        result = ODE_SOLUTION(
            ops.reshape(self._y0, (systems.count, size)),
            *systems.spread([timeline.starts, timeline.ends, times, longest]),
            *[constant(np.broadcast_to(x, (1, size))) for x in (problem.rtol, atol)],
            *blocks,
            attr=equations,
        )
        result = ops.matrix_transpose(result)
        rows = ops.slice_axis(result, 1, 0, count)
        if not is_sorted:
            (places,) = systems.spread([sorting_order(order)])
            rows = ops.gather(rows, [ops.insert_axes(ops.arange(systems.count), 1), places])
        status = ops.take_at(ops.take_at(result, count + timeline.count, 1), 0, 1)
        return ops.reshape(ops.may_fail(rows, status, FAILURES), (*systems.shape, count, size))
