"""Logs of probabilities that are far too small for a float, or within rounding of 1."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.ops import special

LOG_2 = math.log(2)
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
SQRT_HALF = math.sqrt(0.5)
LOG_EPSILON = -37.0
"""The log of a number that vanishes beside 1."""
_AS_GOOD_AS_INFINITE = 1e100


def logdiffexp(larger: Node, smaller: Node) -> Node:
    """log(exp(larger) - exp(smaller))."""
    gap = ops.minimum(smaller - larger, 0.0)
    return larger + ops.where(ops.equal(smaller, -np.inf), 0.0, ops.log1mexp(gap))


def log_event(log_hazard: Node) -> Node:
    """log(1 - exp(-hazard)): the chance of an event, given the log of its cumulative hazard."""
    hazard = ops.exp(ops.minimum(log_hazard, 700.0))
    return ops.where(log_hazard < LOG_EPSILON, log_hazard, ops.log1mexp(-hazard))


def log_any_success(trials: Node, log_p: Node, log_q: Node) -> Node:
    """log(1 - q**trials), where q = 1 - p."""
    return log_event(ops.log(trials) + ops.where(log_p < LOG_EPSILON, log_p, ops.log(-log_q)))


def symmetric_logcdf(z: Node, log_tail: Callable[[Node], Node]) -> Node:
    """The log CDF of a distribution symmetric about 0, from its log tail beyond a distance."""
    left = z < 0
    tail = log_tail(ops.where(left, -z, z))  # abs would have no slope at 0
    return ops.where(left, tail, ops.log1mexp(tail))


def log_gamma_tail(alpha: Node, x: Node, log_x: Node, *, upper: bool) -> Node:
    """A tail of the standard gamma distribution, even where only `log_x` is left of x."""
    leading = alpha * log_x - special.gammaln(alpha + 1.0)
    if upper:
        return ops.where(log_x < -600, ops.log1mexp(leading), special.log_gammaincc(alpha, x))
    return ops.where(log_x < -600, leading, special.log_gammainc(alpha, x))


def _scaled_normal_tail(z: Node) -> Node:
    return 0.5 * special.erfcx(SQRT_HALF * z)


def log_scaled_normal_tail(z: Node) -> Node:
    """log(P(Z > z) * exp(z**2 / 2)), for z that is not far below 0."""
    return ops.log(_scaled_normal_tail(z))


def normal_logcdf(z: Node) -> Node:
    """log P(Z < z), with a slope of 0 at infinite z."""
    return ops.where(abs(z) < np.inf, special.log_ndtr(z), ops.minimum(ops.stop_gradient(z), 0.0))


def log_normal_mass(lower: Node, upper: Node, width: Node) -> Node:
    """log P(lower < Z < upper). `width` is their difference, taken before any rounding."""
    mirror = lower > -upper
    outer = ops.maximum(ops.where(mirror, -upper, lower), -_AS_GOOD_AS_INFINITE)
    inner = ops.minimum(ops.where(mirror, -lower, upper), _AS_GOOD_AS_INFINITE)
    # If the interval lies in one tail, its mass is scaled up by exp(inner**2 / 2).
    in_tail = inner < 0
    peak = ops.where(in_tail, inner, 0.0)
    beyond_outer = _scaled_normal_tail(-outer) * ops.exp(0.5 * (peak - outer) * (peak + outer))
    scaled = _scaled_normal_tail(ops.where(in_tail, -inner, inner))
    mass = ops.where(in_tail, scaled, 1 - scaled * ops.exp(-0.5 * inner * inner)) - beyond_outer
    # Across a narrow interval that difference cancels, but the density is nearly a polynomial.
    middle = 0.5 * (inner + outer)
    m2, w2 = middle * middle, width * width
    series = 1 + w2 * ((m2 - 1) * (1 / 24) + w2 * (m2 * (m2 - 6) + 3) * (1 / 1920))
    is_narrow = w2 * (1 + m2) < 1e-4
    mass = ops.where(is_narrow, width * series * math.exp(-LOG_SQRT_2PI), mass)
    return ops.log(mass) - 0.5 * ops.where(is_narrow, m2, peak * peak)


def normal_quantile_of_log(log_p: Node) -> Node:
    """The z with log P(Z < z) = `log_p`, for p of at most a half."""
    squared = -2 * log_p
    z = -ops.sqrt(squared - ops.log(2 * math.pi * squared))
    for _ in range(2):  # Newton's steps, from a start that is good to 1e-4
        z -= (special.log_ndtr(z) - log_p) * ops.exp(log_scaled_normal_tail(-z) + LOG_SQRT_2PI)
    return ops.where((log_p < -700) & (log_p > -np.inf), z, special.ndtri(ops.exp(log_p)))
