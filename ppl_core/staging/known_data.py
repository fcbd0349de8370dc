"""Rules that look at the values of data."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import BOOL, Node
from ppl_core.ops.indexing import GATHER, SCATTER, scatter_indices
from ppl_core.rewrite.algebra import both_orders
from ppl_core.rewrite.engine import Rules
from ppl_core.staging.peek import Peek


def _shared_truth(values: np.ndarray) -> bool | None:
    return True if values.all() else None if values.any() else False


def _are_finite(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all())


def _window(positions: np.ndarray) -> tuple[int, int] | None:
    """Return the start and step of positions that are consecutive, in either direction."""
    first, length = int(positions[0]), len(positions)
    step = 1 if positions[-1] >= first else -1
    if positions[-1] - first != step * (length - 1) or np.any(np.diff(positions) != step):
        return None
    return first, step


def rules(peek: Peek) -> Rules:
    def uniform(condition: Node) -> bool | None:
        return peek.ask(_shared_truth, condition) if condition.is_data else None

    def where(node: Node) -> Node | None:
        condition, a, b = node.inputs
        choice = uniform(condition)
        return None if choice is None else a if choice else b

    def logic(node: Node) -> Node | None:
        for a, b in both_orders(node) if node.dtype == BOOL and not node.is_data else ():
            choice = uniform(b)
            if choice is not None:
                return a if choice == (node.op is ops.bit_and) else b
        return None

    def mul0(node: Node) -> Node | None:
        a, b = node.inputs
        if node.is_data:
            return None
        is_plain = peek.all(a) if a.is_data else b.is_data and peek.ask(_are_finite, b)
        return a * b if is_plain else None

    def window(indices: Sequence[Node]) -> tuple[int, int] | None:
        index, *others = indices
        if others or not index.is_data or index.ndim != 1 or not index.static_size:
            return None
        return peek.ask(_window, index)

    def gather(node: Node) -> Node | None:
        x, *indices = node.inputs
        found = window(indices)
        if not found:
            return None
        return ops.slice_axis(x, node.attr, found[0], indices[0].shape[0], found[1])

    def scatter(node: Node) -> Node | None:
        axis, _, mode = node.attr
        indices = scatter_indices(node)
        found = window(indices)
        if not found or mode != "add" or indices[0].shape[0] != node.inputs[0].shape[axis]:
            return None
        return ops.embed(node.inputs[0], axis, found[0], node.shape[axis], found[1])

    return [
        (ops.where, where),
        (ops.bit_and, logic),
        (ops.bit_or, logic),
        (ops.mul0, mul0),
        (GATHER, gather),
        (SCATTER, scatter),
    ]
