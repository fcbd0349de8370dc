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
from ppl_core.graph.node import Node, constant, variable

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


def _rank(bits: np.ndarray) -> np.ndarray:
    """Map the bits of floats to integers in the same order, or back."""
    return bits ^ ((bits >> 63) & _MAGNITUDE_BITS)


def _invert(dist: Node, lower: np.ndarray, upper: np.ndarray, rng: np.random.Generator) -> Any:
    """Bisect, over all the floats between the bounds, on the log of the smaller tail."""
    x = variable(None, lower.shape)
    tails = Evaluator(rewrite.simplify([density.logcdf(dist, x), density.logccdf(dist, x)]), [x])
    start, end = tails(evaluate([just_below(dist, constant(lower))])[0]), tails(upper)
    if not ((start[0] < end[0]) | (end[1] < start[1])).all():
        raise ValueError("the distribution has no mass between `lower` and `upper`")
    log_odds = rng.logistic(size=lower.shape)
    left, right = np.logaddexp(start, np.add(end, log_odds)) - np.logaddexp(0, log_odds)

    limit = _LARGEST_WHOLE if distribution_of(dist).is_discrete else np.finfo(float).max
    low, high = _rank(np.clip([lower, upper], -limit, limit).view(np.int64))
    while (low < high).any():
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        point = _rank(middle).view(float)
        below, above = tails(point)
        # A formula overflows to NaN only near the ends of the floats.
        gap = np.where(left < right, below - left, right - above)
        reached = np.where(np.isnan(gap), point > 0, gap >= 0) | (low == high)
        low, high = np.where(reached, low, middle + 1), np.where(reached, middle, high)
    return _rank(high).view(float)
