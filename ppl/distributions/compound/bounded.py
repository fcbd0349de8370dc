"""What truncation and censoring share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.distributions import density
from ppl.distributions.base import Continuous, Distribution
from ppl.distributions.domains import component
from ppl.distributions.leaves import distribution_of
from ppl.distributions.noise import SMALLEST
from ppl.distributions.numerics.bounds import is_always
from ppl.distributions.numerics.tails import LOG_2, logdiffexp
from ppl_core import ops
from ppl_core.graph.extents import broadcast_shapes
from ppl_core.graph.node import Node
from ppl_core.tensor import as_tensor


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


def tails(dist: Node, above: Node, up_to: Node) -> tuple[Node, Node]:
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
    return logdiffexp(*tails(dist, above, up_to))
