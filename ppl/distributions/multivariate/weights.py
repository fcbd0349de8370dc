"""Distributions of weights that sum to 1."""

from __future__ import annotations

from typing import Any

from ppl.distributions import shapes
from ppl.distributions.base import Continuous, Size
from ppl.distributions.domains import positive, positive_vector, simplex
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.axes import as_number, sum_last
from ppl_core import ops, tensor
from ppl_core.graph.extents import current
from ppl_core.graph.node import Node
from ppl_core.ops import special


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

    def draw(self, noise: Noise, size: Size, a: Node) -> Node:
        return noise.dirichlet(a, size)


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

    def draw(self, noise: Noise, size: Size, alpha: Node) -> Node:
        breaks: Any = self.event_shape[0] - 1
        log_kept = -noise.exponential((*size, breaks)) / alpha[..., None]
        ends = [ops.broadcast_to(1.0, (*size, 1))]
        left = ops.concatenate([*ends, ops.exp(tensor.cumsum(log_kept, axis=-1))], len(size))
        return left * ops.concatenate([-ops.expm1(log_kept), *ends], len(size))
