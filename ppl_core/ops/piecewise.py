"""Piecewise polynomials, and a matrix of them that a product never has to make.

A table holds coefficients by power, lowest first, and then by piece. A row of data is the number of
its piece and its offset within it, so it costs as many steps as there are powers.
"""

from __future__ import annotations

from collections.abc import Sequence

from ppl_core.graph.node import Node, Op
from ppl_core.ops.axes import REARRANGE, drop_axes, insert_axes, matrix_transpose, move_axis
from ppl_core.ops.indexing import gather
from ppl_core.ops.markers import marker
from ppl_core.ops.reduction import MATMUL, matmul
from ppl_core.ops.shape import reshape, take_at


def horner(table: Node, indices: Sequence[Node], offset: Node) -> Node:
    """Evaluate the polynomials that `indices` pick. The table's further axes come last."""
    offset = insert_axes(offset, offset.ndim, table.ndim - 1 - len(indices))
    *lower, value = [gather(take_at(table, k), indices) for k in range(table.static_shape[0])]
    for coefficient in reversed(lower):
        value = value * offset + coefficient
    return value


def combined(table: Node, weights: Node) -> Node:
    """Return the table of weighted sums of the functions along its last axis."""
    powers, pieces, count = table.static_shape
    product = matmul(reshape(table, (powers * pieces, count)), weights)
    return reshape(product, (powers, pieces, *weights.shape[1:]))


def _times(functions: Node, weights: Node) -> Node:
    _, table, piece, offset = functions.inputs
    if weights.shape[1] != 1:
        return horner(combined(table, weights), [piece], offset)
    return insert_axes(
        horner(combined(table, drop_axes(weights, [1])), [piece], offset), piece.ndim
    )


def _multiply_tables(op: Op, inputs: Sequence[Node], attr: object) -> Node | None:
    """`B @ w` and `w @ B.T` combine the polynomials first. The marker follows a transpose."""
    first, last = inputs[0], inputs[-1]
    if op is REARRANGE and attr == (1, 0) and first.ndim == 2:
        turned = matrix_transpose(first.inputs[0])
        return PIECEWISE(turned, *first.inputs[1:], attr=not first.attr)
    if op is MATMUL and first.op is PIECEWISE and not first.attr and last.ndim == 2:
        return _times(first, last) if first.inputs[1].ndim == 3 else None
    if op is MATMUL and last.op is PIECEWISE and last.attr and first.ndim == last.ndim == 2:
        return move_axis(_times(last, matrix_transpose(first)), 0, 1)
    return None


PIECEWISE: Op = marker("piecewise", diverts=_multiply_tables)
"""Of the matrix, the table, the pieces and the offsets. Its attribute is whether it is turned."""


def piecewise(table: Node, piece: Node, offset: Node) -> Node:
    """Return the values of the table's functions, along a new last axis."""
    values = horner(table, [piece], offset)
    return PIECEWISE(values, table, piece, offset, attr=False) if piece.ndim else values
