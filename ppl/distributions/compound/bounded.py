"""What truncation and censoring share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.distributions import density
from ppl.distributions.base import Continuous, Distribution
from ppl.distributions.continuous import LogNormal, Normal
from ppl.distributions.domains import component
from ppl.distributions.leaves import distribution_of
from ppl.distributions.noise import SMALLEST
from ppl.distributions.numerics.bounds import is_always
from ppl.distributions.numerics.tails import LOG_2, log_normal_mass, logdiffexp
from ppl_core import ops
from ppl_core.graph.extents import broadcast_shapes
from ppl_core.graph.node import Node
from ppl_core.tensor import as_tensor

_TAIL_ERROR = 1e-12
"""How far off a log tail probability may be, for its size."""
_NARROW = 1e-14
"""The cube of an interval's share of its tail, below which rounding errs more than a midpoint."""


def scalar_component(dist: Any, owner: str) -> Distribution:
    inner = distribution_of(component.checked("dist", dist))
    if inner.event_ndim:
        raise NotImplementedError(
            f"{owner} takes a distribution of single numbers, not {type(inner).__name__}"
        )
    return inner


def whole_shape(dist: Node, bounds: Mapping[str, Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Complete `kwargs` with the shape of `dist` and its bounds, unless they give one."""
    if kwargs.get("shape") is not None or kwargs.get("size") is not None:
        return dict(kwargs)
    operands = [dist, *map(as_tensor, bounds.values())]
    return {**kwargs, "shape": broadcast_shapes([x.shape for x in operands], *operands)}


def just_below(dist: Node, bound: Node) -> Node:
    """A point at which the CDF of `dist` is P(X < bound), leaving out any mass on the bound."""
    inner = distribution_of(dist)
    if inner.is_discrete:
        return ops.ceil(bound) - 1
    if isinstance(inner, Continuous):
        return bound
    step = ops.stop_gradient(abs(bound) * np.finfo(float).eps + SMALLEST)
    return bound - ops.where(ops.isfinite(bound), step, 0.0)


def _tails(dist: Node, above: Node, up_to: Node) -> tuple[Node, Node]:
    """The logs of a tail with an interval and without it, on the smaller side of `above`."""
    start = density.logcdf(dist, above)
    from_left = start < -LOG_2
    return (
        ops.where(from_left, density.logcdf(dist, up_to), density.logccdf(dist, above)),
        ops.where(from_left, start, density.logccdf(dist, up_to)),
    )


def log_mass(dist: Node, above: Node, up_to: Node) -> Node:
    """log P(above < X <= up_to)."""
    if is_always(up_to, np.inf):
        return density.logccdf(dist, above)
    if is_always(above, -np.inf):
        return density.logcdf(dist, up_to)
    return logdiffexp(*_tails(dist, above, up_to))


def log_mass_within(dist: Node, lower: Node, upper: Node) -> Node:
    """log P(lower <= X <= upper) for finite bounds, however close they are."""
    inner = distribution_of(dist)
    if type(inner) in (Normal, LogNormal):
        own = _log_normal_mass(inner, lower, upper)
    elif hasattr(inner, "log_mass_within"):
        own = inner.log_mass_within(lower, upper, **inner.params)
    else:
        return _from_tails(dist, lower, upper)
    return ops.where(density.validity(dist), own, -np.inf)


def _log_normal_mass(inner: Distribution, lower: Node, upper: Node) -> Node:
    mu, sigma, width = inner.params["mu"], inner.params["sigma"], upper - lower
    if type(inner) is LogNormal:
        lower, upper = ops.maximum(lower, SMALLEST), ops.maximum(upper, SMALLEST)
        is_close, narrow = upper < 2 * lower, ops.log1p((upper - lower) / lower)
        lower, upper = ops.log(lower), ops.log(upper)
        width = ops.where(is_close, narrow, upper - lower)
    return log_normal_mass((lower - mu) / sigma, (upper - mu) / sigma, width / sigma)


def _from_tails(dist: Node, lower: Node, upper: Node) -> Node:
    larger, smaller = _tails(dist, just_below(dist, lower), upper)
    difference = logdiffexp(larger, smaller)
    if distribution_of(dist).is_discrete:
        return difference
    # Where the tails cancel, the density in the middle does better. They vouch for it as far as
    # their digits go, which rules it out across a jump or a point mass.
    midpoint = density.logp(dist, 0.5 * (lower + upper)) + ops.log(upper - lower)
    share, size = ops.exp(midpoint - larger), 1 - larger
    gap = share * (1 + 0.5 * share)  # -log(1 - share)
    agrees = abs(gap - (larger - smaller)) < _TAIL_ERROR * size
    return ops.where(agrees & (share * share * share < _NARROW * size), midpoint, difference)
