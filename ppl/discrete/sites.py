"""A discrete unknown with the values that it may take, and the factors of a density."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ppl.definition.entries import Free
from ppl.distributions.domains import Range
from ppl.distributions.leaves import Rewriter
from ppl.distributions.multivariate.totals import Completion
from ppl_core import ops
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import Node
from ppl_core.ops.axes import LABEL
from ppl_core.ops.reduction import SUM
from ppl_core.ops.shape import BROADCAST

Interval = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Unknown:
    """Each element is a site, with no mass outside its bounds. Those may be infinite."""

    name: str
    leaf: Node
    lower: np.ndarray
    upper: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        """How many values each site has."""
        return np.maximum(self.upper - self.lower + 1, 1)


def _interval(x: Node, known: Mapping[Node, Unknown]) -> Interval:
    """Bound a bound, such as the `first + 1` from which a second change point runs."""
    if x.is_data:
        value = evaluate([x])[0].astype(float)
        return value, value
    if x in known:
        return known[x].lower, known[x].upper
    if x.op in (LABEL, BROADCAST, ops.to_float):
        return _interval(x.inputs[0], known)
    if x.op in (ops.add, ops.subtract):
        (a, b), (c, d) = (_interval(y, known) for y in x.inputs)
        return (a + c, b + d) if x.op is ops.add else (a - d, b - c)
    return np.array(-np.inf), np.array(np.inf)


def _bounds(entry: Free, rewrite: Rewriter, known: Mapping[Node, Unknown]) -> Interval:
    support = entry.distribution.support_given(**entry.distribution.params)
    if isinstance(entry.transform, Completion):
        support = entry.transform.range_of_counts(*entry.transform_inputs)
    lower, upper = np.array(-np.inf), np.array(np.inf)
    if isinstance(support, Range):
        if support.lower is not None:
            lower = np.ceil(_interval(rewrite(support.lower), known)[0])
        if support.upper is not None:
            upper = np.floor(_interval(rewrite(support.upper), known)[1])
    return lower, upper


def unknowns_of(leaves: Mapping[Free, Node], rewrite: Rewriter) -> list[Unknown]:
    """Bound the leaves that `rewrite` puts in for discrete variables, in the model's order."""
    known: dict[Node, Unknown] = {}
    for entry, leaf in leaves.items():
        bounds = [np.broadcast_to(x, leaf.static_shape) for x in _bounds(entry, rewrite, known)]
        known[leaf] = Unknown(entry.name, leaf, *bounds)
    return list(known.values())


def _summand(x: Node) -> Sequence[Node]:
    while x.op in (LABEL, ops.to_float):
        x = x.inputs[0]
    return x.inputs if x.op is SUM else ()


def factors_of(terms: Sequence[Node]) -> list[Node]:
    """Undo the sums that a user took, as in `Potential("p", rows.sum())`, which would tie rows."""
    factors, pending = [], list(reversed(terms))
    while pending:
        x = pending.pop()
        if x.op in (LABEL, SUM) or (x.op is ops.add and not x.shape):
            pending += reversed(x.inputs)
        elif x.op is ops.subtract and not x.shape:
            pending += [-x.inputs[1], x.inputs[0]]
        elif x.op is ops.negative and x.inputs[0].op in (LABEL, SUM):
            pending.append(-x.inputs[0].inputs[0])
        elif x.op is ops.multiply and not x.shape and any(map(_summand, x.inputs)):
            first, second = x.inputs if _summand(x.inputs[0]) else reversed(x.inputs)
            pending.append(_summand(first)[0] * second)
        elif x.static_size:
            factors.append(ops.as_float(x))
    return factors
