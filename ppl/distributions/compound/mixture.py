"""Finite mixtures, with the choice of component summed out."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ppl.distributions import density, shapes, transforms
from ppl.distributions.base import Distribution, Size
from ppl.distributions.compound.components import component_logp
from ppl.distributions.continuous import Normal
from ppl.distributions.domains import Component, Range, component, simplex
from ppl.distributions.forward import draw_component
from ppl.distributions.leaves import distribution_of
from ppl.distributions.multivariate.axes import logsumexp_last, require_length
from ppl.errors import user_stacklevel
from ppl_core import ops
from ppl_core.graph.node import Node, ShapeError, scalar_of


class MixtureTransformWarning(UserWarning):
    """A mixture's components have different supports, so it is sampled without a transform."""


def _support_key(transform: transforms.Transform | None) -> object:
    """Return something that is equal for transforms onto the same set."""
    if not isinstance(transform, transforms.Interval):
        return type(transform)
    bounds = (transform.lower, transform.upper)
    return tuple([b if b is None or scalar_of(b) is None else scalar_of(b) for b in bounds])


def _differs_along_last_axis(transform: transforms.Transform | None) -> bool:
    if not isinstance(transform, transforms.Interval):
        return False
    return any(b is not None and b.ndim for b in (transform.lower, transform.upper))


class Mixture(Distribution):
    """One of `comp_dists`, chosen with the weights `w`.

    `comp_dists` is a list of distributions, or one whose last batch axis runs over components.
    """

    @classmethod
    def dist(cls, w: Any, comp_dists: Any, **kwargs: Any) -> Node:
        listed = list(comp_dists) if isinstance(comp_dists, list | tuple) else [comp_dists]
        if not listed:
            raise ValueError("`comp_dists` is empty")
        domain = Component(ndim=1) if len(listed) == 1 else component
        first, *others = [distribution_of(domain.checked("comp_dists", x)) for x in listed]
        for other in others:
            if other.is_discrete != first.is_discrete:
                raise ValueError("the components must be all discrete or all continuous")
            events = shapes.now(first.event_shape), shapes.now(other.event_shape)
            if events[0] != events[1]:
                raise ShapeError(f"the components' events have shapes {events[0]} and {events[1]}")
        weights = simplex.checked("w", w)
        count = len(listed) if others else first.batch_shape[-1]
        require_length("`w`", weights.shape[-1], count, "the number of components is")
        components = {f"comp_dists[{k}]": x for k, x in enumerate(listed)}
        attributes = {
            "parameters": {"w": simplex} | dict.fromkeys(components, domain),
            "support": Range(ndim=first.event_ndim, integer=first.is_discrete),
            "dtype": first.dtype,
        }
        params = {"w": weights, **components}
        return cls.create(params, event_shape=first.event_shape, attributes=attributes, **kwargs)

    def default_transform(self) -> transforms.Transform | None:
        components = [x for name, x in self.params.items() if name != "w"]
        first, *others = [distribution_of(x).default_transform() for x in components]
        if others:
            is_shared = all(_support_key(other) == _support_key(first) for other in others)
        else:
            is_shared = not _differs_along_last_axis(first)
        if is_shared:
            return first
        message = "a mixture's components differ in their support: consider giving a `transform`"
        warnings.warn(message, MixtureTransformWarning, stacklevel=user_stacklevel())
        return None

    def _mix(
        self, formula: Callable[[Node, Node], Node], value: Node, w: Node, *components: Node
    ) -> Node:
        """Return the log of the weighted sum of what `formula` gives in logarithms."""
        log_w = ops.log(w)
        if len(components) == 1:
            beside = ops.insert_axes(value, value.ndim - self.event_ndim)
            return logsumexp_last(log_w + formula(components[0], beside))
        terms = [log_w[..., k] + formula(x, value) for k, x in enumerate(components)]
        return reduce(ops.logaddexp, terms)

    def logp(self, value: Node, w: Node, **components: Node) -> Node:
        return self._mix(component_logp, value, w, *components.values())

    def logcdf(self, value: Node, w: Node, **components: Node) -> Node:
        return self._mix(density.logcdf, value, w, *components.values())

    def logccdf(self, value: Node, w: Node, **components: Node) -> Node:
        return self._mix(density.logccdf, value, w, *components.values())

    def support_point(self, w: Node, **components: Node) -> Node:
        points = [density.support_point(x) for x in components.values()]
        if len(points) > 1:
            points = ops.broadcast_together(*points)
            points = [ops.stack(points, points[0].ndim - self.event_ndim)]
        weighted = ops.insert_axes(w, w.ndim, self.event_ndim) * points[0]
        mean = ops.sum(weighted, [weighted.ndim - self.event_ndim - 1])
        return ops.rint(mean) if self.is_discrete else mean

    def random(self, rng: np.random.Generator, size: Size, w: Any, **components: Any) -> np.ndarray:
        totals = np.cumsum(w, axis=-1)
        chosen = (rng.random((*size, 1)) * totals[..., -1:] >= totals[..., :-1]).sum(axis=-1)
        chosen = chosen.reshape(size + (1,) * self.event_ndim)
        first, *others = components.values()
        if not others:
            draws = draw_component(first, rng, (*size, w.shape[-1]))
            axis = len(size)
            return np.take_along_axis(draws, np.expand_dims(chosen, axis), axis).squeeze(axis)
        draws = draw_component(first, rng, size)
        for k, other in enumerate(others, 1):
            draws = np.where(chosen == k, draw_component(other, rng, size), draws)
        return draws


class NormalMixture(Mixture):
    """A mixture of normals, whose parameters run over the components along their last axis."""

    @classmethod
    def dist(  # type: ignore[override]
        cls, w: Any, mu: Any, sigma: Any = None, tau: Any = None, **kwargs: Any
    ) -> Node:
        return super().dist(w, Normal.dist(mu, sigma=sigma, tau=tau), **kwargs)
