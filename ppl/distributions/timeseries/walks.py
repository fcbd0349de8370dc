"""Random walks: a start, and then sums of independent steps."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions import density, shapes
from ppl.distributions.base import Size
from ppl.distributions.compound.components import component_logp
from ppl.distributions.continuous import Normal
from ppl.distributions.domains import Range, component
from ppl.distributions.leaves import distribution_of
from ppl.distributions.multivariate import MvNormal, MvStudentT
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.axes import literal
from ppl.distributions.timeseries.steps import (
    Series,
    past_by_time,
    series_length,
    time_first,
    unsized,
    warn_of_default_start,
)
from ppl_core import ops, tensor
from ppl_core.graph.node import FLOAT, INT, Node, ShapeError


class RandomWalk(Series):
    """A draw from `init_dist`, to which `steps` draws from `innovation_dist` are added in turn.

    Time runs along the first axis behind the batch axes.
    """

    parameters = {"init_dist": component, "innovation_dist": component}

    @classmethod
    def _walk(cls, init_dist: Any, innovation_dist: Any, steps: Any = None, **kwargs: Any) -> Node:
        params = {"init_dist": init_dist, "innovation_dist": innovation_dist}
        start, step = [distribution_of(component.checked(*item)) for item in params.items()]
        events = shapes.now(start.event_shape), shapes.now(step.event_shape)
        if events[0] != events[1]:
            raise ShapeError(f"`init_dist` has events of shape {events[0]}, but a step {events[1]}")
        if start.is_discrete != step.is_discrete:
            raise ValueError("the start and the steps must be both discrete or both continuous")
        event = (series_length(steps, 1, kwargs, step.event_ndim + 1), *step.event_shape)
        attributes = {
            "dtype": INT if step.is_discrete else FLOAT,
            "support": Range(ndim=len(event), integer=step.is_discrete),
        }
        params = {name: unsized(x, kwargs) for name, x in params.items()}
        return cls.create(params, event_shape=event, attributes=attributes, **kwargs)

    @classmethod
    def dist(cls, init_dist: Any, innovation_dist: Any, steps: Any = None, **kwargs: Any) -> Node:
        return cls._walk(init_dist, innovation_dist, steps, **kwargs)

    def logp(self, value: Node, init_dist: Node, innovation_dist: Node) -> Node:
        path = time_first(value, self.event_ndim, len(self.implied_shape()))
        steps = component_logp(innovation_dist, path[1:] - path[:-1])
        return component_logp(init_dist, path[0]) + ops.sum(steps, [0])

    def support_point(self, init_dist: Node, innovation_dist: Node) -> Node:
        inner = self.event_ndim - 1
        start, step = [
            ops.insert_axes(density.support_point(x), x.ndim - inner)
            for x in (init_dist, innovation_dist)
        ]
        return start + step * ops.insert_axes(ops.arange(self.event_shape[0]), 1, inner)

    def draw(
        self,
        noise: Noise,
        size: Size,
        init_dist: Node,
        innovation_dist: Node,
        past: Node | None = None,
    ) -> Node:
        length: Any = self.event_shape[0]
        if past is None:
            start = noise.component(init_dist, size)[None]
        else:
            start = ops.cast(past_by_time(past, size, self.event_ndim), self.dtype)
        steps = noise.component(innovation_dist, (length - len(start), *size))
        path = tensor.cumsum(ops.concatenate([start[-1:], steps]), axis=0)
        path = path if past is None else ops.concatenate([start[:-1], path])
        return ops.move_axis(path, 0, len(size))


class GaussianRandomWalk(RandomWalk):
    """A walk whose steps are normal, with the drift `mu` and the scale `sigma`."""

    @classmethod
    def dist(  # type: ignore[override]
        cls, mu: Any = 0.0, sigma: Any = 1.0, *, init_dist: Any = None, **kwargs: Any
    ) -> Node:
        if init_dist is None:
            warn_of_default_start("`Normal.dist(0, 100)`")
            init_dist = Normal.dist(0, 100)
        return cls._walk(init_dist, Normal.dist(mu, sigma), **kwargs)


def _vector_start(init_dist: Any, step: Node) -> Any:
    if init_dist is not None:
        return init_dist
    warn_of_default_start("`MvNormal.dist(0, 100 * identity)`")
    return MvNormal.dist(0, chol=10 * np.eye(literal(step.shape[-1], "mu.shape")))


class MvGaussianRandomWalk(RandomWalk):
    """A walk of vectors, whose steps are `MvNormal`."""

    @classmethod
    def dist(  # type: ignore[override]
        cls,
        mu: Any,
        *,
        cov: Any = None,
        tau: Any = None,
        chol: Any = None,
        lower: bool = True,
        init_dist: Any = None,
        **kwargs: Any,
    ) -> Node:
        step = MvNormal.dist(mu, cov, tau=tau, chol=chol, lower=lower)
        return cls._walk(_vector_start(init_dist, step), step, **kwargs)


class MvStudentTRandomWalk(RandomWalk):
    """A walk of vectors, whose steps are `MvStudentT`."""

    @classmethod
    def dist(  # type: ignore[override]
        cls,
        *,
        nu: Any,
        mu: Any,
        scale: Any = None,
        cov: Any = None,
        tau: Any = None,
        chol: Any = None,
        lower: bool = True,
        init_dist: Any = None,
        **kwargs: Any,
    ) -> Node:
        step = MvStudentT.dist(nu, mu=mu, scale=scale, cov=cov, tau=tau, chol=chol, lower=lower)
        return cls._walk(_vector_start(init_dist, step), step, **kwargs)
