"""The distribution of a random variable's cumulative sums."""

from __future__ import annotations

from typing import Any

from ppl.distributions import density
from ppl.distributions.base import Distribution, Size
from ppl.distributions.compound.components import component_logp
from ppl.distributions.domains import Component, Range
from ppl.distributions.leaves import distribution_of
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.axes import sum_last
from ppl_core import tensor
from ppl_core.graph.node import Node


class RunningSum(Distribution):
    """The cumulative sums of `source` along `axis`, which counts from the end."""

    axis: int

    @classmethod
    def dist(cls, source: Node, axis: int) -> Node:
        inner = distribution_of(source)
        ndim = max(-axis, inner.event_ndim)
        attributes = {
            "axis": axis,
            "dtype": inner.dtype,
            "parameters": {"source": Component(ndim - inner.event_ndim)},
            "support": Range(ndim=ndim, integer=inner.is_discrete),
        }
        event = source.shape[source.ndim - ndim :]
        return cls.create({"source": source}, event_shape=event, attributes=attributes)

    def logp(self, value: Node, source: Node) -> Node:
        path = tensor.moveaxis(value, self.axis, 0)
        steps = tensor.moveaxis(tensor.concatenate([path[:1], path[1:] - path[:-1]]), 0, self.axis)
        return sum_last(component_logp(source, steps), self.parameters["source"].ndim)

    def support_point(self, source: Node) -> Node:
        return tensor.cumsum(density.support_point(source), self.axis)

    def draw(self, noise: Noise, size: Size, source: Node) -> Node:
        own_axes: Any = self.event_shape[: self.parameters["source"].ndim]
        return tensor.cumsum(noise.component(source, size + own_axes), self.axis)
