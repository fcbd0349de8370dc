"""NumPy's indexing, for reading and for writing into a copy."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ppl_core import ops
from ppl_core.graph.extents import broadcast_shapes, current, current_shape, is_same
from ppl_core.graph.node import BOOL, FLOAT, INT, Extent, Length, Node, Shape, constant, scalar_of
from ppl_core.graph.walk import describe
from ppl_core.ops.axes import REARRANGE
from ppl_core.ops.cumulative import cumulative_sum
from ppl_core.ops.lookup import LOOKUP
from ppl_core.ops.shape import with_extent
from ppl_core.ops.trimmed import is_steps_taken
from ppl_core.tensor.convert import (
    TensorLike,
    are_labels,
    as_axis,
    as_extents,
    as_integer,
    as_literal,
    as_tensor,
    current_value,
    larger,
    product,
    smaller,
)
from ppl_core.tensor.labels import is_categorical, vocabulary_of


class Window(NamedTuple):
    axis: int
    start: Extent
    length: Extent
    step: int


@dataclass(frozen=True)
class Selection:
    """`source[key]` as three moves: cut `windows`, put axes in `order`, gather from `axis` on."""

    source: Node
    windows: list[Window]
    order: list[int | None]
    indices: list[Node]
    axis: int

    def arranged(self) -> Node:
        x = self.source
        for window in self.windows:
            x = ops.slice_axis(x, *window)
        return ops.rearrange(x, self.order)

    def read(self) -> Node:
        x = self.arranged()
        return ops.gather(x, self.indices, self.axis) if self.indices else x

    def spread(self, values: Node, mode: str = "add") -> Node:
        """The transpose of `read`: put `values` where they came from, among zeros."""
        if self.indices:
            extents = self.arranged().shape[self.axis : self.axis + len(self.indices)]
            values = ops.scatter(values, self.indices, extents, self.axis, mode)
        axes = range(self.source.ndim)
        x = ops.rearrange(values, [self.order.index(a) if a in self.order else None for a in axes])
        for axis, start, _, step in self.windows:
            x = ops.embed(x, axis, start, self.source.shape[axis], step)
        return x


_origins: weakref.WeakKeyDictionary[Node, tuple[Node, list[Any]]] = weakref.WeakKeyDictionary()
"""What each `x[key]` was made from, for `set_subtensor`."""


def getitem(x: Node, key: Any) -> Node:
    items = _read_key(key if isinstance(key, tuple) else (key,), x)
    result = _select(x, items).read()
    if not (x.ndim or result.ndim):
        return x
    # Equal expressions are one object, but x[1:, 1:] and x[1:][:, 1:] write into different tensors.
    while result is x or _origins.setdefault(result, (x, items))[0] is not x:
        result = REARRANGE(result, attr=tuple(range(result.ndim)))
    return result


def along(x: Node, axis: int, item: Any) -> Node:
    """Index one axis, counted from 0."""
    return _select(x, _read_key((*[slice(None)] * axis, item), x)).read()


def _may_be_labels(item: Any) -> bool:
    if item is None or item is Ellipsis or type(item) in (int, Length):
        return False
    if isinstance(item, slice):
        return any(not isinstance(x, Node) and _may_be_labels(x) for x in (item.start, item.stop))
    return vocabulary_of(item) is not None or is_categorical(item) or are_labels(item)


def _read_key(key: tuple[Any, ...], x: Node) -> list[Any]:
    labelled = [number for number, item in enumerate(key) if _may_be_labels(item)]
    items = [0 if n in labelled else _read_item(item, x) for n, item in enumerate(key)]
    taken = list(map(_axes_taken, items))
    for number in labelled if sum(taken) <= x.ndim else ():
        is_from_end = any(item is Ellipsis for item in key[:number])
        axis = x.ndim - sum(taken[number:]) if is_from_end else sum(taken[:number])
        items[number] = _read_item(x.locate(axis, key[number]), x)
    return items


def _read_item(item: Any, x: Node) -> Any:
    if item is None or item is Ellipsis or type(item) in (int, Length, slice):
        return item
    index = as_tensor(item)
    if index.dtype == FLOAT and 0 in index.shape:
        return ops.cast(index, INT)
    if index.dtype == FLOAT:
        known = current_value(index)
        has_missing = known is not None and np.isnan(known).any()
        advice = "it has missing values" if has_missing else "convert it with `.astype(int)`"
        raise IndexError(
            f"an index into {describe(x)} must hold integers or booleans, "
            f"but {describe(index)} holds floats: {advice}"
        )
    if index.dtype == BOOL and not index.ndim:
        raise IndexError(
            f"the index into {describe(x)} is a single boolean: convert it with `.astype(int)`"
        )
    return as_integer(index, "an index") if not index.ndim else index


def _axes_taken(item: Any) -> int:
    if isinstance(item, Node) and item.dtype == BOOL:
        return item.ndim
    return 0 if item is None or item is Ellipsis else 1


def _select(x: Node, items: list[Any]) -> Selection:
    spare = x.ndim - sum(map(_axes_taken, items))
    if spare < 0:
        raise IndexError(f"too many indices for {describe(x)}, which has shape {current_shape(x)}")
    if sum(item is Ellipsis for item in items) > 1:
        raise IndexError("an index can have only one ellipsis")
    windows: list[Window] = []
    order: list[int | None] = []
    arrays: dict[int, Node] = {}
    runs: dict[int, int] = {}  # From each integer or array in the key to its place in `order`.
    moving: list[tuple[int, Node]] = []
    axis = 0
    for number, item in enumerate(items):
        if item is None:
            order.append(None)
        elif item is Ellipsis:
            order.extend(range(axis, axis + spare))
            axis += spare
        elif isinstance(item, slice):
            positions = _moving_positions(item)
            if positions is not None:
                moving.append((len(order), checked(positions, x, axis)))
                arrays[axis] = moving[-1][1]
            else:
                windows.extend(_window(item, axis, x.shape[axis]))
                order.append(axis)
        else:
            runs[number] = len(order)
            if isinstance(item, int) and is_steps_taken(x.shape[axis]):
                arrays[axis] = checked(constant(item), x, axis)  # The kernel knows where that is.
            elif isinstance(item, int):
                windows.append(Window(axis, _position(item, x, axis), 1, 1))
            elif item.op is LOOKUP and not item.ndim:  # as for an integer, to get its kernel
                windows.append(Window(axis, item, 1, 1))
            elif item.dtype == BOOL:
                _check_mask(item, x, axis)
                arrays.update(enumerate(nonzero(item), axis))
            else:
                arrays[axis] = checked(item, x, axis)
        axis += _axes_taken(item)
    order.extend(range(axis, x.ndim))
    if moving and sum(index.ndim for index in arrays.values()) > 1:
        raise NotImplementedError("a slice that moves cannot be combined with another, or an array")
    # Indexed axes stay in place if they stand together in the key; otherwise they come first.
    together = bool(runs) and max(runs) - min(runs) == len(runs) - 1
    place = moving[0][0] if moving else runs[min(runs)] if together else 0
    order[place:place] = arrays
    broadcast_shapes([(), *[index.shape for index in arrays.values()]], *arrays.values())
    return Selection(x, windows, order, list(arrays.values()), place)


def _out_of_range(index: int, x: Node, axis: int, origin: str = "") -> IndexError:
    return IndexError(
        f"index {index}{origin} is out of range for axis {axis} of {describe(x)}, "
        f"which has length {current(x.shape[axis])}"
    )


def _position(index: int, x: Node, axis: int) -> Extent:
    length = current(x.shape[axis])
    if length is not None and not -length <= index < length:
        raise _out_of_range(index, x, axis)
    return index if index >= 0 else x.shape[axis] + index


def checked(index: Node, x: Node, axis: int) -> Node:
    """Count an index from the start. If data decides it, a mistake raises here and now."""
    length = None if is_steps_taken(x.shape[axis]) else current(x.shape[axis])
    known = current_value(index)
    if length is not None and known is not None and known.size:
        low, high = known.min(), known.max()
        if low < -length or high >= length:
            origin = f", from {describe(index)}," if index.varies else ""
            raise _out_of_range(high if high >= length else low, x, axis, origin)
    return ops.wrap_index(index, x.shape[axis])


def _check_mask(mask: Node, x: Node, axis: int) -> None:
    for have, want in zip(current_shape(mask), current_shape(x)[axis:], strict=False):
        if have != want and None not in (have, want):
            raise IndexError(
                f"a mask of shape {current_shape(mask)} does not fit axis {axis} of "
                f"{describe(x)}, which has shape {current_shape(x)}"
            )


def _window(item: slice, axis: int, length: Extent) -> list[Window]:
    """Clamp a slice to its axis, as Python does. One that takes everything needs no window."""
    step = 1 if item.step is None else as_literal(item.step, "the step of a slice")
    if step == 0:
        raise ValueError("the step of a slice cannot be zero")
    start, stop = (
        None if bound is None else as_integer(bound, "the bound of a slice")
        for bound in (item.start, item.stop)
    )
    if (start is None or is_same(start, 0)) and stop is None and step == 1:
        return []
    if isinstance(length, int) and not isinstance(start, Node) and not isinstance(stop, Node):
        span = range(length)[start:stop:step]
        return [Window(axis, span.start if span else 0, len(span), step)]

    low, high = (0, length) if step > 0 else (-1, length - 1)

    def clamp(bound: Extent | None, default: Extent) -> Extent:
        if bound is None:
            return default
        from_end, from_start = larger(length + bound, low), smaller(bound, high)
        if isinstance(bound, int):
            return from_end if bound < 0 else from_start
        return ops.where(bound < 0, from_end, from_start)

    if step > 0:
        first = 0 if start is None or is_same(start, 0) else clamp(start, low)
        last = clamp(stop, high)
        # Written so that x[k:] and x[:-k] have the very same length.
        if stop is None and isinstance(start, int) and start > 0:
            reach = clamp(-start, high)
        else:
            reach = last if is_same(first, 0) else larger(last - first, 0)
    else:
        first = clamp(start, high)
        reach = length if start is stop is None else larger(first - clamp(stop, low), 0)
    count = reach if abs(step) == 1 else (reach + (abs(step) - 1)) // abs(step)
    return [Window(axis, first, count, step)]


def _split_offset(bound: Node) -> tuple[Node, int]:
    """Write an integer as an expression plus a literal."""
    if bound.op in (ops.add, ops.subtract):
        left, right = bound.inputs
        if bound.op is ops.add and scalar_of(left) is not None:
            left, right = right, left
        if scalar_of(right) is not None:
            base, offset = _split_offset(left)
            return base, offset + scalar_of(right) * (1 if bound.op is ops.add else -1)
    return bound, 0


def _moving_positions(item: slice) -> Node | None:
    """List the positions of a slice like `t - 3 : t`, whose length is fixed but not its place."""
    if not (isinstance(item.start, Node) and isinstance(item.stop, Node)):
        return None
    (base, first), (other, last) = _split_offset(item.start), _split_offset(item.stop)
    if base is not other or current_value(base) is not None:
        return None
    step = 1 if item.step is None else as_literal(item.step, "the step of a slice")
    return base + constant(np.arange(first, last, step))


def flatnonzero(x: TensorLike) -> Node:
    """List the flat positions of the true elements. Data must decide how many there are."""
    mask = ops.cast(as_tensor(x), BOOL)
    if mask.is_data:
        return constant(np.flatnonzero(mask.eval()))
    mask = ops.reshape(mask, [product(mask.shape)])
    count = ops.extent(ops.sum(mask))
    slots = ops.where(mask, cumulative_sum(mask, 0) - 1, count)
    found = ops.scatter(ops.arange(mask.shape[0]), [slots], [count + 1])
    return ops.slice_axis(found, 0, 0, count)


def nonzero(x: TensorLike, return_matrix: bool = False) -> Any:
    x = as_tensor(x)
    positions = unravel_index(flatnonzero(x), x.shape)
    return ops.stack(positions) if return_matrix else positions


def _is_column_major(order: str) -> bool:
    if order not in ("C", "F"):
        raise ValueError(f"`order` must be 'C' or 'F', got {order!r}")
    return order == "F"


def unravel_index(indices: TensorLike, dims: Any, order: str = "C") -> tuple[Node, ...]:
    if _is_column_major(order):
        return unravel_index(indices, as_extents(dims)[::-1])[::-1]
    rest, positions = as_tensor(indices), []
    for length in reversed(as_extents(dims)[1:]):
        positions.append(rest % length)
        rest = rest // length
    return (rest, *reversed(positions))


def ravel_multi_index(multi_index: Any, dims: Any, mode: str = "raise", order: str = "C") -> Node:
    flat, pairs = as_tensor(0), list(zip(multi_index, as_extents(dims), strict=True))
    for index, length in reversed(pairs) if _is_column_major(order) else pairs:
        flat = flat * length + ops.wrap_index(in_range(as_tensor(index), length, mode), length)
    return flat


def in_range(index: Node, length: Extent, mode: str) -> Node:
    """Wrap or clip an index. With "raise" it stays as it is, to be checked where it is used."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"`mode` must be 'raise', 'wrap' or 'clip', got {mode!r}")
    if mode == "clip":
        return ops.minimum(ops.maximum(index, 0), length - 1)
    return index % length if mode == "wrap" else index


def compress(condition: TensorLike, x: TensorLike, axis: int | None = None) -> Node:
    return take(x, flatnonzero(condition), axis)


def take(x: TensorLike, indices: TensorLike, axis: int | None = None, mode: str = "raise") -> Node:
    """An index out of range raises, or is brought into range by `mode="wrap"` or `"clip"`."""
    x = as_tensor(x)
    if axis is None:
        x, axis = x if x.ndim == 1 else ops.reshape(x, [product(x.shape)]), 0
    axis = as_axis(axis, x.ndim)
    index = as_tensor(x.locate(axis, indices) if _may_be_labels(indices) else indices)
    index = in_range(index, x.shape[axis], mode)
    return along(x, axis, ops.cast(index, INT) if index.dtype == BOOL else index)


def take_along_axis(x: TensorLike, indices: TensorLike, axis: int = 0) -> Node:
    x, index = as_tensor(x), as_tensor(indices)
    if index.ndim != x.ndim:
        raise ValueError(f"{describe(x)} and its indices must have the same number of dimensions")
    axis = as_axis(axis, x.ndim)
    grid = [ops.insert_axes(ops.arange(n), 1, x.ndim - 1 - a) for a, n in enumerate(x.shape)]
    return getitem(x, with_extent(tuple(grid), axis, index))


def _origin(part: Node) -> tuple[Node, list[Any]]:
    if not isinstance(part, Node) or part not in _origins:
        raise TypeError("the first argument must be an indexed tensor, like x[1:] or x[index]")
    return _origins[part]


def _whole_mask(x: Node, items: list[Any], values: Node) -> Node | None:
    """Return the mask of `x[mask]`, to broadcast against x, if all its elements get one value."""
    mask = items[0] if len(items) == 1 else None
    if isinstance(mask, Node) and mask.dtype == BOOL and values.ndim <= x.ndim - mask.ndim:
        return ops.insert_axes(mask, mask.ndim, x.ndim - mask.ndim)
    return None


def _fit(values: Node, shape: Shape) -> Node:
    return ops.broadcast_to(ops.drop_axes(values, range(values.ndim - len(shape))), shape)


def set_subtensor(part: Node, y: TensorLike) -> Node:
    """Given `x[key]`, return x with y there. Where an index repeats, the last one wins."""
    (x, items), values = _origin(part), as_tensor(y)
    mask = _whole_mask(x, items, values)
    if mask is not None:
        return ops.where(mask, _fit(values, part.shape[1:]), x)
    selection, fitted = _select(x, items), _fit(values, part.shape)
    count = product(part.shape)
    if values.ndim and any(index.ndim for index in selection.indices) and count != 0:
        ordinals = ops.reshape(ops.arange(count) + 1, part.shape)
        writer = selection.spread(ordinals, "maximum")
        padded = ops.embed(ops.reshape(fitted, [count]), 0, 1, count + 1)
        return ops.where(writer > 0, ops.gather(padded, [writer]), x)
    written = selection.spread(ops.broadcast_to(1.0, part.shape)) > 0.0
    return ops.where(written, selection.spread(fitted) if values.ndim else values, x)


def inc_subtensor(
    part: Node,
    y: TensorLike,
    *,
    set_instead_of_inc: bool = False,
    ignore_duplicates: bool = False,
) -> Node:
    """Given `x[key]`, return x with y added there, once for each time an index occurs."""
    if set_instead_of_inc or ignore_duplicates:
        return set_subtensor(part, y if set_instead_of_inc else part + y)
    (x, items), values = _origin(part), as_tensor(y)
    mask = _whole_mask(x, items, values)
    if mask is not None:
        return ops.where(mask, x + _fit(values, part.shape[1:]), x)
    values = ops.cast(values, INT) if values.dtype == BOOL else values
    return x + _select(x, items).spread(_fit(values, part.shape))
