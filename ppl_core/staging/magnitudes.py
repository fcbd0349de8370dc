"""How far from 1 an expression may be, so that no regrouping leaves the range of a float.

A product is the same in any order only while every partial product is finite and not zero. The
user's order is taken to be safe. A pass may form a partial product of its own only if the estimate
here says that it fits.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ppl_core import ops
from ppl_core.graph.guards import CELL, are_recorded
from ppl_core.graph.node import BOOL, CONSTANT, Node, Op
from ppl_core.graph.variables import VARIABLE
from ppl_core.graph.walk import is_data, toposort
from ppl_core.ops import special
from ppl_core.ops.cumulative import CUMSUM
from ppl_core.ops.indexing import SCATTER
from ppl_core.ops.reduction import MATMUL, MAX, MIN, PROD, SUM
from ppl_core.ops.shape import CONCATENATE, EMBED
from ppl_core.rewrite.stable import is_shifted, under_moves
from ppl_core.staging.peek import HOST, Peek

# All in decades, to either side of 1.
LIMIT = 290
MODERATE = 40
"""What is assumed of an unknown, unless the data is in more extreme units."""
EXPONENTIAL = 150
"""What is assumed of an exponential of rows, as in a growth curve over calendar years."""
_EVERYDAY = 6
"""What is assumed of a cell that is no larger, so that data sets in everyday units agree."""

_AS_FIRST_INPUT = {
    *[op for op in Op.table.values() if op.picks],
    *(EMBED, SCATTER, SUM, CUMSUM, MAX, MIN),
    *(ops.negative, ops.absolute, ops.to_float, ops.STOP_GRADIENT),
}
_CHOICES = {ops.where, ops.maximum, ops.minimum}
_PRODUCTS = {op for op in Op.table.values() if op.bilinear}
_SUMS = {ops.add, ops.subtract, CONCATENATE}
_BY_INPUTS = {*_AS_FIRST_INPUT, *_CHOICES, *_PRODUCTS, *_SUMS, HOST}
_STEEP = {ops.exp, ops.exp2, ops.expm1, ops.sinh, ops.cosh, ops.power, special.gamma, PROD}


def _decades(values: np.ndarray) -> float:
    """Of the largest finite element: those far below it count for nothing in a sum."""
    if not values.size:
        return 0
    largest = max(float(values.max()), -float(values.min()))
    if not math.isfinite(largest):
        return _decades(values[np.isfinite(values)])
    return abs(math.log10(largest)) if largest else 0


def _rough_decades(values: np.ndarray) -> float:
    return _EVERYDAY * max(math.ceil(_decades(values) / _EVERYDAY), 1)


def _is_measured(x: Node) -> bool:
    return x.is_data and x.op not in _BY_INPUTS


def _is_opaque(x: Node) -> bool:
    return x.dtype == BOOL or _is_measured(x)


class Magnitudes:
    """Estimates |log10| of the nodes of `densities`, and of any that are made from them."""

    def __init__(self, densities: Sequence[Node], peek: Peek) -> None:
        self._peek = peek
        self._known: dict[Node, float] = {}
        units = [x for node in toposort(densities, is_data) for x in self._units_in(node)]
        self._unknown = max([MODERATE, *map(self, units)])

    def _units_in(self, node: Node) -> list[Node]:
        """List the data that an unknown must match. A small number that is added is a guard."""
        if node.is_data or node.op not in (*_PRODUCTS, *_SUMS, ops.divide):
            return []
        data = [x for x in node.inputs if x.is_data]
        if node.op is ops.add:
            return [x for x in data if x.op is not CONSTANT or x.shape or abs(x.attr.array) > 1]
        return data

    def __call__(self, node: Node) -> float:
        known = self._known
        if node not in known:
            for x in toposort([node], lambda x: x in known or _is_opaque(x)):
                if x not in known:
                    known[x] = self._estimate(x)
        return known[node]

    def fit(self, *factors: Node) -> bool:
        """Whether the product of the `factors`, or of their reciprocals, is surely in range."""
        return sum(map(self, factors)) <= LIMIT

    def _estimate(self, node: Node) -> float:
        if node.dtype == BOOL:
            return 0
        if _is_measured(node):
            is_cell = are_recorded() and any(x.op is CELL for x in toposort([node]))
            return self._peek.ask(_rough_decades if is_cell else _decades, node)
        op, sizes = node.op, [self._known[x] for x in node.inputs]
        if op in _AS_FIRST_INPUT:
            return sizes[0]
        if op in _PRODUCTS or op is ops.divide:
            return sum(sizes) + (math.log10(node.inputs[0].static_shape[-1]) if op is MATMUL else 0)
        if node.is_data:
            return max(sizes)
        if op in _CHOICES or op in _SUMS:
            unknowns = [self._known[x] for x in node.inputs if not x.is_data]
            is_residual = op is ops.subtract and len(unknowns) == 1
            return self._unknown if is_residual else max(self._unknown, *unknowns)
        if op is ops.sqrt:
            return sizes[0] / 2
        if op in _STEEP and node.static_size > 1 and not _is_tame(node):
            return max(EXPONENTIAL, self._unknown)
        return self._unknown


def _is_tame(node: Node) -> bool:
    """Whether an exponential is a positive unknown itself, or is at most 1 as in a softmax."""
    exponent = node.inputs[0]
    source = under_moves(exponent.inputs[0] if exponent.op is ops.negative else exponent)
    return node.op is ops.exp and (source.op is VARIABLE or is_shifted(exponent))
