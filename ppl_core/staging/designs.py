"""Columns of a design matrix that make few distinct rows, such as the indicators of a grouping.

Their product with the coefficients is found for the distinct rows, and gathered.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import FLOAT, INT, Node
from ppl_core.graph.walk import rebuild
from ppl_core.ops.reduction import MATMUL
from ppl_core.staging import groups
from ppl_core.staging.peek import Peek, on_host
from ppl_core.staging.rowwise import RowGraph
from ppl_core.staging.terms import Term

MIN_COLUMNS = 16
"""Fewer cost less to multiply than a gather and its scatter do."""
MIN_ROWS_EACH = 4
MOST_BLOCKS = 4
_SAMPLE = 256


def _blocks(matrix: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield the start and the width of each stretch of columns with few distinct rows."""
    rows, width = matrix.shape
    sample = np.sort(matrix[:: max(rows // _SAMPLE, 1)], axis=0)
    repeats = (sample[1:] == sample[:-1]).mean(0) >= 0.5
    if repeats.sum() < MIN_COLUMNS:
        return
    start = 0
    while start < width:
        end, numbers = start, np.zeros(rows, np.int64)
        while end < width and repeats[end]:
            most = min(max(rows // 32, 2 * (end - start + 1)), rows // MIN_ROWS_EACH)
            if (finer := groups.number_rows(numbers, matrix[:, end], at_most=most)) is None:
                break
            end, numbers = end + 1, finer
        if end - start >= MIN_COLUMNS:
            yield start, end - start
        start = max(end, start + 1)


def _worthwhile_blocks(matrix: np.ndarray) -> list[tuple[int, int]]:
    blocks = list(itertools.islice(_blocks(matrix), MOST_BLOCKS + 1))
    covered = sum(length for _, length in blocks)
    return blocks if len(blocks) <= MOST_BLOCKS and 3 * covered >= matrix.shape[1] else []


def _split(matrix: Node, peek: Peek) -> list[tuple[int, Node, Node | None]]:
    """Cut a matrix into stretches of columns: each one's start, rows and, if few, their index."""
    (rows, width), end = matrix.static_shape, 0
    pieces: list[tuple[int, Node, Node | None]] = []
    for start, length in [*peek.ask(_worthwhile_blocks, matrix), (width, 0)]:
        if start > end:
            pieces.append((end, ops.slice_axis(matrix, 1, end, start - end), None))
        if length:
            block = ops.slice_axis(matrix, 1, start, length)
            index = on_host(groups.row_numbers, [block], [rows], INT)
            examples = on_host(groups.one_row_of_each, [index], [peek.count(index)], INT)
            pieces.append((start, ops.gather(block, [examples]), index))
        end = start + length
    return pieces


def gather_products(terms: list[Term], graph: RowGraph, peek: Peek) -> list[Term]:
    split = functools.cache(functools.partial(_split, peek=peek))

    def visit(node: Node, old: Node) -> Node:
        if node.op is not MATMUL or node.dtype != FLOAT or graph.nodes[old][0] != 0:
            return node
        matrix, coefficients = node.inputs
        if not matrix.is_data or all(index is None for *_, index in split(matrix)):
            return node
        products = []
        for start, rows, index in split(matrix):
            product = ops.matmul(rows, ops.slice_axis(coefficients, 0, start, rows.shape[1]))
            products.append(product if index is None else ops.gather(product, [index]))
        return functools.reduce(ops.add, products)

    bodies = rebuild([term.body for term in terms], visit, lambda x: x not in graph.nodes)
    return [term._replace(body=body) for term, body in zip(terms, bodies, strict=True)]
