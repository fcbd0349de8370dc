"""The missing elements of vectors with a fixed total, which share what the others leave of it."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions.base import Distribution, Size
from ppl.distributions.domains import Domain, Range, component
from ppl.distributions.leaves import distribution_of
from ppl.distributions.multivariate.counts import Counts
from ppl.distributions.noise import SMALLEST, Noise
from ppl.distributions.numerics.axes import sum_last
from ppl.distributions.transforms.base import Transform
from ppl_core import ops
from ppl_core.graph.node import FLOAT, INT, Node, constant
from ppl_core.ops import special

_unchecked = Domain("", ndim=1, integer=True)


class Completion(Transform):
    """The missing elements, laid end to end, without the last of each vector.

    Its input is what each incomplete vector lacks of its total.
    """

    name = "completion"
    ndim_supp = 1

    def __init__(self, missing: np.ndarray) -> None:
        self.missing = missing
        """A row for each incomplete vector."""
        self.rows = np.nonzero(missing)[0]
        self._is_free = np.append(np.diff(self.rows) == 0, False)
        self._order = np.argsort(np.argsort(~self._is_free, kind="stable"))

    def sums(self, cells: Node) -> Node:
        return ops.scatter(cells, [constant(self.rows)], [len(self.missing)])

    def spread(self, by_row: Node) -> Node:
        return ops.gather(by_row, [constant(self.rows)])

    def _joined(self, free: Node, last: Node) -> Node:
        return ops.gather(ops.concatenate([free, last]), [constant(self._order)])

    def forward(self, value: Node, *inputs: Any) -> Node:
        return ops.gather(value, [constant(np.flatnonzero(self._is_free))])

    def backward(self, value: Node, *inputs: Any) -> Node:
        rest = inputs[2]
        last = rest - self.sums(self._joined(value, ops.zeros(rest.shape, value.dtype)))
        # Too large a sum has no mass, but other terms still get counts.
        return self._joined(value, last if value.dtype == FLOAT else ops.maximum(last, 0))

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        return constant(0.0)

    def range_of_counts(self, *inputs: Any) -> Range:
        return Range(0, self.forward(self.spread(inputs[2])), integer=True)


class Shares(Completion):
    """Missing weights, as the logarithms of their ratios to the last of each vector."""

    name = "simplex"

    def forward(self, value: Node, *inputs: Any) -> Node:
        logs, lasts = ops.log(value), constant(np.flatnonzero(~self._is_free)[self.rows])
        return super().forward(logs - ops.gather(logs, [lasts]))

    def _log_weights(self, value: Node, rest: Node) -> Node:
        logs = self._joined(value, ops.zeros(rest.shape))
        counts = self.missing.sum(1, keepdims=True)
        ranks = np.arange(counts.max())
        places = np.cumsum(counts)[:, None] - 1 - np.minimum(ranks, counts - 1)
        table = ops.where(constant(ranks < counts), ops.gather(logs, [constant(places)]), -np.inf)
        return logs + self.spread(ops.log(rest) - ops.logsumexp(table, [1]))

    def backward(self, value: Node, *inputs: Any) -> Node:
        return ops.exp(self._log_weights(value, inputs[2]))

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        return ops.sum(self._log_weights(value, inputs[2])) - ops.sum(ops.log(inputs[2]))


class Remainder(Distribution):
    """Missing elements that add up to `rest` in each vector. The whole holds their density."""

    parameters = {"rest": _unchecked, "weights": _unchecked}
    support = Range(ndim=1)
    completion: Completion

    @classmethod
    def dist(
        cls, completion: Completion, rest: Node, weights: Node | None = None, **attributes: Any
    ) -> Node:
        params = {"rest": rest} if weights is None else {"rest": rest, "weights": weights}
        attributes |= {"completion": completion, "dtype": rest.dtype}
        return cls.create(params, event_shape=completion.rows.shape, attributes=attributes)

    def default_transform(self) -> Completion:
        return self.completion

    def logp(self, value: Node, rest: Node, **_: Node) -> Node:
        return constant(0.0)

    def support_point(self, rest: Node, **_: Node) -> Node:
        completion = self.completion
        equal_parts = completion.spread(rest / constant(completion.missing.sum(1)))
        if not self.is_discrete:
            return equal_parts
        free = completion.forward(ops.cast(ops.maximum(equal_parts, 0), INT))
        return completion.backward(free, *self.transform_inputs)


class MissingCounts(Remainder):
    """The missing counts of a `family`, given the others. Each has one of the `weights`."""

    family: type[Counts]

    def logp(self, value: Node, rest: Node, weights: Node) -> Node:  # type: ignore[override]
        sums, log_weight = self.completion.sums, self.family.log_weight
        cells = sums(log_weight(value, weights) - special.gammaln(value + 1))
        rows = cells + special.gammaln(rest + 1) - log_weight(rest, sums(weights))
        is_possible = ops.equal(sums(abs(value)), rest) & ops.equal(sums(value), rest)
        return ops.sum(ops.where(is_possible, rows, -np.inf))

    def draw(self, noise: Noise, size: Size, rest: Node, weights: Node) -> Node:
        missing = self.completion.missing
        places = np.where(missing, missing.cumsum().reshape(missing.shape) - 1, 0)
        table = ops.where(constant(missing), ops.maximum(weights, SMALLEST)[..., places], 0.0)
        return self.family.share_out(noise, (*size, len(missing)), rest, table)[..., missing]


class SeenCounts(Distribution):
    """Counts from `whole`, with those that are `missing` marginalized and given as 0."""

    parameters = {"whole": component}
    dtype = INT
    missing: np.ndarray

    @classmethod
    def dist(cls, whole: Node, missing: np.ndarray) -> Node:
        return cls.create(
            {"whole": whole},
            event_shape=whole.shape[-1:],
            shape=whole.shape,
            attributes={"missing": missing},
        )

    def support_given(self, whole: Node) -> Domain:
        n, is_open = distribution_of(whole).params["n"], constant(self.missing.any(-1))

        def test(x: Node) -> Node:
            total = sum_last(x)
            return (ops.equal(total, n) | (is_open & (total < n))) & (x >= 0).all(-1)

        return Domain("counts that sum to `n` with the missing ones", test, ndim=1, integer=True)

    def logp(self, value: Node, whole: Node) -> Node:
        counts: Any = distribution_of(whole)
        return counts.marginal_logp(value, self.missing)
