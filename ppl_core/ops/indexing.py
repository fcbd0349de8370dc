"""Reading and accumulating by integer arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl_core.graph.extents import as_shape, broadcast_shapes
from ppl_core.graph.node import FLOAT, INT, Extent, Node, Op, Shape
from ppl_core.ops.axes import align_batches, insert_axes, move_axis
from ppl_core.ops.elementwise import elementwise, flat, numbers
from ppl_core.ops.shape import arange, broadcast_to


def _wrap(index: np.ndarray, length: np.ndarray) -> np.ndarray:
    if not index.size:
        return index
    if np.ndim(length):  # Each case of a loop that stops has its own.
        index, length = np.broadcast_arrays(index, length)
        for bad in np.flatnonzero((index < -length) | (index >= length))[:1]:
            _wrap(index.flat[bad], length.flat[bad])
        return np.where(index < 0, index + length, index)
    low, high = index.min(), index.max()
    if low < -length or high >= length:
        bad = high if high >= length else low
        raise IndexError(f"index {bad} is out of range for an axis of length {length}")
    return np.where(index < 0, index + length, index) if low < 0 else index


wrap_index = elementwise("wrap_index", _wrap, flat, typing=numbers, cost=4)
"""`(index, length)` to the position counted from the start. Out of range, it is an error."""


def _index_shape(indices: Sequence[Node]) -> Shape:
    if any(index.dtype != INT for index in indices):
        raise TypeError("indices must be integers")
    return broadcast_shapes([index.shape for index in indices], *indices)


def _infer_gather(axis: int, x: Node, *indices: Node) -> tuple[Shape, str]:
    return (*x.shape[:axis], *_index_shape(indices), *x.shape[axis + len(indices) :]), x.dtype


def _gather(axis: int, x: np.ndarray, *indices: np.ndarray) -> np.ndarray:
    if len(indices) == 1:
        return x.take(indices[0], axis)
    key: tuple[Any, ...] = (*[slice(None)] * axis, *indices)
    return x[key]


def _gather_gradient(node: Node, g: Node) -> list[Node]:
    x, *indices = node.inputs
    return [scatter(g, indices, x.shape[node.attr : node.attr + len(indices)], node.attr)]


def _case_numbers(size: Extent, rank: int) -> Node:
    return insert_axes(arange(size), 1, rank)


def _batch_gather(node: Node, inputs: Sequence[Node], batched: Sequence[bool]) -> Node:
    axis, (x, *indices) = node.attr, inputs
    if not any(batched[1:]):
        return gather(x, indices, axis + 1)
    rank = len(_index_shape(node.inputs[1:]))
    indices = align_batches(indices, batched[1:], rank)
    if batched[0]:
        indices = [_case_numbers(x.shape[0], rank), *indices]
        x = move_axis(x, 0, axis)
    return move_axis(gather(x, indices, axis), axis, 0)


GATHER = Op(
    "gather", _infer_gather, _gather, _gather_gradient, _batch_gather, masks=True, picks=True
)


def gather(x: Node, indices: Sequence[Node], axis: int = 0) -> Node:
    """Index adjacent axes, from `axis` on, by arrays that broadcast together.

    The indices must be in range and not negative: pass any others through `wrap_index`.
    """
    return GATHER(x, *indices, attr=axis)


class Scatter(NamedTuple):
    axis: int
    rank: int
    """How many indices there are."""
    mode: str
    """Values that meet are combined by "add" or "maximum", starting from zero."""


def _infer_scatter(attr: Scatter, values: Node, *operands: Node) -> tuple[Shape, str]:
    indices, extents = operands[: attr.rank], operands[attr.rank :]
    behind = values.shape[attr.axis + len(_index_shape(indices)) :]
    return (*values.shape[: attr.axis], *as_shape(extents), *behind), values.dtype


def _scatter(attr: Scatter, values: np.ndarray, *operands: np.ndarray) -> np.ndarray:
    indices, extents = operands[: attr.rank], [int(n) for n in operands[attr.rank :]]
    is_plain = attr.rank == values.ndim == indices[0].ndim == 1
    if is_plain and attr.mode == "add" and values.dtype == FLOAT:
        return np.bincount(np.broadcast_to(indices[0], values.shape), values, extents[0])
    behind = values.shape[attr.axis + max(index.ndim for index in indices) :]
    out = np.zeros((*values.shape[: attr.axis], *extents, *behind), values.dtype)
    getattr(np, attr.mode).at(out, (*[slice(None)] * attr.axis, *indices), values)
    return out


def scatter_indices(node: Node) -> tuple[Node, ...]:
    return node.inputs[1 : 1 + node.attr.rank]


def _scatter_gradient(node: Node, g: Node) -> list[Node]:
    if node.attr.mode != "add":
        raise NotImplementedError("a scatter by maximum has no gradient")
    return [gather(g, scatter_indices(node), node.attr.axis)]


def _batch_scatter(node: Node, inputs: Sequence[Node], batched: Sequence[bool]) -> Node:
    axis, count, mode = node.attr
    values, indices, extents = inputs[0], inputs[1 : 1 + count], inputs[1 + count :]
    flags = batched[1 : 1 + count]
    if not any(flags):
        return scatter(values, indices, extents, axis + 1, mode)
    size = indices[list(flags).index(True)].shape[0]
    rank = len(_index_shape(scatter_indices(node)))
    indices = [_case_numbers(size, rank), *align_batches(indices, flags, rank)]
    values = move_axis(broadcast_to(values, (size, *node.inputs[0].shape)), 0, axis)
    return move_axis(scatter(values, indices, [size, *extents], axis, mode), axis, 0)


SCATTER = Op("scatter", _infer_scatter, _scatter, _scatter_gradient, _batch_scatter, linear=True)


def scatter(
    values: Node,
    indices: Sequence[Node],
    extents: Sequence[Extent],
    axis: int = 0,
    mode: str = "add",
) -> Node:
    """The transpose of `gather`, onto axes of `extents`; `values` has the gathered shape."""
    return SCATTER(values, *indices, *extents, attr=Scatter(axis, len(indices), mode))
