"""Which elements of a small array are always 0, 1 or -1."""

from __future__ import annotations

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import FLOAT, INT, Node
from ppl_core.graph.walk import toposort
from ppl_core.ops.indexing import GATHER, SCATTER
from ppl_core.ops.reduction import SUM
from ppl_core.staging.peek import Peek

LARGEST = 4096

Patterns = dict[Node, np.ndarray]
"""The elements of nodes, with NaN for those that are not known. A node with none is left out."""

_LINEAR = (SUM, SCATTER, ops.add, ops.subtract, ops.negative)
_PRODUCTS = (ops.multiply, ops.mul0)


def _passes_patterns(x: Node, largest: float) -> bool:
    is_plain = x.op.moves or x.op in (*_LINEAR, *_PRODUCTS, ops.where)
    if x.is_data or not is_plain or x.dtype != FLOAT or x.static_size > largest:
        return False
    if x.op in (GATHER, SCATTER) and x.loops:  # A row of a sequence differs from step to step.
        return False
    operands = x.inputs[x.op is ops.where :]
    return all(y.static_size <= largest and (y.is_data or y.dtype == FLOAT) for y in operands)


def _pattern(values: np.ndarray) -> np.ndarray:
    return np.where(np.isin(values, (0, 1, -1)), values, np.nan)


def patterns_under(outputs: list[Node], peek: Peek, largest: float = LARGEST) -> Patterns:
    """A zero cancels whatever it multiplies, as a weight of 0 does."""
    patterns: Patterns = {}
    for x in toposort(outputs, lambda x: not _passes_patterns(x, largest)):
        if x.is_data and x.dtype != INT and x.static_size <= largest:
            found = peek.ask(_pattern, x)
        elif _passes_patterns(x, largest):
            found = _combine(x, patterns, peek)
        else:
            continue
        if not np.isnan(found).all():
            patterns[x] = found
    return patterns


def _combine(x: Node, patterns: Patterns, peek: Peek) -> np.ndarray:
    def values(y: Node) -> np.ndarray:
        if y.dtype == INT and y.is_data:
            return peek(y)
        return patterns[y] if y in patterns else np.full(y.static_shape, np.nan)

    operands = [values(y) for y in x.inputs]
    if x.op in _PRODUCTS:
        a, b = operands
        return np.where((a == 0) | (b == 0), 0.0, a * b)
    if x.op is ops.where:
        condition, a, b = operands
        return np.where(condition == 0, b, np.where((condition == 1) | (a == b), a, np.nan))
    return np.asarray(x.op.numpy(x.attr, *operands), float)
