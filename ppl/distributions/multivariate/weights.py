"""Distributions of weights that sum to 1."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions import shapes
from ppl.distributions.base import Continuous, Size
from ppl.distributions.domains import positive, positive_vector, simplex
from ppl.distributions.numerics.axes import as_number, sum_last
from ppl_core import ops, tensor
from ppl_core.graph.extents import current
from ppl_core.graph.node import Node
from ppl_core.ops import special


def dirichlet_draws(rng: np.random.Generator, size: Size, a: np.ndarray) -> np.ndarray:
    shape = (*size, a.shape[-1])
    # Gamma(a) as Gamma(a + 1) * U ** (1 / a), in logarithms, where a small `a` cannot underflow.
    logs = np.log(rng.standard_gamma(a + 1, shape)) - rng.standard_exponential(shape) / a
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


class Dirichlet(Continuous):
    """Weights with the concentrations `a`."""

    parameters = {"a": positive_vector}
    support = simplex

    @classmethod
    def dist(cls, a: Any, **kwargs: Any) -> Node:
        a = positive_vector.checked("a", a)
        return cls.create({"a": a}, event_shape=a.shape[-1:], **kwargs)

    def logp(self, value: Node, a: Node) -> Node:
        constant = special.gammaln(sum_last(a)) - sum_last(special.gammaln(a))
        return sum_last(ops.xlogy(a - 1, value)) + constant

    def support_point(self, a: Node) -> Node:
        return a / sum_last(a)[..., None]

    def random(self, rng: np.random.Generator, size: Size, a: Any) -> np.ndarray:
        return dirichlet_draws(rng, size, a)


class StickBreakingWeights(Continuous):
    """The `K + 1` weights that `K` breaks of a stick leave, each a Beta(1, `alpha`) share."""

    parameters = {"alpha": positive}
    support = simplex

    @classmethod
    def dist(cls, alpha: Any, K: Any, **kwargs: Any) -> Node:
        breaks = shapes.to_extent(K)
        if current(breaks) == 0:
            raise ValueError("`K` must be at least 1, not 0")
        return cls.create({"alpha": alpha}, event_shape=(breaks + 1,), **kwargs)

    def logp(self, value: Node, alpha: Node) -> Node:
        remainders = sum_last(tensor.logcumsumexp(ops.log(value)[..., ::-1], axis=-1)[..., 1:])
        breaks = as_number(self.event_shape[0] - 1)
        return breaks * ops.log(alpha) + ops.xlogy(alpha - 1, value[..., -1]) - remainders

    def support_point(self, alpha: Node) -> Node:
        index, share = ops.arange(self.event_shape[0]), 1 / (1 + alpha[..., None])
        is_last = ops.equal(index, self.event_shape[0] - 1)
        return ops.power(alpha[..., None] * share, index) * ops.where(is_last, 1.0, share)

    def random(self, rng: np.random.Generator, size: Size, alpha: Any) -> np.ndarray:
        shape: Any = size + self.event_shape
        log_kept = -rng.standard_exponential(shape) / alpha[..., None]
        left = np.ones(shape)
        left[..., 1:] = np.exp(np.cumsum(log_kept[..., :-1], axis=-1))
        log_kept[..., -1] = -np.inf
        return left * -np.expm1(log_kept)
