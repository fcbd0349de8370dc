"""Each element of a variable as a location and a scale, given the elements before it.

A form only suggests coordinates. The density is the model's own, so one that describes its family
roughly, as a normal does a Student-t, is still exact.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ppl.distributions import multivariate, timeseries
from ppl.distributions.base import Distribution
from ppl.distributions.leaves import distribution_of
from ppl.distributions.multivariate import matrices
from ppl_core import ops
from ppl_core.graph.node import Node

MAX_COMPONENTS = 8
"""Of a vector, or lags of a series. The code grows as their square."""
NO_SCALE = -1.0
"""Stands for the scale of an element that warm-up must leave as it is."""


class Weights(NamedTuple):
    """For each element, the normal that stands in for its conditional posterior."""

    prior_weight: Node
    """1, or 0 for an element that stays as it was written."""
    precision: Node
    """Of all that the element is told by others than its prior."""
    pull: Node
    """That precision, times the value that they point to."""

    def each(self, function: Callable[[Node], Node]) -> Weights:
        return Weights(*map(function, self))

    def blend(self, scale: Node) -> tuple[Node, Node, Node]:
        """Return the location's share in the mean, the rest of the mean, and the variance."""
        prior_precision = self.prior_weight * (1.0 / (scale * scale))
        variance = 1.0 / (prior_precision + self.precision)
        return prior_precision * variance, self.pull * variance, variance

    def moments(self, location: Node, scale: Node) -> tuple[Node, Node]:
        share, rest, variance = self.blend(scale)
        return share * location + rest, variance


class Effect(NamedTuple):
    """`location + scale * z`, or `location + scale * (factor @ z)` along an axis of a matrix z."""

    location: Node
    scale: Node
    factor: Node | None = None
    axis: int = 0

    @property
    def is_scaled(self) -> bool:
        return self.scale.varies or self.factor is not None


class Form(ABC):
    is_centred = True
    """Whether the variable is itself what has the location and the scale."""

    @property
    @abstractmethod
    def parameters(self) -> list[Node]: ...

    @abstractmethod
    def place(self, standard: Node, weights: Weights) -> Node:
        """Return the value that lies `standard` deviations from each conditional mean."""

    @abstractmethod
    def conditionals(self, value: Node) -> tuple[Node, Node]:
        """Return each element's location and scale. Both broadcast to the value."""

    def standardise(self, value: Node, weights: Weights) -> Node:
        """Undo `place`."""
        mean, variance = weights.moments(*self.conditionals(value))
        return (value - mean) / ops.sqrt(variance)

    def squared_slopes(self, value: Node, weights: Weights) -> Node:
        """Return those of `place`, whose Jacobian is triangular, on its diagonal."""
        return weights.blend(self.conditionals(value)[1])[2]


class Independent(Form):
    def __init__(self, location: Node, scale: Node) -> None:
        self._location, self._scale = location, scale

    @property
    def parameters(self) -> list[Node]:
        return [self._location, self._scale]

    def place(self, standard: Node, weights: Weights) -> Node:
        mean, variance = weights.moments(self._location, self._scale)
        return mean + ops.sqrt(variance) * standard

    def conditionals(self, value: Node) -> tuple[Node, Node]:
        return self._location, self._scale


class Vectors(Form):
    """Components along the last axis, each regressed on those before by a Cholesky factor."""

    def __init__(self, mean: Node, factor: Node) -> None:
        self._mean, self._factor = mean, factor
        self._components = range(factor.static_shape[-1])

    @property
    def parameters(self) -> list[Node]:
        return [self._mean, self._factor]

    def _in_turn(self, value_of: Callable[[int, Node, Node], Node]) -> list[tuple[Node, ...]]:
        """Return each component's value, location and scale."""
        rows, shocks = [], list[Node]()
        for k in self._components:
            pieces = [self._factor[..., k, j] * shock for j, shock in enumerate(shocks)]
            location = functools.reduce(ops.add, pieces, self._mean[..., k])
            scale = self._factor[..., k, k]
            value = value_of(k, location, scale)
            shocks.append((value - location) / scale)
            rows.append((value, location, scale))
        return [tuple(ops.broadcast_together(*row)) for row in rows]

    def place(self, standard: Node, weights: Weights) -> Node:
        def component(k: int, location: Node, scale: Node) -> Node:
            own = weights.each(lambda x: x[..., k])
            return Independent(location, scale).place(standard[..., k], own)

        return ops.stack([row[0] for row in self._in_turn(component)], standard.ndim - 1)

    def conditionals(self, value: Node) -> tuple[Node, Node]:
        _, locations, scales = zip(*self._in_turn(lambda k, *_: value[..., k]), strict=True)
        return ops.stack(locations, value.ndim - 1), ops.stack(scales, value.ndim - 1)


class Series(Form):
    """Time along the last axis, each value regressed on the latest few. The first few stay put."""

    def __init__(self, drift: Node, slopes: Sequence[Node], scale: Node) -> None:
        self._drift, self._slopes, self._scale = drift, list(slopes), scale
        self._order = len(slopes)

    @property
    def parameters(self) -> list[Node]:
        return [self._drift, *self._slopes, self._scale]

    def place(self, standard: Node, weights: Weights) -> Node:
        order, time = self._order, standard.ndim - 1
        share, rest, variance = weights.each(lambda x: x[..., order:]).blend(self._scale[..., None])
        fresh = share * self._drift[..., None] + rest + ops.sqrt(variance) * standard[..., order:]

        loop = ops.Loop()
        firsts = [standard[..., order - lag] for lag in range(1, order + 1)]
        latest = [loop.carry(k, first) for k, first in enumerate(firsts)]
        gains = [share * slope[..., None] for slope in self._slopes]
        now, *gains = [
            ops.gather(ops.move_axis(x, time, 0), [loop.step()]) for x in (fresh, *gains)
        ]
        for gain, earlier in zip(gains, latest, strict=True):
            now += gain * earlier
        path = loop.run(fresh.shape[-1], firsts, [now, *latest[:-1]])[0]
        return ops.concatenate([standard[..., :order], ops.move_axis(path[1:], 0, time)], time)

    def conditionals(self, value: Node) -> tuple[Node, Node]:
        order, time = self._order, value.ndim - 1
        location = self._drift[..., None]
        for lag, slope in enumerate(self._slopes, 1):
            location += slope[..., None] * value[..., order - lag : -lag]
        scale = ops.broadcast_to(self._scale[..., None], location.shape)
        start = value[..., :order].shape
        return (
            ops.concatenate([ops.zeros(start), location], time),
            ops.concatenate([ops.broadcast_to(NO_SCALE, start), scale], time),
        )


class NonCentred(Form):
    """A variable with a fixed prior, that the model makes into an effect. The weights, locations
    and scales are the effect's. Nothing is divided by its scale, which may be 0."""

    is_centred = False

    def __init__(self, prior: Independent, effect: Effect) -> None:
        (self._mean, self._deviation), self._effect = prior.parameters, effect

    @property
    def parameters(self) -> list[Node]:
        location, scale, factor, _ = self._effect
        return [location, scale] if factor is None else [location, scale, factor]

    def _moments(self, location: Node, scale: Node, weights: Weights) -> tuple[Node, Node]:
        """Return the conditional mean and variance of the variable, with its prior standardised."""
        variance = 1.0 / (1.0 + weights.precision * (scale * scale))
        return scale * (weights.pull - weights.precision * location) * variance, variance

    def _whole(self, location: Node, scale: Node) -> tuple[Node, Node]:
        return location + scale * self._mean, abs(scale) * self._deviation

    def _component(self, x: Node, k: int, like: Node) -> Node:
        return ops.take_at(ops.broadcast_to(x, like.shape), k, self._effect.axis)

    def _conditional(self, earlier: Sequence[Node], like: Node) -> tuple[Node, Node]:
        """Return the location and scale of the effect's next component."""
        k, factor = len(earlier), self._effect.factor
        assert factor is not None
        location, scale, mean, deviation = [
            self._component(x, k, like) for x in (*self._effect[:2], self._mean, self._deviation)
        ]
        explained = [factor[k, j] * x for j, x in enumerate([*earlier, mean])]
        location += scale * functools.reduce(ops.add, explained)
        return location, abs(scale * factor[k, k]) * deviation

    def place(self, standard: Node, weights: Weights) -> Node:
        location, scale, factor, axis = self._effect
        if factor is None:
            mean, variance = self._moments(*self._whole(location, scale), weights)
            return self._mean + self._deviation * (mean + ops.sqrt(variance) * standard)
        values: list[Node] = []
        for k in range(standard.static_shape[axis]):
            own = functools.partial(self._component, k=k, like=standard)
            mean, variance = self._moments(*self._conditional(values, standard), weights.each(own))
            deviate = mean + ops.sqrt(variance) * own(standard)
            values.append(own(self._mean) + own(self._deviation) * deviate)
        return ops.stack(values, axis)

    def conditionals(self, value: Node) -> tuple[Node, Node]:
        location, scale, factor, axis = self._effect
        if factor is None:
            return self._whole(location, scale)
        values = [self._component(value, k, value) for k in range(value.static_shape[axis])]
        pairs = [self._conditional(values[:k], value) for k in range(len(values))]
        locations, scales = zip(*pairs, strict=True)
        return ops.stack(locations, axis), ops.stack(scales, axis)

    def standardise(self, value: Node, weights: Weights) -> Node:
        mean, variance = self._moments(*self.conditionals(value), weights)
        return ((value - self._mean) / self._deviation - mean) / ops.sqrt(variance)

    def squared_slopes(self, value: Node, weights: Weights) -> Node:
        variance = self._moments(*self.conditionals(value), weights)[1]
        return variance * (self._deviation * self._deviation)


def form_of(distribution: Distribution, lowered: Callable[[Node], Node]) -> Form | None:
    """Describe a variable's unconstrained value, if its family has a location and a scale."""
    params = distribution.params
    if distribution.location_scale is not None:
        return Independent(*[lowered(params[name]) for name in distribution.location_scale])
    if not distribution.event_ndim:
        return None

    if isinstance(distribution, multivariate.ZeroSumNormal):
        scale = lowered(params["sigma"])
        return Independent(
            ops.as_float(0.0), ops.insert_axes(scale, scale.ndim, distribution.event_ndim)
        )
    if isinstance(distribution, multivariate.MvNormal | multivariate.MvStudentT):
        (name,) = params.keys() - {"mu", "nu"}
        matrix = lowered(params[name])
        if name != "tau" and 0 < matrix.static_shape[-1] <= MAX_COMPONENTS:
            return Vectors(lowered(params["mu"]), matrices.factor_of(name, matrix))
    if isinstance(distribution, timeseries.RandomWalk):
        step = distribution_of(params["innovation_dist"])
        if step.location_scale is not None and step.default_transform() is None:
            drift, scale = [lowered(step.params[name]) for name in step.location_scale]
            return Series(drift, [ops.as_float(1.0)], scale)
    if isinstance(distribution, timeseries.AR) and distribution.order <= MAX_COMPONENTS:
        rho, first = lowered(params["rho"]), int(distribution.has_constant)
        slopes = [rho[..., first + k] for k in range(distribution.order)]
        return Series(rho[..., 0] if first else ops.as_float(0.0), slopes, lowered(params["sigma"]))
    return None
