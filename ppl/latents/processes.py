"""Normal priors in one form: each element is normal, given the few before it in time."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppl.distributions import continuous, timeseries
from ppl.distributions.base import Distribution
from ppl.distributions.leaves import distribution_of
from ppl_core import ops
from ppl_core.graph.node import Node, constant


class Process(NamedTuple):
    """x[t] is normal around drift[t] + slopes[0][t] * x[t - 1] + ... All broadcast to x."""

    drift: Node
    scale: Node
    slopes: tuple[Node, ...] = ()
    axis: int | None = None
    """That of time. Independent elements have none."""


def is_normal(distribution: Distribution) -> bool:
    return type(distribution) is continuous.Normal and distribution.constraint is None


def process_of(
    distribution: Distribution, shape: tuple[int, ...], lowered: Callable[[Node], Node]
) -> Process | None:
    """Describe a variable of `shape`, if it is normal, a normal walk or an autoregression."""
    params = distribution.params
    if is_normal(distribution):
        return Process(lowered(params["mu"]), lowered(params["sigma"]))
    if "init_dist" not in params or distribution.constraint is not None:
        return None
    start, family = distribution_of(params["init_dist"]), type(distribution)
    if not is_normal(start):
        return None
    first = [lowered(start.params[name]) for name in ("mu", "sigma")]

    if family in (timeseries.RandomWalk, timeseries.GaussianRandomWalk):
        if not is_normal(step := distribution_of(params["innovation_dist"])):
            return None
        first = [x[..., None] for x in first]
        later = [lowered(step.params[name])[..., None] for name in ("mu", "sigma")]
        slopes = [ops.as_float(1.0)]
    elif family is timeseries.AR and isinstance(distribution, timeseries.AR):
        rho = lowered(params["rho"])
        slopes = [rho[..., k, None] for k in range(rho.static_shape[-1])]
        drift = slopes.pop(0) if distribution.has_constant else ops.as_float(0.0)
        later = [drift, lowered(params["sigma"])[..., None]]
    else:
        return None

    *batch, length = shape
    if length <= (order := len(slopes)):
        return None
    if order > 1:  # time 0 has no past in any case
        slopes = [ops.where(constant(np.arange(length) < order), 0.0, x) for x in slopes]
    drift, scale = [
        ops.concatenate(
            [ops.broadcast_to(a, (*batch, order)), ops.broadcast_to(b, (*batch, length - order))],
            len(batch),
        )
        for a, b in zip(first, later, strict=True)
    ]
    return Process(drift, scale, tuple(slopes), len(batch))
