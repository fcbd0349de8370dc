"""Skewed relatives of the normal distribution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ppl.distributions.arguments import one_form, scale_from
from ppl.distributions.base import Continuous, Size
from ppl.distributions.continuous.normal import normal_logp
from ppl.distributions.domains import nonnegative, positive, real
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.tails import (
    LOG_2,
    LOG_SQRT_2PI,
    SQRT_HALF,
    log_scaled_normal_tail,
    logdiffexp,
)
from ppl_core import ops
from ppl_core.graph.node import Node, constant
from ppl_core.ops import special

_QUADRATURE_POINTS = 24


def _per_point(x: Node) -> Node:
    return ops.insert_axes(x, x.ndim)


def _weighted_sum(heights: Node, weights: np.ndarray) -> Node:
    return ops.sum(heights * constant(weights), [heights.ndim - 1])


def _skew_left_tail(distance: Node, alpha: Node) -> Node:
    """log P(Z < -distance) for a standard skew normal Z.

    It is the integral of exp(-distance² (1 + t²) / 2) / (π (1 + t²)) over t from `alpha` up.
    """
    squared, reach = distance * distance, alpha * distance
    central = 0.5 * special.erfc(SQRT_HALF * distance) - 2 * special.owens_t(distance, alpha)

    # In the short tail that difference cancels: Gauss-Laguerre in the exponent's excess.
    points, weights = np.polynomial.laguerre.laggauss(_QUADRATURE_POINTS)
    t = ops.sqrt(_per_point(alpha * alpha) + constant(2 * points) / _per_point(squared))
    integral = _weighted_sum(1 / (t * (1 + t * t)), weights / math.pi)
    short = ops.log(integral / squared) - 0.5 * (squared + reach * reach)

    # Far out in the other both its terms underflow: Gauss-Legendre for Owen's T, scaled up.
    points, weights = np.polynomial.legendre.leggauss(_QUADRATURE_POINTS)
    end = ops.maximum(alpha, -9 / distance)
    t = _per_point(end) * constant(0.5 * (points + 1))
    heights = ops.exp(-0.5 * _per_point(squared) * t * t) / (1 + t * t)
    owen = end * _weighted_sum(heights, weights / (2 * math.pi))
    far = ops.log(0.5 * special.erfcx(SQRT_HALF * distance) - owen) - 0.5 * squared

    return ops.where(reach > 3, short, ops.where(distance > 30, far, ops.log(central)))


class SkewNormal(Continuous):
    """A normal density times `2 * Phi(alpha * z)`: `alpha` above 0 skews it to the right."""

    parameters = {"mu": real, "sigma": positive, "alpha": real}

    @classmethod
    def dist(
        cls, alpha: Any = 1.0, mu: Any = 0.0, sigma: Any = None, tau: Any = None, **kwargs: Any
    ) -> Node:
        return cls.create({"mu": mu, "sigma": scale_from(sigma, tau), "alpha": alpha}, **kwargs)

    def logp(self, value: Node, mu: Node, sigma: Node, alpha: Node) -> Node:
        z = (value - mu) / sigma
        return normal_logp(z, sigma) + special.log_ndtr(alpha * z) + LOG_2

    def logcdf(self, value: Node, mu: Node, sigma: Node, alpha: Node) -> Node:
        z = (value - mu) / sigma
        side = ops.where(z < 0, 1.0, -1.0)
        tail = _skew_left_tail(-side * z, side * alpha)
        return ops.where(z < 0, tail, ops.log1mexp(tail))

    def logccdf(self, value: Node, mu: Node, sigma: Node, alpha: Node) -> Node:
        return self.logcdf(-value, -mu, sigma, -alpha)

    def support_point(self, mu: Node, sigma: Node, alpha: Node) -> Node:
        return mu + sigma * math.sqrt(2 / math.pi) * alpha / ops.sqrt(1 + alpha * alpha)

    def draw(self, noise: Noise, size: Size, mu: Node, sigma: Node, alpha: Node) -> Node:
        scale = ops.maximum(abs(alpha), 1.0)  # The square of a huge `alpha` would overflow.
        along, across = alpha / scale, 1 / scale
        mixed = along * abs(noise.normal(size)) + across * noise.normal(size)
        return mu + sigma / ops.sqrt(along * along + across * across) * mixed


def _log_overshoot(z: Node, rate: Node) -> Node:
    """log P(Z < z < Z + E), for a standard normal Z and an exponential E."""
    gap = rate - z
    return ops.where(
        gap > 0,
        log_scaled_normal_tail(gap) - 0.5 * z * z,
        special.log_ndtr(-gap) + rate * (0.5 * rate - z),
    )


class ExGaussian(Continuous):
    """The sum of `Normal(mu, sigma)` and an exponential with mean `nu`."""

    parameters = {"mu": real, "sigma": positive, "nu": positive}

    @classmethod
    def dist(cls, mu: Any = 0.0, sigma: Any = 1.0, *, nu: Any, **kwargs: Any) -> Node:
        return cls.create({"mu": mu, "sigma": sigma, "nu": nu}, **kwargs)

    def logp(self, value: Node, mu: Node, sigma: Node, nu: Node) -> Node:
        return _log_overshoot((value - mu) / sigma, sigma / nu) - ops.log(nu)

    def logcdf(self, value: Node, mu: Node, sigma: Node, nu: Node) -> Node:
        z, rate = (value - mu) / sigma, sigma / nu
        scaled = logdiffexp(log_scaled_normal_tail(-z), log_scaled_normal_tail(rate - z))
        plain = logdiffexp(special.log_ndtr(z), _log_overshoot(z, rate))
        return ops.where(z < 0, scaled - 0.5 * z * z, plain)

    def logccdf(self, value: Node, mu: Node, sigma: Node, nu: Node) -> Node:
        z = (value - mu) / sigma
        return ops.logaddexp(special.log_ndtr(-z), _log_overshoot(z, sigma / nu))

    def support_point(self, mu: Node, sigma: Node, nu: Node) -> Node:
        return mu + nu

    def draw(self, noise: Noise, size: Size, mu: Node, sigma: Node, nu: Node) -> Node:
        return mu + sigma * noise.normal(size) + nu * noise.exponential(size)


def _passage_scores(time: Node, mu: Node, lam: Node) -> tuple[Node, Node]:
    """How far a Brownian motion, and its mirror image, are past the barrier, as z scores."""
    root = ops.sqrt(lam / time) / mu
    return root * (time - mu), root * (time + mu)


class Wald(Continuous):
    """The inverse Gaussian with mean `mu` and shape `lam = mu * phi`, shifted right by `alpha`."""

    parameters = {"mu": positive, "lam": positive, "alpha": nonnegative}
    support = positive

    @classmethod
    def dist(
        cls, mu: Any = None, lam: Any = None, phi: Any = None, alpha: Any = 0.0, **kwargs: Any
    ) -> Node:
        form = one_form("mu", "mu and lam", "mu and phi", "lam and phi", mu=mu, lam=lam, phi=phi)
        if form == "mu":
            lam = 1.0
        elif form == "mu and phi":
            lam = positive.checked("mu", mu) * positive.checked("phi", phi)
        elif form == "lam and phi":
            mu = positive.checked("lam", lam) / positive.checked("phi", phi)
        return cls.create({"mu": mu, "lam": lam, "alpha": alpha}, **kwargs)

    def logp(self, value: Node, mu: Node, lam: Node, alpha: Node) -> Node:
        time = value - alpha
        excess = time / mu - 1
        exponent = -0.5 * lam * (excess * excess / time)
        logp = exponent + 0.5 * ops.log(lam) - 1.5 * ops.log(time) - LOG_SQRT_2PI
        return ops.where(time > 0, logp, -np.inf)

    def logcdf(self, value: Node, mu: Node, lam: Node, alpha: Node) -> Node:
        direct, mirrored = _passage_scores(value - alpha, mu, lam)
        returned = log_scaled_normal_tail(mirrored) - 0.5 * direct * direct
        return ops.where(value > alpha, ops.logaddexp(special.log_ndtr(direct), returned), -np.inf)

    def logccdf(self, value: Node, mu: Node, lam: Node, alpha: Node) -> Node:
        direct, mirrored = _passage_scores(value - alpha, mu, lam)
        scaled = logdiffexp(log_scaled_normal_tail(direct), log_scaled_normal_tail(mirrored))
        early = ops.log1mexp(self.logcdf(value, mu, lam, alpha))
        return ops.where((value > alpha) & (direct > 0), scaled - 0.5 * direct * direct, early)

    def support_point(self, mu: Node, lam: Node, alpha: Node) -> Node:
        return mu + alpha

    def draw(self, noise: Noise, size: Size, mu: Node, lam: Node, alpha: Node) -> Node:
        """Michael, Schucany and Haas's two roots, in a form that a small lam / mu cannot cancel."""
        spread = 0.5 * mu / lam * noise.normal(size) ** 2
        ratio = 1 + spread + ops.sqrt(spread) * ops.sqrt(spread + 2)
        return alpha + ops.where(noise.uniform(size) * (1 + ratio) < 1, mu * ratio, mu / ratio)
