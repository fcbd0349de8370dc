"""Computing the elements of a group's members, each where it is first needed."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from ppl_core import ops
from ppl_core.graph.node import BOOL, FLOAT, INT, Node
from ppl_core.loops.assembly import moves_rows
from ppl_core.loops.indices import (
    VIEWS,
    ZERO,
    Affine,
    Index,
    pieces_of,
    through_view,
    through_views,
    unrolled_axes,
)
from ppl_core.loops.ir import Pointer, Value
from ppl_core.loops.memory import LISTED, Access, View
from ppl_core.loops.schedule import (
    Group,
    element_operands,
    index_operands,
    inner_shape,
    space_of,
)
from ppl_core.loops.target import Target
from ppl_core.ops.indexing import GATHER
from ppl_core.ops.loop import STEP
from ppl_core.ops.reduction import Reduction
from ppl_core.ops.shape import CONCATENATE, EMBED, SLICE
from ppl_core.rewrite.lanes import lane_axis


def replace_at(index: Index, axis: int, value: Affine) -> Index:
    return (*index[:axis], value, *index[axis + 1 :])


def has_list(node: Node, target: Target) -> bool:
    """Whether a gather or scatter has one index, which is data and runs over the rows.

    It is then read straight from memory, and its padding of zeros makes a mask needless.
    """
    space = space_of(node)
    axis, row = lane_axis(space), Affine.of(Value(INT))
    if axis is None or target.lanes_are_threads:
        return False
    probe = tuple([row if i == axis else ZERO for i in range(len(space))])
    (index, at), *others = index_operands(node, probe)[0]
    while index.op in VIEWS:
        if index.op is SLICE and at[index.attr[0]] == row:
            return False  # What follows its end is no padding.
        index, at = through_view(index, at)
    return not others and index.is_data and row in at


class Elements:
    """The values of one iteration of a group's loop, or of a group of scalars."""

    def __init__(
        self,
        group: Group,
        kept: set[Node],
        access: Access,
        steps: dict[Node, Value],
        own: Callable[[View], View],
    ) -> None:
        """`own` turns a view of scratch memory into the part that the running chunk owns."""
        self.access, self.builder = access, access.builder
        self._members = set(group.members)
        self._kept = set(kept)
        self._steps, self._own = steps, own
        self._depth = self.builder.depth
        self._values: dict[tuple[Node, Index], Value] = {}
        self._scratch: dict[Node, View] = {}
        self._rows: dict[tuple[Node, Pointer], View] = {}
        self._totals: dict[Node, dict[Index, Value]] = {}

    def with_row(self, shape: Sequence[int], inner: Index) -> Index:
        axis = lane_axis(shape)
        if axis is None or not self.access.rows:
            return inner
        return (*inner[:axis], Affine.of(self.access.rows.first), *inner[axis:])

    def each_index(self, shape: Sequence[int]) -> Iterator[Index]:
        for inner in self.builder.each_index(inner_shape(shape)):
            yield self.with_row(shape, inner)

    def value(self, node: Node, index: Index) -> Value:
        node, index = through_views(node, index)
        if node.op is STEP:
            return self._steps[node]
        if not self._is_member(node):
            return self.access.element(node, index)
        if (node, index) not in self._values:
            if self._needs_scratch(node, index):
                value = self.access.load(self._keep(node), index, node.dtype)
            else:
                value = self._compute(node, index)
            self._values[node, index] = value
        return self._values[node, index]

    def start_total(self, node: Node) -> None:
        """Begin a reduction whose inner loops the caller runs."""
        b = self.builder
        assert isinstance(node.op, Reduction)
        start = b.splat(b.identity(node.op.identity, node.dtype))
        self._totals[node] = {i: b.declare(start) for i in self.each_index(node.static_shape)}

    def add_to_total(self, node: Node, at: Index) -> None:
        b, value = self.builder, self.value(node.inputs[0], at)
        assert isinstance(node.op, Reduction)
        total = self._totals[node][tuple([i for a, i in enumerate(at) if a not in node.attr])]
        b.effect("assign", total, b.apply(node.op.combine, b.read(total), value))

    def _is_member(self, node: Node) -> bool:
        return node in self._members

    def _needs_scratch(self, node: Node, index: Index) -> bool:
        if node.op in (CONCATENATE, EMBED) and index[next(pieces_of(node))[1]].terms:
            return True
        if node not in self._kept and node not in self._totals:
            return False
        axis = lane_axis(node.static_shape)
        moves = any(i.terms for a, i in enumerate(index) if a != axis)
        return moves or math.prod(inner_shape(node.static_shape)) > self.builder.unroll_limit

    def start_keeping(self, node: Node) -> View:
        """Return scratch memory for the caller's loops to fill. Until then, it is not read."""
        self._kept.remove(node)
        return self._new_scratch(node)

    def store(self, node: Node, view: View, index: Index) -> None:
        self.access.store(view, index, self.value(node, index))

    def finish_keeping(self, views: dict[Node, View]) -> None:
        self._kept.update(views)
        self._scratch |= views

    def _new_scratch(self, node: Node) -> View:
        memory, shape = self.access.memory, node.static_shape
        axis = lane_axis(shape)
        if axis is None:
            return memory.contiguous(shape, node.dtype, self._depth)
        assert self.access.rows
        view = memory.per_lane(
            inner_shape(shape), node.dtype, self._depth, self.access.rows.vectors
        )
        view.buffer.is_tiled = True
        return self._own(view)._replace(strides=(*view.strides[:axis], 0, *view.strides[axis:]))

    def _keep(self, node: Node) -> View:
        """Compute all of this iteration's elements of `node` into scratch memory."""
        if node in self._scratch:
            return self._scratch[node]
        view, shape = self._new_scratch(node), node.static_shape
        with self.builder.outside(self._depth):
            if node.op is not CONCATENATE:
                for index in self.each_index(shape):
                    zero = self.builder.literal(0, node.dtype)
                    value = zero if node.op is EMBED else self._compute(node, index)
                    self.access.store(view, index, value)
            for piece, at, start, step in (
                pieces_of(node) if node.op in (CONCATENATE, EMBED) else ()
            ):
                for index in self.each_index(piece.static_shape):
                    target = replace_at(index, at, index[at].scaled(step, start))
                    self.access.store(view, target, self.value(piece, index))
        self._scratch[node] = view
        return view

    def _compute(self, node: Node, index: Index) -> Value:
        op = node.op
        if isinstance(op, ops.Elementwise):
            args = [self.value(x, at) for x, at in element_operands(node, index)]
            if op is ops.wrap_index:
                return self._wrap(*args)
            return self.builder.apply(op, *args, dtype=node.dtype)
        if node in self._totals:
            with self.builder.outside(self._depth):
                return self.builder.read(self._totals[node][index])
        if isinstance(op, Reduction):
            return self._reduce(node, op, index)
        if op is GATHER:
            if self.access.rows and has_list(node, self.access.memory.target):
                at, indices = self.listed(node, index)
                if moves_rows(node):
                    return self.access.load(self._row_of(node, indices), index[-1:], FLOAT)
                source, at = through_views(node.inputs[0], at)
                if not source.is_data:
                    return self.access.load_listed(source, at, indices)
            return self.value(node.inputs[0], self.indirect(node, index))
        for piece, axis, start, step in pieces_of(node):
            position, remainder = divmod(index[axis].constant - start, step)
            if not remainder and 0 <= position < piece.static_shape[axis]:
                return self.value(piece, replace_at(index, axis, Affine(position)))
        return self.builder.literal(0, node.dtype)

    def indirect(self, node: Node, index: Index) -> Index:
        """The element that a gather reads, or that a scatter writes."""
        operands, start, end = index_operands(node, index)
        picked = [Affine.of(self.value(x, at)) for x, at in operands]
        return (*index[:start], *picked, *index[end:])

    def listed(self, node: Node, index: Index) -> tuple[Index, Pointer]:
        """Like `indirect`, with `LISTED` for the index that the pointer leads to."""
        ((x, at),), start, end = index_operands(node, index)
        x, at = through_views(x, at)
        pointer = self.access.address(self.access.data_view(x, at), at).pointer
        return (*index[:start], Affine.of(LISTED), *index[end:]), pointer

    def _row_of(self, gather: Node, indices: Pointer) -> View:
        """Gather a whole row for each lane, as soon as its index is known."""
        key = (gather, indices)
        if key not in self._rows:
            origin, first = through_views(gather.inputs[0], (Affine.of(LISTED), ZERO))
            with self.builder.outside(max(self._depth, indices.offset.depth)):
                self._rows[key] = tile = self.new_tile(gather)
                view = self.access.memory.views[origin]
                self.access.move_rows(
                    "gather_rows", tile, view, first, indices, gather.static_shape[-1]
                )
        return self._rows[key]

    def new_tile(self, node: Node) -> View:
        """Return scratch memory for each lane's row of a table."""
        assert self.access.rows
        memory, width = self.access.memory, node.static_shape[-1]
        padded = -(-width // memory.block) * memory.block
        view = memory.per_lane([padded], FLOAT, self.builder.depth, self.access.rows.vectors)
        view.buffer.is_tiled = view.buffer.is_addressed = True
        return self._own(view)

    def _wrap(self, position: Value, length: Value) -> Value:
        """A bad index is reported, and replaced by one that is safe to use until then."""
        b, zero = self.builder, self.builder.literal(0)
        from_end = b.apply(ops.add, position, length)
        position = b.apply(ops.where, b.compare(ops.less, position, zero), from_end, position)
        below, above = (
            b.compare(ops.less, position, zero),
            b.compare(ops.less_equal, length, position),
        )
        bad = reported = b.apply(ops.bit_or, below, above)
        if bad.is_vector:
            assert self.access.rows
            reported = b.pure("any", (b.apply(ops.bit_and, bad, self.access.rows.active),), BOOL)
        b.effect("flag_bad_index", reported)
        return b.apply(ops.where, bad, zero, position)

    def _reduced_indices(self, extents: Sequence[int]) -> tuple[bool, Iterator[Index]]:
        """Say whether a reduction is unrolled, and yield its indices."""
        return len(unrolled_axes(extents, self.builder.unroll_limit)) == len(
            extents
        ), self.builder.each_index(extents)

    def _reduce(self, node: Node, op: Reduction, index: Index) -> Value:
        b, x = self.builder, node.inputs[0]
        extents = [x.static_shape[axis] for axis in node.attr]
        is_unrolled, indices = self._reduced_indices(extents)
        with b.outside(max([self._depth, *[v.depth for i in index for v, _ in i.terms]])):
            variable = total = None
            if not is_unrolled:
                start = b.identity(op.identity, node.dtype)
                variable = b.declare(b.splat(start) if self.access.rows else start)
            for reduced in indices:
                inner, outer = iter(reduced), iter(index)
                at = tuple([next(inner if axis in node.attr else outer) for axis in range(x.ndim)])
                value = self.value(x, at)
                if variable:
                    b.effect("assign", variable, b.apply(op.combine, b.read(variable), value))
                else:
                    total = b.apply(op.combine, total, value) if total else value
            return total or b.read(variable)  # type: ignore[arg-type]
