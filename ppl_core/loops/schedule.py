"""Fusion: which nodes share a loop, and in what order the loops run."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ppl_core import ops
from ppl_core.graph.node import INT, Node
from ppl_core.graph.variables import VARIABLE
from ppl_core.loops.assembly import PUT, SCATTER_INTO, WRITTEN, is_strided
from ppl_core.loops.indices import (
    UNROLL_LIMIT,
    ZERO,
    Affine,
    Index,
    broadcast_index,
    source_of,
    through_views,
    unrolled_axes,
    without_axis,
)
from ppl_core.loops.ir import Value
from ppl_core.ops.indexing import GATHER
from ppl_core.ops.loop import CARRY, FINAL, HISTORY, LOOP, STEP, Loop, invariants_of, parts_of
from ppl_core.ops.reduction import Reduction
from ppl_core.ops.shape import CONCATENATE, EMBED, RESHAPE
from ppl_core.rewrite.lanes import MIN_ROWS, lane_axis

# Compilers are slower than linear in a function's length, and emitting a group recurses.
MAX_GROUP_SIZE = 600
MAX_GROUP_DEPTH = 90
MANY_ROWS = 64
UNROLLED_IN_SHORT, UNROLLED_IN_REPEATED, UNROLLED_IN_LONG = 20, 100, 340
"""Instructions that unrolling may add to a loop of few rows, in a recurrence, or of many."""
SIZE_OF_CALL, _SIZE_BY_LANE = 24, 20
MAX_RECOMPUTED = 4
"""Operations that cost less than storing an array, loading it and finding it room in the cache."""
MAX_DELAYS = 8
"""Two families can each wait for a part of the other, and would be delayed for ever."""

_ROW = Affine.of(Value(INT))


@dataclass
class Group:
    """Nodes computed together: in one loop over `rows`, or as scalars if that is None."""

    rows: int | None
    members: list[Node] = field(default_factory=list)
    exported: set[Node] = field(default_factory=set)
    """Members that later steps read."""

    @functools.cached_property
    def unroll_limit(self) -> int:
        """Unrolling multiplies the time to compile, which only many rows repay."""
        added = UNROLLED_IN_REPEATED if self.members[0].loops else UNROLLED_IN_SHORT
        most = code_size(self, 1) + (UNROLLED_IN_LONG if (self.rows or 0) >= MANY_ROWS else added)
        for limit in (UNROLL_LIMIT, MIN_ROWS - 1):
            if not self.rows or code_size(self, limit) <= most:
                return limit
        return 1


class Edge(NamedTuple):
    source: Node
    fuses: bool


def space_of(node: Node) -> tuple[int, ...]:
    """The shape that computing a node runs over."""
    if isinstance(node.op, Reduction):
        return node.inputs[0].static_shape
    return (node.inputs[1] if node.op in (PUT, SCATTER_INTO) else node).static_shape


def inner_shape(shape: Sequence[int]) -> tuple[int, ...]:
    return without_axis(shape, lane_axis(shape))


def _unit_cost(node: Node) -> float:
    if isinstance(node.op, ops.Elementwise):
        return node.op.cost
    return 1 if isinstance(node.op, Reduction) or node.op is PUT else 8


def cost_of(group: Group) -> float:
    return sum(_unit_cost(node) * math.prod(space_of(node)) for node in group.members)


def code_size(group: Group, unroll_limit: int) -> float:
    """Roughly, in machine instructions. The costliest functions are called."""
    size = 0.0
    for node in group.members:
        extents = inner_shape(space_of(node))
        copies = math.prod(extents[axis] for axis in unrolled_axes(extents, unroll_limit))
        by_lane = goes_by_lane(node, group.rows)
        size += copies * (_SIZE_BY_LANE if by_lane else min(_unit_cost(node), SIZE_OF_CALL))
    return size


def goes_by_lane(node: Node, rows: int | None) -> bool:
    """Whether it reads or writes each lane's element on its own."""
    if node.op in (GATHER, SCATTER_INTO):
        return any(x.ndim for x in node.inputs[1:])
    return any(is_strided(x, rows) for x in node.inputs)


def reduces_rows(node: Node) -> bool:
    return isinstance(node.op, Reduction) and lane_axis(space_of(node)) in node.attr


def is_sink(node: Node) -> bool:
    """Whether its result is complete only when its loop has ended."""
    return node.op in (PUT, SCATTER_INTO) or reduces_rows(node)


def _is_fusible(node: Node) -> bool:
    in_loops = (GATHER, CONCATENATE, EMBED, PUT, SCATTER_INTO)
    return isinstance(node.op, ops.Elementwise | Reduction) or node.op in in_loops


def index_operands(node: Node, index: Index) -> tuple[list[tuple[Node, Index]], int, int]:
    """For a gather or scatter: its indices' elements, and the span of `index` that picks them."""
    axis, first = (node.attr, 1) if node.op is GATHER else (node.attr.axis, 2)
    indices = node.inputs[first:]
    end = axis + max(x.ndim for x in indices)
    return [(x, broadcast_index(x.static_shape, index[axis:end])) for x in indices], axis, end


def element_operands(node: Node, index: Index) -> list[tuple[Node, Index]]:
    """The operands that a fusible node reads element by element, and where."""
    if isinstance(node.op, ops.Elementwise):
        return [(x, broadcast_index(x.static_shape, index)) for x in node.inputs]
    if node.op is GATHER:
        return index_operands(node, index)[0]
    if node.op is SCATTER_INTO:
        return [(node.inputs[1], index), *index_operands(node, index)[0]]
    if node.op is CONCATENATE:
        return [(x, index) for x in node.inputs]
    return [(node.inputs[node.op is PUT], index)]


def _memory_operands(node: Node) -> Sequence[Node]:
    if node.op is LOOP:
        return [*parts_of(node)[1], *invariants_of(node)]
    if node.op in (WRITTEN, HISTORY, FINAL) or isinstance(node.op, ops.Call):
        return node.inputs
    return node.inputs[:1] if node.op in (GATHER, PUT, SCATTER_INTO, RESHAPE) else ()


def _edges(node: Node, loop: Loop | None) -> Iterator[Edge]:
    def is_scheduled(x: Node) -> bool:
        if x.is_data or x.op in (VARIABLE, CARRY, STEP):
            return False
        return loop is None or loop in x.loops

    for x in map(source_of, _memory_operands(node)):
        if is_scheduled(x):
            yield Edge(x, False)
    if not _is_fusible(node):
        return
    space = space_of(node)
    axis = lane_axis(space)
    probe = tuple([_ROW if i == axis else ZERO for i in range(len(space))])
    for operand, index in element_operands(node, probe):
        x, index = through_views(operand, index)
        if not is_scheduled(x):
            continue
        if not _is_fusible(x) or is_sink(x):
            yield Edge(x, False)
        elif axis is None:
            yield Edge(x, lane_axis(space_of(x)) is None)
        else:
            own = lane_axis(x.static_shape)
            yield Edge(x, own is not None and index[own] == _ROW and x.shape[own] == space[axis])


def _explore(roots: Sequence[Node], loop: Loop | None) -> dict[Node, list[Edge]]:
    """Map the nodes of the top level, or of a loop's body, to their edges, sources first."""
    found: dict[Node, list[Edge]] = {}
    ordered: dict[Node, list[Edge]] = {}
    stack = [(node, False) for node in reversed(roots)]
    while stack:
        node, entered = stack.pop()
        if entered:
            ordered[node] = found[node]
        elif node not in found:
            found[node] = list(_edges(node, loop))
            stack.append((node, True))
            stack += [(edge.source, False) for edge in reversed(found[node])]
    return ordered


def _rows_of(node: Node) -> int | None:
    space = space_of(node)
    axis = lane_axis(space)
    return None if axis is None else space[axis]


def _families(graph: dict[Node, list[Edge]]) -> dict[Node, int]:
    """Number the sets of nodes that edges able to fuse hold together."""
    number = {node: i for i, node in enumerate(graph)}
    parent = list(range(len(graph)))

    def root(i: int) -> int:
        while parent[i] != i:
            parent[i] = parent[parent[i]]
            i = parent[i]
        return i

    for node, edges in graph.items():
        for source, fuses in edges:
            if fuses:
                first, second = sorted((root(number[node]), root(number[source])))
                parent[second] = first
    return {node: root(i) for node, i in number.items()}


def _first_passes(graph: dict[Node, list[Edge]], family: dict[Node, int]) -> set[Node]:
    """Find the nodes with rows that wait for no finished loop of their own family."""
    bits: dict[int, int] = {}
    awaited: dict[Node, int] = {}
    own: dict[Node, int] = {}
    for node, edges in graph.items():
        has_rows = _is_fusible(node) and _rows_of(node)
        own[node] = bits.setdefault(family[node], 1 << len(bits)) if has_rows else 0
        awaited[node] = 0
        for source, fuses in edges:
            awaited[node] |= awaited[source] if fuses else awaited[source] | own[source]
    return {node for node in graph if own[node] & ~awaited[node]}


def _levels(graph: dict[Node, list[Edge]], family: dict[Node, int]) -> dict[Node, int]:
    """Number the stages so that a term's value and gradient meet in one loop.

    The first pass of a family waits for its latest member, which can delay other families in
    turn. Then all else runs as late as its users allow, so that few values are alive at once.
    """
    first = _first_passes(graph, family)
    earliest: dict[Node, int] = {}
    meetings: dict[tuple[int, bool], int] = defaultdict(int)
    for _ in range(MAX_DELAYS):
        before = dict(meetings)
        for node, edges in graph.items():
            key = (family[node], node in first)
            level = max([earliest[x] + (not fuses) for x, fuses in edges], default=0)
            earliest[node] = max(level, before.get(key, 0)) if node in first else level
            meetings[key] = max(meetings[key], level)
        if all(earliest[node] == meetings[family[node], True] for node in first):
            break
    levels = dict.fromkeys(graph, max(earliest.values(), default=0))
    for node, edges in reversed(graph.items()):
        if _is_fusible(node) and _rows_of(node):
            levels[node] = min(levels[node], meetings[family[node], node in first])
        for source, fuses in edges:
            levels[source] = min(levels[source], levels[node] - (not fuses))
    return levels


def _cut(
    rows: int | None, nodes: list[Node], graph: dict[Node, list[Edge]], family: dict[Node, int]
) -> list[Group]:
    groups, size = [Group(rows)], 0
    depths: dict[Node, int] = {}
    previous = None
    for node in sorted(nodes, key=family.__getitem__):
        depth = 1 + max([depths.get(edge.source, 0) for edge in graph[node]], default=0)
        limit = MAX_GROUP_SIZE if family[node] == previous else MAX_GROUP_SIZE // 4
        if size > limit or depth > MAX_GROUP_DEPTH:
            groups.append(Group(rows))
            size, depth, depths = 0, 1, {}
        groups[-1].members.append(node)
        size += min(math.prod(inner_shape(space_of(node))), UNROLL_LIMIT) if rows is None else 1
        depths[node], previous = depth, family[node]
    return groups


def schedule(roots: Sequence[Node], loop: Loop | None = None) -> list[Group | Node]:
    """Order the work under `roots`: groups, and the nodes that run on their own."""
    graph = _explore(roots, loop)
    family = _families(graph)
    levels = _levels(graph, family)
    fusible: dict[int, dict[int | None, list[Node]]] = defaultdict(lambda: defaultdict(list))
    alone: dict[int, list[Node]] = defaultdict(list)
    for node in graph:
        if _is_fusible(node):
            fusible[levels[node]][_rows_of(node)].append(node)
        else:
            alone[levels[node]].append(node)

    plan: list[Group | Node] = []
    for level in sorted({*fusible, *alone}):
        plan += alone[level]
        for rows, nodes in fusible[level].items():
            plan += _cut(rows, nodes, graph, family)
    group_of = {node: item for item in plan if isinstance(item, Group) for node in item.members}
    for node, edges in graph.items():
        for source, _ in edges:
            if source in group_of and group_of[source] is not group_of.get(node):
                group_of[source].exported.add(source)
    _recompute_cheap_values(plan, graph, group_of)
    return [item for item in plan if not isinstance(item, Group) or item.members]


def _recompute_cheap_values(
    plan: Sequence[Group | Node], graph: dict[Node, list[Edge]], group_of: dict[Node, Group]
) -> None:
    """A later loop computes again what is a few operations away from what it can read anyway."""
    readers: dict[Node, list[Group | None]] = defaultdict(list)
    for node, edges in graph.items():
        for source, fuses in edges:
            if group_of.get(node) is not group_of.get(source):
                readers[source].append(group_of[node] if fuses else None)
    place = {node: i for i, node in enumerate(graph)}
    for group in [item for item in plan if isinstance(item, Group) and item.rows]:
        members, cones = set(group.members), dict[Node, set[Node]]()
        group.members = sorted(members, key=place.__getitem__)
        for node in group.members:
            needed = [x for x, _ in graph[node] if x in members and x not in group.exported]
            if not isinstance(node.op, ops.Elementwise) or not all(x in cones for x in needed):
                continue
            cone = {node}.union(*[cones[x] for x in needed])
            if sum(map(_unit_cost, cone)) > MAX_RECOMPUTED:
                continue
            cones[node] = cone
            if node in group.exported and None not in readers[node]:
                group.exported.remove(node)
                for reader in filter(None, readers[node]):
                    reader.members += cone
        used = {x for x in members if x in group.exported or is_sink(x)}
        for node in reversed(group.members):
            used.update([x for x, _ in graph[node]] if node in used else ())
        group.members = [x for x in group.members if x in used]
