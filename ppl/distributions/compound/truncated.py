"""A distribution, given that it lies within bounds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.distributions import density
from ppl.distributions.base import Distribution, Size
from ppl.distributions.compound.bounded import just_below, log_mass, scalar_component, whole_shape
from ppl.distributions.compound.components import component_is_point_mass
from ppl.distributions.compound.truncated_draws import drawn_between
from ppl.distributions.continuous import Normal, TruncatedNormal
from ppl.distributions.domains import Domain, Range, component, extended_real
from ppl.distributions.leaves import distribution_of
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.bounds import bounds_from, point_between
from ppl.distributions.regions import Region
from ppl_core import ops
from ppl_core.graph.node import Node

_IMPLAUSIBLE = 4


def given_bounds(log_joint: Node, dist: Node, lower: Node, upper: Node) -> Node:
    total = log_mass(dist, just_below(dist, lower), upper)
    return ops.where(total > -np.inf, log_joint - total, -np.inf)


def _plausible_point(dist: Node, lower: Node, upper: Node, unbounded: Node) -> Node:
    """PyMC's point knows nothing of the scale, so the median stands in where that is far off."""
    usual = point_between(lower, upper, unbounded)
    try:
        below = ops.exp(density.logcdf(dist, lower)) + ops.exp(density.logcdf(dist, upper))
        median = density.icdf(dist, 0.5 * below)
    except NotImplementedError:
        return usual
    is_better = density.logp(dist, median) > density.logp(dist, usual) + _IMPLAUSIBLE
    return ops.where(is_better & (lower < median) & (median < upper), median, usual)


class Truncated(Distribution):
    """`dist`, given that it lies from `lower` to `upper`, both included.

    `max_n_steps` limits the attempts at a draw from a `dist` that has no CDF.
    """

    parameters = {"dist": component, "lower": extended_real, "upper": extended_real}
    max_n_steps: int

    @classmethod
    def dist(
        cls,
        dist: Any,
        lower: Any = None,
        upper: Any = None,
        max_n_steps: int = 10_000,
        **kwargs: Any,
    ) -> Node:
        inner = scalar_component(dist, "Truncated")
        if lower is None and upper is None:
            raise ValueError("give `lower`, `upper` or both")
        bounds = bounds_from(lower, upper)
        if type(inner) is Normal:
            return TruncatedNormal.dist(
                **inner.params, **bounds, **whole_shape(dist, bounds, kwargs)
            )
        attributes = {"dtype": inner.dtype, "max_n_steps": max_n_steps}
        return cls.create({"dist": dist, **bounds}, attributes=attributes, **kwargs)

    def conditions(self, dist: Node, lower: Node, upper: Node) -> Mapping[str, Node]:
        if self.is_discrete:
            return {"a whole number from lower to upper": ops.ceil(lower) <= upper}
        return {"lower < upper": lower < upper}

    def support_given(self, dist: Node, lower: Node, upper: Node) -> Domain:
        return Range(lower, upper, integer=self.is_discrete)

    def region(self) -> Region:
        own = Region.between(self.params["lower"], self.params["upper"])
        return own & (distribution_of(self.params["dist"]).region() or Region())

    def is_point_mass(self, value: Node, dist: Node, lower: Node, upper: Node) -> Node:
        return component_is_point_mass(dist, value) & (lower <= value) & (value <= upper)

    def logp(self, value: Node, dist: Node, lower: Node, upper: Node) -> Node:
        return given_bounds(density.logp(dist, value), dist, lower, upper)

    def logcdf(self, value: Node, dist: Node, lower: Node, upper: Node) -> Node:
        return given_bounds(log_mass(dist, just_below(dist, lower), value), dist, lower, upper)

    def logccdf(self, value: Node, dist: Node, lower: Node, upper: Node) -> Node:
        return given_bounds(log_mass(dist, value, upper), dist, lower, upper)

    def icdf(self, value: Node, dist: Node, lower: Node, upper: Node) -> Node:
        start = ops.exp(density.logcdf(dist, just_below(dist, lower)))
        end = ops.exp(density.logcdf(dist, upper))
        quantile = density.icdf(dist, start + value * (end - start))
        if self.is_discrete:
            lower, upper = ops.ceil(lower), ops.floor(upper)
        quantile = ops.minimum(ops.maximum(quantile, lower), upper)
        # Far in a tail, probabilities no longer tell the quantiles apart.
        return ops.where(end - start > 1e-9 * end, quantile, np.nan)

    def support_point(self, dist: Node, lower: Node, upper: Node) -> Node:
        inner = distribution_of(dist)
        support = inner.support_given(**inner.params)
        if isinstance(support, Range):
            lower = lower if support.lower is None else ops.maximum(lower, support.lower)
            upper = upper if support.upper is None else ops.minimum(upper, support.upper)
        usual = density.support_point(dist)
        if self.is_discrete:
            return ops.minimum(ops.maximum(usual, ops.ceil(lower)), ops.floor(upper))
        inside = (lower < usual) & (usual < upper)
        return ops.where(inside, usual, _plausible_point(dist, lower, upper, usual))

    def draw(self, noise: Noise, size: Size, dist: Node, lower: Node, upper: Node) -> Node:
        return drawn_between(noise, size, self)
