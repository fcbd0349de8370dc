"""NumPy rules for the logarithms of the incomplete gamma and beta functions, and their slopes.

SciPy has neither. The method is that of `ppl_special_incomplete.h`, which explains it; here the
slope in a shape comes from giving that shape a tiny imaginary part.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppl_core.ops.special_gamma import (
    HALF_LOG_2PI,
    LARGE,
    digamma_gap,
    digamma_series,
    gammaln,
    log_rising,
    stirling_series,
)

Array = np.ndarray
Terms = Callable[..., tuple[Array, Array]]

_STEP = 2.0**-350
_TOLERANCE = 2.0**-56
_MAX_TERMS = 20_000
_TINY_SHAPE = 0.05
_HUGE_SHAPE = 1e9


class Tail(NamedTuple):
    log: Array
    shape_slope: Array
    hazard: Array
    """The density of log(x), or of logit(x), over the tail's probability."""


def _fraction(first: Array, terms: Terms, *parameters: Array) -> Array:
    """first + a₁ / (b₁ + a₂ / ...) by Steed's method, where `terms(m, *parameters)` is aₘ, bₘ."""
    result = np.full(first.shape, complex(np.nan, np.nan))
    places = np.arange(first.size)
    numerator, denominator = terms(1, *parameters)
    ratio = 1 / denominator
    change = numerator * ratio
    total = first + change
    for m in range(2, _MAX_TERMS):
        going = np.abs(change.real) > _TOLERANCE * np.abs(total.real)
        going |= np.abs(change.imag) > _TOLERANCE * np.abs(total.imag)
        if not going.all():
            result[places[~going]] = total[~going]
            places, ratio, change, total = (v[going] for v in (places, ratio, change, total))
            parameters = tuple(v[going] for v in parameters)
        if not places.size:
            break
        numerator, denominator = terms(m, *parameters)
        carried = numerator * ratio
        ratio = 1 / (denominator + carried)
        change = -change * (carried * ratio)
        total = total + change
    return result


def _lower_terms(m: int, a: Array, bx: Array, x: Array, gap: Array) -> tuple[Array, Array]:
    inverse = 1 / (a + (2 * m - 1))
    shared = m * ((bx - m * x) * inverse)
    numerator = shared * ((a + (m - 1)) * inverse) * ((a + (m - 1)) * x + bx)
    return numerator, m + shared + (a + m) / (a + (2 * m + 1)) * (gap + 1 + m * (2 - x))


def _upper_gamma_terms(m: int, a: Array, gap: Array) -> tuple[Array, Array]:
    return m * (a - m), (2 * m + 1) - gap


def _from_fraction(log_density: Array, density_slope: Array, fraction: Array) -> Tail:
    value = fraction.real
    return Tail(log_density - np.log(value), density_slope - fraction.imag / value / _STEP, value)


def _lower_tail(log_density: Array, slope: Array, *parameters: Array) -> Tail:
    a, _, _, gap = parameters
    fraction = _fraction(a / (a + 1) * (gap + 1), _lower_terms, *parameters)
    return _from_fraction(log_density, slope, fraction)


def _from_series(lead: Array, lead_slope: Array, log_density: Array, *parameters: Array) -> Tail:
    a, bx, x = parameters
    term, total = np.ones_like(a), np.zeros_like(a)
    for k in range(1, 61):
        term = term * (x - bx / k)
        total += term * a / (a + k)
    log = lead + np.log1p(total.real)
    slope = lead_slope + total.imag / _STEP / (1 + total.real)
    return Tail(log, slope, np.exp(log_density - log))


def _is_central(a: Array, b: Array, gap: Array) -> Array:
    return (np.minimum(a, b) > _HUGE_SHAPE) & (np.abs(gap) * np.sqrt(1 / a + 1 / b) < 1)


def _from_normal(log_density: Array, a: Array, b: Array, gap: Array, in_b: Array) -> Tail:
    from scipy.special import log_ndtr

    spread = np.sqrt(1 / a + 1 / b)
    z = -gap * spread
    log = log_ndtr(z - (z * z - 1) * (1 / a - 1 / b) / (3 * spread))
    hazard = np.exp(log_density - log)
    shape = np.where(in_b, -b, a)
    return Tail(log, -hazard * (1 + 0.5 * gap / shape) / shape, hazard)


def stirling_remainder(x: Array) -> Array:
    near = gammaln(x) - (x - 0.5) * np.log(x) + x - HALF_LOG_2PI
    return np.where(x < LARGE, near, stirling_series(x))


def log_less_digamma(x: Array) -> Array:
    from scipy.special import digamma

    return np.where(x < LARGE, np.log(x) - digamma(x), 0.5 / x + digamma_series(x))


def _slight_log_rising(a: Array, n: Array) -> Array:
    """`log_rising`, with relative accuracy for a tiny n, by Gauss's three-point rule."""
    from scipy.special import digamma

    middle, reach = a + n / 2, n * 0.15**0.5
    mean = (8 * digamma(middle) + 5 * (digamma(middle - reach) + digamma(middle + reach))) / 18
    return np.where(n < 0.01 * a, n * mean, log_rising(a, n))


def _log_over_mean(excess: Array, x: Array, log_x: Array, scale: Array, shape: Array) -> Array:
    """log(x scale / shape), which is log1p(excess / shape)."""
    ratio = x * scale / shape
    ordinary = (x > 1e-300) & (ratio > 1e-300) & (ratio < 1e300)
    far = np.where(ordinary, np.log(ratio), log_x + np.log(scale) - np.log(shape))
    return np.where(np.abs(excess) < 0.5 * shape, np.log1p(excess / shape), far)


def _fill(tails: Array, chosen: Array, method: Callable[..., Tail], *arguments: Array) -> None:
    if chosen.any():
        tails[:, chosen] = method(*(argument[chosen] for argument in arguments))


def answer_for(tail: Tail, opposite: Array, slope: str) -> Array:
    """What was asked for, given the tail that was wanted or, where `opposite`, the other."""
    log = np.minimum(tail.log, 0.0)
    other = np.where(log < -np.log(2), np.log1p(-np.exp(log)), np.log(-np.expm1(log)))
    if not slope:
        return np.where(opposite, other, log)
    odds = np.exp(log - other)
    found, sign = (tail.hazard, 1) if slope == "x" else (tail.shape_slope, -1)
    return np.where(opposite, np.where(odds == 0, 0.0, sign * odds * found), found)


def _at_the_ends(empty: Array, full: Array, slope: str) -> Array:
    """The answer where the tail holds either nothing or everything, and NaN elsewhere."""
    return np.where(empty != full, 0.0 if slope else np.where(empty, -np.inf, 0.0), np.nan)


def _tiny_gamma(log_density: Array, shape: Array, x: Array) -> Tail:
    from scipy.special import digamma

    a = shape.real
    lead = a * np.log(x) - _slight_log_rising(np.ones_like(a), a)
    return _from_series(lead, np.log(x) - digamma(1 + a), log_density, shape, x, np.zeros_like(x))


def _upper_gamma(log_density: Array, slope: Array, a: Array, gap: Array) -> Tail:
    return _from_fraction(log_density, slope, _fraction(1 - gap, _upper_gamma_terms, a, gap))


def _gamma(a: Array, x: Array, slope: str, want_upper: bool) -> Array:
    a, x = np.broadcast_arrays(a, x)
    valid = (a >= 0) & (x >= 0)
    empty, full = valid & ((x == 0) | (a == np.inf)), valid & ((x == np.inf) | (a == 0))
    result = _at_the_ends(full, empty, slope) if want_upper else _at_the_ends(empty, full, slope)
    inside = valid & ~empty & ~full
    a, x = a[inside], x[inside]

    zero = np.zeros_like(a)
    log_ratio = _log_over_mean(x - a, x, np.log(x), zero + 1, a)
    log_density = a * log_ratio + (a - x) + 0.5 * np.log(a) - HALF_LOG_2PI - stirling_remainder(a)
    density_slope = log_ratio + log_less_digamma(a)
    shape = a + 1j * _STEP * (slope == "a")
    central = _is_central(a, zero + np.inf, a - x)
    upper = ~central & (x - a > 1)
    tiny = ~upper & (a < _TINY_SHAPE)
    lower = ~(central | upper | tiny)

    tails = np.empty((3, a.size))
    _fill(tails, central, _from_normal, log_density, a, zero + np.inf, a - x, zero)
    _fill(tails, upper, _upper_gamma, log_density, density_slope, shape, shape - x)
    _fill(tails, tiny, _tiny_gamma, log_density, shape, x)
    _fill(tails, lower, _lower_tail, log_density, density_slope, shape, x, zero, shape - x)
    answer = answer_for(Tail(*tails), upper != want_upper, slope)
    result[inside] = answer / (-x if want_upper else x) if slope == "x" else answer
    return result


def log_gammainc(a: Array, x: Array, slope: str = "") -> Array:
    """The value, or the slope in "a" or "x"."""
    return _gamma(a, x, slope, want_upper=False)


def log_gammaincc(a: Array, x: Array, slope: str = "") -> Array:
    return _gamma(a, x, slope, want_upper=True)


def _tiny_beta(log_density: Array, shape: Array, other: Array, x: Array, log_x: Array) -> Tail:
    from scipy.special import digamma, zeta

    a, b = shape.real, other.real
    lead = a * log_x + _slight_log_rising(b, a) - _slight_log_rising(np.ones_like(a), a)
    in_b = np.where(a < 1e-5 * b, a * zeta(2, b + a / 2), digamma_gap(b, a))
    slope = np.where(other.imag, in_b, log_x + digamma(a + b) - digamma(1 + a))
    return _from_series(lead, slope, log_density, shape, other * x, x)


def _lower_beta(shapes: Array, ends: Array, logs: Array, directions: Array) -> Tail:
    """Each argument is a pair: a and b, x and 1 - x, their logs, and which slope is wanted."""
    a, b, x, y, in_b = shapes[0], shapes[1], ends[0], ends[1], directions[1]
    total, gap = a + b, a * y - b * x
    log_x = _log_over_mean(-gap, x, logs[0], total, a)
    log_y = _log_over_mean(gap, y, logs[1], total, b)
    spread = 0.5 * (np.log(np.minimum(a, b)) + np.log(np.maximum(a, b) / total))
    remainders = stirling_remainder(total) - stirling_remainder(a) - stirling_remainder(b)
    log_density = a * log_x + b * log_y + spread - HALF_LOG_2PI + remainders
    density_slope = np.where(in_b, log_y, log_x) + (
        log_less_digamma(np.where(in_b, b, a)) - log_less_digamma(total)
    )
    shape, other = shapes + 1j * _STEP * directions
    central, tiny = _is_central(a, b, gap), a < _TINY_SHAPE

    tails = np.empty((3, a.size))
    _fill(tails, central, _from_normal, log_density, a, b, gap, in_b)
    _fill(tails, tiny, _tiny_beta, log_density, shape, other, x, logs[0])
    parameters = shape, other * x, x, shape * y - other * x
    _fill(tails, ~(central | tiny), _lower_tail, log_density, density_slope, *parameters)
    return Tail(*tails)


def _beta(a: Array, b: Array, x: Array, y: Array, log_x: Array, log_y: Array, slope: str) -> Array:
    """y is 1 - x, and the slope in "x" is in logit(x)."""
    columns = np.stack(np.broadcast_arrays(a, b, x, y, log_x, log_y))
    a, b, x, y, log_x, log_y = columns
    valid = (a >= 0) & (b >= 0) & (x >= 0) & (y >= 0)
    between = (log_x > -np.inf) & (log_y > -np.inf)
    empty = valid & np.where(between, (a == np.inf) | (b == 0), x == 0)
    full = valid & np.where(between, (b == np.inf) | (a == 0), y == 0)
    result = _at_the_ends(empty, full, slope)
    inside = valid & ~empty & ~full

    mirror = ((b + 1) * x > (a + 1) * y)[inside]
    pairs = [
        *columns[:, inside].reshape(3, 2, mirror.size),
        np.array([[slope == "a"], [slope == "b"]]),
    ]
    tail = _lower_beta(*(np.where(mirror, pair[::-1], pair) for pair in pairs))
    result[inside] = answer_for(tail, mirror, slope)
    return result


def log_betainc(a: Array, b: Array, x: Array, slope: str = "") -> Array:
    """The value, or the slope in "a", "b" or "x"."""
    result = _beta(a, b, x, 1 - x, np.log(x), np.log1p(-x), slope)
    return np.where(result == 0, 0.0, result / (x * (1 - x))) if slope == "x" else result


def log_betainc_logit(a: Array, b: Array, logit: Array, slope: str = "") -> Array:
    x, y = 1 / (1 + np.exp(-logit)), 1 / (1 + np.exp(logit))
    return _beta(a, b, x, y, -np.logaddexp(0, -logit), -np.logaddexp(0, logit), slope)
