"""Quantiles that have no closed form."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ppl.distributions.numerics.chance import Chance
from ppl.distributions.numerics.tails import log_gamma_tail
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.ops import special

_REACH = 20.0
"""The search covers the numbers up to sinh of this, about 2e8."""
_HALVINGS = 48


def solve_quantile(
    level: Node, logcdf: Callable[[Node], Node], logp: Callable[[Node], Node]
) -> Node:
    """Invert a smooth CDF on the real line by bisection.

    One last Newton step, from the root taken as a constant, supplies the gradient.
    """
    log_level = ops.log(level)
    start = ops.zeros((logcdf(level) - log_level).shape)
    loop = ops.Loop()
    middle = loop.carry(0, start)
    step = 0.5 * _REACH * ops.exp2(-loop.step())
    moved = middle + ops.where(logcdf(ops.sinh(middle)) < log_level, step, -step)
    (history,) = loop.run(_HALVINGS, [start], [moved])
    root = ops.stop_gradient(ops.sinh(ops.take_at(history, _HALVINGS)))
    slope = ops.stop_gradient(ops.exp(logp(root) - logcdf(root)))
    polished = ops.where(slope > 0, root - (logcdf(root) - log_level) / slope, root)
    return ops.where(level <= 0, -np.inf, ops.where(level >= 1, np.inf, polished))


def log_gamma_quantile(level: Node, alpha: Node, *, upper: bool = False) -> Node:
    """The log of the point that leaves `level` of a standard gamma below it, or above it."""
    sign = -1.0 if upper else 1.0
    return sign * solve_quantile(
        level,
        lambda t: log_gamma_tail(alpha, ops.exp(sign * t), sign * t, upper=upper),
        lambda t: alpha * sign * t - ops.exp(sign * t) - special.gammaln(alpha),
    )


def logit_beta_quantile(level: Node, a: Node, b: Node) -> Node:
    return solve_quantile(
        level,
        lambda t: special.log_betainc_logit(a, b, t),
        lambda t: Chance(logit_p=t).log_sequence(a, b) - special.betaln(a, b),
    )
