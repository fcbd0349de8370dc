"""Totals of a random number of amounts, such as a year's claims or a day's rain."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions.base import Distribution, Size
from ppl.distributions.domains import Range, positive
from ppl.distributions.noise import SMALLEST, Noise
from ppl.distributions.numerics.poisson_gamma import log_poisson_gamma_tail
from ppl.distributions.numerics.powers import scaled_expm1
from ppl.distributions.numerics.quantiles import solve_quantile
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.ops import special


def _log_count(mean: Node, phi: Node, p: Node) -> Node:
    """The log of the expected number of amounts."""
    return (2 - p) * ops.log(mean) - ops.log(phi) - ops.log(2 - p)


def _shape(p: Node) -> Node:
    return (2 - p) / (p - 1)


def _scale(mu: Node, phi: Node, p: Node) -> Node:
    return phi * (p - 1) * ops.exp((p - 1) * ops.log(mu))


def _log_tail(value: Node, mu: Node, phi: Node, p: Node, *, upper: bool) -> Node:
    count, peak = (ops.exp(_log_count(mean, phi, p)) for mean in (mu, value))
    x = value / _scale(mu, phi, p)
    return log_poisson_gamma_tail(x, count, 0.0, _shape(p), peak, upper=upper)


class Tweedie(Distribution):
    """A Poisson number of gamma amounts, with mean `mu` and variance `phi * mu**p` in total.

    `p` lies between 1 and 2. With no amounts the total is exactly 0.
    """

    parameters = {"mu": positive, "phi": positive, "p": Range(1, 2, closed="neither")}
    support = Range(0)
    has_point_mass = True

    @classmethod
    def dist(cls, mu: Any, phi: Any, p: Any, **kwargs: Any) -> Node:
        return cls.create({"mu": mu, "phi": phi, "p": p}, **kwargs)

    def default_transform(self) -> None:
        return None

    def is_point_mass(self, value: Node, mu: Node, phi: Node, p: Node) -> Node:
        return ops.equal(value, 0)

    def logp(self, value: Node, mu: Node, phi: Node, p: Node) -> Node:
        # The density at its own mean needs a series, and the deviance does the rest.
        log_value, log_peak = ops.log(value), _log_count(value, phi, p)
        at_mean = special.log_wright(log_peak, _shape(p)) - log_value
        gap = ops.log(mu) - log_value
        deviance = scaled_expm1(gap, 2 - p) - scaled_expm1(gap, 1 - p)
        density = at_mean - ops.exp((2 - p) * log_value) / phi * deviance
        density = ops.where(value < np.inf, density, -np.inf)
        return ops.where(value > 0, density, -ops.exp(_log_count(mu, phi, p)))

    def logcdf(self, value: Node, mu: Node, phi: Node, p: Node) -> Node:
        return _log_tail(value, mu, phi, p, upper=False)

    def logccdf(self, value: Node, mu: Node, phi: Node, p: Node) -> Node:
        return _log_tail(value, mu, phi, p, upper=True)

    def icdf(self, value: Node, mu: Node, phi: Node, p: Node) -> Node:
        log_quantile = solve_quantile(
            value,
            lambda t: self.logcdf(ops.exp(t), mu, phi, p),
            lambda t: self.logp(ops.exp(t), mu, phi, p) + t,
        )
        is_zero = ops.log(value) <= -ops.exp(_log_count(mu, phi, p))
        return ops.exp(ops.where(is_zero, -np.inf, log_quantile))

    def support_point(self, mu: Node, phi: Node, p: Node) -> Node:
        return mu

    def draw(self, noise: Noise, size: Size, mu: Node, phi: Node, p: Node) -> Node:
        count = noise.poisson(ops.exp(_log_count(mu, phi, p)), size)
        total = noise.gamma(ops.maximum(count, 1) * _shape(p), size) * _scale(mu, phi, p)
        return ops.where(count > 0, ops.maximum(total, SMALLEST), 0.0)
