"""Student's t and the Cauchy distribution, with their halves and a skewed form."""

from __future__ import annotations

import math
from typing import Any

from ppl.distributions.arguments import scale_from
from ppl.distributions.base import Continuous, Size
from ppl.distributions.domains import nonnegative, positive, real
from ppl.distributions.leaves import known_value
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.chance import Chance
from ppl.distributions.numerics.quantiles import logit_beta_quantile
from ppl.distributions.numerics.saddlepoint import log_beta_density
from ppl.distributions.numerics.tails import LOG_2, symmetric_logcdf
from ppl_core import ops
from ppl_core.graph.node import Node, Operand, constant
from ppl_core.ops import special

_HUGE = 1e100


def _log1p_square(value: Node, z: Node, divisor: Operand = 1.0) -> Node:
    """log(1 + z**2 / divisor), allowing for overflow if the data in `value` call for it."""
    plain = ops.log1p(z * z / divisor)
    if not known_value(ops.any(abs(value) > _HUGE)):
        return plain
    return ops.where(abs(z) > _HUGE, 2 * ops.log(abs(z)) - ops.log(divisor), plain)


def _log_height(nu: Node) -> Node:
    """The log density of the standard t at 0."""
    return special.log_rising(0.5 * nu, 0.5) - 0.5 * ops.log(math.pi * nu)


def _t_logp(value: Node, z: Node, nu: Node, sigma: Node) -> Node:
    return _log_height(nu) - ops.log(sigma) - 0.5 * (nu + 1) * _log1p_square(value, z, nu)


def _log_beyond(distance: Node, nu: Node) -> Node:
    """log P(|T| > distance)."""
    tail = special.log_betainc_logit(0.5 * nu, 0.5, ops.log(nu) - 2 * ops.log(distance))
    # At 0 the chain rule would give the slope as 0 times infinity.
    return ops.where(distance < 1e-17, -2 * distance * ops.exp(_log_height(nu)), tail)


def _t_logcdf(z: Node, nu: Node) -> Node:
    return symmetric_logcdf(z, lambda distance: _log_beyond(distance, nu) - LOG_2)


class StudentT(Continuous):
    """Student's t with `nu` degrees of freedom, around `mu`; `lam` is `sigma**-2`."""

    parameters = {"nu": positive, "mu": real, "sigma": positive}
    location_scale = ("mu", "sigma")

    @classmethod
    def dist(
        cls, nu: Any, mu: Any = 0.0, *, sigma: Any = None, lam: Any = None, **kwargs: Any
    ) -> Node:
        return cls.create({"nu": nu, "mu": mu, "sigma": scale_from(sigma, lam, "lam")}, **kwargs)

    def logp(self, value: Node, nu: Node, mu: Node, sigma: Node) -> Node:
        return _t_logp(value, (value - mu) / sigma, nu, sigma)

    def logcdf(self, value: Node, nu: Node, mu: Node, sigma: Node) -> Node:
        return _t_logcdf((value - mu) / sigma, nu)

    def logccdf(self, value: Node, nu: Node, mu: Node, sigma: Node) -> Node:
        return _t_logcdf((mu - value) / sigma, nu)

    def icdf(self, value: Node, nu: Node, mu: Node, sigma: Node) -> Node:
        logit = logit_beta_quantile(value, 0.5 * nu, 0.5 * nu)
        return mu + sigma * ops.sqrt(nu) * ops.sinh(0.5 * logit)

    def support_point(self, nu: Node, mu: Node, sigma: Node) -> Node:
        return mu

    def draw(self, noise: Noise, size: Size, nu: Node, mu: Node, sigma: Node) -> Node:
        return mu + sigma * noise.student(nu, size)


class HalfStudentT(Continuous):
    """The absolute value of `StudentT(nu, 0, sigma)`."""

    parameters = {"nu": positive, "sigma": positive}
    support = nonnegative

    @classmethod
    def dist(cls, nu: Any, sigma: Any = None, lam: Any = None, **kwargs: Any) -> Node:
        return cls.create({"nu": nu, "sigma": scale_from(sigma, lam, "lam")}, **kwargs)

    def logp(self, value: Node, nu: Node, sigma: Node) -> Node:
        return _t_logp(value, value / sigma, nu, sigma) + LOG_2

    def logcdf(self, value: Node, nu: Node, sigma: Node) -> Node:
        log_z = ops.log(value) - ops.log(sigma)
        return special.log_betainc_logit(0.5, 0.5 * nu, 2 * log_z - ops.log(nu))

    def logccdf(self, value: Node, nu: Node, sigma: Node) -> Node:
        return _log_beyond(value / sigma, nu)

    def icdf(self, value: Node, nu: Node, sigma: Node) -> Node:
        logit = logit_beta_quantile(value, constant(0.5), 0.5 * nu)
        return sigma * ops.sqrt(nu) * ops.exp(0.5 * logit)

    def support_point(self, nu: Node, sigma: Node) -> Node:
        return sigma

    def draw(self, noise: Noise, size: Size, nu: Node, sigma: Node) -> Node:
        return sigma * abs(noise.student(nu, size))


def _beta_logit(value: Node, a: Node, b: Node, mu: Node, sigma: Node) -> Node:
    """Map a skew t variable to the log odds of a `Beta(a, b)` one."""
    return 2 * ops.arcsinh((value - mu) / (sigma * ops.sqrt(a + b)))


class SkewStudentT(Continuous):
    """Jones and Faddy's skew t: `a` thins the left tail and `b` the right one."""

    parameters = {"a": positive, "b": positive, "mu": real, "sigma": positive}

    @classmethod
    def dist(
        cls, a: Any, b: Any, *, mu: Any = 0.0, sigma: Any = None, lam: Any = None, **kwargs: Any
    ) -> Node:
        params = {"a": a, "b": b, "mu": mu, "sigma": scale_from(sigma, lam, "lam")}
        return cls.create(params, **kwargs)

    def logp(self, value: Node, a: Node, b: Node, mu: Node, sigma: Node) -> Node:
        x = Chance(logit_p=_beta_logit(value, a, b, mu, sigma))
        log_slope = 1.5 * (x.log_p + x.log_q) + 2 * LOG_2 - 0.5 * ops.log(a + b) - ops.log(sigma)
        return log_beta_density(x, a, b) + log_slope

    def logcdf(self, value: Node, a: Node, b: Node, mu: Node, sigma: Node) -> Node:
        return special.log_betainc_logit(a, b, _beta_logit(value, a, b, mu, sigma))

    def logccdf(self, value: Node, a: Node, b: Node, mu: Node, sigma: Node) -> Node:
        return special.log_betainc_logit(b, a, -_beta_logit(value, a, b, mu, sigma))

    def icdf(self, value: Node, a: Node, b: Node, mu: Node, sigma: Node) -> Node:
        return mu + sigma * ops.sqrt(a + b) * ops.sinh(0.5 * logit_beta_quantile(value, a, b))

    def support_point(self, a: Node, b: Node, mu: Node, sigma: Node) -> Node:
        return mu

    def draw(self, noise: Noise, size: Size, a: Node, b: Node, mu: Node, sigma: Node) -> Node:
        logit = noise.log_gamma(a, size) - noise.log_gamma(b, size)
        return mu + sigma * ops.sqrt(a + b) * ops.sinh(0.5 * logit)


def _cauchy_logcdf(z: Node) -> Node:
    return symmetric_logcdf(z, lambda distance: ops.log(ops.arctan2(1.0, distance) / math.pi))


class Cauchy(Continuous):
    """The Cauchy distribution with median `alpha` and scale `beta`."""

    parameters = {"alpha": real, "beta": positive}
    location_scale = ("alpha", "beta")

    @classmethod
    def dist(cls, alpha: Any, beta: Any, **kwargs: Any) -> Node:
        return cls.create({"alpha": alpha, "beta": beta}, **kwargs)

    def logp(self, value: Node, alpha: Node, beta: Node) -> Node:
        return -_log1p_square(value, (value - alpha) / beta) - ops.log(beta) - math.log(math.pi)

    def logcdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return _cauchy_logcdf((value - alpha) / beta)

    def logccdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return _cauchy_logcdf((alpha - value) / beta)

    def icdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        cosine = ops.sin(math.pi * ops.minimum(value, 1 - value))
        return alpha + beta * ops.sin(math.pi * (value - 0.5)) / cosine

    def support_point(self, alpha: Node, beta: Node) -> Node:
        return alpha

    def draw(self, noise: Noise, size: Size, alpha: Node, beta: Node) -> Node:
        return alpha + beta * noise.cauchy(size)


class HalfCauchy(Continuous):
    """The absolute value of `Cauchy(0, beta)`."""

    parameters = {"beta": positive}
    support = nonnegative

    @classmethod
    def dist(cls, beta: Any, **kwargs: Any) -> Node:
        return cls.create({"beta": beta}, **kwargs)

    def logp(self, value: Node, beta: Node) -> Node:
        return -_log1p_square(value, value / beta) - ops.log(beta) + math.log(2 / math.pi)

    def logcdf(self, value: Node, beta: Node) -> Node:
        return ops.log(ops.arctan2(value, beta) * (2 / math.pi))

    def logccdf(self, value: Node, beta: Node) -> Node:
        return ops.log(ops.arctan2(beta, value) * (2 / math.pi))

    def icdf(self, value: Node, beta: Node) -> Node:
        return beta * ops.sin(0.5 * math.pi * value) / ops.sin(0.5 * math.pi * (1 - value))

    def support_point(self, beta: Node) -> Node:
        return beta

    def draw(self, noise: Noise, size: Size, beta: Node) -> Node:
        return beta * abs(noise.cauchy(size))
