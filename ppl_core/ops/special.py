"""Special functions that stay accurate in the tails. Their C is in `ppl_special.h`."""

from __future__ import annotations

import importlib
import math
import typing
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ppl_core.graph.node import Node, Operand
from ppl_core.ops import (
    special_bessel,
    special_gamma,
    special_hypergeometric,
    special_incomplete,
    special_series,
)
from ppl_core.ops.elementwise import (
    Elementwise,
    Partials,
    absolute,
    as_float,
    elementwise,
    equal,
    exp,
    less,
    log,
    log1p,
    maximum,
    minimum,
    mul0,
    sign,
    where,
)

_SQRT_HALF = math.sqrt(0.5)
_SQRT_PI = math.sqrt(math.pi)
_SQRT_2PI = math.sqrt(2 * math.pi)

_row = partial(elementwise, header="ppl_special.h")


def _scipy(name: str) -> Callable[..., Any]:
    """A function of `scipy.special`, which is slow to import, so not before it is called."""
    return lambda *values: getattr(importlib.import_module("scipy.special"), name)(*values)


def with_slopes(
    name: str,
    rule: Callable[..., Any],
    operands: str,
    header: str,
    value_rule: Callable[..., Any] | None = None,
) -> Elementwise:
    """A row whose value and slopes come from one costly pass. It has first derivatives only.

    `rule` returns them along a new first axis, and `value_rule` may leave the slopes out.
    Operands after the named ones are whole numbers, flags or hints, and have no slope.
    """

    def row(label: str, number: int, partials: Partials | None, **fields: Any) -> Elementwise:
        own = rule if number else value_rule or rule
        return elementwise(label, lambda *x: own(*x)[number], partials, cost=1000, **fields)

    def partials(_: Node, *inputs: Node) -> Sequence[Node | None]:
        return [*[f(*inputs) for f in slopes], *[None] * (len(inputs) - len(slopes))]

    value = row(name, 0, partials, header=header, gives_slopes=True)
    slopes: list[Elementwise] = [
        row(f"{name}_d{x}", k, None, slope_of=(value, k)) for k, x in enumerate(operands, 1)
    ]
    return value


# The gamma function and its kin.

gamma = _row("gamma", _scipy("gamma"), lambda out, x: out * digamma(x), cost=300)
gammaln = _row("gammaln", special_gamma.gammaln, lambda _, x: digamma(x), cost=80)
digamma: Elementwise = _row("digamma", _scipy("digamma"), lambda _, x: polygamma(1.0, x), cost=60)
polygamma: Elementwise = _row(
    "polygamma", special_gamma.polygamma, lambda _, n, x: (None, polygamma(n + 1.0, x)), cost=999
)
"""`polygamma(n, x)`: the n-th derivative of digamma, for a whole n from 0 to 170."""

log_rising = _row(
    "log_rising",
    special_gamma.log_rising,
    lambda _, a, n: (digamma_gap(a, n), digamma(a + n)),
    cost=120,
)
"""`log_rising(a, n)`: gammaln(a + n) - gammaln(a) for a, a + n >= 0, however large a is."""

digamma_gap: Elementwise = _row(
    "digamma_gap",
    special_gamma.digamma_gap,
    lambda _, a, n: (polygamma(1.0, a + n) - polygamma(1.0, a), polygamma(1.0, a + n)),
    cost=110,
)
"""`digamma_gap(a, n)`: digamma(a + n) - digamma(a), likewise."""

betaln = _row(
    "betaln",
    special_gamma.betaln,
    lambda _, a, b: (-digamma_gap(a, b), -digamma_gap(b, a)),
    expand=lambda a, b: gammaln(minimum(a, b)) - log_rising(maximum(a, b), minimum(a, b)),
    cost=200,
)
"""NaN for a negative argument."""


# The error function and the normal distribution.


def _erfcx_slope(out: Node, x: Node) -> Node:
    """2 x erfcx(x) - 2 / sqrt(pi), whose terms cancel for large x: there, its asymptotic series."""
    step = 0.5 / (x * x)
    series = 1.0 - 17.0 * step
    for odd in range(15, 1, -2):
        series = 1.0 - float(odd) * step * series
    return where(less(x, 20.0), 2.0 * x * out - 2 / _SQRT_PI, step * series * (-2 / _SQRT_PI))


erf = _row("erf", _scipy("erf"), lambda _, x: exp(-(x * x)) * (2 / _SQRT_PI), cost=75)
erfc = _row("erfc", _scipy("erfc"), lambda _, x: exp(-(x * x)) * (-2 / _SQRT_PI), cost=60)
erfcx = _row("erfcx", _scipy("erfcx"), _erfcx_slope, cost=60)
erfinv = _row("erfinv", _scipy("erfinv"), lambda out, _: exp(out * out) * (_SQRT_PI / 2), cost=300)
erfcinv = _row(
    "erfcinv", _scipy("erfcinv"), lambda out, _: exp(out * out) * (-_SQRT_PI / 2), cost=300
)
ndtri = _row("ndtri", _scipy("ndtri"), lambda out, _: exp(0.5 * out * out) * _SQRT_2PI, cost=300)


def ndtr(x: Operand) -> Node:
    """The standard normal CDF."""
    return 0.5 * erfc(as_float(x) * -_SQRT_HALF)


def _bell(x: Node) -> Node:
    return exp(-0.5 * (x * x))


def _scaled_tail(x: Node) -> Node:
    """ndtr(-|x|) / exp(-x² / 2)."""
    return 0.5 * erfcx(absolute(x) * _SQRT_HALF)


def _expand_log_ndtr(x: Node) -> Node:
    tail = _scaled_tail(x)
    return where(less(x, 0.0), log(tail) - 0.5 * (x * x), log1p(-(tail * _bell(x))))


def _expand_inverse_mills(x: Node) -> Node:
    left, tail = less(x, 0.0), _scaled_tail(x)
    return where(left, 1.0, _bell(x)) / (where(left, tail, 1.0 - tail * _bell(x)) * _SQRT_2PI)


def _inverse_mills(x: np.ndarray) -> np.ndarray:
    return 2 / _SQRT_2PI / _scipy("erfcx")(-x * _SQRT_HALF)


def _inverse_mills_slope(out: Node, x: Node) -> Node:
    """-out (x + out), which on the left, where x and out cancel, comes from the slope of erfcx."""
    left = out * out * _erfcx_slope(2 / _SQRT_2PI / out, x * -_SQRT_HALF) * (_SQRT_PI / 2)
    return where(less(x, 0.0), left, -(out * (x + out)))


log_ndtr = _row(
    "log_ndtr", _scipy("log_ndtr"), lambda _, x: inverse_mills(x), expand=_expand_log_ndtr, cost=99
)
inverse_mills: Elementwise = _row(
    "inverse_mills", _inverse_mills, _inverse_mills_slope, expand=_expand_inverse_mills, cost=70
)
"""The standard normal density over its CDF: the slope of `log_ndtr`."""


def _owens_t(h: np.ndarray, a: np.ndarray) -> np.ndarray:
    """As in the C, because SciPy's keeps only half its digits for a large h and a small a."""
    h, size = np.abs(h), np.abs(a)
    other, wide = np.where(h == 0, 0.0, h * size), size > 1
    height = np.minimum(np.where(wide, other, h), 40)
    end = np.minimum(np.where(wide, 1 / size, size), 9 / height)
    area = sum(
        weight * np.exp(-0.5 * (end * node * height) ** 2) / (1 + (end * node) ** 2)
        for node, weight in zip(*np.polynomial.legendre.leggauss(48), strict=True)
    )
    t = area * end * np.exp(-0.5 * height * height) / (4 * math.pi)
    p, q = _scipy("ndtr")(-h), _scipy("ndtr")(-other)
    return np.copysign(np.where(wide, 0.5 * (p + q) - p * q - t, t), a)


def _owens_t_partials(_: Node, h: Node, a: Node) -> Sequence[Node]:
    in_h = _bell(h) * erf(a * h * _SQRT_HALF) * (-0.5 / _SQRT_2PI)
    return in_h, _bell(h) * _bell(a * h) / ((1.0 + a * a) * (2 * math.pi))


owens_t = _row("owens_t", _owens_t, _owens_t_partials, cost=800)


# Bessel functions, scaled by exp(-|x|).


def _i1e_slope(out: Node, x: Node) -> Node:
    return where(equal(x, 0.0), 0.5, i0e(x) - out / x - sign(x) * out)


i0e = _row("i0e", _scipy("i0e"), lambda out, x: i1e(x) - sign(x) * out, cost=200)
i1e: Elementwise = _row("i1e", _scipy("i1e"), _i1e_slope, cost=200)


def log_i0(x: Operand) -> Node:
    return log(i0e(x)) + absolute(as_float(x))


kve = with_slopes("kve", special_bessel.kve, "vx", "ppl_bessel.h")
"""exp(x) K(v, x), for x > 0."""
ive = with_slopes("ive", special_bessel.ive, "vx", "ppl_bessel.h")
"""For v >= 0 and x > 0."""


def _jv_partials(_: Node, v: Node, x: Node) -> Sequence[Node]:
    """The slope in the order has no closed form, and is a difference of the fourth order."""
    step = 2.0**-11
    near, far = (jv(v + h, x) - jv(v - h, x) for h in (step, 2 * step))
    return (8.0 * near - far) / (12 * step), 0.5 * (jv(v - 1.0, x) - jv(v + 1.0, x))


jv: Elementwise = _row("jv", _scipy("jv"), _jv_partials, header="ppl_bessel.h", cost=2000)
"""Of the first kind, and not scaled."""


# The regularised incomplete gamma and beta functions. They have first derivatives only.


def _log_tail(name: str, rule: Callable[..., Any], operands: str) -> Elementwise:
    """A row for the logarithm of one tail, and a row for its slope in each operand."""
    slopes = [_row(f"{name}_d{x}", partial(rule, slope=x), None, cost=1000) for x in operands]
    return _row(name, rule, lambda _, *inputs: [slope(*inputs) for slope in slopes], cost=1000)


log_gammainc = _log_tail("log_gammainc", special_incomplete.log_gammainc, "ax")
log_gammaincc = _log_tail("log_gammaincc", special_incomplete.log_gammaincc, "ax")
log_betainc = _log_tail("log_betainc", special_incomplete.log_betainc, "abx")
log_betainc_logit = _log_tail("log_betainc_logit", special_incomplete.log_betainc_logit, "abx")
"""`log_betainc(a, b, sigmoid(x))`, which rounds neither end. The other tail is at `(b, a, -x)`."""


def gammainc(a: Operand, x: Operand) -> Node:
    return exp(log_gammainc(a, x))


def gammaincc(a: Operand, x: Operand) -> Node:
    return exp(log_gammaincc(a, x))


def betainc(a: Operand, b: Operand, x: Operand) -> Node:
    return exp(log_betainc(a, b, x))


def _inverse(name: str, log_tail: Elementwise) -> Elementwise:
    """A row for the x at which a tail is the last operand. The slopes are the implicit ones."""

    def partials(x: Node, *inputs: Node) -> Sequence[Node]:
        *shapes, level = inputs
        assert log_tail.partials
        *in_shapes, in_x = typing.cast("list[Node]", log_tail.partials(None, *shapes, x))
        return [*[-mul0(slope, 1.0 / in_x) for slope in in_shapes], 1.0 / (level * in_x)]

    return _row(name, _scipy(name), partials, header="ppl_quantiles.h", cost=9000)


gammaincinv = _inverse("gammaincinv", log_gammainc)
gammainccinv = _inverse("gammainccinv", log_gammaincc)
betaincinv = _inverse("betaincinv", log_betainc)

hyp2f1 = with_slopes("hyp2f1", special_hypergeometric.hyp2f1, "abcz", "ppl_hypergeometric.h")


# Logarithms of sums over j from 0 up, in which w(j, m) is m**j exp(-m) / j!.

_SERIES = "ppl_special_series.h"
log_hyp0f1 = with_slopes("log_hyp0f1", special_series.log_hyp0f1, "q", _SERIES)
"""`log_hyp0f1(q, v)`: of q**j v! / (j! (v + j)!), for q, v >= 0."""
log_wright = with_slopes("log_wright", special_series.log_wright, "ms", _SERIES)
"""`log_wright(log(m), s)`: of w(j, m) w(j s, m s) j s."""
log_gammainc_sum = with_slopes(
    "log_gammainc_sum",
    special_series.log_gammainc_sum,
    "mxs",
    _SERIES,
    partial(special_series.log_gammainc_sum, slopes=False),
)
"""`log_gammainc_sum(m, x, s, a, peak, upper)`: of w(j, m) gammainc(a + j s, x), or with gammaincc.

The highest term of the smaller of those sums must be near j = `peak`.
It is NaN from m = 1e20 on, and for s under 1e-17, where rounding hides how the terms differ.
"""
