"""The one recurrence.

A loop's body is an ordinary expression in the same graph, over two kinds of leaf: the step
number and the carried state. Whatever it uses that depends on neither is outside the loop.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ppl_core.graph.extents import as_extent, as_shape, same_extent
from ppl_core.graph.node import INT, Extent, Node, Op, Operand, Shape, ShapeError, as_node
from ppl_core.graph.walk import toposort
from ppl_core.ops.axes import stop_gradient
from ppl_core.ops.elementwise import where
from ppl_core.ops.shape import broadcast_to, take_at

States = TypeVar("States", bound=tuple[Node, ...])
_Arrays = Sequence[np.ndarray]
_Advance = Callable[[int, _Arrays], _Arrays]


class Loop:
    """The identity of a loop. In `reverse`, steps count down and histories fill from the end."""

    stops = False
    is_finite = False
    """A promise that a NaN in any step spoils the result, so that the gradient need mask none."""

    def __init__(self, reverse: bool = False) -> None:
        self.reverse = reverse

    def step(self) -> Node:
        return STEP(attr=self)

    def carry(self, number: int, initial: Node) -> Node:
        """State `number` as a step finds it; it has the shape and dtype of `initial`."""
        return CARRY(*initial.shape, attr=Carried(self, number, initial.dtype))

    def run(self, steps: Extent, initials: Sequence[Node], updates: Sequence[Node]) -> list[Node]:
        """Return each state's history: `steps + 1` rows, the initial one included."""
        node = LOOP(steps, *initials, *updates, attr=self)
        return [HISTORY(node, attr=number) for number in range(len(initials))]

    def body_of(self, outputs: Sequence[Node]) -> list[Node]:
        """List, inputs first, the nodes under `outputs` that change from step to step."""
        return [x for x in toposort(outputs, lambda x: self not in x.loops) if self in x.loops]

    def carries_in(self, outputs: Sequence[Node]) -> list[Node]:
        return [x for x in self.body_of(outputs) if x.op is CARRY]


class Run(NamedTuple):
    """What a loop that stops leaves behind."""

    finals: list[Node]
    """The states after the last step taken. They need no history."""
    histories: list[Node]
    """A row for every step up to the limit. A step that is not taken repeats the row before it."""
    end: Node
    """How many steps were taken."""


class StoppingLoop(Loop):
    """A loop that takes only the steps below its last state, the end: an integer scalar.

    A step may lower the end as far as the next step, unless the loop runs in reverse.
    """

    stops = True

    def __init__(
        self,
        reverse: bool = False,
        retraces: Loop | None = None,
        sums: bool = False,
        searches: bool = False,
    ) -> None:
        super().__init__(reverse)
        self.retraces = retraces
        """A loop whose steps it takes again, and of whose histories it reads no repeated row."""
        self.sums = sums
        """Whether gradients pass only through final totals, of terms that read no such total."""
        self.searches = searches
        """Whether its last own state marks the cases that are over, and it stops when all are."""

    def run_until(
        self,
        condition: Node | None,
        limit: Extent,
        initials: Sequence[Node],
        updates: Sequence[Node],
        end: Operand | None = None,
    ) -> Run:
        """Stop after the first step in which the scalar `condition` holds.

        No step from `end` on is taken in any case. It must be between 0 and `limit`.
        """
        assert condition is None or not self.reverse
        first = as_node(limit if end is None else end)
        same = self.carry(len(initials), first)
        lowered = same if condition is None else where(condition, self.step() + 1, same)
        node = LOOP(limit, *initials, first, *updates, lowered, attr=self)
        *finals, last = [FINAL(node, attr=number) for number in range(len(initials) + 1)]
        return Run(finals, [HISTORY(node, attr=number) for number in range(len(initials))], last)

    def iterate(
        self,
        advance: Callable[[Node, States], tuple[States, Node]],
        first: States,
        limit: int,
        end: Operand | None = None,
    ) -> States:
        """Run on a named tuple of states. `advance` gives the next, and whether to stop."""
        kind: Any = type(first)
        carries = kind(*[self.carry(number, x) for number, x in enumerate(first)])
        updates, condition = advance(self.step(), carries)
        updates = kind(*[broadcast_to(x, y.shape) for x, y in zip(updates, first, strict=True)])
        return kind(*self.run_until(condition, limit, first, updates, end).finals)


class Equations(Loop):
    """A loop of no steps, whose body states the equations that its initial state solves.

    The gradient follows from them, however the solution was found.
    """

    def __init__(self, is_system: bool) -> None:
        super().__init__()
        self.is_system = is_system
        """Whether the last axis holds one system. Otherwise each element has its own equation."""

    def solution(self, found: Node, residual: Node) -> Node:
        return take_at(self.run(0, [stop_gradient(found)], [residual])[0], 0)


class Carried(NamedTuple):
    loop: Loop
    number: int
    dtype: str


class _LoopLeaf(Op):
    def open_loops(self, attr: Any, inherited: frozenset[Hashable]) -> frozenset[Hashable]:
        return inherited | {attr.loop if isinstance(attr, Carried) else attr}


class _LoopOp(Op):
    def open_loops(self, attr: Any, inherited: frozenset[Hashable]) -> frozenset[Hashable]:
        return inherited - {attr}

    def compute(self, node: Node, outer: Mapping[Node, Any], inside: frozenset[Hashable]) -> Any:
        loop, inside = node.attr, inside | {node.attr}
        count, initials, updates = parts_of(node)
        body = [
            x
            for x in toposort(updates, lambda x: loop not in x.loops)
            if loop in x.loops and x.loops <= inside
        ]
        steps, values = int(outer[count]), dict(outer)

        def advance(step: int, states: _Arrays) -> _Arrays:
            for x in body:
                if x.op is STEP:
                    values[x] = np.asarray(step)
                elif x.op is CARRY:
                    values[x] = states[x.attr.number]
                else:
                    values[x] = x.op.compute(x, values, inside)
            return [values[x] for x in updates]

        if loop.stops:
            return _Stopped(advance, [outer[x] for x in initials], steps, loop.reverse)
        histories = [np.empty((steps + 1, *outer[x].shape), x.dtype) for x in initials]
        for history, initial in zip(histories, initials, strict=True):
            history[steps if loop.reverse else 0] = outer[initial]
        for step in reversed(range(steps)) if loop.reverse else range(steps):
            before, after = (step + 1, step) if loop.reverse else (step, step + 1)
            states = advance(step, [history[before, ...] for history in histories])
            for history, state in zip(histories, states, strict=True):
                history[after] = state
        return histories


class _Stopped:
    """The value of a loop that stops. Asked for a history, it runs again to keep one."""

    def __init__(self, advance: _Advance, first: _Arrays, limit: int, reverse: bool) -> None:
        self._advance, self._first, self._limit, self._reverse = advance, first, limit, reverse
        (self.finals,) = collections.deque(self._states(), maxlen=1)

    def _states(self) -> Iterator[_Arrays]:
        taken, states = 0, self._first
        yield states
        while taken < (end := int(states[-1])):
            states = self._advance(end - 1 - taken if self._reverse else taken, states)
            taken += 1
            yield states

    @functools.cached_property
    def _rows(self) -> list[_Arrays]:
        return list(self._states())[:: -1 if self._reverse else 1]

    def __getitem__(self, number: int) -> np.ndarray:
        history = np.stack([row[number] for row in self._rows])
        return history[np.minimum(np.arange(self._limit + 1), len(history) - 1)]


def parts_of(node: Node) -> tuple[Node, tuple[Node, ...], tuple[Node, ...]]:
    """Split a loop node's inputs into the number of steps, the initial states and the updates."""
    middle = 1 + len(node.inputs) // 2
    return node.inputs[0], node.inputs[1:middle], node.inputs[middle:]


def invariants_of(node: Node) -> list[Node]:
    """List the values from outside that a loop's body uses, nested loops' bodies included."""

    def is_outside(x: Node) -> bool:
        return x.loops <= node.loops

    return [x for x in toposort(parts_of(node)[2], is_outside) if is_outside(x)]


def _infer_loop(_: Loop, steps: Node, *states: Node) -> tuple[Shape, str]:
    count = len(states) // 2
    for initial, update in zip(states[:count], states[count:], strict=True):
        if initial.ndim != update.ndim or initial.dtype != update.dtype:
            raise ShapeError(f"a step turns a state like {initial!r} into one like {update!r}")
        for a, b in zip(initial.shape, update.shape, strict=True):
            same_extent(a, b, initial, update)
    return (as_extent(steps),), "loop"


def _infer_history(number: int, loop: Node) -> tuple[Shape, str]:
    initial = loop.inputs[1 + number]
    return (loop.shape[0] + 1, *initial.shape), initial.dtype


def _infer_final(number: int, loop: Node) -> tuple[Shape, str]:
    initial = loop.inputs[1 + number]
    return initial.shape, initial.dtype


def _inside_only(*_: Any) -> None:
    raise ValueError("a value from inside a `scan` step cannot be used outside it")


STEP = _LoopLeaf("step", lambda _: ((), INT), _inside_only)
CARRY = _LoopLeaf("carry", lambda attr, *extents: (as_shape(extents), attr.dtype), _inside_only)
LOOP = _LoopOp("loop", _infer_loop, _inside_only)
HISTORY = Op("history", _infer_history, lambda number, histories: histories[number])
FINAL = Op("final", _infer_final, lambda number, stopped: stopped.finals[number])
"""Of a loop that stops."""
