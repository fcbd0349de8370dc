"""Reductions and running totals along axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence, Set
from typing import Any

from ppl_core import ops
from ppl_core.graph.node import BOOL, FLOAT, INT, Node
from ppl_core.ops.cumulative import cumulative_sum
from ppl_core.ops.reduction import finite_peak
from ppl_core.tensor.convert import (
    Axis,
    TensorLike,
    as_axes,
    as_axis,
    as_dtype,
    as_floats,
    as_tensor,
    product,
)
from ppl_core.tensor.elementwise import comparable, isclose
from ppl_core.tensor.indexing import along
from ppl_core.tensor.shapes import diff, flat_or_axis, size


def _reduce(
    fold: Callable[[Node, Sequence[int]], Node], x: TensorLike, axis: Axis, keepdims: bool
) -> Node:
    x = as_tensor(x)
    # As in NumPy, a scalar may be reduced over its "only" axis.
    axes = () if not x.ndim and axis in (0, -1) else tuple(sorted(as_axes(axis, x.ndim)))
    result = fold(x, axes)
    return ops.restore_axes(result, axes) if keepdims else result


def _summands(x: TensorLike, dtype: Any, acc_dtype: Any) -> Node:
    """Integers that are to give floats become floats first, so that they cannot overflow."""
    is_widened = dtype is not None and as_dtype(dtype) == FLOAT
    return as_tensor(x, dtype=acc_dtype or (FLOAT if is_widened else None))


def sum(
    x: TensorLike,
    axis: Axis = None,
    dtype: Any = None,
    keepdims: bool = False,
    acc_dtype: Any = None,
) -> Node:
    """The elements are added as `acc_dtype`, and the total is cast to `dtype`."""
    return as_tensor(_reduce(ops.sum, _summands(x, dtype, acc_dtype), axis, keepdims), dtype=dtype)


def prod(
    x: TensorLike,
    axis: Axis = None,
    dtype: Any = None,
    keepdims: bool = False,
    acc_dtype: Any = None,
    no_zeros_in_input: bool = False,
) -> Node:
    """The gradient is right with zeros, whatever `no_zeros_in_input` says."""
    return as_tensor(_reduce(ops.prod, _summands(x, dtype, acc_dtype), axis, keepdims), dtype=dtype)


def max(x: TensorLike, axis: Axis = None, keepdims: bool = False) -> Node:
    return _reduce(ops.max, x, axis, keepdims)


def min(x: TensorLike, axis: Axis = None, keepdims: bool = False) -> Node:
    return _reduce(ops.min, x, axis, keepdims)


def ptp(x: TensorLike, axis: Axis = None, keepdims: bool = False) -> Node:
    return max(x, axis, keepdims) - min(x, axis, keepdims)


def any(x: TensorLike, axis: Axis = None, keepdims: bool = False) -> Node:
    return _reduce(ops.any, x, axis, keepdims)


def all(x: TensorLike, axis: Axis = None, keepdims: bool = False) -> Node:
    return _reduce(ops.all, x, axis, keepdims)


def count_nonzero(x: TensorLike, axis: Axis = None, keepdims: bool = False) -> Node:
    return sum(as_tensor(x, dtype=BOOL), axis, keepdims=keepdims)


def mean(
    x: TensorLike,
    axis: Axis = None,
    dtype: Any = None,
    keepdims: bool = False,
    acc_dtype: Any = None,
) -> Node:
    """The result is a float: `dtype` is that of the sum."""
    x = as_tensor(x)
    return sum(x, axis, dtype or FLOAT, keepdims, acc_dtype) / (size(x, axis) if x.ndim else 1)


def average(x: TensorLike, axis: int | None = None, weights: TensorLike = None) -> Node:
    if weights is None:
        return mean(x, axis)
    x, weights = as_tensor(x), as_tensor(weights)
    if weights.ndim == 1 and axis is not None:
        weights = ops.insert_axes(weights, 1, x.ndim - 1 - as_axis(axis, x.ndim))
    return sum(x * weights, axis) / sum(ops.broadcast_to(weights, x.shape), axis)


def var(
    x: TensorLike, axis: Axis = None, ddof: int = 0, keepdims: bool = False, corrected: bool = False
) -> Node:
    """It takes two passes, so `corrected` has nothing to improve."""
    x = as_floats(x)
    squares = (x - mean(x, axis, keepdims=True)) ** 2
    return sum(squares, axis, keepdims=keepdims) / (size(x, axis) - ddof)


def std(
    x: TensorLike, axis: Axis = None, ddof: int = 0, keepdims: bool = False, corrected: bool = False
) -> Node:
    return ops.sqrt(var(x, axis, ddof, keepdims))


def cov(
    m: TensorLike,
    y: TensorLike = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
) -> Node:
    parts = [as_floats(x) for x in (m, y) if x is not None]
    rows = ops.concatenate([x[None] if x.ndim == 1 else x if rowvar else x.T for x in parts])
    centred = rows - mean(rows, 1, keepdims=True)
    return (centred @ centred.T / (rows.shape[1] - (1 - bias if ddof is None else ddof))).squeeze()


def allclose(
    a: TensorLike, b: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Node:
    return all(isclose(a, b, rtol, atol, equal_nan))


def isin(element: TensorLike, test_elements: TensorLike, *, invert: bool = False) -> Node:
    """Whether each element equals one of `test_elements`."""
    wanted = sorted(test_elements) if isinstance(test_elements, Set) else test_elements
    element, wanted = comparable(element, wanted)
    found = any(ops.equal(element[..., None], ops.reshape(wanted, [product(wanted.shape)])), -1)
    return ~found if invert else found


def logsumexp(x: TensorLike, axis: Axis = None, keepdims: bool = False) -> Node:
    return _reduce(ops.logsumexp, x, axis, keepdims)


def softmax(x: TensorLike, axis: Axis = None) -> Node:
    """Normalise exp(x) to sum to 1 over `axis`: by default, over all axes."""
    x = as_floats(x)
    weights = ops.exp(x - _reduce(finite_peak, x, axis, keepdims=True))
    return weights / sum(weights, axis, keepdims=True)


def log_softmax(x: TensorLike, axis: Axis = None) -> Node:
    x = as_floats(x)
    shifted = x - _reduce(finite_peak, x, axis, keepdims=True)
    return shifted - ops.log(sum(ops.exp(shifted), axis, keepdims=True))


def _first_position(extreme: Callable[..., Node]) -> Callable[[Node, Sequence[int]], Node]:
    def fold(x: Node, axes: Sequence[int]) -> Node:
        wins = ops.equal(x, ops.restore_axes(extreme(x, axes), axes))
        if x.dtype == FLOAT:
            wins |= ops.isnan(x)
        count = size(x, axes)
        lengths = [n if axis in axes else 1 for axis, n in enumerate(x.shape)]
        return ops.min(ops.where(wins, ops.reshape(ops.arange(count), lengths), count), axes)

    return fold


def argmax(x: TensorLike, axis: Axis = None, keepdims: bool = False) -> Node:
    return _reduce(_first_position(ops.max), x, axis, keepdims)


def argmin(x: TensorLike, axis: Axis = None, keepdims: bool = False) -> Node:
    return _reduce(_first_position(ops.min), x, axis, keepdims)


def cumsum(x: TensorLike, axis: int | None = None) -> Node:
    return cumulative_sum(*flat_or_axis(x, axis))


def _accumulate(combine: Callable[..., Node], identity: float, x: Node, axis: int) -> Node:
    rows, loop = ops.move_axis(x, axis, 0), ops.Loop()
    initial = ops.broadcast_to(as_tensor(identity, dtype=x.dtype), rows.shape[1:])
    update = combine(loop.carry(0, initial), ops.gather(rows, [loop.step()]))
    (history,) = loop.run(rows.shape[0], [initial], [update])
    return ops.move_axis(ops.slice_axis(history, 0, 1, rows.shape[0]), 0, axis)


def cumprod(x: TensorLike, axis: int | None = None) -> Node:
    x, axis = flat_or_axis(x, axis)
    return _accumulate(ops.multiply, 1, ops.cast(x, INT) if x.dtype == BOOL else x, axis)


def logcumsumexp(x: TensorLike, axis: int | None = None) -> Node:
    return _accumulate(ops.logaddexp, -math.inf, *flat_or_axis(as_floats(x), axis))


def trapezoid(y: TensorLike, x: TensorLike = None, dx: TensorLike = 1.0, axis: int = -1) -> Node:
    y = as_floats(y)
    axis = as_axis(axis, y.ndim)
    if x is not None:
        x = as_tensor(x)
        is_line = x.ndim == 1
        dx = ops.insert_axes(diff(x), 1, y.ndim - 1 - axis) if is_line else diff(x, axis=axis)
    return sum(0.5 * (along(y, axis, slice(1, None)) + along(y, axis, slice(-1))) * dx, axis)


def bincount(x: TensorLike, weights: TensorLike = None, minlength: Any = 0) -> Node:
    """Count, or sum `weights`, by label. Data must decide the labels."""
    x = as_tensor(x)
    if x.ndim != 1 or x.dtype != INT:
        raise TypeError("`bincount` needs a vector of integers")
    highest = ops.max(ops.concatenate([x, as_tensor([-1])]))
    length = ops.extent(ops.maximum(highest + 1, as_tensor(minlength or 0)))
    values = ops.broadcast_to(1 if weights is None else as_floats(weights), x.shape)
    # A negative label would wrap around, so it is sent out of range.
    return ops.scatter(values, [ops.wrap_index(ops.where(x < 0, length, x), length)], [length])
