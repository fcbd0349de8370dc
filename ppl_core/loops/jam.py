"""Unroll and jam: an iteration of a lanes loop takes several vectors of rows, side by side.

Their chains of dependent operations then overlap. They also share each inner loop, with its loads
of coefficients and of running sums.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ppl_core import ops
from ppl_core.graph.node import BOOL, INT
from ppl_core.loops.builder import Builder
from ppl_core.loops.ir import For, Instruction, Pointer, Statement, Value
from ppl_core.loops.schedule import Group, code_size, cost_of, goes_by_lane, space_of
from ppl_core.loops.target import Target

MIN_COST = 2**16
"""A loop that costs less gains too little in a fit to repay its compiling."""
MIN_ROW_COST, LONG_ROW_COST = 20, 500
"""Rows of the second cost fill a loop of few iterations."""
_COST_BY_LANE = 16
MAX_SIZE = 760
"""Instructions in the jammed loop, past which compiling is slow and registers run out."""


class Copy(NamedTuple):
    """One more vector of rows."""

    distance: Value
    """From the first one, in rows."""
    values: dict[Any, Value]
    """What stands in it for each value of the first one."""


def vectors_at_once(group: Group, rows: int, target: Target) -> int:
    """Each costs compile time, and some of them go to waste in the last iteration."""
    if not group.rows or target.lanes_are_threads or cost_of(group) < MIN_COST:
        return 1
    cost = cost_of(group) / group.rows
    by_lane = sum(math.prod(space_of(x)) for x in group.members if goes_by_lane(x, group.rows))
    # Such loads and stores keep the CPU busy as it is.
    if cost < max(MIN_ROW_COST, _COST_BY_LANE * by_lane / group.rows):
        return 1
    size, blocks = code_size(group, group.unroll_limit), -(-rows // target.block)
    for vectors in (4, 2):
        is_full = blocks >= 3 * vectors or (blocks % vectors == 0 and cost >= LONG_ROW_COST)
        if is_full and vectors * size <= MAX_SIZE:
            return vectors
    return 1


def later_rows(b: Builder, first: Value, remaining: Value, number: int) -> Copy:
    """A vector past the end has no active lane. Outside tiles, it reads the first one's rows."""
    distance = b.pure("lanes", (number,), INT)
    left = b.here(ops.subtract, (remaining, distance), INT, False)
    exists = b.here(ops.less, (b.literal(0), left), BOOL, False)
    later = b.here(ops.add, (first, distance), INT, False)
    start = b.here(ops.where, (exists, later, first), INT, False)
    return Copy(distance, {first: start, remaining: left})


def jam(body: Sequence[Statement], copies: Sequence[Copy]) -> list[Statement]:
    """Repeat the work on rows for each of `copies`."""
    jammed: list[Statement] = []
    for update, statements in itertools.groupby(body, lambda x: getattr(x, "update", None)):
        if update:
            jammed += _in_turn([x for x in statements if isinstance(x, Instruction)], copies)
            continue
        for x in statements:
            if isinstance(x, For):
                jammed.append(dataclasses.replace(x, body=jam(x.body, copies)))
                continue
            later = [y for copy in copies for y in _copy(x, copy)] if _is_per_row(x, copies) else []
            # A vector past the end stores over the first one, which must win.
            jammed += [*later, x] if x.op == "store" else [x, *later]
    return jammed


def _in_turn(update: Sequence[Instruction], copies: Sequence[Copy]) -> list[Instruction]:
    """Finish each vector's update of a running result before the next one's starts."""
    repeated, jammed = [], list(update)
    for x in update:
        if _is_per_row(x, copies) or x.result is None or x.result.definition is None:
            repeated.append(x)
            jammed += _copy(x, copies[0])
    return jammed + [y for copy in copies[1:] for x in repeated for y in _copy(x, copy)]


def _is_per_row(x: Instruction, copies: Sequence[Copy]) -> bool:
    known = copies[0].values
    return x.op == "declare" or any(
        arg.offset in known or arg.buffer.is_tiled if type(arg) is Pointer else arg in known
        for arg in x.args
    )


def _copy(x: Instruction, copy: Copy) -> Iterator[Instruction]:
    args = []
    for arg in x.args:
        if type(arg) is not Pointer:
            args.append(copy.values.get(arg, arg))
            continue
        offset = copy.values.get(arg.offset, arg.offset)
        if arg.buffer.is_tiled:
            moved = Value(INT)
            yield Instruction(ops.add, (offset, copy.distance), moved)
            offset = moved
        args.append(Pointer(arg.buffer, offset))
    if x.result:
        copy.values[x.result] = Value(x.result.dtype, x.result.is_vector)
    yield Instruction(x.op, tuple(args), copy.values.get(x.result))
