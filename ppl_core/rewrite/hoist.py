"""Moving out of a loop what depends on its step but not on its state."""

from __future__ import annotations

from collections.abc import Sequence

from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.graph.walk import is_data, rebuild, substitute
from ppl_core.ops.loop import CARRY, LOOP, STEP, parts_of
from ppl_core.transforms.vectorize import vectorize

MIN_STEPS = 8
MAX_SIZE_PER_STEP = 64
"""Larger values fill the lanes inside the loop, and would take much memory outside it."""


def hoist_from_loops(outputs: Sequence[Node]) -> list[Node]:
    """Compute such values for all steps at once, across the lanes; the loop reads one row."""
    return rebuild(outputs, lambda node, _: _hoist(node) if node.op is LOOP else node, is_data)


def _hoist(node: Node) -> Node:
    loop, (steps,) = node.attr, node.static_shape
    count, initials, updates = parts_of(node)
    if steps < MIN_STEPS or loop.stops:  # It may take few of its steps.
        return node
    body = loop.body_of(updates)
    movable: dict[Node, bool] = {}  # To whether it computes anything.
    for x in body:
        inside = [y for y in x.inputs if loop in y.loops]
        if x.op is STEP:
            movable[x] = False
        elif _can_move(x, node) and all(y in movable for y in inside):
            movable[x] = not x.op.picks or any(movable[y] for y in inside)
    used = [*updates, *[y for x in body if x not in movable for y in x.inputs]]
    moved = list(dict.fromkeys(x for x in used if movable.get(x)))
    tables = vectorize(moved, {loop.step(): ops.arange(steps)}, steps)
    rows = {x: ops.gather(table, [loop.step()]) for x, table in zip(moved, tables, strict=True)}
    return node.with_inputs([count, *initials, *substitute(updates, rows)])


def _can_move(x: Node, loop: Node) -> bool:
    if x.op is CARRY or x.op.batch is None or not x.loops <= loop.loops | {loop.attr}:
        return False
    return x.static_size <= MAX_SIZE_PER_STEP
