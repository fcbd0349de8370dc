"""Running a search for many separate cases block by block, so that its states stay in the cache."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ppl_core import ops
from ppl_core.graph.node import BOOL, Node, as_node
from ppl_core.graph.walk import is_data, rebuild, substitute, toposort
from ppl_core.ops.axes import REARRANGE
from ppl_core.ops.linalg import SOLVE
from ppl_core.ops.loop import CARRY, FINAL, Loop, parts_of
from ppl_core.ops.shape import BROADCAST, EMBED, with_extent
from ppl_core.rewrite.lanes import lane_axis
from ppl_core.staging.rowwise import Axes, operand_axes

BLOCK_ROWS = 1024
FEWEST_BLOCKS = 4


def search_in_blocks(outputs: Sequence[Node]) -> list[Node]:
    """It comes after the gradient. Each block also stops as soon as its own cases are over."""

    def visit(node: Node, _: Node) -> Node:
        is_search = node.op is FINAL and node.inputs[0].attr.searches
        return blocked if is_search and (blocked := _in_blocks(node)) is not None else node

    return rebuild(outputs, visit, is_data)


def _in_blocks(final: Node) -> Node | None:
    search, axis = final.inputs[0], lane_axis(final.static_shape)
    count, (*initials, end), (*updates, _) = parts_of(search)
    if axis is None or initials[-1].dtype != BOOL:  # `vectorize` has added a state.
        return None
    rows, states = final.static_shape[axis], [*initials, *updates]
    blocks = math.ceil(rows / BLOCK_ROWS)
    if blocks < FEWEST_BLOCKS or any(x.shape[axis : axis + 1] != (rows,) for x in states):
        return None
    if (graph := _rows_under(states, axis, search.attr)) is None:
        return None

    outer, inner, size = Loop(), ops.StoppingLoop(), math.ceil(rows / blocks)
    numbers = ops.minimum(outer.step() * size + ops.arange(size), rows - 1)
    new: dict[Node, Node] = {}

    def block_of(x: Node, own: int) -> Node:
        if x.op is CARRY and x.attr.loop is search.attr:
            return inner.carry(x.attr.number, ops.zeros(with_extent(x.shape, own, size), x.dtype))
        return new[x] if x in graph else ops.gather(x, [numbers], own)

    for node, (own, axes) in reversed(graph.items()):
        inputs = [
            x if a is None else block_of(x, a) for x, a in zip(node.inputs, axes, strict=True)
        ]
        if node.op is BROADCAST:
            inputs[1 + own] = as_node(size)
        new[node] = node.with_inputs(inputs)
    firsts = [block_of(x, axis) for x in initials]
    nexts = substitute([block_of(x, axis) for x in updates], {search.attr.step(): inner.step()})
    if any(search.attr in x.loops for x in nexts):  # Some row reads the states of others.
        return None
    found = inner.run_until(ops.all(nexts[-1]), count, firsts, nexts, end).finals[final.attr]
    (history,) = outer.run(blocks, [ops.zeros(found.shape, found.dtype)], [found])
    joined = ops.move_axis(ops.slice_axis(history, 0, 1, blocks), 0, axis)
    whole = ops.reshape(joined, with_extent(final.shape, axis, blocks * size))
    return ops.slice_axis(whole, axis, 0, rows)


def _rows_under(
    states: Sequence[Node], axis: int, loop: Loop
) -> dict[Node, tuple[int, Axes]] | None:
    """Follow the rows back through the step, and through the plain work ahead of the loop.

    List the nodes, users first, with their axis of rows and those of their operands.
    """
    row_axes, found = dict.fromkeys(states, axis), {}
    for node in reversed(toposort(states, lambda x: not _is_entered(x, loop))):
        own = row_axes.get(node)
        if node.op is CARRY and node.attr.loop is loop and own not in (None, axis):
            return None
        if own is None or node.op is CARRY or not _is_entered(node, loop):
            continue
        if (axes := _operand_axes(node, own)) is None:
            return None
        for x, theirs in zip(node.inputs, axes, strict=True):
            if theirs is not None and row_axes.setdefault(x, theirs) != theirs:
                return None
        found[node] = own, axes
    return found


def _is_entered(x: Node, loop: Loop) -> bool:
    is_plain = isinstance(x.op, ops.Elementwise) and not x.is_data
    return loop in x.loops or is_plain or x.op in (BROADCAST, REARRANGE)


def _operand_axes(node: Node, axis: int) -> Axes | None:
    if node.op is EMBED and node.attr[0] != axis:
        return [axis, None, None]
    if node.op is SOLVE and axis < node.ndim - 2:
        return [axis, axis]
    return operand_axes(node, axis)
