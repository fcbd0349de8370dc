"""Helpers that PyMC or PyTensor has and NumPy does not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl_core import ops, tensor
from ppl_core.graph.extents import current, current_shape
from ppl_core.graph.node import FLOAT, Node, ShapeError
from ppl_core.graph.walk import describe
from ppl_core.tensor.convert import TensorLike, as_integer, as_tensor, holds_tensor, to_array

__all__ = [
    "batched_diag", "cartesian", "expand_packed_triangular", "flat_outer", "flatten_list", "floatX",
    "ifelse", "iround", "kron_diag", "kron_dot", "kron_solve_lower", "kron_solve_upper",
]  # fmt: skip


def floatX(x: TensorLike) -> Any:
    """Convert to float64: a tensor stays a tensor, and data becomes an array."""
    if holds_tensor(x):
        return as_tensor(x, dtype=FLOAT)
    return to_array(x).astype(FLOAT)


def ifelse(condition: TensorLike, then_branch: Any, else_branch: Any, name: Any = None) -> Any:
    """`switch`, which chooses between two lists of tensors one by one. Both are computed."""
    if not isinstance(then_branch, list | tuple) or not holds_tensor(then_branch):
        return tensor.switch(condition, then_branch, else_branch)
    chosen = [tensor.switch(condition, a, b) for a, b in zip(then_branch, else_branch, strict=True)]
    return chosen[0] if len(chosen) == 1 else chosen


def iround(x: TensorLike, mode: str | None = None) -> Node:
    return tensor.round(x, mode=mode).astype(int)


def cartesian(*arrays: TensorLike) -> np.ndarray:
    """List every way to take a row of each array, side by side; the last array changes fastest."""
    tables = [np.column_stack([to_array(x)]) for x in arrays]
    choices = np.indices([len(table) for table in tables]).reshape(len(tables), -1)
    return np.hstack([table[rows] for table, rows in zip(tables, choices, strict=True)])


def expand_packed_triangular(
    n: Any, packed: TensorLike, lower: bool = True, diagonal_only: bool = False
) -> Node:
    """Unpack the last axis, which holds a triangle row by row, into n by n matrices."""
    n, packed = as_integer(n, "`n`"), as_tensor(packed)
    needed = current(n * (n + 1) // 2)
    if not packed.ndim or (needed is not None and current(packed.shape[-1]) not in (needed, None)):
        raise ShapeError(
            f"a triangle of order {current(n)} has {needed} elements, "
            f"but {describe(packed)} has shape {current_shape(packed)}"
        )
    column = ops.arange(n)
    row = column if diagonal_only else column[:, None]
    start = row * (row + 1) // 2 if lower else row * n - row * (row + 1) // 2
    inside = column <= row if lower else column >= row
    elements = packed[..., ops.where(inside, start + column, 0)]
    return elements if diagonal_only else ops.where(inside, elements, 0)


def batched_diag(x: TensorLike) -> Node:
    """Turn rows into diagonal matrices, or a stack of matrices into their diagonals."""
    x = as_tensor(x)
    if x.ndim not in (2, 3):
        raise ShapeError(f"{describe(x)} must have 2 or 3 dimensions, not {x.ndim}")
    return tensor.diag_embed(x) if x.ndim == 2 else tensor.linalg.diagonal(x)


def flatten_list(tensors: Sequence[TensorLike]) -> Node:
    return tensor.concatenate(tensors, axis=None)


def flat_outer(a: TensorLike, b: TensorLike) -> Node:
    return tensor.outer(a, b).ravel()


def kron_diag(*diagonals: TensorLike) -> Node:
    """The diagonal of a Kronecker product, from the diagonals of its factors."""
    return tensor.kron(*map(tensor.ravel, diagonals))


def _by_factors(
    apply: Callable[[Node, Node], Node], factors: Sequence[TensorLike], m: TensorLike
) -> Node:
    """Treat the rows of m as a grid, and apply each factor along its own axis of that grid."""
    matrices, m = [as_tensor(x) for x in factors], tensor.atleast_Nd(m, n=2, left=False)
    grid = m.reshape(*[x.shape[1] for x in matrices], m.shape[1])
    for axis, matrix in enumerate(matrices):
        front = tensor.moveaxis(grid, axis, 0)
        applied = apply(matrix, front.flatten(2)).reshape(matrix.shape[0], *front.shape[1:])
        grid = tensor.moveaxis(applied, 0, axis)
    return grid.reshape(-1, m.shape[1])


def kron_dot(krons: Sequence[TensorLike], m: TensorLike) -> Node:
    """`kron(*krons) @ m`, without forming the product. A vector m counts as one column."""
    return _by_factors(tensor.matmul, krons, m)


def kron_solve_lower(krons: Sequence[TensorLike], m: TensorLike) -> Node:
    return _by_factors(lambda a, b: tensor.solve_triangular(a, b, lower=True), krons, m)


def kron_solve_upper(krons: Sequence[TensorLike], m: TensorLike) -> Node:
    return _by_factors(tensor.solve_triangular, krons, m)
