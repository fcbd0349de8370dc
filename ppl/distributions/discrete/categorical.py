"""A choice among categories numbered from 0."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ppl.distributions.arguments import one_form
from ppl.distributions.base import Discrete, Size
from ppl.distributions.domains import Domain, Range, real_vector, rounded_weights, simplex
from ppl.distributions.leaves import known_value
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.chance import unlabelled
from ppl_core import ops, tensor
from ppl_core.graph.node import Node


def pick(table: Node, category: Node) -> Node:
    """Read one entry along the last axis of `table` for each category; the rest broadcasts."""
    count = ops.extent(table.shape[-1])
    if table.ndim == 1:
        return ops.gather(table, [ops.minimum(ops.maximum(category, 0), count - 1)])
    # A select along the row stays inside the loop that makes the row; a gather would store it.
    chosen = ops.where(_compare(ops.equal, table, category), table, 0.0)
    return ops.sum(chosen, [chosen.ndim - 1])


def _compare(relation: Callable[[Node, Node], Node], table: Node, category: Node) -> Node:
    return relation(ops.arange(table.shape[-1]), ops.insert_axes(category, category.ndim))


def logits_of(p: Node | None = None, logit_p: Node | None = None) -> Node | None:
    """Return `logit_p`, or what `p` is the softmax of."""
    if p is None:
        return logit_p
    p = unlabelled(p)
    if p.op is ops.divide and p.inputs[0].op is ops.exp:
        (exponent,) = p.inputs[0].inputs
        if exponent.op is ops.subtract and tensor.softmax(exponent.inputs[0], axis=-1) is p:
            return exponent.inputs[0]
    return None


def _log_weights(**weights: Node) -> Node:
    logits = logits_of(**weights)
    return ops.log(weights["p"]) if logits is None else logits


def _log_total(log_weights: Node) -> Node:
    return ops.logsumexp(log_weights, [log_weights.ndim - 1])


class Categorical(Discrete):
    """One of K categories, with probabilities `p` along its last axis, or `softmax(logit_p)`."""

    parameters = {"p": real_vector, "logit_p": Range(ndim=1, allows_infinity=True)}

    @classmethod
    def dist(cls, p: Any = None, logit_p: Any = None, **kwargs: Any) -> Node:
        if one_form("p", "logit_p", p=p, logit_p=logit_p) == "p":
            return cls.create({"p": rounded_weights("p", p)}, **kwargs)
        return cls.create({"logit_p": logit_p}, **kwargs)

    def conditions(self, **weights: Node) -> Mapping[str, Node]:
        logits = logits_of(**weights)
        if logits is not None:
            if known_value(logits) is None:
                return {}
            return {"the largest of `logit_p` to be finite": ops.isfinite(tensor.max(logits, -1))}
        return {f"`p` to be {simplex.description}": simplex.contains(weights["p"])}

    def support_given(self, **weights: Node) -> Domain:
        (table,) = weights.values()
        return Range(0, ops.extent(table.shape[-1]) - 1, integer=True)

    def logp(self, value: Node, **weights: Node) -> Node:
        logits = logits_of(**weights)
        if logits is not None:
            return pick(logits, value) - _log_total(logits)
        p = weights["p"]
        return pick(ops.log(p), value) if p.ndim == 1 else ops.log(pick(p, value))

    def logcdf(self, value: Node, **weights: Node) -> Node:
        return self._log_share(ops.less_equal, value, _log_weights(**weights))

    def logccdf(self, value: Node, **weights: Node) -> Node:
        return self._log_share(ops.greater, value, _log_weights(**weights))

    def _log_share(self, relation: Callable[..., Node], value: Node, log_weights: Node) -> Node:
        counted = ops.where(_compare(relation, log_weights, value), log_weights, -np.inf)
        return _log_total(counted) - _log_total(log_weights)

    def support_point(self, **weights: Node) -> Node:
        (table,) = weights.values()
        return tensor.argmax(table, axis=-1)

    def draw(self, noise: Noise, size: Size, **weights: Node) -> Node:
        logits = logits_of(**weights)
        if logits is None:
            return noise.category(weights["p"], size)
        peak = logits.max(-1, keepdims=True)
        noise.require(ops.isfinite(peak), "the largest of `logit_p` must be finite")
        return noise.category(ops.exp(logits - peak), size)
