"""Where a recurrence keeps each of its states."""

from __future__ import annotations

from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.loops.assembly import is_c_ordered
from ppl_core.loops.indices import Affine, Index
from ppl_core.loops.ir import Value
from ppl_core.loops.memory import Access, View, is_small
from ppl_core.rewrite.lanes import lane_axis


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

    def start(self, index: Index, value: Value) -> None:
        if self.history:
            first = self._access.builder.size(self._first, self)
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
