"""Products with data that is stored dense but is mostly zeros, such as a matrix of neighbours."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import FLOAT, INT, Node
from ppl_core.graph.walk import is_data, rebuild
from ppl_core.ops.reduction import MATMUL
from ppl_core.staging.peek import Peek, on_host
from ppl_core.staging.terms import Term

COLUMNS_PER_ENTRY = 10
"""As many columns cost as much to multiply as one entry does to gather and scatter."""
MIN_COLUMNS, MIN_ROWS = 32, 64
MOST_APART = 4
"""Up to this many entries in a row get an index each, which rows that are alike can share."""


def _entries(count: int, matrix: np.ndarray) -> np.ndarray:
    """List `count` columns for each row: those that are not zero, then others."""
    return np.argsort(matrix == 0, axis=1, kind="stable")[:, :count].T.copy()


def _entries_if_few(matrix: np.ndarray) -> int | None:
    most = matrix.shape[1] // COLUMNS_PER_ENTRY
    if np.count_nonzero(matrix[0]) > most:
        return None
    count = max(int(np.count_nonzero(matrix, axis=1).max()), 1)
    full_columns = np.sum(2 * np.count_nonzero(matrix, axis=0) > len(matrix))
    return count if count <= most and full_columns <= 1 else None  # One may be an intercept.


def _product(matrix: Node, x: Node, peek: Peek) -> Node | None:
    rows, columns = matrix.static_shape
    if rows < MIN_ROWS or columns < MIN_COLUMNS or not matrix.is_data:
        return None
    if (count := peek.ask(_entries_if_few, matrix)) is None:
        return None
    table = on_host(_lister(count), [matrix], [count, rows], INT)
    factors = ops.insert_axes(ops.gather(matrix, [ops.arange(rows), table]), 2)
    if count > MOST_APART:
        return ops.sum(factors * ops.gather(x, [table]), [0])
    entries = [(ops.take_at(factors, k), ops.take_at(table, k)) for k in range(count)]
    return functools.reduce(ops.add, [factor * ops.gather(x, [index]) for factor, index in entries])


@functools.cache
def _lister(count: int) -> functools.partial[np.ndarray]:
    """One function for each count, so that equal products stay one node."""
    return functools.partial(_entries, count)


def sparse_products(terms: Sequence[Term], peek: Peek) -> list[Term]:
    def visit(node: Node, _: Node) -> Node:
        if node.op is not MATMUL or node.ndim != 2 or node.dtype != FLOAT:
            return node
        a, b = node.inputs
        if (product := _product(a, b, peek)) is not None:
            return product
        product = _product(ops.matrix_transpose(b), ops.matrix_transpose(a), peek)
        return node if product is None else ops.matrix_transpose(product)

    bodies = rebuild([term.body for term in terms], visit, is_data)
    return [term._replace(body=body) for term, body in zip(terms, bodies, strict=True)]
