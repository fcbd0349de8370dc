"""Families of extremes and lifetimes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions.base import Continuous, Size
from ppl.distributions.domains import Domain, Range, nonnegative, positive, real
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.tails import LOG_2, LOG_SQRT_2PI, log_event, log_gamma_tail
from ppl_core import ops
from ppl_core.graph.node import Node, constant
from ppl_core.ops import special


class Weibull(Continuous):
    """A lifetime that exceeds x with probability `exp(-(x / beta)**alpha)`."""

    parameters = {"alpha": positive, "beta": positive}
    support = nonnegative

    @classmethod
    def dist(cls, alpha: Any, beta: Any, **kwargs: Any) -> Node:
        return cls.create({"alpha": alpha, "beta": beta}, **kwargs)

    def logp(self, value: Node, alpha: Node, beta: Node) -> Node:
        log_hazard = ops.log(alpha) - alpha * ops.log(beta) + ops.xlogy(alpha - 1, value)
        return log_hazard + self.logccdf(value, alpha, beta)

    def logcdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return log_event(alpha * (ops.log(value) - ops.log(beta)))

    def logccdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return -ops.exp(alpha * (ops.log(value) - ops.log(beta)))

    def icdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return beta * ops.power(-ops.log1p(-value), 1 / alpha)

    def support_point(self, alpha: Node, beta: Node) -> Node:
        return beta * ops.exp(special.gammaln(1 + 1 / alpha))

    def draw(self, noise: Noise, size: Size, alpha: Node, beta: Node) -> Node:
        return beta * ops.exp(ops.log(noise.exponential(size)) / alpha)


class Pareto(Continuous):
    """A power law from `m` up, which exceeds x with probability `(m / x)**alpha`."""

    parameters = {"alpha": positive, "m": positive}

    @classmethod
    def dist(cls, alpha: Any, m: Any, **kwargs: Any) -> Node:
        return cls.create({"alpha": alpha, "m": m}, **kwargs)

    def support_given(self, alpha: Node, m: Node) -> Domain:
        return Range(m)

    def logp(self, value: Node, alpha: Node, m: Node) -> Node:
        return ops.log(alpha) - alpha * (ops.log(value) - ops.log(m)) - ops.log(value)

    def logccdf(self, value: Node, alpha: Node, m: Node) -> Node:
        return -alpha * ops.log1p((value - m) / m)

    def logcdf(self, value: Node, alpha: Node, m: Node) -> Node:
        return ops.log1mexp(self.logccdf(value, alpha, m))

    def icdf(self, value: Node, alpha: Node, m: Node) -> Node:
        return m * ops.exp(-ops.log1p(-value) / alpha)

    def support_point(self, alpha: Node, m: Node) -> Node:
        return self.icdf(constant(0.5), alpha, m)

    def draw(self, noise: Noise, size: Size, alpha: Node, m: Node) -> Node:
        return m * ops.exp(noise.exponential(size) / alpha)


class Gumbel(Continuous):
    """The distribution of maxima, with mode `mu` and scale `beta`."""

    parameters = {"mu": real, "beta": positive}

    @classmethod
    def dist(cls, mu: Any, beta: Any, **kwargs: Any) -> Node:
        return cls.create({"mu": mu, "beta": beta}, **kwargs)

    def logp(self, value: Node, mu: Node, beta: Node) -> Node:
        shortfall = (mu - value) / beta
        return shortfall - ops.exp(shortfall) - ops.log(beta)

    def logcdf(self, value: Node, mu: Node, beta: Node) -> Node:
        return -ops.exp((mu - value) / beta)

    def logccdf(self, value: Node, mu: Node, beta: Node) -> Node:
        return log_event((mu - value) / beta)

    def icdf(self, value: Node, mu: Node, beta: Node) -> Node:
        return mu - beta * ops.log(-ops.log(value))

    def support_point(self, mu: Node, beta: Node) -> Node:
        return mu + np.euler_gamma * beta

    def draw(self, noise: Noise, size: Size, mu: Node, beta: Node) -> Node:
        return self.icdf(noise.uniform(size), mu, beta)


class Moyal(Continuous):
    """`mu - sigma * log(Z**2)` for a standard normal Z: an approximate Landau distribution."""

    parameters = {"mu": real, "sigma": positive}

    @classmethod
    def dist(cls, mu: Any = 0.0, sigma: Any = 1.0, **kwargs: Any) -> Node:
        return cls.create({"mu": mu, "sigma": sigma}, **kwargs)

    def logp(self, value: Node, mu: Node, sigma: Node) -> Node:
        shortfall = (mu - value) / sigma
        return 0.5 * (shortfall - ops.exp(shortfall)) - ops.log(sigma) - LOG_SQRT_2PI

    def logcdf(self, value: Node, mu: Node, sigma: Node) -> Node:
        return special.log_ndtr(-ops.exp(0.5 * (mu - value) / sigma)) + LOG_2

    def logccdf(self, value: Node, mu: Node, sigma: Node) -> Node:
        log_x = ops.minimum((mu - value) / sigma - LOG_2, 700.0)
        return log_gamma_tail(constant(0.5), ops.exp(log_x), log_x, upper=False)

    def icdf(self, value: Node, mu: Node, sigma: Node) -> Node:
        return mu - 2 * sigma * ops.log(abs(special.ndtri(0.5 * value)))

    def support_point(self, mu: Node, sigma: Node) -> Node:
        return mu + (np.euler_gamma + LOG_2) * sigma

    def draw(self, noise: Noise, size: Size, mu: Node, sigma: Node) -> Node:
        return mu - 2 * sigma * ops.log(abs(noise.normal(size)))
