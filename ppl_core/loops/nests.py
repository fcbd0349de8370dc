"""Inner loops: which ones a group's members share, and which values are kept between them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from ppl_core import ops
from ppl_core.graph.node import INT, Node
from ppl_core.loops.indices import ZERO, Affine, Index, through_views, unrolled_axes, without_axis
from ppl_core.loops.ir import Value
from ppl_core.loops.schedule import Group, element_operands, inner_shape, is_sink, space_of
from ppl_core.ops.reduction import Reduction
from ppl_core.rewrite.lanes import lane_axis

CHEAP = 2
"""A value that costs no more is computed twice rather than stored."""

Visit = tuple[Index, tuple[Value, ...]]
"""An element, in terms of the counters of the inner loops around it, outermost first."""


def looped_axes(extents: Sequence[int], limit: int) -> list[int]:
    unrolled = unrolled_axes(extents, limit)
    return [axis for axis in range(len(extents)) if axis not in unrolled]


def written_shape(node: Node) -> tuple[int, ...]:
    return space_of(node) if is_sink(node) else node.static_shape


class _Counters:
    """Stand-ins for loop counters. Nests of one owner share their leading loops of equal length."""

    def __init__(self, unroll_limit: int) -> None:
        self._unroll_limit = unroll_limit
        self._known: dict[Hashable, Value] = defaultdict(lambda: Value(INT))

    def over(self, shape: Sequence[int], axes: Sequence[int], owner: Hashable) -> Visit:
        index, counters, path = [ZERO] * len(shape), [], [owner]
        for position in looped_axes([shape[axis] for axis in axes], self._unroll_limit):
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


class Rounds:
    """The order of a group's inner loops, and the values that are kept between them.

    The members of a round share its loops. A member waits for the next round if it reads another
    at a different place in those loops, or needs the end of a reduction that runs in them.
    """

    def __init__(self, group: Group) -> None:
        self._group, self._counters = group, _Counters(group.unroll_limit)
        self.totals = dict.fromkeys(filter(self._is_total, group.members))
        """The reductions over inner loops that leave a few values for each row."""
        self.of: dict[Node, int] = {}
        """The round in which each member is computed."""
        self._costs: dict[Node, float] = {}
        """Of computing a member again, with the cheap ones that it needs."""
        for node in group.members:
            reads = list(self._reads(node, self._own_visit(node, None)))
            self.of[node] = max([self.of[x] + self._waits(x, at) for x, at in reads], default=0)
            cost = node.op.cost if isinstance(node.op, ops.Elementwise) else math.inf
            self._costs[node] = cost + sum(c for x in dict(reads) if (c := self._costs[x]) <= CHEAP)
        self.kept = self._worth_keeping()

    def has_loops(self, node: Node) -> bool:
        return bool(looped_axes(inner_shape(node.static_shape), self._group.unroll_limit))

    def _is_total(self, node: Node) -> bool:
        if not self._group.rows or not isinstance(node.op, Reduction) or is_sink(node):
            return False
        space = space_of(node)
        inner = without_axis(range(len(space)), lane_axis(space))
        looped = [inner[i] for i in looped_axes(inner_shape(space), self._group.unroll_limit)]
        return bool(looped) and all(axis in node.attr for axis in looped)

    def _own_visit(self, node: Node, number: int | None) -> Visit:
        shape = space_of(node) if node in self.totals else written_shape(node)
        return self._counters.over_all(shape, number)

    def _reads(self, node: Node, visit: Visit) -> Iterator[tuple[Node, Visit]]:
        if isinstance(node.op, Reduction) and not is_sink(node) and node not in self.totals:
            visit = self._counters.inside_reduction(node, visit)
        for operand, index in element_operands(node, visit[0]):
            source, index = through_views(operand, index)
            if source in self.of:
                yield source, _hoisted(index, visit[1])

    def _waits(self, source: Node, visit: Visit) -> bool:
        if source in self.totals:
            return True
        return self.has_loops(source) and visit != self._own_visit(source, None)

    def _worth_keeping(self) -> set[Node]:
        """Find the members that several inner loops would each compute, or one loop many times."""
        visits: dict[Node, set[Visit]] = defaultdict(set)
        kept = set()
        for node in reversed(self._group.members):
            own, at_home = visits.pop(node, set()), self._own_visit(node, self.of[node])
            if node in self._group.exported or is_sink(node):
                own.add(at_home)
            is_shared = len(own) > 1 + (self._costs[node] <= CHEAP) or any(map(_is_repeated, own))
            if node in self.totals:
                own = {at_home}
            elif is_shared and math.prod(inner_shape(node.static_shape)) > 1:
                kept.add(node)
                own = {at_home}
            for visit in own:
                for source, at in self._reads(node, visit):
                    visits[source].add(at)
        return kept
