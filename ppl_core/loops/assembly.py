"""Making memory explicit.

An array that is built from pieces, or that must be contiguous, becomes an allocation, the writes
into it, and a node that stands for it once they are done. Each write is then fused like any other
node, into the loop that computes its piece.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, Op, Shape
from ppl_core.graph.variables import VARIABLE, variable
from ppl_core.graph.walk import is_data, toposort, use_counts
from ppl_core.loops.indices import VIEWS, pieces_of, source_of, start_of
from ppl_core.ops.axes import REARRANGE
from ppl_core.ops.indexing import GATHER, SCATTER, scatter_indices
from ppl_core.ops.loop import CARRY, HISTORY, LOOP, parts_of
from ppl_core.ops.shape import BROADCAST, CONCATENATE, EMBED, RESHAPE, SLICE, with_extent
from ppl_core.rewrite.lanes import lane_axis

Loops = frozenset[Hashable]

MIN_COLUMNS = 7
"""Narrower rows of a table are quicker to gather element by element."""
MAX_LAYERS = 4
"""Adding shifted pieces in place makes each load wait for a store, and a loop unsplittable."""


@dataclass(frozen=True, eq=False)
class Allocation:
    shape: Shape
    dtype: str
    loops: Loops
    needs_c_order: bool = False


class Window(NamedTuple):
    """Where a piece goes: along `axis`, or over the whole array if that is None."""

    axis: int | None = None
    start: int = 0
    step: int = 1
    adds: bool = False


class _Allocate(Op):
    def open_loops(self, attr: Allocation, inherited: Loops) -> Loops:
        return attr.loops


def _like_target(_: Any, target: Node, *operands: Node) -> tuple[Shape, str]:
    return target.shape, target.dtype


def _kernel_only(*_: Any) -> None:
    raise TypeError("memory operations exist only inside a kernel")


ALLOCATE = _Allocate("allocate", lambda attr, _: (attr.shape, attr.dtype), _kernel_only)
PUT = Op("put", _like_target, _kernel_only)
"""`(target, piece)`."""
SCATTER_INTO = Op("scatter_into", _like_target, _kernel_only)
"""`(target, values, *indices)`."""
WRITTEN = Op("written", _like_target, _kernel_only)
"""`(target, *writes)`: the target, after these writes."""

_NOT_DATA = variable("memory")


def _allocate(like: Node, loops: Loops, needs_c_order: bool = False) -> Node:
    return ALLOCATE(_NOT_DATA, attr=Allocation(like.shape, like.dtype, loops, needs_c_order))


def copy_of(x: Node, loops: Loops, needs_c_order: bool = False) -> Node:
    target = _allocate(x, loops, needs_c_order)
    return WRITTEN(target, PUT(target, x, attr=Window()))


def allocation_of(node: Node) -> Node:
    while node.op is not ALLOCATE:
        node = node.inputs[0]
    return node


def is_staged(node: Node) -> bool:
    """Whether NumPy computes it beforehand. A transposed or repeated array is not stored again."""
    return node.is_data and node.op not in (REARRANGE, BROADCAST)


def is_c_ordered(node: Node) -> bool:
    """Otherwise an allocation or history has its lane axis last, so that loops move vectors."""
    shape = node.static_shape
    if node.op is HISTORY and lane_axis(shape[1:]) is not None:
        return _has_lanes_last(shape[1:])  # Each step moves vectors.
    if node.op is CARRY:
        return _has_lanes_last(shape)
    if node.op is ALLOCATE and node.attr.needs_c_order:
        return True
    return lane_axis(shape) is None or node.static_size == max(shape)


def _has_lanes_last(shape: Sequence[int]) -> bool:
    axis = lane_axis(shape)
    return axis is None or all(n == 1 for n in shape[axis + 1 :])


def is_strided(x: Node, rows: int | None) -> bool:
    """Whether a loop over `rows` finds the elements of x apart in memory."""
    x = source_of(x)
    x = allocation_of(x) if x.op is WRITTEN else x
    has_c_order = x.op is RESHAPE or isinstance(x.op, ops.Call)
    if x.is_data or not (has_c_order or (x.op in (HISTORY, ALLOCATE) and is_c_ordered(x))):
        return False
    shape = x.static_shape
    return not _has_lanes_last(shape) and max(shape) - (x.op is HISTORY) == rows


def _is_contiguous(x: Node) -> bool:
    while x.op in VIEWS and not is_staged(x):
        shape = x.inputs[0].static_shape
        if x.op is SLICE:
            keeps_order = x.attr[1] == 1 and all(n == 1 for n in shape[: x.attr[0]])
        elif x.op is REARRANGE:
            moved = [axis for axis in x.attr if axis is not None and shape[axis] > 1]
            keeps_order = moved == sorted(moved)
        else:
            keeps_order = False
        if not keeps_order:
            return False
        x = x.inputs[0]
    if x.is_data or isinstance(x.op, ops.Call):
        return True
    if x.op in (HISTORY, CARRY, WRITTEN):
        return is_c_ordered(allocation_of(x) if x.op is WRITTEN else x)
    return x.op in (VARIABLE, RESHAPE)


def moves_rows(node: Node) -> bool:
    """Whether a gather or scatter picks rows of a table many times, each with several columns."""
    if node.op is GATHER:
        (table, index, *others), axis = node.inputs, node.attr
    elif node.op in (SCATTER, SCATTER_INTO) and node.attr.mode == "add":
        table, index = node, node.inputs[1 + (node.op is SCATTER_INTO)]
        others, axis = [node] * (node.attr.rank - 1), node.attr.axis
    else:
        return False
    if others or axis or table.ndim != 2 or table.dtype != FLOAT or table.is_data:
        return False
    rows, columns = table.static_shape
    is_long = index.static_size >= 2 * rows and max(index.static_shape, default=1) > columns
    return index.is_data and is_long and columns >= MIN_COLUMNS


def _is_built_in_memory(node: Node) -> bool:
    """Pieces side by side on any other axis are computed row by row, and need no memory."""
    if node.op is EMBED:
        return node.attr[0] == lane_axis(node.static_shape)
    if node.op is CONCATENATE:
        return node.attr == lane_axis(node.static_shape)
    return node.op is SCATTER


Piece = tuple[int, Node]
"""A start on the joined axis, and what goes there."""


def _join(like: Node, axis: int, pieces: Sequence[Piece]) -> Node:
    """Put pieces, in order and apart, at their starts, and zeros between them."""
    target, writes, end = _allocate(like, like.loops), [], 0
    for start, piece in [*pieces, (like.static_shape[axis], None)]:
        if start > end:
            gap = ops.zeros(with_extent(like.shape, axis, start - end), like.dtype)
            writes.append(PUT(target, gap, attr=Window(axis, end)))
        if piece is not None:
            writes.append(PUT(target, piece, attr=Window(axis, start)))
            end = start + piece.static_shape[axis]
    return WRITTEN(target, *writes)


def _layers(embeddings: Sequence[Node]) -> list[list[Piece]] | None:
    """Share embeddings among a few arrays, so that none overlap; None if that takes too many."""
    layers: list[list[Piece]] = []
    for x in sorted(embeddings, key=start_of):
        start, axis = start_of(x), x.attr[0]
        free = [each for each in layers if each[-1][0] + each[-1][1].static_shape[axis] <= start]
        if not free:
            layers.append([])
        (free[0] if free else layers[-1]).append((start, x.inputs[0]))
        if len(layers) > MAX_LAYERS:
            return None
    return layers


def _build(like: Node, parts: Sequence[Node]) -> Node:
    """Build one concatenation, or the sum of embeddings and scatters."""
    first = parts[0]
    if first.op is CONCATENATE:
        return _join(like, first.attr, [(start, x) for x, _, start, _ in pieces_of(first)])
    if all(x.op is EMBED and x.attr[1] == 1 for x in parts) and (layers := _layers(parts)):
        return functools.reduce(ops.add, [_join(like, first.attr[0], each) for each in layers])
    zeroed = copy_of(ops.zeros(like.shape, like.dtype), like.loops, any(map(moves_rows, parts)))
    writes = [
        SCATTER_INTO(zeroed, x.inputs[0], *scatter_indices(x), attr=x.attr)
        if x.op is SCATTER
        else PUT(zeroed, x.inputs[0], attr=Window(x.attr[0], start_of(x), x.attr[1], adds=True))
        for x in parts
    ]
    return WRITTEN(zeroed, *writes)


class _Assembler:
    def __init__(self, outputs: Sequence[Node], unrolled: Loops) -> None:
        self.uses, self.unrolled = use_counts(outputs), unrolled
        self.new: dict[Node, Node] = {}
        self.copies: dict[Node, Node] = {}
        order = [x for x in toposort(outputs, is_data) if not x.is_data]
        self.summands = {
            x
            for node in order
            if node.op is ops.add and lane_axis(node.static_shape) is not None
            for x in node.inputs
            if self._joins_sum(x, node)
        }
        for node in order:
            if node not in self.summands:
                self.new[node] = self._rewrite(node)

    def _joins_sum(self, x: Node, total: Node) -> bool:
        if x.is_data or self.uses[x] > 1 or x.shape != total.shape or x.loops != total.loops:
            return False
        if x.loops & self.unrolled:
            return False
        if x.op is SCATTER:
            return x.attr.mode == "add"
        return x.op is ops.add or (x.op is EMBED and _is_built_in_memory(x))

    def _on_new_inputs(self, node: Node) -> Node:
        return node.with_inputs([self.new.get(x, x) for x in node.inputs])

    def _contiguous(self, x: Node) -> Node:
        if x not in self.copies:
            self.copies[x] = x if _is_contiguous(x) else copy_of(x, x.loops, needs_c_order=True)
        return self.copies[x]

    def _rewrite(self, old: Node) -> Node:
        if old.op is ops.add and not self.summands.isdisjoint(old.inputs):
            return self._sum(old)
        node = self._on_new_inputs(old)
        if node.loops & self.unrolled or (node.op is LOOP and node.attr in self.unrolled):
            return node
        if _is_built_in_memory(node):
            return _build(node, [node])
        if node.op is RESHAPE or moves_rows(node):
            return node.with_inputs([self._contiguous(node.inputs[0]), *node.inputs[1:]])
        if isinstance(node.op, ops.Call):
            return node.with_inputs([self._contiguous(x) for x in node.inputs])
        if node.op is LOOP:
            count, initials, updates = parts_of(node)
            copies = [copy_of(x, node.loops | {node.attr}) for x in updates]
            return node.with_inputs([count, *initials, *copies])
        return node

    def _sum(self, root: Node) -> Node:
        """Let all the embeddings and scatters of one sum write into the same array."""
        tree = toposort([root], lambda x: x is not root and not self._is_inner_add(x))
        parts = [self._on_new_inputs(x) for x in tree if x in self.summands and x.op is not ops.add]
        dense: dict[Node, Node | None] = {}
        for node in tree:
            if node is root or self._is_inner_add(node):
                terms = [term for x in node.inputs if (term := dense[x]) is not None]
                dense[node] = functools.reduce(ops.add, terms) if terms else None
            else:
                dense[node] = None if node in self.summands else self.new.get(node, node)
        rest = dense[root]
        if not parts:
            assert rest is not None
            return rest
        return _build(root, parts) if rest is None else _build(root, parts) + rest

    def _is_inner_add(self, x: Node) -> bool:
        return x.op is ops.add and x in self.summands


def assemble(outputs: Sequence[Node], unrolled: Loops) -> tuple[list[Node], dict[Node, Node]]:
    """Return each output as an array of its own, which nothing else reads, and what nodes became.

    The bodies of `unrolled` loops need no memory.
    """
    assembler = _Assembler(outputs, unrolled)
    results = []
    for output in outputs:
        node = assembler.new.get(output, output)
        # Adding into an array reads past its end, which the caller's arrays do not allow.
        is_ready = node.op is WRITTEN and assembler.uses[output] == 1
        if not is_ready or any(x.op is PUT and x.attr.adds for x in node.inputs):
            node = copy_of(node, node.loops)
        results.append(node)
    return results, assembler.new
