"""Pieces of densities, for a `CustomDist`, under the module name that PyMC gives them."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions.domains import all_of
from ppl.distributions.numerics.tails import normal_logcdf
from ppl_core import ops, tensor
from ppl_core.graph.node import Node
from ppl_core.tensor import as_tensor, betaln

__all__ = [
    "betaln", "binomln", "check_parameters", "factln", "logpow", "normal_lccdf", "normal_lcdf",
]  # fmt: skip


def check_parameters(expr: Any, *conditions: Any, msg: str = "", **_rewriting: Any) -> Node:
    """Return `expr`, or -inf throughout if any element of a condition is false."""
    return ops.where(all_of(map(tensor.all, conditions)), as_tensor(expr), -np.inf)


def factln(n: Any) -> Node:
    return tensor.gammaln(as_tensor(n) + 1)


def binomln(n: Any, k: Any) -> Node:
    return factln(n) - factln(k) - factln(as_tensor(n) - k)


def logpow(x: Any, m: Any) -> Node:
    """Return `log(x**m)`, which is 0 where `m` is."""
    return tensor.xlogy(m, x)


def normal_lcdf(mu: Any, sigma: Any, x: Any) -> Node:
    return normal_logcdf((as_tensor(x) - mu) / sigma)


def normal_lccdf(mu: Any, sigma: Any, x: Any) -> Node:
    return normal_logcdf((mu - as_tensor(x)) / sigma)
