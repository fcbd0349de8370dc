"""Successes in a fixed number of trials."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ppl.distributions.arguments import one_form
from ppl.distributions.base import Discrete, Size
from ppl.distributions.domains import (
    Domain,
    Range,
    binary,
    extended_real,
    natural,
    positive,
    unit_interval,
)
from ppl.distributions.leaves import known_value
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.chance import Chance
from ppl.distributions.numerics.saddlepoint import (
    log_beta_density,
    log_binomial,
    log_choose,
    may_be_large,
)
from ppl_core import ops
from ppl_core.graph.node import INT, Node
from ppl_core.ops import special

MOST_SUMMED_TRIALS = 1_000_000

# Log odds are kept as they were given, since sigmoid(40) is already 1.
_CHANCE = {"p": unit_interval, "logit_p": extended_real}


def _chance_given(p: Any, logit_p: Any) -> dict[str, Any]:
    form = one_form("p", "logit_p", p=p, logit_p=logit_p)
    return {form: p if form == "p" else logit_p}


class Bernoulli(Discrete):
    """1 with probability `p`, or log odds `logit_p`, and otherwise 0."""

    parameters = _CHANCE
    support = binary

    @classmethod
    def dist(cls, p: Any = None, logit_p: Any = None, **kwargs: Any) -> Node:
        return cls.create(_chance_given(p, logit_p), **kwargs)

    def logp(self, value: Node, p: Any = None, logit_p: Any = None) -> Node:
        if logit_p is not None:
            return -ops.softplus((1 - 2 * value) * logit_p)
        return ops.where(value, ops.log(p), ops.log1p(-p))

    def logcdf(self, value: Node, **chance: Node) -> Node:
        return Chance(**chance).log_q

    def logccdf(self, value: Node, **chance: Node) -> Node:
        return Chance(**chance).log_p

    def icdf(self, value: Node, **chance: Node) -> Node:
        return value > Chance(**chance).q

    def support_point(self, **chance: Node) -> Node:
        return Chance(**chance).p >= 0.5

    def draw(self, noise: Noise, size: Size, **chance: Node) -> Node:
        return noise.uniform(size) < Chance(**chance).p


class Binomial(Discrete):
    """The successes in `n` trials, each with probability `p`, or log odds `logit_p`."""

    parameters = {"n": natural, **_CHANCE}

    @classmethod
    def dist(cls, n: Any, p: Any = None, logit_p: Any = None, **kwargs: Any) -> Node:
        return cls.create({"n": n, **_chance_given(p, logit_p)}, **kwargs)

    def support_given(self, n: Node, **_: Node) -> Domain:
        return Range(0, n, integer=True)

    def logp(self, value: Node, n: Node, **chance: Node) -> Node:
        return log_binomial(value, n, Chance(**chance))

    def logcdf(self, value: Node, n: Node, **chance: Node) -> Node:
        return special.log_betainc_logit(n - value, value + 1, -Chance(**chance).logit)

    def logccdf(self, value: Node, n: Node, **chance: Node) -> Node:
        return special.log_betainc_logit(value + 1, n - value, Chance(**chance).logit)

    def support_point(self, n: Node, **chance: Node) -> Node:
        return ops.rint(n * Chance(**chance).p)

    def draw(self, noise: Noise, size: Size, n: Node, **chance: Node) -> Node:
        odds = Chance(**chance)
        return noise.binomial(n, odds.p, odds.q, size)


class _SummedTails(Discrete):
    """A count of at most `n` whose tails have no closed form, and are summed term by term."""

    def logcdf(self, value: Node, **params: Node) -> Node:
        return self._log_sum(ops.less_equal, value, params)

    def logccdf(self, value: Node, **params: Node) -> Node:
        return self._log_sum(ops.greater, value, params)

    def _log_sum(
        self, is_counted: Callable[[Node, Node], Node], value: Node, params: Mapping[str, Node]
    ) -> Node:
        trials = known_value(params["n"])
        if trials is None or (trials > MOST_SUMMED_TRIALS).any():
            raise NotImplementedError(
                f"the CDF of {type(self).__name__} needs `n` to be data, "
                f"and at most {MOST_SUMMED_TRIALS:,}"
            )
        counts = ops.arange(ops.cast(ops.max(params["n"]), INT) + 1 if trials.size else 1)
        per_count = {name: ops.insert_axes(x, x.ndim) for name, x in params.items()}
        counted = is_counted(counts, ops.insert_axes(value, value.ndim))
        counted &= self.support_given(**per_count).contains(counts)
        terms = ops.where(counted, self.logp(counts, **per_count), -np.inf)
        return ops.logsumexp(terms, [terms.ndim - 1])


class BetaBinomial(_SummedTails):
    """The successes in `n` trials that share a probability drawn from `Beta(alpha, beta)`."""

    parameters = {"n": natural, "alpha": positive, "beta": positive}

    @classmethod
    def dist(cls, alpha: Any, beta: Any, n: Any, **kwargs: Any) -> Node:
        return cls.create({"n": n, "alpha": alpha, "beta": beta}, **kwargs)

    def support_given(self, n: Node, **_: Node) -> Domain:
        return Range(0, n, integer=True)

    def logp(self, value: Node, n: Node, alpha: Node, beta: Node) -> Node:
        if not may_be_large(n):
            rising = special.log_rising(alpha, value) + special.log_rising(beta, n - value)
            return log_choose(n, value) + rising - special.log_rising(alpha + beta, n)
        # Bayes' rule holds at any probability, and at the posterior mean nothing cancels.
        wins, losses = alpha + value, beta + (n - value)
        mean = Chance(logit_p=ops.stop_gradient(ops.log(wins) - ops.log(losses)))
        joint = log_binomial(value, n, mean) + log_beta_density(mean, alpha, beta, always=True)
        return joint - log_beta_density(mean, wins, losses, always=True)

    def support_point(self, n: Node, alpha: Node, beta: Node) -> Node:
        return ops.rint(n * alpha / (alpha + beta))

    def draw(self, noise: Noise, size: Size, n: Node, alpha: Node, beta: Node) -> Node:
        p = noise.beta(alpha, beta, size)
        return noise.binomial(n, p, 1 - p, size)


class HyperGeometric(_SummedTails):
    """The marked items among `n` taken without replacement from `N`, of which `k` are marked."""

    parameters = {"N": natural, "k": natural, "n": natural}

    @classmethod
    def dist(cls, N: Any, k: Any, n: Any, **kwargs: Any) -> Node:
        return cls.create({"N": N, "k": k, "n": n}, **kwargs)

    def conditions(self, N: Node, k: Node, n: Node) -> Mapping[str, Node]:
        return {"k <= N": k <= N, "n <= N": n <= N}

    def support_given(self, N: Node, k: Node, n: Node) -> Domain:
        return Range(ops.maximum(n - (N - k), 0), ops.minimum(k, n), integer=True)

    def logp(self, value: Node, N: Node, k: Node, n: Node) -> Node:
        # Two binomial counts given their total: the probability cancels, and n / N keeps digits.
        taken = Chance(ops.stop_gradient(n / ops.maximum(N, 1)))
        joint = log_binomial(value, k, taken) + log_binomial(n - value, N - k, taken)
        return joint - log_binomial(n, N, taken)

    def support_point(self, N: Node, k: Node, n: Node) -> Node:
        return ops.floor((n + 1.0) * (k + 1.0) / (N + 2))

    def random(self, rng: np.random.Generator, size: Size, N: Any, k: Any, n: Any) -> np.ndarray:
        return rng.hypergeometric(k.astype(INT), (N - k).astype(INT), n.astype(INT), size)
