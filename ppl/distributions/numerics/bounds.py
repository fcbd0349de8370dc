"""Bounds that may be missing or infinite."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions.leaves import known_value
from ppl_core import ops
from ppl_core.graph.node import Node, Operand


def bounds_from(lower: Any, upper: Any) -> dict[str, Any]:
    return {
        "lower": -np.inf if lower is None else lower,
        "upper": np.inf if upper is None else upper,
    }


def is_always(x: Node, number: float) -> bool:
    """Whether constants make `x` equal to `number` everywhere.

    `Data` does not count: a graph from `ppl.logp` must stay right after `set_data`.
    """
    return x.is_data and bool(np.all(known_value(x) == number))


def point_between(lower: Node, upper: Node, unbounded: Operand) -> Node:
    """The middle of two bounds, or one unit inside the only finite one."""
    has_upper = ops.isfinite(upper)
    return ops.where(
        ops.isfinite(lower),
        ops.where(has_upper, 0.5 * (lower + upper), lower + 1),
        ops.where(has_upper, upper - 1, unbounded),
    )
