"""A recurrence's step on small arrays, written out element by element.

Such a step has no loops to start and no sums across lanes to wait for, and the zeros and ones of
its matrices cost nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.graph.walk import is_data, toposort
from ppl_core.loops.elements import Elements
from ppl_core.loops.indices import (
    UNROLL_LIMIT,
    VIEWS,
    Affine,
    Index,
    literal_indices,
    source_of,
)
from ppl_core.loops.ir import Value
from ppl_core.loops.memory import Access, View
from ppl_core.loops.patterns import LARGEST, Patterns, patterns_under
from ppl_core.loops.schedule import MAX_GROUP_DEPTH, Group, inner_shape, space_of
from ppl_core.ops.indexing import GATHER
from ppl_core.ops.loop import CARRY, LOOP, STEP, Loop, parts_of
from ppl_core.ops.reduction import Reduction
from ppl_core.ops.shape import CONCATENATE, EMBED, RESHAPE
from ppl_core.rewrite.lanes import lane_axis
from ppl_core.staging.peek import Peek

MOST_INSTRUCTIONS = 2500
"""A longer step is too slow to compile."""
_LANES, _COST_OF_LOOP, _COST_ACROSS_LANES = 8, 12, 16
"""In operations on a vector: starting a short loop for a node, and summing its lanes."""
_SLOWNESS_OF_LOOPS = 1.8
"""Short loops also pass their results through memory."""
_MOVES = (*VIEWS, RESHAPE, CONCATENATE, EMBED, CARRY, STEP)


@dataclass
class Unrolled:
    operations: dict[Loop, float] = field(default_factory=dict)
    """The loops to unroll, with the operations in a step."""
    patterns: Patterns = field(default_factory=dict)


def choose_unrolled(outputs: Sequence[Node]) -> Unrolled:
    chosen, peek = Unrolled(), Peek()
    loops = [x for x in toposort(outputs, is_data) if x.op is LOOP]
    for node in loops:
        updates = parts_of(node)[2]
        body = node.attr.body_of(updates)
        if sum(x.attr is node.attr for x in loops) > 1 or not _can_unroll(node, body):
            continue
        patterns = patterns_under([*updates, *[y for x in body for y in x.inputs]], peek)
        counts = {x: _operations(x, patterns) for x in body}
        moved = sum(x.static_size for x in updates)
        cost = moved + sum(count * _scalar_cost(x) for x, count in counts.items())
        is_short = moved + sum(counts.values()) <= MOST_INSTRUCTIONS
        if is_short and cost <= _SLOWNESS_OF_LOOPS * sum(map(_cost_in_loops, body)):
            chosen.operations[node.attr] = cost
            chosen.patterns |= patterns
    return chosen


def _can_unroll(node: Node, body: Sequence[Node]) -> bool:
    """A step of a few scalars has no loops as it is."""
    depths: dict[Node, int] = {}
    for x in body:
        is_known = x.op in _MOVES or isinstance(x.op, ops.Elementwise | Reduction | ops.Call)
        is_row = x.op is GATHER and not _is_computed(source_of(x.inputs[0]), node.attr)
        if not (is_known or is_row) or math.prod(space_of(x)) > LARGEST or not x.static_size:
            return False
        depths[x] = 1 + max([depths.get(y, 0) for y in x.inputs], default=0)
    spaces = [space_of(x) for x in body]
    has_loops = any(lane_axis(s) is not None or math.prod(s) > UNROLL_LIMIT for s in spaces)
    return has_loops and max(depths.values()) <= 2 * MAX_GROUP_DEPTH


def _is_computed(x: Node, loop: Loop) -> bool:
    return loop in x.loops and x.op is not CARRY


def _unknown(x: Node, patterns: Patterns) -> np.ndarray:
    return np.isnan(patterns[x]) if x in patterns else np.ones(x.static_shape, bool)


def _operations(x: Node, patterns: Patterns) -> int:
    if x.op in _MOVES or isinstance(x.op, ops.Call):
        return 0
    if isinstance(x.op, Reduction):
        return int(np.maximum(_unknown(x.inputs[0], patterns).sum(x.attr) - 1, 0).sum())
    needed = _unknown(x, patterns)
    for y in x.inputs if x.op in (ops.multiply, ops.mul0, ops.add, ops.subtract) else ():
        needed = needed & _unknown(y, patterns)
    return int(needed.sum())


def _scalar_cost(x: Node) -> float:
    """The C library's functions take longer than those on vectors."""
    cost = getattr(x.op, "cost", 1)
    return 2 * cost if cost > ops.sqrt.cost else cost


def _cost_in_loops(x: Node) -> float:
    if x.op in (*VIEWS, CARRY, STEP) or isinstance(x.op, ops.Call):
        return 0
    space, cost = space_of(x), getattr(x.op, "cost", 1)
    if (axis := lane_axis(space)) is None:
        return 2 * cost * math.prod(space)
    vectors = math.prod(inner_shape(space)) * math.ceil(space[axis] / _LANES)
    crosses = isinstance(x.op, Reduction) and axis in x.attr
    return _COST_OF_LOOP + (1 + cost) * vectors + crosses * _COST_ACROSS_LANES * x.static_size


class StepElements(Elements):
    """The values of one step. All its indices are literals, but for those into a sequence."""

    def __init__(
        self,
        loop: Loop,
        access: Access,
        steps: dict[Node, Value],
        patterns: Patterns,
        call: Callable[[Node, Sequence[View]], View],
    ) -> None:
        super().__init__(Group(None), set(), access, steps, lambda view: view)
        self._loop, self._patterns, self._call = loop, patterns, call

    def value(self, node: Node, index: Index) -> Value:
        if node in self._patterns and not any(i.terms for i in index):
            number = self._patterns[node][tuple([i.constant for i in index])]
            if not math.isnan(number):
                return self.builder.literal(number, node.dtype)
        return super().value(node, index)

    def _is_member(self, node: Node) -> bool:
        return _is_computed(node, self._loop)

    def _needs_scratch(self, node: Node, index: Index) -> bool:
        return isinstance(node.op, ops.Call)

    def _keep(self, node: Node) -> View:
        if node not in self._scratch:
            self._scratch[node] = self._call(node, [self._stored(x) for x in node.inputs])
        return self._scratch[node]

    def _stored(self, x: Node) -> View:
        view = self.access.memory.contiguous(x.static_shape, x.dtype, self._depth)
        for index in literal_indices(x.static_shape):
            self.access.store(view, index, self.value(x, index))
        return view

    def _compute(self, node: Node, index: Index) -> Value:
        if node.op is RESHAPE:
            source = node.inputs[0]
            place = (
                np.ravel_multi_index([i.constant for i in index], node.static_shape) if index else 0
            )
            at = np.unravel_index(place, source.static_shape)
            return self.value(source, tuple([Affine(int(i)) for i in at]))
        return super()._compute(node, index)

    def _reduced_indices(self, extents: Sequence[int]) -> tuple[bool, Iterator[Index]]:
        return True, literal_indices(extents)
