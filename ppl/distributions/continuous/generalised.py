"""The limits of maxima and of excesses, whose shape `xi` decides where they end.

Each is a plain variable t, a standard Gumbel or exponential one, stretched to
`mu + sigma * expm1(xi * t) / xi`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions import transforms
from ppl.distributions.base import Continuous, Size
from ppl.distributions.constraints import region_of
from ppl.distributions.domains import Range, positive, real
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.powers import scaled_expm1, scaled_log1p
from ppl.distributions.numerics.tails import LOG_2, log_event
from ppl.distributions.regions import Region
from ppl.distributions.transforms.base import Interval, Transform
from ppl_core import ops
from ppl_core.graph.node import Node, constant


def _stretched(t: Node, mu: Node, sigma: Node, xi: Node) -> Node:
    return mu + sigma * scaled_expm1(t, xi)


def is_within_end(value: Node, mu: Node, sigma: Node, xi: Node) -> Node:
    """In this form the sampler finds the least `sigma` that the data allow."""
    return ops.less(-1, ops.mul0(xi, (value - mu) / sigma))


def _plain(value: Node, mu: Node, sigma: Node, xi: Node) -> Node:
    """Beyond the end it is infinite, as it may be just inside by rounding."""
    t = scaled_log1p((value - mu) / sigma, xi)
    return ops.where(is_within_end(value, mu, sigma, xi), t, ops.where(xi > 0, -np.inf, np.inf))


def _end(exists: Node, otherwise: float, mu: Node, sigma: Node, xi: Node) -> Node:
    return ops.where(exists, mu - sigma / xi, otherwise)


class _Stretch(Transform):
    """Coordinates that are smooth in `xi`, where those of an interval would jump at 0."""

    name = "stretch"

    def __init__(self, inner: Transform, support: Region) -> None:
        self._inner, self._support = inner, support

    def region(self, *inputs: Any) -> Region:
        return self._support

    def forward(self, value: Node, *inputs: Any) -> Node:
        return self._inner.forward(_plain(value, *inputs[2:]))

    def backward(self, value: Node, *inputs: Any) -> Node:
        return _stretched(self._inner.backward(value), *inputs[2:])

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        sigma, xi = inputs[3:]
        return ops.log(sigma) + xi * self._inner.backward(value) + self._inner.log_jac_det(value)


class Generalised(Continuous):
    parameters = {"mu": real, "sigma": positive, "xi": real}
    _plain_transform: Transform

    def coordinates(self, transform: Transform | None) -> Transform | None:
        support, reach = self.region(), region_of(transform, self)
        if support is None or reach is None or not reach.covers(support):
            return super().coordinates(transform)
        return _Stretch(self._plain_transform, support)


class GenExtreme(Generalised):
    """The distribution of maxima, with CDF `exp(-(1 + xi * (x - mu) / sigma) ** (-1 / xi))`.

    A positive `xi` gives a heavy upper tail. With `scipy=True` it has SciPy's, opposite, sign.
    """

    _plain_transform = Interval(-np.inf, np.inf)

    @classmethod
    def dist(
        cls, mu: Any = 0, sigma: Any = 1, xi: Any = 0, scipy: bool = False, **kwargs: Any
    ) -> Node:
        xi = -real.checked("xi", xi) if scipy else xi
        return cls.create({"mu": mu, "sigma": sigma, "xi": xi}, **kwargs)

    def support_given(self, mu: Node, sigma: Node, xi: Node) -> Range:
        lower, upper = _end(xi > 0, -np.inf, mu, sigma, xi), _end(xi < 0, np.inf, mu, sigma, xi)
        return Range(lower, upper, closed="neither")

    def logp(self, value: Node, mu: Node, sigma: Node, xi: Node) -> Node:
        t = _plain(value, mu, sigma, xi)
        logp = -(1 + xi) * t - ops.exp(-t) - ops.log(sigma)
        return ops.where(is_within_end(value, mu, sigma, xi), logp, -np.inf)

    def logcdf(self, value: Node, mu: Node, sigma: Node, xi: Node) -> Node:
        return -ops.exp(-_plain(value, mu, sigma, xi))

    def logccdf(self, value: Node, mu: Node, sigma: Node, xi: Node) -> Node:
        return log_event(-_plain(value, mu, sigma, xi))

    def icdf(self, value: Node, mu: Node, sigma: Node, xi: Node) -> Node:
        return _stretched(-ops.log(-ops.log(value)), mu, sigma, xi)

    def support_point(self, mu: Node, sigma: Node, xi: Node) -> Node:
        return self.icdf(constant(0.5), mu, sigma, xi)

    def draw(self, noise: Noise, size: Size, mu: Node, sigma: Node, xi: Node) -> Node:
        return self.icdf(noise.uniform(size), mu, sigma, xi)


class GenPareto(Generalised):
    """A value that exceeds x >= `mu` with probability `(1 + xi * (x - mu) / sigma)**(-1 / xi)`."""

    _plain_transform = transforms.log_exp_m1

    @classmethod
    def dist(cls, mu: Any = 0, sigma: Any = 1, xi: Any = 0, **kwargs: Any) -> Node:
        return cls.create({"mu": mu, "sigma": sigma, "xi": xi}, **kwargs)

    def support_given(self, mu: Node, sigma: Node, xi: Node) -> Range:
        return Range(mu, _end(xi < 0, np.inf, mu, sigma, xi), closed="lower")

    def logp(self, value: Node, mu: Node, sigma: Node, xi: Node) -> Node:
        logp = -(1 + xi) * _plain(value, mu, sigma, xi) - ops.log(sigma)
        return ops.where(is_within_end(value, mu, sigma, xi), logp, -np.inf)

    def logcdf(self, value: Node, mu: Node, sigma: Node, xi: Node) -> Node:
        return ops.log1mexp(-_plain(value, mu, sigma, xi))

    def logccdf(self, value: Node, mu: Node, sigma: Node, xi: Node) -> Node:
        return -_plain(value, mu, sigma, xi)

    def icdf(self, value: Node, mu: Node, sigma: Node, xi: Node) -> Node:
        return _stretched(-ops.log1p(-value), mu, sigma, xi)

    def support_point(self, mu: Node, sigma: Node, xi: Node) -> Node:
        return _stretched(constant(LOG_2), mu, sigma, xi)

    def draw(self, noise: Noise, size: Size, mu: Node, sigma: Node, xi: Node) -> Node:
        return _stretched(noise.exponential(size), mu, sigma, xi)
