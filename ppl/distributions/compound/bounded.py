"""What truncation and censoring share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.distributions.base import Continuous, Distribution
from ppl.distributions.domains import component
from ppl.distributions.leaves import distribution_of
from ppl.distributions.noise import SMALLEST
from ppl_core import ops
from ppl_core.graph.extents import broadcast_shapes
from ppl_core.graph.node import Node
from ppl_core.tensor import as_tensor


def scalar_component(dist: Any, owner: str) -> Distribution:
    inner = distribution_of(component.checked("dist", dist))
    if inner.event_ndim:
        raise NotImplementedError(
            f"{owner} takes a distribution of single numbers, not {type(inner).__name__}"
        )
    return inner


def whole_shape(dist: Node, bounds: Mapping[str, Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Complete `kwargs` with the shape of `dist` and its bounds, unless they give one."""
    if kwargs.get("shape") is not None or kwargs.get("size") is not None:
        return dict(kwargs)
    operands = [dist, *map(as_tensor, bounds.values())]
    return {**kwargs, "shape": broadcast_shapes([x.shape for x in operands], *operands)}


def just_below(dist: Node, bound: Node) -> Node:
    """A point at which the CDF of `dist` is P(X < bound), leaving out any mass on the bound."""
    inner = distribution_of(dist)
    if inner.is_discrete:
        return ops.ceil(bound) - 1
    if isinstance(inner, Continuous):
        return bound
    step = ops.stop_gradient(abs(bound) * np.finfo(float).eps + SMALLEST)
    return bound - ops.where(ops.isfinite(bound), step, 0.0)
