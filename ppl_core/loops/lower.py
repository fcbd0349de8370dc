"""From a schedule to the steps of a kernel."""

from __future__ import annotations

from collections.abc import Sequence

from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node
from ppl_core.kernel import Routine
from ppl_core.loops import warps
from ppl_core.loops.assembly import (
    ALLOCATE,
    WRITTEN,
    allocation_of,
    assemble,
    is_c_ordered,
)
from ppl_core.loops.builder import Builder
from ppl_core.loops.groups import GroupEmitter, chunk_rows, cost_of
from ppl_core.loops.indices import ZERO, Affine, Index, through_views
from ppl_core.loops.ir import LoopProgram, Pointer, Step, Value
from ppl_core.loops.memory import Access, Memory, View, c_strides, is_small
from ppl_core.loops.schedule import Group, schedule
from ppl_core.loops.target import Target
from ppl_core.ops.loop import HISTORY, LOOP, STEP, parts_of
from ppl_core.ops.shape import RESHAPE

SEQUENTIAL_PENALTY = 8
"""How much slower an operation is as a scalar that waits for the last step than in a vector."""


class Lowering:
    """Lowers a graph on construction; `program`, `memory` and `routines` hold the result."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node], target: Target) -> None:
        self.program = LoopProgram()
        self.memory = Memory(target)
        self.routines: list[Routine] = []
        self._steps: dict[Node, Value] = {}
        self._histories: dict[Node, list[View]] = {}
        self._placed: dict[Node, View] = {}
        self._repeats = 1.0

        results = assemble(outputs)
        for number, node in enumerate(inputs):
            self.memory.views[node] = self.memory.io(number, node)
        for number, node in enumerate(results, len(inputs)):
            self._placed[allocation_of(node)] = self.memory.io(number, node)
        split = warps.chunk_rows if target.lanes_are_threads else chunk_rows
        merge = warps.merge_chunks if target.lanes_are_threads else GroupEmitter.merge_chunks
        for item in schedule([node for node in results if node.static_size]):
            builder = Builder(self.program.sizes, target.longest_literal)
            rows_per_chunk = split(item, target.block) if isinstance(item, Group) else None
            if isinstance(item, Group) and rows_per_chunk:
                emitter = self._emit_group(item, builder, rows_per_chunk)
                self.program.steps.append(Step(builder.body, emitter.chunk, emitter.chunk_count))
                step = merge(emitter, Builder(self.program.sizes, target.longest_literal))
            else:
                self._emit(item, builder)
                step = Step(builder.body)
            if step.body:
                self.program.steps.append(step)

    def _emit_group(self, group: Group, b: Builder, rows_per_chunk: int | None) -> GroupEmitter:
        self.program.cost += (
            self._repeats * cost_of(group) * (1 if group.rows else SEQUENTIAL_PENALTY)
        )
        emitter = GroupEmitter(group, b, self.memory, self._steps, rows_per_chunk)
        emitter.emit()
        return emitter

    def _emit(self, item: Group | Node, b: Builder) -> None:
        views = self.memory.views
        if isinstance(item, Group):
            self._emit_group(item, b, None)
        elif item.op is ALLOCATE:
            views[item] = self._placed.get(item) or self._allocate(item, b)
        elif item.op is WRITTEN:
            views[item] = views[item.inputs[0]]
        elif item.op is RESHAPE:
            start = self._start_of(item.inputs[0])
            views[item] = View(start.buffer, c_strides(item.static_shape), start.offset)
        elif item.op is LOOP:
            self._emit_loop(item, b)
        elif item.op is HISTORY:
            views[item] = self._histories[item.inputs[0]][item.attr]
        elif isinstance(item.op, ops.Call):
            self._emit_call(item, item.op.site(item), b)
        else:
            raise NotImplementedError(f"`{item.op.name}` cannot run in a kernel")

    def _allocate(self, like: Node, b: Builder) -> View:
        is_contiguous = isinstance(like.op, ops.Call) or is_c_ordered(like)
        allocate = self.memory.contiguous if is_contiguous else self.memory.by_rows
        # Its pieces lie side by side, so none may store past its end.
        return allocate(like.static_shape, like.dtype, b.depth)._replace(is_padded=False)

    def _start_of(self, contiguous: Node) -> View:
        """A view of the first element of an array that is known to be in C order."""
        if contiguous.is_data:
            return self.memory.staged(contiguous)._replace(strides=())
        source, index = through_views(contiguous, (ZERO,) * contiguous.ndim)
        view = self.memory.views[source]
        for i in index:
            view = view.row(i)
        return view

    def _emit_call(self, node: Node, site: ops.CallSite, b: Builder) -> None:
        def pointer(view: View) -> Pointer:
            view.buffer.is_addressed = True
            return access.address(view._replace(strides=()), ()).pointer

        if site.routines and self.memory.target.lanes_are_threads:
            raise NotImplementedError(warps.refusal(node, site))
        access = Access(b, self.memory)
        result = self.memory.views[node] = self._allocate(node, b)
        scratch = self.memory.contiguous([site.scratch], FLOAT, b.depth)
        scratch.buffer.is_fixed = False
        arrays = [pointer(view) for view in (result, *map(self._start_of, node.inputs), scratch)]
        sizes = [b.size(n, (node, i)) for i, n in enumerate(site.sizes)]
        b.effect("call", site, len(self.routines), *arrays, *map(b.literal, site.literals), *sizes)
        self.routines += site.routines
        self.program.cost += self._repeats * site.cost

    def _element(self, access: Access, node: Node, index: Index) -> Value:
        node, index = through_views(node, index)
        return self._steps[node] if node.op is STEP else access.element(node, index)

    def _emit_loop(self, node: Node, b: Builder) -> None:
        """A large state is read and written in its history; a small one stays in registers."""
        loop, memory, access = node.attr, self.memory, Access(b, self.memory)
        (length,), (_, initials, updates) = node.static_shape, parts_of(node)
        histories, registers = [], {}
        for number, initial in enumerate(initials):
            like = HISTORY(node, attr=number)
            histories.append(self._allocate(like, b))
            targets = [histories[-1].row(Affine(length if loop.reverse else 0))]
            if is_small(initial.static_shape):
                registers[number] = memory.contiguous(initial.static_shape, like.dtype, b.depth + 1)
                targets.append(registers[number])
            for index in b.each_index(initial.static_shape):
                for target in targets:
                    access.store(target, index, self._element(access, initial, index))
        self._histories[node] = histories

        self._repeats *= length
        with b.loop(b.literal(0), b.size(length, node), "down" if loop.reverse else "up") as step:
            self._steps[loop.step()] = step
            before = Affine.of(step).scaled(1, int(loop.reverse))
            after = Affine.of(step).scaled(1, int(not loop.reverse))
            for carry in loop.carries_in(updates):
                number = carry.attr.number
                memory.views[carry] = registers.get(number) or histories[number].row(before)
            for number, update in enumerate(updates):
                if number not in registers:
                    self._placed[allocation_of(update)] = histories[number].row(after)
            for item in schedule([x for x in updates if x.static_size], loop):
                self._emit(item, b)
            for number, register in registers.items():
                for index in b.each_index(updates[number].static_shape):
                    value = access.element(updates[number], index)
                    access.store(register, index, value)
                    access.store(histories[number].row(after), index, value)
        self._repeats /= length
