"""Coordinates for a mixture whose components' supports lie apart, where chains could not cross."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions.constraints import onto
from ppl.distributions.regions import Region
from ppl.distributions.transforms.base import Chain, Transform
from ppl_core import ops
from ppl_core.graph.node import Node, constant
from ppl_core.tensor import as_tensor


class _Closing(Transform):
    """Moves intervals together. The holes between them run in order along the last axis."""

    name = "closing"

    def __init__(self, starts: np.ndarray, widths: np.ndarray) -> None:
        self._starts, self._widths = constant(starts), constant(widths)
        self._seams = constant(starts - (widths.cumsum(-1) - widths))

    def forward(self, value: Node, *inputs: Any) -> Node:
        x = as_tensor(value)
        return x - ops.minimum(ops.maximum(x[..., None] - self._starts, 0.0), self._widths).sum(-1)

    def backward(self, value: Node, *inputs: Any) -> Node:
        return value + ops.where(value[..., None] > self._seams, self._widths, 0.0).sum(-1)

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        return ops.zeros(value.shape)


def without_holes(region: Region, lowers: np.ndarray, uppers: np.ndarray) -> Transform | None:
    """Return a transform onto what some intervals cover of `region`, if they leave holes in it."""
    starts = np.sort(uppers)[..., :-1]
    widths = np.maximum(np.sort(lowers)[..., 1:] - starts, 0)
    starts = np.where(widths > 0, starts, 0)
    keeps_order = widths.ndim == 1 or not region.order
    if not widths.any() or region.total is not None or not keeps_order:
        return None
    closing = _Closing(starts, widths)
    lower, upper = [b if b is None else closing.forward(b) for b in (region.lower, region.upper)]
    if lower is None and upper is None and not region.order:
        return closing
    return Chain([closing, onto(Region.between(lower, upper, region.order))])
