"""Where a recurrence keeps each of its states."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ppl_core import ops
from ppl_core.graph.node import BOOL, Node
from ppl_core.loops.assembly import is_c_ordered
from ppl_core.loops.indices import VIEWS, Affine, Index, source_of, without_axis
from ppl_core.loops.ir import Value
from ppl_core.loops.memory import Access, Rows, View, is_small
from ppl_core.ops.indexing import GATHER
from ppl_core.ops.loop import HISTORY, STEP
from ppl_core.rewrite.lanes import lane_axis


def read_whole(nodes: Sequence[Node]) -> set[Node]:
    """Find the histories of which `nodes` may read rows of steps that were not taken."""

    def is_retraced(history: Node, reader: Node) -> bool:
        if reader.op is not GATHER or reader.inputs[1].op is not STEP:
            return False
        loop = reader.inputs[1].attr
        return loop.stops and loop.retraces is history.inputs[0].attr

    reads = [(source_of(y), x) for x in nodes if x.op not in VIEWS for y in x.inputs]
    return {x for x, reader in reads if x.op is HISTORY and not is_retraced(x, reader)}


class State:
    """A small state stays in registers, and a large one is read and written in its history.

    If nothing else reads that history, it has only two rows, which take turns.
    """

    def __init__(
        self, history: Node, is_kept: bool, is_carried: bool, is_unrolled: bool, access: Access
    ) -> None:
        self._access, self._loop = access, history.inputs[0].attr
        memory, depth = access.memory, access.builder.depth
        rows, *shape = history.static_shape
        self._rows, self._shape, self._dtype = rows, shape, history.dtype
        self._first = rows - 1 if self._loop.reverse else 0
        self.is_small, self._is_kept = is_small(shape), is_kept
        self._is_fixed = is_unrolled and not self.is_small
        self.registers = self.history = None
        if self.is_small and is_carried:
            self.registers = memory.contiguous(shape, history.dtype, depth + 1)
        if is_kept or not self.is_small:
            whole = [rows if is_kept else 2, *shape]
            if is_c_ordered(history):
                self.history = memory.contiguous(whole, history.dtype, depth)
            else:
                axis = None if (own := lane_axis(shape)) is None else own + 1
                self.history = memory.by_rows(whole, history.dtype, depth, axis)

    def start(self, index: Index, value: Value, end: Value | None) -> None:
        """Store an element of the initial state. Only a loop that stops has an `end`."""
        if self.history:
            b = self._access.builder
            first = end if end and self._loop.reverse else b.size(self._first, self)
            self._access.store(self._row(first, 0), index, value)
        if self.registers:
            self._access.store(self.registers, index, value)

    def _row(self, step: Value, shift: int) -> View:
        assert self.history
        b, row = self._access.builder, Affine.of(step).scaled(1, shift)
        if not self._is_kept:
            number = b.apply(ops.add, step, b.literal(shift))
            row = Affine.of(b.apply(ops.bit_and, number, b.literal(1)))
        return self.history.row(row)._replace(is_fixed=self._is_fixed)

    def before(self, step: Value) -> View:
        return self.registers or self._row(step, int(self._loop.reverse))

    def after(self, step: Value) -> list[View]:
        rows = [self._row(step, int(not self._loop.reverse))] if self.history else []
        return [self.registers, *rows] if self.registers else rows

    def current(self) -> Value:
        """Read a scalar state as it is now."""
        assert self.registers
        return self._access.load(self.registers, (), self._dtype, changes=True)

    def final(self, end: Value) -> View:
        """Copy the state in which the loop has stopped to a place that is known beforehand."""
        b = self._access.builder
        source = self.registers or self._row(b.size(0, self) if self._loop.reverse else end, 0)
        target = self._access.memory.by_rows(self._shape, self._dtype, b.depth)
        self._copy(source, target)
        return target

    def repeat_row(self, end: Value) -> None:
        """Fill the history's rows beyond `end`, which no step has written."""
        assert self.history
        b, source = self._access.builder, self._row(end, 0)
        start, stop = b.apply(ops.add, end, b.literal(1)), b.size(self._rows, self)
        if not self.is_small:
            with b.loop(start, stop, "up") as row:
                self._copy(source, self._row(row, 0))
            return
        for index in b.each_index(self._shape):
            value = self._access.load(source, index, self._dtype, changes=True)
            with self._lanes(start, stop) as (access, row):
                access.store(self.history.row(row), index, value)

    def _copy(self, source: View, target: View) -> None:
        def copy(access: Access, index: Index) -> None:
            access.store(target, index, access.load(source, index, self._dtype, changes=True))

        b, axis = self._access.builder, lane_axis(self._shape)
        if axis is None:
            for index in b.each_index(self._shape):
                copy(self._access, index)
            return
        with self._lanes(b.literal(0), b.size(self._shape[axis], (self, "lanes"))) as (access, row):
            for index in b.each_index(without_axis(self._shape, axis)):
                copy(access, (*index[:axis], row, *index[axis:]))

    @contextmanager
    def _lanes(self, start: Value, stop: Value) -> Iterator[tuple[Access, Affine]]:
        b = self._access.builder
        with b.loop(start, stop, "lanes") as first:
            count = b.apply(ops.subtract, stop, first)
            rows = Rows(first, count, b.pure("first", (count,), BOOL, True), first)
            yield Access(b, self._access.memory, rows), Affine.of(first)
