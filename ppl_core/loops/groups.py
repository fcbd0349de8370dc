"""One group as a loop: its accumulators, its stores, and its chunks if it is long."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

from ppl_core import ops
from ppl_core.graph.node import BOOL, FLOAT, INT, Node
from ppl_core.loops.assembly import PUT, SCATTER_INTO, allocation_of
from ppl_core.loops.builder import Builder
from ppl_core.loops.elements import Elements, replace_at
from ppl_core.loops.indices import ZERO, Affine, Index, unrolled_axes
from ppl_core.loops.ir import Step, Value
from ppl_core.loops.memory import Access, Memory, Rows, View
from ppl_core.loops.nests import looped_axes, written_shape
from ppl_core.loops.schedule import Group, inner_shape, is_sink, reduces_rows, space_of
from ppl_core.ops.reduction import SUM_OF_LOGS, Reduction
from ppl_core.rewrite.lanes import lane_axis

CHUNK_COST = 2**17
"""Operations in a chunk: far more than handing it to a thread, and its data stays in cache."""
MIN_CHUNKS = 8
MIN_CHUNK_ROWS = 64


def cost_of(group: Group) -> float:
    def unit_cost(node: Node) -> float:
        if isinstance(node.op, ops.Elementwise):
            return node.op.cost
        return 1 if isinstance(node.op, Reduction) or node.op is PUT else 8

    return sum(unit_cost(node) * math.prod(space_of(node)) for node in group.members)


def folding_op(node: Node) -> ops.Elementwise:
    if isinstance(node.op, Reduction):
        return ops.add if node.op is SUM_OF_LOGS else node.op.combine
    return ops.add if node.attr.mode == "add" else ops.maximum


def folded(group: Group) -> list[Node]:
    """The members to whose elements many rows contribute."""
    return [x for x in group.members if x.op is SCATTER_INTO or reduces_rows(x)]


def can_split(group: Group) -> bool:
    return not any(x.op is PUT and x.attr.adds for x in group.members)


def chunk_rows(group: Group, block: int) -> int | None:
    """Choose the rows in each chunk from sizes alone, or None for a loop to keep whole."""
    if not group.rows or not can_split(group):
        return None
    cost = cost_of(group)
    # Each chunk has its own copy of the folded results, and one thread merges them all.
    merged = sum(x.static_size for x in folded(group))
    count = min(cost // max(CHUNK_COST, 512 * merged), group.rows // MIN_CHUNK_ROWS)
    if count < (MIN_CHUNKS if 512 * merged < CHUNK_COST else 2):
        return None
    return math.ceil(group.rows / count / block) * block


class _Accumulator:
    """A vector of partial results for each element of a reduction over rows."""

    def __init__(self, node: Node, emitter: GroupEmitter) -> None:
        assert isinstance(node.op, Reduction)
        self.node, self.op, self.builder = node, node.op, emitter.builder
        b, space = self.builder, space_of(node)
        inner_axes = [axis for axis in range(len(space)) if axis != lane_axis(space)]
        unrolled = {inner_axes[i] for i in unrolled_axes(inner_shape(space))}
        start = b.splat(b.identity(self.op.identity, node.dtype))
        self.variables: dict[Index, Value] = {}
        self.view = None
        if not all(axis in unrolled or axis in node.attr for axis in inner_axes):
            self.view = emitter.own(emitter.memory.per_lane(node.static_shape, node.dtype, b.depth))
        for index in b.each_index(node.static_shape):
            if self.view:
                emitter.access.store(self.view, index, start)
            else:
                self.variables[index] = b.declare(start)
        if self.op is SUM_OF_LOGS:
            self.exponent = b.declare(b.splat(b.literal(0, FLOAT)))

    def _read(self, access: Access, index: Index) -> Value:
        if self.view:
            return access.load(self.view, index, self.node.dtype, changes=True)
        return self.builder.read(self.variables[index])

    def add(self, access: Access, at: Index, value: Value) -> None:
        assert access.rows
        b = self.builder
        index = tuple([i for axis, i in enumerate(at) if axis not in self.node.attr])
        old = self._read(access, index)
        new = b.apply(ops.where, access.rows.active, b.apply(self.op.combine, old, value), old)
        if self.op is SUM_OF_LOGS:  # A running product, whose exponent is kept apart.
            exponent = b.pure("exponent", (new,), FLOAT, True)
            b.effect("assign", self.exponent, b.apply(ops.add, b.read(self.exponent), exponent))
            new = b.pure("mantissa", (new,), FLOAT, True)
        if self.view:
            access.store(self.view, index, new)
        else:
            b.effect("assign", self.variables[index], new)

    def finish(self, access: Access, target: View) -> None:
        b = self.builder
        for index in b.each_index(self.node.static_shape):
            lanes = self._read(access, index)
            if self.op is SUM_OF_LOGS:
                scale = b.apply(ops.multiply, b.read(self.exponent), b.literal(math.log(2), FLOAT))
                lanes = b.apply(ops.add, b.apply(ops.log, lanes), scale)
            access.store(target, index, b.pure(f"reduce_{self.op.c}", (lanes,), self.node.dtype))


class GroupEmitter:
    def __init__(
        self,
        group: Group,
        builder: Builder,
        memory: Memory,
        steps: dict[Node, Value],
        rows_per_chunk: int | None = None,
    ) -> None:
        self.group, self.builder, self.memory, self.steps = group, builder, memory, steps
        self.access = Access(builder, memory)
        self.rows_per_chunk = rows_per_chunk
        self.chunk = Value(INT) if rows_per_chunk else None
        self.chunk_count = -(-group.rows // rows_per_chunk) if group.rows and rows_per_chunk else 1
        self.accumulators: dict[Node, _Accumulator] = {}
        self.partials: dict[Node, View] = {}
        self.outputs = [x for x in group.members if x in group.exported or is_sink(x)]
        for node in self.outputs:
            if node.op in (PUT, SCATTER_INTO):
                memory.views[node] = memory.views[allocation_of(node)]
            else:
                memory.views[node] = memory.by_rows(node.static_shape, node.dtype, builder.depth)

    def own(self, view: View) -> View:
        """Give each chunk a copy of a new buffer."""
        if not self.chunk or view.buffer.is_private:
            return view
        stride = -(-view.buffer.size // self.memory.block) * self.memory.block
        view.buffer.size = stride * self.chunk_count
        view.buffer.is_addressed = True
        return view._replace(offset=Affine(0, ((self.chunk, stride),)))

    def emit(self) -> None:
        b, total = self.builder, self.group.rows
        if total is None:
            self._emit_rows(self.access)
            return
        start, stop = b.literal(0), b.size(total, self)
        if self.chunk and self.rows_per_chunk:
            length = b.size(self.rows_per_chunk, self.chunk)
            start = b.apply(ops.multiply, self.chunk, length)
            stop = b.apply(ops.minimum, b.apply(ops.add, start, length), stop)
        for node in folded(self.group):
            self._prepare_folding(node)
        with b.loop(start, stop, "lanes") as first:
            count = b.apply(ops.subtract, stop, first)
            rows = Rows(first, count, b.pure("first", (count,), BOOL, True))
            self._emit_rows(Access(b, self.memory, rows))
        for node, accumulator in self.accumulators.items():
            accumulator.finish(self.access, self._target(node))

    def _prepare_folding(self, node: Node) -> None:
        b, shape = self.builder, node.static_shape
        if self.chunk:
            self.partials[node] = self.own(self.memory.contiguous(shape, node.dtype, b.depth))
        if node.op is not SCATTER_INTO:
            self.accumulators[node] = _Accumulator(node, self)
        elif self.chunk:
            for index in b.each_index(shape):
                self.access.store(self.partials[node], index, b.literal(0, node.dtype))

    def _target(self, node: Node) -> View:
        return self.partials.get(node) or self.memory.views[node]

    def _emit_rows(self, access: Access) -> None:
        self._emit_nest(self.outputs, Elements(self.group, access, self.steps, self.own), ())

    def _emit_nest(self, nodes: list[Node], elements: Elements, opened: tuple[Value, ...]) -> None:
        """Nodes whose next inner loops have one length share that loop."""
        deeper: dict[int, list[Node]] = defaultdict(list)
        for node in nodes:
            shape = written_shape(node)
            extents = inner_shape(shape)
            if left := looped_axes(extents)[len(opened) :]:
                deeper[extents[left[0]]].append(node)
                continue
            for inner in self.builder.each_index(extents, opened):
                self._write(node, elements, elements.with_row(shape, inner))
        for length, sharers in deeper.items():
            with self.builder.counting_to(length) as counter:
                self._emit_nest(sharers, elements, (*opened, counter))

    def _write(self, node: Node, elements: Elements, index: Index) -> None:
        access, target = elements.access, self._target(node)
        if node in self.accumulators:
            self.accumulators[node].add(access, index, elements.value(node.inputs[0], index))
        elif node.op is SCATTER_INTO:
            value = elements.value(node.inputs[1], index)
            at = elements.indirect(node, index)
            if access.rows and not _spreads_lanes(at, access.rows):
                value = self._fold_lanes(value, folding_op(node), access.rows)
            access.combine(target, at, value, folding_op(node))
        elif node.op is PUT:
            axis, start, step, adds = node.attr
            value = elements.value(node.inputs[1], index)
            if axis is not None:
                index = replace_at(index, axis, index[axis].scaled(step, start))
            if adds:
                access.combine(target, index, value, ops.add)
            else:
                access.store(target, index, value)
        else:
            access.store(target, index, elements.value(node, index))

    def _fold_lanes(self, value: Value, op: ops.Elementwise, rows: Rows) -> Value:
        """Every lane scatters to one element, as its index was broadcast. Zero changes nothing."""
        b = self.builder
        lanes = b.apply(ops.where, rows.active, value, b.literal(0, value.dtype))
        return b.pure(f"reduce_{op.name}", (lanes,), value.dtype)

    def merge_chunks(self, builder: Builder) -> Step:
        """Fold the chunks' results in their order, whichever threads computed them."""
        access = Access(builder, self.memory)
        for node, partial in self.partials.items():
            target, op = self.memory.views[node], folding_op(node)
            ((_, stride),) = partial.offset.terms
            for chunk in self._chunks(builder, node):
                source = partial._replace(offset=chunk.scaled(stride))
                for index in builder.each_index(node.static_shape):
                    value = access.load(source, index, node.dtype)
                    if chunk.terms or node.op is SCATTER_INTO:
                        access.combine(target, index, value, op)
                    else:
                        access.store(target, index, value)
        return Step(builder.body)

    def _chunks(self, builder: Builder, owner: Node) -> Iterator[Affine]:
        yield ZERO
        with builder.loop(builder.literal(1), builder.size(self.chunk_count, owner), "up") as chunk:
            yield Affine.of(chunk)


def _spreads_lanes(index: Index, rows: Rows) -> bool:
    return any(value.is_vector or value is rows.first for i in index for value, _ in i.terms)
