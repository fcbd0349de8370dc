"""The shape of a variable, from its parameters and from `shape`, `size`, `dims` or `observed`."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl_core.graph.extents import as_extent, current
from ppl_core.graph.node import INT, Extent, Node, Shape, ShapeError, constant

MAX_ELEMENTS = 2**40
"""Of a variable or a dimension. It keeps every count of bytes far inside 64 bits."""


class ObservedShape(tuple):
    """The shape of the observations. It gives way to parameters that follow `set_data`."""


def now(shape: Shape) -> tuple[int | None, ...]:
    """Return a shape under the data as it is now."""
    return tuple([current(n) for n in shape])


def to_extent(length: Any) -> Extent:
    if isinstance(length, Node):
        return as_extent(length)
    if isinstance(length, np.ndarray) and length.size == 1:
        length = length.item()
    if isinstance(length, bool) or not isinstance(length, numbers.Integral):
        raise TypeError(f"a length must be a whole number, not {length!r}")
    if abs(int(length)) > MAX_ELEMENTS:
        raise ShapeError(f"a length can be at most {MAX_ELEMENTS:,}, not {length:,}")
    return as_extent(constant(int(length)))


def to_shape(shape: Any) -> Shape:
    """Read a user's `shape` or `size`: a length, a sequence of them, or an integer vector."""
    if isinstance(shape, ObservedShape):
        return shape
    if isinstance(shape, Node) and shape.ndim == 1 and shape.dtype == INT:
        shape = [shape[axis] for axis in range(current(shape.shape[0]) or 0)]
    if isinstance(shape, tuple | list) or (isinstance(shape, np.ndarray) and shape.ndim):
        return tuple([to_extent(n) for n in shape])
    return (to_extent(shape),)


def requested_event_shape(kwargs: Mapping[str, Any], ndim: int) -> Shape | None:
    """Return the last `ndim` lengths of `shape`, `dims` or `observed`, given `dist`'s keywords."""
    if kwargs.get("shape") is None:
        return None
    shape = to_shape(kwargs["shape"])
    if len(shape) < ndim:
        raise ShapeError(f"it needs at least {ndim} axes, but its shape is {now(shape)}")
    return tuple(shape[len(shape) - ndim :])


def fits(have: Shape, want: Shape) -> bool:
    """Whether `have` broadcasts to `want`."""
    pairs = zip(reversed(have), reversed(want), strict=False)
    lengths = [(current(a), current(b)) for a, b in pairs if a != b and a != 1]
    return len(have) <= len(want) and all(a in (1, b, None) or b is None for a, b in lengths)


def batch_shape(implied: Shape, event: Shape, shape: Any = None, size: Any = None) -> Shape:
    """Reconcile the batch shape that parameters imply with what the user asked for."""
    if shape is None and size is None:
        return implied
    if shape is not None and size is not None:
        raise ValueError("give `shape` or `size`, not both")
    full = to_shape(shape) if size is None else (*to_shape(size), *event)
    split = len(full) - len(event)
    batch = tuple(full[:split])
    if split < 0 or now(full[split:]) != now(event) or not fits(implied, batch):
        source = "the observations have" if isinstance(full, ObservedShape) else "it is to have"
        raise ShapeError(
            f"its parameters give it shape {now(implied + event)}, but {source} shape {now(full)}"
        )
    if not isinstance(full, ObservedShape):
        return batch
    padded = (1,) * (split - len(implied)) + implied
    return tuple(
        own if isinstance(own, Node) and current(own) == current(observed) else observed
        for own, observed in zip(padded, batch, strict=True)
    )
