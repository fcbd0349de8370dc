"""B-spline bases, with free, natural or cyclic ends."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ppl.distributions.domains import real
from ppl.distributions.fitted import Kept
from ppl.distributions.leaves import known_value
from ppl.splines.arguments import as_count, as_fixed, as_numbers, as_vector
from ppl.splines.knots import Placement, bounded_knots, cyclic_knots
from ppl.splines.pieces import EXTRAPOLATIONS, TABLE, Kind, locate
from ppl_core import ops
from ppl_core.graph.extents import current, is_same
from ppl_core.graph.node import Node, ShapeError, Slot, constant
from ppl_core.graph.walk import describe, rebuild, toposort
from ppl_core.ops.axes import LABEL
from ppl_core.ops.piecewise import piecewise

MAX_DF, MAX_DEGREE = 1000, 7


class Argument(Slot):
    """The slot of the label on a spline's `x`, by which `at` finds it."""


class Spline(NamedTuple):
    """The functions of a spline, and where its rows lie among their pieces."""

    kind: Kind
    knots: Node
    table: Node
    piece: Node
    offset: Node


def _finite(x: Any) -> Node:
    x = as_numbers(x, "x")
    if (rows := known_value(x)) is not None:
        real.require("`x`", rows)
    return x


def _inner_count(kind: Kind, df: Any, knots: Node | None, dropped: int, least: int) -> int:
    fewest = kind.count(0) - dropped
    if knots is not None:
        return int(current(knots.shape[0]) or 0)
    return as_count(df, "df", max(fewest, least), MAX_DF) - fewest


def spline(
    x: Any, kind: Kind, df: Any, knots: Any, bounds: Any, period: Any, dropped: int, penalised: bool
) -> Spline:
    """`df` does not count the `dropped` functions. A penalty makes up for too few values."""
    if (df is None) == (knots is None):
        raise ValueError("give one of `df` and `knots`")
    if kind.extrapolate not in EXTRAPOLATIONS:
        raise ValueError(f"`extrapolate` is one of {EXTRAPOLATIONS}, not {kind.extrapolate!r}")
    x, inner, ends = _finite(x), as_vector(knots, "knots"), as_vector(bounds, "bounds")
    least = 2 if penalised else 1
    count = _inner_count(kind, df, inner, dropped, least)
    if period is None:
        distinct, repeats = (3, 1) if penalised else (kind.count(count), kind.degree + 1)
        placed = bounded_knots(x, inner, ends, Placement(count, distinct, repeats))
    else:
        length = as_fixed(as_numbers(period, "period"), "period")
        if length.ndim or not 0 < length < np.inf:
            raise ValueError(f"`period` must be a positive number, not {period!r}")
        if ends is not None:
            raise ValueError("a spline with a `period` has no `bounds`; `knots` can move its start")
        given = None if inner is None else as_fixed(inner, "knots")
        placed = constant(cyclic_knots(given, count + 1, float(length)))
    table = TABLE(placed, attr=kind)
    if not least <= (count := table.static_shape[-1] - dropped) <= MAX_DF:
        raise ValueError(f"these `knots` give {count} functions, not from {least} to {MAX_DF:,}")
    return Spline(kind, placed, table, *locate(LABEL(x, attr=Argument()), placed, kind))


def basis(
    x: Any,
    df: int | None = None,
    *,
    knots: Any = None,
    degree: int = 3,
    natural: bool = False,
    period: Any = None,
    bounds: Any = None,
    intercept: bool = False,
    extrapolate: str = "linear",
) -> Node:
    """Return `df` B-splines at `x`, along a new last axis, to multiply by coefficients with `@`.

    The inner `knots` are quantiles of `x` unless you give them, and the `bounds` are its range.
    Predictions keep those of the fit. A `natural` spline has no curvature at its bounds, and one
    with a `period` repeats. The first function is left out unless `intercept` is true. Beyond the
    bounds, `extrapolate` is "linear" or "constant".
    """
    degree = as_count(degree, "degree", 0, MAX_DEGREE)
    if natural and (degree != 3 or period is not None):
        raise ValueError("a `natural` spline is cubic, and has no `period`")
    ends = "natural" if natural else "free" if period is None else "cyclic"
    dropped, kind = int(not intercept), Kind(degree, ends, extrapolate)
    made = spline(x, kind, df, knots, bounds, period, dropped, penalised=False)
    table = ops.slice_axis(made.table, 2, dropped, made.table.static_shape[2] - dropped)
    return piecewise(table, made.piece, made.offset)


def _is_end(node: Node) -> bool:
    return isinstance(node.attr, Argument | Kept)


def _the_only(found: list[Node], f: Node) -> Node:
    if len(found) != 1:
        raise ValueError(f"expected one basis or smooth, but {describe(f)} has {len(found)}")
    return found[0]


def at(f: Node, x: Any) -> Node:
    """Return a basis or a smooth, or an expression in one, at other values and with its knots."""
    found = [node for node in toposort([f], _is_end) if isinstance(node.attr, Argument)]
    old, x = _the_only(found, f), _finite(x)
    if (added := old.ndim - x.ndim) < 0:
        raise ShapeError(f"the spline was made for {old.ndim} axes of `x`, not {x.ndim}")
    moved = {old: LABEL(ops.insert_axes(x, 0, added), attr=Argument())}

    def unnamed(new: Node, old: Node) -> Node:
        return new.inputs[0] if new.op is LABEL and new is not old else new

    (f,) = rebuild([f], unnamed, _is_end, moved)
    return ops.drop_axes(f, [k for k, n in enumerate(f.shape[:added]) if is_same(n, 1)])


def knots_of(f: Node) -> Node:
    """Return the knots of a basis or a smooth in order, with the bounds as the first and last."""
    return _the_only([node for node in toposort([f], _is_end) if node.op is TABLE], f).inputs[0]
