"""Tails of a gamma variable whose shape grows with a Poisson count."""

from __future__ import annotations

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import Node, Operand
from ppl_core.ops import special

_AS_GOOD_AS_ZERO = 1e-200


def log_poisson_gamma_tail(
    x: Node, rate: Node, base: Operand, step: Operand, peak: Node, *, upper: Node | bool
) -> Node:
    """A tail at x of `Gamma(base + step * Poisson(rate), 1)`. At x, the count is near `peak`."""
    inside = special.log_gammainc_sum(rate + _AS_GOOD_AS_ZERO, x, step, base, peak, upper)
    below = ops.where(x > 0, 0.0, ops.where(ops.equal(base, 0), -rate, -np.inf))
    at_an_end = ops.where(upper, ops.log1mexp(below), below)
    return ops.where((x > 0) & (x < np.inf), inside, at_an_end)
