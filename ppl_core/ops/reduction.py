"""Reductions over axes, and the matrix product."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ppl_core.graph.extents import as_shape, broadcast_shapes, current, is_same_shape, same_extent
from ppl_core.graph.node import BOOL, FLOAT, INT, Extent, Node, Op, Shape, ShapeError
from ppl_core.graph.walk import describe
from ppl_core.ops import elementwise as ew
from ppl_core.ops.axes import (
    align_batches,
    drop_axes,
    insert_axes,
    matrix_transpose,
    rearrange,
    require_fixed,
    stop_gradient,
)
from ppl_core.ops.shape import broadcast_to, take_at

Axes = Sequence[int] | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reduction(Op):
    """Folds `combine` over the axes in its attribute, which the result lacks."""

    combine: ew.Elementwise
    identity: float
    c: str


def restore_axes(reduced: Node, axes: Sequence[int]) -> Node:
    """Put back, with length 1, the axes that a reduction took."""
    kept = iter(range(reduced.ndim))
    ndim = reduced.ndim + len(axes)
    return rearrange(reduced, [None if axis in axes else next(kept) for axis in range(ndim)])


def _reduction(
    name: str,
    ufunc: np.ufunc,
    combine: ew.Elementwise,
    identity: float,
    weigh: Callable[[Node, Node], Node],
    c: str,
) -> Reduction:
    def infer(axes: tuple[int, ...], x: Node) -> tuple[Shape, str]:
        if ufunc.identity is None and builtins.any(current(x.shape[a]) == 0 for a in axes):
            raise ShapeError(f"cannot take the {name} of {describe(x)} over an empty axis")
        return tuple([n for axis, n in enumerate(x.shape) if axis not in axes]), x.dtype

    return Reduction(
        name,
        infer,
        lambda axes, x: ufunc.reduce(x, axes),
        lambda node, g: [weigh(node, restore_axes(g, node.attr))],
        lambda node, xs, _: node.op(xs[0], attr=tuple([axis + 1 for axis in node.attr])),
        masks=ufunc.identity is None,
        linear=ufunc is np.add,
        combine=combine,
        identity=identity,
        c=c,
    )


def _share_among_ties(node: Node, g: Node) -> Node:
    wins = ew.equal(node.inputs[0], restore_axes(node, node.attr))
    return ew.where(wins, g / restore_axes(sum(ew.as_float(wins), node.attr), node.attr), 0.0)


def _product_of_others(node: Node, g: Node) -> Node:
    x, axes = node.inputs[0], node.attr
    is_zero = ew.equal(x, 0.0)
    safe = ew.where(is_zero, 1.0, x)
    other_zeros = restore_axes(sum(is_zero, axes), axes) - is_zero
    return ew.where(ew.equal(other_zeros, 0), g * (restore_axes(prod(safe, axes), axes) / safe), 0)


SUM = _reduction("sum", np.add, ew.add, 0, lambda n, g: broadcast_to(g, n.inputs[0].shape), "add")
PROD = _reduction("prod", np.multiply, ew.multiply, 1, _product_of_others, "mul")
MAX = _reduction("max", np.maximum, ew.maximum, -np.inf, _share_among_ties, "maximum")
MIN = _reduction("min", np.minimum, ew.minimum, np.inf, _share_among_ties, "minimum")
SUM_OF_LOGS = Reduction(
    "sum_of_logs",
    SUM.infer,
    lambda axes, x: np.log(x).sum(axes),
    combine=ew.multiply,
    identity=1,
    c="add",
)
"""Over all axes of a long array. Kernels multiply, and take one logarithm at the end."""


def _axes(x: Node, axes: Axes) -> tuple[int, ...]:
    return tuple(range(x.ndim) if axes is None else sorted(axes))


def reduce(op: Reduction, x: Node, axes: Axes = None) -> Node:
    """Reduce over `axes`, counted from 0, or over all. Booleans count as integers."""
    x, axes = ew.cast(x, INT) if x.dtype == BOOL else x, _axes(x, axes)
    return op(x, attr=axes) if axes else x


def sum(x: Node, axes: Axes = None) -> Node:
    return reduce(SUM, x, axes)


def prod(x: Node, axes: Axes = None) -> Node:
    return reduce(PROD, x, axes)


def max(x: Node, axes: Axes = None) -> Node:
    return ew.cast(reduce(MAX, x, axes), x.dtype)


def min(x: Node, axes: Axes = None) -> Node:
    return ew.cast(reduce(MIN, x, axes), x.dtype)


def any(x: Node, axes: Axes = None) -> Node:
    x = ew.cast(x, BOOL)
    return ew.not_equal(sum(x, axes), 0) if _axes(x, axes) else x


def all(x: Node, axes: Axes = None) -> Node:
    x = ew.cast(x, BOOL)
    return ew.equal(sum(ew.bit_not(x), axes), 0) if _axes(x, axes) else x


def finite_peak(x: Node, axes: Sequence[int]) -> Node:
    """The shift that keeps exp(x - shift) in range. It cancels, so it has no gradient."""
    if builtins.any(x.shape[axis] == 0 for axis in axes):
        return sum(x, axes)
    peak = stop_gradient(max(x, axes))
    return ew.where(ew.isfinite(peak), peak, 0.0)


def logsumexp(x: Node, axes: Axes = None) -> Node:
    x, axes = ew.as_float(x), _axes(x, axes)
    lengths = [x.shape[axis] for axis in axes]
    if builtins.all(n == 1 for n in lengths):
        return drop_axes(x, axes)
    if is_same_shape(lengths, [2]):  # One exponential, not two.
        return ew.logaddexp(take_at(x, 0, axes[0]), take_at(x, 1, axes[0]))
    peak = finite_peak(x, axes)
    shifted = x - restore_axes(peak, axes)
    # An impossible term has no say in the gradient, even if its own is NaN.
    return peak + ew.log(sum(ew.exp(ew.where(ew.equal(x, -np.inf), -np.inf, shifted)), axes))


def _sum_to(_: None, x: np.ndarray, *shape: np.ndarray) -> np.ndarray:
    x = x.sum(tuple(range(x.ndim - len(shape))))
    return np.sum(x, tuple([axis for axis, n in enumerate(shape) if n == 1]), keepdims=True)


def _batch_sum_to(node: Node, inputs: Sequence[Node], batched: Sequence[bool]) -> Node:
    require_fixed(node, batched[1:])
    return sum_to(inputs[0], (inputs[0].shape[0], *node.shape))


SUM_TO = Op(
    "sum_to",
    lambda _, x, *extents: (as_shape(extents), x.dtype),
    _sum_to,
    lambda node, g: [broadcast_to(g, node.inputs[0].shape)],
    _batch_sum_to,
)


def sum_to(x: Node, shape: Sequence[Extent]) -> Node:
    """Undo broadcasting. Whether a symbolic axis was broadcast is only known later."""
    x = sum(x, range(x.ndim - len(shape)))
    axes = [axis for axis, n in enumerate(shape) if n == 1 and x.shape[axis] != 1]
    x = restore_axes(sum(x, axes), axes)
    return x if is_same_shape(x.shape, shape) else SUM_TO(x, *shape)


def _infer_matmul(_: None, a: Node, b: Node) -> tuple[Shape, str]:
    same_extent(a.shape[-1], b.shape[-2], a, b)
    batch = broadcast_shapes([a.shape[:-2], b.shape[:-2]], a, b)
    return (*batch, a.shape[-2], b.shape[-1]), a.dtype


def _matmul_gradient(node: Node, g: Node) -> list[Node]:
    a, b = node.inputs
    return [
        sum_to(matmul(g, matrix_transpose(b)), a.shape),
        sum_to(matmul(matrix_transpose(a), g), b.shape),
    ]


MATMUL = Op(
    "matmul",
    _infer_matmul,
    lambda _, a, b: np.matmul(a, b),
    _matmul_gradient,
    lambda node, xs, batched: node.with_inputs(align_batches(xs, batched, node.ndim)),
    bilinear=True,
)


def matmul(a: Node, b: Node) -> Node:
    """`a @ b`, as NumPy has it."""
    if not (a.ndim and b.ndim):
        raise ShapeError(f"`@` cannot take a scalar: {describe(a if b.ndim else b)}")
    same_extent(a.shape[-1], b.shape[-2 if b.ndim > 1 else 0], a, b)
    dtype = FLOAT if FLOAT in (a.dtype, b.dtype) else INT
    left = insert_axes(ew.cast(a, dtype), 0, int(a.ndim == 1))
    right = insert_axes(ew.cast(b, dtype), 1, int(b.ndim == 1))
    product = MATMUL(left, right)
    added = [product.ndim - 2] * (a.ndim == 1) + [product.ndim - 1] * (b.ndim == 1)
    return drop_axes(product, added)
