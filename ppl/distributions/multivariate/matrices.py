"""Covariance matrices in their three forms: itself, its inverse, and its Cholesky factor."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ppl.distributions.arguments import one_form
from ppl.distributions.base import Distribution, Size
from ppl.distributions.domains import Domain, all_within, first_failure
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.axes import diagonal, require_length, sum_last
from ppl_core import ops, tensor
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.extents import current
from ppl_core.graph.node import Node, Shape, Slot, constant
from ppl_core.ops.axes import LABEL
from ppl_core.tensor import as_tensor, eye, linalg

_ROUNDING = 1e-6
"""The asymmetry, relative to a matrix's largest entry, that is put down to rounding."""
_COMPUTED_ROUNDING = 1e-4
"""The same for a computed matrix, which may be ill-conditioned, relative to its diagonal."""


class Mark(Slot):
    """Labels a matrix in a density, which reads one triangle and leaves the other to a check."""

    def __init__(self, domain: Square) -> None:
        super().__init__()
        self.domain = domain


class Square(Domain):
    """Symmetric matrices, of which only the lower triangle is read."""

    noun = "a covariance or precision matrix"

    def __init__(self, description: str, test: Callable[[Node], Node]) -> None:
        super().__init__(description, test, ndim=2)
        self.mark = Mark(self)

    def marked(self, x: Node) -> Node:
        return LABEL(x, attr=self.mark) if x.varies else x

    def contains(self, x: Node) -> Node:
        return super().contains(self.marked(x))

    def checked(self, name: str, value: Any) -> Node:
        if value is not None and (x := as_tensor(value)).ndim >= 2:
            reason = "it must be square, and its first axis has length"
            require_length(f"the last axis of `{name}`", x.shape[-1], x.shape[-2], reason)
        return super().checked(name, value)

    def require(self, subject: str, array: np.ndarray) -> None:
        size = np.abs(array).max(axis=(-2, -1), keepdims=True, initial=0)
        self._require(subject, array, self._is_within(constant(array), constant(_ROUNDING * size)))
        super().require(subject, array)

    def require_kind(self, subject: str, array: np.ndarray) -> None:
        """Raise if the triangle that is not read shows computed matrices to be of another kind."""
        self._require(subject, array, self.is_of_kind(constant(array)))

    def is_of_kind(self, x: Node) -> Node:
        roots = ops.sqrt(abs(diagonal(x)))
        slack = _COMPUTED_ROUNDING * roots[..., None] * roots[..., None, :]
        return self._is_within(x, ops.maximum(slack, 0.01 * abs(x)))

    def _is_within(self, x: Node, slack: Node) -> Node:
        return all_within(~(abs(self._excess(ops.as_float(x))) > slack), 2)

    def _require(self, subject: str, array: np.ndarray, condition: Node) -> None:
        (holds,) = evaluate([condition])
        if not holds.all():
            found, hint = first_failure(holds, array, 2), self._hint(array[~holds][0])
            raise ValueError(f"{subject} must be {self.description}, not {found}{hint}")

    def _excess(self, x: Node) -> Node:
        return x - ops.matrix_transpose(x)

    def _hint(self, matrix: np.ndarray) -> str:
        if np.triu(matrix, 1).any() and np.tril(matrix, -1).any():
            return ""
        return ". That looks like a Cholesky factor: give it as one, or give `factor @ factor.T`"


class _Triangular(Square):
    noun = "a Cholesky factor"

    def _excess(self, x: Node) -> Node:
        return tensor.triu(x, 1)

    def _hint(self, matrix: np.ndarray) -> str:
        if not np.tril(matrix, -1).any():
            return ". That is an upper triangle: give its transpose"
        return ". That looks like a covariance: give it as one" * np.allclose(matrix, matrix.T)


def has_positive_diagonal(x: Node) -> Node:
    return all_within(ops.less(0, diagonal(x)), 1)


def _has_finite_diagonal(x: Node) -> Node:
    return all_within(ops.isfinite(diagonal(x)), 1)


def _has_factor(x: Node) -> Node:
    return has_positive_diagonal(linalg.cholesky(x))


symmetric = Square("symmetric", _has_finite_diagonal)
positive_definite = Square("symmetric and positive definite", _has_factor)
triangular = _Triangular("lower triangular", _has_finite_diagonal)
cholesky_factor = _Triangular("lower triangular with a positive diagonal", has_positive_diagonal)


def one_of(**options: Any) -> tuple[str, Any]:
    """Return the name and value of the only option that was given."""
    form = one_form(*options, **options)
    return form, options[form]


def domain_of(form: str) -> Domain:
    return cholesky_factor if "chol" in form else positive_definite


def factor_of(form: str, matrix: Node) -> Node:
    return matrix if "chol" in form else linalg.cholesky(positive_definite.marked(matrix))


def covariance_of(form: str, matrix: Node) -> Node:
    return ops.matmul(matrix, ops.matrix_transpose(matrix)) if "chol" in form else matrix


class _Root(Distribution):
    """A matrix A for which A @ A.T is a covariance that may be singular. It is not random."""

    def random(self, rng: np.random.Generator, size: Size, **given: Any) -> np.ndarray:
        return _root_of(*given.popitem())


def _root_of(form: str, matrix: np.ndarray) -> np.ndarray:
    symmetric.require_kind(f"`{form}`", matrix)
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
        if (values[..., 0] < -_ROUNDING * np.maximum(values[..., -1], 1)).any():
            raise ValueError(f"`{form}` must be positive semidefinite") from None
        return vectors * np.sqrt(values.clip(0))[..., None, :]


def root_for_draws(noise: Noise, form: str, matrix: Node, domain: Domain) -> Node:
    """Return a matrix A for which A @ A.T is the covariance."""
    assert isinstance(domain, Square)
    if domain is symmetric:
        member = object.__new__(_Root).replace(
            params={form: matrix}, parameters={form: domain}, event_shape=matrix.shape[-2:]
        )
        return noise.member(member, matrix.static_shape[:-2])
    noise.require(domain.is_of_kind(matrix), partial(domain.require_kind, f"`{form}`"), matrix)
    if "chol" in form:
        return tensor.tril(matrix)
    factor = factor_of(form, matrix)
    if form != "tau":
        return factor
    return linalg.solve_triangular(factor, eye(factor.shape[-1]), trans=1, lower=True, b_ndim=2)


def correlated_normals(noise: Noise, size: Size, form: str, matrix: Node, domain: Domain) -> Node:
    """Draw normal vectors with a mean of 0."""
    root = root_for_draws(noise, form, matrix, domain)
    return _times(noise.normal((*size, root.static_shape[-1])), ops.matrix_transpose(root))


def half_log_determinant(factor: Node) -> Node:
    return sum_last(ops.log(diagonal(factor)))


def _count(shape: Shape) -> int:
    return math.prod([current(n) or 1 for n in shape])


def _times(vectors: Node, matrices: Node) -> Node:
    """Multiply row vectors by matrices, with which their batch axes broadcast."""
    if matrices.ndim == 2:
        return ops.matmul(vectors, matrices)
    products = vectors[..., None] * matrices
    return ops.sum(products, [products.ndim - 2])


def whiten(factor: Node, vectors: Node) -> Node:
    """Solve `factor @ z = vector` for each of `vectors`."""
    if _count(vectors.shape[:-1]) >= _count(factor.shape[:-1]):
        # With many vectors to a factor, products with its inverse join the loop over rows.
        inverse = linalg.solve_triangular(factor, eye(factor.shape[-1]), lower=True, b_ndim=2)
        return _times(vectors, ops.matrix_transpose(inverse))
    return linalg.solve_triangular(factor, vectors, lower=True, b_ndim=1)


def standardise(matrix: Mapping[str, Node], deviations: Node) -> tuple[Node, Node]:
    """Return squared Mahalanobis distances, and half the log determinant of the covariance."""
    ((form, node),) = matrix.items()
    factor = factor_of(form, node)
    if form == "tau":
        z, log_scale = _times(deviations, factor), -half_log_determinant(factor)
    else:
        z, log_scale = whiten(factor, deviations), half_log_determinant(factor)
    return sum_last(z * z), log_scale
