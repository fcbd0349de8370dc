"""Expressions of scalars as functions of their own, which read and write arrays of vectors.

One copy then serves several places, and the time to compile grows only linearly with their size.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from ppl_core import ops
from ppl_core.graph.node import BOOL, FLOAT, INT, Node, scalar_of
from ppl_core.graph.walk import toposort
from ppl_core.loops.builder import Builder
from ppl_core.loops.ir import Buffer, Pointer, Subroutine, Value
from ppl_core.loops.schedule import SIZE_OF_CALL

Place = tuple[Hashable, int]
"""Which array holds a value, and where."""
RESULTS, SPILLED = "results", "spilled"
"""The array for the outputs, and that for what one subroutine leaves to a later one."""

_LONGEST = 400


def code_size(nodes: Sequence[Node]) -> float:
    """Roughly, in machine instructions."""
    ops_used = [x.op for x in nodes if isinstance(x.op, ops.Elementwise)]
    return sum(1 if op.cost <= ops.sqrt.cost else SIZE_OF_CALL for op in ops_used)


class _Part:
    def __init__(self, block: int, places: dict[Node, Place]) -> None:
        self.builder, self.size = Builder([], 0), 0.0
        self.arrays: dict[Hashable, Buffer] = defaultdict(lambda: Buffer("work", FLOAT, 0))
        self.values: dict[Node, Value] = {}
        self._block, self._places = block, places

    def _pointer(self, place: Place) -> Pointer:
        return Pointer(self.arrays[place[0]], self.builder.literal(place[1] * self._block))

    def value(self, x: Node) -> Value:
        b = self.builder
        if x not in self.values:
            if not x.varies:
                return b.literal(scalar_of(x), x.dtype)
            value = b.here("load", (self._pointer(self._places[x]),), FLOAT, True)
            if x.dtype == BOOL:
                value = b.compare(ops.not_equal, value, b.literal(0, FLOAT))
            self.values[x] = b.apply(ops.to_int, value, dtype=INT) if x.dtype == INT else value
        return self.values[x]

    def compute(self, x: Node) -> None:
        assert isinstance(x.op, ops.Elementwise)
        self.values[x] = self.builder.apply(x.op, *map(self.value, x.inputs), dtype=x.dtype)
        self.size += code_size([x])

    def store(self, x: Node, place: Place) -> None:
        b, value = self.builder, self.value(x)
        value = value if x.dtype == FLOAT else b.apply(ops.to_float, value, dtype=FLOAT)
        b.effect("store", self._pointer(place), b.splat(value))
        self.size += 1


class Subroutines:
    """Run in order, they store the outputs in `RESULTS`. `locate` gives the places of leaves."""

    def __init__(
        self, outputs: Sequence[Node], locate: Callable[[Node], Place], block: int
    ) -> None:
        order, results = toposort(outputs), defaultdict(list)
        for position, x in enumerate(outputs):
            results[x].append((RESULTS, position))
        places = {x: locate(x) for x in order if x.varies and not x.inputs}
        parts, makers = [_Part(block, places)], dict[Node, _Part]()
        self.spilled = 0
        for x in order:
            if parts[-1].size > _LONGEST:
                parts.append(_Part(block, places))
            for y in x.inputs:
                if y in makers and makers[y] is not parts[-1] and y not in places:
                    places[y], self.spilled = (SPILLED, self.spilled), self.spilled + 1
                    makers[y].store(y, places[y])
            if x.inputs:
                makers[x] = parts[-1]
                parts[-1].compute(x)
            for place in results.get(x, ()):
                parts[-1].store(x, place)
        self.parts = {
            Subroutine(list(x.arrays.values()), x.builder.body): list(x.arrays) for x in parts
        }
        """Each with the arrays that it takes."""
