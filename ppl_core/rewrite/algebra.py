"""Identities of arithmetic and logic."""

from __future__ import annotations

import math

from ppl_core import ops
from ppl_core.graph.node import BOOL, FLOAT, Node, as_node, scalar_of
from ppl_core.rewrite.engine import Rules

MAX_MULTIPLIED_POWER = 8


def both_orders(node: Node) -> tuple[tuple[Node, Node], tuple[Node, Node]]:
    a, b = node.inputs
    return (a, b), (b, a)


def operand_of(node: Node, op: object) -> Node | None:
    """Return x if `node` is `op(x)`."""
    return node.inputs[0] if node.op is op else None


def _add(node: Node) -> Node | None:
    for a, b in both_orders(node):
        if scalar_of(b) == 0:
            return a
        if b.op is ops.negative:
            return a - b.inputs[0]
    return None


def _subtract(node: Node) -> Node | None:
    a, b = node.inputs
    if scalar_of(b) == 0:
        return a
    if scalar_of(a) == 0:
        return -b
    return a + b.inputs[0] if b.op is ops.negative else None


def _multiply(node: Node) -> Node | None:
    for a, b in both_orders(node):
        if scalar_of(b) in (1, -1):
            return a if scalar_of(b) == 1 else -a
        if a.op is ops.negative and a.shape == node.shape and not a.is_data:
            return a.inputs[0] * -b if b.is_data and not b.shape else -(a.inputs[0] * b)
    return None


def _mul0(node: Node) -> Node | None:
    a, b = node.inputs
    first, second = scalar_of(a), scalar_of(b)
    if first == 0:
        return a
    if first is not None or (second is not None and math.isfinite(second)):
        return a * b
    return None


def _divide(node: Node) -> Node | None:
    return node.inputs[0] if scalar_of(node.inputs[1]) == 1 else None


def _power(node: Node) -> Node | None:
    base, exponent = node.inputs[0], scalar_of(node.inputs[1])
    if exponent is None or not abs(exponent) <= MAX_MULTIPLIED_POWER:
        return None
    if exponent < 0:
        if node.dtype != FLOAT or exponent not in (-0.5, -1, -2):
            return None
        # The slope of 1 / x² would pass through 1 / x⁴.
        return ops.power(1.0 / base, 2) if exponent == -2 else 1.0 / ops.power(base, -exponent)
    if exponent == 0:
        return as_node(1)
    if exponent in (0.5, 1):
        return base if exponent == 1 else ops.sqrt(base)
    if exponent % 1:
        return None
    half = ops.power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def _where(node: Node) -> Node | None:
    condition, a, b = node.inputs
    if scalar_of(condition) is not None:
        return a if scalar_of(condition) else b
    if a is b:
        return a
    return ops.where(condition.inputs[0], b, a) if condition.op is ops.bit_not else None


def _logic(node: Node) -> Node | None:
    for a, b in both_orders(node):
        if node.dtype == BOOL and scalar_of(b) is not None:
            return a if scalar_of(b) == (node.op is ops.bit_and) else b
    return None


def _undone(node: Node) -> Node | None:
    return operand_of(node.inputs[0], node.op)


def _truth(node: Node) -> Node | None:
    """A comparison that was cast to a number and back."""
    x, zero = node.inputs
    is_cast = x.op in (ops.to_int, ops.to_float) and x.inputs[0].dtype == BOOL
    return x.inputs[0] if is_cast and scalar_of(zero) == 0 else None


RULES: Rules = [
    (ops.add, _add),
    (ops.subtract, _subtract),
    (ops.multiply, _multiply),
    (ops.mul0, _mul0),
    (ops.divide, _divide),
    (ops.power, _power),
    (ops.negative, _undone),
    (ops.bit_not, _undone),
    (ops.where, _where),
    (ops.bit_and, _logic),
    (ops.bit_or, _logic),
    (ops.not_equal, _truth),
]
