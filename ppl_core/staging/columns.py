"""Columns: a node from each turn of a Python loop, computed for all turns as one array."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from ppl_core import ops
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import Node, constant
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import is_data, rebuild
from ppl_core.ops.shape import CONCATENATE, EMBED, SLICE
from ppl_core.transforms.vectorize import vectorize

MIN_PIECES = 32
MIN_ALIKE = 8
MAX_DEPTH = 100
MAX_REPEATS = 4
"""A recurrence that is still written out would be computed anew for each of its turns."""

Column = tuple[Node, ...]


class IrregularError(Exception):
    pass


def form_of(node: Node) -> Hashable:
    """What nodes must share to be one op in all turns."""
    if node.is_data:
        return None
    if node.op.batch is None:
        return node
    return node.op, node.attr, node.shape, *[(x.shape, x.dtype) for x in node.inputs]


def inputs_of(column: Column) -> list[Column]:
    return list(zip(*[x.inputs for x in column], strict=True))


def is_constant(column: Column) -> bool:
    return all(x is column[0] for x in column)


def in_any_turn(node: Node, inputs: Sequence[Node]) -> Node:
    """Put a node on other inputs, among which may be the start of a window that moves."""
    if node.op not in (SLICE, EMBED) or inputs[1].is_data:
        return node.with_inputs(inputs)
    (axis, step), (x, start, _) = node.attr, inputs
    length = (node if node.op is SLICE else x).shape[axis]
    index = start if length == 1 else start + step * ops.arange(length)
    if node.op is SLICE:
        return ops.insert_axes(ops.gather(x, [index], axis), axis, 1 - index.ndim)
    values = ops.drop_axes(x, [axis]) if length == 1 else x
    return ops.scatter(values, [index], [node.shape[axis]], axis)


def _kinds(column: Column) -> list[list[int]]:
    """Sort the turns into sets that can be computed together."""
    keys: Sequence[Hashable] = [form_of(x) for x in column]
    if len(set(keys)) == 1:
        # A few large operands are not worth a copy for each turn.
        large = [xs for xs in inputs_of(column) if xs[0].static_size > column[0].static_size]
        few = [xs for xs in large if 1 < len(set(xs)) <= len(xs) // 2]
        keys = few[0] if few else keys
    kinds = defaultdict(list)
    for turn, key in enumerate(keys):
        kinds[key].append(turn)
    return list(kinds.values())


class Tables:
    """Stacks columns, whose nodes have one shape and dtype. It may raise `IrregularError`."""

    def __init__(self) -> None:
        self._known: dict[Column, Node] = {}
        self._seen: set[Node] = set()
        self._visits = 0

    def of(self, column: Column, depth: int = 0) -> Node:
        if column not in self._known:
            self._known[column] = self._stack(column, depth + 1)
        return self._known[column]

    def _stack(self, column: Column, depth: int) -> Node:
        first = column[0]
        if is_constant(column):
            return ops.broadcast_to(first, (len(column), *first.shape))
        if all(x.is_data for x in column):
            return constant(np.array(evaluate(column)))
        if len(kinds := _kinds(column)) > 1:
            parts = [tuple([column[turn] for turn in turns]) for turns in kinds]
            tables = [self.of(x, depth) if len(x) >= MIN_ALIKE else ops.stack(x) for x in parts]
            order = np.argsort(np.concatenate(kinds))
            return ops.gather(ops.concatenate(tables), [constant(order)])

        self._seen.update(column)
        self._visits += len(set(column))
        if depth > MAX_DEPTH or self._visits > MAX_REPEATS * len(self._seen):
            raise IrregularError
        inputs, stacks = list(first.inputs), {}
        for place, xs in enumerate(inputs_of(column)):
            if not is_constant(xs):
                inputs[place] = variable(None, xs[0].shape, xs[0].dtype)
                stacks[inputs[place]] = self.of(xs, depth)
        return vectorize([in_any_turn(first, inputs)], stacks, len(column))[0]


def _rolled_stack(node: Node, _: Node) -> Node:
    if node.op is not CONCATENATE or node.loops or len(node.inputs) < MIN_PIECES:
        return node
    axis, pieces = node.attr, list[Node]()
    for shape, group in itertools.groupby(node.inputs, lambda x: x.static_shape):
        if len(column := tuple(group)) < MIN_PIECES:
            pieces += column
            continue
        try:
            table = ops.move_axis(Tables().of(column), 0, axis)
        except (IrregularError, NotImplementedError):  # the latter from an op that cannot batch
            return node
        joined = (*shape[:axis], len(column) * shape[axis], *shape[axis + 1 :])
        pieces.append(ops.reshape(table, joined))
    return ops.concatenate(pieces, axis)


def roll_stacks(outputs: Sequence[Node]) -> list[Node]:
    """Compute the many pieces of a concatenation together."""
    return rebuild(outputs, _rolled_stack, is_data)
