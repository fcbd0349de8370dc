"""The symmetric eigenproblem and the matrix exponential, on the last two axes."""

from __future__ import annotations

import dataclasses

import numpy as np

from ppl_core.graph.node import FLOAT, Node, Shape
from ppl_core.ops import elementwise as ew
from ppl_core.ops import reduction
from ppl_core.ops.axes import insert_axes, matrix_transpose, stop_gradient
from ppl_core.ops.call import Call, CallSite
from ppl_core.ops.lapack import blas, lapack
from ppl_core.ops.linalg import (
    batch_all,
    fold_to_lower,
    infer_square,
    matrix_site,
    or_nan,
    square_order,
)
from ppl_core.ops.reduction import matmul
from ppl_core.ops.shape import arange, concatenate, slice_axis, take_at, zeros


def _infer_eigh(_: None, a: Node) -> tuple[Shape, str]:
    order = square_order(a)
    return (*a.shape[:-2], order + 1, order), FLOAT


def _packed_eigh(a: np.ndarray) -> np.ndarray:
    if not np.isfinite(np.tril(a)).all():
        raise np.linalg.LinAlgError
    values, vectors = np.linalg.eigh(a)
    rows = vectors.swapaxes(-1, -2)
    if rows.size:
        large = np.abs(rows) > 0.5 * np.abs(rows).max(-1, keepdims=True)
        rows = rows * np.sign(np.take_along_axis(rows, large.argmax(-1, keepdims=True), -1))
    return np.concatenate([values[..., None, :], rows], -2)


def _unpack(packed: Node) -> tuple[Node, Node]:
    axis = packed.ndim - 2
    rows = slice_axis(packed, axis, 1, packed.shape[-1])
    return take_at(packed, 0, axis), matrix_transpose(rows)


def _eigh_gradient(node: Node, g: Node) -> list[Node]:
    """Giles (2008), "An extended collection of matrix derivative results", section 3.1."""
    (values, vectors), (g_values, g_vectors) = _unpack(node), _unpack(g)
    axis, number = values.ndim - 1, arange(values.shape[-1])
    gaps = insert_axes(values, axis) - insert_axes(values, axis + 1)
    # Equal eigenvalues do no harm if the vectors are not used.
    mixing = ew.mul0(matmul(matrix_transpose(vectors), g_vectors), 1.0 / gaps)
    inner = ew.where(ew.equal(number, insert_axes(number, 1)), insert_axes(g_values, axis), mixing)
    return [fold_to_lower(matmul(matmul(vectors, inner), matrix_transpose(vectors)))]


def _eigh_site(node: Node) -> CallSite:
    n = node.static_shape[-1]
    site = matrix_site("ppl_eigh", node, (), scratch=2 * n * n + 11 * n + 4, cost=10 * n**3 + 2000)
    return dataclasses.replace(site, header="ppl_lapack.h", routines=(lapack("dsyevd"),))


EIGH = Call(
    "eigh",
    _infer_eigh,
    lambda _, a: or_nan(_packed_eigh, (*a.shape[:-2], a.shape[-1] + 1, a.shape[-1]), a),
    _eigh_gradient,
    batch_all,
    site=_eigh_site,
)
"""The first row holds the eigenvalues, and each other row an eigenvector."""


def eigh(a: Node) -> tuple[Node, Node]:
    """Return eigenvalues and eigenvectors, from the lower triangle.

    In each vector, the first element that is over half the largest in size is positive.
    """
    return _unpack(EIGH(ew.as_float(a)))


def _expm(a: np.ndarray) -> np.ndarray:
    from scipy.linalg import expm

    if not np.isfinite(a).all():
        raise np.linalg.LinAlgError
    return expm(a) if a.size else a


def _expm_gradient(node: Node, g: Node) -> list[Node]:
    """exp([[A, G], [0, A]]) has the derivative of exp at A, in the direction G, at top right."""
    a, (rows, columns) = matrix_transpose(node.inputs[0]), (g.ndim - 2, g.ndim - 1)
    # A large G would cost squarings, and accuracy with them.
    size = reduction.restore_axes(reduction.sum(abs(g), (rows, columns)), (rows, columns))
    scale = stop_gradient(ew.maximum(size, 1.0))
    top, bottom = concatenate([a, g / scale], columns), concatenate([zeros(a.shape), a], columns)
    whole, order = expm(concatenate([top, bottom], rows)), node.shape[-1]
    return [scale * slice_axis(slice_axis(whole, rows, 0, order), columns, order, order)]


def _expm_site(node: Node) -> CallSite:
    n = node.static_shape[-1]
    return matrix_site("ppl_expm", node, (blas("dgemm"),), scratch=5 * n * n, cost=20 * n**3)


EXPM = Call(
    "expm",
    infer_square,
    lambda _, a: or_nan(_expm, a.shape, a),
    _expm_gradient,
    batch_all,
    site=_expm_site,
)


def expm(a: Node) -> Node:
    return EXPM(ew.as_float(a))
