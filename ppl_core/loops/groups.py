"""One group as a loop: its accumulators, its stores, and its chunks if it is long."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from ppl_core import ops
from ppl_core.graph.node import BOOL, FLOAT, INT, Node, scalar_of
from ppl_core.loops.assembly import PUT, SCATTER_INTO, allocation_of, moves_rows
from ppl_core.loops.builder import Builder
from ppl_core.loops.elements import Elements, has_list, replace_at
from ppl_core.loops.indices import ZERO, Affine, Index, unrolled_axes
from ppl_core.loops.ir import Step, Value
from ppl_core.loops.jam import jam, later_rows, vectors_at_once
from ppl_core.loops.memory import Access, Memory, Rows, View
from ppl_core.loops.nests import Rounds, looped_axes, written_shape
from ppl_core.loops.schedule import Group, cost_of, inner_shape, is_sink, reduces_rows, space_of
from ppl_core.ops.reduction import SUM_OF_LOGS, Reduction
from ppl_core.ops.shape import CONCATENATE, EMBED
from ppl_core.rewrite.lanes import lane_axis

CHUNK_COST = 2**17
"""Operations in a chunk: far more than handing it to a thread, and its data stays in cache."""
MIN_CHUNKS = 8
MIN_CHUNK_ROWS = 64
MIN_ROWS_PER_TARGET = 32
_MOST_DOUBLINGS = 250
"""In each of four vectors, before a product could overflow."""
_IN_PIECES = (CONCATENATE, EMBED)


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


def _grows_slowly(factors: Node) -> bool:
    """Whether they are the 1 + exp(-|x|) of a softplus, and too few in a row to overflow."""
    if factors.op is not ops.add or scalar_of(factors.inputs[0]) != 1:
        return False
    x = factors.inputs[1]
    if x.op is ops.where and scalar_of(x.inputs[2]) == 0:
        x = x.inputs[1]
    for op in (ops.exp, ops.negative, ops.absolute):
        if x.op is not op:
            return False
        x = x.inputs[0]
    return math.prod(inner_shape(factors.static_shape)) <= _MOST_DOUBLINGS


class Work(NamedTuple):
    """Something to emit at each index of a shape."""

    shape: tuple[int, ...]
    emit: Callable[[Index], None]


class _Accumulator:
    """A vector of partial results for each element of a reduction over rows."""

    def __init__(self, node: Node, emitter: GroupEmitter) -> None:
        assert isinstance(node.op, Reduction)
        self.node, self.op, self.builder = node, node.op, emitter.builder
        b, space = self.builder, space_of(node)
        inner_axes = [axis for axis in range(len(space)) if axis != lane_axis(space)]
        unrolled = {inner_axes[i] for i in unrolled_axes(inner_shape(space), b.unroll_limit)}
        start = b.splat(b.identity(self.op.identity, node.dtype))
        self.variables: dict[Index, Value] = {}
        self.view = None
        if not all(axis in unrolled or axis in node.attr for axis in inner_axes):
            self.view = emitter.borrowed(
                emitter.memory.per_lane(node.static_shape, node.dtype, b.depth)
            )
        for index in b.each_index(node.static_shape):
            if self.view:
                emitter.access.store(self.view, index, start)
            else:
                self.variables[index] = b.declare(start)
        if self.op is SUM_OF_LOGS:
            self.exponent = b.declare(b.splat(b.literal(0, FLOAT)))
        self.grows_slowly = self.op is SUM_OF_LOGS and _grows_slowly(node.inputs[0])

    def _read(self, access: Access, index: Index) -> Value:
        if self.view:
            return access.load(self.view, index, self.node.dtype, changes=True)
        return self.builder.read(self.variables[index])

    def add(self, access: Access, at: Index, value: Value) -> None:
        with self.builder.update():
            self._add(
                access, tuple([i for a, i in enumerate(at) if a not in self.node.attr]), value
            )

    def _add(self, access: Access, index: Index, value: Value) -> None:
        assert access.rows
        b = self.builder
        old = self._read(access, index)
        new = b.apply(ops.where, access.rows.active, b.apply(self.op.combine, old, value), old)
        if self.op is SUM_OF_LOGS and not self.grows_slowly:
            new = self._without_exponent(new)
        if self.view:
            access.store(self.view, index, new)
        else:
            b.effect("assign", self.variables[index], new)

    def _without_exponent(self, product: Value) -> Value:
        """A running product's exponent is kept apart."""
        b = self.builder
        exponent = b.pure("exponent", (product,), FLOAT, True)
        b.effect("assign", self.exponent, b.apply(ops.add, b.read(self.exponent), exponent))
        return b.pure("mantissa", (product,), FLOAT, True)

    def end_iteration(self) -> None:
        if self.grows_slowly:
            product = self.variables[()]
            self.builder.effect(
                "assign", product, self._without_exponent(self.builder.read(product))
            )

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
        self.seat = Value(INT) if self.chunk and not memory.target.lanes_are_threads else self.chunk
        self.chunk_count = -(-group.rows // rows_per_chunk) if group.rows and rows_per_chunk else 1
        self.vectors = vectors_at_once(group, rows_per_chunk or group.rows or 0, memory.target)
        self.accumulators: dict[Node, _Accumulator] = {}
        self.lane_copies: dict[Node, View] = {}
        self.partials: dict[Node, View] = {}
        self.outputs = [x for x in group.members if x in group.exported or is_sink(x)]
        for node in self.outputs:
            if node.op in (PUT, SCATTER_INTO):
                memory.views[node] = memory.views[allocation_of(node)]
            else:
                memory.views[node] = memory.by_rows(node.static_shape, node.dtype, builder.depth)

    def _own(self, view: View, owner: Value | None) -> View:
        """Give each chunk, or each seat, a copy of a new buffer."""
        if not owner or view.buffer.is_private:
            return view
        stride = -(-view.buffer.size // self.memory.block) * self.memory.block
        view.buffer.size = stride * self.chunk_count
        view.buffer.is_addressed = True
        return view._replace(offset=Affine(0, ((owner, stride),)))

    def borrowed(self, view: View) -> View:
        """Place scratch memory. The chunks that a thread runs in turn reuse it, from its cache."""
        return self._own(view, self.seat)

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
        vectors = self.vectors
        with b.loop(start, stop, "lanes", vectors) as first:
            count = b.apply(ops.subtract, stop, first)
            # Values of their own, so that jamming can tell what each vector needs anew.
            base = b.here("read", (first,), INT, False) if vectors > 1 else first
            copies = [later_rows(b, first, count, k) for k in range(1, vectors)]
            header = len(b.scope)
            rows = Rows(first, count, b.pure("first", (count,), BOOL, True), base, vectors)
            self._emit_rows(Access(b, self.memory, rows))
            if copies:
                b.scope[header:] = jam(b.scope[header:], copies)
            for accumulator in self.accumulators.values():
                accumulator.end_iteration()
        for node, accumulator in self.accumulators.items():
            accumulator.finish(self.access, self._target(node))
        for node, copies_by_lane in self.lane_copies.items():
            self._add_lane_copies(node, copies_by_lane)

    def _add_lane_copies(self, node: Node, copies: View) -> None:
        for index in self.builder.each_index(node.static_shape):
            lanes = self.access.load(copies, index, FLOAT, changes=True)
            total = self.builder.pure("reduce_add", (lanes,), FLOAT)
            self.access.combine(self._target(node), index, total, ops.add)

    def _prepare_folding(self, node: Node) -> None:
        b, shape = self.builder, node.static_shape
        if self.chunk:
            self.partials[node] = self._own(
                self.memory.contiguous(shape, node.dtype, b.depth), self.chunk
            )
        if node.op is not SCATTER_INTO:
            self.accumulators[node] = _Accumulator(node, self)
        elif self.chunk:
            for index in b.each_index(shape):
                self.access.store(self.partials[node], index, b.literal(0, node.dtype))
        if node.op is SCATTER_INTO and self._is_crowded(node):
            copies = self.lane_copies[node] = self.borrowed(
                self.memory.per_lane(shape, FLOAT, b.depth)
            )
            for index in b.each_index(shape):
                self.access.store(copies, index, b.splat(b.literal(0, FLOAT)))

    def _is_crowded(self, scatter: Node) -> bool:
        """Lanes that add to one element wait for each other, so each gets a small target's copy."""
        values = scatter.inputs[1].static_size // self.chunk_count
        is_by_element = self._is_listed(scatter) and not self._scatters_rows(scatter)
        return is_by_element and values >= MIN_ROWS_PER_TARGET * scatter.static_size

    def _scatters_rows(self, node: Node) -> bool:
        """It reads past the end of a row, which the caller's arrays do not allow."""
        if node.op is not SCATTER_INTO or not moves_rows(node) or not self._is_listed(node):
            return False
        return self._target(node).buffer.space == "work" and self._target(node).strides[-1] == 1

    def _is_listed(self, scatter: Node) -> bool:
        is_sum = scatter.attr.mode == "add" and scatter.dtype == FLOAT
        return is_sum and has_list(scatter, self.memory.target)

    def _target(self, node: Node) -> View:
        return self.partials.get(node) or self.memory.views[node]

    def _emit_rows(self, access: Access) -> None:
        rounds = Rounds(self.group)
        elements = Elements(self.group, rounds.kept, access, self.steps, self.borrowed)
        by_round: dict[int, list[Node]] = defaultdict(list)
        for node in self.group.members:
            by_round[rounds.of[node]].append(node)
        outputs, late = set(self.outputs), list[Work]()
        for number in range(max(by_round) + 2):
            work, late, stored = late, [], {}
            for node in by_round[number]:
                if node in rounds.totals:
                    elements.start_total(node)
                    work.append(Work(space_of(node), partial(elements.add_to_total, node)))
                elif node in rounds.kept and rounds.has_loops(node) and node.op not in _IN_PIECES:
                    stored[node] = view = elements.start_keeping(node)
                    work.append(Work(node.static_shape, partial(elements.store, node, view)))
                if node in outputs and self._scatters_rows(node):
                    work.append(Work(space_of(node)[:-1], partial(self._add_rows, elements, node)))
                elif node in outputs:
                    write = Work(written_shape(node), partial(self._write, elements, node))
                    (late if node in rounds.totals else work).append(write)
            self._emit_nest(work, elements, ())
            elements.finish_keeping(stored)

    def _emit_nest(self, work: list[Work], elements: Elements, opened: tuple[Value, ...]) -> None:
        """Work whose next inner loops have one length shares that loop."""
        deeper: dict[int, list[Work]] = defaultdict(list)
        for each in work:
            extents = inner_shape(each.shape)
            if left := looped_axes(extents, self.group.unroll_limit)[len(opened) :]:
                deeper[extents[left[0]]].append(each)
                continue
            for inner in self.builder.each_index(extents, opened):
                each.emit(elements.with_row(each.shape, inner))
        for length, sharers in deeper.items():
            with self.builder.counting_to(length) as counter:
                self._emit_nest(sharers, elements, (*opened, counter))

    def _write(self, elements: Elements, node: Node, index: Index) -> None:
        access, target = elements.access, self._target(node)
        if node in self.accumulators:
            self.accumulators[node].add(access, index, elements.value(node.inputs[0], index))
        elif node.op is SCATTER_INTO:
            value = elements.value(node.inputs[1], index)
            if self._is_listed(node):
                at, indices = elements.listed(node, index)
                access.add_listed(self.lane_copies.get(node, target), at, indices, value)
                return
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

    def _add_rows(self, elements: Elements, node: Node, index: Index) -> None:
        access, tile, width = elements.access, elements.new_tile(node), node.static_shape[-1]
        assert access.rows
        b = self.builder
        for column in b.each_index([width]):
            value = elements.value(node.inputs[1], (*index, *column))
            access.store(
                tile, column, b.apply(ops.where, access.rows.active, value, b.literal(0, FLOAT))
            )
        first, indices = elements.listed(node, (*index, ZERO))
        access.move_rows("scatter_rows", tile, self._target(node), first, indices, width)

    def _fold_lanes(self, value: Value, op: ops.Elementwise, rows: Rows) -> Value:
        """Every lane scatters to one element, as its index was broadcast. Zero changes nothing."""
        b = self.builder
        lanes = b.apply(ops.where, rows.active, value, b.literal(0, value.dtype))
        return b.pure(f"reduce_{op.name}", (lanes,), value.dtype)

    def merge_chunks(self, builder: Builder) -> Step:
        """Fold the chunks' results in their order, whichever threads computed them."""
        access = Access(builder, self.memory)
        for node, view in self.partials.items():
            target, op = self.memory.views[node], folding_op(node)
            ((_, stride),) = view.offset.terms
            for chunk in self._chunks(builder, node):
                source = view._replace(offset=chunk.scaled(stride))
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
