"""Draws from any distribution within bounds, however little of its mass lies there."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions import density
from ppl.distributions.base import Size
from ppl.distributions.compound.bounded import just_below
from ppl.distributions.domains import Component
from ppl.distributions.forward import draw_component
from ppl.distributions.leaves import distribution_of, random_variable
from ppl_core import rewrite
from ppl_core.graph.evaluate import Evaluator, evaluate
from ppl_core.graph.node import FLOAT, Node, constant
from ppl_core.graph.variables import variable

_ATTEMPTS = 500
"""About as many plain draws as one inversion of the CDF costs."""
_LARGEST_WHOLE = 2.0**53
_MAGNITUDE_BITS = np.int64(2**63 - 1)


def draw_between(
    dist: Node, lower: Any, upper: Any, rng: np.random.Generator, size: Size, max_attempts: int
) -> np.ndarray:
    """Draw again where a draw is out of bounds; where that is hopeless, invert the CDF."""
    draws = np.array(draw_component(dist, rng, size))
    lower, upper = np.broadcast_to(lower, size), np.broadcast_to(upper, size)
    missing = np.nonzero((draws < lower) | (draws > upper))
    has_cdf = _has_cdf(dist)
    for _ in range(_ATTEMPTS if has_cdf else max_attempts):
        count = len(missing[0])
        if not count:
            return draws
        fresh = draws[missing] = draw_component(_cases(dist, missing), rng, (count,))
        outside = (fresh < lower[missing]) | (fresh > upper[missing])
        missing = tuple([index[outside] for index in missing])
        if has_cdf and (count - len(missing[0])) * _ATTEMPTS < count:
            break
    if len(missing[0]):
        if not has_cdf:
            raise ValueError(
                f"no draw fell within the bounds in max_n_steps={max_attempts} attempts, "
                "and the distribution has no `logcdf` to invert"
            )
        draws[missing] = _invert(_cases(dist, missing), lower[missing], upper[missing], rng)
    return draws


def _has_cdf(dist: Node) -> bool:
    try:
        density.logcdf(dist, 0.0)
    except NotImplementedError:
        return False
    return True


def _cases(dist: Node, indices: tuple[np.ndarray, ...]) -> Node:
    """Index the leading batch axes of a component whose parameters are constants."""
    indices = indices[-dist.ndim :] if len(indices) > dist.ndim else indices
    inner, params = distribution_of(dist), {}
    for name, x in inner.params.items():
        if isinstance(inner.parameters[name], Component):
            params[name] = _cases(x, indices)
        else:
            index = [i if n != 1 else [0] for i, n in zip(indices, x.shape, strict=False)]
            params[name] = constant(x.attr.array[tuple(index)])
    batch_shape = (len(indices[0]), *inner.batch_shape[len(indices) :])
    return random_variable(inner.replace(params=params, batch_shape=batch_shape))


def _invert(dist: Node, lower: np.ndarray, upper: np.ndarray, rng: np.random.Generator) -> Any:
    """Draw a level of the CDF, and find it on the log of whichever tail is smaller there."""
    ends = constant(np.stack([evaluate([just_below(dist, constant(lower))])[0], upper]))
    below, above = evaluate(
        rewrite.simplify([density.logcdf(dist, ends), density.logccdf(dist, ends)])
    )
    if not ((below[0] < below[1]) | (above[1] < above[0])).all():
        raise ValueError("the distribution has no mass between `lower` and `upper`")
    log_odds = rng.logistic(size=lower.shape)
    left, right = (
        np.logaddexp(start, end + log_odds) - np.logaddexp(0, log_odds)
        for start, end in (below, above)
    )
    draws = np.empty(lower.shape)
    for side in (np.flatnonzero(left < right), np.flatnonzero(left >= right)):
        if side.size:
            x, cases = variable(None, side.shape), _cases(dist, (side,))
            if left[side[0]] < right[side[0]]:
                gap = density.logcdf(cases, x) - left[side]
            else:
                gap = right[side] - density.logccdf(cases, x)
            gap_at = Evaluator(rewrite.simplify([gap]), [x])
            draws[side] = _bisect(gap_at, lower[side], upper[side], whole=dist.dtype != FLOAT)
    return draws


def _rank(bits: np.ndarray) -> np.ndarray:
    """Map the bits of floats to integers in the same order, or back."""
    return bits ^ ((bits >> 63) & _MAGNITUDE_BITS)


def _bisect(gap_at: Evaluator, lower: np.ndarray, upper: np.ndarray, whole: bool) -> np.ndarray:
    """Find the least number at which an increasing gap reaches 0.

    Halving the count of floats between the bounds, not their distance, takes at most 64 steps.
    """
    limit = _LARGEST_WHOLE if whole else np.finfo(float).max
    low, high = np.clip(
        [np.ceil(lower), np.floor(upper)] if whole else [lower, upper], -limit, limit
    )
    while (low < high).any():
        a, b = _rank(low.view(np.int64)), _rank(high.view(np.int64))
        middle = _rank((a >> 1) + (b >> 1) + (a & b & 1)).view(float)
        middle = np.floor(middle) if whole else middle
        middle = np.where(middle < high, middle, low)  # -0.0 ranks below 0.0, but equals it
        (gap,) = gap_at(middle)
        # A formula overflows to NaN only near the ends of the floats.
        reached = np.where(np.isnan(gap), middle > 0, gap >= 0) | (low == high)
        following = middle + 1 if whole else np.nextafter(middle, np.inf)
        low, high = np.where(reached, low, following), np.where(reached, middle, high)
    return high
