"""The angle and the length of a noisy vector in the plane."""

from __future__ import annotations

import math
from typing import Any

from ppl.distributions.arguments import one_form
from ppl.distributions.base import Continuous, Size
from ppl.distributions.domains import circle, nonnegative, positive, real
from ppl.distributions.noise import Noise
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.ops import special


def _log_i0e(x: Node) -> Node:
    """log(I0(x) exp(-x)). For large x its slope, I1 / I0 - 1, would cancel."""
    r = 1 / x
    series = r * (1 / 8 + r * (1 / 16 + r * (25 / 384 + r * 13 / 128)))
    return ops.where(x > 1e3, series - 0.5 * ops.log(2 * math.pi * x), ops.log(special.i0e(x)))


class VonMises(Continuous):
    """An angle from -π to π, with mean direction `mu` and concentration `kappa`."""

    parameters = {"mu": real, "kappa": nonnegative}
    support = circle

    @classmethod
    def dist(cls, mu: Any = 0.0, kappa: Any = 1.0, **kwargs: Any) -> Node:
        return cls.create({"mu": mu, "kappa": kappa}, **kwargs)

    def logp(self, value: Node, mu: Node, kappa: Node) -> Node:
        sine = ops.sin(0.5 * (value - mu))  # cos(angle) - 1 would cancel near the mode
        return -2 * kappa * (sine * sine) - _log_i0e(kappa) - math.log(2 * math.pi)

    def support_point(self, mu: Node, kappa: Node) -> Node:
        return mu - 2 * math.pi * ops.rint(mu / (2 * math.pi))

    def draw(self, noise: Noise, size: Size, mu: Node, kappa: Node) -> Node:
        angle = mu + noise.von_mises(kappa, size)
        wrapped = angle - math.tau * ops.rint(angle / math.tau)
        return ops.minimum(ops.maximum(wrapped, -math.pi), math.pi)


class Rice(Continuous):
    """The length of a vector of length `nu = b * sigma`, after noise of sd `sigma` on each axis."""

    parameters = {"b": nonnegative, "sigma": positive}
    support = positive

    @classmethod
    def dist(cls, nu: Any = None, sigma: Any = None, b: Any = None, **kwargs: Any) -> Node:
        sigma = positive.checked("sigma", 1.0 if sigma is None else sigma)
        if one_form("nu", "b", nu=nu, b=b) == "nu":
            b = nonnegative.checked("nu", nu) / sigma
        return cls.create({"b": b, "sigma": sigma}, **kwargs)

    def logp(self, value: Node, b: Node, sigma: Node) -> Node:
        z = value / sigma
        gaussian = -0.5 * (z - b) * (z - b)
        return ops.log(value) - 2 * ops.log(sigma) + gaussian + _log_i0e(z * b)

    def support_point(self, b: Node, sigma: Node) -> Node:
        return ops.maximum(b, 1.0) * sigma

    def draw(self, noise: Noise, size: Size, b: Node, sigma: Node) -> Node:
        along, across = b + noise.normal(size), noise.normal(size)
        return sigma * ops.sqrt(along * along + across * across)
