"""The one recurrence.

A loop's body is an ordinary expression in the same graph, over two kinds of leaf: the step
number and the carried state. Whatever it uses that depends on neither is outside the loop.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl_core.graph.extents import as_extent, as_shape, same_extent
from ppl_core.graph.node import INT, Extent, Node, Op, Shape, ShapeError
from ppl_core.graph.walk import toposort


class Loop:
    """The identity of a loop. In `reverse`, steps count down and histories fill from the end."""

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
        steps = int(outer[count])
        histories = [np.empty((steps + 1, *outer[x].shape), x.dtype) for x in initials]
        for history, initial in zip(histories, initials, strict=True):
            history[steps if loop.reverse else 0] = outer[initial]
        values = dict(outer)
        for step in reversed(range(steps)) if loop.reverse else range(steps):
            before, after = (step + 1, step) if loop.reverse else (step, step + 1)
            for x in body:
                if x.op is STEP:
                    values[x] = np.asarray(step)
                elif x.op is CARRY:
                    values[x] = histories[x.attr.number][before, ...]
                else:
                    values[x] = x.op.compute(x, values, inside)
            for history, update in zip(histories, updates, strict=True):
                history[after] = values[update]
        return histories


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


def _inside_only(*_: Any) -> None:
    raise ValueError("a value from inside a `scan` step cannot be used outside it")


STEP = _LoopLeaf("step", lambda _: ((), INT), _inside_only)
CARRY = _LoopLeaf("carry", lambda attr, *extents: (as_shape(extents), attr.dtype), _inside_only)
LOOP = _LoopOp("loop", _infer_loop, _inside_only)
HISTORY = Op("history", _infer_history, lambda number, histories: histories[number])
