"""Turning an expression for one case into the expression for a stack of cases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ppl_core import ops
from ppl_core.graph.node import Extent, Node
from ppl_core.graph.walk import rebuild, toposort
from ppl_core.ops.loop import CARRY, FINAL, HISTORY, LOOP, parts_of


def vectorize(outputs: Sequence[Node], stacks: Mapping[Node, Node], size: Extent) -> list[Node]:
    """Replace nodes by `stacks` of them, with a new first axis of `size`; the outputs gain it."""
    new = dict(stacks)
    order = toposort(outputs, stacks.__contains__)
    stacked_loops = _loops_reached(order, stacks)
    if stopping := {loop for loop in stacked_loops if loop.stops}:
        outputs = rebuild(
            outputs,
            lambda x, _: _holding(x) if x.op is LOOP and x.attr in stopping else x,
            stacks.__contains__,
        )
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
            firsts, nexts = ([_stacked(x, new, size) for x in xs] for xs in (initials, updates))
            if node.attr.stops:
                _add_last_end(node.attr, firsts, nexts)
            new[node] = LOOP(count, *firsts, *nexts, attr=node.attr)
        elif not any(batched):
            continue
        elif node.op is HISTORY:
            new[node] = ops.move_axis(node.with_inputs(inputs), 1, 0)
        elif node.op is FINAL:
            new[node] = node.with_inputs(inputs)
        elif node.op.batch is None:
            raise NotImplementedError(f"`{node.op.name}` cannot take an argument that varies here")
        else:
            new[node] = node.op.batch(node, inputs, batched)
    return [_stacked(node, new, size) for node in outputs]


def _stacked(node: Node, new: Mapping[Node, Node], size: Extent) -> Node:
    return new[node] if node in new else ops.broadcast_to(node, (size, *node.shape))


def _holding(node: Node) -> Node:
    """Make a step past the end change nothing, and raise nothing: other cases may still need it."""
    loop, (count, initials, updates) = node.attr, parts_of(node)
    carries = [loop.carry(number, x) for number, x in enumerate(initials)]
    is_taken = ops.less(loop.step(), carries[-1])

    def guard(x: Node, _: Node) -> Node:
        if x.op is not ops.wrap_index:
            return x
        index, length = x.inputs
        return ops.wrap_index(ops.where(is_taken, index, 0), length)

    guarded = rebuild(updates, guard, lambda x: loop not in x.loops)
    pairs = zip(guarded, carries, strict=True)
    held = [x if x is carry else ops.where(is_taken, x, carry) for x, carry in pairs]
    return node.with_inputs([count, *initials, *held])


def _add_last_end(loop: ops.Loop, initials: list[Node], updates: list[Node]) -> None:
    """Each case has its own end, and the loop runs to the last of them."""
    ends = initials[-1]
    first = ops.max(ops.embed(ends, 0, 0, ends.shape[0] + 1))  # There may be no cases.
    same, following = loop.carry(len(initials), first), loop.step() + 1
    goes_on = ops.any(ops.less(following, updates[-1]))
    updates.append(same if loop.reverse else ops.where(goes_on, same, following))
    initials.append(first)


def _loops_reached(order: Sequence[Node], stacks: Mapping[Node, Node]) -> set[ops.Loop]:
    """Find the loops whose state needs the new axis. One loop's state can feed another's."""
    loops: set[ops.Loop] = set()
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
