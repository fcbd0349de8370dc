"""Densities of the gamma and beta kind, for counts and shapes of any size.

Their textbook forms are sums of terms near k log k. Around the mode those cancel, so that at
k = 1e10 only five decimals are left. There, and only for large k, Stirling's series does the
cancelling on paper. It is costlier and does not split into sums over data, so it enters the graph
only where the data cannot rule it out.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ppl.distributions.leaves import is_known, known_value
from ppl.distributions.numerics.chance import Chance
from ppl_core import ops
from ppl_core.graph.extents import current_shape
from ppl_core.graph.node import Node
from ppl_core.ops import special

LARGE = 1e6
"""Up to here the textbook forms are good to about 1e-9."""
FEW_VALUES = 8


class Peak(NamedTuple):
    """A log density that is accurate where it `applies`."""

    applies: Node
    logp: Node

    def over(self, textbook: Node) -> Node:
        return ops.where(self.applies, self.logp, textbook)

    def plus(self, term: Node) -> Peak:
        return Peak(self.applies, self.logp + term)


def may_be_large(*counts: Node) -> bool:
    """Whether some case may have all of `counts` large, as far as data can tell."""
    return all(not is_known(count) or known_value(ops.any(count > LARGE)) for count in counts)


def _may_be_sharp(value: Node, *shapes: Node) -> bool:
    """Whether to allow for large shape parameters.

    Unknown ones always could be. They get the costlier form where that is cheap, and where the
    data are so alike that it will be needed.
    """
    if not may_be_large(*shapes):
        return False
    if all(is_known(shape) for shape in shapes):
        return True
    lengths = current_shape(value)
    if None in lengths or math.prod(n or 0 for n in lengths) <= FEW_VALUES:
        return True
    highest = ops.max(value)
    return bool(known_value(highest - ops.min(value) < 10 / math.sqrt(LARGE) * highest))


def _stirling(k: Node) -> Node:
    """log(k**k * exp(-k) / k!), for large k."""
    return -0.5 * ops.log(2 * math.pi * k) - (1 / 12) / k


def _poisson_peak(k: Node, mean: Node) -> Peak:
    excess = (mean - k) / k
    applies = (k > LARGE) & (abs(excess) < 0.5)
    return Peak(applies, k * (ops.log1p(excess) - excess) + _stirling(k))


def binomial_peak(successes: Node, failures: Node, chance: Chance) -> Peak:
    """Two Poisson counts, given their total, are binomial."""
    total = successes + failures
    first = _poisson_peak(successes, total * chance.p)
    second = _poisson_peak(failures, total * chance.q)
    return Peak(first.applies & second.applies, first.logp + second.logp - _stirling(total))


def log_choose(n: Node, k: Node) -> Node:
    fewer = ops.minimum(k, n - k)
    return special.log_rising(n - fewer + 1, fewer) - special.gammaln(fewer + 1)


def log_poisson(k: Node, mean: Node) -> Node:
    textbook = ops.xlogy(k, mean) - mean - special.gammaln(k + 1.0)
    return _poisson_peak(k, mean).over(textbook) if may_be_large(k) else textbook


def log_binomial(k: Node, n: Node, chance: Chance) -> Node:
    textbook = log_choose(n, k) + chance.log_sequence(k, n - k)
    if may_be_large(n, k, n - k):
        return binomial_peak(k, n - k, chance).over(textbook)
    if chance.is_from_logit and not is_known(chance.logit):
        # One softplus and a linear term. Counting the rarer outcome keeps the two from cancelling.
        logit = ops.where(k <= n - k, 1.0, -1.0) * chance.logit
        return log_choose(n, k) + ops.mul0(ops.minimum(k, n - k), logit) - n * ops.softplus(logit)
    return textbook


def log_gamma_density(x: Node, alpha: Node, rate: Node) -> Node:
    textbook = alpha * ops.log(rate) - special.gammaln(alpha) + ops.xlogy(alpha - 1, x) - rate * x
    if not _may_be_sharp(x, alpha):
        return textbook
    return _poisson_peak(alpha, rate * x).plus(ops.log(alpha) - ops.log(x)).over(textbook)


def log_beta_density(x: Chance, alpha: Node, beta: Node, *, always: bool = False) -> Node:
    """`always` allows for large shapes whatever the data."""
    textbook = x.log_sequence(alpha - 1, beta - 1) - special.betaln(alpha, beta)
    if not (always or _may_be_sharp(x.p, alpha, beta)):
        return textbook
    to_density = -ops.log(1 / alpha + 1 / beta) - x.log_p - x.log_q
    return binomial_peak(alpha, beta, x).plus(to_density).over(textbook)
