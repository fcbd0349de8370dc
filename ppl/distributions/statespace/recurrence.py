"""A loop over time whose states and records are matrices, in either form."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ppl_core import ops
from ppl_core.graph.extents import is_same
from ppl_core.graph.node import Extent, Node, Shape

Matrix = Any
"""`Entries` or `Dense`, but the same for all that meet in a step."""
At = Callable[[Matrix], Matrix]
"""From a table, which has time as its first axis, to its matrix for the present step."""


class Recurrence:
    """It takes `count` steps from the time `first`. Its states have the leading axes `cases`."""

    def __init__(self, loop: ops.Loop, cases: Shape, count: Extent, first: Extent = 0) -> None:
        self._loop, self._cases, self._count, self._first = loop, cases, count, first
        self._initials: list[Node] = []
        self.time = loop.step() + first
        loop.is_finite = True

    def carry(self, initial: Node) -> Node:
        self._initials.append(initial)
        return self._loop.carry(len(self._initials) - 1, initial)

    def state(self, initial: Matrix) -> Matrix:
        return initial.with_tensors(map(self.carry, initial.tensors(self._cases)))

    def at(self, table: Matrix) -> Matrix:
        """Read a table of all times, or of one that holds for all."""

        def row(x: Node) -> Node:
            if is_same(x.shape[0], 1):
                return ops.take_at(x, 0)
            return ops.gather(ops.slice_axis(x, 0, self._first, self._count), [self._loop.step()])

        return table.map(row)

    def recorded(self, record: Matrix) -> Matrix:
        """Read what another recurrence over the same times has recorded."""
        return record.map(lambda x: ops.gather(x, [self._loop.step()]))

    def run(
        self,
        states: Sequence[Matrix],
        records: Sequence[Matrix] = (),
        others: Sequence[Node] = (),
        until: Node | None = None,
    ) -> tuple[list[Matrix], list[Matrix]]:
        """Take the next `states`, and the next values of the `others` that were carried after them.

        Return the last states, and the records of all steps.
        """
        loop, count = self._loop, self._count
        updates = [*[x for state in states for x in state.tensors(self._cases)], *others]
        recorded = [x for record in records for x in record.tensors()]
        initials = self._initials + [ops.zeros(x.shape) for x in recorded]
        if isinstance(loop, ops.StoppingLoop):
            finals, histories, _ = loop.run_until(until, count, initials, updates + recorded)
        else:
            histories = loop.run(count, initials, updates + recorded)
            finals = [ops.take_at(x, 0 if loop.reverse else count) for x in histories]
        last, start = iter(finals), int(not loop.reverse)
        rows = (ops.slice_axis(x, 0, start, count) for x in histories[len(updates) :])
        return [x.with_tensors(last) for x in states], [x.with_tensors(rows) for x in records]
