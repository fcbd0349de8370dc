"""Transforms of zero-sum arrays, Cholesky factors and covariance matrices."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ppl.distributions.numerics.axes import as_number, diagonal, sum_last
from ppl.distributions.regions import Region
from ppl.distributions.transforms.base import Transform
from ppl_core import ops, tensor
from ppl_core.graph.node import Node, constant
from ppl_core.tensor import as_tensor, linalg


def _take_last(x: Node, *indices: np.ndarray) -> Node:
    return ops.gather(x, [constant(index) for index in indices], x.ndim - len(indices))


def packed_diagonal(packed: Node, n: int) -> Node:
    """Take the diagonal of lower triangles that are packed row by row."""
    return _take_last(packed, np.flatnonzero(np.equal(*np.tril_indices(n))))


def unpack(packed: Node, rows: np.ndarray, columns: np.ndarray, n: int) -> Node:
    """Put the last axis of `packed` at `rows` and `columns` of square matrices of zeros."""
    return ops.scatter(packed, [constant(rows), constant(columns)], (n, n), packed.ndim - 1)


class ZeroSumTransform(Transform):
    """Arrays that sum to 0 along some axes, by a reflection that keeps lengths."""

    name = "zerosum"

    def __init__(self, zerosum_axes: Iterable[int]) -> None:
        self.zerosum_axes = tuple([int(axis) for axis in zerosum_axes])
        self.ndim_supp = len(self.zerosum_axes)

    def region(self, *inputs: Any) -> Region | None:
        return Region(total=0.0) if self.zerosum_axes == (-1,) else None

    def forward(self, value: Node, *inputs: Any) -> Node:
        x = as_tensor(value)
        for axis in [axis % x.ndim for axis in self.zerosum_axes]:
            free = x.shape[axis] - 1
            last = ops.slice_axis(x, axis, free, 1)
            x = ops.slice_axis(x, axis, 0, free) - last / (1 + ops.sqrt(as_number(free + 1)))
        return x

    def backward(self, value: Node, *inputs: Any) -> Node:
        y = as_tensor(value)
        for axis in [axis % y.ndim for axis in self.zerosum_axes]:
            root = ops.sqrt(as_number(y.shape[axis] + 1))
            last = -ops.insert_axes(ops.sum(y, [axis]), axis) / root
            y = ops.concatenate([y + last / (1 + root), last], axis)
        return y

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        y = as_tensor(value)
        axes = {axis % y.ndim for axis in self.zerosum_axes}
        return ops.zeros([n for axis, n in enumerate(y.shape) if axis not in axes])


class CholeskyCovPacked(Transform):
    """Packed lower triangles of `n` rows, with the logarithm of their diagonal."""

    name = "cholesky-cov-packed"
    ndim_supp = 1

    def __init__(self, n: int) -> None:
        self.n = n

    def _on_diagonal(self) -> Node:
        return constant(np.equal(*np.tril_indices(self.n)))

    def forward(self, value: Node, *inputs: Any) -> Node:
        x = as_tensor(value)
        return ops.where(self._on_diagonal(), ops.log(x), x)

    def backward(self, value: Node, *inputs: Any) -> Node:
        y = as_tensor(value)
        return ops.where(self._on_diagonal(), ops.exp(y), y)

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        return sum_last(packed_diagonal(as_tensor(value), self.n))


class CholeskyCovTransform(Transform):
    """Covariance matrices of `n` rows, as their Cholesky factors under `CholeskyCovPacked`."""

    name = "cholesky-cov"
    ndim_supp = 1

    def __init__(self, n: int) -> None:
        self.n = n

    def forward(self, value: Node, *inputs: Any) -> Node:
        packed = _take_last(linalg.cholesky(as_tensor(value)), *np.tril_indices(self.n))
        return CholeskyCovPacked(self.n).forward(packed)

    def backward(self, value: Node, *inputs: Any) -> Node:
        rows, columns = np.tril_indices(self.n)
        factor = unpack(CholeskyCovPacked(self.n).backward(value), rows, columns, self.n)
        return ops.matmul(factor, ops.matrix_transpose(factor))

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        powers = constant(self.n + 1.0 - np.arange(self.n))
        return sum_last(powers * packed_diagonal(as_tensor(value), self.n)) + self.n * math.log(2)


class CholeskyCorrTransform(Transform):
    """Cholesky factors of correlation matrices, as each row divided by its diagonal entry."""

    name = "cholesky_corr"
    ndim_supp = 1

    def __init__(self, n: int) -> None:
        self.n = n

    def for_sampling(self) -> Transform:
        return PartialCorrelations(self.n)

    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """Locate the free entries in PyMC's order, which spirals in from the last row."""
        side = self.n - 1
        rows, columns = np.tril_indices(side)
        flat, count = rows * side + columns, len(rows)
        numbers = np.where(flat < count - side, flat + side, 2 * count - side - 1 - flat)
        order = np.argsort(numbers)
        return rows[order] + 1, columns[order]

    def _scaled_rows(self, value: Node) -> Node:
        return unpack(as_tensor(value), *self._places(), self.n)

    def forward(self, value: Node, *inputs: Any) -> Node:
        factor = as_tensor(value)
        return _take_last(factor / diagonal(factor)[..., None], *self._places())

    def backward(self, value: Node, *inputs: Any) -> Node:
        rows = self._scaled_rows(value)
        return (rows + constant(np.eye(self.n))) / ops.sqrt(1 + sum_last(rows * rows))[..., None]

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        rows = self._scaled_rows(value)
        powers = constant(1 + 0.5 * np.arange(self.n))
        return -sum_last(powers * ops.log1p(sum_last(rows * rows)))


def _log_sech(y: Node) -> Node:
    return math.log(2) - y - ops.softplus(-2 * y)


class PartialCorrelations(Transform):
    """Cholesky factors of correlation matrices, by the arctanh of their partial correlations.

    Under an LKJ prior those are independent, with light tails.
    """

    name = "partial_correlations"
    ndim_supp = 1

    def __init__(self, n: int) -> None:
        self.n = n
        self._places = np.tril_indices(n, -1)

    def forward(self, value: Node, *inputs: Any) -> Node:
        factor = as_tensor(value)
        to_the_end = tensor.cumsum((factor * factor)[..., ::-1], axis=-1)[..., ::-1]
        rows, columns = self._places
        after = ops.sqrt(_take_last(to_the_end, rows, columns + 1))
        sign = _take_last(ops.where(diagonal(factor) > 0, 1.0, np.nan), rows)
        return ops.arcsinh(sign * _take_last(factor, rows, columns) / after)

    def backward(self, value: Node, *inputs: Any) -> Node:
        y = as_tensor(value)
        shares = unpack(ops.tanh(y), *self._places, self.n) + constant(np.eye(self.n))
        rows, columns = self._places
        shrinkage = unpack(_log_sech(y), rows, columns + 1, self.n)
        return shares * ops.exp(tensor.cumsum(shrinkage, axis=-1))

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        rows, columns = self._places
        return sum_last(constant(rows - columns + 1.0) * _log_sech(as_tensor(value)))


class ScalesAndCorrelations(Transform):
    """Packed Cholesky factors, by their rows' lengths under `scales` and partial correlations."""

    name = "scales_and_correlations"
    ndim_supp = 1

    def __init__(self, n: int, scales: Transform) -> None:
        self.n, self._scales, self._correlations = n, scales, PartialCorrelations(n)

    def _split(self, value: Node) -> tuple[Node, Node]:
        count = value.shape[-1] - self.n * (self.n - 1) // 2
        return value[..., :count], value[..., count:]

    def forward(self, value: Node, *inputs: Any) -> Node:
        factor = unpack(as_tensor(value), *np.tril_indices(self.n), self.n)
        scales = ops.sqrt(sum_last(factor * factor)) * ops.sign(diagonal(factor))
        parts = [self._scales.forward(scales), self._correlations.forward(factor)]
        return ops.concatenate(parts, scales.ndim - 1)

    def backward(self, value: Node, *inputs: Any) -> Node:
        scales, correlations = self._split(value)
        factor = self._scales.backward(scales)[..., None] * self._correlations.backward(
            correlations
        )
        return _take_last(factor, *np.tril_indices(self.n))

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        scales, correlations = self._split(value)
        own = self._scales.log_jac_det(scales)
        # From the length of row i and the i free entries of its direction to its entries.
        stretch = constant(np.arange(self.n)) * ops.log(self._scales.backward(scales))
        log_diagonals = sum_last(_log_sech(correlations))
        return (
            sum_last(own, own.ndim - value.ndim + 1)
            + self._correlations.log_jac_det(correlations)
            + sum_last(stretch)
            - log_diagonals
        )
