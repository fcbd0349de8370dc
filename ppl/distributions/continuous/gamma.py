"""The gamma distribution and its close relatives."""

from __future__ import annotations

from typing import Any

from ppl.distributions.arguments import one_form
from ppl.distributions.base import Continuous, Size
from ppl.distributions.domains import nonnegative, positive
from ppl.distributions.noise import SMALLEST, Noise
from ppl.distributions.numerics.quantiles import log_gamma_quantile
from ppl.distributions.numerics.saddlepoint import log_gamma_density
from ppl.distributions.numerics.tails import log_event, log_gamma_tail
from ppl_core import ops
from ppl_core.graph.node import Node


class Exponential(Continuous):
    """The waiting time at a constant rate `lam`, or with mean `scale`."""

    parameters = {"lam": positive}
    support = nonnegative

    @classmethod
    def dist(cls, lam: Any = None, *, scale: Any = None, **kwargs: Any) -> Node:
        if scale is not None:
            one_form("lam", "scale", lam=lam, scale=scale)
            lam = 1 / positive.checked("scale", scale)
        return cls.create({"lam": 1.0 if lam is None else lam}, **kwargs)

    def logp(self, value: Node, lam: Node) -> Node:
        return ops.log(lam) - lam * value

    def logcdf(self, value: Node, lam: Node) -> Node:
        return log_event(ops.log(lam) + ops.log(value))

    def logccdf(self, value: Node, lam: Node) -> Node:
        return -(lam * value)

    def icdf(self, value: Node, lam: Node) -> Node:
        return -ops.log1p(-value) / lam

    def support_point(self, lam: Node) -> Node:
        return 1 / lam

    def draw(self, noise: Noise, size: Size, lam: Node) -> Node:
        return noise.exponential(size) / lam


class Gamma(Continuous):
    """The gamma distribution with shape `alpha` and rate `beta`, or mean `mu` and sd `sigma`."""

    parameters = {"alpha": positive, "beta": positive}
    support = nonnegative

    @classmethod
    def dist(
        cls, alpha: Any = None, beta: Any = None, mu: Any = None, sigma: Any = None, **kwargs: Any
    ) -> Node:
        one_form("alpha and beta", "mu and sigma", alpha=alpha, beta=beta, mu=mu, sigma=sigma)
        if mu is not None:
            mu, sigma = positive.checked("mu", mu), positive.checked("sigma", sigma)
            beta = mu / (sigma * sigma)
            alpha = beta * mu * ops.sign(sigma)  # so that a negative sigma stays invalid
        return cls.create({"alpha": alpha, "beta": beta}, **kwargs)

    def logp(self, value: Node, alpha: Node, beta: Node) -> Node:
        return log_gamma_density(value, alpha, beta)

    def logcdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return log_gamma_tail(alpha, beta * value, ops.log(beta) + ops.log(value), upper=False)

    def logccdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return log_gamma_tail(alpha, beta * value, ops.log(beta) + ops.log(value), upper=True)

    def icdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return ops.exp(log_gamma_quantile(value, alpha)) / beta

    def support_point(self, alpha: Node, beta: Node) -> Node:
        return alpha / beta

    def draw(self, noise: Noise, size: Size, alpha: Node, beta: Node) -> Node:
        return ops.maximum(noise.gamma(alpha, size) / beta, SMALLEST)


class ChiSquared(Gamma):
    """The sum of `nu` squared standard normals: `Gamma(nu / 2, 1 / 2)`."""

    @classmethod
    def dist(cls, nu: Any, **kwargs: Any) -> Node:  # type: ignore[override]
        return cls.create({"alpha": 0.5 * positive.checked("nu", nu), "beta": 0.5}, **kwargs)


class InverseGamma(Continuous):
    """The reciprocal of `Gamma(alpha, beta)`; or give its mean `mu` and sd `sigma`."""

    parameters = {"alpha": positive, "beta": positive}
    support = positive

    @classmethod
    def dist(
        cls, alpha: Any = None, beta: Any = None, mu: Any = None, sigma: Any = None, **kwargs: Any
    ) -> Node:
        forms = "alpha", "alpha and beta", "mu and sigma"
        one_form(*forms, alpha=alpha, beta=beta, mu=mu, sigma=sigma)
        if mu is not None:
            mu, sigma = positive.checked("mu", mu), positive.checked("sigma", sigma)
            squared = (mu / sigma) * (mu / sigma)
            alpha = (squared + 2) * ops.sign(sigma)  # so that a negative sigma stays invalid
            beta = (squared + 1) * mu
        return cls.create({"alpha": alpha, "beta": 1.0 if beta is None else beta}, **kwargs)

    def logp(self, value: Node, alpha: Node, beta: Node) -> Node:
        return log_gamma_density(1 / value, alpha, beta) - 2 * ops.log(value)

    def logcdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return log_gamma_tail(alpha, beta / value, ops.log(beta) - ops.log(value), upper=True)

    def logccdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return log_gamma_tail(alpha, beta / value, ops.log(beta) - ops.log(value), upper=False)

    def icdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return beta * ops.exp(-log_gamma_quantile(value, alpha, upper=True))

    def support_point(self, alpha: Node, beta: Node) -> Node:
        return beta / ops.where(alpha > 1, alpha - 1, alpha + 1)  # the mean, or else the mode

    def draw(self, noise: Noise, size: Size, alpha: Node, beta: Node) -> Node:
        return 1 / ops.maximum(noise.gamma(alpha, size) / beta, SMALLEST)
