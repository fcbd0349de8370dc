"""Finding the times at which rates jump, so that no step has to cross one.

Between those times, whatever the time decides by a comparison, a search or rounding is constant,
and is computed outside the solver from the `MIDDLE` of each piece.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, as_node
from ppl_core.graph.walk import rebuild, substitute, toposort
from ppl_core.ode.equations import SYMBOL, TIME, symbol
from ppl_core.ode.scalars import count_below, pick
from ppl_core.ode.systems import Systems
from ppl_core.ops.indexing import GATHER
from ppl_core.ops.ordering import SEARCH

MIDDLE = symbol("middle", 0)
MOST_PERIODS = 100_000

_ROUNDINGS = {ops.floor: 0.0, ops.ceil: 0.0, ops.trunc: 0.0, ops.to_int: 0.0, ops.rint: 0.5}
"""With how far from a whole number each jumps."""


class Line(NamedTuple):
    slope: Node
    intercept: Node

    def reaches(self, level: Node) -> Node:
        is_flat = ops.equal(self.slope, 0.0)
        return ops.where(is_flat, -math.inf, (level - self.intercept) / self.slope)


class Switches:
    def __init__(self, systems: Systems, first: Node, last: Node) -> None:
        self.times: dict[int, list[Node]] = defaultdict(list)
        """Vectors of them, by depth: those of one depth are found piece by piece of the last."""
        self._systems, self._first, self._last = systems, first, last
        self._moving: dict[Node, bool] = {}
        self._depths: dict[Node, int] = {}
        self._lines = {TIME: Line(as_node(1.0), as_node(0.0))}

    def is_moving(self, node: Node) -> bool:
        """Whether it changes within a piece."""
        for x in toposort([node], self._moving.__contains__):
            if x not in self._moving:
                is_leaf = x.op is SYMBOL and x.attr.kind in ("time", "state")
                self._moving[x] = is_leaf or any(self._moving[y] for y in x.inputs)
                self._depths.setdefault(x, max([self._depths[y] for y in x.inputs], default=0))
        return self._moving[node]

    def of_rates(self, rates: Sequence[Node]) -> list[Node]:
        return rebuild(rates, lambda x, _: self._visit(x))

    def elementwise(self, outputs: Sequence[Node]) -> list[Node]:
        """Leave only elementwise ops among what moves."""
        return rebuild(outputs, lambda x, _: self._without_tables(x) if self.is_moving(x) else x)

    def _line(self, x: Node) -> Line | None:
        return self._lines.get(x) if self.is_moving(x) else Line(as_node(0.0), x)

    def _visit(self, node: Node) -> Node:
        if not node.inputs or not self.is_moving(node):
            return node
        lines = [line for x in node.inputs if (line := self._line(x))]
        if len(lines) < len(node.inputs):
            return node
        op, is_scaled = node.op, not self.is_moving(node.inputs[-1])
        if op in (ops.add, ops.subtract, ops.negative):
            self._lines[node] = Line(*[op(*parts) for parts in zip(*lines, strict=True)])
        elif op in (ops.multiply, ops.divide) and is_scaled:
            self._lines[node] = Line(*[op(part, node.inputs[1]) for part in lines[0]])
        elif op is ops.multiply and not self.is_moving(node.inputs[0]):
            self._lines[node] = Line(*[node.inputs[0] * part for part in lines[1]])
        elif op in (ops.floor_divide, ops.mod) and is_scaled:
            x, period = node.inputs
            turns = self._visit(ops.floor(self._visit(x / period)))
            if not self.is_moving(turns):
                return turns if op is ops.floor_divide else self._visit(x - period * turns)
        elif (times := self._jumps(node, lines)) is not None:
            held, depth = substitute([node], {TIME: MIDDLE})[0], self._depths[node] + 1
            self.times[depth].append(times if times.ndim else ops.insert_axes(times, 0))
            self._depths[held] = depth
            return held
        return node

    def _jumps(self, node: Node, lines: Sequence[Line]) -> Node | None:
        if node.op in (ops.less, ops.less_equal):
            return Line(*map(ops.subtract, *lines)).reaches(as_node(0.0))
        if node.op is ops.sign:
            return lines[0].reaches(as_node(0.0))
        if node.op is SEARCH:
            return lines[1].reaches(node.inputs[0])
        if node.op not in _ROUNDINGS or self._depths[node]:
            return None
        slope, intercept = line = lines[0]
        periods = self._systems.values(abs(slope) * (self._last - self._first))
        if periods is None or not periods.max() < MOST_PERIODS:
            return None
        shift = _ROUNDINGS[node.op]  # type: ignore[index]
        least = ops.minimum(slope * self._first, slope * self._last) + intercept
        levels = ops.arange(int(np.ceil(periods.max()))) + (ops.floor(least - shift) + (1 + shift))
        return line.reaches(levels)

    def _without_tables(self, node: Node) -> Node:
        """A state may decide what is looked up; the solver then compares with every entry."""
        if node.op is ops.wrap_index:
            index, length = node.inputs
            return ops.where(index < 0, index + length, index)
        if node.op is ops.divide and node.dtype == FLOAT and not self.is_moving(node.inputs[1]):
            return node.inputs[0] * (1.0 / node.inputs[1])
        if node.op not in (GATHER, SEARCH):
            return node
        table, key = node.inputs
        entries = [ops.take_at(table, k) for k in range(table.static_size)]
        return pick(key, entries) if node.op is GATHER else count_below(entries, key, node.attr)
