"""The normal distribution within bounds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.distributions.arguments import scale_from
from ppl.distributions.base import Continuous, Size
from ppl.distributions.continuous.normal import normal_logp
from ppl.distributions.domains import Domain, Range, extended_real, positive, real
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.bounds import bounds_from, is_always, point_between
from ppl.distributions.numerics.tails import (
    log_normal_mass,
    normal_logcdf,
    normal_quantile_of_log,
)
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.ops import special

_PLAUSIBLE = 2


def _log_mass(mu: Node, sigma: Node, lower: Node, upper: Node) -> Node:
    if is_always(upper, np.inf):
        return normal_logcdf((mu - lower) / sigma)
    if is_always(lower, -np.inf):
        return normal_logcdf((upper - mu) / sigma)
    return log_normal_mass((lower - mu) / sigma, (upper - mu) / sigma, (upper - lower) / sigma)


class TruncatedNormal(Continuous):
    """`Normal(mu, sigma)`, given that it lies between `lower` and `upper`."""

    parameters = {"mu": real, "sigma": positive, "lower": extended_real, "upper": extended_real}

    @classmethod
    def dist(
        cls,
        mu: Any = 0.0,
        sigma: Any = None,
        *,
        tau: Any = None,
        lower: Any = None,
        upper: Any = None,
        **kwargs: Any,
    ) -> Node:
        params = {"mu": mu, "sigma": scale_from(sigma, tau), **bounds_from(lower, upper)}
        return cls.create(params, **kwargs)

    def conditions(self, lower: Node, upper: Node, **_: Node) -> Mapping[str, Node]:
        return {"lower < upper": lower < upper}

    def support_given(self, lower: Node, upper: Node, **_: Node) -> Domain:
        return Range(lower, upper)

    def logp(self, value: Node, mu: Node, sigma: Node, lower: Node, upper: Node) -> Node:
        return normal_logp((value - mu) / sigma, sigma) - _log_mass(mu, sigma, lower, upper)

    def logcdf(self, value: Node, mu: Node, sigma: Node, lower: Node, upper: Node) -> Node:
        return _log_mass(mu, sigma, lower, value) - _log_mass(mu, sigma, lower, upper)

    def logccdf(self, value: Node, mu: Node, sigma: Node, lower: Node, upper: Node) -> Node:
        return _log_mass(mu, sigma, value, upper) - _log_mass(mu, sigma, lower, upper)

    def icdf(self, value: Node, mu: Node, sigma: Node, lower: Node, upper: Node) -> Node:
        a, b = (lower - mu) / sigma, (upper - mu) / sigma
        log_q, log_rest = ops.log(value), ops.log1p(-value)
        below = ops.logaddexp(log_rest + normal_logcdf(a), log_q + normal_logcdf(b))
        above = ops.logaddexp(log_rest + normal_logcdf(-a), log_q + normal_logcdf(-b))
        z = ops.where(below < above, 1.0, -1.0) * normal_quantile_of_log(ops.minimum(below, above))
        return ops.minimum(ops.maximum(mu + sigma * z, lower), upper)

    def support_point(self, mu: Node, sigma: Node, lower: Node, upper: Node) -> Node:
        """PyMC's point knows nothing of `mu` and `sigma`, so it is kept only if it is plausible."""
        usual, inset = point_between(lower, upper, mu), ops.minimum(sigma, 0.5 * (upper - lower))
        nearest = ops.minimum(ops.maximum(mu, lower + inset), upper - inset)
        return ops.where(abs(usual - nearest) <= _PLAUSIBLE * sigma, usual, nearest)

    def draw(
        self, noise: Noise, size: Size, mu: Node, sigma: Node, lower: Node, upper: Node
    ) -> Node:
        # Invert the CDF in whichever tail the interval lies, where its log keeps its digits.
        scale = ops.where(lower - mu > mu - upper, -sigma, sigma)
        first, second = (lower - mu) / scale, (upper - mu) / scale
        level, log_inner = noise.uniform(size), special.log_ndtr(ops.maximum(first, second))
        share = ops.exp(special.log_ndtr(ops.minimum(first, second)) - log_inner)
        log_p = log_inner + ops.log1p(level * (share - 1))
        return ops.minimum(ops.maximum(mu + scale * normal_quantile_of_log(log_p), lower), upper)
