"""Diagonals, triangles and blocks."""

from __future__ import annotations

from typing import Any

from ppl_core import ops
from ppl_core.graph.extents import current_shape
from ppl_core.graph.node import Node, ShapeError
from ppl_core.graph.walk import describe
from ppl_core.tensor.convert import TensorLike, as_axes, as_literal, as_tensor, larger, smaller
from ppl_core.tensor.creation import diagonal_numbers
from ppl_core.tensor.indexing import nonzero
from ppl_core.tensor.shapes import atleast_2d, flatten


def as_matrices(x: TensorLike) -> Node:
    x = as_tensor(x)
    if x.ndim < 2:
        raise ShapeError(f"expected a matrix, but {describe(x)} has shape {current_shape(x)}")
    return x


def _zero(x: Node) -> Node:
    return as_tensor(0, dtype=x.dtype)


def diagonal(x: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Node:
    """The diagonal becomes the last axis."""
    x, offset = as_matrices(x), as_literal(offset, "the offset of a diagonal")
    pair = as_axes((axis1, axis2), x.ndim)
    x = ops.rearrange(x, [*[axis for axis in range(x.ndim) if axis not in pair], *pair])
    *batch, rows, columns = x.shape
    if offset:
        length = larger(smaller(rows - max(-offset, 0), columns - max(offset, 0)), 0)
    else:
        length = smaller(rows, columns)
    if isinstance(columns, int):  # Evenly spaced in memory, so no index is needed.
        start = offset if offset >= 0 else -offset * columns
        flat = flatten(x, len(batch) + 1)
        return ops.slice_axis(flat, len(batch), start, length, columns + 1)
    steps = ops.arange(length)
    return ops.gather(x, [steps + max(-offset, 0), steps + max(offset, 0)], len(batch))


def diag_embed(x: TensorLike, k: int = 0) -> Node:
    """Make the last axis a diagonal of square matrices."""
    x, k = as_tensor(x), as_literal(k, "the offset of a diagonal")
    last = x.ndim - 1
    if k:
        x = ops.embed(x, last, max(k, 0), x.shape[last] + abs(k))
    on_diagonal = ops.equal(diagonal_numbers(x.shape[last]), k)
    return ops.where(on_diagonal, ops.insert_axes(x, last), _zero(x))


def diag(x: TensorLike, k: int = 0) -> Node:
    """Turn a vector into a diagonal matrix, or a matrix into its diagonal."""
    x = as_tensor(x)
    if x.ndim not in (1, 2):
        raise ShapeError(f"`diag` needs a vector or a matrix, but {describe(x)} is neither")
    return diag_embed(x, k) if x.ndim == 1 else diagonal(x, k)


def trace(x: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Node:
    return diagonal(x, offset, axis1, axis2).sum(-1)


def fill_diagonal(x: TensorLike, val: TensorLike) -> Node:
    """Return a copy of a matrix with `val` on its diagonal."""
    x = as_matrices(x)
    if x.ndim > 2:
        steps = ops.arange(x.shape[0])
        return x[(steps,) * x.ndim].set(val)
    return ops.where(ops.equal(diagonal_numbers(*x.shape), 0), as_tensor(val), x)


def tril(x: TensorLike, k: Any = 0) -> Node:
    x = as_matrices(x)
    return ops.where(diagonal_numbers(*x.shape[-2:]) <= k, x, _zero(x))


def triu(x: TensorLike, k: Any = 0) -> Node:
    x = as_matrices(x)
    return ops.where(diagonal_numbers(*x.shape[-2:]) >= k, x, _zero(x))


def tril_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Node, ...]:
    return nonzero(diagonal_numbers(n, m) <= k)


def triu_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Node, ...]:
    return nonzero(diagonal_numbers(n, m) >= k)


def tril_indices_from(x: TensorLike, k: Any = 0) -> tuple[Node, ...]:
    rows, columns = as_matrices(x).shape
    return tril_indices(rows, k, columns)


def triu_indices_from(x: TensorLike, k: Any = 0) -> tuple[Node, ...]:
    rows, columns = as_matrices(x).shape
    return triu_indices(rows, k, columns)


def block_diag(*matrices: TensorLike) -> Node:
    """Put matrices along a diagonal. Their leading axes broadcast."""
    blocks = [atleast_2d(x) for x in matrices]
    if not blocks:
        raise ValueError("there must be at least one block")
    height, width = (sum(x.shape[axis] for x in blocks) for axis in (-2, -1))
    placed, top, left = [], 0, 0
    for x in blocks:
        placed.append(ops.embed(ops.embed(x, x.ndim - 1, left, width), x.ndim - 2, top, height))
        top, left = top + x.shape[-2], left + x.shape[-1]  # type: ignore[assignment]
    return sum(placed[1:], placed[0])


def toeplitz(column: TensorLike, row: TensorLike = None) -> Node:
    """The matrix with constant diagonals that has this first column and first row."""
    column = flatten(column)
    row = column if row is None else flatten(row)
    line = ops.concatenate([column[::-1], row[1:]])
    return line[diagonal_numbers(column.shape[0], row.shape[0]) + (column.shape[0] - 1)]
