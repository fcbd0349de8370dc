"""Which element of its operands an element of a node reads, and which axis runs across lanes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ppl_core.graph.extents import as_extent
from ppl_core.graph.node import Node
from ppl_core.loops.ir import Value
from ppl_core.ops.axes import REARRANGE
from ppl_core.ops.shape import BROADCAST, EMBED, SLICE

UNROLL_LIMIT = 9

VIEWS = (REARRANGE, BROADCAST, SLICE)


class Affine(NamedTuple):
    """A constant plus multiples of integer values."""

    constant: int = 0
    terms: tuple[tuple[Value, int], ...] = ()

    @staticmethod
    def of(value: Value) -> Affine:
        return Affine(0, ((value, 1),))

    def scaled(self, factor: int, shift: int = 0) -> Affine:
        terms = tuple([(x, k * factor) for x, k in self.terms]) if factor else ()
        return Affine(self.constant * factor + shift, terms)

    def plus(self, other: Affine) -> Affine:
        return Affine(self.constant + other.constant, self.terms + other.terms)


Index = tuple[Affine, ...]
ZERO = Affine()


def literal_indices(shape: Sequence[int]) -> Iterator[Index]:
    return itertools.product(*[[Affine(i) for i in range(n)] for n in shape])


def without_axis(shape: Sequence[int], axis: int | None) -> tuple[int, ...]:
    return tuple([n for i, n in enumerate(shape) if i != axis])


def unrolled_axes(extents: Sequence[int], limit: int) -> set[int]:
    chosen, copies = set(), 1
    for axis in sorted(range(len(extents)), key=lambda axis: (extents[axis], -axis)):
        copies *= extents[axis]
        if copies <= limit:
            chosen.add(axis)
    return chosen


def broadcast_index(shape: Sequence[int], index: Index) -> Index:
    trailing = index[len(index) - len(shape) :]
    return tuple([ZERO if n == 1 else i for n, i in zip(shape, trailing, strict=True)])


def start_of(window: Node) -> int:
    """Where a slice or an embedding starts."""
    start = as_extent(window.inputs[1])
    assert isinstance(start, int)
    return start


def source_of(node: Node) -> Node:
    while node.op in VIEWS:
        node = node.inputs[0]
    return node


def through_view(view: Node, index: Index) -> tuple[Node, Index]:
    x = view.inputs[0]
    if view.op is BROADCAST:
        return x, broadcast_index(x.static_shape, index)
    if view.op is REARRANGE:
        order = view.attr
        return x, tuple([index[order.index(a)] if a in order else ZERO for a in range(x.ndim)])
    axis, step = view.attr
    return x, (*index[:axis], index[axis].scaled(step, start_of(view)), *index[axis + 1 :])


def through_views(node: Node, index: Index) -> tuple[Node, Index]:
    """Follow an element through views, which compute nothing, to the node that holds it."""
    while node.op in VIEWS:
        node, index = through_view(node, index)
    return node, index


def pieces_of(node: Node) -> Iterator[tuple[Node, int, int, int]]:
    """Yield the pieces of a concatenation or embedding, each with its axis, start and step."""
    if node.op is EMBED:
        yield node.inputs[0], node.attr[0], start_of(node), node.attr[1]
        return
    start = 0
    for piece in node.inputs:
        yield piece, node.attr, start, 1
        start += piece.static_shape[node.attr]
