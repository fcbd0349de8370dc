"""Where a spline's knots lie: the two bounds, and the inner knots between them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ppl.definition.shared import SharedSlot
from ppl.distributions.domains import real
from ppl.distributions.fitted import kept
from ppl.distributions.leaves import is_known, known_value
from ppl.splines.data_ops import DataOp
from ppl_core.graph.node import FLOAT, Node, constant
from ppl_core.graph.walk import describe, variables_of

_NONE = np.empty(0)


class Placement(NamedTuple):
    inner: int
    """How many inner knots there are."""
    distinct: int
    """The fewest distinct values from which they may be placed."""
    repeats: int
    """How often a given knot may occur."""


def _bounds(x: np.ndarray, given: np.ndarray) -> tuple[float, float]:
    if given.size:
        real.require("`bounds`", given)
        if given.shape != (2,) or not given[0] < given[1]:
            raise ValueError(f"`bounds` must be a lower and a higher number, not {given}")
        return given[0], given[1]
    if not x.size or x.min() == x.max():
        raise ValueError(
            "a spline takes its bounds from `x`, which must have two distinct values: give `bounds`"
        )
    return x.min(), x.max()


def _checked(inner: np.ndarray, low: float, high: float, rule: Placement) -> np.ndarray:
    real.require("`knots`", inner)
    if len(inner) != rule.inner:
        raise ValueError(f"the spline was made with {rule.inner} `knots`, not {len(inner)}")
    if (outside := inner[(inner <= low) | (inner >= high)]).size:
        raise ValueError(
            f"`knots` are the inner knots, and {outside[0]:g} is not strictly between the bounds "
            f"{low:g} and {high:g}: leave it out, or give wider `bounds`"
        )
    values, counts = np.unique(inner, return_counts=True)
    if counts.max() > rule.repeats:
        raise ValueError(
            f"the knot {values[counts.argmax()]:g} is given {counts.max()} times, "
            f"and this spline takes at most {rule.repeats}"
        )
    return np.sort(inner)


def _quantiles(x: np.ndarray, low: float, high: float, rule: Placement) -> np.ndarray:
    """Ties can make quantiles equal. Those of the distinct values never are."""
    x = np.sort(x[(low <= x) & (x <= high)])
    distinct = x[np.diff(x, prepend=-np.inf) > 0]
    if len(distinct) < rule.distinct:
        raise ValueError(
            f"placing the knots of this spline takes {rule.distinct} distinct values of `x` within "
            f"its bounds, and there are {len(distinct)}: lower `df`, or give `knots`"
        )
    shares = np.arange(1, rule.inner + 1) / (rule.inner + 1)
    inner = np.quantile(x, shares)
    return inner if (np.diff([low, *inner, high]) > 0).all() else np.quantile(distinct, shares)


def _place(rule: Placement, x: np.ndarray, inner: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    real.require("`x`", x)
    low, high = _bounds(x, bounds)
    if inner.size:
        inner = _checked(inner, low, high, rule)
    elif rule.distinct:
        inner = _quantiles(x.reshape(-1), low, high, rule)
    else:
        inner = np.linspace(low, high, rule.inner + 2)[1:-1]
    return np.r_[low, inner, high]


KNOTS = DataOp("spline_knots", lambda rule, *_: ((rule.inner + 2,), FLOAT), _place)
"""Of the rows, the inner knots and the bounds. Each is empty if it has no say."""


def of_the_fit(node: Node) -> Node:
    """Make what is derived from data keep its value in predictions. Mistakes raise at once."""
    value = known_value(node)
    # A result records `Data`, but not `ppl.shared`.
    is_shared = any(isinstance(x.attr, SharedSlot) for x in variables_of([node]))
    return kept(node) if node.varies and not is_shared else constant(value)


def bounded_knots(x: Node, inner: Node | None, bounds: Node | None, rule: Placement) -> Node:
    """Return all knots, in order. Rows that are unknown get evenly spaced ones."""
    for name, given in ("knots", inner), ("bounds", bounds):
        if given is not None and not is_known(given):
            raise NotImplementedError(f"`{name}` must be data, but {describe(given)} is unknown")
    if bounds is None and not is_known(x):
        raise ValueError(
            f"`x` is {describe(x)}, which is not data, so its range is unknown: "
            "give `bounds=(lower, upper)`"
        )
    if not (is_known(x) and inner is None and rule.inner):
        rule = rule._replace(distinct=0)
    rows = x if bounds is None or rule.distinct else None
    inputs = [constant(_NONE) if y is None else y for y in (rows, inner, bounds)]
    return of_the_fit(KNOTS(*inputs, attr=rule))


def cyclic_knots(given: Any, count: int, period: float) -> np.ndarray:
    """Return the knots of one period, and the first again a period later."""
    if given is None:
        return np.linspace(0, period, count + 1)
    real.require("`knots`", given)
    knots = np.sort(given)
    if len(knots) > 1 and np.isclose(knots[-1] - knots[0], period, 1e-12, 0):
        knots = knots[:-1]  # Both ends of a period are one knot.
    if not knots.size or knots[-1] - knots[0] >= period or not np.diff(knots).all():
        raise ValueError(f"`knots` must be distinct, and lie within one period of {period:g}")
    return np.r_[knots, knots[0] + period]
