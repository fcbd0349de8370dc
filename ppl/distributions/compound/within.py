"""The probability of an interval with finite ends, however narrow or far out it is."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ppl.distributions import density
from ppl.distributions.compound.bounded import just_below, tails
from ppl.distributions.continuous import LogNormal, Normal, Weibull
from ppl.distributions.leaves import distribution_of
from ppl.distributions.noise import SMALLEST
from ppl.distributions.numerics.tails import log_event, log_normal_mass, logdiffexp
from ppl_core import ops
from ppl_core.graph.node import Node

_TAIL_ERROR = 1e-12
"""How far off a log tail probability may be, for its size."""
_NARROW = 1e-14
"""The cube of an interval's share of its tail, below which rounding errs more than a midpoint."""


def log_mass_within(dist: Node, lower: Node, upper: Node) -> Node:
    """log P(lower <= X <= upper)."""
    inner = distribution_of(dist)
    formula = _FORMULAS.get(type(inner), getattr(inner, "log_mass_within", None))
    if formula is None:
        return _from_tails(dist, lower, upper)
    return ops.where(density.validity(dist), formula(lower, upper, **inner.params), -np.inf)


def _from_tails(dist: Node, lower: Node, upper: Node) -> Node:
    larger, smaller = tails(dist, just_below(dist, lower), upper)
    difference = logdiffexp(larger, smaller)
    if distribution_of(dist).is_discrete:
        return difference
    # Where the tails cancel, the density in the middle does better. They vouch for it as far as
    # their digits go, which rules it out across a jump or a point mass.
    midpoint = density.logp(dist, 0.5 * (lower + upper)) + ops.log(upper - lower)
    share, size = ops.exp(midpoint - larger), 1 - larger
    gap = share * (1 + 0.5 * share)  # -log(1 - share)
    agrees = abs(gap - (larger - smaller)) < _TAIL_ERROR * size
    return ops.where(agrees & (share * share * share < _NARROW * size), midpoint, difference)


def _log_ratio(lower: Node, upper: Node) -> Node:
    is_close = upper < 2 * lower
    return ops.where(is_close, ops.log1p((upper - lower) / lower), ops.log(upper) - ops.log(lower))


def _normal(lower: Node, upper: Node, mu: Node, sigma: Node) -> Node:
    return log_normal_mass((lower - mu) / sigma, (upper - mu) / sigma, (upper - lower) / sigma)


def _log_normal(lower: Node, upper: Node, mu: Node, sigma: Node) -> Node:
    lower, upper = ops.maximum(lower, SMALLEST), ops.maximum(upper, SMALLEST)
    start, end = (ops.log(lower) - mu) / sigma, (ops.log(upper) - mu) / sigma
    return log_normal_mass(start, end, _log_ratio(lower, upper) / sigma)


def _weibull(lower: Node, upper: Node, alpha: Node, beta: Node) -> Node:
    """It lasts until `lower`, and then meets the part of the hazard that is left up to `upper`."""
    lasted = ops.where(lower > 0, -ops.exp(alpha * (ops.log(lower) - ops.log(beta))), 0.0)
    part = ops.where(lower > 0, ops.log1mexp(-alpha * _log_ratio(lower, upper)), 0.0)
    ended = log_event(alpha * (ops.log(upper) - ops.log(beta)) + part)
    return ops.where(upper > 0, lasted + ended, -np.inf)


_FORMULAS: dict[type, Callable[..., Node]] = {
    Normal: _normal,
    LogNormal: _log_normal,
    Weibull: _weibull,
}
"""They cost less than four tails. A subclass may have another density, and so gets none."""
