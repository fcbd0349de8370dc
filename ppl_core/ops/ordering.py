"""Sorting and searching along the last axis. NaN counts as the largest value."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ppl_core.graph.node import BOOL, FLOAT, INT, Node
from ppl_core.ops.call import Call, CallSite
from ppl_core.ops.elementwise import cast
from ppl_core.ops.shape import fill_batches

_HEADER = "ppl_sequences.h"


def _sort_site(node: Node) -> CallSite:
    *batch, length = node.static_shape
    return CallSite(
        "ppl_argsort" if node.inputs[0].dtype == FLOAT else "ppl_iargsort",
        _HEADER,
        sizes=(math.prod(batch), length),
        scratch=length,
        cost=8 * node.static_size * length.bit_length(),
    )


ARGSORT = Call(
    "argsort",
    lambda _, x: (x.shape, INT),
    lambda _, x: np.argsort(x, kind="stable"),
    batch=lambda node, xs, _: node.with_inputs(xs),
    site=_sort_site,
)


def sorting_order(x: Node) -> Node:
    return ARGSORT(cast(x, INT) if x.dtype == BOOL else x)


def _search(right: bool, tables: np.ndarray, values: np.ndarray) -> np.ndarray:
    found = np.empty(values.shape, INT)
    for case in np.ndindex(tables.shape[:-1]):
        found[case] = np.searchsorted(tables[case], values[case], "right" if right else "left")
    return found


def _batch_search(node: Node, inputs: Sequence[Node], batched: Sequence[bool]) -> Node:
    is_one_table = inputs[0].ndim == 1
    return node.with_inputs(inputs if is_one_table else fill_batches(inputs, batched))


def _search_site(node: Node) -> CallSite:
    *batch, length = node.inputs[0].static_shape
    count = math.prod(batch)
    return CallSite(
        "ppl_search" if node.inputs[0].dtype == FLOAT else "ppl_isearch",
        _HEADER,
        literals=(int(node.attr),),
        sizes=(count, length, node.static_size // count),
        cost=8 * node.static_size * length.bit_length(),
    )


SEARCH = Call(
    "searchsorted",
    lambda _, tables, values: (values.shape, INT),
    _search,
    batch=_batch_search,
    site=_search_site,
)
"""The values' shape starts with the leading axes of the tables."""


def search_sorted(table: Node, values: Node, right: bool = False) -> Node:
    """Count the entries of a sorted vector that are below each value, or if `right` not above."""
    dtype = FLOAT if FLOAT in (table.dtype, values.dtype) else INT
    return SEARCH(cast(table, dtype), cast(values, dtype), attr=right)
