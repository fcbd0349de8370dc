"""Terms whose rows differ only in their data, and so can be given other rows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence

from ppl_core import ops
from ppl_core.graph.extents import has_literal_shape
from ppl_core.graph.node import Node
from ppl_core.graph.walk import is_data, toposort
from ppl_core.ops.axes import LABEL, REARRANGE
from ppl_core.ops.cumulative import CUMSUM
from ppl_core.ops.indexing import GATHER
from ppl_core.ops.linalg import CHOLESKY, SOLVE, SOLVE_LOWER
from ppl_core.ops.reduction import MATMUL, Reduction
from ppl_core.ops.shape import BROADCAST, CONCATENATE, EMBED, RESHAPE, SLICE, with_extent
from ppl_core.rewrite.lanes import lane_axis

Axes = list[int | None]
Column = tuple[Node, int]
"""Data, and its axis that runs over the rows."""


def _broadcast_axis(x: Node, axis: int, ndim: int) -> int | None:
    own = axis - (ndim - x.ndim)
    return own if own >= 0 and x.shape[own] != 1 else None


def operand_axes(node: Node, axis: int) -> Axes | None:
    """Find the rows in each operand; None if one row of the node depends on others."""
    op, inputs = node.op, node.inputs
    unused: Axes = [None] * (len(inputs) - 1)
    if isinstance(op, ops.Elementwise) or op is ops.STOP_GRADIENT or op is BROADCAST:
        return [_broadcast_axis(x, axis, node.ndim) for x in inputs]
    if op is REARRANGE:
        return [node.attr[axis]]
    if isinstance(op, Reduction):
        return [[a for a in range(inputs[0].ndim) if a not in node.attr][axis]]
    if op is SLICE and node.attr[0] != axis:
        return [axis, *unused]
    if op is CONCATENATE and node.attr != axis:
        return [axis] * len(inputs)
    if op is MATMUL and node.ndim == 2:
        return [0, None] if axis == 0 else [None, 1]
    if op is GATHER:
        rank = max(x.ndim for x in inputs[1:])
        if node.attr <= axis < node.attr + rank:
            return [None, *[_broadcast_axis(x, axis - node.attr, rank) for x in inputs[1:]]]
    return None


def axes_behind(node: Node, axis: int) -> Axes | None:
    """Add to `operand_axes` the ops that the data stage has no need to see through."""
    op, shape, behind = node.op, node.static_shape, node.ndim - axis
    others: Axes = [None] * (len(node.inputs) - 1)
    if op is LABEL or (op in (CUMSUM, EMBED) and node.attr[0] != axis):
        return [axis, *others]
    if op is RESHAPE and has_literal_shape(node) and has_literal_shape(node.inputs[0]):
        old, wanted = node.inputs[0].static_shape, (math.prod(shape[:axis]), shape[axis])
        same = [a for a in range(len(old)) if (math.prod(old[:a]), old[a]) == wanted]
        return [same[0], *others] if same else None
    if op in (MATMUL, CHOLESKY, SOLVE, SOLVE_LOWER) and behind > 2:
        fits = [x.ndim >= behind and x.shape[-behind] != 1 for x in node.inputs]
        return [x.ndim - behind if fit else None for x, fit in zip(node.inputs, fits, strict=True)]
    if op in (MATMUL, SOLVE, SOLVE_LOWER) and behind == 1:
        return [None, node.inputs[1].ndim - 1]
    if op is MATMUL:
        return [node.inputs[0].ndim - 2, None]
    if op is GATHER and axis < node.attr:
        return [axis, *others]
    if op is GATHER and behind <= node.inputs[0].ndim - node.attr - len(others):
        return [node.inputs[0].ndim - behind, *others]
    return operand_axes(node, axis)


class RowGraph:
    """The part of a graph that is computed row by row, down to its columns of data."""

    def __init__(self, nodes: dict[Node, tuple[int, Axes]]) -> None:
        self.nodes = nodes
        """Users first, each with its own axis of rows and those of its operands."""
        found = [
            (x, axis)
            for node, (_, axes) in nodes.items()
            for x, axis in zip(node.inputs, axes, strict=True)
            if axis is not None and x.is_data
        ]
        self.columns: list[Column] = list(dict.fromkeys(found))

    @staticmethod
    def under(bodies: Sequence[Node]) -> RowGraph | None:
        """Return None if some unknown has an element for each row."""
        row_axes = {body: lane_axis(body.static_shape) for body in bodies}
        nodes = {}
        for node in reversed(toposort(bodies, is_data)):
            axis = row_axes.get(node)
            if axis is None or node.is_data:
                continue
            axes = operand_axes(node, axis)
            if axes is None:
                return None
            for x, own in zip(node.inputs, axes, strict=True):
                if own is not None and not x.is_data and row_axes.setdefault(x, own) != own:
                    return None
            nodes[node] = (axis, axes)
        return RowGraph(nodes)

    def group_indices(self) -> Counter[Node]:
        """Count the gathers of unknowns by each column. One of several elements counts for more."""
        counts: Counter[Node] = Counter()
        for node in self.nodes:
            if node.op is GATHER and len(node.inputs) == 2 and (node.inputs[1], 0) in self.columns:
                index = node.inputs[1]
                if index.ndim == 1:
                    width = node.static_size // index.static_size
                    counts[index] += min(width, 3 * math.ceil(width / 8))
        return counts

    def cost_per_row(self) -> float:
        return sum(
            getattr(node.op, "cost", 1) * node.static_size / node.static_shape[axis]
            for node, (axis, _) in self.nodes.items()
        )

    def with_columns(
        self,
        count: int,
        column: Callable[[Node, int], Node],
        shared: Callable[[Node, Node], Node] = lambda _, x: x,
    ) -> dict[Node, Node]:
        """Rebuild every node on `count` rows, with each column replaced.

        An operand x that is the same for all rows becomes `shared(node, x)`.
        """
        new: dict[Node, Node] = {}
        for node, (own, axes) in reversed(self.nodes.items()):
            inputs = [
                shared(node, x) if axis is None else column(x, axis) if x.is_data else new[x]
                for x, axis in zip(node.inputs, axes, strict=True)
            ]
            if node.op is BROADCAST:
                new[node] = ops.broadcast_to(inputs[0], with_extent(node.shape, own, count))
            else:
                new[node] = node.with_inputs(inputs)
        return new
