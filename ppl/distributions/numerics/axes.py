"""Operations on the last axes of a tensor, which hold one event."""

from __future__ import annotations

from ppl_core import ops, tensor
from ppl_core.graph.extents import current
from ppl_core.graph.node import Extent, Node, ShapeError, as_node


def sum_last(x: Node, ndim: int = 1) -> Node:
    return ops.sum(x, range(x.ndim - ndim, x.ndim))


def logsumexp_last(x: Node) -> Node:
    return ops.logsumexp(x, [x.ndim - 1])


def diagonal(matrices: Node) -> Node:
    return tensor.diagonal(matrices, 0, -2, -1)


def as_number(length: Extent) -> Node:
    return ops.as_float(as_node(length))


def stretch_last(x: Node, *lengths: Extent) -> Node:
    """Broadcast the last axes, which may be missing, to `lengths`."""
    return ops.broadcast_to(x, (*x.shape[: max(x.ndim - len(lengths), 0)], *lengths))


def literal(length: Extent, name: str) -> int:
    """Return a length on which the form of a density depends."""
    value = current(length)
    if value is None:
        raise ShapeError(f"`{name}` must be known when the distribution is made")
    return value


def require_length(subject: str, have: Extent, want: Extent, reason: str) -> None:
    lengths = current(have), current(want)
    if None not in lengths and lengths[0] != lengths[1]:
        raise ShapeError(f"{subject} has length {lengths[0]}, but {reason} {lengths[1]}")
