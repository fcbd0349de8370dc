"""Finite mixtures, with the choice of component marginalized."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ppl.distributions import density, shapes, transforms
from ppl.distributions.base import Distribution, Size
from ppl.distributions.compound.components import (
    component_is_point_mass,
    component_logp,
    unless_ruled_out,
)
from ppl.distributions.compound.disjoint import without_holes
from ppl.distributions.compound.within import log_mass_within
from ppl.distributions.constraints import region_of
from ppl.distributions.continuous import Normal
from ppl.distributions.domains import Component, Range, component, simplex
from ppl.distributions.leaves import distribution_of, known_value
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.axes import literal, logsumexp_last, require_length, sum_last
from ppl.distributions.regions import Region
from ppl_core import ops
from ppl_core.graph.node import FLOAT, INT, Node, ShapeError, as_node, scalar_of


def _support_key(transform: transforms.Transform | None) -> object:
    """Return something that is equal for transforms onto the same set."""
    if not isinstance(transform, transforms.Interval):
        return type(transform)
    bounds = (transform.lower, transform.upper)
    # A tensor cannot be asked whether it equals a number, so the two are kept apart.
    numbers = [None if b is None else scalar_of(b) for b in bounds]
    return numbers, [b if x is None else None for b, x in zip(bounds, numbers, strict=True)]


def _differs_along_last_axis(transform: transforms.Transform | None) -> bool:
    if not isinstance(transform, transforms.Interval):
        return False
    return any(b is not None and b.ndim for b in (transform.lower, transform.upper))


def _differ_in_numbers_alone(members: list[Distribution]) -> bool:
    """Whether they are of one plain family, whose parameters are single numbers."""
    first = members[0]
    usual = {"params", "batch_shape", "event_shape", "constraint"}
    is_plain = all(vars(x).keys() <= usual for x in members)
    domains = [first.parameters[name] for name in first.params]
    if not is_plain or first.event_ndim or any(x.ndim or isinstance(x, Component) for x in domains):
        return False
    return all(type(x) is type(first) and x.params.keys() == first.params.keys() for x in members)


def _among(options: list[Node], chosen: Node) -> Node:
    result = options[0]
    for k, x in enumerate(options[1:], 1):
        result = x if x is result else ops.where(ops.equal(chosen, k), x, result)
    return result


def _at(table: Node, chosen: Node) -> Node:
    """Read along a last axis, which may be left out if all components are alike."""
    if not table.ndim or table.shape[-1] == 1:
        return table[..., 0] if table.ndim else table
    is_chosen = ops.equal(ops.arange(table.shape[-1]), chosen[..., None])
    return sum_last(ops.where(is_chosen, table, 0))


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
            events = shapes.now(first.event_shape), shapes.now(other.event_shape)
            if events[0] != events[1]:
                raise ShapeError(f"the components' events have shapes {events[0]} and {events[1]}")
        weights = simplex.checked("w", w)
        count = len(listed) if others else first.batch_shape[-1]
        require_length("`w`", weights.shape[-1], count, "the number of components is")
        components = {f"comp_dists[{k}]": x for k, x in enumerate(listed)}
        is_discrete = all(x.is_discrete for x in (first, *others))
        attributes = {
            "parameters": {"w": simplex} | dict.fromkeys(components, domain),
            "support": Range(ndim=first.event_ndim, integer=is_discrete),
            "dtype": INT if is_discrete else FLOAT,
        }
        params = {"w": weights, **components}
        return cls.create(params, event_shape=first.event_shape, attributes=attributes, **kwargs)

    @property
    def components(self) -> list[Distribution]:
        return [distribution_of(x) for name, x in self.params.items() if name != "w"]

    def default_transform(self) -> transforms.Transform | None:
        first, *others = [x.default_transform() for x in self.components]
        if others:
            is_shared = all(_support_key(other) == _support_key(first) for other in others)
        else:
            is_shared = not _differs_along_last_axis(first)
        return first if is_shared else None

    def _bounds(self) -> list[Node]:
        """Return the lower and the upper bounds of scalar components, along a last axis."""
        regions = [x.region() or Region() for x in self.components]
        lowers = [as_node(-np.inf) if x.lower is None else x.lower for x in regions]
        uppers = [as_node(np.inf) if x.upper is None else x.upper for x in regions]
        ends = ops.broadcast_together(*lowers, *uppers)
        if len(regions) == 1:
            return [x if x.ndim else x[None] for x in ends]
        return [ops.stack(x, x[0].ndim) for x in (ends[: len(regions)], ends[len(regions) :])]

    def region(self) -> Region | None:
        own = super().region()
        if self.event_ndim or own is None:
            return own
        regions = [x.region() or Region() for x in self.components]
        if self.default_transform() is not None and all(x.covers(own) for x in regions):
            return own
        lowers, uppers = self._bounds()
        return Region.between(
            None if any(x.lower is None for x in regions) else lowers.min(-1),
            None if any(x.upper is None for x in regions) else uppers.max(-1),
        )

    def coordinates(self, transform: transforms.Transform | None) -> transforms.Transform | None:
        lowers, uppers = (None, None) if self.event_ndim else map(known_value, self._bounds())
        region = region_of(transform, self)
        if lowers is None or uppers is None or region is None:
            return super().coordinates(transform)
        return without_holes(region, lowers, uppers) or super().coordinates(transform)

    def _terms(
        self, formula: Callable[[Node, Node], Node], value: Node, *components: Node
    ) -> list[Node]:
        """Apply a formula to each component, or to the one that has all along its last axis."""
        if len(components) == 1:
            value = ops.insert_axes(value, value.ndim - self.event_ndim)
        return [formula(x, value) for x in components]

    @staticmethod
    def _weighted_sum(w: Node, terms: list[Node]) -> Node:
        """Return the log of the weighted sum of what `terms` are the logs of."""
        log_w = ops.log(w)
        if len(terms) == 1:
            return logsumexp_last(log_w + terms[0])
        return reduce(ops.logaddexp, [log_w[..., k] + x for k, x in enumerate(terms)])

    def is_point_mass(self, value: Node, w: Node, **components: Node) -> Node:
        masses = self._terms(component_is_point_mass, value, *components.values())
        counts = ops.broadcast_to(unless_ruled_out(w > 0), w.shape)
        if len(masses) == 1:
            return (masses[0] & counts).any(-1)
        return reduce(ops.bit_or, [x & counts[..., k] for k, x in enumerate(masses)])

    def logp_by_component(self, value: Node, w: Node, **components: Node) -> list[Node]:
        """Return the log density under each component, or under all along a last axis."""
        terms = self._terms(component_logp, value, *components.values())
        if self.has_point_mass and not self.is_discrete:
            # Beside a probability, a density is infinitely small.
            has_mass = self.is_point_mass(value, w, **components)
            has_mass = has_mass[..., None] if len(terms) == 1 else has_mass
            masses = self._terms(component_is_point_mass, value, *components.values())
            terms = [
                ops.where(is_mass | ~has_mass, x, -np.inf)
                for is_mass, x in zip(masses, terms, strict=True)
            ]
        return terms

    def logp(self, value: Node, w: Node, **components: Node) -> Node:
        return self._weighted_sum(w, self.logp_by_component(value, w, **components))

    def logcdf(self, value: Node, w: Node, **components: Node) -> Node:
        return self._weighted_sum(w, self._terms(density.logcdf, value, *components.values()))

    def logccdf(self, value: Node, w: Node, **components: Node) -> Node:
        return self._weighted_sum(w, self._terms(density.logccdf, value, *components.values()))

    def log_mass_within(self, lower: Node, upper: Node, w: Node, **components: Node) -> Node:
        """Between two modes both tails of the whole are large, and their difference cancels."""
        ends = [x[..., None] if len(components) == 1 else x for x in (lower, upper)]
        return self._weighted_sum(w, [log_mass_within(x, *ends) for x in components.values()])

    def support_point(self, w: Node, **components: Node) -> Node:
        points = [ops.as_float(density.support_point(x)) for x in components.values()]
        if len(points) > 1:
            points = ops.broadcast_together(*points)
            points = [ops.stack(points, points[0].ndim - self.event_ndim)]
        weighted = ops.insert_axes(w, w.ndim, self.event_ndim) * points[0]
        mean = ops.sum(weighted, [weighted.ndim - self.event_ndim - 1])
        return ops.rint(mean) if self.is_discrete else mean

    def draw(self, noise: Noise, size: Size, w: Node, **components: Node) -> Node:
        return self.draw_chosen(noise, size, noise.category(w, size), **components)

    def draw_chosen(self, noise: Noise, size: Size, chosen: Node, **components: Node) -> Node:
        """Draw each case from the component with the `chosen` number."""
        members = [distribution_of(x) for x in components.values()]
        first, is_listed = members[0], len(members) > 1
        if _differ_in_numbers_alone(members):  # Then one draw does, with the chosen parameters.
            params = {
                name: _among([x.params[name] for x in members], chosen)
                if is_listed
                else _at(x, chosen)
                for name, x in first.params.items()
            }
            return noise.member(first.replace(params=params), size)
        chosen = ops.insert_axes(chosen, chosen.ndim, self.event_ndim)
        if is_listed:
            return _among([noise.member(x, size) for x in members], chosen)
        draws = noise.member(first, (*size, literal(first.batch_shape[-1], "comp_dists.shape")))
        return _at(ops.move_axis(draws, len(size), draws.ndim - 1), chosen)


class NormalMixture(Mixture):
    """A mixture of normals, whose parameters run over the components along their last axis."""

    @classmethod
    def dist(  # type: ignore[override]
        cls, w: Any, mu: Any, sigma: Any = None, tau: Any = None, **kwargs: Any
    ) -> Node:
        return super().dist(w, Normal.dist(mu, sigma=sigma, tau=tau), **kwargs)
