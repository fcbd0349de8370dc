"""Fewer and better ordered rows: unused ones dropped, equal ones merged, groups side by side."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import INT, Node
from ppl_core.rewrite.algebra import both_orders
from ppl_core.staging import groups
from ppl_core.staging.designs import gather_products
from ppl_core.staging.peek import Peek, on_host
from ppl_core.staging.rowwise import RowGraph
from ppl_core.staging.runs import in_runs
from ppl_core.staging.sparse import sparse_products
from ppl_core.staging.terms import Term

MIN_ROWS = 32
MOST_ROWS_LEFT = 0.7
"""A pass must bring the rows down to this share, to pay for the weights that it adds."""


def _used_rows(term: Term) -> Node:
    others = [axis for axis in range(term.body.ndim) if axis != term.axis]
    return ops.any(term.full_weight, others)


def _sparsity(term: Term, peek: Peek) -> Hashable:
    """Terms that weigh few rows are kept apart, unless they weigh the same ones."""
    return peek.ask(_few_rows, _used_rows(term)) if term.weight.shape else None


def _few_rows(used: np.ndarray) -> bytes | None:
    return used.tobytes() if used.mean() < 0.5 else None


def _count_if_few(used: np.ndarray) -> int | None:
    count = int(used.sum())
    return count if count <= MOST_ROWS_LEFT * used.size else None


def _kinds_if_few(*tables: np.ndarray) -> int | None:
    found = groups.number_rows(*tables, at_most=MOST_ROWS_LEFT * len(tables[0]))
    return None if found is None else int(found.max()) + 1


def _clusters(terms: Sequence[Term], peek: Peek) -> tuple[list[list[Term]], list[Term]]:
    """Gather the terms that share work on their rows, and list those that cannot be staged."""
    owners: dict[Hashable, list[Term]] = {}
    clusters: dict[int, tuple[list[Term], list[Hashable]]] = {}
    others = []
    for term in terms:
        is_long = term.row_count >= MIN_ROWS and not term.body.is_data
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
    if (count := peek.ask(_count_if_few, used)) is None:
        return terms
    rows = on_host(np.flatnonzero, [used], [count], INT)
    weights = [ops.gather(term.full_weight, [rows], term.axis) for term in terms]
    return _on_rows(terms, graph, rows, weights)


def _kinds_of_row(graph: RowGraph, length: int, peek: Peek) -> tuple[Node, int] | None:
    """Number the rows so that equal ones agree, and count the numbers, if they are few."""
    # Narrow columns first: one continuous predictor is enough to give up.
    columns = sorted(graph.columns, key=lambda column: column[0].static_size)
    tables = [ops.move_axis(x, axis, 0) for x, axis in columns]
    if (count := peek.ask(_kinds_if_few, *tables)) is None:
        return None
    return on_host(groups.row_numbers, tables, [length], INT), count


def _pooled(term: Term, peek: Peek) -> list[Term]:
    """softplus(-x) is softplus(x) - x. Rows take the sign of their majority, so little cancels."""
    if term.body.op is not ops.softplus or term.body.ndim != 1:
        return [term]
    logit = term.body.inputs[0]
    product = logit.inputs[0] if logit.op is ops.negative else logit
    for sign, x in both_orders(product) if product.op is ops.multiply else ():
        is_sign = sign.is_data and sign.shape == x.shape and peek.all(ops.equal(abs(sign), 1))
        graph = RowGraph.under([x]) if is_sign else None
        if graph and graph.columns and (kinds := _kinds_of_row(graph, term.row_count, peek)):
            sign, (numbers, count) = sign if product is logit else -sign, kinds
            votes = ops.scatter(abs(term.weight) * sign, [numbers], [count])
            majority = ops.gather(ops.where(ops.less(votes, 0.0), -1.0, 1.0), [numbers])
            rest = term._replace(body=x, weight=term.weight * 0.5 * (sign - majority))
            return [term._replace(body=ops.softplus(majority * x)), rest]
    return [term]


def pool_outcomes(terms: list[Term], _: RowGraph, peek: Peek) -> list[Term]:
    """Make the successes and failures of a logistic regression equal rows, where all else is."""
    return [new for term in terms for new in _pooled(term, peek)]


def merge_equal(terms: list[Term], graph: RowGraph, peek: Peek) -> list[Term]:
    if not (kinds := _kinds_of_row(graph, terms[0].row_count, peek)):
        return terms
    numbers, count = kinds
    weights = [ops.scatter(term.full_weight, [numbers], [count], term.axis) for term in terms]
    return _on_rows(terms, graph, on_host(groups.one_row_of_each, [numbers], [count], INT), weights)


def _sparse(terms: list[Term], _: RowGraph, peek: Peek) -> list[Term]:
    return sparse_products(terms, peek)


def stage_rows(terms: Sequence[Term], peek: Peek) -> list[Term]:
    clusters, others = _clusters(terms, peek)
    staged = []
    for cluster in clusters:
        for apply in (drop_unused, pool_outcomes, merge_equal, _sparse, gather_products, in_runs):
            lengths = {term.row_count for term in cluster}
            graph = RowGraph.under([term.body for term in cluster])
            if graph and graph.columns and len(lengths) == 1 and lengths.pop() >= MIN_ROWS:
                cluster = apply(cluster, graph, peek)
        staged += cluster
    return sparse_products(others + staged, peek)
