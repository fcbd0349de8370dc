"""Distributions of counts that share a total."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.context import context_of
from ppl.distributions.base import Discrete, Size
from ppl.distributions.discrete import OrderedLogistic
from ppl.distributions.domains import (
    Domain,
    Range,
    all_of,
    all_within,
    component,
    natural,
    positive_vector,
    rounded_weights,
    simplex,
)
from ppl.distributions.leaves import distribution_of
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.axes import sum_last
from ppl_core import ops, tensor
from ppl_core.graph.node import Node, constant
from ppl_core.ops import special

_counts = Range(0, ndim=1, integer=True)


def _log_arrangements(counts: Node, n: Node) -> Node:
    return special.gammaln(n + 1) - sum_last(special.gammaln(counts + 1))


def _apportion(n: Node, p: Node) -> Node:
    """Round the expected counts. The largest takes up the difference, if it can."""
    mean = n[..., None] * p
    rounded = ops.rint(mean)
    is_peak = ops.equal(mean, ops.max(mean, [mean.ndim - 1])[..., None])
    is_first_peak = is_peak & ops.equal(tensor.cumsum(is_peak, axis=-1), 1)
    counts = rounded + ops.where(is_first_peak, (n - sum_last(rounded))[..., None], 0)
    totals = ops.rint(tensor.cumsum(mean, axis=-1))
    spread = ops.concatenate([totals[..., :1], totals[..., 1:] - totals[..., :-1]], mean.ndim - 1)
    return ops.where(all_within(ops.less_equal(0, counts), 1)[..., None], counts, spread)


class Counts(Discrete):
    """A family of `n` counts in cells with weights. Cells that are joined add their weights."""

    weights: Callable[..., Node]
    """`(**parameters)` to the weight of each cell."""

    @staticmethod
    def log_weight(count: Node, weight: Node) -> Node:
        """Return what a cell adds to the log probability of one sequence of outcomes."""
        return ops.xlogy(count, weight)

    @staticmethod
    def share_out(noise: Noise, size: Size, n: Node, weights: Node) -> Node:
        return noise.multinomial(n, weights, size)

    def draw(self, noise: Noise, size: Size, **params: Node) -> Node:
        return self.share_out(noise, size, params["n"], self.weights(**params))

    def marginal_logp(self, value: Node, missing: np.ndarray) -> Node:
        """Return the log probability of the counts that are not `missing`, where `value` is 0."""
        rest = self.params["n"] - sum_last(value)
        joined = sum_last(ops.where(constant(missing), self.weights(**self.params), 0.0))
        joined = ops.where(constant(missing.any(-1)), joined, 1.0)
        own = self.log_weight(rest, joined) - special.gammaln(rest + 1)
        return self.logp(value, **self.params) + own

    def support_given(self, n: Node, **others: Node) -> Domain:
        def test(x: Node) -> Node:
            return all_of([_counts.contains(x), ops.equal(sum_last(x), n)])

        return Domain("counts that sum to `n`", test, ndim=1, integer=True)


class Multinomial(Counts):
    """How often each outcome occurs in `n` trials, with the probabilities `p`."""

    parameters = {"n": natural, "p": simplex}

    @classmethod
    def dist(cls, n: Any, p: Any, **kwargs: Any) -> Node:
        p = rounded_weights("p", p)
        return cls.create({"n": n, "p": p}, event_shape=p.shape[-1:], **kwargs)

    def weights(self, n: Node, p: Node) -> Node:
        return p

    def logp(self, value: Node, n: Node, p: Node) -> Node:
        return sum_last(ops.xlogy(value, p)) + _log_arrangements(value, n)

    def support_point(self, n: Node, p: Node) -> Node:
        return _apportion(n, p)


class DirichletMultinomial(Counts):
    """Multinomial counts whose probabilities are Dirichlet with the concentrations `a`."""

    parameters = {"n": natural, "a": positive_vector}

    @classmethod
    def dist(cls, n: Any, a: Any, **kwargs: Any) -> Node:
        a = positive_vector.checked("a", a)
        return cls.create({"n": n, "a": a}, event_shape=a.shape[-1:], **kwargs)

    def weights(self, n: Node, a: Node) -> Node:
        return a

    @staticmethod
    def log_weight(count: Node, weight: Node) -> Node:
        return special.log_rising(weight, count)

    @staticmethod
    def share_out(noise: Noise, size: Size, n: Node, weights: Node) -> Node:
        return noise.multinomial(n, noise.dirichlet(weights, size), size)

    def logp(self, value: Node, n: Node, a: Node) -> Node:
        rises = sum_last(special.log_rising(a, value)) - special.log_rising(sum_last(a), n)
        return rises + _log_arrangements(value, n)

    def support_point(self, n: Node, a: Node) -> Node:
        return _apportion(n, a / sum_last(a)[..., None])


def _log_probabilities(outcome: Node) -> Node:
    member: Any = distribution_of(outcome)
    return member.log_probabilities(**member.params)


class OrderedMultinomial(Counts):
    """Counts of `n` ordered-logistic outcomes. `compute_p` records `{name}_probs`."""

    parameters = {"n": natural, "outcome": component}

    @classmethod
    def define(cls, name: str, *args: Any, compute_p: bool = True, **kwargs: Any) -> Any:
        rv = super().define(name, *args, **kwargs)
        if compute_p:
            latent = {key: kwargs[key] for key in ("eta", "cutpoints") if key in kwargs}
            p, dims = OrderedLogistic.compute_p(*args[:2], **latent), kwargs.get("dims")
            if dims is not None and not isinstance(dims, str):
                dims = tuple(dims)[-p.ndim :]
            context_of(kwargs).add_deterministic(f"{name}_probs", p, dims=dims)
        return rv

    @classmethod
    def dist(cls, eta: Any, cutpoints: Any, n: Any, **kwargs: Any) -> Node:
        outcome = OrderedLogistic.dist(eta, cutpoints)
        event = (distribution_of(outcome).params["cutpoints"].shape[-1] + 1,)
        return cls.create({"n": n, "outcome": outcome}, event_shape=event, **kwargs)

    def weights(self, n: Node, outcome: Node) -> Node:
        return ops.exp(_log_probabilities(outcome))

    def logp(self, value: Node, n: Node, outcome: Node) -> Node:
        return sum_last(ops.mul0(value, _log_probabilities(outcome))) + _log_arrangements(value, n)

    def support_point(self, n: Node, outcome: Node) -> Node:
        return _apportion(n, self.weights(n, outcome))
