"""Turning an expression for one case into the expression for a stack of cases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ppl_core import ops
from ppl_core.graph.node import Extent, Node
from ppl_core.graph.walk import toposort
from ppl_core.ops.loop import CARRY, HISTORY, LOOP, parts_of


def vectorize(outputs: Sequence[Node], stacks: Mapping[Node, Node], size: Extent) -> list[Node]:
    """Replace nodes by `stacks` of them, with a new first axis of `size`; the outputs gain it."""
    new = dict(stacks)
    order = toposort(outputs, stacks.__contains__)
    stacked_loops = _loops_reached(order, stacks)
    for node in order:
        if node in stacks:
            continue
        batched = [x in new for x in node.inputs]
        inputs = [new.get(x, x) for x in node.inputs]
        if node.op is CARRY and node.attr.loop in stacked_loops:
            new[node] = CARRY(size, *inputs, attr=node.attr)
        elif node.op is LOOP and node.attr in stacked_loops:
            count, initials, updates = parts_of(node)
            if count in new:
                raise NotImplementedError("the length of a `scan` must be the same in every case")
            state = [_stacked(x, new, size) for x in (*initials, *updates)]
            new[node] = LOOP(count, *state, attr=node.attr)
        elif not any(batched):
            continue
        elif node.op is HISTORY:
            new[node] = ops.move_axis(node.with_inputs(inputs), 1, 0)
        elif node.op.batch is None:
            raise NotImplementedError(f"`{node.op.name}` cannot take an argument that varies here")
        else:
            new[node] = node.op.batch(node, inputs, batched)
    return [_stacked(node, new, size) for node in outputs]


def _stacked(node: Node, new: Mapping[Node, Node], size: Extent) -> Node:
    return new[node] if node in new else ops.broadcast_to(node, (size, *node.shape))


def _loops_reached(order: Sequence[Node], stacks: Mapping[Node, Node]) -> set[object]:
    """Find the loops whose state needs the new axis. One loop's state can feed another's."""
    loops: set[object] = set()
    while True:
        reached = set(stacks)
        for node in order:
            stacked_state = node.op is CARRY and node.attr.loop in loops
            if stacked_state or not reached.isdisjoint(node.inputs):
                reached.add(node)
        found = {node.attr for node in reached if node.op is LOOP}
        if found == loops:
            return loops
        loops = found
