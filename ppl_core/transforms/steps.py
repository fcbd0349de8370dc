"""What a recurrence's step takes from outside, and what is worth recording of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ppl_core import ops
from ppl_core.graph.extents import current_shape, is_same
from ppl_core.graph.node import FLOAT, Node
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import substitute, toposort, variables_of
from ppl_core.ops.axes import REARRANGE
from ppl_core.ops.indexing import GATHER
from ppl_core.ops.loop import CARRY, Loop, invariants_of, parts_of
from ppl_core.ops.reduction import MATMUL, Reduction

SMALL_INPUT = 64
"""Elements whose cotangent may be recorded at each step, however small the state is."""

Pull = Callable[[Sequence[tuple[Node, Node]], Sequence[Node]], list[Node]]
"""From outputs with their cotangents, and inputs, to the cotangents of those."""

_FILLING = (ops.where, ops.add, ops.subtract, ops.negative)


class Cut:
    """A loop's body on variables, cut off from its surroundings: no gradient is counted twice."""

    def __init__(self, node: Node, live: set[Node]) -> None:
        loop, (count, initials, updates) = node.attr, parts_of(node)
        arrays = [x for x in invariants_of(node) if x in live and x.dtype == FLOAT]
        entries = dict.fromkeys(entry for x in arrays for entry in entries_of(x, live))
        self.invariants = {variable(None, x.shape): x for x in entries}
        """From a variable to what it stands for."""
        self.states = [variable(None, x.shape, x.dtype) for x in initials]
        self.step = variable(None, (), count.dtype)
        carries = loop.carries_in(updates)
        self.read = {carry.attr.number for carry in carries}
        self._cut = {x: stand_in for stand_in, x in self.invariants.items()}
        self._cut |= {carry: self.states[carry.attr.number] for carry in carries}
        self._cut[loop.step()] = self.step
        self.body = self.of(updates)

    def of(self, nodes: Sequence[Node]) -> list[Node]:
        return substitute(nodes, self._cut)

    def states_under(self, nodes: Sequence[Node]) -> list[int]:
        found = set(variables_of(nodes))
        return [number for number, x in enumerate(self.states) if x in found]

    def joined(self, nodes: Sequence[Node], step: Node, states: Sequence[Node]) -> list[Node]:
        """Put back what the variables stand for, at this `step` and with these `states`."""
        given = dict(zip(self.states, states, strict=True))
        return substitute(nodes, given | self.invariants | {self.step: step})


def without_unit_axes(x: Node) -> Node:
    """Find the value of which a record is only a view."""
    while x.op is REARRANGE:
        source = x.inputs[0]
        axes = [a for a in x.attr if a is not None and not is_same(source.shape[a], 1)]
        if axes != sorted(axes):
            break
        x = source
    return x


def _size(x: Node) -> float:
    return math.prod([math.inf if n is None else n for n in current_shape(x)])


def products_to_record(loop: Loop, updates: Sequence[Node]) -> list[Node]:
    """List the products that shrink a state, which are cheaper to keep than to compute again."""
    on_state: set[Node] = set()
    found = []
    for x in loop.body_of(updates):
        operands = [y for y in x.inputs if y in on_state]
        if operands or (x.op is CARRY and x.attr.loop is loop):
            on_state.add(x)
        is_own = x.op is MATMUL and x.dtype == FLOAT and x.loops <= _loops_of(updates)
        if is_own and operands and _size(x) < max(map(_size, operands)) and x not in updates:
            found.append(x)
    return found


def rows_picked(node: Node, live: set[Node]) -> list[Node]:
    """List what a loop's step gathers from large arrays of unknowns, such as its sequences."""
    loop = node.attr
    return [
        x
        for x in loop.body_of(parts_of(node)[2])
        if x.op is GATHER and x.dtype == FLOAT and x.loops <= node.loops | {loop}
        if (table := x.inputs[0]) in live and loop not in table.loops and _size(table) > SMALL_INPUT
    ]


def _loops_of(nodes: Sequence[Node]) -> frozenset[object]:
    return frozenset().union(*[x.loops for x in nodes])


def entries_of(x: Node, live: set[Node]) -> list[Node]:
    """Return the few unknowns that fill an array of constants, or else the array."""

    def is_entry(y: Node) -> bool:
        unknowns = [z for z in y.inputs if z in live and z.dtype == FLOAT]
        fills = (y.op.moves or y.op in _FILLING) and all(_size(z) <= _size(y) for z in unknowns)
        return y not in live or y.dtype != FLOAT or not (fills and unknowns)

    entries = [y for y in toposort([x], is_entry) if y in live and y.dtype == FLOAT and is_entry(y)]
    return entries if 2 * sum(map(_size, entries)) < _size(x) else [x]


def small_inputs(
    body: Sequence[Node], states: Sequence[Node], unknowns: Sequence[Node]
) -> list[Node] | None:
    """List the values through which `unknowns` reach the work on the `states`.

    Return None if one is too large to record its cotangent at each step, or if that work is so
    light that it is better done again, for all steps at once.
    """
    outer = _loops_of(body)
    inside, live = set(states), set(unknowns)
    is_heavy, used = False, list(body)
    for x in toposort(body, lambda x: x.is_data):
        if not x.loops <= outer or not inside.isdisjoint(x.inputs):
            inside.add(x)
            used += x.inputs
            is_heavy |= x.op is MATMUL or isinstance(x.op, Reduction | ops.Call)
        elif not live.isdisjoint(x.inputs):
            live.add(x)
    arrays = [x for x in used if x in live and x.dtype == FLOAT]
    inputs = list(dict.fromkeys(entry for x in arrays for entry in entries_of(x, live)))
    limit = max(SMALL_INPUT, *map(_size, states))
    return inputs if is_heavy and all(_size(x) <= limit for x in inputs) else None
