"""Splitting a log density into weighted terms, and its validity checks from its value.

A sum is linear, so its weights can be pulled back through every linear op, just as cotangents
are. That takes constants and row-free terms off the rows and sums data factors per group.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, scalar_of
from ppl_core.graph.walk import is_data, toposort
from ppl_core.ops.axes import REARRANGE
from ppl_core.ops.indexing import GATHER
from ppl_core.ops.reduction import MATMUL, SUM
from ppl_core.ops.shape import BROADCAST, CONCATENATE, RESHAPE
from ppl_core.rewrite.algebra import both_orders
from ppl_core.rewrite.engine import Rewriter
from ppl_core.rewrite.lanes import lane_axis
from ppl_core.staging.bounds import always_holds
from ppl_core.staging.magnitudes import LIMIT, MODERATE, Magnitudes
from ppl_core.staging.peek import Peek

MAX_SCALES = 4
"""A node reached under more scalar factors is not split, or their number could double each time."""
MAX_WEIGHT = 2 * MODERATE
MAX_SCALE = LIMIT - MAX_WEIGHT
"""In decades. A long chain of factors is cut before its product can leave the range of a float."""


class Term(NamedTuple):
    """scale * sum(weight * body), in which a weight of 0 cancels whatever the body holds."""

    body: Node
    weight: Node
    """Data that broadcasts to the body."""
    scale: Node | None = None
    """A scalar that is not data."""
    is_check: bool = False
    """Whether it counts failed validity checks, and is not part of the value."""
    real: Node | None = None
    """Data that says which elements of the body count, if others are padding."""
    has_copies: bool = False
    """Whether the padding repeats real rows, and so is finite wherever the density is."""

    @property
    def row_count(self) -> int:
        return max(self.body.static_shape, default=1)

    @property
    def axis(self) -> int:
        """That of its rows."""
        axis = lane_axis(self.body.static_shape)
        assert axis is not None
        return axis

    @property
    def full_weight(self) -> Node:
        return ops.broadcast_to(self.weight, self.body.shape)

    def total(self) -> Node:
        body, weight = self.body, self.weight
        if self.real is not None and weight.shape:
            weight = ops.where(self.real, weight, 0.0)
        elif self.real is not None:
            body = ops.where(self.real, body, 0.0)
        total = ops.sum(ops.mul0(weight, body if weight.shape else ops.sum(body)))
        return total if self.scale is None else self.scale * total

    def unmasked(self, peek: Peek) -> Term:
        """The same term wherever it is finite, with a gradient that needs no masks."""
        if self.real is None or not self.has_copies or not peek.all(self.weight):
            return self
        weight = ops.where(self.real, self.weight if self.weight.shape else 1.0, 0.0)
        outside = ops.as_float(1.0) if self.weight.shape else self.weight
        return Term(weight * self.body, outside, self.scale)


def _in_pairs(totals: list[Node]) -> Node:
    """Sum in pairs, which keeps both the error and the depth of the graph small."""
    while len(totals) > 1:
        totals = [functools.reduce(ops.add, totals[i : i + 2]) for i in range(0, len(totals), 2)]
    return totals[0]


def add_up(terms: Sequence[Term]) -> Node:
    """All that is data becomes one number, whose make-up leaves no trace in a kernel."""
    totals = [term.total() for term in terms]
    fixed = _in_pairs([ops.as_float(0.0), *[x for x in totals if x.is_data]])
    return _in_pairs([*[x for x in totals if not x.is_data], fixed])


def _weight_for(x: Node, weight: Node, shape: Sequence[int]) -> Node:
    """The weight of an operand that was broadcast to `shape`."""
    if x.shape == shape:
        return weight
    if not weight.shape:
        return weight * float(math.prod(shape) // x.static_size)
    return ops.sum_to(ops.broadcast_to(weight, shape), x.shape)


def _has_rows(x: Node, depth: int = 4) -> bool:
    """Whether x is an array, or is linear in a sum over one."""
    if x.static_size > 1 or x.op is SUM:
        return not x.is_data
    is_linear = x.op in (ops.add, ops.subtract, ops.negative, ops.multiply, REARRANGE)
    return is_linear and depth > 0 and any(_has_rows(y, depth - 1) for y in x.inputs)


class _Splitter:
    def __init__(self, peek: Peek, rewrite: Rewriter, magnitudes: Magnitudes) -> None:
        self.peek, self.rewrite, self.magnitudes = peek, rewrite, magnitudes
        self.checks: list[Term] = []

    def split(self, terms: Sequence[Term]) -> list[Term]:
        weights: dict[Node, dict[Node | None, list[Node]]] = defaultdict(lambda: defaultdict(list))
        for term in terms:
            weights[term.body][term.scale].append(term.weight)
        leaves = []
        for node in reversed(toposort([term.body for term in terms], is_data)):
            by_scale = weights.pop(node, {})
            for scale, parts in by_scale.items():
                term = Term(node, self._tidy(functools.reduce(ops.add, parts)), scale)
                pieces = list(self._pieces(term)) if len(by_scale) <= MAX_SCALES else []
                for piece in pieces:
                    weight = _weight_for(piece.body, piece.weight, node.static_shape)
                    weights[piece.body][piece.scale].append(weight)
                if not pieces and not self._through_linear_op(term, weights):
                    leaves.append(term)
        return leaves[::-1]

    def _tidy(self, weight: Node) -> Node:
        if weight.shape:
            (weight,) = self.rewrite([weight])
        return weight.inputs[0] if weight.op is BROADCAST else weight

    def _pieces(self, term: Term) -> Iterator[Term]:
        """Split an elementwise op. The pieces' weights still have the shape of its result."""
        node, weight, scale, *_ = term
        if node.is_data:
            return
        if node.op in (ops.add, ops.subtract):
            yield Term(node.inputs[0], weight, scale)
            yield Term(node.inputs[1], weight if node.op is ops.add else -weight, scale)
        elif node.op is ops.negative:
            yield Term(node.inputs[0], -weight, scale)
        elif node.op is BROADCAST:
            yield Term(node.inputs[0], weight, scale)
        elif node.op in (ops.multiply, ops.mul0):
            yield from self._factor(term)
        elif node.op is ops.divide and node.static_size == 1 and _has_rows(node.inputs[0]):
            total, divisor = node.inputs
            if self.magnitudes.fit(divisor, divisor):
                yield from self._factor(term._replace(body=total * (1.0 / divisor)))
        elif node.op is ops.where:
            yield from self._branches(term)

    def _factor(self, term: Term) -> Iterator[Term]:
        node, weight, scale, *_ = term
        for factor, rest in both_orders(node):
            if factor.is_data and (node.op is ops.multiply or factor is node.inputs[0]):
                if self._may_weigh(weight, factor):
                    yield Term(rest, ops.mul0(weight, factor), scale)
                return
        for factor, rest in both_orders(node) if node.op is ops.multiply else ():
            if factor.static_size == 1 and _has_rows(rest):
                factor = ops.rearrange(factor, [])
                scale = factor if scale is None else scale * factor
                if self.magnitudes(scale) <= MAX_SCALE:
                    yield Term(rest, weight, scale)
                return

    def _may_weigh(self, weight: Node, factor: Node) -> bool:
        return self.magnitudes(weight) + self.magnitudes(factor) <= MAX_WEIGHT

    def _branches(self, term: Term) -> Iterator[Term]:
        node, weight, scale, *_ = term
        condition, a, b = node.inputs
        if condition.is_data:
            yield Term(a, ops.where(condition, weight, 0.0), scale)
            yield Term(b, ops.where(condition, 0.0, weight), scale)
            return
        is_check = scale is None and -math.inf in (scalar_of(a), scalar_of(b))
        if is_check and self.peek.all(ops.less_equal(0, weight)):
            holds = scalar_of(b) == -math.inf
            self._require(condition, holds, weight, node.static_shape)
            yield Term(a if holds else b, weight)

    def _require(self, condition: Node, holds: bool, weight: Node, shape: Sequence[int]) -> None:
        pending = [condition]
        while pending:
            x = pending.pop()
            if x.op is (ops.bit_and if holds else ops.bit_or):
                pending += x.inputs
            elif not (holds and always_holds(x, self.peek)):
                if holds and x.op in (ops.less, ops.less_equal) and scalar_of(x.inputs[0]) == 0:
                    zero, y = x.inputs
                    x = x.op(zero, y.inputs[0]) if y.op is ops.sqrt else x
                failures = ops.where(x, float(not holds), float(holds))
                self.checks.append(Term(failures, _weight_for(x, weight, shape)))

    def _through_linear_op(
        self, term: Term, weights: dict[Node, dict[Node | None, list[Node]]]
    ) -> bool:
        node, weight, scale, *_ = term
        operands = [x for x in node.inputs if not x.is_data]
        if node.is_data or not _is_linear(node, operands):
            return False
        if node.op is MATMUL and not all(
            self._may_weigh(weight, x) for x in node.inputs if x.is_data
        ):
            return False
        assert node.op.gradient
        if not weight.shape and node.op in (SUM, REARRANGE, RESHAPE, CONCATENATE):
            pulled: Sequence[Node | None] = [weight] * len(node.inputs)
        else:
            pulled = node.op.gradient(node, ops.broadcast_to(weight, node.shape))
        for x, part in zip(node.inputs, pulled, strict=False):
            if part is not None and (x in operands or node.op is CONCATENATE):
                weights[x][scale].append(part)
        return True


def _is_linear(node: Node, operands: Sequence[Node]) -> bool:
    """Whether pulling a weight back through it is possible, and leaves no more rows."""
    if node.op is GATHER:
        return operands == [node.inputs[0]] and operands[0].static_size <= node.static_size
    if node.op is MATMUL:
        if len(operands) != 1 or operands[0].static_size > node.static_size:
            return False
        return node.dtype == FLOAT
    return node.op in (SUM, REARRANGE, RESHAPE, CONCATENATE)


def split_terms(
    densities: Sequence[Node], peek: Peek, rewrite: Rewriter, magnitudes: Magnitudes
) -> list[Term]:
    """Return terms whose sum is that of `densities` wherever no check fails."""
    splitter, one = _Splitter(peek, rewrite, magnitudes), ops.as_float(1.0)
    values = splitter.split([Term(x, one) for x in densities if x.static_size])
    bodies = rewrite([check.body for check in splitter.checks])
    checks = [check._replace(body=x) for check, x in zip(splitter.checks, bodies, strict=True)]
    terms = values + [term._replace(is_check=True) for term in splitter.split(checks)]
    return [term for term in terms if term.body.is_data or peek.any(term.weight)]
