"""A user's transforms together with a family's support."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.distributions import transforms
from ppl.distributions.base import Distribution
from ppl.distributions.leaves import known_value, random_variable
from ppl.distributions.regions import Region
from ppl.distributions.sequential import Sequential
from ppl.distributions.shapes import fits, now
from ppl.distributions.transforms.base import Chain, CircularTransform, Interval, Ordered, Transform
from ppl_core import ops
from ppl_core.graph.node import Node, scalar_of

_ROUND_TRIP = 1e-7


class Unset(enum.Enum):
    UNSET = "unset"

    def __repr__(self) -> str:
        return "UNSET"


UNSET = Unset.UNSET


def region_of(transform: Transform | None, distribution: Distribution) -> Region | None:
    """Return a transform's range, if it is known. That of a user's own class is not."""
    if transform is None:
        return Region()
    is_known = isinstance(transform, Transform)
    return transform.region(*distribution.transform_inputs) if is_known else None


def onto(region: Region) -> Transform:
    if region.is_elementwise:
        return Interval(region.lower, region.upper)
    is_weights = Region.between(0.0, None, total=1.0).covers(region)
    is_simplex = is_weights and region.covers(transforms.simplex.region())
    return transforms.simplex if is_simplex else Sequential(region)


def _free_shape(transform: Transform, distribution: Distribution) -> tuple[int | None, ...]:
    image = transform.forward(random_variable(distribution), *distribution.transform_inputs)
    return now(image.shape)


def _circle_on(support: Region) -> Transform | None:
    """Join the ends of a support that is one turn long, wherever it starts."""
    lower, upper = [None if b is None else scalar_of(b) for b in (support.lower, support.upper)]
    if lower is None or upper is None or not math.isclose(upper - lower, math.tau, rel_tol=1e-6):
        return None
    return CircularTransform(lower, upper)


def _combined(first: Transform | None, second: Transform, distribution: Distribution) -> Transform:
    """Return a transform that covers, once, the values in the ranges of both."""
    if first is None:
        return second
    ours, theirs = region_of(first, distribution), region_of(second, distribution)
    if theirs is None:
        # The density's own check of the support must do. It cannot hold a value on a surface.
        is_roomy = ours is not None and ours.total is None
        if is_roomy or _free_shape(first, distribution) == _free_shape(second, distribution):
            return second
    if ours is None or theirs is None:
        raise NotImplementedError(
            f"the transform {second.name!r} cannot be combined with its own, {first.name!r}: "
            "give one transform that does both, as `default_transform=`"
        )
    if ours.covers(theirs):
        return second
    if isinstance(second, CircularTransform) and (circle := _circle_on(ours)):
        return circle
    if theirs.covers(ours):
        return first
    if isinstance(second, CircularTransform):
        raise ValueError("`circular` is for angles from -π to π, or a support one turn long")
    both = ours & theirs
    only_sorts = isinstance(second, Ordered) and Region(theirs.lower).covers(ours)
    inputs = distribution.transform_inputs
    if only_sorts and ours.has_shared_bounds and first.increases(*inputs):
        return _SortedChain(first, both)
    return onto(both)


class _SortedChain(Chain):
    """An increasing function, the same for each element, of sorted numbers."""

    def __init__(self, first: Transform, region: Region) -> None:
        super().__init__([first, Ordered(ascending=region.order > 0)])
        self._region = region

    def region(self, *inputs: Any) -> Region:
        return self._region


def _on_own_scale(transform: Transform, distribution: Distribution) -> Transform:
    """In a chain of `ordered` and one other transform, the order is that of the variable."""
    if not isinstance(transform, Chain) or len(transform.transform_list) != 2:
        return transform
    other, order = sorted(transform.transform_list, key=lambda step: isinstance(step, Ordered))
    if isinstance(order, Ordered) and region_of(other, distribution) is not None:
        return _combined(other, order, distribution)
    return transform


@dataclass(frozen=True, eq=False)
class Constraint:
    """What a user gave as `default_transform=` and `transform=`."""

    default: Transform | None | Unset = UNSET
    extra: Transform | None = None

    def transform(self, distribution: Distribution) -> Transform | None:
        """Return the transform of the value variable."""
        first = self.default
        if first is UNSET:
            first = distribution.default_transform()
        elif first is not None:
            first = _on_own_scale(first, distribution)
        if self.extra is None:
            return first
        return _combined(first, _on_own_scale(self.extra, distribution), distribution)

    def coordinates(self, distribution: Distribution, transform: Transform | None) -> Any:
        """Return the sampler's transform, which is `transform` unless another is better."""
        if distribution.has_point_mass or (transform is None and self.default is None):
            return transform
        support, reach = distribution.region(), region_of(transform, distribution)
        if support is not None and reach is not None and not support.covers(reach):
            transform = onto(support & reach)
        return distribution.coordinates(transform)

    def holds(self, distribution: Distribution, x: Node) -> Node:
        """Test which cases of a value from the support the transforms can reach."""
        transform, inputs = self.transform(distribution), distribution.transform_inputs
        region = region_of(transform, distribution)
        if transform is None or region is not None:
            holds = (region or Region()).contains(x)
            ndim = min(holds.ndim, len(distribution.batch_shape))
        else:
            free = transform.forward(x, *inputs)
            holds = abs(transform.backward(free, *inputs) - x) <= _ROUND_TRIP * (1 + abs(x))
            ndim = 0
        return ops.all(holds, range(ndim, holds.ndim))

    def rewritten(self, rewrite: Callable[[Node], Node]) -> Constraint:
        """Pass the bounds through `rewrite`. If none changes, return self."""
        default, extra = [
            x.rewritten(rewrite) if isinstance(x, Transform) else x
            for x in (self.default, self.extra)
        ]
        is_same = default is self.default and extra is self.extra
        return self if is_same else Constraint(default, extra)  # type: ignore[arg-type]


def constrained(
    distribution: Distribution, default: Transform | None | Unset, extra: Transform | None
) -> Distribution:
    """Return a distribution whose draws obey these transforms. Raise if no value could."""
    for given in (default, extra):
        if given not in (None, UNSET) and not hasattr(given, "log_jac_det"):
            raise TypeError(f"expected one of `ppl.distributions.transforms`, not {given!r}")
    if extra is None and default in (None, UNSET):
        return distribution.replace(constraint=None) if distribution.constraint else distribution
    if distribution.is_discrete:
        raise ValueError("a discrete variable cannot have a transform")
    constraint = Constraint(default, extra)
    transform = constraint.coordinates(distribution, constraint.transform(distribution))
    region = region_of(transform, distribution)
    for bound in (region.lower, region.upper) if region else ():
        if bound is not None and not fits(bound.shape, distribution.shape):
            raise ValueError(
                f"it has shape {now(distribution.shape)}, but its transform has bounds of shape "
                f"{now(bound.shape)}"
            )
    if region is not None:
        anywhere = ops.broadcast_to(1.0, _free_shape(transform, distribution))  # type: ignore[arg-type]
        volume = known_value(transform.log_jac_det(anywhere, *distribution.transform_inputs))
        if volume is not None and not np.isfinite(volume).all():
            raise ValueError("no values lie both in its support and in the range of its transform")
    return distribution.replace(constraint=constraint)
