"""A user's function of one unknown, traced once for a batch of separate problems."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ppl_core import ops
from ppl_core.graph.extents import broadcast_shapes, current_shape, is_same, is_same_shape
from ppl_core.graph.node import Node, Shape, ShapeError
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import is_data, substitute, toposort
from ppl_core.ops.axes import LABEL, REARRANGE
from ppl_core.ops.cumulative import CUMSUM
from ppl_core.ops.indexing import GATHER
from ppl_core.ops.reduction import MATMUL, Reduction
from ppl_core.ops.shape import BROADCAST, CONCATENATE, EMBED, SLICE
from ppl_core.tensor.convert import as_floats, as_tensor, is_sparse
from ppl_core.transforms.vectorize import vectorize


class Traced:
    """`f(x, *args)` for an x of the shape that `shape` and the function's value broadcast to."""

    def __init__(self, f: Callable[..., Any], args: Any, shape: Shape) -> None:
        listed = args if isinstance(args, tuple | list) else [args]
        fixed = [x if is_sparse(x) else as_tensor(x) for x in listed]
        self.x = variable("x", shape)
        value = as_floats(f(self.x, *fixed))
        self.shape = broadcast_shapes([shape, value.shape], self.x, value)
        if not is_same_shape(self.shape, shape):
            self.x = variable("x", self.shape)
            value = as_floats(f(self.x, *fixed))
        if value.ndim > self.x.ndim:
            raise ShapeError(
                f"for an x of shape {current_shape(self.x)} the function has shape "
                f"{current_shape(value)}, but it must give one value for each element of x"
            )
        self.value = ops.broadcast_to(value, self.shape)

    def at(self, x: Node, outputs: Sequence[Node] = ()) -> list[Node]:
        """Put x into the value, and into other `outputs` that were made from it."""
        return substitute([self.value, *outputs], {self.x: ops.broadcast_to(x, self.shape)})

    def at_each(self, points: Node) -> Node:
        """Evaluate along a first axis of points."""
        count = points.shape[0]
        stack = ops.broadcast_to(points, (count, *self.shape))
        return vectorize([self.value], {self.x: stack}, count)[0]

    def mixes(self, axes: Sequence[int]) -> bool:
        """Whether a value plainly depends on elements of x at other places along these axes."""
        order = toposort([self.value], is_data)
        long = [axis - self.x.ndim for axis in axes if not is_same(self.shape[axis], 1)]
        return any(_mixes(order, self.x, axis) for axis in long)


_MIXED = 0
"""In place of an axis, all of which are counted from the end here."""


def _mixes(order: Sequence[Node], x: Node, axis: int) -> bool:
    places = {x: axis}
    for node in order:
        known = [(k, places[y]) for k, y in enumerate(node.inputs) if y in places]
        moved = [_place_in(node, k, place) for k, place in known]
        found = {place for place in moved if place is not None}
        if len(found) > 1 or _MIXED in found:
            return True
        if found:
            (places[node],) = found
    return places.get(order[-1], axis) != axis


def _place_in(node: Node, operand: int, place: int) -> int | None:
    """Follow an axis of an operand into the result. None means that the op is too hard to read."""
    op, attr, axis = node.op, node.attr, place + node.inputs[operand].ndim
    if isinstance(op, ops.Elementwise) or op in (BROADCAST, LABEL, ops.STOP_GRADIENT):
        return place
    if op is REARRANGE:
        return attr.index(axis) - node.ndim if axis in attr else None
    if isinstance(op, Reduction):
        return _MIXED if axis in attr else place + sum(other > axis for other in attr)
    if op in (SLICE, EMBED, CONCATENATE, CUMSUM):
        return _MIXED if axis == (attr if op is CONCATENATE else attr[0]) else place
    if op is MATMUL:
        return _MIXED if place == -1 - operand else place
    if op is GATHER and not operand:
        is_picked = attr <= axis < attr + len(node.inputs) - 1
        if is_picked:  # Several indices may pick each row's own element.
            return _MIXED if len(node.inputs) == 2 else None
        return axis - node.ndim if axis < attr else place
    return None
