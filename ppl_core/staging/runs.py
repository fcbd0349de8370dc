"""Laying rows out as a table, so that unknowns are gathered and scattered less often.

Each lane takes a run of rows, down one column of the table, in which some indices are fixed. If two
groupings are crossed, the second can be fixed along the table's rows, and then nothing is gathered.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import INT, Node
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import substitute
from ppl_core.ops.shape import with_extent
from ppl_core.staging import groups
from ppl_core.staging.peek import Peek, on_host
from ppl_core.staging.rowwise import RowGraph
from ppl_core.staging.terms import Term
from ppl_core.transforms.vectorize import vectorize

LENGTHS = np.array([3, *range(10, 49)])
"""Those between would be unrolled, and slow to compile."""
GATHER_COST = 30
"""A gather and its scatter, against the cost of a row's value alone."""
MOST_COST_LEFT = 0.85
MOST_ALONE, MOST_PAIRED = 8, 3
"""How many of the most used indices are tried on their own, and two at a time."""
_BLOCK = 16
"""Runs that a loop takes at a time, as a rule."""


class _Layout(NamedTuple):
    cost: float
    is_grid: bool
    indices: Sequence[Node]
    shape: tuple[int, int]
    down: Sequence[Node]
    """The indices that are fixed down each column."""
    across: Sequence[Node] = ()
    """Those that are fixed along each row."""

    def table(self) -> Node:
        """Return the table of rows, padded with `~row` for a row of the same column."""
        tabulate = _grid if self.is_grid else functools.partial(_runs, self.shape[0])
        return on_host(tabulate, self.indices, self.shape, INT)


def _table(places: np.ndarray, columns: np.ndarray, length: int) -> np.ndarray:
    table = np.full((length, columns.max() + 1), -1)
    table[places, columns] = np.arange(len(columns))
    return np.where(table < 0, ~table.max(0), table)


def _runs(length: int, *indices: np.ndarray) -> np.ndarray:
    """Cut each group's rows into columns of `length`."""
    index = groups.row_numbers(*indices)
    counts = -(-np.bincount(index) // length)
    piece, place = np.divmod(groups.ranks(index), length)
    return _table(place, (np.cumsum(counts) - counts)[index] + piece, length)


def _places_in_grid(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    return groups.row_numbers(groups.ranks(groups.row_numbers(down, across)), across)


def _grid(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Give each group of `down` a column, and each of `across` as many rows as it needs."""
    places = _places_in_grid(down, across)
    return _table(places, groups.row_numbers(down), places.max() + 1)


def _padded(count: Any) -> Any:
    return -(-count // _BLOCK) * _BLOCK


def _is_fixed_in(numbers: np.ndarray, column: np.ndarray) -> bool:
    return np.array_equal(column[groups.one_row_of_each(numbers)][numbers], column)


def _layouts(
    gathers: Counter[Node], row_cost: float, values: Mapping[Node, np.ndarray]
) -> Iterator[_Layout]:
    @functools.cache
    def numbers(*indices: Node) -> np.ndarray:
        return groups.row_numbers(*[values[x] for x in indices])

    def fixed_by(*indices: Node) -> list[Node]:
        return [x for x in gathers if x in indices or _is_fixed_in(numbers(*indices), values[x])]

    def saving(fixed: Sequence[Node]) -> float:
        return GATHER_COST * sum(gathers[x] for x in fixed)

    ranked = [index for index, _ in gathers.most_common(MOST_ALONE)]
    pairs = list(itertools.combinations(ranked[:MOST_PAIRED], 2))
    for indices in dict.fromkeys([*[(x,) for x in ranked], *pairs, tuple(gathers)]):
        sizes, times = np.unique(np.bincount(numbers(*indices)), return_counts=True)
        counts, down = -(-sizes // LENGTHS[:, None]) @ times, fixed_by(*indices)
        costs = _padded(counts) * (LENGTHS * (row_cost - saving(down)) + saving(down))
        best = np.argmin(np.where(counts > LENGTHS, costs, np.inf))
        length, count = int(LENGTHS[best]), int(counts[best])
        if count > length:
            yield _Layout(costs[best], False, indices, (length, count), down)
    for pair in pairs:
        few, many = sorted(pair, key=lambda x: numbers(x).max())
        count = int(numbers(many).max()) + 1
        if count * (numbers(few).max() + 1) > 2 * many.static_size:
            continue
        length, down = int(_places_in_grid(values[many], values[few]).max()) + 1, fixed_by(many)
        across = [x for x in fixed_by(few) if x not in down]
        cost = _padded(count) * (length * (row_cost - saving(down + across)) + saving(down))
        if count > length:
            yield _Layout(cost, True, (many, few), (length, count), down, across)


def in_runs(terms: list[Term], graph: RowGraph, peek: Peek) -> list[Term]:
    gathers = graph.group_indices()
    if not gathers:
        return terms
    row_cost, row_count = graph.cost_per_row() + GATHER_COST * gathers.total(), terms[0].row_count

    def cheapest(*indices: np.ndarray) -> _Layout | None:
        layouts = _layouts(gathers, row_cost, dict(zip(gathers, indices, strict=True)))
        paying = [x for x in layouts if x.cost <= MOST_COST_LEFT * row_count * row_cost]
        return min(paying, key=lambda x: x.cost, default=None)

    if (layout := peek.ask(cheapest, *gathers)) is None:
        return terms
    (length, count), table = layout.shape, layout.table()
    is_real = ops.greater_equal(table, 0)
    rows = ops.where(is_real, table, ops.bit_not(table))

    def tabulated(x: Node, axis: int) -> Node:
        return ops.move_axis(ops.gather(x, [rows], axis), axis, 0)

    stand_ins = {
        (x, axis): variable(None, with_extent(x.shape, axis, count), x.dtype)
        for x, axis in graph.columns
    }
    new = graph.with_columns(count, lambda x, axis: stand_ins[x, axis])
    per_run = {stand_ins.pop((x, 0)): ops.gather(x, [ops.max(rows, [0])]) for x in layout.down}
    stacks = {stand_in: tabulated(*column) for column, stand_in in stand_ins.items()}
    for x in layout.across:
        per_place = ops.gather(x, [ops.insert_axes(ops.max(table, [1]), 1)])
        stacks[stand_ins[x, 0]] = ops.broadcast_to(per_place, layout.shape)
    bodies = vectorize(substitute([new[term.body] for term in terms], per_run), stacks, length)
    staged = []
    for term, body in zip(terms, bodies, strict=True):
        weight = tabulated(term.full_weight, term.axis) if term.weight.shape else term.weight
        order = [0, *[1 if axis == term.axis else None for axis in range(term.body.ndim)]]
        real = ops.rearrange(is_real, order) if length * count > row_count else None
        has_copies = real is not None and not layout.across
        staged.append(term._replace(body=body, weight=weight, real=real, has_copies=has_copies))
    return staged
