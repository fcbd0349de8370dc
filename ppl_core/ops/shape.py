"""Ops that move or repeat elements without computing on them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ppl_core.graph.extents import (
    as_extent,
    as_shape,
    broadcast_shapes,
    current,
    current_shape,
    is_same_shape,
    same_extent,
)
from ppl_core.graph.node import (
    FLOAT,
    INT,
    Extent,
    Node,
    Op,
    Operand,
    Shape,
    ShapeError,
    as_node,
    constant,
)
from ppl_core.graph.walk import describe
from ppl_core.ops.axes import align_batches, drop_axes, insert_axes, require_fixed
from ppl_core.ops.elementwise import cast


def extent(length: Extent) -> Extent:
    """Return a computed length as a literal, if it is one."""
    return as_extent(length) if isinstance(length, Node) else length


def fill_batches(inputs: Sequence[Node], batched: Sequence[bool]) -> list[Node]:
    """Repeat the operands that lack the batch axis along it."""
    size = inputs[list(batched).index(True)].shape[0]
    return [
        x if has_batch else broadcast_to(x, (size, *x.shape))
        for x, has_batch in zip(inputs, batched, strict=True)
    ]


def _infer_reshape(_: None, x: Node, *extents: Node) -> tuple[Shape, str]:
    shape = as_shape(extents)
    old, new = current_shape(x), tuple([current(n) for n in shape])
    if None not in old + new and math.prod(old) != math.prod(new):  # type: ignore[arg-type]
        raise ShapeError(f"cannot reshape {describe(x)} from {old} to {new}")
    return shape, x.dtype


def _batch_reshape(node: Node, inputs: Sequence[Node], batched: Sequence[bool]) -> Node:
    require_fixed(node, batched[1:])
    return reshape(inputs[0], (inputs[0].shape[0], *node.shape))


RESHAPE = Op(
    "reshape",
    _infer_reshape,
    lambda _, x, *shape: x.reshape([int(n) for n in shape]),
    lambda node, g: [reshape(g, node.inputs[0].shape)],
    _batch_reshape,
    picks=True,
)


def reshape(x: Node, shape: Sequence[Extent]) -> Node:
    return x if is_same_shape(x.shape, shape) else RESHAPE(x, *shape)


def _infer_broadcast(_: None, x: Node, *extents: Node) -> tuple[Shape, str]:
    shape = as_shape(extents)
    pairs = zip(reversed(x.shape), reversed(shape), strict=False)
    lengths = [(current(have), current(want)) for have, want in pairs if have is not want]
    if x.ndim > len(shape) or any(a not in (1, b, None) and b is not None for a, b in lengths):
        wanted = tuple([current(n) for n in shape])
        raise ShapeError(f"cannot broadcast {describe(x)} from {current_shape(x)} to {wanted}")
    return shape, x.dtype


def _batch_broadcast(node: Node, inputs: Sequence[Node], batched: Sequence[bool]) -> Node:
    require_fixed(node, batched[1:])
    (x,) = align_batches(inputs[:1], [True], node.ndim)
    return broadcast_to(x, (x.shape[0], *node.shape))


BROADCAST = Op(
    "broadcast",
    _infer_broadcast,
    lambda _, x, *shape: np.broadcast_to(x, [int(n) for n in shape]),
    None,  # A sum, which is defined in terms of this; `transforms.gradient` knows both.
    _batch_broadcast,
    picks=True,
)


def broadcast_to(x: Operand, shape: Sequence[Extent]) -> Node:
    x = as_node(x)
    return x if is_same_shape(x.shape, shape) else BROADCAST(x, *shape)


def broadcast_together(*operands: Node) -> list[Node]:
    shape = broadcast_shapes([x.shape for x in operands], *operands)
    return [broadcast_to(x, shape) for x in operands]


def zeros(shape: Sequence[Extent], dtype: str = FLOAT) -> Node:
    return broadcast_to(constant(np.zeros((), dtype)), shape)


ARANGE = Op("arange", lambda _, n: ((as_extent(n),), INT), lambda _, n: np.arange(n))


def arange(length: Extent) -> Node:
    return ARANGE(length)


def with_extent(shape: Shape, axis: int, length: Extent) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _window(attr: tuple[int, int], start: np.ndarray, length: int) -> tuple[slice, ...]:
    axis, step = attr
    stop = int(start) + step * length
    window = slice(int(start), stop if stop >= 0 else None, step) if length else slice(0)
    return (*[slice(None)] * axis, window)


def _check_window(whole: Extent, start: Node, length: Extent, step: int) -> None:
    if start.loops:
        raise ShapeError("a slice inside `scan` cannot move with the step: index with an array")
    count = current(length)
    first, size = current(start), current(whole)
    if count and first is not None and size is not None:
        last = first + step * (count - 1)
        if not (0 <= first < size and 0 <= last < size):
            raise IndexError(f"elements {first} to {last} are outside an axis of length {size}")


def _infer_slice(attr: tuple[int, int], x: Node, start: Node, length: Node) -> tuple[Shape, str]:
    axis, step = attr
    count = as_extent(length)
    _check_window(x.shape[axis], start, count, step)
    return with_extent(x.shape, axis, count), x.dtype


def _infer_embed(attr: tuple[int, int], x: Node, start: Node, length: Node) -> tuple[Shape, str]:
    axis, step = attr
    whole = as_extent(length)
    _check_window(whole, start, x.shape[axis], step)
    return with_extent(x.shape, axis, whole), x.dtype


def _embed(attr: tuple[int, int], x: np.ndarray, start: np.ndarray, length: int) -> np.ndarray:
    axis = attr[0]
    out = np.zeros((*x.shape[:axis], int(length), *x.shape[axis + 1 :]), x.dtype)
    out[_window(attr, start, x.shape[axis])] = x
    return out


def _window_gradient(node: Node, g: Node) -> list[Node]:
    x, start, _ = node.inputs
    inverse = EMBED if node.op is SLICE else SLICE
    return [inverse(g, start, x.shape[node.attr[0]], attr=node.attr)]


def _batch_window(node: Node, inputs: Sequence[Node], batched: Sequence[bool]) -> Node:
    require_fixed(node, batched[1:])
    return node.op(*inputs, attr=(node.attr[0] + 1, node.attr[1]))


SLICE: Op = Op(
    "slice",
    _infer_slice,
    lambda attr, x, start, length: x[_window(attr, start, int(length))],
    _window_gradient,
    _batch_window,
    masks=True,
    picks=True,
)
EMBED: Op = Op("embed", _infer_embed, _embed, _window_gradient, _batch_window, moves=True)


def slice_axis(x: Node, axis: int, start: Extent, length: Extent, step: int = 1) -> Node:
    """Take `length` elements from `start`, all of which must exist."""
    return SLICE(x, start, length, attr=(axis, step))


def embed(x: Node, axis: int, start: Extent, length: Extent, step: int = 1) -> Node:
    """The inverse of `slice_axis`: put x among zeros, on an axis of `length`."""
    return EMBED(x, start, length, attr=(axis, step))


def take_at(x: Node, position: Extent, axis: int = 0) -> Node:
    """Take one position, counted from the start, and drop its axis."""
    return drop_axes(slice_axis(x, axis, position, 1), [axis])


def _infer_concatenate(axis: int, *pieces: Node) -> tuple[Shape, str]:
    first = pieces[0]
    shape = list(first.shape)
    for piece in pieces[1:]:
        if piece.ndim != first.ndim:
            shapes = f"{current_shape(first)} and {current_shape(piece)}"
            raise ShapeError(f"cannot join {describe(first)} and {describe(piece)}: {shapes}")
        for i, length in enumerate(piece.shape):
            joined = i == axis
            shape[i] = shape[i] + length if joined else same_extent(shape[i], length, first, piece)
    return tuple(shape), first.dtype


def _concatenate_gradient(node: Node, g: Node) -> list[Node]:
    axis, pieces = node.attr, []
    start: Extent = 0
    for x in node.inputs:
        pieces.append(slice_axis(g, axis, start, x.shape[axis]))
        start = start + x.shape[axis]
    return pieces


CONCATENATE = Op(
    "concatenate",
    _infer_concatenate,
    lambda axis, *pieces: np.concatenate(pieces, axis),
    _concatenate_gradient,
    lambda node, xs, batched: concatenate(fill_batches(xs, batched), node.attr + 1),
    moves=True,
)


def concatenate(pieces: Sequence[Node], axis: int = 0) -> Node:
    dtype = np.result_type(*{x.dtype for x in pieces}).name
    pieces = [cast(x, dtype) for x in pieces]
    return pieces[0] if len(pieces) == 1 else CONCATENATE(*pieces, attr=axis)


def stack(pieces: Sequence[Node], axis: int = 0) -> Node:
    return concatenate([insert_axes(x, axis) for x in pieces], axis)
