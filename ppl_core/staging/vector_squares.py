"""Sums of squares with several results to a row, as in a multivariate normal.

If each result is affine in the row's data, the rows can be swapped for those of the R factor of
[1, data], with every constant multiplied by what became of the column of ones.
"""

from __future__ import annotations

from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node
from ppl_core.ops.axes import REARRANGE
from ppl_core.ops.reduction import MATMUL, SUM
from ppl_core.ops.shape import BROADCAST, CONCATENATE, SLICE
from ppl_core.staging import triangles
from ppl_core.staging.affine import NotAffineError
from ppl_core.staging.peek import on_host
from ppl_core.staging.rowwise import Axes, Column, RowGraph
from ppl_core.staging.terms import Term

_ADDS_CONSTANTS = (ops.add, ops.subtract, BROADCAST)
_LINEAR = (*_ADDS_CONSTANTS, ops.negative, REARRANGE, SLICE, CONCATENATE, SUM, MATMUL)


def _is_affine(node: Node, axes: Axes) -> bool:
    if node.op is ops.multiply:
        return None in axes
    return axes[1] is None if node.op is ops.divide else node.op in _LINEAR


def on_fewer_rows(term: Term) -> Term:
    """Reduce a term whose body is a square."""
    root = term.body.inputs[0]
    graph = RowGraph.under([root])
    if graph is None or term.weight.shape or root not in graph.nodes:
        raise NotAffineError
    if not all(x.dtype == FLOAT and _is_affine(x, axes) for x, (_, axes) in graph.nodes.items()):
        raise NotAffineError
    rows = root.static_shape[graph.nodes[root][0]]
    tables = [ops.move_axis(x, axis, 0) for x, axis in graph.columns]
    widths = [x.static_size // rows for x in tables]
    width = 1 + sum(widths)
    if not triangles.pays(width, width, rows):
        raise NotAffineError

    blocks = [ops.reshape(x, [rows, n]) for x, n in zip(tables, widths, strict=True)]
    operands = [ops.as_float(1.0), ops.broadcast_to(1.0, [rows]), *blocks]
    r = on_host(triangles.triangle, operands, [width, width], FLOAT)
    reduced: dict[Column, Node] = {}
    start = 1
    for (x, axis), table, n in zip(graph.columns, tables, widths, strict=True):
        block = ops.reshape(ops.slice_axis(r, 1, start, n), [width, *table.shape[1:]])
        reduced[x, axis] = ops.move_axis(block, 0, axis)
        start += n

    def constant_in(node: Node, x: Node) -> Node:
        if node.op not in _ADDS_CONSTANTS or x.dtype != FLOAT:  # Integers are extents.
            return x
        behind = node.ndim - 1 - graph.nodes[node][0]
        return x * ops.insert_axes(ops.take_at(r, 0, 1), 1, behind)

    new = graph.with_columns(width, lambda x, axis: reduced[x, axis], constant_in)[root]
    return term._replace(body=new * new)
