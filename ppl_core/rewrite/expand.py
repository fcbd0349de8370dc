"""The last rewrites, after gradients: down to the ops that kernels run."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence

from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, scalar_of
from ppl_core.graph.walk import is_data, rebuild, toposort, use_counts
from ppl_core.ops import trellis
from ppl_core.ops.axes import REARRANGE
from ppl_core.ops.elementwise import tanh_beside_slope
from ppl_core.ops.linalg import GEMM
from ppl_core.ops.loop import HISTORY
from ppl_core.ops.reduction import MATMUL, SUM, SUM_OF_LOGS
from ppl_core.ops.trimmed import STEPS_TAKEN
from ppl_core.rewrite.engine import Rules
from ppl_core.rewrite.lanes import MIN_ROWS
from ppl_core.rewrite.shapes import without_steps

MIN_BLAS_EXTENT = 16
MIN_BLAS_WORK = 2**18
MOST_FUSED_COEFFICIENTS = 2048
MIN_LOGS = 64
MAX_SUMMAND_DEPTH = 4
MAX_PLAIN_FACTOR = 1000


def _composite(node: Node) -> Node | None:
    assert isinstance(node.op, ops.Elementwise)
    return node.op.expand(*node.inputs) if node.op.expand and not node.is_data else None


def _untransposed(x: Node) -> tuple[Node, bool]:
    if x.op is REARRANGE and x.ndim == x.inputs[0].ndim and x is ops.matrix_transpose(x.inputs[0]):
        return x.inputs[0], True
    return x, False


def _matmul(node: Node) -> Node | None:
    """A product with a short side is a sum that fuses with its neighbours; others go to BLAS."""
    if node.is_data:
        return None
    a, b = node.inputs
    least, middle, most = sorted([*a.static_shape[-2:], b.static_shape[-1]])
    is_large = least >= MIN_BLAS_EXTENT and least * middle > MOST_FUSED_COEFFICIENTS
    is_large = is_large and least * middle * most >= MIN_BLAS_WORK
    if is_large and node.dtype == FLOAT:
        (a, flip_a), (b, flip_b) = _untransposed(a), _untransposed(b)
        return GEMM(a, b, attr=(flip_a, flip_b))
    return _sum_of_products(node)


def _sum_of_products(node: Node) -> Node | None:
    if node.is_data:
        return None
    a, b = node.inputs
    products = ops.insert_axes(a, a.ndim) * ops.insert_axes(b, b.ndim - 2)
    return ops.sum(products, [products.ndim - 2])


RULES: Rules = [
    (ops.STOP_GRADIENT, lambda node: node.inputs[0]),
    (HISTORY, without_steps),  # Equations have now given their gradient.
    (STEPS_TAKEN, lambda node: node.inputs[0]),
    (ops.Elementwise, _composite),
    (MATMUL, _matmul),
    *[(op, trellis.from_passes) for op in trellis.RESULTS],
]
FOR_DENSITIES: Rules = [(ops.tanh, lambda x: None if x.is_data else tanh_beside_slope(*x.inputs))]
RULES_WITHOUT_BLAS: Rules = [(MATMUL, _sum_of_products), *RULES]


def share_reciprocals(outputs: Sequence[Node]) -> list[Node]:
    """Multiply by 1 / b where a gradient has computed that anyway."""
    divisions = [x for x in toposort(outputs, is_data) if x.op is ops.divide]
    inverted = {x.inputs[1] for x in divisions if scalar_of(x.inputs[0]) == 1}

    def visit(node: Node, old: Node) -> Node:
        if node.op is ops.divide and old.inputs[1] in inverted and scalar_of(node.inputs[0]) != 1:
            return node.inputs[0] * (1.0 / node.inputs[1])
        return node

    return rebuild(outputs, visit, is_data)


def _is_long(x: Node) -> bool:
    return x.static_size >= MIN_LOGS and max(x.static_shape) >= MIN_ROWS


def multiply_before_logs(outputs: Sequence[Node]) -> list[Node]:
    """Turn a long sum of logarithms into the logarithm of a product.

    Each row then adds an absolute error of one rounding, as adding it to the sum would.
    """
    uses, magnified = use_counts(outputs), _magnified(outputs)

    def visit(node: Node, old: Node) -> Node:
        if node.op is not SUM or node.shape or not _is_long(node.inputs[0]):
            return node
        logs = functools.partial(_log_of_product, is_magnified=old in magnified)
        total = _sum_with_logs(node.inputs[0], old.inputs[0], uses, logs, MAX_SUMMAND_DEPTH)
        return node if total is None else total

    return rebuild(outputs, visit, is_data)


def _magnified(outputs: Sequence[Node]) -> set[Node]:
    """Find the nodes in which a small absolute error may make a large one in an output."""
    found: set[Node] = set()
    for node in reversed(toposort(outputs, is_data)):
        is_plain = node.op in (ops.add, ops.subtract, ops.negative, ops.where)
        if node.op is ops.multiply:
            is_plain = any(abs(scalar_of(x) or math.inf) <= MAX_PLAIN_FACTOR for x in node.inputs)
        if node in found or not is_plain:
            found.update(node.inputs)
    return found


def _log_of_product(x: Node, mask: Node | None, is_magnified: bool) -> Node:
    """Sum the logarithms x where `mask` holds."""
    (operand,), axes = x.inputs, tuple(range(x.ndim))
    if x.op is ops.log:
        return SUM_OF_LOGS(_masked(operand, mask, 1.0), attr=axes)
    small = _masked(operand, mask, 0.0)
    total = SUM_OF_LOGS(1.0 + small, attr=axes)
    if not is_magnified:
        return total
    # 1 + x loses a tiny x, as in nu * log1p(z² / nu). The sum of x keeps it, and is taken
    # wherever it is within the product's rounding error.
    linear = ops.sum(small)
    is_tiny = ops.less(ops.absolute(linear - total), x.static_size * math.ulp(1.0))
    return ops.where(is_tiny, linear, total)


def _masked(x: Node, mask: Node | None, neutral: float) -> Node:
    return x if mask is None else ops.where(mask, x, neutral)


def _sum_with_logs(
    x: Node,
    old: Node,
    uses: Counter[Node],
    logs: Callable[[Node, Node | None], Node],
    depth: int,
    mask: Node | None = None,
) -> Node | None:
    """Return the sum of x where `mask` holds, or None if no summand is a logarithm."""
    if x.is_data or uses[old] > 1 or x.op is not old.op:
        return None
    if x.op in (ops.log, ops.log1p):
        return logs(x, mask)
    if x.op is ops.where and mask is None and scalar_of(x.inputs[2]) == 0:
        condition, taken, _ = x.inputs
        if taken.shape != x.shape:
            return None
        return _sum_with_logs(taken, old.inputs[1], uses, logs, depth, condition)
    is_sum = x.op in (ops.add, ops.subtract) and all(y.shape == x.shape for y in x.inputs)
    if not is_sum or not depth:
        return None
    pairs = zip(x.inputs, old.inputs, strict=True)
    totals = [_sum_with_logs(y, was, uses, logs, depth - 1, mask) for y, was in pairs]
    if all(total is None for total in totals):
        return None
    summands = zip(x.inputs, totals, strict=True)
    return x.op(*[ops.sum(_masked(y, mask, 0.0)) if z is None else z for y, z in summands])
