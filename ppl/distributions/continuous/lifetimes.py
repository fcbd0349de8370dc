"""Lifetimes whose hazard rises and falls again, or changes exponentially."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions.base import Continuous, Distribution, Size
from ppl.distributions.domains import nonnegative, positive, real
from ppl.distributions.leaves import distribution_of, is_random, known_value
from ppl.distributions.noise import SMALLEST, Noise
from ppl.distributions.numerics.chance import Chance
from ppl.distributions.numerics.powers import scaled_expm1, scaled_log1p
from ppl.distributions.numerics.tails import LOG_2, log_event
from ppl.distributions.regions import Region
from ppl_core import ops
from ppl_core.graph.node import Node


class LogLogistic(Continuous):
    """A lifetime with median `alpha`, which exceeds x with odds `(alpha / x)**beta`."""

    parameters = {"alpha": positive, "beta": positive}
    support = nonnegative

    @classmethod
    def dist(cls, alpha: Any, beta: Any, **kwargs: Any) -> Node:
        return cls.create({"alpha": alpha, "beta": beta}, **kwargs)

    def logp(self, value: Node, alpha: Node, beta: Node) -> Node:
        rise = ops.mul0(beta - 1, ops.log(value) - ops.log(alpha))
        logp = ops.log(beta) - ops.log(alpha) + rise + 2 * self.logccdf(value, alpha, beta)
        return ops.where(value < np.inf, logp, -np.inf)

    def logcdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return -ops.softplus(-(beta * (ops.log(value) - ops.log(alpha))))

    def logccdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return -ops.softplus(beta * (ops.log(value) - ops.log(alpha)))

    def icdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return alpha * ops.exp(Chance(value).logit / beta)

    def support_point(self, alpha: Node, beta: Node) -> Node:
        return alpha

    def draw(self, noise: Noise, size: Size, alpha: Node, beta: Node) -> Node:
        return ops.maximum(alpha * ops.exp(noise.logistic(size) / beta), SMALLEST)


def _is_never_negative(x: Node) -> bool:
    if x.is_data:
        return bool((np.asarray(known_value(x)) >= 0).all())
    if is_random(x):
        return Region.between(0, None).covers(distribution_of(x).region() or Region())
    if x.op.picks:
        return _is_never_negative(x.inputs[0])
    if x.op in (ops.add, ops.multiply, ops.divide):
        return all(map(_is_never_negative, x.inputs))
    return x.op in (ops.exp, ops.sigmoid, ops.softplus, ops.absolute, ops.sqrt)


def _time_of(hazard: Node, alpha: Node, beta: Node) -> Node:
    """When the cumulative hazard reaches a level."""
    plain = hazard / alpha
    return ops.where(ops.mul0(beta, plain) <= -1, np.inf, scaled_log1p(plain, beta))


class Gompertz(Distribution):
    """A lifetime whose hazard at the time x is `alpha * exp(beta * x)`.

    With a negative `beta`, it is infinite with probability `exp(alpha / beta)`.
    """

    parameters = {"alpha": positive, "beta": real}
    support = nonnegative

    @classmethod
    def dist(cls, alpha: Any, beta: Any, **kwargs: Any) -> Node:
        return cls.create({"alpha": alpha, "beta": beta}, **kwargs)

    @property
    def has_point_mass(self) -> bool:
        return not _is_never_negative(self.params["beta"])

    def is_point_mass(self, value: Node, alpha: Node, beta: Node) -> Node:
        return ops.equal(value, np.inf)

    def logp(self, value: Node, alpha: Node, beta: Node) -> Node:
        log_hazard = ops.where(value < np.inf, ops.log(alpha) + beta * value, 0.0)
        return log_hazard + self.logccdf(value, alpha, beta)

    def logcdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return log_event(ops.log(alpha) + ops.log(scaled_expm1(value, beta)))

    def logccdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return -(alpha * scaled_expm1(value, beta))

    def icdf(self, value: Node, alpha: Node, beta: Node) -> Node:
        return _time_of(-ops.log1p(-value), alpha, beta)

    def support_point(self, alpha: Node, beta: Node) -> Node:
        return _time_of(LOG_2 * alpha / ops.maximum(alpha, -beta), alpha, beta)

    def draw(self, noise: Noise, size: Size, alpha: Node, beta: Node) -> Node:
        return _time_of(noise.exponential(size), alpha, beta)
