"""The density of a model with a `Minibatch`, on a few rows that are inputs of its kernel.

A term is indexed by the rows and scaled up, which is unbiased whatever it holds. The index then
moves down its graph towards the data, which changes no value and leaves only those rows' work.
"""

from __future__ import annotations

import copy
from typing import NamedTuple

from ppl.definition.entries import Observed
from ppl.planning.plan import Plan
from ppl_core import ops
from ppl_core.compile import Program
from ppl_core.graph.node import INT, Node
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import toposort
from ppl_core.ops.indexing import GATHER
from ppl_core.ops.markers import MINIBATCH
from ppl_core.ops.shape import BROADCAST, RESHAPE, with_extent
from ppl_core.staging.rowwise import axes_behind


class Subsampled(NamedTuple):
    program: Program | None
    row_counts: list[int]
    """For each of its inputs after the position, how many rows there are to pick from."""
    whole: list[str]
    """The variables with a minibatch for which a step still computes on all the rows."""


class _Rows(NamedTuple):
    """`node`, indexed along an axis."""

    node: Node
    axis: int
    rows: Node


def _operands(wanted: _Rows) -> list[Node | _Rows] | None:
    """Return what the node's op takes to give those rows, or None if they depend on other rows."""
    node, axis, rows = wanted
    if node.is_data or (axes := axes_behind(node, axis)) is None:
        return None
    pairs = list(zip(node.inputs, axes, strict=True))
    operands: list[Node | _Rows] = [x if a is None else _Rows(x, a, rows) for x, a in pairs]
    size = rows.static_size
    if node.op is GATHER and axes[0] is None and not (source := node.inputs[0]).is_data:
        # What is indexed may be long too, as are the probabilities of a `Categorical`.
        for place, (index, own) in enumerate(pairs[1:]):
            if own is None or not index.is_data or index.shape[own] != index.static_size:
                continue
            if source.static_shape[node.attr + place] > size:
                picked = ops.gather(ops.reshape(index, (index.static_size,)), [rows])
                operands[0] = _Rows(source, node.attr + place, picked)
                shape = with_extent(index.shape, own, size)
                operands[1 + place] = ops.reshape(ops.arange(size), shape)
                break
    return operands


def _computed(wanted: _Rows) -> Node:
    done: dict[_Rows, Node] = {}
    pending = [wanted]
    while pending:
        node, axis, rows = item = pending[-1]
        operands = None if item in done else _operands(item)
        if missing := [x for x in operands or () if isinstance(x, _Rows) and x not in done]:
            pending += missing
            continue
        pending.pop()
        if operands is None:
            done.setdefault(item, ops.gather(node, [rows], axis))
            continue
        inputs = [done[x] if isinstance(x, _Rows) else x for x in operands]
        if node.op in (BROADCAST, RESHAPE):
            inputs[1:] = with_extent(node.shape, axis, rows.static_size)  # type: ignore[assignment]
        done[item] = node.op(*inputs, attr=node.attr)
    return done[wanted]


def on_rows(term: Node, inputs: dict[tuple[int, int], Node]) -> tuple[Node, bool]:
    """Return an unbiased estimate of a term's sum, and whether it still works on all rows.

    `inputs` gains the list of rows, under their count and the batch size, unless it has one.
    """
    batches = [x for x in toposort([term]) if x.op is MINIBATCH and x.shape[0] > x.attr]
    if not batches or term.is_data:
        return term, False
    counts, size = {x.static_shape[0] for x in batches}, min(x.attr for x in batches)
    shape = term.static_shape  # Missing values leave it fewer rows than its data has.
    count = next((n for n in shape if n in counts), max(shape, default=0))
    if count <= size:
        return term, True
    rows = inputs.setdefault((count, size), variable(None, (size,), INT))
    term = _computed(_Rows(term, shape.index(count), rows)) * (count / size)
    batched = set(batches)
    for x in toposort([term]):
        if not batched.isdisjoint(x.inputs):
            batched.add(x)
    return term, any(x.varies and not counts.isdisjoint(x.shape) for x in batched)


def subsampled(plan: Plan) -> Subsampled:
    terms, whole = plan.position.all_terms(plan.terms), []
    inputs: dict[tuple[int, int], Node] = {}
    has_batches = any(x.op is MINIBATCH for x in toposort(terms))
    for place, name in enumerate(plan.terms if has_batches else ()):
        if isinstance(plan.lowered.entries[name], Observed):
            terms[place], is_whole = on_rows(terms[place], inputs)
            whole += [name] * is_whole
    if not inputs:
        return Subsampled(None, [], whole)
    position = copy.copy(plan.position)
    position.inputs = list(inputs.values())
    program = position.density(terms)
    program.prefetch()
    return Subsampled(program, [count for count, _ in inputs], whole)
