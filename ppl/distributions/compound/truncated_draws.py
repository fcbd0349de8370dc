"""Draws from any distribution within bounds, however little of its mass lies there."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.distributions import density
from ppl.distributions.base import Continuous, Distribution, Size
from ppl.distributions.compound.bounded import just_below
from ppl.distributions.domains import Component, Domain
from ppl.distributions.forward import draw_component
from ppl.distributions.leaves import distribution_of, known_value, random_variable
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.bounds import is_always
from ppl_core import ops, rewrite
from ppl_core.graph.evaluate import Evaluator, evaluate
from ppl_core.graph.node import FLOAT, Node, constant
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import toposort

_ATTEMPTS = 500
"""About as many plain draws as one inversion of the CDF costs."""
_FIRST_TRIES = 4
_FEW, _MANY = 2**13, 2**18
"""Plain draws at once: too few to cost more than the call, and too many for the cache."""
_MOST_COST = 500
"""Of an op that does not iterate."""
_LEAST_MASS = 1e-4
"""Between bounds that leave less, a level of the CDF has too few digits."""
_NO_MASS = "the distribution has no mass between `lower` and `upper`"
_anything = Domain("a number", integer=True)
_LARGEST_WHOLE = 2.0**53
_MAGNITUDE_BITS = np.int64(2**63 - 1)


def drawn_between(noise: Noise, size: Size, truncated: Distribution) -> Node:
    """Make a graph for the usual cases, and leave those that it misses to NumPy."""
    dist, lower, upper = truncated.params.values()
    inner = distribution_of(dist)
    least = known_value(ops.ceil(lower))
    is_positive = least is not None and (least == 1).all() and is_always(upper, np.inf)
    if is_positive and "draw_positive" in vars(type(inner)):
        noise.require(density.logccdf(dist, 0) > -np.inf, _NO_MASS)
        return inner.draw_positive(noise, size, **inner.params)  # type: ignore[attr-defined]
    first, is_found = _by_quantiles(noise, size, truncated) or _by_trying(noise, size, truncated)
    rest = object.__new__(_Rest).replace(
        params={**truncated.params, "first": first, "is_found": is_found},
        parameters={**truncated.parameters, "first": _anything, "is_found": _anything},
        event_shape=(),
        dtype=truncated.dtype,
        truncated=truncated,
    )
    return noise.member(rest, size)


def _by_quantiles(noise: Noise, size: Size, truncated: Distribution) -> tuple[Node, Node] | None:
    """Invert the CDF, if it is continuous and that has a closed form."""
    dist, lower, upper = truncated.params.values()
    inner = distribution_of(dist)
    if not isinstance(inner, Continuous):
        return None
    try:
        start, end = [ops.exp(density.logcdf(dist, bound)) for bound in (lower, upper)]
        x = density.icdf(dist, start + noise.uniform(size) * (end - start))
    except NotImplementedError:
        return None
    own = toposort([x], {lower, upper, *inner.params.values()}.__contains__)
    if any(y.loops or getattr(y.op, "cost", 0) > _MOST_COST for y in own):
        return None
    return x, (end - start > _LEAST_MASS) & (lower <= x) & (x <= upper) & ops.isfinite(x)


def _by_trying(noise: Noise, size: Size, truncated: Distribution) -> tuple[Node, Node]:
    dist, lower, upper = truncated.params.values()
    tries = noise.component(dist, (_FIRST_TRIES, *size))
    x = tries[0]
    for k in range(1, _FIRST_TRIES):
        x = ops.where((x < lower) | (x > upper), tries[k], x)
    return x, ~((x < lower) | (x > upper))


class _Rest(Distribution):
    """The `first` draws of a truncated distribution, and others where those were not found."""

    truncated: Any

    def conditions(self, dist: Node, lower: Node, upper: Node, **_: Node) -> Mapping[str, Node]:
        return self.truncated.conditions(dist, lower, upper)

    def random(
        self, rng: np.random.Generator, size: Size, first: Any, is_found: Any, **params: Any
    ) -> np.ndarray:
        if is_found.all():
            return first
        draws = np.array(np.broadcast_to(first, size))
        missing = np.nonzero(~np.broadcast_to(is_found, size))
        return _completed(draws, missing, rng, self.truncated.max_n_steps, **params)


def _completed(
    draws: np.ndarray,
    missing: tuple[np.ndarray, ...],
    rng: np.random.Generator,
    max_attempts: int,
    dist: Node,
    lower: Any,
    upper: Any,
) -> np.ndarray:
    """Draw again where a draw is out of bounds; where that is hopeless, invert the CDF."""
    lower, upper = np.broadcast_to(lower, draws.shape), np.broadcast_to(upper, draws.shape)
    has_cdf = _has_cdf(dist)
    left, copies = _ATTEMPTS if has_cdf else max_attempts, 1
    while left > 0 and (count := len(missing[0])):
        copies = min(left, max(_FEW // count, min(2 * copies, _MANY // count), 1))
        fresh = draw_component(_cases(dist, missing), rng, (copies, count))
        outside = (fresh < lower[missing]) | (fresh > upper[missing])
        draws[missing] = fresh[outside.argmin(0), np.arange(count)]
        missing, left = tuple([index[outside.all(0)] for index in missing]), left - copies
        if has_cdf and (~outside).sum() * _ATTEMPTS < outside.size:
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
        raise ValueError(_NO_MASS)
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
