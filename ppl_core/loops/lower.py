"""From a schedule to the steps of a kernel."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node
from ppl_core.graph.walk import is_data, toposort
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
from ppl_core.loops.case_loops import emit_cases, in_chunks
from ppl_core.loops.groups import GroupEmitter, chunk_rows
from ppl_core.loops.indices import UNROLL_LIMIT, ZERO, Index, literal_indices, through_views
from ppl_core.loops.ir import Instruction, LoopProgram, Pointer, Step, Value
from ppl_core.loops.memory import Access, Memory, View, c_strides
from ppl_core.loops.order import finish_values_early
from ppl_core.loops.schedule import Group, cost_of, schedule
from ppl_core.loops.states import State, read_whole
from ppl_core.loops.target import CPU, Target
from ppl_core.loops.unrolled import StepElements, Unrolled
from ppl_core.ops.loop import FINAL, HISTORY, LOOP, STEP, Loop, parts_of
from ppl_core.ops.shape import RESHAPE

SEQUENTIAL_PENALTY = 8
"""How much slower an operation is as a scalar that waits for the last step than in a vector."""
UNROLLED_PENALTY = 4
"""And as one of many scalars that do not wait for each other."""
LOOP_COST = 300
"""Of starting a loop over rows, and waiting for its results."""
USUAL_STEPS = 32
"""Of a loop that stops, since its limit says little."""
SPEED_UPS = {1: 1.0, 2: 1.25, 4: 1.5}
"""Of a loop that takes so many vectors at once."""


class Lowering:
    """Lowers a graph on construction; `program`, `memory` and `routines` hold the result."""

    def __init__(
        self, inputs: Sequence[Node], outputs: Sequence[Node], target: Target, unrolled: Unrolled
    ) -> None:
        self.program = LoopProgram()
        self.memory = Memory(target)
        self.routines: list[Routine] = []
        self._steps: dict[Node, Value] = {}
        self._results: dict[Node, View] = {}
        self._placed: dict[Node, View] = {}
        self._repeats = 1.0

        results, new = assemble(outputs, frozenset(unrolled.operations))
        self._operations = unrolled.operations
        self._patterns = {new.get(x, x): pattern for x, pattern in unrolled.patterns.items()}
        order = toposort(results, is_data)
        self._read = {x for x in order if x.op in (HISTORY, FINAL)}
        self._read_whole = read_whole(order)
        for number, node in enumerate(inputs):
            self.memory.views[node] = self.memory.io(number, node)
        for number, node in enumerate(results, len(inputs)):
            self._placed[allocation_of(node)] = self.memory.io(number, node)
        split = warps.chunk_rows if target.lanes_are_threads else chunk_rows
        merge = warps.merge_chunks if target.lanes_are_threads else GroupEmitter.merge_chunks
        for item in schedule([node for node in results if node.static_size]):
            builder = Builder(self.program.sizes, target.longest_literal)
            if isinstance(item, Node) and (chunked := self._emit_cases_in_chunks(item, builder)):
                self.program.steps.append(chunked)
                continue
            rows_per_chunk = split(item, target.tile) if isinstance(item, Group) else None
            if isinstance(item, Group) and rows_per_chunk:
                emitter = self._emit_group(item, builder, rows_per_chunk)
                self.program.steps.append(
                    Step(builder.body, emitter.chunk, emitter.chunk_count, emitter.seat)
                )
                step = merge(emitter, Builder(self.program.sizes, target.longest_literal))
            else:
                self._emit(item, builder)
                step = Step(builder.body)
            if step.body:
                self.program.steps.append(step)

    def _count(self, operations: float, cost: float) -> None:
        self.program.operations += self._repeats * operations
        self.program.cost += self._repeats * cost

    def _emit_group(self, group: Group, b: Builder, rows_per_chunk: int | None) -> GroupEmitter:
        emitter = GroupEmitter(group, b, self.memory, self._steps, rows_per_chunk)
        if group.rows:
            padded = math.ceil(group.rows / CPU.block) * CPU.block
            cost = LOOP_COST + cost_of(group) * padded / group.rows / SPEED_UPS[emitter.vectors]
        else:
            cost = SEQUENTIAL_PENALTY * cost_of(group)
        self._count(cost_of(group), cost)
        b.unroll_limit = group.unroll_limit
        emitter.emit()
        b.unroll_limit = UNROLL_LIMIT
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
        elif item.op in (HISTORY, FINAL):
            views[item] = self._results[item]
        elif isinstance(item.op, ops.Call):
            views[item] = self._emit_call(item, [self._start_of(x) for x in item.inputs], b)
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

    def _emit_call(self, node: Node, operands: Sequence[View], b: Builder) -> View:
        assert isinstance(node.op, ops.Call)
        site, result = node.op.site(node), self._allocate(node, b)
        self._count(site.cost, site.cost)
        if isinstance(site, ops.CaseSite):
            arrays = [self._pointer(x, b) for x in (result, *operands)]
            emit_cases(node, site, arrays, b, self.memory)
            return result
        if self.memory.target.lanes_are_threads:
            warps.check_call(node, site)
        scratch = self.memory.contiguous([site.scratch], FLOAT, b.depth)
        scratch.buffer.is_fixed = False
        arrays = [self._pointer(view, b) for view in (result, *operands, scratch)]
        sizes = [b.size(n, (node, i)) for i, n in enumerate(site.sizes)]
        b.effect("call", site, len(self.routines), *arrays, *map(b.literal, site.literals), *sizes)
        self.routines += site.routines
        return result

    def _emit_cases_in_chunks(self, node: Node, b: Builder) -> Step | None:
        site = node.op.site(node) if isinstance(node.op, ops.Call) else None
        if not isinstance(site, ops.CaseSite):
            return None
        if (step := in_chunks(node, site, b, self.memory)) is None:
            return None
        result = self.memory.views[node] = self._allocate(node, b)
        arrays = [self._pointer(x, b) for x in (result, *map(self._start_of, node.inputs))]
        emit_cases(node, site, arrays, b, self.memory, step)
        self._count(site.cost, site.cost)
        return step

    def _pointer(self, view: View, b: Builder) -> Pointer:
        view.buffer.is_addressed = True
        return Access(b, self.memory).address(view._replace(strides=()), ()).pointer

    def _element(self, access: Access, node: Node, index: Index) -> Value:
        node, index = through_views(node, index)
        return self._steps[node] if node.op is STEP else access.element(node, index)

    def _emit_loop(self, node: Node, b: Builder) -> None:
        loop, access = node.attr, Access(b, self.memory)
        (length,), (_, initials, updates) = node.static_shape, parts_of(node)
        carries = {carry.attr.number: carry for carry in loop.carries_in(updates)}
        states: dict[int, State] = {}
        end = self._element(access, initials[-1], ()) if loop.stops else None
        for number, initial in enumerate(initials):
            history, final = HISTORY(node, attr=number), FINAL(node, attr=number)
            if self._read.isdisjoint([history, final]) and number not in carries:
                continue
            is_carried = number in carries or final in self._read
            state = states[number] = State(
                history, history in self._read, is_carried, loop in self._operations, access
            )
            if state.history:
                self._results[history] = state.history
            for index in b.each_index(initial.static_shape):
                state.start(index, self._element(access, initial, index), end)

        repeats, stop = min(length, USUAL_STEPS) if end else length, end or b.size(length, node)
        self._repeats *= repeats
        with b.loop(b.literal(0), stop, "down" if loop.reverse else "up") as step:
            self._steps[loop.step()] = step
            for number, carry in carries.items():
                self.memory.views[carry] = states[number].before(step)
            pairs = [(updates[number], state) for number, state in states.items()]
            if loop in self._operations:
                self._emit_unrolled_step(loop, pairs, access)
            else:
                self._emit_step(loop, pairs, access)
            if loop.stops and not loop.reverse:
                following = b.apply(ops.add, step, b.literal(1))
                now = states[len(initials) - 1].current()
                b.effect("break_if", b.compare(ops.less_equal, now, following))
        self._repeats /= repeats
        if loop.stops:
            self._finish_stopped(node, states)

    def _finish_stopped(self, node: Node, states: dict[int, State]) -> None:
        end = states[max(states)].current()
        for number, state in states.items():
            if (final := FINAL(node, attr=number)) in self._read:
                self._results[final] = state.final(end)
            if HISTORY(node, attr=number) in self._read_whole:
                state.repeat_row(end)

    def _emit_step(self, loop: Loop, states: Sequence[tuple[Node, State]], access: Access) -> None:
        b, step = access.builder, self._steps[loop.step()]
        for update, state in states:
            if not state.is_small:
                (self._placed[allocation_of(update)],) = state.after(step)
        for item in schedule([update for update, _ in states if update.static_size], loop):
            self._emit(item, b)
        for update, state in states:
            for index in b.each_index(update.static_shape) if state.is_small else ():
                value = access.element(update, index)
                for target in state.after(step):
                    access.store(target, index, value)

    def _emit_unrolled_step(
        self, loop: Loop, states: Sequence[tuple[Node, State]], access: Access
    ) -> None:
        call = functools.partial(self._emit_call, b=access.builder)
        elements = StepElements(loop, access, self._steps, self._patterns, call)
        step, delayed = self._steps[loop.step()], []
        for update, state in states:
            for index in literal_indices(update.static_shape):
                value = elements.value(update, index)
                for target in state.after(step):
                    if target is state.registers:  # Other elements may still read the old one.
                        delayed.append((target, index, value))
                    else:
                        access.store(target, index, value)
        scope = access.builder.scope
        block = [x for x in scope if isinstance(x, Instruction) and x.op != "call"]
        if len(block) == len(scope):
            scope[:] = finish_values_early(block, [value for *_, value in delayed])
        for store in delayed:
            access.store(*store)
        self._count(self._operations[loop], UNROLLED_PENALTY * self._operations[loop])
