"""Densities of random variables, and of expressions in one."""

from __future__ import annotations

from typing import Any

from ppl.distributions import density
from ppl.distributions.compound.maps import derive
from ppl.distributions.leaves import is_random, random_leaves
from ppl_core.graph.node import Node


def as_random(x: Any) -> Node:
    """Return a random variable, or a `.dist()` distributed like an expression in one."""
    if is_random(x) or not isinstance(x, Node) or not random_leaves([x]):
        return x
    return derive(x, ())


def logp(rv: Node, value: Any) -> Node:
    """Return the log density of `rv` at `value`: -inf outside the support or the domains."""
    return density.logp(as_random(rv), value)


def logcdf(rv: Node, value: Any) -> Node:
    """Return the log of P(rv <= value)."""
    return density.logcdf(as_random(rv), value)


def logccdf(rv: Node, value: Any) -> Node:
    """Return the log of P(rv > value)."""
    return density.logccdf(as_random(rv), value)
