"""Counts with no upper limit."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions.arguments import one_form
from ppl.distributions.base import Discrete, Size
from ppl.distributions.domains import Range, natural, nonnegative, open_unit_interval, positive
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.bounds import is_always
from ppl.distributions.numerics.chance import Chance
from ppl.distributions.numerics.saddlepoint import binomial_peak, log_poisson, may_be_large
from ppl.distributions.numerics.tails import log_any_success, log_event, log_gamma_tail
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.ops import special
from ppl_core.ops.axes import LABEL

_possible = Range(0, 1, closed="upper")


class Poisson(Discrete):
    """The number of independent events, `mu` on average."""

    parameters = {"mu": nonnegative}
    support = natural

    @classmethod
    def dist(cls, mu: Any, **kwargs: Any) -> Node:
        return cls.create({"mu": mu}, **kwargs)

    def logp(self, value: Node, mu: Node) -> Node:
        return log_poisson(value, mu)

    def logcdf(self, value: Node, mu: Node) -> Node:
        if is_always(value, 0):
            return -mu
        return log_gamma_tail(value + 1.0, mu, ops.log(mu), upper=True)

    def logccdf(self, value: Node, mu: Node) -> Node:
        if is_always(
            value, 0
        ):  # as in zero-truncated models, which should not pay for the general form
            return log_event(ops.log(mu))
        return log_gamma_tail(value + 1.0, mu, ops.log(mu), upper=False)

    def support_point(self, mu: Node) -> Node:
        return ops.floor(mu)

    def draw(self, noise: Noise, size: Size, mu: Node) -> Node:
        return noise.poisson(mu, size)

    def draw_positive(self, noise: Noise, size: Size, mu: Node) -> Node:
        """Draw given that it is not 0: the time of the first event, and then the later ones."""
        spent = -ops.log1p(noise.uniform(size) * ops.expm1(-mu))
        return 1 + noise.poisson(ops.maximum(mu - spent, 0.0), size)


def _has_log_link(mean: Node) -> bool:
    """Whether `mean` has an exponential factor, whose log is cheaper and cannot overflow."""
    pending, seen = [mean], set()
    while pending:
        x = pending.pop()
        if x.op is ops.exp:
            return True
        if x not in seen:
            seen.add(x)
            if x.op is ops.multiply:
                pending += x.inputs
            elif x.op in (LABEL, ops.divide):
                pending.append(x.inputs[0])
    return False


class NegativeBinomial(Discrete):
    """A count with mean `mu` and variance `mu + mu**2 / alpha`.

    Or the failures before the `n`-th success, when each trial succeeds with probability `p`.
    """

    parameters = {"mu": nonnegative, "alpha": positive}
    support = natural

    @classmethod
    def dist(
        cls, mu: Any = None, alpha: Any = None, p: Any = None, n: Any = None, **kwargs: Any
    ) -> Node:
        if one_form("alpha", "n", alpha=alpha, n=n) == "n":
            alpha = positive.checked("n", n)
        if one_form("mu", "p", mu=mu, p=p) == "p":
            logit = Chance(_possible.checked("p", p)).logit
            mu = positive.checked("alpha", alpha) * ops.exp(-logit)
        return cls.create({"mu": mu, "alpha": alpha}, **kwargs)

    def logp(self, value: Node, mu: Node, alpha: Node) -> Node:
        log_ratio = ops.log(mu) - ops.log(alpha)
        if may_be_large(value):
            success = Chance(logit_p=-log_ratio)
            log_ways = -special.betaln(alpha, value + 1.0) - ops.log(alpha + value)
            peak = binomial_peak(alpha, ops.as_float(value), success)
            textbook = log_ways + success.log_sequence(alpha, value)
            return peak.plus(-ops.log1p(value / alpha)).over(textbook)
        log_ways = special.log_rising(alpha, value) - special.gammaln(value + 1.0)
        log_total = ops.softplus(log_ratio) if _has_log_link(mu) else ops.log1p(mu / alpha)
        return log_ways + ops.mul0(value, log_ratio) - (alpha + value) * log_total

    def logcdf(self, value: Node, mu: Node, alpha: Node) -> Node:
        failure = Chance(logit_p=ops.log(mu) - ops.log(alpha))
        if is_always(value, 0):
            return alpha * failure.log_q
        return special.log_betainc_logit(alpha, value + 1.0, -failure.logit)

    def logccdf(self, value: Node, mu: Node, alpha: Node) -> Node:
        failure = Chance(logit_p=ops.log(mu) - ops.log(alpha))
        if is_always(value, 0):
            return log_any_success(alpha, failure.log_p, failure.log_q)
        return special.log_betainc_logit(value + 1.0, alpha, failure.logit)

    def support_point(self, mu: Node, alpha: Node) -> Node:
        return ops.floor(mu)

    def draw(self, noise: Noise, size: Size, mu: Node, alpha: Node) -> Node:
        return noise.poisson(noise.gamma(alpha, size) / alpha * mu, size)

    def draw_positive(self, noise: Noise, size: Size, mu: Node, alpha: Node) -> Node:
        """As for `Poisson`. Given the time of the first event, the rate is gamma again."""
        whole = ops.log1p(mu / alpha)
        spent = -ops.log1p(noise.uniform(size) * ops.expm1(-alpha * whole)) / alpha
        left = ops.expm1(ops.maximum(whole - spent, 0.0))
        return 1 + noise.poisson(noise.gamma(alpha + 1, size) * left, size)


class Geometric(Discrete):
    """The trials up to and including the first success, each with probability `p`."""

    parameters = {"p": _possible}
    support = Range(1, integer=True)

    @classmethod
    def dist(cls, p: Any, **kwargs: Any) -> Node:
        return cls.create({"p": p}, **kwargs)

    def logp(self, value: Node, p: Node) -> Node:
        return ops.log(p) + ops.mul0(value - 1, ops.log1p(-p))

    def logcdf(self, value: Node, p: Node) -> Node:
        return log_any_success(value, ops.log(p), ops.log1p(-p))

    def logccdf(self, value: Node, p: Node) -> Node:
        return value * ops.log1p(-p)

    def icdf(self, value: Node, p: Node) -> Node:
        trials = ops.log1p(-value) / ops.log1p(-p)
        return ops.where(value > p, _rounded_up(trials), 1.0)

    def support_point(self, p: Node) -> Node:
        return ops.rint(1 / p)

    def draw(self, noise: Noise, size: Size, p: Node) -> Node:
        return 1 + noise.count(noise.exponential(size) / -ops.log1p(-p))


def _rounded_up(x: Node) -> Node:
    """The ceiling of a number that rounding may have pushed just past a whole one."""
    return ops.ceil(x * (1 - 1e-14))


class DiscreteWeibull(Discrete):
    """A count that is at least x with probability `q**(x**beta)`."""

    parameters = {"q": open_unit_interval, "beta": positive}
    support = natural

    @classmethod
    def dist(cls, q: Any, beta: Any, **kwargs: Any) -> Node:
        return cls.create({"q": q, "beta": beta}, **kwargs)

    def logp(self, value: Node, q: Node, beta: Node) -> Node:
        # The share of the hazard up to value + 1 that comes with the last step.
        share = ops.where(value > 0, -ops.expm1(-beta * ops.log1p(1 / value)), 1.0)
        last_step = self.logccdf(value, q, beta) * share
        return ops.log(q) * ops.power(value, beta) + ops.log1mexp(last_step)

    def logcdf(self, value: Node, q: Node, beta: Node) -> Node:
        return log_event(ops.log(-ops.log(q)) + beta * ops.log1p(value))

    def logccdf(self, value: Node, q: Node, beta: Node) -> Node:
        return ops.log(q) * ops.exp(beta * ops.log1p(value))

    def icdf(self, value: Node, q: Node, beta: Node) -> Node:
        lifetime = ops.power(ops.log1p(-value) / ops.log(q), 1 / beta)
        return ops.maximum(_rounded_up(lifetime) - 1, 0.0)

    def support_point(self, q: Node, beta: Node) -> Node:
        return ops.maximum(ops.floor(ops.power(-np.log(2) / ops.log(q), 1 / beta)) - 1, 0.0)

    def draw(self, noise: Noise, size: Size, q: Node, beta: Node) -> Node:
        return noise.count(ops.power(noise.exponential(size) / -ops.log(q), 1 / beta))
