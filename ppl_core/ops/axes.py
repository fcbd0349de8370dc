"""Ops that keep every element once, and at most turn the axes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl_core.graph.extents import current, current_shape
from ppl_core.graph.node import Node, Op, Shape, ShapeError, Slot
from ppl_core.graph.walk import describe

Order = tuple[int | None, ...]


def require_fixed(node: Node, batched: Sequence[bool]) -> None:
    if any(batched):
        raise NotImplementedError(f"the shape of `{node.op.name}` must be the same in every case")


def _same(_: object, x: Node) -> tuple[Shape, str]:
    return x.shape, x.dtype


def _batch_same(node: Node, inputs: Sequence[Node], _: Sequence[bool]) -> Node:
    return node.with_inputs(inputs)


LABEL = Op("label", _same, lambda _, x: x, lambda _, g: [g], _batch_same, picks=True)
STOP_GRADIENT = Op(
    "stop_gradient", _same, lambda _, x: x, lambda *_: [None], _batch_same, linear=True
)


def label(x: Node, name: str | None) -> Node:
    """Give an expression a name, and an identity apart from equal expressions."""
    return LABEL(x, attr=Slot(name, x.dtype))


def stop_gradient(x: Node) -> Node:
    return STOP_GRADIENT(x)


def _infer_rearrange(order: Order, x: Node) -> tuple[Shape, str]:
    for axis, length in enumerate(x.shape):
        if axis not in order and current(length) not in (1, None):
            raise ShapeError(f"cannot drop axis {axis} of {describe(x)}: {current_shape(x)}")
    return tuple([1 if axis is None else x.shape[axis] for axis in order]), x.dtype


def _rearrange(order: Order, x: np.ndarray) -> np.ndarray:
    kept = [axis for axis in order if axis is not None]
    dropped = [axis for axis in range(x.ndim) if axis not in kept]
    shape = [1 if axis is None else x.shape[axis] for axis in order]
    return x.transpose(kept + dropped).reshape(shape)


def _rearrange_gradient(node: Node, g: Node) -> list[Node]:
    order, axes = node.attr, range(node.inputs[0].ndim)
    return [rearrange(g, [order.index(axis) if axis in order else None for axis in axes])]


REARRANGE = Op(
    "rearrange",
    _infer_rearrange,
    _rearrange,
    _rearrange_gradient,
    lambda node, xs, _: rearrange(xs[0], [0, *[a if a is None else a + 1 for a in node.attr]]),
    picks=True,
)


def rearrange(x: Node, order: Sequence[int | None]) -> Node:
    """Permute axes. None makes a new axis of length 1; an axis left out must have length 1."""
    order = tuple(order)
    return x if order == tuple(range(x.ndim)) else REARRANGE(x, attr=order)


def insert_axes(x: Node, position: int, count: int = 1) -> Node:
    return rearrange(x, [*range(position), *[None] * count, *range(position, x.ndim)])


def drop_axes(x: Node, axes: Sequence[int]) -> Node:
    return rearrange(x, [axis for axis in range(x.ndim) if axis not in axes])


def move_axis(x: Node, source: int, destination: int) -> Node:
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(destination, source)
    return rearrange(x, order)


def matrix_transpose(x: Node) -> Node:
    return move_axis(x, x.ndim - 1, x.ndim - 2)


def align_batches(inputs: Sequence[Node], batched: Sequence[bool], ndim: int) -> list[Node]:
    """Pad batched operands to `ndim` axes behind their first, so that they still broadcast."""
    return [
        insert_axes(x, 1, ndim + 1 - x.ndim) if has_batch else x
        for x, has_batch in zip(inputs, batched, strict=True)
    ]
