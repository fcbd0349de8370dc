"""The difference of two counts."""

from __future__ import annotations

import math
from typing import Any

from ppl.distributions.base import Discrete, Size
from ppl.distributions.domains import nonnegative
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.poisson_gamma import log_poisson_gamma_tail
from ppl.distributions.numerics.saddlepoint import Peak
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.ops import special

_LARGE = 1e4


def _by_sign(value: Node, mu1: Node, mu2: Node) -> tuple[Node, Node]:
    """Return the mean of the count that is ahead, and that of the other."""
    return ops.where(value < 0, mu2, mu1), ops.where(value < 0, mu1, mu2)


def _saddle(lead: Node, product: Node) -> tuple[Node, Node]:
    """Return the sum and the lesser of the likeliest two counts that differ by `lead`."""
    total = ops.sqrt(lead * lead + 4 * product)
    return total, 2 * product / (total + lead)


def _peak(lead: Node, ahead: Node, behind: Node) -> Peak:
    """Debye's expansion, for large counts near their means, where the textbook form cancels."""
    total, lesser = _saddle(lead, ahead * behind)
    excess = (lead - (ahead - behind)) / (ahead + lesser)
    inverse = 1 / total
    t2 = (lead * inverse) * (lead * inverse)
    series = inverse * ((3 - 5 * t2) * (1 / 24) + inverse * (1 - t2) * (1 - 5 * t2) * (1 / 16))
    exponent = lead * (excess - ops.log1p(excess)) - ahead * excess * excess
    logp = exponent - 0.5 * ops.log(2 * math.pi * total) + series
    return Peak((total > _LARGE) & (abs(excess) < 0.5), logp)


def _log_tail(value: Node, mu1: Node, mu2: Node, *, upper: bool) -> Node:
    """A count of mean x reaches n if the time of its n-th event, a gamma variable, is within x."""
    ahead, behind = _by_sign(value, mu1, mu2)
    lead = ops.as_float(ops.where(value < 0, -value, value + 1))
    peak = _saddle(lead, mu1 * mu2)[1]
    return log_poisson_gamma_tail(ahead, behind, lead, 1.0, peak, upper=(value >= 0) ^ upper)


class Skellam(Discrete):
    """A Poisson count with mean `mu1`, less an independent one with mean `mu2`."""

    parameters = {"mu1": nonnegative, "mu2": nonnegative}

    @classmethod
    def dist(cls, mu1: Any, mu2: Any, **kwargs: Any) -> Node:
        return cls.create({"mu1": mu1, "mu2": mu2}, **kwargs)

    def logp(self, value: Node, mu1: Node, mu2: Node) -> Node:
        lead, (ahead, behind) = ops.as_float(abs(value)), _by_sign(value, mu1, mu2)
        first = ops.xlogy(lead, ahead) - special.gammaln(lead + 1) - (mu1 + mu2)
        return _peak(lead, ahead, behind).over(first + special.log_hyp0f1(mu1 * mu2, lead))

    def logcdf(self, value: Node, mu1: Node, mu2: Node) -> Node:
        return _log_tail(value, mu1, mu2, upper=False)

    def logccdf(self, value: Node, mu1: Node, mu2: Node) -> Node:
        return _log_tail(value, mu1, mu2, upper=True)

    def support_point(self, mu1: Node, mu2: Node) -> Node:
        return ops.rint(mu1 - mu2)

    def draw(self, noise: Noise, size: Size, mu1: Node, mu2: Node) -> Node:
        return noise.poisson(mu1, size) - noise.poisson(mu2, size)
