"""Functions of time that are given by a table."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ppl_core import ops, tensor
from ppl_core.graph.extents import current_shape, same_extent
from ppl_core.graph.node import Node, ShapeError
from ppl_core.graph.walk import describe
from ppl_core.ops.ordering import SEARCH, sorting_order
from ppl_core.tensor.convert import TensorLike, as_floats, current_value


def _along_last(table: Node, index: Node) -> Node:
    """The leading axes of the table broadcast with those of the index, whose last axis stays."""
    *batch, _ = table.shape
    grid = [ops.insert_axes(ops.arange(n), 1, len(batch) - axis) for axis, n in enumerate(batch)]
    return ops.gather(table, [*grid, index])


def in_order(times: Node, values: Node) -> tuple[Node, Node]:
    order = sorting_order(times)
    return _along_last(times, order), _along_last(values, order)


def at_time(t: Node, times: Node, table: Node) -> Node:
    """Read a table that has an entry before the sorted times, and one from each of them on."""
    passed = SEARCH(times, ops.broadcast_to(t, (*times.shape[:-1], 1)), attr=True)
    return _along_last(table, passed)[..., 0]


def forcing(times: TensorLike, values: TensorLike, kind: str = "linear") -> Callable[[Node], Node]:
    """Return the function of time that passes through `values` at `times`, for use in `rhs`.

    Time runs along the last axis of both; their other axes broadcast, and are those of the result.
    A "linear" one joins the points, and a "constant" one holds each value until the next time.
    Before the first time and after the last, both hold the nearest value.
    """
    if kind not in ("linear", "constant"):
        raise ValueError(f'`kind` must be "linear" or "constant", not {kind!r}')
    knots, heights = as_floats(times), as_floats(values)
    for name, x in (("times", knots), ("values", heights)):
        if not x.ndim or current_shape(x)[-1] == 0:
            raise ShapeError(f"the `{name}` of a forcing need a last axis, of time: {describe(x)}")
        if (known := current_value(x)) is not None and not np.isfinite(known).all():
            raise ValueError(f"the `{name}` of a forcing must be finite: drop the missing rows")
    same_extent(knots.shape[-1], heights.shape[-1], knots, heights)
    knots, heights = in_order(knots, heights)
    anchors, levels = (tensor.concatenate([x[..., :1], x], -1) for x in (knots, heights))
    gaps, rises = (tensor.concatenate([x[..., 1:], x[..., -1:]], -1) - x for x in (anchors, levels))
    slopes = ops.where(gaps > 0, rises / ops.where(gaps > 0, gaps, 1.0), 0.0)

    def value(t: TensorLike) -> Node:
        if (now := as_floats(t)).ndim:
            raise ShapeError(f"a forcing takes one time, not {describe(now)}")
        level = at_time(now, knots, levels)
        if kind == "constant":
            return level
        return level + at_time(now, knots, slopes) * (now - at_time(now, knots, anchors))

    return value
