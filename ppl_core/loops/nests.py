"""Inner loops: which ones a group's members share, and which values are kept between them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence

from ppl_core import ops
from ppl_core.graph.node import INT, Node
from ppl_core.loops.indices import ZERO, Affine, Index, through_views, unrolled_axes, without_axis
from ppl_core.loops.ir import Value
from ppl_core.loops.schedule import Group, element_operands, inner_shape, is_sink, space_of
from ppl_core.ops.reduction import Reduction
from ppl_core.rewrite.lanes import lane_axis

CHEAP = 2
"""An op that costs no more is computed twice rather than stored."""

Visit = tuple[Index, tuple[Value, ...]]
"""An element, in terms of the counters of the inner loops around it, outermost first."""


def looped_axes(extents: Sequence[int]) -> list[int]:
    unrolled = unrolled_axes(extents)
    return [axis for axis in range(len(extents)) if axis not in unrolled]


def written_shape(node: Node) -> tuple[int, ...]:
    return space_of(node) if is_sink(node) else node.static_shape


class _Counters:
    """Stand-ins for loop counters. Nests of one owner share their leading loops of equal length."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Value] = defaultdict(lambda: Value(INT))

    def over(self, shape: Sequence[int], axes: Sequence[int], owner: Hashable) -> Visit:
        index, counters, path = [ZERO] * len(shape), [], [owner]
        for position in looped_axes([shape[axis] for axis in axes]):
            path.append(shape[axes[position]])
            counters.append(self._known[tuple(path)])
            index[axes[position]] = Affine.of(counters[-1])
        return tuple(index), tuple(counters)

    def over_all(self, shape: Sequence[int], owner: Hashable) -> Visit:
        return self.over(shape, without_axis(range(len(shape)), lane_axis(shape)), owner)

    def inside_reduction(self, node: Node, visit: Visit) -> Visit:
        space, outer = space_of(node), iter(visit[0])
        inner, counters = self.over(space, node.attr, (node, visit))
        index = [i if axis in node.attr else next(outer) for axis, i in enumerate(inner)]
        return tuple(index), visit[1] + counters


def _hoisted(index: Index, counters: tuple[Value, ...]) -> Visit:
    """Leave the inner loops on which an element does not depend, and forget unrolled positions."""
    used = {value for i in index for value, _ in i.terms}
    while counters and counters[-1] not in used:
        counters = counters[:-1]
    return tuple([i if i.terms else ZERO for i in index]), counters


def _is_repeated(visit: Visit) -> bool:
    index, counters = visit
    return not {value for i in index for value, _ in i.terms}.issuperset(counters)


def worth_keeping(group: Group) -> set[Node]:
    """Find the members that several inner loops would each compute, or one loop many times."""
    members, counters = set(group.members), _Counters()
    visits: dict[Node, set[Visit]] = defaultdict(set)
    kept = set()
    for node in reversed(group.members):
        own = visits.pop(node, set())
        if node in group.exported or is_sink(node):
            own.add(counters.over_all(written_shape(node), group.rows))
        is_cheap = isinstance(node.op, ops.Elementwise) and node.op.cost <= CHEAP
        is_shared = len(own) > 1 + is_cheap or (not is_cheap and any(map(_is_repeated, own)))
        if is_shared and math.prod(inner_shape(node.static_shape)) > 1:
            kept.add(node)
            own = {counters.over_all(node.static_shape, node)}
        for visit in own:
            if isinstance(node.op, Reduction) and not is_sink(node):
                visit = counters.inside_reduction(node, visit)
            for operand, index in element_operands(node, visit[0]):
                source, index = through_views(operand, index)
                if source in members:
                    visits[source].add(_hoisted(index, visit[1]))
    return kept
