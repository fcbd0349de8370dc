"""Computing only the rows that are used: `(X @ beta)[seen]` becomes `X[seen] @ beta`."""

from __future__ import annotations

from collections.abc import Sequence

from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.graph.walk import is_data, rebuild, toposort
from ppl_core.ops.indexing import GATHER
from ppl_core.rewrite.lanes import lane_axis
from ppl_core.staging.rowwise import RowGraph

MIN_ROWS = 32


def _is_subset(node: Node) -> bool:
    if node.op is not GATHER or not node.varies or node.loops or len(node.inputs) != 2:
        return False
    x, index = node.inputs
    if not index.is_data or index.ndim != 1 or lane_axis(x.static_shape) != node.attr:
        return False
    return x.static_shape[node.attr] >= max(MIN_ROWS, index.static_size)


def _on_its_rows(node: Node, _: Node) -> Node:
    if not _is_subset(node) or (graph := RowGraph.under(node.inputs[:1])) is None:
        return node
    x, index = node.inputs
    return graph.with_columns(index.static_size, lambda x, axis: ops.gather(x, [index], axis))[x]


def _elements(outputs: Sequence[Node]) -> int:
    return sum(x.static_size for x in toposort(outputs, is_data) if not x.is_data)


def take_subsets_first(outputs: Sequence[Node]) -> list[Node]:
    """It pays unless all rows are needed for something else."""
    if not any(map(_is_subset, toposort(outputs, is_data))):
        return list(outputs)
    rewritten = rebuild(outputs, _on_its_rows, is_data)
    return rewritten if _elements(rewritten) < _elements(outputs) else list(outputs)
