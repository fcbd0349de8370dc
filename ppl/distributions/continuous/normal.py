"""The normal distribution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ppl.distributions.base import Continuous, Size
from ppl.distributions.domains import positive, real
from ppl_core import ops
from ppl_core.graph.node import Node


class Normal(Continuous):
    """The Gaussian with mean `mu` and standard deviation `sigma`, or precision `tau`."""

    parameters = {"mu": real, "sigma": positive}
    support = real

    @classmethod
    def dist(cls, mu: Any = 0, sigma: Any = None, *, tau: Any = None, **kwargs: Any) -> Node:
        if tau is not None:
            if sigma is not None:
                raise ValueError("give sigma or tau, not both")
            sigma = 1 / ops.sqrt(positive.checked("tau", tau))
        return cls.create({"mu": mu, "sigma": 1 if sigma is None else sigma}, **kwargs)

    def logp(self, value: Node, mu: Node, sigma: Node) -> Node:
        z = (value - mu) / sigma
        return -0.5 * (z * z) - ops.log(sigma) - 0.5 * math.log(2 * math.pi)

    def support_point(self, mu: Node, sigma: Node) -> Node:
        return mu

    def random(self, rng: np.random.Generator, size: Size, mu: Any, sigma: Any) -> np.ndarray:
        return mu + sigma * rng.standard_normal(size)
