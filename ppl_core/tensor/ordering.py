"""Sorting, searching and interpolation."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ppl_core import ops
from ppl_core.graph.extents import same_extent
from ppl_core.graph.node import INT, Node, ShapeError, constant
from ppl_core.graph.walk import describe
from ppl_core.ops.ordering import search_sorted, sorting_order
from ppl_core.tensor.convert import Axis, TensorLike, as_axes, as_floats, as_tensor
from ppl_core.tensor.elementwise import switch
from ppl_core.tensor.indexing import in_range, nonzero, take_along_axis
from ppl_core.tensor.shapes import flat_or_axis, flatten


def argsort(x: TensorLike, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Node:
    """The sort is always stable, and puts NaN last."""
    x, axis = flat_or_axis(x, axis)
    last = x.ndim - 1
    return ops.move_axis(sorting_order(ops.move_axis(x, axis, last)), last, axis)


def sort(x: TensorLike, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Node:
    x, axis = flat_or_axis(x, axis)
    return take_along_axis(x, argsort(x, axis), axis)


def quantile(x: TensorLike, q: TensorLike, axis: Axis = None) -> Node:
    """Interpolate linearly between order statistics. The axes of `q` come first."""
    x, q = as_floats(x), as_floats(q)
    if q.is_data and not np.all((q.eval() >= 0) & (q.eval() <= 1)):
        raise ValueError("quantiles must lie between 0 and 1")
    axes = as_axes(axis, x.ndim)
    kept = [a for a in range(x.ndim) if a not in axes]
    ordered = sort(flatten(ops.rearrange(x, [*kept, *axes]), len(kept) + 1))
    ordered = ops.move_axis(ordered, len(kept), 0)
    last = ordered.shape[0] - 1
    below = ops.cast(ops.floor(q * last), INT)
    share = ops.insert_axes(q * last - below, q.ndim, len(kept))
    low, high = ordered[below], ordered[ops.minimum(below + 1, last)]
    between = ops.mul0(1.0 - share, low) + ops.mul0(share, high)
    return ops.where(ops.isnan(ordered[-1]), math.nan, between)


def median(x: TensorLike, axis: Axis = None) -> Node:
    return quantile(x, 0.5, axis)


def _as_table(x: TensorLike) -> Node:
    x = as_tensor(x)
    if x.ndim != 1:
        raise ShapeError(f"expected a vector, but {describe(x)} has {x.ndim} dimensions")
    return x


def searchsorted(
    x: TensorLike, v: TensorLike, side: str = "left", sorter: TensorLike = None
) -> Node:
    if side not in ("left", "right"):
        raise ValueError(f"`side` must be 'left' or 'right', got {side!r}")
    table = _as_table(x) if sorter is None else _as_table(x)[sorter]
    return search_sorted(table, as_tensor(v), right=side == "right")


def interp(
    x: TensorLike,
    xp: TensorLike,
    fp: TensorLike,
    left: TensorLike = None,
    right: TensorLike = None,
    period: TensorLike = None,
) -> Node:
    """Interpolate linearly through the points (xp, fp), where xp increases."""
    x, xp, fp = as_floats(x), _as_table(as_floats(xp)), _as_table(as_floats(fp))
    same_extent(xp.shape[0], fp.shape[0], xp, fp)
    if period is not None:
        period = abs(as_floats(period))
        x, order = x % period, argsort(xp % period)
        xp, fp = (xp % period)[order], fp[order]
        xp = ops.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = ops.concatenate([fp[-1:], fp, fp[:1]])
    last = xp.shape[0] - 1
    above = ops.minimum(ops.maximum(searchsorted(xp, x, "right"), 1), last)
    below = ops.maximum(above - 1, 0)
    share = (x - xp[below]) / (xp[above] - xp[below])
    result = switch(x >= xp[-1], fp[-1], fp[below] + share * (fp[above] - fp[below]))
    if right is not None:
        result = switch(x > xp[-1], right, result)
    return switch(x < xp[0], fp[0] if left is None else left, result)


def where(cond: TensorLike, ift: TensorLike = None, iff: TensorLike = None) -> Any:
    """`switch`; or, given the condition alone, `nonzero`."""
    if ift is None and iff is None:
        return nonzero(cond)
    if ift is None or iff is None:
        raise ValueError("`where` needs both branches, or neither")
    return switch(cond, ift, iff)


def choose(a: TensorLike, choices: Any, mode: str = "raise") -> Node:
    """Take, for each element, the choice that `a` numbers. `mode` is that of `take`."""
    index, *options = ops.broadcast_together(as_tensor(a), *map(as_tensor, choices))
    return take_along_axis(ops.stack(options), in_range(index, len(options), mode)[None], 0)[0]


def unique(
    x: TensorLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    **options: Any,
) -> Any:
    """`numpy.unique`, for constants only: otherwise the result's shape could change."""
    x = as_tensor(x)
    if not x.is_data:
        raise NotImplementedError(f"`unique` needs a constant, not {describe(x)}")
    flags: Any = return_index, return_inverse, return_counts
    result = np.unique(x.eval(), *flags, axis=axis, **options)
    return tuple(map(constant, result)) if isinstance(result, tuple) else constant(result)
