"""NumPy rules for sums of products of the gamma kind, which SciPy lacks as logarithms.

The methods are those of `ppl_special_series.h`, which explains them. Each returns the value and
its slopes, along a new first axis.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ppl_core.ops.special_gamma import HALF_LOG_2PI, gammaln
from ppl_core.ops.special_incomplete import (
    Tail,
    answer_for,
    log_gammainc,
    log_gammaincc,
    log_less_digamma,
    stirling_remainder,
)

Array = np.ndarray
Terms = Callable[..., Sequence[Array]]

_MOST_TERMS = 200_000
_STRIDE_PER_WIDTH = 0.45
_FEWEST_AT_ONCE, _MOST_AT_ONCE = 512, 2**16
"""Terms of all rows together. Fewer cost as much, and more would only fill the memory."""


def _deviance(a: Array, gap: Array, log_c: Array) -> Array:
    """a log(a / c) - gap, where gap is a - c."""
    v = gap / (2 * a - gap)
    odd = v * v * np.polyval(1 / np.arange(17, 1, -2), v * v)
    return np.where(np.abs(v) < 0.1, v * (gap + 2 * a * odd), a * (np.log(a) - log_c) - gap)


def _log_sum(terms: Terms, valid: Array, peak: Array, step: Array, *arguments: Array) -> Array:
    """`terms(j, *arguments)` gives logarithms and their slopes, for whole j from 0 up."""
    first, step, *columns = (x[valid] for x in np.broadcast_arrays(peak, step, *arguments))
    first = np.maximum(np.rint(first), 1)
    stride = np.floor(_STRIDE_PER_WIDTH * np.sqrt(first / (1 + step)))
    stride = np.maximum(stride, np.maximum(2.0**-48 * first, 1))
    top = np.full(first.size, -np.inf)
    sums = np.zeros((len(terms(first[:0], *[x[:0] for x in columns])), first.size))
    for way in (1, -1):
        rows, k = np.arange(first.size), int(way < 0)
        while rows.size and k < _MOST_TERMS:
            count = max(k // 2, 4, _FEWEST_AT_ONCE // rows.size)
            count = min(count, 1 + _MOST_AT_ONCE // rows.size)
            j = first[rows] + way * np.arange(k, k + count)[:, None] * stride[rows]
            parts = np.full((len(sums), *j.shape), -np.inf)
            given = (np.broadcast_to(x[rows], j.shape)[j >= 0] for x in columns)
            parts[:, j >= 0] = terms(j[j >= 0], *given)
            highest = np.maximum(top[rows], parts[0].max(0))
            drops, parts[0] = parts[0] - highest, 1
            weights = np.exp(drops)
            more = np.where(weights == 0, 0.0, weights * parts).sum(1)
            sums[:, rows] = sums[:, rows] * np.exp(top[rows] - highest) + more
            top[rows] = highest
            rows, k = rows[drops[-1] > 2.0**-46 * np.abs(highest) - 38], k + count
        sums[:, rows] = np.nan
    results = np.full((len(sums), *valid.shape), np.nan)
    results[:, valid] = top + np.log(sums[0] * stride), *sums[1:] / sums[0]
    return results


def _wright_terms(j: Array, m: Array, log_m: Array, s: Array) -> Sequence[Array]:
    deviance = _deviance(j, j - m, log_m)
    log = -(1 + s) * deviance - stirling_remainder(j) - stirling_remainder(j * s)
    log = np.where(j > 0, log + 0.5 * np.log(s) - 2 * HALF_LOG_2PI, -np.inf)
    return log, (1 + s) * (j - m), j * log_less_digamma(j * s) - deviance


def log_wright(log_m: Array, s: Array) -> Array:
    log_m, s = np.broadcast_arrays(log_m, s)
    m, valid = np.exp(log_m), (s > 0) & (np.abs(log_m) + s < np.inf)
    wide = valid & (m * (1 + s) > 1e12) & (m > 4 * (1 + s))
    c = np.minimum(m * s, 1e300)
    peak = 0.5 * (log_m + np.log(s) - np.log1p(s)) - stirling_remainder(c) - HALF_LOG_2PI
    stretch = c * log_less_digamma(c)
    laplace = np.stack([peak, stretch, stretch / s - 0.5 / (1 + s)])
    return np.where(wide, laplace, _log_sum(_wright_terms, valid & ~wide, m, s, m, log_m, s))


@functools.cache
def debye_polynomials() -> list[Array]:
    """u_n(t) / t**n in t**2 for n from 1 to 8, each from its highest power down."""
    t = np.polynomial.Polynomial([0, 1])
    u, found = t**0, []
    for n in range(1, 9):
        u = t**2 * (1 - t**2) * u.deriv() / 2 + ((1 - 5 * t**2) * u).integ() / 8
        found.append(u.coef[n::2][::-1])
    return found


def log_hyp0f1(q: Array, v: Array) -> Array:
    square = v * v + 4 * q
    valid, far = (q >= 0) & (v >= 0) & (square < np.inf), square > 2500
    term, total, slope = np.where(valid & ~far, 1.0, 0.0), 0 * square, 0 * square
    for j in range(1, 100):
        over_q = term / (j * (v + j))
        term = over_q * q
        total, slope = total + term, slope + j * over_q
        if not (term > 2.0**-54 * total).any():
            break
    results = np.stack([np.log1p(total), slope / (1 + total)])
    if far.any():
        radius, total, moment = np.sqrt(square), 1.0, 0.0
        for n, u in enumerate(debye_polynomials(), 1):
            total += np.polyval(u, v * v / square) / radius**n
            moment += np.polyval(u * np.arange(3 * n, n - 1, -2), v * v / square) / radius**n
        mean = 0.5 * (radius + v)
        value = gammaln(v + 1) + (radius - v * np.log(mean)) + np.log(total / np.sqrt(radius))
        slope = 1 / mean - (1 + 2 * moment / total) / square
        results = np.where(far, [value - HALF_LOG_2PI, slope], results)
    return np.where(valid, results, np.nan)


def log_gammainc_sum(
    m: Array, x: Array, s: Array, a: Array, peak: Array, upper: Array, *, slopes: bool = True
) -> Array:
    def terms(j: Array, m: Array, x: Array, s: Array, a: Array, upper: Array) -> Sequence[Array]:
        def tail(slope: str = "") -> Array:
            found, shape = np.empty(j.shape), a + j * s
            for side, rule in ((~upper, log_gammainc), (upper, log_gammaincc)):
                if side.any():
                    found[side] = rule(shape[side], x[side], slope)
            return found

        count = -_deviance(j, j - m, np.log(m)) - stirling_remainder(j) - 0.5 * np.log(j)
        log = np.where(j > 0, count - HALF_LOG_2PI, -m) + tail()
        return [log, (j - m) / m, tail("x"), j * tail("a")] if slopes else [log]

    m, x, s, a, peak, upper = np.broadcast_arrays(m, x, s, a, peak, upper)
    valid = (m > 0) & (m < 1e20) & (x > 0) & (s > 1e-17) & (a >= 0) & (x + s + a + peak < np.inf)
    mean = a + m * s
    is_upper = (mean < x) | ((a == 0) & (m < 1)) | (mean * (1 + np.abs(np.log(x))) < 1)
    log, *found = _log_sum(terms, valid, peak, s, m, x, s, a, is_upper)
    opposite = is_upper != (upper != 0)
    value = answer_for(Tail(log, log, log), opposite, "")
    return np.stack([value, *[answer_for(Tail(log, x, x), opposite, "a") for x in found]])
