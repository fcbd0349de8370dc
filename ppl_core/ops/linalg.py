"""Factorisations, solves and large products, on the last two axes.

Small matrices run inline; large ones go to BLAS and LAPACK. A failure gives NaN in that matrix.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl_core.graph.extents import broadcast_shapes, same_extent
from ppl_core.graph.node import FLOAT, Extent, Node, Shape, ShapeError
from ppl_core.ops import elementwise as ew
from ppl_core.ops.axes import align_batches, insert_axes, matrix_transpose, move_axis, stop_gradient
from ppl_core.ops.call import Call, CallSite
from ppl_core.ops.lapack import Fortran, blas, lapack
from ppl_core.ops.reduction import matmul, sum_to
from ppl_core.ops.shape import arange, broadcast_to, fill_batches, reshape, take_at

HEADER = "ppl_linalg.h"
LARGEST_UNROLLED = 12
"""Up to this order a matrix gets straight-line code; past it, that is too slow to compile."""
LARGEST_INLINE = 64
"""Past this order LAPACK takes over."""
LARGEST_INLINE_CHOLESKY = 2048
"""Its blocks outrun LAPACK's until the matrix is far larger than the cache."""
LARGEST_ORDER = 32_000
"""LAPACK counts the elements of a workspace in 32 bits."""
_BLOCK = 32
"""Columns at a time in the reverse pass of a large Cholesky factorisation."""


def square_order(a: Node) -> Extent:
    return same_extent(a.shape[-2], a.shape[-1], a)


def infer_square(_: object, a: Node, *others: Node) -> tuple[Shape, str]:
    order = square_order(a)
    return (*a.shape[:-2], order, order), FLOAT


def batch_all(node: Node, inputs: Sequence[Node], batched: Sequence[bool]) -> Node:
    return node.with_inputs(fill_batches(inputs, batched))


def matrix_site(
    function: str,
    node: Node,
    routines: tuple[Fortran, ...],
    *,
    flags: tuple[int, ...] = (),
    sizes: tuple[int, ...] = (),
    scratch: int = 0,
    largest_inline: int = LARGEST_INLINE,
    cost: float,
) -> CallSite:
    """Pass `*flags, unrolled order or 0, count, order, *sizes` to `function` or its large form."""
    *batch, _, order = node.inputs[0].static_shape
    if order > LARGEST_ORDER:
        raise ShapeError(f"`{node.op.name}` takes up to {LARGEST_ORDER} rows, not {order}")
    count = math.prod(batch)
    is_large = order > largest_inline and bool(routines)
    return CallSite(
        f"{function}_large" if is_large else function,
        "ppl_lapack.h" if is_large else HEADER,
        literals=(*flags, order if order <= LARGEST_UNROLLED else 0),
        sizes=(count, order, *sizes),
        scratch=scratch,
        routines=routines if is_large else (),
        cost=count * cost,
    )


def or_nan(function: Callable[..., np.ndarray], shape: Sequence[int], *arrays: np.ndarray) -> Any:
    """Apply NumPy's `function` to stacks of matrices, with NaN for those on which it fails."""
    try:
        return function(*arrays)
    except np.linalg.LinAlgError:
        if arrays[0].ndim == 2:
            return np.full(shape, np.nan)
        return np.stack([or_nan(function, shape[1:], *case) for case in zip(*arrays, strict=True)])


def _diagonal_numbers(order: Extent) -> Node:
    return arange(order) - insert_axes(arange(order), 1)


def lower_triangle(x: Node, diagonal: float = 1.0) -> Node:
    """Keep what is below the diagonal, and the diagonal times a factor."""
    numbers = _diagonal_numbers(x.shape[-1])
    scaled = x if diagonal == 1.0 else x * ew.where(ew.equal(numbers, 0), diagonal, 1.0)
    return ew.where(numbers <= 0, scaled, 0.0)


def fold_to_lower(x: Node) -> Node:
    """Turn the cotangent of a symmetric matrix into that of the triangle it was read from."""
    return lower_triangle(x + matrix_transpose(x), 0.5)


def _cholesky(_: None, a: np.ndarray) -> np.ndarray:
    factor = or_nan(np.linalg.cholesky, a.shape, a)
    return np.where(np.isfinite(factor).all((-2, -1), keepdims=True), factor, np.nan)


def _padded_size(order: int) -> int:
    """Of a matrix in whole blocks, with padded rows."""
    return (order + 8) * (order + 16)


def _cholesky_site(node: Node) -> CallSite:
    n = node.static_shape[-1]
    return matrix_site(
        "ppl_cholesky",
        node,
        (lapack("dpotrf"),),
        scratch=0 if n > LARGEST_INLINE_CHOLESKY else _padded_size(n),
        largest_inline=LARGEST_INLINE_CHOLESKY,
        cost=n**3 / 3 + 30 * n,
    )


CHOLESKY = Call(
    "cholesky",
    infer_square,
    _cholesky,
    lambda node, g: [CHOLESKY_ADJOINT(node, g)],
    batch_all,
    site=_cholesky_site,
)


def cholesky(a: Node) -> Node:
    """The lower factor, from the lower triangle."""
    return CHOLESKY(ew.as_float(a))


def _compose_adjoint(factor: Node, g: Node) -> Node:
    """Murray (2016), "Differentiation of the Cholesky decomposition", equation 10."""
    inner = lower_triangle(matmul(matrix_transpose(lower_triangle(factor)), lower_triangle(g)), 0.5)
    half = matrix_transpose(solve_lower(factor, inner, transposed=True))
    return fold_to_lower(solve_lower(factor, half, transposed=True))


def _cholesky_adjoint(_: None, factor: np.ndarray, g: np.ndarray) -> np.ndarray:
    halve_diagonal = 1 - 0.5 * np.eye(factor.shape[-1])
    inner = np.tril(np.tril(factor).swapaxes(-1, -2) @ np.tril(g)) * halve_diagonal
    both = _solve_lower(True, factor, _solve_lower(True, factor, inner).swapaxes(-1, -2))
    return np.tril(both + both.swapaxes(-1, -2)) * halve_diagonal


def _adjoint_site(node: Node) -> CallSite:
    n = node.static_shape[-1]
    is_blocked = n > LARGEST_INLINE_CHOLESKY
    m = _BLOCK if is_blocked else n
    return matrix_site(
        "ppl_cholesky_adjoint",
        node,
        (blas("dgemm"), blas("dtrsm")),
        sizes=(_BLOCK,) if is_blocked else (),
        scratch=_padded_size(m) + (3 * m * m if is_blocked else 0),
        largest_inline=LARGEST_INLINE_CHOLESKY,
        cost=2 * n**3 / 3,
    )


CHOLESKY_ADJOINT: Call = Call(
    "cholesky_adjoint",
    infer_square,
    _cholesky_adjoint,
    batch=batch_all,
    composition=_compose_adjoint,
    site=_adjoint_site,
)
"""`(factor, its cotangent)` to the cotangent of the matrix."""


def _unpack(order: int, packed: np.ndarray) -> np.ndarray:
    matrix = np.zeros((order, order))
    matrix[np.tril_indices(order)] = packed
    return matrix


def _packing_site(node: Node) -> CallSite:
    return CallSite(f"ppl_{node.op.name}", HEADER, sizes=(node.attr,), cost=node.attr**2)


UNPACK_LOWER: Call = Call(
    "unpack_lower",
    lambda order, _: ((order, order), FLOAT),
    _unpack,
    lambda node, g: [PACK_LOWER(g, attr=node.attr)],
    site=_packing_site,
    case_ndim=0,
    linear=True,
)
"""One matrix, whose order is its attribute, from the rows of its lower triangle."""
PACK_LOWER: Call = Call(
    "pack_lower",
    lambda order, _: ((order * (order + 1) // 2,), FLOAT),
    lambda order, matrix: matrix[np.tril_indices(order)],
    lambda node, g: [UNPACK_LOWER(g, attr=node.attr)],
    site=_packing_site,
    case_ndim=0,
    linear=True,
)


def _infer_solve(_: object, a: Node, b: Node) -> tuple[Shape, str]:
    same_extent(square_order(a), b.shape[-2], a, b)
    return b.shape, FLOAT


def _solve_with(op: Call, a: Node, b: Node, attr: Any = None) -> Node:
    """Give both sides the same leading axes. One matrix is factored once, for all of b."""
    a, b = ew.as_float(a), ew.as_float(b)
    same_extent(square_order(a), b.shape[-2], a, b)
    batch = broadcast_shapes([a.shape[:-2], b.shape[:-2]], a, b)
    b = broadcast_to(b, (*batch, *b.shape[-2:]))
    if batch and all(n == 1 for n in a.shape[:-2]):
        rows = move_axis(b, len(batch), 0)
        columns = reshape(rows, (rows.shape[0], math.prod(rows.shape[1:])))  # type: ignore[arg-type]
        solved = op(reshape(a, a.shape[-2:]), columns, attr=attr)
        return move_axis(reshape(solved, rows.shape), 0, len(batch))
    return op(broadcast_to(a, (*batch, *a.shape[-2:])), b, attr=attr)


def _batch_solve(node: Node, inputs: Sequence[Node], batched: Sequence[bool]) -> Node:
    a, b = align_batches(inputs, batched, node.ndim)
    return _solve_with(node.op, a, b, node.attr)  # type: ignore[arg-type]


def _solve_lower(transposed: bool, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    x = np.array(b)
    if a.shape[-1] > LARGEST_INLINE:
        from scipy.linalg.blas import dtrsm

        for case in np.ndindex(a.shape[:-2]):
            x[case] = dtrsm(1.0, a[case], b[case], lower=True, trans_a=transposed)
    elif transposed:  # Reversing both axes makes the transpose a lower triangle again.
        _substitute_forward(a.swapaxes(-1, -2)[..., ::-1, ::-1], x[..., ::-1, :])
    else:
        _substitute_forward(a, x)
    return np.where((np.diagonal(a, 0, -2, -1) == 0).any(-1)[..., None, None], np.nan, x)


def _substitute_forward(a: np.ndarray, x: np.ndarray) -> None:
    """Solve in place, a row of every matrix at a time: NumPy has no triangular solver."""
    for i in range(a.shape[-1]):
        x[..., i, :] -= (a[..., i : i + 1, :i] @ x[..., :i, :])[..., 0, :]
        x[..., i, :] /= a[..., i, i, None]


def _solve_lower_gradient(node: Node, g: Node) -> list[Node]:
    pulled = solve_lower(node.inputs[0], g, not node.attr)
    left, right = (node, pulled) if node.attr else (pulled, node)
    return [lower_triangle(-matmul(left, matrix_transpose(right))), pulled]


def _solve_lower_site(node: Node) -> CallSite:
    n, columns = node.static_shape[-2:]
    return matrix_site(
        "ppl_solve_lower",
        node,
        (blas("dtrsm"),) if columns > 1 else (),
        flags=(int(node.attr), int(columns == 1)),
        sizes=(columns,),
        scratch=n,
        cost=n * n * columns + 8 * n,
    )


SOLVE_LOWER = Call(
    "solve_lower",
    _infer_solve,
    _solve_lower,
    _solve_lower_gradient,
    _batch_solve,
    site=_solve_lower_site,
)


def solve_lower(a: Node, b: Node, transposed: bool = False) -> Node:
    """Solve for the columns of b with the lower triangle of a, or with that one's transpose."""
    return _solve_with(SOLVE_LOWER, a, b, transposed)


def _solve_gradient(node: Node, g: Node) -> list[Node]:
    pulled = solve(matrix_transpose(node.inputs[0]), g)
    return [-matmul(pulled, matrix_transpose(node)), pulled]


def _solve_site(node: Node) -> CallSite:
    n, columns = node.static_shape[-2:]
    return matrix_site(
        "ppl_solve",
        node,
        (lapack("dgetrf"), lapack("dgetrs")),
        sizes=(columns,),
        scratch=n * (n + columns + 1),
        cost=n * n * (n + 2 * columns),
    )


SOLVE = Call(
    "solve",
    _infer_solve,
    lambda _, a, b: or_nan(np.linalg.solve, b.shape, a, b),
    _solve_gradient,
    _batch_solve,
    site=_solve_site,
)


def solve(a: Node, b: Node) -> Node:
    """Solve for the columns of b, by elimination with partial pivoting."""
    return _solve_with(SOLVE, a, b)


def inverse(a: Node) -> Node:
    return solve(a, ew.equal(_diagonal_numbers(square_order(a)), 0))


def _infer_slogdet(_: None, a: Node) -> tuple[Shape, str]:
    square_order(a)
    return (*a.shape[:-2], 2), FLOAT


def _slogdet_gradient(node: Node, g: Node) -> list[Node]:
    last = g.ndim - 1
    return [insert_axes(take_at(g, 1, last), last, 2) * inverse(matrix_transpose(node.inputs[0]))]


def _slogdet_site(node: Node) -> CallSite:
    n = node.inputs[0].static_shape[-1]
    return matrix_site("ppl_slogdet", node, (lapack("dgetrf"),), scratch=n * (n + 1), cost=n**3)


SLOGDET = Call(
    "slogdet",
    _infer_slogdet,
    lambda _, a: np.stack(np.linalg.slogdet(a), -1),
    _slogdet_gradient,
    batch_all,
    site=_slogdet_site,
    case_ndim=1,
)


def slogdet(a: Node) -> tuple[Node, Node]:
    """Return the sign of the determinant and the logarithm of its magnitude."""
    both = SLOGDET(ew.as_float(a))
    return stop_gradient(take_at(both, 0, a.ndim - 2)), take_at(both, 1, a.ndim - 2)


def _as_used(flags: tuple[bool, bool], a: Node, b: Node) -> list[Node]:
    return [matrix_transpose(x) if flag else x for x, flag in zip((a, b), flags, strict=True)]


def _infer_gemm(flags: tuple[bool, bool], a: Node, b: Node) -> tuple[Shape, str]:
    return matmul(*_as_used(flags, a, b)).shape, FLOAT


def _gemm(flags: tuple[bool, bool], a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a.swapaxes(-1, -2) if flags[0] else a) @ (b.swapaxes(-1, -2) if flags[1] else b)


def _gemm_gradient(node: Node, g: Node) -> list[Node]:
    a, b = _as_used(node.attr, *node.inputs)
    pulled_a = sum_to(matmul(g, matrix_transpose(b)), a.shape)
    return _as_used(node.attr, pulled_a, sum_to(matmul(matrix_transpose(a), g), b.shape))


def _gemm_site(node: Node) -> CallSite:
    *batch, rows, columns = node.static_shape
    a, b = _as_used(node.attr, *node.inputs)
    depth = a.static_shape[-1]
    if max(rows, columns, depth) >= 2**31:
        raise ShapeError("a matrix product takes fewer than 2**31 rows and columns")
    # Each leading axis of the result, with how far it moves each operand, in matrices.
    steps = []
    for x in (a, b):
        own = (1,) * (node.ndim - x.ndim) + x.static_shape[:-2]
        steps.append([math.prod(own[i + 1 :]) if n > 1 else 0 for i, n in enumerate(own)])
    runs: list[tuple[int, int, int]] = []
    for length, step_a, step_b in zip(batch, *steps, strict=True):
        if runs and runs[-1][1:] == (step_a * length, step_b * length):
            length *= runs.pop()[0]
        if length > 1:
            runs.append((length, step_a, step_b))
    if len(runs) > 3:
        raise ShapeError("the leading axes of a large product alternate too often in broadcasting")
    runs = [(1, 0, 0)] * (3 - len(runs)) + runs
    return CallSite(
        "ppl_gemm",
        "ppl_lapack.h",
        literals=tuple(map(int, node.attr)),
        sizes=(rows, depth, columns, *[n for run in runs for n in run]),
        routines=(blas("dgemm"),),
        cost=node.static_size * depth,
    )


GEMM = Call(
    "gemm",
    _infer_gemm,
    _gemm,
    _gemm_gradient,
    lambda node, xs, batched: node.with_inputs(align_batches(xs, batched, node.ndim)),
    site=_gemm_site,
    bilinear=True,
)
"""A product of floats by BLAS. Its attribute says which of the two operands to transpose first."""
