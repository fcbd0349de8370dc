"""The normal distribution, its half, and its images under exp and the logistic function."""

from __future__ import annotations

from typing import Any

from ppl.distributions.arguments import scale_from
from ppl.distributions.base import Continuous, Size
from ppl.distributions.domains import nonnegative, open_unit_interval, positive, real
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.chance import Chance
from ppl.distributions.numerics.tails import LOG_2, LOG_SQRT_2PI, SQRT_HALF
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.ops import special


def normal_logp(z: Node, sigma: Node) -> Node:
    """The log density at `z` standard deviations from the mean."""
    return -0.5 * (z * z) - ops.log(sigma) - LOG_SQRT_2PI


class _Gaussian(Continuous):
    """A variable that is normal on some scale."""

    parameters = {"mu": real, "sigma": positive}
    location_scale = ("mu", "sigma")

    @classmethod
    def dist(cls, mu: Any = 0.0, sigma: Any = None, tau: Any = None, **kwargs: Any) -> Node:
        return cls.create({"mu": mu, "sigma": scale_from(sigma, tau)}, **kwargs)

    def to_normal(self, value: Node) -> Node:
        return value

    def from_normal(self, x: Node) -> Node:
        return x

    def logcdf(self, value: Node, mu: Node, sigma: Node) -> Node:
        return special.log_ndtr((self.to_normal(value) - mu) / sigma)

    def logccdf(self, value: Node, mu: Node, sigma: Node) -> Node:
        return special.log_ndtr((mu - self.to_normal(value)) / sigma)

    def icdf(self, value: Node, mu: Node, sigma: Node) -> Node:
        return self.from_normal(mu + sigma * special.ndtri(value))

    def draw(self, noise: Noise, size: Size, mu: Node, sigma: Node) -> Node:
        return self.from_normal(mu + sigma * noise.normal(size))

    def support_point(self, mu: Node, sigma: Node) -> Node:
        return self.from_normal(mu)


class Normal(_Gaussian):
    """The Gaussian with mean `mu` and standard deviation `sigma`, or precision `tau`."""

    def logp(self, value: Node, mu: Node, sigma: Node) -> Node:
        return normal_logp((value - mu) / sigma, sigma)


class LogNormal(_Gaussian):
    """A positive number whose log is `Normal(mu, sigma)`."""

    support = positive

    def to_normal(self, value: Node) -> Node:
        return ops.log(value)

    def from_normal(self, x: Node) -> Node:
        return ops.exp(x)

    def logp(self, value: Node, mu: Node, sigma: Node) -> Node:
        return normal_logp((ops.log(value) - mu) / sigma, sigma) - ops.log(value)

    def support_point(self, mu: Node, sigma: Node) -> Node:
        return ops.exp(mu + 0.5 * sigma * sigma)


Lognormal = LogNormal


class LogitNormal(_Gaussian):
    """A proportion whose log odds are `Normal(mu, sigma)`."""

    support = open_unit_interval

    def to_normal(self, value: Node) -> Node:
        return Chance(value).logit

    def from_normal(self, x: Node) -> Node:
        return ops.sigmoid(x)

    def logp(self, value: Node, mu: Node, sigma: Node) -> Node:
        x = Chance(value)
        return normal_logp((x.logit - mu) / sigma, sigma) - x.log_p - x.log_q


class HalfNormal(Continuous):
    """The absolute value of `Normal(0, sigma)`."""

    parameters = {"sigma": positive}
    support = nonnegative

    @classmethod
    def dist(cls, sigma: Any = None, tau: Any = None, **kwargs: Any) -> Node:
        return cls.create({"sigma": scale_from(sigma, tau)}, **kwargs)

    def logp(self, value: Node, sigma: Node) -> Node:
        return normal_logp(value / sigma, sigma) + LOG_2

    def logcdf(self, value: Node, sigma: Node) -> Node:
        x = SQRT_HALF * value / sigma
        return ops.where(x < 1, ops.log(special.erf(x)), ops.log1p(-special.erfc(x)))

    def logccdf(self, value: Node, sigma: Node) -> Node:
        return special.log_ndtr(-value / sigma) + LOG_2

    def icdf(self, value: Node, sigma: Node) -> Node:
        return -sigma * special.ndtri(0.5 * (1 - value))

    def support_point(self, sigma: Node) -> Node:
        return sigma

    def draw(self, noise: Noise, size: Size, sigma: Node) -> Node:
        return sigma * abs(noise.normal(size))
