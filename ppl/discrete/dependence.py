"""Which elements of an expression may depend on which elements of a variable.

The answer may list a dependence that is not there, but never omits one: an op without a rule
here ties all of its result to all of the variable.
"""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy import sparse

from ppl_core import ops
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.extents import has_literal_shape
from ppl_core.graph.node import Node
from ppl_core.graph.walk import is_data, toposort
from ppl_core.ops.axes import LABEL
from ppl_core.ops.cumulative import CUMSUM
from ppl_core.ops.indexing import GATHER, SCATTER, scatter_indices
from ppl_core.ops.linalg import CHOLESKY, SOLVE, SOLVE_LOWER
from ppl_core.ops.reduction import MATMUL, Reduction
from ppl_core.ops.shape import CONCATENATE

_MOST_LINKS = 2**23
_MOST_LINKS_PER_ELEMENT = 8
"""Past both, the links of a node are not worth their memory, and it counts as wholly tied."""


class Whole(enum.Enum):
    WHOLE = "every element may depend on every element"


WHOLE = Whole.WHOLE
Links: TypeAlias = sparse.csr_array
"""Booleans, with a row for each element of a node and a column for each one of the variable."""


class _Tied(Exception):
    pass


def _numbers(shape: Sequence[int]) -> np.ndarray:
    return np.arange(math.prod(shape)).reshape(shape)


class _Array:
    """The links of a node's elements, with the shape that those have."""

    def __init__(self, links: Links, shape: Sequence[int]) -> None:
        self.links, self.shape = links, tuple(shape)

    def take(self, sources: np.ndarray) -> _Array:
        """Each element gets the links of the one numbered in `sources`, or none for -1."""
        rows, pointers = sources.reshape(-1), self.links.indptr
        count = np.append(np.diff(pointers), 0)[rows].sum(dtype=np.int64)
        if count > max(_MOST_LINKS, _MOST_LINKS_PER_ELEMENT * rows.size):
            raise _Tied
        padded = Links(
            (self.links.data, self.links.indices, np.append(pointers, pointers[-1])),
            shape=(len(pointers), self.links.shape[1]),
        )
        return _Array(padded[rows], sources.shape)

    def scatter(self, targets: np.ndarray, shape: Sequence[int]) -> _Array:
        """Each element adds its links to the one numbered in `targets`, in an array of `shape`."""
        found = self.links.tocoo()
        rows = np.broadcast_to(targets, self.shape).reshape(-1)[found.row]
        size = math.prod(shape), self.links.shape[1]
        return _Array(Links((found.data, (rows, found.col)), shape=size), shape)

    def mixed(self, axes: Sequence[int]) -> _Array:
        """Join the links along `axes`, which keep a length of 1."""
        shape = [1 if axis in axes else n for axis, n in enumerate(self.shape)]
        return self.scatter(_numbers(shape), shape)

    def spread(self, shape: Sequence[int]) -> _Array:
        if self.shape == tuple(shape):
            return self
        return self.take(np.broadcast_to(_numbers(self.shape), shape))


def _gathered(node: Node, place: int, x: _Array) -> _Array:
    axis, indices = node.attr, node.inputs[1:]
    if place:
        rank = max(index.ndim for index in indices)
        behind = (1,) * (node.ndim - axis - rank)
        return _Array(x.links, x.shape + behind).spread(node.static_shape)
    # An index that is not data may pick anything along its axis.
    x = x.mixed([axis + i for i, index in enumerate(indices) if not index.is_data])
    arrays = [evaluate([i])[0] if i.is_data else np.zeros(i.static_shape, int) for i in indices]
    return x.take(np.asarray(GATHER.numpy(axis, _numbers(x.shape), *arrays)))


def _moved(node: Node, place: int, x: _Array) -> _Array:
    """Run an op that only moves elements on their numbers."""
    if node.op is CONCATENATE:
        operands = [np.zeros(piece.static_shape, int) for piece in node.inputs]
    elif place == 0 and all(y.is_data for y in node.inputs[1:]):
        operands = [np.empty(0), *evaluate(node.inputs[1:])]
    else:
        raise _Tied
    operands[place] = _numbers(x.shape) + 1
    return x.take(np.asarray(node.op.numpy(node.attr, *operands)) - 1)


def _through(node: Node, place: int, x: _Array) -> _Array:
    """Return the links that reach a node by way of its operand number `place`."""
    op, shape, last = node.op, node.static_shape, len(x.shape) - 1
    if isinstance(op, ops.Elementwise) or op in (LABEL, ops.STOP_GRADIENT):
        return x.spread(shape)
    if op is GATHER:
        return _gathered(node, place, x)
    if op.moves:
        return _moved(node, place, x)
    if op is SCATTER and place == 0 and all(y.is_data for y in node.inputs[1:]):
        indices = evaluate(scatter_indices(node))
        return x.scatter(GATHER.numpy(node.attr.axis, _numbers(shape), *indices), shape)
    if isinstance(op, Reduction):
        return _Array(x.mixed(node.attr).links, shape)
    if op is CUMSUM:
        return x.mixed([node.attr.axis]).spread(shape)
    if op is MATMUL:
        return x.mixed([last - place]).spread(shape)
    if op in (CHOLESKY, SOLVE, SOLVE_LOWER):  # the columns of a right-hand side stay apart
        return x.mixed([last - 1] if place else [last - 1, last]).spread(shape)
    raise _Tied


def _links_of(node: Node, known: dict[Node, Links | Whole]) -> Links | Whole:
    if node.loops or not all(map(has_literal_shape, (node, *node.inputs))):
        return WHOLE
    parts = []
    for place, x in enumerate(node.inputs):
        if x not in known:
            continue
        links = known[x]
        if isinstance(links, Whole):
            return WHOLE
        try:
            parts.append(_through(node, place, _Array(links, x.static_shape)).links)
        except _Tied:
            return WHOLE
    total = functools.reduce(Links.maximum, parts)
    return WHOLE if total.nnz == total.shape[0] * total.shape[1] > 0 else total


def dependence(outputs: Sequence[Node], variable: Node) -> dict[Node, Links | Whole]:
    """Return the links to `variable` of those outputs that depend on it."""
    size = variable.static_size
    own = Links((np.ones(size, bool), np.arange(size), np.arange(size + 1)), shape=(size, size))
    known: dict[Node, Links | Whole] = {variable: own}
    for node in toposort(outputs, is_data):
        if node is not variable and any(x in known for x in node.inputs):
            known[node] = _links_of(node, known)
    return {x: known[x] for x in outputs if x in known}
