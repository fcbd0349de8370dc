"""What families that are built on other distributions need of them."""

from __future__ import annotations

import numpy as np

from ppl.distributions.domains import TRUE
from ppl.distributions.leaves import distribution_of, random_leaves
from ppl_core import ops
from ppl_core.graph.extents import broadcast_shapes
from ppl_core.graph.node import Node, constant


def component_logp(component: Node, value: Node) -> Node:
    """Return a component's log density, leaving the checks on its parameters to its owner.

    Those checks then stand outermost, where they cost nothing for each row.
    """
    distribution = distribution_of(component)
    params = distribution.params
    result = ops.as_float(distribution.logp(ops.cast(value, distribution.dtype), **params))
    cases = value.shape[: value.ndim - distribution.event_ndim]
    result = ops.broadcast_to(result, broadcast_shapes([cases, result.shape]))
    inside = distribution.support_given(**params).contains(value)
    return result if inside is TRUE else ops.where(inside, result, -np.inf)


def component_is_point_mass(component: Node, value: Node) -> Node:
    """Say where a component's `logp` is a probability, and not a density."""
    distribution = distribution_of(component)
    if not distribution.has_point_mass:
        return constant(False)
    return distribution.is_point_mass(value, **distribution.params)


def unless_ruled_out(condition: Node) -> Node:
    """Keep a condition that data decide. What counts as a mass must not move with unknowns."""
    return TRUE if random_leaves([condition]) else condition
