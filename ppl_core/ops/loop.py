"""The one recurrence.

A loop's body is an ordinary expression in the same graph, over two kinds of leaf: the step
number and the carried state. Whatever it uses that depends on neither is outside the loop.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ppl_core.graph.extents import as_extent, as_shape, same_extent
from ppl_core.graph.node import INT, Extent, Node, Op, Operand, Shape, ShapeError, as_node
from ppl_core.graph.walk import toposort
from ppl_core.ops.elementwise import where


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

    def __init__(self, reverse: bool = False, retraces: Loop | None = None) -> None:
        """A loop that `retraces` another takes the same steps, and so reads no repeated row."""
        super().__init__(reverse)
        self.retraces = retraces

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

        def advance(step: int, states: Sequence[np.ndarray]) -> list[np.ndarray]:
            for x in body:
                if x.op is STEP:
                    values[x] = np.asarray(step)
                elif x.op is CARRY:
                    values[x] = states[x.attr.number]
                else:
                    values[x] = x.op.compute(x, values, inside)
            return [values[x] for x in updates]

        if loop.stops:
            rows = [[outer[x] for x in initials]]
            while (taken := len(rows) - 1) < (end := int(rows[-1][-1])):
                rows.append(advance(end - 1 - taken if loop.reverse else taken, rows[-1]))
            return _Taken(rows, steps, loop.reverse)
        histories = [np.empty((steps + 1, *outer[x].shape), x.dtype) for x in initials]
        for history, initial in zip(histories, initials, strict=True):
            history[steps if loop.reverse else 0] = outer[initial]
        for step in reversed(range(steps)) if loop.reverse else range(steps):
            before, after = (step + 1, step) if loop.reverse else (step, step + 1)
            states = advance(step, [history[before, ...] for history in histories])
            for history, state in zip(histories, states, strict=True):
                history[after] = state
        return histories


@dataclass
class _Taken:
    """The states of a loop that has stopped, in the order of its steps."""

    rows: list[list[np.ndarray]]
    limit: int
    reverse: bool

    def __getitem__(self, number: int) -> np.ndarray:
        history = np.stack([row[number] for row in self.rows[:: -1 if self.reverse else 1]])
        return history[np.minimum(np.arange(self.limit + 1), len(history) - 1)]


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
FINAL = Op("final", _infer_final, lambda number, taken: taken.rows[-1][number])
"""Of a loop that stops."""
