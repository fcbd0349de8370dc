"""Draws from any distribution within bounds, however little of its mass lies there."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.distributions import density
from ppl.distributions.base import Continuous, Distribution, Size
from ppl.distributions.compound.bounded import just_below
from ppl.distributions.domains import Component, Domain
from ppl.distributions.forward import ForwardSampler
from ppl.distributions.leaves import distribution_of, is_random, known_value, random_variable
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.bounds import is_always
from ppl.distributions.step import tensors_of
from ppl_core import ops, rewrite
from ppl_core.graph.evaluate import Evaluator, evaluate
from ppl_core.graph.node import FLOAT, Node, constant
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import toposort

_ATTEMPTS = 500
"""About as many plain draws as one inversion of the CDF costs."""
_FIRST_TRIES = 3
_WORTH_COMPILING, _BLOCK = 2**13, 2**10
"""Missing draws in a chunk, and those that a kernel makes at once."""
_FEW, _MANY = 2**10, 2**16
"""Plain draws that cost as much as a call, and as much as the least inversion."""
_MOST_ATTEMPTS = 10**6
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
        noise.require(inner.params["mu"] > 0, _NO_MASS)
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
    parts = len(noise.in_python)
    x = noise.component(dist, size)
    for _ in range(1, _FIRST_TRIES if len(noise.in_python) == parts else 1):
        x = ops.where((x < lower) | (x > upper), noise.component(dist, size), x)
    return x, ~((x < lower) | (x > upper))


class _Rest(Distribution):
    """The `first` draws of a truncated distribution, and others where those were not found."""

    truncated: Any

    def conditions(self, dist: Node, lower: Node, upper: Node, **_: Node) -> Mapping[str, Node]:
        return self.truncated.conditions(dist, lower, upper)

    @functools.cached_property
    def _samplers(self) -> dict[bool, _Cases]:
        return {}

    def _sampler(self, cases: Node, is_large: bool) -> _Cases:
        if is_large not in self._samplers:
            self._samplers[is_large] = _Cases(cases, is_large)
        return self._samplers[is_large]

    def random(
        self,
        rng: np.random.Generator,
        size: Size,
        dist: Node,
        lower: Any,
        upper: Any,
        first: Any,
        is_found: Any,
    ) -> np.ndarray:
        """Draw again where a draw is out of bounds; where that is hopeless, invert the CDF."""
        if is_found.all():
            return first
        draws = np.array(np.broadcast_to(first, size))
        missing = np.unravel_index(np.flatnonzero(~np.broadcast_to(is_found, size)), size)
        lower, upper = [np.broadcast_to(x, size)[missing] for x in (lower, upper)]
        cases, has_cdf = _cases(dist, missing), _has_cdf(self.params["dist"])
        arrays = [x.attr.array for x in tensors_of(distribution_of(cases))]
        sampler = self._sampler(cases, len(lower) >= _WORTH_COMPILING)
        found, left = np.empty(len(lower), self.dtype), np.arange(len(lower))
        attempts, most = _MOST_ATTEMPTS if has_cdf else self.truncated.max_n_steps, _FEW
        while attempts > 0 and (count := len(left)):
            copies, most = min(attempts, max(most // count, 1)), min(2 * most, _MANY)
            rows = np.tile(left, copies)
            fresh = sampler(arrays, rows, rng)
            (kept,) = np.nonzero(~((fresh < lower[rows]) | (fresh > upper[rows])))
            found[rows[kept]] = fresh[kept]  # Whichever of several stays, it is a fair one.
            is_left = np.ones(count, bool)
            is_left[kept % count] = False
            left, attempts = left[is_left], attempts - copies
            if has_cdf and most == _MANY and len(kept) * _ATTEMPTS < len(rows):
                break
        if len(left):
            if not has_cdf:
                raise ValueError(
                    f"no draw fell within the bounds in max_n_steps={self.truncated.max_n_steps} "
                    "attempts, and the distribution has no `logcdf` to invert"
                )
            found[left] = _invert(_cases(cases, (left,)), lower[left], upper[left], rng)
        draws[missing] = found
        return draws


class _Cases:
    """Draws any rows of a component like `cases`, which has one batch axis of them."""

    def __init__(self, cases: Node, is_large: bool) -> None:
        one = _one_case(cases)
        self._slots = [x.attr for x in tensors_of(distribution_of(one))]
        self._sampler = ForwardSampler([one], lambda x: x is not one)
        if is_large and len(self._sampler.evaluators) == 1:
            self._sampler.evaluators[0].compile(_BLOCK)

    def __call__(self, arrays: list[Any], rows: np.ndarray, rng: np.random.Generator) -> Any:
        stacks = [
            x[rows] if len(x) > 1 else np.broadcast_to(x, (len(rows), *x.shape[1:])) for x in arrays
        ]
        return self._sampler(len(rows), rng, dict(zip(self._slots, stacks, strict=True)))[0]


def _one_case(cases: Node) -> Node:
    """Take the first batch axis off a component, with new variables as its parameters."""
    inner = distribution_of(cases)
    params = {
        name: _one_case(x) if is_random(x) else variable(None, x.shape[1:], x.dtype)
        for name, x in inner.params.items()
    }
    return random_variable(inner.replace(params=params, batch_shape=inner.batch_shape[1:]))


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
