"""Reshaping, joining, splitting and repeating."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl_core import ops
from ppl_core.graph.extents import broadcast_shapes, current, current_shape, same_extent
from ppl_core.graph.node import Extent, Node, Shape, ShapeError
from ppl_core.graph.walk import describe
from ppl_core.ops.cumulative import cumulative_sum
from ppl_core.ops.ordering import search_sorted
from ppl_core.ops.shape import with_extent
from ppl_core.tensor.convert import (
    Axis,
    TensorLike,
    as_axes,
    as_axis,
    as_extents,
    as_integer,
    as_tensor,
    current_value,
    product,
)
from ppl_core.tensor.indexing import along, take


def shape(x: TensorLike) -> Shape:
    return as_tensor(x).shape


def ndim(x: TensorLike) -> int:
    return as_tensor(x).ndim


def size(x: TensorLike, axis: Axis = None) -> Extent:
    x = as_tensor(x)
    return product([x.shape[a] for a in as_axes(axis, x.ndim)])


def reshape(x: TensorLike, newshape: Any, *, ndim: int | None = None) -> Node:
    """One length may be -1. `ndim` is implied by the shape, and ignored."""
    x, extents = as_tensor(x), list(as_extents(newshape))
    if extents.count(-1) > 1:
        raise ShapeError("only one length can be -1")
    if -1 in extents:
        have, want = list(x.shape), [n for n in extents if n != -1]
        for n in list(want):  # What cancels needs no division, so a symbol stays itself.
            if n in have and n != 0:
                have.remove(n)
                want.remove(n)
        total, part = product(have), product(want)
        now_total, now_part = current(total), current(part)
        if now_part == 0 or (now_total and now_part and now_total % now_part):
            wanted = tuple([current(n) for n in extents])
            raise ShapeError(f"cannot reshape {describe(x)} from {current_shape(x)} to {wanted}")
        extents[extents.index(-1)] = total if part == 1 else total // part
    return ops.reshape(x, extents)


def flatten(x: TensorLike, ndim: int = 1) -> Node:
    """Keep the first `ndim - 1` axes and join the rest into one."""
    x = as_tensor(x)
    if not 1 <= ndim <= max(x.ndim, 1):
        raise ValueError(f"cannot flatten {describe(x)} from {x.ndim} to {ndim} dimensions")
    return ops.reshape(x, (*x.shape[: ndim - 1], product(x.shape[ndim - 1 :])))


def ravel(x: TensorLike) -> Node:
    return flatten(x)


def flat_or_axis(x: TensorLike, axis: int | None) -> tuple[Node, int]:
    """Read the axis of a function for which None means the flattened tensor."""
    x = as_tensor(x)
    return (flatten(x), 0) if axis is None else (x, as_axis(axis, x.ndim))


def transpose(x: TensorLike, axes: Sequence[int] | None = None) -> Node:
    x = as_tensor(x)
    order = tuple(reversed(range(x.ndim))) if axes is None else as_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ShapeError(f"the axes {axes} do not match the {x.ndim} of {describe(x)}")
    return ops.rearrange(x, order)


def matrix_transpose(x: TensorLike) -> Node:
    return swapaxes(x, -1, -2)


def swapaxes(x: TensorLike, axis1: int, axis2: int) -> Node:
    x = as_tensor(x)
    a, b = as_axis(axis1, x.ndim), as_axis(axis2, x.ndim)
    return ops.rearrange(x, [{a: b, b: a}.get(axis, axis) for axis in range(x.ndim)])


def moveaxis(x: TensorLike, source: Axis, destination: Axis) -> Node:
    x = as_tensor(x)
    moves = dict(zip(as_axes(destination, x.ndim), as_axes(source, x.ndim), strict=True))
    rest = (axis for axis in range(x.ndim) if axis not in moves.values())
    return ops.rearrange(x, [moves[a] if a in moves else next(rest) for a in range(x.ndim)])


def _is_new(axis: Any) -> bool:
    return isinstance(axis, str) and axis == "x"


def dimshuffle(x: TensorLike, pattern: Sequence[int | str]) -> Node:
    """Permute axes: "x" makes a new one of length 1, and one left out must have length 1."""
    x = as_tensor(x)
    kept = iter(as_axes([a for a in pattern if not _is_new(a)], x.ndim))  # type: ignore[misc]
    return ops.rearrange(x, [None if _is_new(a) else next(kept) for a in pattern])


def expand_dims(x: TensorLike, axis: int | Sequence[int]) -> Node:
    x = as_tensor(x)
    return ops.restore_axes(x, as_axes(axis, x.ndim + np.size(axis)))


def squeeze(x: TensorLike, axis: Axis = None) -> Node:
    x = as_tensor(x)
    if axis is None:
        axis = [a for a, n in enumerate(x.shape) if n == 1]
    return ops.drop_axes(x, as_axes(axis, x.ndim))


def shape_padleft(x: TensorLike, n_ones: int = 1) -> Node:
    return ops.insert_axes(as_tensor(x), 0, n_ones)


def shape_padright(x: TensorLike, n_ones: int = 1) -> Node:
    x = as_tensor(x)
    return ops.insert_axes(x, x.ndim, n_ones)


def atleast_Nd(x: TensorLike, *, n: int = 1, left: bool = True) -> Node:
    x = as_tensor(x)
    return ops.insert_axes(x, 0 if left else x.ndim, n - x.ndim)


def atleast_1d(x: TensorLike, *, left: bool = True) -> Node:
    return atleast_Nd(x, n=1, left=left)


def atleast_2d(x: TensorLike, *, left: bool = True) -> Node:
    return atleast_Nd(x, n=2, left=left)


def atleast_3d(x: TensorLike, *, left: bool = True) -> Node:
    """New axes go on the left, as in PyTensor."""
    return atleast_Nd(x, n=3, left=left)


def specify_shape(x: TensorLike, shape: Any) -> Node:
    """Check a shape, in which None stands for any length."""
    x = as_tensor(x)
    lengths = list(shape) if isinstance(shape, Sequence) else as_extents(shape)
    if len(lengths) != x.ndim:
        raise ShapeError(f"{describe(x)} has shape {current_shape(x)}, not {shape}")
    pairs = zip(x.shape, lengths, strict=True)
    wanted = [a if b is None else same_extent(a, as_integer(b, "a length"), x) for a, b in pairs]
    return ops.reshape(x, wanted)


def broadcast_to(x: TensorLike, shape: Any) -> Node:
    return ops.broadcast_to(as_tensor(x), as_extents(shape))


def broadcast_arrays(*tensors: TensorLike) -> tuple[Node, ...]:
    return tuple(ops.broadcast_together(*map(as_tensor, tensors)))


def broadcast_shape(*tensors: TensorLike) -> Shape:
    nodes = [as_tensor(x) for x in tensors]
    return broadcast_shapes([x.shape for x in nodes], *nodes)


def _pieces(tensors: Any) -> list[Node]:
    pieces = [as_tensor(x) for x in tensors]
    if not pieces:
        raise ValueError("there must be at least one tensor to join")
    return pieces


def concatenate(tensors: Any, axis: int | None = 0) -> Node:
    pieces = _pieces(tensors)
    if axis is None:
        return ops.concatenate([flatten(x) for x in pieces])
    if not all(x.ndim for x in pieces):
        raise ShapeError("scalars cannot be concatenated: `stack` them, or index each with None")
    return ops.concatenate(pieces, as_axis(axis, pieces[0].ndim))


def join(axis: int, *tensors: TensorLike) -> Node:
    return concatenate(tensors, axis)


def append(x: TensorLike, values: TensorLike, axis: int | None = None) -> Node:
    return concatenate([x, values], axis)


def stack(tensors: Any, axis: int = 0) -> Node:
    pieces = _pieces(tensors)
    return ops.stack(pieces, as_axis(axis, pieces[0].ndim + 1))


def hstack(tensors: Any) -> Node:
    pieces = [atleast_1d(x) for x in _pieces(tensors)]
    return concatenate(pieces, 0 if pieces[0].ndim == 1 else 1)


def vstack(tensors: Any) -> Node:
    return concatenate([atleast_2d(x) for x in tensors])


def column_stack(tensors: Any) -> Node:
    return concatenate([atleast_Nd(x, n=2, left=False) for x in tensors], 1)


def horizontal_stack(*tensors: TensorLike) -> Node:
    return concatenate(tensors, 1)


def vertical_stack(*tensors: TensorLike) -> Node:
    return concatenate(tensors, 0)


def block(blocks: Any) -> Node:
    """Assemble nested lists of blocks; the innermost lists are joined along the last axis."""

    def assemble(part: Any) -> tuple[Node, int]:
        if not isinstance(part, list):
            return as_tensor(part), 0
        pieces, depths = zip(*map(assemble, part), strict=True)
        rank = max(depths[0] + 1, *[x.ndim for x in pieces])
        return concatenate([atleast_Nd(x, n=rank) for x in pieces], -depths[0] - 1), depths[0] + 1

    return assemble(blocks)[0]


def split(x: TensorLike, splits_size: Any, *, n_splits: int | None = None, axis: int = 0) -> Any:
    """Cut into pieces of the given lengths, as PyTensor does: they are not NumPy's positions."""
    x, lengths = as_tensor(x), as_extents(splits_size)
    axis = as_axis(axis, x.ndim)
    if n_splits not in (None, len(lengths)):
        raise ValueError(f"{len(lengths)} lengths cannot make {n_splits} pieces")
    same_extent(x.shape[axis], sum(lengths), x)
    return [ops.slice_axis(x, axis, sum(lengths[:i]), n) for i, n in enumerate(lengths)]


def flip(x: TensorLike, axis: Axis = None) -> Node:
    x = as_tensor(x)
    axes = as_axes(axis, x.ndim)
    return x[tuple([slice(None, None, -1 if a in axes else 1) for a in range(x.ndim)])]


def roll(x: TensorLike, shift: TensorLike, axis: int | None = None) -> Node:
    x = as_tensor(x)
    if axis is None:
        return ops.reshape(roll(flatten(x), shift, 0), x.shape)
    axis, shift = as_axis(axis, x.ndim), as_integer(shift, "a shift")
    length = x.shape[axis]
    if isinstance(shift, int) and isinstance(length, int):
        cut = -shift % max(length, 1)
        return ops.concatenate([along(x, axis, slice(cut, None)), along(x, axis, slice(cut))], axis)
    return take(x, (ops.arange(length) - shift) % length, axis)


def repeat(x: TensorLike, repeats: TensorLike, axis: int | None = None) -> Node:
    (x, axis), counts = flat_or_axis(x, axis), as_tensor(repeats)
    known = current_value(counts)
    if counts.ndim > 1 or counts.dtype == "float64" or (known is not None and np.any(known < 0)):
        raise ValueError("`repeats` must be a count, or a vector of counts")
    length = x.shape[axis]
    if counts.ndim:
        counts = ops.broadcast_to(counts, (length,))
        places = ops.arange(ops.extent(ops.sum(counts)))
        return take(x, search_sorted(cumulative_sum(counts, 0), places, right=True), axis)
    count = as_integer(counts, "`repeats`")
    spread = ops.insert_axes(x, axis + 1)
    spread = ops.broadcast_to(spread, with_extent(spread.shape, axis + 1, count))
    return ops.reshape(spread, with_extent(x.shape, axis, product([length, count])))


def tile(x: TensorLike, reps: Any) -> Node:
    counts = as_extents(reps)
    x = atleast_Nd(x, n=len(counts))
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, x.shape, strict=True))
    spread = ops.rearrange(x, [a for axis in range(x.ndim) for a in (None, axis)])
    spread = ops.broadcast_to(spread, [n for pair in pairs for n in pair])
    return ops.reshape(spread, [product(pair) for pair in pairs])


def pad(
    x: TensorLike, pad_width: Any, mode: str = "constant", *, constant_values: TensorLike = 0
) -> Node:
    """Pad as NumPy does, in the modes constant, edge, wrap, reflect and symmetric."""
    x = as_tensor(x)
    widths = np.broadcast_to(np.asarray(pad_width), (x.ndim, 2)).tolist()
    fills = ops.broadcast_to(as_tensor(constant_values), (x.ndim, 2))
    for axis, (before, after) in enumerate(widths):
        if before == after == 0:
            continue
        before, after = (ops.extent(as_tensor(width)) for width in (before, after))
        if mode == "constant":
            left = ops.broadcast_to(fills[axis, 0], with_extent(x.shape, axis, before))
            right = ops.broadcast_to(fills[axis, 1], with_extent(x.shape, axis, after))
            x = ops.concatenate([left, x, right], axis)
        else:
            length = x.shape[axis]
            x = take(x, _fold(ops.arange(before + length + after) - before, length, mode), axis)
    return x


def _fold(position: Node, length: Extent, mode: str) -> Node:
    """Find the element that a position outside an axis copies."""
    if mode == "edge":
        return ops.minimum(ops.maximum(position, 0), length - 1)
    if mode == "wrap":
        return position % length
    if mode not in ("reflect", "symmetric"):
        modes = "constant, edge, wrap, reflect and symmetric"
        raise NotImplementedError(f"`pad` has the modes {modes}, not {mode!r}")
    period = 2 * length if mode == "symmetric" else ops.maximum(2 * length - 2, 1)
    phase = position % period
    return ops.where(phase < length, phase, period - phase - int(mode == "symmetric"))


def diff(
    x: TensorLike, n: int = 1, axis: int = -1, prepend: TensorLike = None, append: TensorLike = None
) -> Node:
    x = as_tensor(x)
    axis = as_axis(axis, x.ndim)
    pieces = [as_tensor(piece) for piece in (prepend, x, append) if piece is not None]
    edge = with_extent(x.shape, axis, 1)
    x = ops.concatenate([p if p.ndim else ops.broadcast_to(p, edge) for p in pieces], axis)
    if n < 0:
        raise ValueError(f"the order of a difference cannot be negative, got {n}")
    for _ in range(n):
        x = along(x, axis, slice(1, None)) - along(x, axis, slice(-1))
    return x
