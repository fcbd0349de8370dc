"""From a function of all systems' states, on tensors, to one system's expressions of scalars.

An element of a tensor is asked for by its flat position in each system. Where systems would not
all do the same, or one would read another's state, the function is refused.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, as_node, constant, scalar_of
from ppl_core.graph.walk import is_data, toposort
from ppl_core.ode.equations import TIME
from ppl_core.ode.systems import Systems
from ppl_core.ops.axes import LABEL
from ppl_core.ops.cumulative import CUMSUM
from ppl_core.ops.indexing import GATHER, SCATTER, scatter_indices
from ppl_core.ops.ordering import SEARCH
from ppl_core.ops.reduction import MATMUL, SUM_TO, Reduction
from ppl_core.ops.shape import CONCATENATE

MOST_ELEMENTS = 200_000
"""Asked for on the way, which bounds the time to find out that a function is too large."""

Request = tuple[Node, np.ndarray]
Rule = Generator[Request, Node, Node]
"""Asks for elements, and returns one. Unlike a recursion, it has no limit on its depth."""

_OTHERS = (LABEL, ops.STOP_GRADIENT, MATMUL, SCATTER, CUMSUM, SEARCH, SUM_TO)


def can_take_apart(node: Node) -> bool:
    is_known = isinstance(node.op, ops.Elementwise | Reduction) or node.op in _OTHERS
    return is_known or node.op.moves


def pick(index: Node, choices: Sequence[Node]) -> Node:
    """Select by comparing. An index out of range gives NaN, or a last choice that is no float."""
    picked = as_node(math.nan) if choices[-1].dtype == FLOAT else choices[-1]
    for number, choice in enumerate(choices):
        picked = ops.where(ops.equal(index, number), choice, picked)
    return picked


class MixedSystems(ValueError):
    pass


def _agreed(values: np.ndarray) -> int:
    if (values != values[0]).any():
        raise MixedSystems
    return int(values[0])


def _coordinates(node: Node, at: np.ndarray) -> tuple[np.ndarray, ...]:
    return np.unravel_index(at, node.static_shape) if node.ndim else ()


def _position(x: Node, coordinates: Sequence[np.ndarray | int], like: np.ndarray) -> np.ndarray:
    """Axes align at the end, and those of length 1 broadcast."""
    position = np.zeros_like(like)
    for length, i in zip(x.static_shape, coordinates[len(coordinates) - x.ndim :], strict=True):
        position = position * length + (i if length > 1 else 0)
    return position


def _numbers(x: Node, first: int = 0) -> np.ndarray:
    return np.arange(first, first + x.static_size).reshape(x.static_shape)


def _times(a: Node, b: Node) -> Node:
    """A zero in a matrix cancels whatever it multiplies."""
    return next((ops.cast(x, (a * b).dtype) for x in (a, b) if scalar_of(x) == 0), a * b)


class Scalars:
    def __init__(
        self, systems: Systems, leaves: Mapping[Node, Sequence[Node]], output: Node
    ) -> None:
        """Each of the `leaves` has those scalars for each system, or `TIME` for all."""
        self._systems, self._leaves, self._output = systems, leaves, output
        self._known: dict[tuple[Node, bytes], Node] = {}
        self._maps: dict[Node, np.ndarray] = {}
        self._inside, self._widths = set(leaves), dict[Node, int]()
        for x in toposort([output], is_data):
            if not self._inside.isdisjoint(x.inputs):
                self._inside.add(x)
            elif not x.is_data and x not in leaves:
                self._widths[x] = self._width(x)

    def of_output(self, size: int) -> list[Node]:
        firsts = np.arange(self._systems.count) * size
        return [self._get(self._output, firsts + i) for i in range(size)]

    def _get(self, node: Node, at: np.ndarray) -> Node:
        stack, value = [((node, at.tobytes()), self._rule(node, at))], None
        while stack:
            key, rule = stack[-1]
            try:
                node, at = rule.send(value)  # type: ignore[arg-type]
            except StopIteration as end:
                value = self._known[key] = end.value
                stack.pop()
                continue
            if (value := self._known.get((node, at.tobytes()))) is None:
                stack.append(((node, at.tobytes()), self._rule(node, at)))
            if len(self._known) > MOST_ELEMENTS:
                raise OverflowError
        assert value is not None
        return value

    def _own_size(self, x: Node) -> int:
        shape = self._systems.shape
        return x.static_size // (self._systems.count if x.shape[: len(shape)] == shape else 1)

    def _width(self, x: Node) -> int:
        """Count the unknown numbers from which a system can cheaply compute its part of x."""
        is_cheap = x.op.moves or (
            isinstance(x.op, ops.Elementwise) and x.op.cost <= ops.divide.cost
        )
        under = sum(self._widths.get(y, 0) for y in set(x.inputs)) if is_cheap else math.inf
        return int(min(self._own_size(x), under))

    def _looks_into(self, x: Node) -> bool:
        """Each unknown that is left outside needs a sensitivity, so there should be few."""
        if x in self._inside or x.is_data:
            return x in self._inside
        if x.op.moves:
            return all(y.is_data for y in x.inputs[1:]) and x.op.picks
        return isinstance(x.op, ops.Elementwise) and self._widths[x] < self._own_size(x)

    def _rule(self, node: Node, at: np.ndarray) -> Rule:
        op = node.op
        if node in self._leaves:
            scalars = self._leaves[node]
            if scalars[0] is not TIME and (at // len(scalars) != np.arange(len(at))).any():
                raise MixedSystems
            return scalars[_agreed(at % len(scalars))]
        if not self._looks_into(node):
            return self._systems.element(node, at)
        if op is GATHER and not all(x.is_data for x in node.inputs[1:]):
            return (yield from self._looked_up(node, at))
        if op.moves:
            return (yield from self._moved(node, at))
        if op is SEARCH:
            return (yield from self._searched(node, at))
        if op is MATMUL:
            return (yield from self._product(node, at))
        if isinstance(op, Reduction) or op in (SCATTER, CUMSUM):
            return (yield from self._folded(node, at))
        coordinates = _coordinates(node, at)
        first, *others = [(x, _position(x, coordinates, at)) for x in node.inputs]
        operands = [(yield first)]
        known = scalar_of(operands[0])
        if op is ops.where and known is not None:
            return (yield others[not known])
        operands += yield from self._all(others)
        return _times(*operands) if op is ops.multiply else node.with_inputs(operands)

    def _all(self, requests: Iterable[Request]) -> Generator[Request, Node, list[Node]]:
        found = []
        for request in requests:
            found.append((yield request))
        return found

    def _moved(self, node: Node, at: np.ndarray) -> Rule:
        """Run the op on its operands' element numbers, counted from 1 so that 0 is a zero."""
        pieces = node.inputs if node.op is CONCATENATE else node.inputs[:1]
        firsts = np.cumsum([1, *[x.static_size for x in pieces]])
        if node not in self._maps:
            rest = map(self._systems.peek, node.inputs[len(pieces) :])
            self._maps[node] = node.op.numpy(node.attr, *map(_numbers, pieces, firsts), *rest)
        numbers = np.asarray(self._maps[node]).flat[at]
        piece = _agreed(np.searchsorted(firsts, numbers, "right")) - 1
        if piece < 0:
            return constant(np.zeros((), node.dtype))
        return (yield pieces[piece], numbers - firsts[piece])

    def _looked_up(self, node: Node, at: np.ndarray) -> Rule:
        (table, *indices), axis, coordinates = node.inputs, node.attr, _coordinates(node, at)
        end = axis + max(x.ndim for x in indices)
        along, index, count = list[np.ndarray](), as_node(0), 1
        lengths = table.static_shape[axis : axis + len(indices)]
        grid = iter(np.indices([n for x, n in zip(indices, lengths, strict=True) if not x.is_data]))
        for x, length in zip(indices, lengths, strict=True):
            position = _position(x, coordinates[axis:end], at)
            if x.is_data:
                along.append(self._systems.peek(x).flat[position][:, None])
            else:
                index, count = index * length + (yield x, position), count * length
                along.append(next(grid).reshape(1, -1))
        fixed = [i[:, None] for i in coordinates]
        rows = _position(
            table, [*fixed[:axis], *along, *fixed[end:]], np.zeros((len(at), count), int)
        )
        if table in self._inside:
            return pick(index, (yield from self._all((table, column) for column in rows.T)))
        return ops.gather(self._systems.element(table, rows), [index])

    def _searched(self, node: Node, at: np.ndarray) -> Rule:
        tables, values = node.inputs
        if not (length := tables.static_shape[-1]):
            return as_node(0)
        rows = at // (node.static_size * length // tables.static_size)
        rows = rows[:, None] * length + np.arange(length)
        value = yield values, at
        if tables not in self._inside:
            return node.with_inputs([self._systems.element(tables, rows), value])
        return count_below((yield from self._all((tables, x) for x in rows.T)), value, node.attr)

    def _product(self, node: Node, at: np.ndarray) -> Rule:
        *batch, row, column = [i[:, None] for i in _coordinates(node, at)]
        left, right = node.inputs
        inner = np.arange(left.static_shape[-1])
        like = np.zeros((len(at), len(inner)), int)
        sides = [(left, _position(left, [*batch, row, inner], like))]
        sides.append((right, _position(right, [*batch, inner, column], like)))
        for x, positions in sides:
            if x.is_data:
                inner = inner[self._systems.peek(x).flat[positions[:, inner]].any(0)]
        total = constant(np.zeros((), node.dtype))
        for k in inner:
            total += _times(*(yield from self._all((x, positions[:, k]) for x, positions in sides)))
        return total

    def _folded(self, node: Node, at: np.ndarray) -> Rule:
        x, coordinates = node.inputs[0], list(_coordinates(node, at))
        combine, requests = getattr(node.op, "combine", ops.add), list[Request]()
        if node.op is SCATTER:
            requests = [(x, column) for column in self._scattered(node, at).T]
        elif node.op is CUMSUM:
            axis, is_reversed = node.attr
            requests, before = [(x, at)], _agreed(coordinates[axis]) + (1 if is_reversed else -1)
            if 0 <= before < x.static_shape[axis]:
                coordinates[axis] = before  # type: ignore[call-overload]
                requests.insert(0, (node, _position(x, coordinates, at)))
        else:
            for reduced in itertools.product(*[range(x.static_shape[a]) for a in node.attr]):
                inner, outer = iter(reduced), iter(coordinates)
                whole: list[Any] = [next(inner if a in node.attr else outer) for a in range(x.ndim)]
                requests.append((x, _position(x, whole, at)))
        parts = yield from self._all(requests)
        nothing = constant(np.array(getattr(node.op, "identity", 0)))
        return functools.reduce(combine, parts) if parts else ops.cast(nothing, node.dtype)

    def _scattered(self, node: Node, at: np.ndarray) -> np.ndarray:
        """List, for each system, the values that a scatter adds at its position."""
        if node.attr.mode != "add" or not all(x.is_data for x in scatter_indices(node)):
            raise NotImplementedError("it writes to a position that the time or an unknown decides")
        if node not in self._maps:
            indices = map(self._systems.peek, scatter_indices(node))
            targets = GATHER.numpy(node.attr.axis, _numbers(node), *indices)
            targets = np.broadcast_to(targets, node.inputs[0].static_shape).reshape(-1)
            self._maps[node] = np.array([np.sort(targets), np.argsort(targets, kind="stable")])
        targets, order = self._maps[node]
        first, end = (np.searchsorted(targets, at, side) for side in ("left", "right"))
        return order[first[:, None] + np.arange(_agreed(end - first))]


def count_below(entries: Sequence[Node], value: Node, or_equal: bool) -> Node:
    compare = ops.less_equal if or_equal else ops.less
    return sum((compare(x, value) for x in entries), as_node(0))
