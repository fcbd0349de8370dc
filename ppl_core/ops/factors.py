"""Singular values, the pseudoinverse, and QR and LU factors, on the last two axes.

An op has one result, so each packs its factors into one vector or matrix. Signs and pivots are
LAPACK's. The gradients are those of Seeger et al. (2017), "Auto-differentiating linear algebra",
extended to matrices that are not square.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ppl_core.graph.extents import is_same
from ppl_core.graph.node import FLOAT, INT, Extent, Node, Shape, ShapeError
from ppl_core.ops import elementwise as ew
from ppl_core.ops import reduction
from ppl_core.ops.axes import insert_axes, matrix_transpose
from ppl_core.ops.call import Call, CallSite
from ppl_core.ops.lapack import lapack
from ppl_core.ops.linalg import batch_all, lower_triangle, solve_lower, square_order
from ppl_core.ops.reduction import matmul
from ppl_core.ops.shape import arange, concatenate, extent, reshape, slice_axis, take_at

_HEADER = "ppl_factors.h"
_T = matrix_transpose


def _least(a: Node) -> Extent:
    m, n = a.shape[-2:]
    return m if is_same(m, n) else extent(ew.minimum(m, n))


def _packed_shape(a: Node, shapes: Sequence[Shape]) -> tuple[Shape, str]:
    return (*a.shape[:-2], sum(rows * columns for rows, columns in shapes)), FLOAT


def _unpack(packed: Node, shapes: Sequence[Shape]) -> list[Node]:
    start: Extent = 0
    matrices = []
    for rows, columns in shapes:
        part = slice_axis(packed, packed.ndim - 1, start, rows * columns)
        matrices.append(reshape(part, (*packed.shape[:-1], rows, columns)))
        start = start + rows * columns
    return matrices


def _pack(a: np.ndarray, *matrices: np.ndarray) -> np.ndarray:
    """A matrix that is not finite has factors of NaN."""
    flat = [x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1]) for x in matrices]
    return np.where(np.isfinite(a).all((-2, -1))[..., None], np.concatenate(flat, -1), np.nan)


def _finite(a: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(a), a, 0.0)


def _split_rows(x: Node, k: Extent) -> tuple[Node, Node]:
    axis = x.ndim - 2
    return slice_axis(x, axis, 0, k), slice_axis(x, axis, k, x.shape[axis] - k)


def _thin(basis: Node, g: Node, k: Extent) -> tuple[Node, Node]:
    """The first k rows of an orthogonal matrix, with a cotangent that stands for all the rows.

    The matrix that was factored decides only the span of the other rows. A result that changes
    as they turn within it has no gradient, and gets NaN.
    """
    if is_same(basis.shape[-2], k):
        return basis, g
    (head, tail), (g_head, g_tail) = _split_rows(basis, k), _split_rows(g, k)
    turning, axes = matmul(tail, _T(g_tail)), (g.ndim - 2, g.ndim - 1)
    turns = reduction.sum(abs(turning - _T(turning)), axes) > 1e-8 * reduction.sum(abs(g), axes)
    pulled = g_head - matmul(matmul(head, _T(g_tail)), tail)
    return head, ew.where(reduction.restore_axes(turns, axes), math.nan, pulled)


# Singular values. The attribute is LAPACK's job: all vectors, some, or none.


def _svd_shapes(job: str, a: Node) -> list[Shape]:
    """Of the values, of U's transpose and of V's."""
    (m, n), k = a.shape[-2:], _least(a)
    return [(1, k), *{"A": [(m, m), (n, n)], "S": [(k, m), (k, n)], "N": []}[job]]


def _svd(job: str, a: np.ndarray) -> np.ndarray:
    if job == "N":
        return _pack(a, np.linalg.svd(_finite(a), compute_uv=False)[..., None, :])
    u, values, vt = np.linalg.svd(_finite(a), job == "A")
    return _pack(a, values[..., None, :], u.swapaxes(-1, -2), vt)


def _svd_gradient(node: Node, g: Node) -> list[Node]:
    (a,), job = node.inputs, node.attr
    if job == "N":
        _, ut, vt = _unpack(SVD(a, attr="S"), _svd_shapes("S", a))
        return [matmul(_T(ut) * insert_axes(g, g.ndim - 1), vt)]
    k, shapes = _least(a), _svd_shapes(job, a)
    (s, ut, vt), (g_s, g_ut, g_vt) = _unpack(node, shapes), _unpack(g, shapes)
    (ut, g_ut), (vt, g_vt) = _thin(ut, g_ut, k), _thin(vt, g_vt, k)
    in_u, in_v = matmul(ut, _T(g_ut)), matmul(vt, _T(g_vt))
    # Values that are equal or 0 do no harm if their vectors are not used.
    turning = (in_u - _T(in_u)) * s + _T(s) * (in_v - _T(in_v))
    mixing = ew.mul0(turning, 1.0 / ((s - _T(s)) * (s + _T(s))))
    inner = ew.where(ew.equal(arange(k), insert_axes(arange(k), 1)), g_s, mixing)

    def outside(basis: Node, g_basis: Node, within: Node) -> Node:
        is_square = ew.equal(basis.shape[-1], k)
        rest = ew.where(is_square, 0.0, g_basis - matmul(_T(within), basis))
        return ew.mul0(rest, 1.0 / _T(s))

    left = matmul(_T(inner), ut) + outside(ut, g_ut, in_u)
    return [matmul(_T(left), vt) + matmul(_T(ut), outside(vt, g_vt, in_v))]


def _lapack_site(node: Node, job: str, literals: tuple[int, ...] = (), room: int = 0) -> CallSite:
    *batch, m, n = node.inputs[0].static_shape
    k, count = min(m, n), math.prod(batch)
    work = 4 * k * k + 7 * k + 64 * (m + n)
    if max(work, m * n, max(m, n) ** 2 * (job == "A")) >= 2**31:
        raise ShapeError(f"`{node.op.name}` cannot take a matrix as large as {m} by {n}")
    return CallSite(
        f"ppl_{node.op.name}",
        "ppl_lapack.h",
        literals=literals,
        sizes=(count, m, n, work),
        scratch=room + n * (n if job == "A" else k) + m * n + work + 8 * k,
        routines=(lapack("dgesdd"),),
        cost=count * (20 * m * n * k + 5000),
    )


SVD: Call = Call(
    "svd",
    lambda job, a: _packed_shape(a, _svd_shapes(job, a)),
    _svd,
    _svd_gradient,
    batch_all,
    site=lambda node: _lapack_site(node, node.attr, (ord(node.attr),)),
    case_ndim=1,
)


def singular_values(a: Node) -> Node:
    return reshape(SVD(ew.as_float(a), attr="N"), (*a.shape[:-2], _least(a)))


def svd(a: Node, full: bool) -> tuple[Node, Node, Node]:
    """Return U, the values in descending order, and the transpose of V."""
    job = "A" if full else "S"
    values, ut, vt = _unpack(SVD(ew.as_float(a), attr=job), _svd_shapes(job, a))
    return _T(ut), take_at(values, 0, a.ndim - 2), vt


def _pinv(_: None, a: np.ndarray, cutoff: np.ndarray) -> np.ndarray:
    inverse = np.linalg.pinv(_finite(a), cutoff)
    return np.where(np.isfinite(a).all((-2, -1), keepdims=True), inverse, np.nan)


def _pinv_gradient(node: Node, g: Node) -> list[Node]:
    """Golub and Pereyra (1973), for a fixed rank. Equal values are no special case."""
    a, p = node.inputs[0], node
    left, right = matmul(_T(g), matmul(p, _T(p))), matmul(matmul(_T(p), p), _T(g))
    left, right = left - matmul(a, matmul(p, left)), right - matmul(matmul(right, p), a)
    return [left + right - matmul(_T(p), matmul(g, _T(p)))]


def _pinv_site(node: Node) -> CallSite:
    n, m = node.static_shape[-2:]
    return _lapack_site(node, "S", room=min(m, n) * (1 + m + n))


PINV = Call(
    "pinv",
    lambda _, a, cutoff: ((*a.shape[:-2], a.shape[-1], a.shape[-2]), FLOAT),
    _pinv,
    _pinv_gradient,
    batch_all,
    site=_pinv_site,
)
"""Each matrix has a cutoff: the share of its largest value up to which others count as 0."""


# QR. The attribute says whether Q is square.


def _qr_shapes(full: bool, a: Node) -> list[Shape]:
    """Of Q's transpose and of R."""
    m, n = a.shape[-2:]
    inner = m if full else _least(a)
    return [(inner, m), (inner, n)]


def _qr(full: bool, a: np.ndarray) -> np.ndarray:
    q, r = np.linalg.qr(_finite(a), "complete" if full else "reduced")
    return _pack(a, q.swapaxes(-1, -2), r)


def _qr_gradient(node: Node, g: Node) -> list[Node]:
    """The first k columns decide Q, and any others are only multiplied by it."""
    (a,), k = node.inputs, _least(node.inputs[0])
    (qt, r), (g_qt, g_r) = (_unpack(x, _qr_shapes(node.attr, a)) for x in (node, g))
    qt, g_qt = _thin(qt, g_qt, k)
    (lower, _), (g_lower, g_rest) = (_split_rows(_T(_split_rows(x, k)[0]), k) for x in (r, g_r))
    g_qt = g_qt + matmul(_T(g_rest), _split_rows(_T(a), k)[1])
    inner = matmul(_T(lower), lower_triangle(g_lower)) - matmul(g_qt, _T(qt))
    half = lower_triangle(inner, 0.5)
    first = solve_lower(lower, g_qt + matmul(half + _T(half), qt), transposed=True)
    return [_T(concatenate([first, matmul(g_rest, qt)], a.ndim - 2))]


def _qr_site(node: Node) -> CallSite:
    *batch, m, n = node.inputs[0].static_shape
    k, count = min(m, n), math.prod(batch)
    inner = m if node.attr else k
    return CallSite(
        "ppl_qr",
        _HEADER,
        sizes=(count, m, n, inner),
        scratch=m * n + k,
        cost=count * 2 * m * k * (n + inner),
    )


QR = Call(
    "qr",
    lambda full, a: _packed_shape(a, _qr_shapes(full, a)),
    _qr,
    _qr_gradient,
    batch_all,
    site=_qr_site,
    case_ndim=1,
)


def qr(a: Node, full: bool) -> tuple[Node, Node]:
    qt, r = _unpack(QR(ew.as_float(a), attr=full), _qr_shapes(full, a))
    return _T(qt), r


# LU.


def _lu(_: None, a: np.ndarray) -> np.ndarray:
    from scipy.linalg.lapack import dgetrf

    n = a.shape[-1]
    packed = np.full((*a.shape[:-2], n + 1, n), np.nan)
    packed[..., n, :] = np.arange(n)
    for case in np.ndindex(a.shape[:-2]):
        if n and np.isfinite(a[case]).all():
            packed[case] = np.vstack(dgetrf(a[case])[:2])
    return packed


def _unpack_lu(packed: Node) -> tuple[Node, Node]:
    n, axis = packed.shape[-1], packed.ndim - 2
    return slice_axis(packed, axis, 0, n), ew.cast(take_at(packed, n, axis), INT)


def triangles(both: Node) -> tuple[Node, Node]:
    """Take L, whose diagonal is of ones, and U out of one matrix."""
    place = arange(both.shape[-1])
    row = insert_axes(place, 1)
    lower = ew.where(row > place, both, ew.as_float(ew.equal(row, place)))
    return lower, ew.where(row > place, 0.0, both)


def permutation_matrix(pivots: Node) -> Node:
    """The P for which a matrix is `P @ L @ U`."""
    places = insert_axes(arange(pivots.shape[-1]), 1)
    return ew.as_float(ew.equal(places, insert_axes(row_order(pivots), pivots.ndim - 1)))


def _lu_gradient(node: Node, g: Node) -> list[Node]:
    (both, pivots), (g_both, _) = _unpack_lu(node), _unpack_lu(g)
    lower, upper = triangles(both)
    place = arange(both.shape[-1])
    is_below = insert_axes(place, 1) > place
    from_lower = matmul(_T(lower), ew.where(is_below, g_both, 0.0))
    inner = ew.where(is_below, from_lower, matmul(ew.where(is_below, 0.0, g_both), _T(upper)))
    half = solve_lower(lower, inner, transposed=True)
    return [matmul(permutation_matrix(pivots), _T(solve_lower(_T(upper), _T(half), True)))]


def _plain_site(node: Node, case_ndim: int) -> CallSite:
    count, n = math.prod(node.static_shape[:-case_ndim]), node.static_shape[-1]
    return CallSite(f"ppl_{node.op.name}", _HEADER, sizes=(count, n), cost=node.static_size * n)


LU = Call(
    "lu",
    lambda _, a: ((*a.shape[:-2], square_order(a) + 1, square_order(a)), FLOAT),
    _lu,
    _lu_gradient,
    batch_all,
    site=lambda node: _plain_site(node, 2),
)


def lu(a: Node) -> tuple[Node, Node]:
    """Return both triangles in one matrix, and the pivots."""
    return _unpack_lu(LU(ew.as_float(a)))


def _row_order(_: None, pivots: np.ndarray) -> np.ndarray:
    if ((pivots < 0) | (pivots >= pivots.shape[-1])).any():
        raise IndexError(f"a pivot is not one of the {pivots.shape[-1]} rows")
    order = np.broadcast_to(np.arange(pivots.shape[-1]), pivots.shape).copy()
    for i in range(pivots.shape[-1]):
        other = np.take_along_axis(order, pivots[..., i, None], -1)
        np.put_along_axis(order, pivots[..., i, None], order[..., i, None].copy(), -1)
        order[..., i, None] = other
    return order


ROW_ORDER = Call(
    "row_order",
    lambda _, pivots: (pivots.shape, FLOAT),
    _row_order,
    lambda node, g: [None],
    batch_all,
    site=lambda node: _plain_site(node, 1),
    case_ndim=0,
)


def row_order(pivots: Node) -> Node:
    """The rows of a matrix, in the order in which `L @ U` has them."""
    return ew.cast(ROW_ORDER(ew.cast(pivots, INT)), INT)
