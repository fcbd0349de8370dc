"""Box and Cox's power and its inverse, with values and slopes that are smooth at a power of 0."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ppl_core import ops
from ppl_core.graph.node import Node

_NEAR = 1e-3
"""Beyond this the closed forms lose under three digits of their slopes in the power."""


def _near_zero(x: Node, power: Node, series: Sequence[float], closed: Node) -> Node:
    product = ops.mul0(power, x)
    total: Node | float = series[-1]
    for coefficient in reversed(series[:-1]):
        total = coefficient + product * total
    return ops.where(abs(product) < _NEAR, x * total, closed * (1 / power))


def scaled_expm1(x: Node, power: Node) -> Node:
    """expm1(power * x) / power, which is x for a power of 0."""
    series = [1 / math.factorial(k) for k in range(1, 6)]
    return _near_zero(x, power, series, ops.expm1(power * x))


def scaled_log1p(x: Node, power: Node) -> Node:
    """log1p(power * x) / power, likewise."""
    return _near_zero(x, power, [(-1) ** k / (k + 1) for k in range(6)], ops.log1p(power * x))
