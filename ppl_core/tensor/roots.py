"""Roots of equations, by Newton's method with safeguards, in a loop that stops."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ppl_core import ops
from ppl_core.graph.extents import broadcast_shapes, current_shape
from ppl_core.graph.node import Node, ShapeError, as_node
from ppl_core.ops import isfinite, isnan, maximum, minimum, where
from ppl_core.ops.loop import Equations
from ppl_core.tensor.convert import TensorLike, as_floats, as_tolerance
from ppl_core.tensor.traced import Traced
from ppl_core.transforms.gradient import pull_masked
from ppl_core.transforms.implicit import jacobians, slopes, solve_vectors

MOST_STEPS = 200
_NEWTON_STEPS = 120
"""The rest are enough to halve any bracket down to adjacent floats."""
_PLAIN_HALVINGS = 12
"""After so many steps the root may be of another magnitude, and halving is geometric."""
_SLOW = 0.75
"""A Newton step that is not shorter than this share of the last is far from converging."""
_REACH = 16.0
"""No guess moves further than this, times the larger of 1 and where it is."""
_TINY, _HUGE = 1e-300, 1e300
_LEAST_DAMPING = 1e-12
_ROUNDING = 1e-8
"""Steps of a system that no longer shrink are taken for rounding errors, if they are this short."""
_NO_ROOT = (
    ops.Failure(
        "`ppl.math.root` found no root from its start",
        "give a better start or a bracket, or priors under which there is a root",
    ),
    ops.Failure(
        "`ppl.math.root` found no root in its bracket",
        "widen the bracket until the signs at its ends differ, or give priors under which they do",
    ),
)


def root(
    f: Callable[..., Any],
    x0: TensorLike = None,
    args: Any = (),
    *,
    bracket: tuple[TensorLike, TensorLike] | None = None,
    system: bool = False,
    rtol: float = 1e-12,
    atol: float = 0.0,
) -> Node:
    """Solve `f(x, *args) = 0` for x, from the start `x0`, within a `bracket`, or both.

    Each element of x has its own equation. With `system=True` the last axis of x holds the unknowns
    of one system, and `f` returns as many equations, in a list or along its own last axis.

    The result is NaN where no root is found. Its gradient reaches any tensor that `f` uses.
    """
    rtol, atol = as_tolerance(rtol, "rtol", 1e-15), as_tolerance(atol, "atol", 0.0)
    if x0 is None and (system or bracket is None):
        raise TypeError("`root` needs a start, `x0`" + ("" if system else ", or a `bracket`"))
    if system and bracket is not None:
        raise TypeError("a system has no `bracket`: solve for a transform, such as a logarithm")
    if bracket is not None and (not hasattr(bracket, "__len__") or len(bracket) != 2):
        raise TypeError("`bracket` must be a pair, `(lower, upper)`")
    start = None if x0 is None else as_floats(x0)
    ends = [as_floats(x) for x in ((-math.inf, math.inf) if bracket is None else bracket)]
    given = ends if start is None else [start, *ends]
    f = functools.partial(_stacked, f) if system else f
    equations = Traced(f, args, broadcast_shapes([x.shape for x in given], *given))
    if system:
        assert start is not None
        if equations.mixes(range(len(equations.shape) - 1)):
            raise ShapeError(
                "each system is along the last axis of x, but the function mixes its other axes: "
                "take an unknown as `x[..., 0]`, and return a list of the equations"
            )
        found = _solve_system(equations, start, rtol, atol)
    elif equations.mixes(range(len(equations.shape))):
        raise ShapeError(
            "`root` solves one equation for each element of x, but here a value of the function "
            "depends on other elements; for a system of equations, pass `system=True`"
        )
    else:
        found = _solve_each(equations, start, minimum(*ends), maximum(*ends), rtol, atol)
    solved = Equations(system)
    solution = solved.solution(found, *equations.at(solved.carry(0, found)))
    return ops.may_fail(solution, ops.to_int(isnan(found)), [_NO_ROOT[bracket is not None]])


def _stacked(f: Callable[..., Any], x: Node, *args: Any) -> Node:
    """Put the equations of a system along the last axis, if they come as a list."""
    if not x.ndim:
        raise ShapeError("a system needs a vector of unknowns, but `x0` is a scalar")
    value = f(x, *args)
    if isinstance(value, list | tuple) and value:
        parts = ops.broadcast_together(*map(as_floats, value))
        value = ops.stack(parts, parts[0].ndim)
    value = as_floats(value)
    counts = {*current_shape(x)[-1:], *current_shape(value)[-1:]} - {None}
    if not value.ndim or len(counts) > 1:
        raise ShapeError(
            "a system needs as many equations as unknowns, along the last axis, but x has shape "
            f"{current_shape(x)} and the function has shape {current_shape(value)}"
        )
    return value


class _Search(NamedTuple):
    """The state of the search for one root."""

    x: Node
    """The point to try."""
    below: Node
    """The latest point at which the function is negative, or NaN."""
    above: Node
    f_below: Node
    """NaN if that sign is only presumed, at an end of the bracket where there is no value."""
    f_above: Node
    move: Node
    """The step that led to x."""
    newton: Node
    """Newton's step from the last point that was kept."""
    root: Node
    is_over: Node


def _solve_each(
    f: Traced, start: Node | None, lower: Node, upper: Node, rtol: float, atol: float
) -> Node:
    """Damped Newton steps until two signs are known, and then Newton steps or halving between."""
    derivative = slopes(f.value, f.x, pull_masked)
    first = _from_bracket(f, start, lower, upper)
    sizes = [where(isnan(x), 0.0, abs(x)) for x in (first.f_below, first.f_above)]
    if start is not None:
        sizes.append(abs(f.at(first.x)[0]))
    largest = functools.reduce(maximum, sizes)

    def advance(step: Node, now: _Search) -> tuple[_Search, Node]:
        x, (value, slope) = now.x, f.at(now.x, [derivative])
        # A function that fades away underflows to 0, but has no root.
        has_faded = ops.equal(value, 0.0) & ops.equal(slope, 0.0) & ~(now.f_below < now.f_above)
        value = where((lower <= x) & (x <= upper) & ~(has_faded & (step > 0)), value, math.nan)
        newton = where(isfinite(slope), -value / slope, math.nan)
        then, is_kept = _with_point(now, value)
        low, high = minimum(then.below, then.above), maximum(then.below, then.above)
        is_bracketed, tolerance = ~isnan(low), rtol * abs(x) + max(atol, 2 * _TINY)

        is_fast = (abs(newton) < _SLOW * abs(now.move)) & (step < _NEWTON_STEPS)
        is_inside = (low < x + newton) & (x + newton < high)
        between = where(is_fast & is_inside, x + newton, _middle(low, high, step < _PLAIN_HALVINGS))
        move = where(is_kept, _open_move(now, newton), now.move / 2)
        best = where(isnan(then.below), then.above, then.below)
        following = where(is_bracketed, between, best + move)

        is_close = abs(newton) <= tolerance
        is_pinched = high - low <= tolerance
        has_signs = then.f_below < then.f_above
        is_found = ops.equal(value, 0.0) | is_close | (is_pinched & has_signs)
        is_stuck = ~is_kept & (is_bracketed | ~(abs(move) > tolerance))
        is_over = now.is_over | is_found | is_pinched | is_stuck | isnan(following)
        polished = where(is_close, minimum(maximum(x + newton, lower), upper), x)
        # The sign changes at a pole too, but against the slope, and between large values.
        is_pole = is_bracketed & ~(slope * (then.above - then.below) >= 0) & (abs(value) > largest)
        is_root = is_found & ~now.is_over & ~is_pole
        return then._replace(
            x=where(is_over, x, following),
            move=where(is_bracketed, between - x, move),
            newton=where(is_kept, newton, now.newton),
            root=where(is_root, polished, now.root),
            is_over=is_over,
        ), ops.all(is_over)

    first = _Search(*[ops.broadcast_to(x, f.shape) for x in first])
    return ops.StoppingLoop(searches=True).iterate(advance, first, MOST_STEPS).root


def _from_bracket(f: Traced, start: Node | None, lower: Node, upper: Node) -> _Search:
    """An end with no value, as at infinity, is presumed to have the sign that the other lacks."""
    low, high = maximum(lower, -_HUGE), minimum(upper, _HUGE)
    at_low, at_high = (where(abs(x) < _HUGE, f.at(x)[0], math.nan) for x in (low, high))
    rises, falls = (at_low < 0) | (at_high > 0), (at_low > 0) | (at_high < 0)
    found = where(ops.equal(at_low, 0.0), low, where(ops.equal(at_high, 0.0), high, math.nan))
    x = _middle(low, high, as_node(True)) if start is None else minimum(maximum(start, low), high)
    return _Search(
        x=x,
        below=where(rises, low, where(falls, high, math.nan)),
        above=where(rises, high, where(falls, low, math.nan)),
        f_below=where(rises, at_low, at_high),
        f_above=where(rises, at_high, at_low),
        move=as_node(math.inf),
        newton=as_node(math.nan),
        root=found,
        is_over=~isnan(found) | (rises & falls),
    )


def _with_point(now: _Search, value: Node) -> tuple[_Search, Node]:
    """Keep the point that was tried, if it narrows or makes a bracket, or is the best so far."""
    is_bracketed = ~isnan(now.below + now.above)
    has_no_value = isnan(value) & is_bracketed
    is_below = (value < 0) & (is_bracketed | ~(value < now.f_below))
    is_above = (value > 0) & (is_bracketed | ~(value > now.f_above))
    is_below |= has_no_value & isnan(now.f_below)
    is_above |= has_no_value & isnan(now.f_above)
    return now._replace(
        below=where(is_below, now.x, now.below),
        above=where(is_above, now.x, now.above),
        f_below=where(is_below, value, now.f_below),
        f_above=where(is_above, value, now.f_above),
    ), is_below | is_above


def _middle(low: Node, high: Node, is_plain: Node) -> Node:
    nearest = minimum(maximum(low, 0.0), high)
    reach = _REACH * maximum(abs(nearest), 1.0)
    plain = minimum(maximum((low + high) / 2, nearest - reach), nearest + reach)
    size = ops.sqrt(maximum(abs(low), _TINY)) * ops.sqrt(maximum(abs(high), _TINY))
    geometric = where((low < 0) & (high > 0), 0.0, where(high > 0, size, -size))
    return where(is_plain, plain, geometric)


def _open_move(now: _Search, newton: Node) -> Node:
    """Newton's step, within reach. Where that makes little headway, twice the last step."""
    reach, last = _REACH * maximum(abs(now.x), 1.0), now.move
    move = where((newton / now.newton >= _SLOW) & (abs(newton) < 2 * abs(last)), 2 * last, newton)
    move = where(isfinite(move), move, where(isfinite(last), 2 * last, reach / _REACH))
    return minimum(maximum(move, -reach), reach)


class _Descent(NamedTuple):
    """The state of the search for the root of a system."""

    base: Node
    """The last point that was kept."""
    jacobian: Node
    newton: Node
    """The full step from there."""
    damping: Node
    root: Node
    is_over: Node


def _solve_system(f: Traced, start: Node, rtol: float, atol: float) -> Node:
    """Halve a Newton step until the next, with the same Jacobian, would be shorter.

    That is Deuflhard's natural monotonicity test, to which the units of the equations are nothing.
    """
    derivative, last = jacobians(f.value, f.x, pull_masked), len(f.shape) - 1
    start = ops.broadcast_to(start, f.shape)

    def along(reduce: Callable[..., Node], x: Node) -> Node:
        return ops.insert_axes(reduce(x, [last]), last)

    def size(x: Node) -> Node:
        return along(ops.max, abs(x))

    def advance(step: Node, now: _Descent) -> tuple[_Descent, Node]:
        x = now.base + now.damping * now.newton
        value, jacobian = f.at(x, [derivative])
        newton, again = -solve_vectors(jacobian, value), solve_vectors(now.jacobian, value)
        is_usable = along(ops.all, isfinite(newton) & ops.all(isfinite(jacobian), [last + 1]))
        noise = _ROUNDING * maximum(size(x), _ROUNDING * size(start))
        is_shorter = along(ops.sum, again * again) < along(ops.sum, now.newton * now.newton)
        is_kept = is_usable & (ops.equal(step, 0) | is_shorter | (size(newton) <= noise))

        is_close = along(ops.all, abs(newton) <= rtol * abs(x) + atol)
        has_stalled = (step > 0) & (size(newton) <= noise) & (size(newton) >= size(now.newton))
        is_exact = ops.equal(step, 0) & along(ops.all, ops.equal(value, 0.0))
        is_found = is_exact | (is_usable & (is_close | has_stalled))
        is_stuck = ~is_kept & (ops.equal(step, 0) | (now.damping < _LEAST_DAMPING))
        is_over = now.is_over | is_found | is_stuck
        moves = is_kept & ~is_over
        return _Descent(
            base=where(moves, x, now.base),
            jacobian=where(ops.insert_axes(moves, last), jacobian, now.jacobian),
            newton=where(moves, newton, now.newton),
            damping=where(moves, minimum(4 * now.damping, 1.0), now.damping / 2),
            root=where(is_found & ~now.is_over, where(is_exact, x, x + newton), now.root),
            is_over=is_over,
        ), ops.all(is_over)

    each = (*f.shape[:-1], 1)
    first = _Descent(
        base=start,
        jacobian=ops.zeros((*f.shape, f.shape[-1])),
        newton=ops.zeros(f.shape),
        damping=ops.broadcast_to(1.0, each),
        root=ops.broadcast_to(math.nan, f.shape),
        is_over=ops.broadcast_to(False, each),
    )
    return ops.StoppingLoop(searches=True).iterate(advance, first, MOST_STEPS).root
