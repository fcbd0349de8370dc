"""Fewer and better ordered rows: unused ones dropped, equal ones merged, groups side by side."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import INT, Node
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import substitute
from ppl_core.ops.shape import with_extent
from ppl_core.rewrite.lanes import lane_axis
from ppl_core.staging import groups
from ppl_core.staging.peek import Peek, on_host
from ppl_core.staging.rowwise import RowGraph
from ppl_core.staging.terms import Term
from ppl_core.transforms.vectorize import vectorize

MIN_ROWS = 32
MOST_ROWS_LEFT = 0.7
"""A pass must bring the rows down to this share, to pay for the weights that it adds."""
SEGMENT_LENGTHS = (3, 10, 24)
GATHER_COST = 100
"""A gather and its scatter, in additions."""


def _axis(term: Term) -> int:
    axis = lane_axis(term.body.static_shape)
    assert axis is not None
    return axis


def _row_count(term: Term) -> int:
    return max(term.body.static_shape, default=1)


def _full_weight(term: Term) -> Node:
    return ops.broadcast_to(term.weight, term.body.shape)


def _used_rows(term: Term) -> Node:
    others = [axis for axis in range(term.body.ndim) if axis != _axis(term)]
    return ops.any(_full_weight(term), others)


def _sparsity(term: Term, peek: Peek) -> Hashable:
    """Terms that weigh few rows are kept apart, unless they weigh the same ones."""
    if not term.weight.shape:
        return None
    used = peek(_used_rows(term))
    return used.tobytes() if used.mean() < 0.5 else None


def _clusters(terms: Sequence[Term], peek: Peek) -> tuple[list[list[Term]], list[Term]]:
    """Gather the terms that share work on their rows, and list those that cannot be staged."""
    owners: dict[Hashable, list[Term]] = {}
    clusters: dict[int, tuple[list[Term], list[Hashable]]] = {}
    others = []
    for term in terms:
        is_long = _row_count(term) >= MIN_ROWS and not term.body.is_data
        graph = RowGraph.under([term.body]) if is_long else None
        if graph is None or not graph.columns:
            others.append(term)
            continue
        sparsity = _sparsity(term, peek)
        members: list[Term] = []
        keys: list[Hashable] = [(node, axis, sparsity) for node, (axis, _) in graph.nodes.items()]
        for joined in dict.fromkeys(id(owners[key]) for key in keys if key in owners):
            earlier, their_keys = clusters.pop(joined)
            members += earlier
            keys += their_keys
        members.append(term)
        owners |= dict.fromkeys(keys, members)
        clusters[id(members)] = (members, keys)
    return [members for members, _ in clusters.values()], others


def _on_rows(terms: list[Term], graph: RowGraph, rows: Node, weights: list[Node]) -> list[Term]:
    new = graph.with_columns(rows.static_size, lambda x, axis: ops.gather(x, [rows], axis))
    return [t._replace(body=new[t.body], weight=w) for t, w in zip(terms, weights, strict=True)]


def drop_unused(terms: list[Term], graph: RowGraph, peek: Peek) -> list[Term]:
    if not all(term.weight.shape for term in terms):
        return terms
    used = functools.reduce(ops.bit_or, map(_used_rows, terms))
    count = int(peek(used).sum())
    if count > MOST_ROWS_LEFT * used.static_size:
        return terms
    rows = on_host(np.flatnonzero, [used], [count], INT)
    weights = [ops.gather(_full_weight(term), [rows], _axis(term)) for term in terms]
    return _on_rows(terms, graph, rows, weights)


def merge_equal(terms: list[Term], graph: RowGraph, peek: Peek) -> list[Term]:
    length = _row_count(terms[0])
    # Narrow columns first: one continuous predictor is enough to give up.
    columns = sorted(graph.columns, key=lambda column: column[0].static_size)
    tables = [ops.move_axis(x, axis, 0) for x, axis in columns]
    found = groups.number_rows(*map(peek, tables), at_most=MOST_ROWS_LEFT * length)
    if found is None:
        return terms
    count = int(found.max()) + 1
    numbers = on_host(groups.row_numbers, tables, [length], INT)
    weights = [ops.scatter(_full_weight(term), [numbers], [count], _axis(term)) for term in terms]
    return _on_rows(terms, graph, on_host(groups.one_row_of_each, [numbers], [count], INT), weights)


def _segments(length: int, *indices: np.ndarray) -> np.ndarray:
    """Cut each group's rows into columns of `length`, padded with `~first`, its first row."""
    index = groups.row_numbers(*indices)
    order = np.argsort(index, kind="stable")
    sizes = np.bincount(index)
    counts = -(-sizes // length)
    rank = np.arange(len(index)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    column = np.repeat(np.cumsum(counts) - counts, sizes) + rank // length
    table = np.full((length, counts.sum()), -1)
    table[rank % length, column] = order
    return np.where(table < 0, ~table[0], table)


def _cheapest_runs(graph: RowGraph, peek: Peek) -> tuple[list[Node], int, int] | None:
    """Choose the indices that are fixed within a run, the runs' length, and their number."""
    gathers = Counter(x for x in graph.group_indices() if (x, 0) in graph.columns)
    if not gathers:
        return None
    ranked = [index for index, _ in gathers.most_common()]
    full_cost = graph.cost_per_row() + GATHER_COST * gathers.total()
    best, lowest = None, MOST_ROWS_LEFT * ranked[0].static_size * full_cost
    for fixed in [ranked[:1], ranked[1:2], ranked][: 3 if ranked[1:] else 1]:
        sizes = np.bincount(groups.row_numbers(*map(peek, fixed)))
        saved = GATHER_COST * sum(gathers[index] for index in fixed)
        for length in SEGMENT_LENGTHS:
            count = int(np.sum(-(-sizes // length)))
            cost = count * (length * (full_cost - saved) + saved)
            if cost < lowest:
                best, lowest = (fixed, length, count), cost
    return best


def segment_groups(terms: list[Term], graph: RowGraph, peek: Peek) -> list[Term]:
    """Give each lane a run of rows from one group, so that it gathers and scatters once a run."""
    runs = _cheapest_runs(graph, peek)
    if runs is None:
        return terms
    fixed, length, count = runs
    table = on_host(functools.partial(_segments, length), fixed, [length, count], INT)
    is_real = ops.greater_equal(table, 0)
    rows = ops.where(is_real, table, ops.bit_not(table))

    def in_runs(x: Node, axis: int) -> Node:
        return ops.move_axis(ops.gather(x, [rows], axis), axis, 0)

    stand_ins = {
        (x, axis): variable(None, with_extent(x.shape, axis, count), x.dtype)
        for x, axis in graph.columns
    }
    new = graph.with_columns(count, lambda x, axis: stand_ins[x, axis])
    per_run = {stand_ins.pop((x, 0)): ops.gather(x, [ops.take_at(rows, 0)]) for x in fixed}
    stacks = {stand_in: in_runs(*column) for column, stand_in in stand_ins.items()}
    bodies = vectorize(substitute([new[term.body] for term in terms], per_run), stacks, length)
    staged = []
    for term, body in zip(terms, bodies, strict=True):
        order = [0, *[1 if axis == _axis(term) else None for axis in range(term.body.ndim)]]
        real = ops.rearrange(is_real, order)
        if term.weight.shape:
            weight = ops.where(real, in_runs(_full_weight(term), _axis(term)), 0.0)
            staged.append(term._replace(body=body, weight=weight))
        else:
            staged.append(term._replace(body=ops.where(real, body, 0.0)))
    return staged


def stage_rows(terms: Sequence[Term], peek: Peek) -> list[Term]:
    clusters, staged = _clusters(terms, peek)
    for cluster in clusters:
        for apply in (drop_unused, merge_equal, segment_groups):
            lengths = {_row_count(term) for term in cluster}
            graph = RowGraph.under([term.body for term in cluster])
            if graph and graph.columns and len(lengths) == 1 and lengths.pop() >= MIN_ROWS:
                cluster = apply(cluster, graph, peek)
        staged += cluster
    return staged
