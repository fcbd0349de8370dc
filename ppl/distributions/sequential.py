"""A transform onto any region of vectors: each element lies in the interval that is left for it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ppl.distributions.regions import Region, is_shared
from ppl.distributions.transforms.base import Interval, Transform, vectors_for
from ppl_core import ops, tensor
from ppl_core.graph.node import Node, as_node


class _Limits(NamedTuple):
    """What each free element must respect, along the last axis."""

    lower: Node
    upper: Node
    least_after: Node
    most_after: Node
    """The sums that the later elements can have."""
    remaining: Node
    """How many elements are left, with this one."""


def _sums_after(x: Node) -> Node:
    return tensor.cumsum(x[..., :0:-1], axis=-1)[..., ::-1]


class Sequential(Transform):
    """Vectors that are sorted or have a total, or both, between bounds."""

    name = "sequential"
    ndim_supp = 1

    def __init__(self, region: Region) -> None:
        if region.order and region.total is not None and not region.has_shared_bounds:
            raise NotImplementedError("sorted values with a total need the same bounds for each")
        self._region = region

    def region(self, *inputs: Any) -> Region:
        return self._region

    def _turned(self, x: Node) -> Node:
        """Decreasing vectors are built from their far end."""
        return x[..., ::-1] if self._region.order < 0 else x

    def _limits(self, batch: tuple[Any, ...], length: Any) -> _Limits:
        region = self._region
        lower, upper = [
            self._turned(ops.broadcast_to(absent if bound is None else bound, (*batch, length)))
            for bound, absent in ((region.lower, -np.inf), (region.upper, np.inf))
        ]
        index = ops.arange(length)
        remaining = ops.as_float(length - index)
        if region.order and not is_shared(region.upper):
            upper = ops.where(index[:, None] <= index, upper[..., None, :], np.inf).min(-1)
        if region.total is None:
            return _Limits(lower, upper, lower, upper, remaining)
        sums = _sums_after(lower), _sums_after(upper)
        return _Limits(lower[..., :-1], upper[..., :-1], *sums, remaining[:-1])

    def _room(self, limits: _Limits, previous: Node, spent: Node) -> tuple[Interval, Node]:
        """Return an element's interval, and the shift that leaves room for the later ones."""
        region, lower, upper = self._region, limits.lower, limits.upper
        if region.order:
            lower = ops.maximum(lower, previous)
        if region.total is not None:
            rest = region.total - spent
            lower = ops.maximum(lower, rest - limits.most_after)
            most = rest / limits.remaining if region.order else rest - limits.least_after
            upper = ops.minimum(upper, most)
        return Interval(lower, upper), ops.log(limits.remaining - (region.total is not None))

    def _rooms(self, x: Node) -> tuple[Interval, Node, Node]:
        """Return `_room` for all the free elements of whole vectors, and those elements."""
        x = self._turned(x)
        free = x if self._region.total is None else x[..., :-1]

        def lagged(first: float, y: Node) -> Node:
            start = ops.broadcast_to(first, (*y.shape[:-1], 1))
            return ops.concatenate([start, y], y.ndim - 1)[..., :-1]

        limits = self._limits(x.shape[:-1], x.shape[-1])
        spent = lagged(0.0, tensor.cumsum(free, axis=-1))
        return *self._room(limits, lagged(-np.inf, free), spent), free

    def forward(self, value: Node, *inputs: Any) -> Node:
        interval, shift, free = self._rooms(vectors_for(value, self))
        return interval.forward(free) + shift

    def backward(self, value: Node, *inputs: Any) -> Node:
        y, total = vectors_for(value, self), self._region.total
        batch, last = y.shape[:-1], y.ndim - 1
        loop = ops.Loop()
        firsts = [ops.broadcast_to(x, batch) for x in (-np.inf, 0.0)]
        previous, spent = [loop.carry(k, first) for k, first in enumerate(firsts)]
        step, *limits = [
            ops.gather(ops.move_axis(x, x.ndim - 1, 0), [loop.step()])
            for x in (y, *self._limits(batch, y.shape[-1] + (total is not None)))
        ]
        interval, shift = self._room(_Limits(*limits), previous, spent)
        element = interval.backward(step - shift)
        elements, sums = loop.run(y.shape[-1], firsts, [element, spent + element])
        x = elements[1:] if total is None else ops.concatenate([elements[1:], total - sums[-1:]])
        return self._turned(ops.move_axis(x, 0, last))

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        x = self.backward(value)
        interval, shift, _ = self._rooms(x)
        result = interval.log_jac_det(value - shift).sum(-1)
        # A density on zero sums is by area in that plane, not by its first coordinates.
        return result + 0.5 * ops.log(as_node(x.shape[-1])) if self._region.total == 0 else result
