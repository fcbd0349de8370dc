"""A distribution whose values beyond a bound are recorded as that bound."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.distributions import density
from ppl.distributions.base import Distribution, Size
from ppl.distributions.compound.bounded import just_below, scalar_component
from ppl.distributions.compound.components import component_is_point_mass, unless_ruled_out
from ppl.distributions.domains import Domain, Range, component, extended_real
from ppl.distributions.leaves import distribution_of
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.bounds import bounds_from, is_always, point_between
from ppl.distributions.regions import Region
from ppl_core import ops
from ppl_core.graph.node import Node


def _cheaper(dist: Node, bound: Node, value: Node) -> Node:
    """Where to take a tail: once at a bound that all rows share, or beside each row's density."""
    return value if bound.ndim or distribution_of(dist).implied_shape() else bound


class Censored(Distribution):
    """`dist`, clipped to `lower` and `upper`: each bound has the mass of the tail beyond it."""

    parameters = {"dist": component, "lower": extended_real, "upper": extended_real}

    @classmethod
    def dist(cls, dist: Any, lower: Any = -np.inf, upper: Any = np.inf, **kwargs: Any) -> Node:
        attributes = {"dtype": scalar_component(dist, "Censored").dtype}
        params = {"dist": dist, **bounds_from(lower, upper)}
        return cls.create(params, attributes=attributes, **kwargs)

    def conditions(self, dist: Node, lower: Node, upper: Node) -> Mapping[str, Node]:
        conditions = {"lower <= upper": lower <= upper}
        if self.is_discrete:
            whole = ops.equal(ops.floor(lower), lower) & ops.equal(ops.floor(upper), upper)
            conditions["whole numbers as the bounds of a count"] = whole
        return conditions

    def support_given(self, dist: Node, lower: Node, upper: Node) -> Domain:
        return Range(lower, upper, integer=self.is_discrete)

    @property
    def has_point_mass(self) -> bool:
        lower, upper = self.params["lower"], self.params["upper"]
        return super().has_point_mass or not (
            is_always(lower, -np.inf) and is_always(upper, np.inf)
        )

    def default_transform(self) -> None:
        return None

    def is_point_mass(self, value: Node, dist: Node, lower: Node, upper: Node) -> Node:
        region = distribution_of(dist).region() or Region()
        at_lower, at_upper = ops.equal(value, lower), ops.equal(value, upper)
        if region.lower is not None:  # A bound with no tail beyond it has no mass.
            at_lower &= unless_ruled_out(region.lower < lower)
        if region.upper is not None:
            at_upper &= unless_ruled_out(upper < region.upper)
        inner = component_is_point_mass(dist, value) & (lower <= value) & (value <= upper)
        return at_lower | at_upper | inner

    def logp(self, value: Node, dist: Node, lower: Node, upper: Node) -> Node:
        logp = density.logp(dist, value)
        at_lower, at_upper = ops.equal(value, lower), ops.equal(value, upper)
        on_left = not is_always(lower, -np.inf) and not is_always(at_lower, False)
        on_right = not is_always(upper, np.inf) and not is_always(at_upper, False)
        if on_left:
            logp = ops.where(at_lower, density.logcdf(dist, _cheaper(dist, lower, value)), logp)
        if on_right:
            start = just_below(dist, _cheaper(dist, upper, value))
            logp = ops.where(at_upper, density.logccdf(dist, start), logp)
        if on_left and on_right and not is_always(lower < upper, True):
            logp = ops.where(lower >= upper, 0.0, logp)
        return logp

    def logcdf(self, value: Node, dist: Node, lower: Node, upper: Node) -> Node:
        return density.logcdf(dist, value)

    def logccdf(self, value: Node, dist: Node, lower: Node, upper: Node) -> Node:
        return density.logccdf(dist, value)

    def icdf(self, value: Node, dist: Node, lower: Node, upper: Node) -> Node:
        return ops.minimum(ops.maximum(density.icdf(dist, value), lower), upper)

    def support_point(self, dist: Node, lower: Node, upper: Node) -> Node:
        point = point_between(lower, upper, density.support_point(dist))
        possible = density.logp(dist, ops.cast(point, self.dtype)) > -np.inf
        clipped = ops.minimum(ops.maximum(density.support_point(dist), lower), upper)
        return ops.where(possible, point, clipped)

    def draw(self, noise: Noise, size: Size, dist: Node, lower: Node, upper: Node) -> Node:
        x = noise.component(dist, size)
        x = ops.where(x < lower, ops.cast(lower, self.dtype), x)
        return ops.where(x > upper, ops.cast(upper, self.dtype), x)
