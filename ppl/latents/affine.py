"""Reading each element of an expression as an offset, plus slopes times elements of latents."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from ppl_core import ops
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import Node
from ppl_core.graph.walk import toposort
from ppl_core.ops.cumulative import CUMSUM
from ppl_core.ops.reduction import MATMUL, SUM
from ppl_core.ops.shape import CONCATENATE

MAX_PARTS = 16


class Unsuitable(Exception):
    """The latents are used in a way that has no cheap closed form."""


class Part(NamedTuple):
    leaf: Node
    positions: np.ndarray
    """For each element of the expression, the flat position in the leaf, or -1 for none."""
    slope: Node
    """It broadcasts to the expression, and means nothing where the position is -1."""
    summed: int | None = None
    """The axis along which the part takes running sums of the leaf, in place of its elements."""


def numbered(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


def parts_in(expression: Node, leaves: Collection[Node]) -> list[Part]:
    """Return what an expression adds to its value at leaves of 0. No slope depends on a leaf."""
    one = ops.as_float(1.0)
    return _Reader({x: [Part(x, numbered(x.static_shape), one)] for x in leaves}).read(expression)


class _Reader:
    def __init__(self, known: dict[Node, list[Part]]) -> None:
        self._known = known

    def read(self, expression: Node) -> list[Part]:
        known = self._known
        for node in toposort([expression], lambda x: x.is_data or x in known):
            if node in known or not any(x in known for x in node.inputs):
                continue
            if node.loops or not all(isinstance(n, int) for n in node.shape):
                raise Unsuitable
            merged: list[Part] = []
            for part in self._through(node):
                _add(
                    merged,
                    part._replace(positions=np.broadcast_to(part.positions, node.static_shape)),
                )
            known[node] = merged
        return known.get(expression, [])

    def _scaled(self, x: Node, scale: Callable[[Node], Node]) -> list[Part]:
        return [part._replace(slope=scale(part.slope)) for part in self._known.get(x, [])]

    def _through(self, node: Node) -> Iterator[Part]:
        op, (first, *others), known = node.op, node.inputs, self._known
        is_first_alone = not any(x in known for x in others)
        if op in (ops.add, ops.subtract):
            yield from known.get(first, [])
            yield from self._scaled(others[0], lambda slope: slope if op is ops.add else -slope)
        elif op is ops.negative or (op in (ops.multiply, ops.divide) and is_first_alone):
            yield from self._scaled(first, lambda slope: op(slope, *others))
        elif op is ops.multiply and first not in known:
            yield from self._scaled(others[0], lambda slope: first * slope)
        elif op is ops.where and first not in known:
            yield from self._chosen(first, others[0])
            yield from self._chosen(~first, others[1])
        elif op is CONCATENATE:
            for place in range(len(node.inputs)):
                yield from self._moved(node, place)
        elif op.moves and all(x.is_data for x in others):
            yield from self._moved(node, 0)
        elif op in (SUM, MATMUL):
            yield from self.read(_written_out(node))
        elif op is CUMSUM and not node.attr.reverse:
            yield from [_summed(part, node.attr.axis) for part in known[first]]
        else:
            raise Unsuitable

    def _chosen(self, condition: Node, branch: Node) -> list[Part]:
        if not condition.is_data:
            return self._scaled(branch, lambda slope: ops.where(condition, slope, 0.0))
        (holds,) = evaluate([condition])
        parts = self._known.get(branch, [])
        return [part._replace(positions=np.where(holds, part.positions, -1)) for part in parts]

    def _moved(self, node: Node, place: int) -> Iterator[Part]:
        """Run an op that only moves elements on the indices and on the slopes."""
        x = node.inputs[place]
        for part in self._known.get(x, []):
            if node.op is CONCATENATE:
                slopes = [ops.zeros(piece.shape) for piece in node.inputs]
                indices = [np.zeros(piece.static_shape, int) for piece in node.inputs]
            else:
                slopes, indices = list(node.inputs), [part.positions, *evaluate(node.inputs[1:])]
            slopes[place], indices[place] = (
                ops.broadcast_to(part.slope, x.shape),
                part.positions + 1,
            )
            yield part._replace(
                positions=np.asarray(node.op.numpy(node.attr, *indices)) - 1,
                slope=node.with_inputs(slopes) if part.slope.shape else part.slope,
            )


def _add(parts: list[Part], part: Part) -> None:
    for k, other in enumerate(parts):
        is_alike = other.leaf is part.leaf and other.summed == part.summed
        if is_alike and np.array_equal(other.positions, part.positions):
            parts[k] = other._replace(slope=other.slope + part.slope)
            return
    if len(parts) == MAX_PARTS:
        raise Unsuitable
    parts.append(part)


def _written_out(node: Node) -> Node:
    """Spell a short sum, or a product of matrices over a short axis, as additions."""
    x = node.inputs[0]
    axis = x.ndim - 1 if node.op is MATMUL else node.attr[-1]
    if not 0 < x.static_shape[axis] <= MAX_PARTS:
        raise Unsuitable
    positions = range(x.static_shape[axis])
    if node.op is MATMUL:
        y = node.inputs[1]
        pieces = [
            ops.slice_axis(x, axis, k, 1) * ops.slice_axis(y, y.ndim - 2, k, 1) for k in positions
        ]
        return functools.reduce(ops.add, pieces)
    total = functools.reduce(ops.add, [ops.take_at(x, k, axis) for k in positions])
    return ops.sum(total, node.attr[:-1])


def _summed(part: Part, axis: int) -> Part:
    """A slope that does not change along the axis can stand outside the running sum."""
    slope = ops.insert_axes(part.slope, 0, part.positions.ndim - part.slope.ndim)
    is_whole = np.array_equal(part.positions, numbered(part.leaf.static_shape))
    if part.summed is not None or slope.shape[axis] != 1 or not is_whole:
        raise Unsuitable
    return part._replace(summed=axis)
