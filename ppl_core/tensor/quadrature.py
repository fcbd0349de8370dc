"""Integrals in one dimension, with a bound on the error.

The double-exponential change of variable (Takahasi and Mori, 1974) tames infinite ranges and
singular ends. The trapezoid rule in the new variable, t, settles most smooth integrands at once.
The others go to a loop that walks along t in panels, each halved until it is accurate.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl_core import ops
from ppl_core.graph.extents import broadcast_shapes
from ppl_core.graph.node import Node, ShapeError, constant
from ppl_core.graph.variables import variable
from ppl_core.ops import isfinite, maximum, minimum, stop_gradient, where
from ppl_core.tensor.convert import TensorLike, as_floats, as_tolerance
from ppl_core.tensor.ordering import sort
from ppl_core.tensor.traced import Traced
from ppl_core.transforms.vectorize import vectorize

MOST_PANELS = 5000
"""That the loop tries, those that it halves included."""
_SPACING, _SIDE_NODES = 0.1, 45
"""Of the coarse grid, whose nodes are the ends and middles of the widest panels."""
_SHIFT = 0.0137
"""Keeps a node off the very middle of a range, where an integrand such as sin(x) / x has a gap."""
_FREQUENCY = 1.45
"""Cycles for each spacing, and so 0.45 and 0.48 for each node of the two grids.

Comparing with half of the nodes would be a frequency of 0.5, at which a kink can hide by phase.
"""
_WIDEST_PANELS, _WIDEST = 58, 2**40
"""They reach to within 1e-143 of an end. A place along t is an integer, so halving is exact."""
_DEGREE = 14
_SHARE = 1 / 256
"""Of the tolerance, for one panel."""
_NOTHING = 1e-280
"""A magnitude that counts as 0, since underflow spoils the estimates of its error."""
_SLIVER, _PROBES = 2.0**-30, (1.0, 4.0, 16.0, 64.0)
"""The share of a range that is set apart at an end, and the multiples of it that are tried."""
_FAILURES = (
    ops.Failure(
        "`ppl.math.integrate` did not reach its tolerance",
        "see that the integrand is a number and its integral finite, and name jumps and "
        "singularities in `points`, or raise `rtol`",
    ),
    ops.Failure(
        "`ppl.math.integrate` saw only zeros on an infinite range",
        "name the place of the peak in `points`, or give `atol` if the integral may be 0",
    ),
)


class _Estimate(NamedTuple):
    value: Node
    error: Node
    magnitude: Node
    """The integral of the absolute value."""


def integrate(
    f: Callable[..., Any],
    lower: TensorLike,
    upper: TensorLike,
    args: Any = (),
    *,
    points: Sequence[TensorLike] = (),
    rtol: float = 1e-8,
    atol: float = 0.0,
) -> Node:
    """Integrate `f(x, *args)` from `lower` to `upper`, element by element. Both may be infinite.

    The range is split at the `points`, where `f` may have a narrow peak, a jump or a singularity.
    The result is NaN where the estimated error exceeds `atol` plus `rtol` times the integral of
    `abs(f)`. Its gradient reaches the limits, `args`, and any other tensor that `f` uses.
    """
    rtol, atol = as_tolerance(rtol, "rtol", 1e-13), as_tolerance(atol, "atol", 0.0)
    if points is not None and not np.iterable(points):
        raise TypeError("`points` must be a list, with an entry for each place to split at")
    given = [as_floats(x) for x in (lower, upper, *(() if points is None else points))]
    integrand = Traced(f, args, broadcast_shapes([x.shape for x in given], *given))
    if integrand.mixes(range(len(integrand.shape))):
        raise ShapeError(
            "`integrate` takes one integral for each element of x, but here a value of the "
            "function depends on other elements"
        )
    start, stop, *splits = given
    is_backward = stop < start
    low, high = where(is_backward, stop, start), where(is_backward, start, stop)
    total = _in_pieces(integrand, low, high, splits, rtol, atol)
    is_accurate = total.error <= rtol * total.magnitude + atol + _NOTHING
    # On an infinite range, to have seen only zeros is to have missed the mass.
    is_missed = (total.magnitude + atol < _NOTHING) & ops.equal(high - low, math.inf)
    codes = where(is_accurate, where(is_missed, 2, 0), 1)
    value = where(ops.equal(codes, 0), where(is_backward, -total.value, total.value), math.nan)
    return ops.may_fail(value, codes, _FAILURES)


def _in_pieces(
    f: Traced, low: Node, high: Node, splits: Sequence[Node], rtol: float, atol: float
) -> _Estimate:
    if not splits:
        return _over(f, low, high, rtol, atol)
    inner = [minimum(maximum(low, x), high) for x in splits]
    first, *inner, last = [ops.broadcast_to(x, f.shape) for x in (low, *inner, high)]
    middle = sort(ops.stack(inner), axis=0) if inner[1:] else ops.stack(inner)
    left, right, count = variable(None, f.shape), variable(None, f.shape), len(splits) + 1
    stacks = {
        left: ops.concatenate([ops.stack([first]), middle]),
        right: ops.concatenate([middle, ops.stack([last])]),
    }
    pieces = vectorize(_over(f, left, right, rtol, atol / count), stacks, count)
    return _Estimate(*[ops.sum(x, [0]) for x in pieces])


def _over(f: Traced, low: Node, high: Node, rtol: float, atol: float) -> _Estimate:
    length = where(ops.equal(low, high), 0.0, where(isfinite(high - low), high - low, 1.0))
    (left, start), (right, stop) = _end(f, low, length, 1), _end(f, high, length, -1)
    inside = _Range(f, start, stop)
    rough, is_settled = _trapezoid(inside, rtol, atol)
    fine = _in_panels(
        inside, stop_gradient(rough.magnitude), is_settled | inside.is_empty, rtol, atol
    )
    parts = zip(left, right, rough, fine, strict=True)
    return _Estimate(*[a + b + where(is_settled, first, second) for a, b, first, second in parts])


def _down(table: Any, f: Traced) -> Node:
    """Lay numbers along a first axis, ahead of those of the batch."""
    return ops.insert_axes(constant(table), 1, len(f.shape))


def _end(f: Traced, limit: Node, length: Node, inward: int) -> tuple[_Estimate, Node]:
    """Integrate a sliver at a limit as a power of the distance, and say where the rest begins.

    Away from 0, floats are too far apart for nodes to follow a singularity to its end.
    """
    is_finite = isfinite(limit)
    end = where(is_finite, limit, 0.0)
    width = maximum(_SLIVER * minimum(abs(end), length), 2.0**-50 * abs(end))
    width = stop_gradient(minimum(width, length / 256))
    probes = end + inward * width * _down(_PROBES, f)
    values, distances = f.at_each(probes), stop_gradient(abs(probes - end))

    def ratios(x: Node) -> Node:
        return ops.log(x[1:] / x[:-1])

    powers = ratios(values) / ratios(distances)
    near, middle, far = (where(isfinite(powers[k]), powers[k], 0.0) for k in range(3))
    has_width = distances[0] > 0
    mass = where(has_width, values[0] * distances[0], 0.0)

    def sliver(drift: Node) -> Node:
        """A smooth factor makes the power that is measured `drift` from one pair to the next."""
        order = maximum(1 + near - drift / 3, 1e-3)
        return mass / order * (1 - drift * (math.log(4) / 9) / (order + 1))

    value = sliver(middle - near)
    error = abs(where(near > -0.99, value - sliver((far - middle) / 4), value))
    edge = end + inward * width
    if not limit.is_data:
        # Nodes follow a singular limit. Any other has Leibniz's rule, which holds across jumps too.
        held = where(has_width & (abs(near) > 0.01), edge, stop_gradient(edge))
        value, edge = value + where(is_finite, inward * _between(f, edge, held), 0.0), held
    return _Estimate(value, error, abs(value)), where(is_finite, edge, limit)


def _between(f: Traced, start: Node, stop: Node) -> Node:
    """Integrate between limits of equal value: 0, but with four derivatives right in either."""
    half = (stop - start) / 2
    values = f.at_each(start + half * _down([1 - 3**-0.5, 1 + 3**-0.5], f))
    return half * ops.sum(where(isfinite(values), values, 0.0), [0])


class _Range:
    """The integrand in terms of t."""

    def __init__(self, f: Traced, start: Node, stop: Node) -> None:
        self.f, self._start, self._stop = f, start, stop
        self._is_open = ops.equal(start, -math.inf), ops.equal(stop, math.inf)
        self.is_empty = ops.equal(start, stop)
        self.is_infinite = self._is_open[0] | self._is_open[1]

    def at(self, t: Node) -> tuple[Node, Node]:
        """Return its values, and the gaps: far out in a tail, where overflow is to be expected."""
        (no_start, no_stop), start, stop = self._is_open, self._start, self._stop
        growth = ops.exp(t)
        odds, pace = ops.exp(growth - 1 / growth), growth + 1 / growth
        share, rest, root = odds / (1 + odds), 1 / (1 + odds), ops.sqrt(odds)
        length = stop - start

        def pick(whole: Node, to_stop: Node, from_start: Node, finite: Node) -> Node:
            return where(
                no_start, where(no_stop, whole, to_stop), where(no_stop, from_start, finite)
            )

        within = where(t < 0, start + length * share, stop - length * rest)
        x = pick((root - 1 / root) / 2, stop - 1 / odds, start + odds, within)
        slope = pace * pick((root + 1 / root) / 4, 1 / odds, odds, length * (share * rest))
        values = self.f.at_each(x) * slope
        is_endless = (no_start & (t < 0)) | (no_stop & (t > 0))
        is_gap = ~isfinite(values) & ((abs(t) > 2.5) | (is_endless & (abs(t) > 1)))
        # A zero that far out has underflowed, and the factors of its gradient would overflow.
        has_vanished = ops.equal(values, 0.0) & (is_endless & (abs(t) > 2.3))
        return where(is_gap | has_vanished, 0.0, values), is_gap


class _Sums(NamedTuple):
    """The state of the trapezoid rule."""

    value: Node
    magnitude: Node
    cosine: Node
    sine: Node
    """With `cosine`, what the integrand has at nearly the highest frequency in sight: the error."""
    outermost: Node
    spacing: Node
    """The one at which the rule became accurate, or 0."""


def _trapezoid(inside: _Range, rtol: float, atol: float) -> tuple[_Estimate, Node]:
    """Go through a coarse grid, and then one a third as fine. Say where either was accurate."""
    f, coarse = inside.f, np.arange(-_SIDE_NODES, _SIDE_NODES)
    numbers = np.concatenate([coarse, coarse + 1 / 3, coarse + 2 / 3]).reshape(-1, _DEGREE + 1)
    wave, steps = np.exp(2j * np.pi * _FREQUENCY * numbers), len(numbers)
    spacings = np.zeros(steps)
    spacings[[steps // 3 - 1, -1]] = _SPACING, _SPACING / 3

    def estimate(sums: _Sums, spacing: Node) -> _Estimate:
        error = 8 * spacing * (abs(sums.cosine) + abs(sums.sine)) + sums.outermost
        return _Estimate(spacing * sums.value, error, spacing * sums.magnitude)

    def advance(step: Node, now: _Sums) -> tuple[_Sums, Node]:
        def row(table: np.ndarray) -> Node:
            return ops.insert_axes(ops.gather(constant(table), [step]), 1, len(f.shape))

        values, is_gap = inside.at(row(_SHIFT + _SPACING * numbers))
        seen, is_open = stop_gradient(where(is_gap, math.nan, values)), ops.equal(now.spacing, 0)
        terms = values, abs(stop_gradient(values)), row(wave.real) * seen, row(wave.imag) * seen
        outermost = row(1.0 * np.isin(numbers, coarse[[0, -1]])) * abs(seen)
        pairs = zip(now, [*terms, outermost], strict=False)
        sums = _Sums._make(
            [*[x + where(is_open, ops.sum(y, [0]), 0.0) for x, y in pairs], now.spacing]
        )
        spacing = ops.gather(constant(spacings), [step])
        _, error, magnitude = estimate(sums, spacing)
        is_accurate = is_open & (error <= rtol * magnitude + atol) & (magnitude > 0)
        sums = sums._replace(spacing=where(is_accurate, spacing, now.spacing))
        return sums, ops.all((sums.spacing > 0) | inside.is_empty)

    first = _Sums(*[ops.zeros(f.shape)] * len(_Sums._fields))
    last = ops.StoppingLoop(sums=True).iterate(advance, first, steps)
    is_settled = last.spacing > 0
    return estimate(last, where(is_settled, stop_gradient(last.spacing), _SPACING / 3)), is_settled


def _clenshaw_curtis() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """On (0, 1): the nodes, the weights, and the rows that give the last Chebyshev coefficients.

    The rule has nodes at both ends, so that no jump can hide between two panels.
    """
    nodes = -np.cos(np.pi * np.arange(_DEGREE + 1) / _DEGREE)
    coefficients = np.linalg.inv(np.polynomial.chebyshev.chebvander(nodes, _DEGREE))
    weights = 1 / (1 - np.arange(0, _DEGREE + 1, 2) ** 2) @ coefficients[::2]
    return (1 + nodes) / 2, weights, coefficients[-3:]


class _Walk(NamedTuple):
    """The state of the walk along t."""

    value: Node
    error: Node
    magnitude: Node
    scale: Node
    """The largest magnitude that any rule has given, accurate or not."""
    place: Node
    width: Node
    is_searching: Node
    """Whether this is a second walk, in narrow panels, after a first that found no mass."""


def _in_panels(inside: _Range, scale: Node, is_over: Node, rtol: float, atol: float) -> _Estimate:
    f, (nodes, weights, last_rows) = inside.f, _clenshaw_curtis()
    end, unit = _WIDEST_PANELS * _WIDEST, 2 * _SPACING / _WIDEST
    origin = _SHIFT - _SPACING * _WIDEST_PANELS

    def total(row: np.ndarray, x: Node) -> Node:
        return ops.sum(_down(row, f) * x, [0])

    def is_negligible(magnitude: Node, scale: Node) -> Node:
        return magnitude <= rtol * scale / 1000 + _NOTHING / 1000

    def advance(_: Node, now: _Walk) -> tuple[_Walk, Node]:
        left, width = origin + unit * now.place, unit * now.width
        values, is_gap = inside.at(left + width * _down(nodes, f))
        seen = stop_gradient(values)
        height = total(weights, abs(seen))
        magnitude, scale = width * height, maximum(now.scale, width * height)
        error = width * functools.reduce(ops.add, [abs(total(row, seen)) for row in last_rows])
        # A node on a narrow peak makes too much of it, so the scale is trusted only in part.
        allowed = _SHARE * (rtol * maximum(now.magnitude + magnitude, scale / 1000) + atol) + 1e-300
        is_walking = now.place < end
        is_kept = is_walking & (error <= allowed)
        has_failed = is_walking & ~is_kept & (ops.equal(now.width, 1) | ~isfinite(error))
        place = where(has_failed, end, now.place + where(is_kept, now.width, 0))
        # What lies beyond a gap, or the last node, is negligible only if its neighbours are.
        is_outermost = ops.equal(now.place, 0) | ops.equal(place, end)
        error += where(ops.any(is_gap, [0]), height, 0.0) + where(is_outermost, magnitude, 0.0)
        is_narrow = now.is_searching & (abs(left) < where(inside.is_infinite, 3.6, 1.5))
        widest = where(is_narrow, _WIDEST // 16, _WIDEST)
        found = now.magnitude + where(is_kept, magnitude, 0.0)
        goes_again = is_kept & (place >= end) & ~now.is_searching & is_negligible(found, scale)
        error += where(goes_again, found, 0.0)  # It will be counted twice.
        return _Walk(
            value=now.value + where(is_kept, width * total(weights, values), 0.0),
            error=where(has_failed, math.inf, now.error + where(is_kept, error, 0.0)),
            magnitude=found,
            scale=scale,
            place=where(goes_again, 0, place),
            width=where(is_kept, minimum(place & -place, widest), maximum(now.width // 2, 1)),
            is_searching=now.is_searching | goes_again,
        ), ops.all((place >= end) & ~goes_again)

    firsts = (0.0, 0.0, 0.0, scale, where(is_over, end, 0), _WIDEST, False)
    first = _Walk(*[ops.broadcast_to(x, f.shape) for x in firsts])
    steps = where(ops.all(is_over), 0, MOST_PANELS)
    last = ops.StoppingLoop(sums=True).iterate(advance, first, MOST_PANELS, steps)
    lost = where(is_negligible(last.magnitude, last.scale), last.scale, 0.0)
    return _Estimate(
        last.value, where(last.place < end, math.inf, last.error + lost), last.magnitude
    )
