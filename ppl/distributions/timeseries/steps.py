"""What the time series share: their length, their start, their past, and their time axis."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, Self

from ppl.distributions import shapes
from ppl.distributions.base import Distribution, Size, resize
from ppl.distributions.domains import Domain
from ppl.distributions.leaves import distribution_of
from ppl.errors import user_stacklevel
from ppl_core import ops
from ppl_core.graph.extents import current
from ppl_core.graph.node import Extent, Node, ShapeError


class Series(Distribution):
    """A family with time as the first axis of an event, whose draws can be given a `past`."""

    takes_any_length = True
    """Whether its parameters would do for a longer or shorter path."""

    def after(self, past: Node) -> Self:
        """Return a member, for draws only, whose paths begin with `past`."""
        domain = Domain("a number", ndim=self.event_ndim, integer=self.is_discrete)
        return self.replace(
            params={**self.params, "past": past}, parameters={**self.parameters, "past": domain}
        )


def past_by_time(past: Node, size: Size, event_ndim: int = 1) -> Node:
    """Give the `past` that `draw` gets the batch shape `size`, with time in front of it."""
    whole = ops.broadcast_to(past, (*size, *past.shape[past.ndim - event_ndim :]))
    return ops.move_axis(whole, len(size), 0)


def series_length(steps: Any, initial: int, kwargs: Mapping[str, Any], ndim: int = 1) -> Extent:
    """Return the length of the time axis, which is the first of an event's `ndim` axes."""
    requested = shapes.requested_event_shape(kwargs, ndim)
    if requested is None:
        if steps is None:
            raise ValueError("give the length by `steps`, `shape`, `dims` or `observed`")
        return shapes.to_extent(steps) + initial
    length = current(requested[0])
    if length is not None and length < initial:
        raise ShapeError(f"it needs at least {initial} points in time, but it has {length}")
    if steps is not None:
        given = shapes.to_extent(steps) + initial
        if current(given) != length:
            raise ShapeError(f"`steps` makes {current(given)} points in time, but it has {length}")
        if isinstance(requested[0], int):
            return given
    return requested[0]


def unsized(component: Node, kwargs: Mapping[str, Any]) -> Node:
    """Drop a component's own `shape` if the series has one, which overrules it as in PyMC."""
    if kwargs.get("shape") is None and kwargs.get("size") is None:
        return component
    return resize(component, distribution_of(component).implied_shape())


def warn_of_default_start(default: str) -> None:
    warnings.warn(f"no `init_dist` was given, so it is {default}", stacklevel=user_stacklevel())


def time_first(value: Node, event_ndim: int, batch_ndim: int) -> Node:
    """Move the time axis in front of all batch axes, so that parameters broadcast behind it."""
    padded = ops.insert_axes(value, 0, max(batch_ndim + event_ndim - value.ndim, 0))
    return ops.move_axis(padded, padded.ndim - event_ndim, 0)
