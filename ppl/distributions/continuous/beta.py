"""Families of proportions."""

from __future__ import annotations

from typing import Any

from ppl.distributions.arguments import one_form
from ppl.distributions.base import Continuous, Size
from ppl.distributions.domains import Range, open_unit_interval, positive, unit_interval
from ppl.distributions.noise import Noise, inside_unit_interval
from ppl.distributions.numerics.chance import Chance
from ppl.distributions.numerics.quantiles import logit_beta_quantile
from ppl.distributions.numerics.saddlepoint import log_beta_density
from ppl.distributions.numerics.tails import log_any_success
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.ops import special

_above_one = Range(1, closed="neither")


class Beta(Continuous):
    """The beta distribution; or give its mean `mu` with its sd `sigma` or `nu = alpha + beta`."""

    parameters = {"alpha": positive, "beta": positive}
    support = unit_interval

    @classmethod
    def dist(
        cls,
        alpha: Any = None,
        beta: Any = None,
        mu: Any = None,
        sigma: Any = None,
        nu: Any = None,
        **kwargs: Any,
    ) -> Node:
        forms = "alpha and beta", "mu and sigma", "mu and nu"
        one_form(*forms, alpha=alpha, beta=beta, mu=mu, sigma=sigma, nu=nu)
        if mu is not None:
            mu = open_unit_interval.checked("mu", mu)
            if sigma is not None:
                sigma = positive.checked("sigma", sigma)
                ratio = mu * (1 - mu) / (sigma * abs(sigma))  # a negative sigma stays invalid
                nu = _above_one.checked("mu * (1 - mu) / sigma**2", ratio) - 1
            nu = positive.checked("nu", nu)
            alpha, beta = mu * nu, (1 - mu) * nu
        return cls.create({"alpha": alpha, "beta": beta}, **kwargs)

    def logp(self, value: Node, alpha: Node, beta: Node) -> Node:
        return log_beta_density(Chance(value), alpha, beta)

    def logcdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return special.log_betainc_logit(alpha, beta, Chance(value).logit)

    def logccdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return special.log_betainc_logit(beta, alpha, -Chance(value).logit)

    def icdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return ops.sigmoid(logit_beta_quantile(value, alpha, beta))

    def support_point(self, alpha: Node, beta: Node) -> Node:
        return alpha / (alpha + beta)

    def draw(self, noise: Noise, size: Size, alpha: Node, beta: Node) -> Node:
        return inside_unit_interval(noise.beta(alpha, beta, size))


class Kumaraswamy(Continuous):
    """The proportion with CDF `1 - (1 - x**a)**b`."""

    parameters = {"a": positive, "b": positive}
    support = unit_interval

    @classmethod
    def dist(cls, a: Any, b: Any, **kwargs: Any) -> Node:
        return cls.create({"a": a, "b": b}, **kwargs)

    def logp(self, value: Node, a: Node, b: Node) -> Node:
        log_rest = ops.log1mexp(a * ops.log(value))
        return ops.log(a) + ops.log(b) + ops.xlogy(a - 1, value) + ops.mul0(b - 1, log_rest)

    def logcdf(self, value: Node, a: Node, b: Node) -> Node:
        log_power = a * ops.log(value)
        return log_any_success(b, log_power, ops.log1mexp(log_power))

    def logccdf(self, value: Node, a: Node, b: Node) -> Node:
        return b * ops.log1mexp(a * ops.log(value))

    def icdf(self, value: Node, a: Node, b: Node) -> Node:
        return ops.exp(ops.log1mexp(ops.log1p(-value) / b) / a)

    def support_point(self, a: Node, b: Node) -> Node:
        return b * ops.exp(special.betaln(1 + 1 / a, b))

    def draw(self, noise: Noise, size: Size, a: Node, b: Node) -> Node:
        power = -ops.expm1(-noise.exponential(size) / b)
        return inside_unit_interval(ops.exp(ops.log(power) / a))
