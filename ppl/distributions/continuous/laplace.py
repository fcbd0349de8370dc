"""Families with two exponential tails."""

from __future__ import annotations

from typing import Any

from ppl.distributions.arguments import one_form
from ppl.distributions.base import Continuous, Size
from ppl.distributions.domains import open_unit_interval, positive, real
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.chance import Chance
from ppl.distributions.numerics.tails import LOG_2, symmetric_logcdf
from ppl_core import ops
from ppl_core.graph.node import Node


class Laplace(Continuous):
    """The double exponential with median `mu` and scale `b`."""

    parameters = {"mu": real, "b": positive}
    location_scale = ("mu", "b")

    @classmethod
    def dist(cls, mu: Any, b: Any, **kwargs: Any) -> Node:
        return cls.create({"mu": mu, "b": b}, **kwargs)

    def logp(self, value: Node, mu: Node, b: Node) -> Node:
        return -abs(value - mu) / b - ops.log(b) - LOG_2

    def logcdf(self, value: Node, mu: Node, b: Node) -> Node:
        return symmetric_logcdf((value - mu) / b, lambda distance: -distance - LOG_2)

    def logccdf(self, value: Node, mu: Node, b: Node) -> Node:
        return self.logcdf(-value, -mu, b)

    def icdf(self, value: Node, mu: Node, b: Node) -> Node:
        return mu + b * ops.where(value < 0.5, ops.log(2 * value), -ops.log(2 * (1 - value)))

    def support_point(self, mu: Node, b: Node) -> Node:
        return mu

    def draw(self, noise: Noise, size: Size, mu: Node, b: Node) -> Node:
        level = noise.uniform(size)
        distance = ops.log(2 * ops.minimum(level, 1 - level))
        return mu + b * ops.where(level < 0.5, distance, -distance)


class AsymmetricLaplace(Continuous):
    """Falls from `mu` at rate `b / kappa` to the left and `b * kappa` to the right.

    Give `q` instead of `kappa` to make `mu` the `q`-th quantile.
    """

    parameters = {"b": positive, "kappa": positive, "mu": real}

    @classmethod
    def dist(
        cls, kappa: Any = None, mu: Any = None, b: Any = None, q: Any = None, **kwargs: Any
    ) -> Node:
        if one_form("kappa", "q", kappa=kappa, q=q) == "q":
            q = open_unit_interval.checked("q", q)
            kappa = ops.sqrt(q / (1 - q))
        return cls.create({"b": b, "kappa": kappa, "mu": mu}, **kwargs)

    def logp(self, value: Node, b: Node, kappa: Node, mu: Node) -> Node:
        excess = value - mu
        decay = excess * ops.where(excess < 0, b / kappa, -b * kappa)
        return ops.log(b) - ops.log(kappa + 1 / kappa) + decay

    def logcdf(self, value: Node, b: Node, kappa: Node, mu: Node) -> Node:
        excess, left = value - mu, Chance(logit_p=2 * ops.log(kappa))
        right_tail = left.log_q - b * kappa * excess
        return ops.where(excess < 0, left.log_p + b / kappa * excess, ops.log1mexp(right_tail))

    def logccdf(self, value: Node, b: Node, kappa: Node, mu: Node) -> Node:
        return self.logcdf(-value, b, 1 / kappa, -mu)

    def icdf(self, value: Node, b: Node, kappa: Node, mu: Node) -> Node:
        left = Chance(logit_p=2 * ops.log(kappa))
        below = (ops.log(value) - left.log_p) * kappa
        above = (left.log_q - ops.log1p(-value)) / kappa
        return mu + ops.where(value < left.p, below, above) / b

    def support_point(self, b: Node, kappa: Node, mu: Node) -> Node:
        return mu + (1 / kappa - kappa) / b

    def draw(self, noise: Noise, size: Size, b: Node, kappa: Node, mu: Node) -> Node:
        return mu + (noise.exponential(size) / kappa - noise.exponential(size) * kappa) / b


class Logistic(Continuous):
    """The distribution with CDF `sigmoid((x - mu) / s)`."""

    parameters = {"mu": real, "s": positive}
    location_scale = ("mu", "s")

    @classmethod
    def dist(cls, mu: Any = 0.0, s: Any = 1.0, **kwargs: Any) -> Node:
        return cls.create({"mu": mu, "s": s}, **kwargs)

    def logp(self, value: Node, mu: Node, s: Node) -> Node:
        return self.logcdf(value, mu, s) + self.logccdf(value, mu, s) - ops.log(s)

    def logcdf(self, value: Node, mu: Node, s: Node) -> Node:
        return -ops.softplus(-((value - mu) / s))

    def logccdf(self, value: Node, mu: Node, s: Node) -> Node:
        return -ops.softplus((value - mu) / s)

    def icdf(self, value: Node, mu: Node, s: Node) -> Node:
        return mu + s * Chance(value).logit

    def support_point(self, mu: Node, s: Node) -> Node:
        return mu

    def draw(self, noise: Noise, size: Size, mu: Node, s: Node) -> Node:
        return mu + s * noise.logistic(size)
