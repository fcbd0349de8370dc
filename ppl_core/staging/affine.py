"""Reading an expression over many rows as a sum of data columns times small coefficients."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.ops.reduction import MATMUL, SUM

MAX_PARTS = 128
MAX_DEPTH = 200
MAX_DEGREE = 4
"""A long recurrence, multiplied out, is a polynomial whose terms cancel."""


class Factor(NamedTuple):
    """Element `position` of the vector `source`; a scalar source has none."""

    source: Node
    position: Node | None = None


class Product(NamedTuple):
    """Row `position` of the data `matrix`, times `vector`."""

    matrix: Node
    vector: Node
    position: Node


class Part(NamedTuple):
    """column * factors * product. The column and all positions are data that broadcast together."""

    column: Node
    factors: tuple[Factor, ...] = ()
    product: Product | None = None

    def moved(self, move: Callable[[Node], Node]) -> Part:
        factors = [Factor(x, None if index is None else move(index)) for x, index in self.factors]
        product = self.product and self.product._replace(position=move(self.product.position))
        return Part(move(self.column), tuple(factors), product)


class NotAffineError(Exception):
    pass


def flat(x: Node) -> Node:
    return ops.reshape(x, [x.static_size])


def _positions(x: Node) -> Node:
    return ops.reshape(ops.arange(x.static_size), x.shape)


class Analysis:
    """Whatever has at most half as many elements as there are `rows` counts as a coefficient.

    If it `opens_products`, that is not so for the elements of a product of data and a vector.
    """

    def __init__(self, rows: int, opens_products: bool = False) -> None:
        self._rows, self._opens_products = rows, opens_products
        self._parts: dict[Node, list[Part]] = {}
        self._depth = 0

    def parts(self, node: Node) -> list[Part]:
        if node not in self._parts:
            self._depth += 1
            if self._depth > MAX_DEPTH:
                raise NotAffineError
            merged: dict[tuple[object, ...], Part] = {}
            for part in self._split(node):
                if other := merged.get(part[1:]):
                    part = part._replace(column=other.column + part.column)
                merged[part[1:]] = part
            if len(merged) > MAX_PARTS:
                raise NotAffineError
            self._parts[node] = list(merged.values())
            self._depth -= 1
        return self._parts[node]

    def _split(self, node: Node) -> list[Part]:
        op, one = node.op, ops.as_float(1.0)
        if node.is_data:
            return [Part(node)]
        if node.static_size == 1:
            return [Part(one, (Factor(ops.rearrange(node, [])),))]
        if 2 * node.static_size <= self._rows and not (self._opens_products and _is_product(node)):
            return [Part(one, (Factor(flat(node), _positions(node)),))]
        if op is ops.add:
            return [*self.parts(node.inputs[0]), *self.parts(node.inputs[1])]
        if op in (ops.subtract, ops.negative):
            negated = [part._replace(column=-part.column) for part in self.parts(node.inputs[-1])]
            return negated if op is ops.negative else [*self.parts(node.inputs[0]), *negated]
        if op is ops.multiply:
            left, right = map(self.parts, node.inputs)
            return [_times(a, b) for a in left for b in right]
        if op is MATMUL and (product := _product(node)):
            return [Part(one, (), product)]
        x, *others = node.inputs or [node]
        if _only_picks(node):
            return self._moved(x, lambda data: node.with_inputs([data, *others]))
        if op is SUM and len(node.attr) == 1 and x.static_shape[node.attr[0]] <= MAX_PARTS:
            (axis,) = node.attr
            picks = [
                partial(ops.take_at, position=k, axis=axis) for k in range(x.static_shape[axis])
            ]
            return [part for pick in picks for part in self._moved(x, pick)]
        raise NotAffineError

    def _moved(self, x: Node, move: Callable[[Node], Node]) -> list[Part]:
        return [p.moved(lambda data: move(ops.broadcast_to(data, x.shape))) for p in self.parts(x)]


def _times(a: Part, b: Part) -> Part:
    if (a.product and b.product) or len(a.factors + b.factors) > MAX_DEGREE:
        raise NotAffineError
    return Part(a.column * b.column, a.factors + b.factors, a.product or b.product)


def _only_picks(node: Node) -> bool:
    return node.op.picks and all(x.is_data for x in node.inputs[1:])


def _is_product(node: Node) -> bool:
    while _only_picks(node):
        node = node.inputs[0]
    return node.op is MATMUL and _product(node) is not None


def _product(node: Node) -> Product | None:
    a, b = node.inputs
    if node.ndim == 2 and a.is_data and node.shape[1] == 1:
        return Product(a, flat(b), _positions(node))
    if node.ndim == 2 and b.is_data and node.shape[0] == 1:
        return Product(ops.matrix_transpose(b), flat(a), _positions(node))
    return None
