"""Where each node's elements live, and the loads and stores that reach them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ppl_core import ops
from ppl_core.graph.node import BOOL, FLOAT, INT, Node, scalar_of
from ppl_core.loops.builder import Builder
from ppl_core.loops.indices import UNROLL_LIMIT, ZERO, Affine, Index
from ppl_core.loops.ir import Buffer, Pointer, Value
from ppl_core.loops.target import Target
from ppl_core.rewrite.lanes import lane_axis
from ppl_core.staging.layout import ArrayRecipe, Layout

# Any other number might come from data, and so stays out of the source.
_LITERALS = (0, 1, -1, 0.5, -0.5, 2, math.inf, -math.inf)

STREAMED_SIZE = 2**18

LISTED = Value(INT)
"""Stands for each lane's entry in a list of indices."""


class View(NamedTuple):
    buffer: Buffer
    strides: tuple[int, ...]
    offset: Affine = ZERO
    has_lanes: bool = False
    """Whether each element is a vector, with the lane axis given a stride of 0."""
    is_padded: bool = False
    """Whether a whole vector may be stored at the end of the lane axis."""
    is_fixed: bool = False
    """Whether its strides are written in the source, although its offset is not."""

    def row(self, index: Affine) -> View:
        offset = self.offset.plus(index.scaled(self.strides[0]))
        return View(self.buffer, self.strides[1:], offset)


class Rows(NamedTuple):
    """The rows that one iteration of a lanes loop handles."""

    first: Value
    remaining: Value
    active: Value
    base: Value
    """The same as `first`, but also for the later vectors of a jammed loop."""
    vectors: int = 1


class Address(NamedTuple):
    pointer: Pointer
    lane_stride: int
    indices: Value | None
    """Each lane's further offset."""


def c_strides(shape: Sequence[int], unit: int = 1) -> tuple[int, ...]:
    return tuple([unit * math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def is_small(shape: Sequence[int]) -> bool:
    return lane_axis(shape) is None


def _storage(dtype: str) -> str:
    return FLOAT if dtype == FLOAT else INT


@dataclass
class Memory:
    """The buffers of one kernel."""

    target: Target
    views: dict[Node, View] = field(default_factory=dict)
    recipes: list[ArrayRecipe] = field(default_factory=list)
    _staged: dict[tuple[Node, int | None], Buffer] = field(default_factory=dict)
    _scalar_tables: dict[str, Buffer] = field(default_factory=dict)

    @property
    def block(self) -> int:
        return self.target.block

    def contiguous(self, shape: Sequence[int], dtype: str, depth: int) -> View:
        size = math.prod(shape)
        buffer = Buffer("work", _storage(dtype), size, depth=depth, is_fixed=is_small(shape))
        return View(buffer, c_strides(shape))

    def by_rows(
        self, shape: Sequence[int], dtype: str, depth: int, axis: int | None = None
    ) -> View:
        """Allocate with the lane axis, or `axis`, last and padded, so that loops move vectors."""
        axis = lane_axis(shape) if axis is None else axis
        if axis is None:
            return self.contiguous(shape, dtype, depth)
        padded = -(-shape[axis] // self.block) * self.block
        inner = [1 if i == axis else n for i, n in enumerate(shape)]
        strides = [1 if i == axis else s for i, s in enumerate(c_strides(inner, padded))]
        buffer = Buffer("work", _storage(dtype), padded * math.prod(inner), depth=depth)
        return View(buffer, tuple(strides), is_padded=True)

    def per_lane(self, shape: Sequence[int], dtype: str, depth: int, vectors: int = 1) -> View:
        """Allocate some vectors for each element of `shape`."""
        size, unit = math.prod(shape), vectors * self.block
        buffer = Buffer("work", _storage(dtype), size * unit, depth=depth)
        buffer.is_fixed = size <= self.target.longest_literal
        buffer.is_private = buffer.is_fixed and self.target.lanes_are_threads
        return View(buffer, c_strides(shape, unit), has_lanes=True)

    def io(self, number: int, node: Node) -> View:
        shape = node.static_shape
        buffer = Buffer("io", _storage(node.dtype), node.static_size, number)
        buffer.is_fixed = is_small(shape)
        return View(buffer, c_strides(shape))

    def _stage(self, nodes: list[Node], layout: Layout, size: int, is_fixed: bool) -> Buffer:
        dtype = _storage(nodes[0].dtype)
        self.recipes.append(ArrayRecipe(nodes, layout, dtype))
        return Buffer("array", dtype, size, len(self.recipes) - 1, is_fixed=is_fixed)

    def staged(self, node: Node, tiled_axis: int | None = None) -> View:
        """Stage data in C order, or in tiles of rows that a loop reads front to back."""
        shape = [1 if axis == tiled_axis else n for axis, n in enumerate(node.static_shape)]
        is_tiled = tiled_axis is not None
        if (node, tiled_axis) not in self._staged:
            layout = Layout(tiled_axis, self.target.tile if is_tiled else self.block)
            row_size = math.prod(shape)
            is_fixed = row_size <= self.target.longest_literal if is_tiled else is_small(shape)
            buffer = self._stage([node], layout, node.static_size, is_fixed)
            buffer.row_size = row_size if is_tiled and is_fixed else 0
            buffer.is_tiled = is_tiled
            self._staged[node, tiled_axis] = buffer
        strides = c_strides(shape, self.target.tile if is_tiled else 1)
        strides = tuple([0 if axis == tiled_axis else s for axis, s in enumerate(strides)])
        return View(self._staged[node, tiled_axis], strides, has_lanes=is_tiled)

    def staged_scalar(self, node: Node) -> View:
        """Give each use a slot of its own, so that equal numbers do not change the source."""
        dtype = _storage(node.dtype)
        if dtype not in self._scalar_tables:
            self._scalar_tables[dtype] = self._stage([node], Layout(), 0, True)
            self.recipes[-1].nodes.clear()
        buffer = self._scalar_tables[dtype]
        nodes = self.recipes[buffer.number].nodes
        nodes.append(node)
        return View(buffer, (0,) * node.ndim, Affine(len(nodes) - 1))

    def streams(self, buffer: Buffer) -> bool:
        """Whether it is data too large for the cache, which a CPU should fetch ahead."""
        is_large = buffer.space == "array" and buffer.size >= STREAMED_SIZE
        return is_large and not self.target.lanes_are_threads


class Access:
    """Loads and stores at one place in a kernel: inside a lanes loop if there are `rows`."""

    def __init__(self, builder: Builder, memory: Memory, rows: Rows | None = None) -> None:
        self.builder, self.memory, self.rows = builder, memory, rows

    def _number(self, n: int, buffer: Buffer) -> Value:
        if buffer.is_fixed or abs(n) <= 1:
            return self.builder.literal(n)
        return self.builder.size(n, buffer)

    def address(self, view: View, index: Index) -> Address:
        b, buffer = self.builder, view.buffer
        total, within = view.offset, 0
        # The least stride between vectors is the same for any data.
        least = min(filter(None, view.strides), default=0) if view.has_lanes else 0
        for i, stride in zip(index, view.strides, strict=True):
            if not i.terms and (view.is_fixed or (stride == least and i.constant < UNROLL_LIMIT)):
                within += i.constant * stride
            else:
                total = total.plus(i.scaled(stride))
        factors: dict[Value, int] = defaultdict(int)
        for value, factor in total.terms:
            factors[value] += factor
        offset, indices = self._number(total.constant, buffer), None
        counters = {value for i in index for value, _ in i.terms}
        for value in sorted(factors, key=lambda value: value.depth):
            factor = factors[value]
            is_literal = factor == least and value in counters
            number = b.literal(factor) if is_literal else self._number(factor, buffer)
            term = b.apply(ops.multiply, value, number)
            if value.is_vector:
                indices = b.apply(ops.add, indices, term) if indices else term
            else:
                offset = b.apply(ops.add, offset, term)
        offset = b.apply(ops.add, offset, b.literal(within))
        lane_stride = factors.get(self.rows.first, 0) if self.rows else 0
        address = Address(Pointer(buffer, offset), 1 if view.has_lanes else lane_stride, indices)
        buffer.is_addressed |= bool(address.lane_stride or indices)
        return address

    def load(self, view: View, index: Index, dtype: str, changes: bool = False) -> Value:
        """Read an element; one that `changes` in this loop is read anew each time."""
        b, storage = self.builder, view.buffer.dtype
        emit = b.here if changes else b.pure
        pointer, stride, indices = self.address(view, index)
        if not indices and stride in (0, 1):
            name = "load_streaming" if stride and self.memory.streams(view.buffer) else "load"
            value = emit(name, (pointer,), storage, stride == 1)
        else:
            assert self.rows
            if indices:
                value = emit("gather", (pointer, indices, self.rows.active), storage, True)
            else:
                args = (pointer, self._number(stride, view.buffer), self.rows.remaining)
                value = emit("load_strided", args, storage, True)
        return b.compare(ops.not_equal, value, b.literal(0)) if dtype == BOOL else value

    def storable(self, value: Value) -> Value:
        return self.builder.apply(ops.to_int, value, dtype=INT) if value.dtype == BOOL else value

    def store(self, view: View, index: Index, value: Value) -> None:
        b, value = self.builder, self.storable(value)
        pointer, stride, _ = self.address(view, index)
        if stride == 0:
            b.effect("store", pointer, value)
        elif stride == 1 and (view.has_lanes or view.is_padded):
            b.effect("store", pointer, b.splat(value))
        else:
            assert self.rows
            if stride == 1:
                b.effect("store_first", pointer, b.splat(value), self.rows.remaining)
            else:
                step = self._number(stride, view.buffer)
                b.effect("store_strided", pointer, step, b.splat(value), self.rows.remaining)

    def combine(self, view: View, index: Index, value: Value, op: ops.Elementwise) -> None:
        """Fold `value` into memory. Lanes may meet at one element only if indices are given."""
        b = self.builder
        pointer, _, indices = self.address(view, index)
        if indices:
            assert self.rows
            b.effect(f"scatter_{op.name}", pointer, indices, b.splat(value), self.rows.remaining)
        else:
            with b.update():
                old = self.load(view, index, value.dtype, changes=True)
                self.store(view, index, b.apply(op, old, value))

    def _listed(self, view: View, index: Index, indices: Pointer) -> tuple[Pointer, Pointer, Value]:
        """Return the pointer for an entry of 0, the list, and the step between entries."""
        pairs = zip(index, view.strides, strict=True)
        step = sum(k * stride for i, stride in pairs for x, k in i.terms if x is LISTED)
        rest = [i._replace(terms=tuple([t for t in i.terms if t[0] is not LISTED])) for i in index]
        view.buffer.is_addressed = True
        return self.address(view, tuple(rest)).pointer, indices, self._number(step, view.buffer)

    def load_listed(self, node: Node, index: Index, indices: Pointer) -> Value:
        b, view = self.builder, self.memory.views[node]
        value = b.pure("gather_listed", self._listed(view, index, indices), view.buffer.dtype, True)
        return b.compare(ops.not_equal, value, b.literal(0)) if node.dtype == BOOL else value

    def add_listed(self, view: View, index: Index, indices: Pointer, value: Value) -> None:
        assert self.rows
        b = self.builder
        value = b.apply(ops.where, self.rows.active, value, b.literal(0, FLOAT))
        lane_stride = b.literal(view.has_lanes)
        b.effect("scatter_listed", *self._listed(view, index, indices), lane_stride, value)

    def move_rows(
        self, name: str, tile: View, table: View, first: Index, indices: Pointer, width: int
    ) -> None:
        """Gather or scatter between a tile and the listed rows, whose starts are at `first`."""
        b = self.builder
        start, unit = self.address(tile, (ZERO,)).pointer, b.literal(tile.strides[0])
        b.effect(
            name, start, unit, *self._listed(table, first, indices), b.size(width, tile.buffer)
        )

    def element(self, node: Node, index: Index) -> Value:
        """Read an element of a node that is in memory, or of data."""
        b, memory = self.builder, self.memory
        if not node.is_data:
            return self.load(memory.views[node], index, node.dtype)
        number = scalar_of(node)
        if number is not None and (number in _LITERALS or number != number):
            return b.literal(number, node.dtype)
        if node.static_size == 1:
            return self.load(memory.staged_scalar(node), index, node.dtype)
        return self.load(self.data_view(node, index), index, node.dtype)

    def data_view(self, node: Node, index: Index) -> View:
        """Stage data in the layout that suits reading it at `index`."""
        b, memory = self.builder, self.memory
        row = Affine.of(self.rows.first) if self.rows else None
        if row not in index or node.static_size == node.shape[index.index(row)]:
            return memory.staged(node)
        assert self.rows
        axis = index.index(row)
        tile = b.apply(ops.bit_and, self.rows.base, b.literal(-memory.target.tile))
        lane = b.apply(ops.subtract, self.rows.base, tile)
        offset = Affine(0, ((tile, node.static_size // node.static_shape[axis]), (lane, 1)))
        return memory.staged(node, axis)._replace(offset=offset)
