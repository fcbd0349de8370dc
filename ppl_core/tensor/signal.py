"""Convolutions, as products with the matrix of a signal's windows."""

from __future__ import annotations

from typing import Any

from ppl_core import ops
from ppl_core.graph.extents import current, current_shape, same_extent
from ppl_core.graph.node import Extent, Node, ShapeError
from ppl_core.graph.walk import describe
from ppl_core.tensor.convert import TensorLike, as_literal, as_tensor, larger, product, smaller


def _windows(x: Node, starts: Node, offsets: Node, before: Extent, after: Extent) -> Node:
    """Pad the last axis with zeros, and replace it by two: the window, and the place in it."""
    last = x.ndim - 1
    if (before, after) != (0, 0):
        x = ops.embed(x, last, before, before + x.shape[last] + after)
    positions = ops.insert_axes(starts, 1) + offsets
    return ops.gather(x, [ops.wrap_index(positions, x.shape[last])], last)


def convolve1d(in1: TensorLike, in2: TensorLike, mode: str = "full") -> Node:
    """Convolve along the last axis, as `scipy.signal.convolve` does; other axes broadcast."""
    signal, kernel = as_tensor(in1), as_tensor(in2)
    if not (signal.ndim and kernel.ndim):
        raise ShapeError("a convolution needs tensors with at least one axis")
    n, k = signal.shape[-1], kernel.shape[-1]
    first: Extent
    if mode == "full":
        first, count = 0, n + k - 1
    elif mode == "same":
        first, count = (k - 1) // 2, n
    elif mode == "valid":
        first, count = smaller(n, k) - 1, larger(n, k) - smaller(n, k) + 1
    else:
        raise ValueError(f"`mode` must be 'full', 'valid' or 'same', got {mode!r}")
    if (current(k) or 0) > (current(n) or float("inf")):  # Windows are as wide as the shorter one.
        signal, kernel, k = kernel, signal, n
    windows = _windows(signal, ops.arange(count) + first, k - 1 - ops.arange(k), k - 1, k - 1)
    return ops.matmul(windows, kernel[..., None])[..., 0]


def convolve(a: TensorLike, v: TensorLike, mode: str = "full") -> Node:
    """`numpy.convolve`, whose mode "same" has the length of the longer vector."""
    a, v = as_tensor(a, ndim=1), as_tensor(v, ndim=1)
    is_shorter = (current(a.shape[0]) or float("inf")) < (current(v.shape[0]) or 0)
    return convolve1d(v, a, mode) if is_shorter else convolve1d(a, v, mode)


def conv1d(
    input: TensorLike,
    filters: TensorLike,
    *,
    stride: int = 1,
    padding: Any = "valid",
    dilation: int = 1,
    flip: bool = False,
) -> Node:
    """Slide filters (out, in, width) along an input (..., in, length), giving (..., out, steps).

    As in a network's layer, the filters are not reversed unless `flip` is set. `padding` is
    "valid", "same", "causal", "full", a number of zeros for each end, or a pair of such numbers.
    """
    x, filters = as_tensor(input), as_tensor(filters)
    if x.ndim < 2 or filters.ndim != 3:
        raise ShapeError(
            "`conv1d` needs an input (..., channels, length) and filters (out, channels, width), "
            f"got {current_shape(x)} and {current_shape(filters)}"
        )
    stride, dilation = as_literal(stride, "`stride`"), as_literal(dilation, "`dilation`")
    if stride < 1 or dilation < 1:
        raise ValueError("`stride` and `dilation` must be at least 1")
    outputs, channels, width = filters.shape
    same_extent(x.shape[-2], channels, x, filters)
    reach = (width - 1) * dilation
    before, after = _padding(padding, reach)
    room = x.shape[-1] + before + after - reach
    if current(room) is not None and current(room) < 1:  # type: ignore[operator]
        raise ShapeError(f"{describe(x)}, of shape {current_shape(x)}, is shorter than its filters")
    steps = (room - 1) // stride + 1
    windows = _windows(x, ops.arange(steps) * stride, ops.arange(width) * dilation, before, after)
    # One product for the whole batch: a row for each step of each case.
    batch, depth = x.shape[:-2], product([channels, width])
    rows = ops.reshape(windows.swapaxes(-3, -2), [product([*batch, steps]), depth])
    weights = ops.reshape(filters[..., ::-1] if flip else filters, [outputs, depth])
    return ops.reshape(rows @ weights.T, [*batch, steps, outputs]).mT


def _padding(padding: Any, reach: Extent) -> tuple[Extent, Extent]:
    if isinstance(padding, str):
        named: dict[str, tuple[Extent, Extent]] = {
            "valid": (0, 0),
            "same": (reach // 2, reach - reach // 2),
            "causal": (reach, 0),
            "full": (reach, reach),
        }
        if padding not in named:
            raise ValueError(f"`padding` must be a number or one of {list(named)}, not {padding!r}")
        return named[padding]
    before, after = padding if isinstance(padding, tuple | list) else (padding, padding)
    before, after = as_literal(before, "`padding`"), as_literal(after, "`padding`")
    if before < 0 or after < 0:
        raise ValueError(f"`padding` cannot be negative, got {padding}")
    return before, after
