"""Normal and Student-t distributions of vectors and matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.distributions import shapes
from ppl.distributions.base import Continuous, Size
from ppl.distributions.domains import (
    Domain,
    all_of,
    all_within,
    positive,
    real,
    real_matrix,
    real_vector,
)
from ppl.distributions.multivariate import matrices
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.axes import (
    as_number,
    require_length,
    stretch_last,
    sum_last,
)
from ppl.distributions.numerics.tails import LOG_SQRT_2PI
from ppl.distributions.transforms.matrices import ZeroSumTransform
from ppl_core import ops, tensor
from ppl_core.graph.node import Extent, Node, Shape, constant
from ppl_core.ops import special
from ppl_core.tensor import as_tensor, linalg


def mean_vector(mu: Any, length: Extent) -> Node:
    """Check a mean, which may be one number for all elements."""
    mean = real.checked("mu", mu)
    if mean.ndim and shapes.now(mean.shape)[-1] != 1:
        require_length("`mu`", mean.shape[-1], length, "the matrix is for vectors of length")
    return stretch_last(mean, length)


class _Elliptical(Continuous):
    """A family with a centre `mu` and a matrix, which it keeps in the form that it was given."""

    support = real_vector

    @classmethod
    def _create(
        cls,
        others: dict[str, Any],
        mu: Any,
        forms: dict[str, Any],
        lower: bool,
        method: str = "cholesky",
        **kwargs: Any,
    ) -> Node:
        if method not in ("cholesky", "eigh", "svd"):
            raise ValueError(f"`method` must be 'cholesky', 'eigh' or 'svd', not {method!r}")
        form, given = matrices.one_of(**forms)
        matrix = as_tensor(given)
        if matrix.ndim < 2:
            raise ValueError(f"`{form}` must be a matrix, but it has {matrix.ndim} axes")
        if form == "chol" and not lower:
            matrix = ops.matrix_transpose(matrix)
        may_be_singular = method != "cholesky" and form not in ("chol", "tau")
        domain = matrices.symmetric if may_be_singular else matrices.domain_of(form)
        length = matrix.shape[-1]
        return cls.create(
            {**others, "mu": mean_vector(mu, length), form: matrix},
            event_shape=(length,),
            attributes={"parameters": {**cls.parameters, form: domain}},
            **kwargs,
        )

    def _guard(self, density: Node, matrix: dict[str, Node]) -> Node:
        """Reject singular matrices, which draws may allow but which have no density."""
        ((form, node),) = matrix.items()
        if self.parameters[form] is not matrices.symmetric:
            return density
        return ops.where(matrices.positive_definite.contains(node), density, -np.inf)

    def marginal_logp(self, value: Node, missing: np.ndarray) -> Node:
        """Return the log density of the elements that are not `missing`."""
        params = dict(self.params)
        mu, nu = params.pop("mu"), params.pop("nu", None)
        ((form, matrix),) = params.items()
        if form == "chol":
            matrix = tensor.tril(matrix) @ ops.matrix_transpose(tensor.tril(matrix))
        elif form == "tau":
            matrix = linalg.inv(matrix)
        length = missing.shape[-1]

        def factors(absent: np.ndarray) -> Node:
            is_cut = constant(absent[..., None]) | constant(absent[..., None, :])
            return linalg.cholesky(ops.where(is_cut, constant(np.eye(length)), matrix))

        deviations = ops.where(constant(~missing), value - mu, 0.0)
        count = constant(length - missing.sum(-1))
        if matrix.ndim > 2 or missing.ndim == 1:
            distance, log_scale = matrices.standardise({"chol": factors(missing)}, deviations)
        else:  # Rows that lack the same elements share a factor.
            patterns, which = np.unique(missing.reshape(-1, length), axis=0, return_inverse=True)
            shared, index = factors(patterns), [constant(which.reshape(missing.shape[:-1]))]
            inverse = linalg.solve_triangular(shared, tensor.eye(length), lower=True, b_ndim=2)
            whitened = sum_last(ops.gather(inverse, index) * deviations[..., None, :])
            distance = sum_last(whitened**2)
            log_scale = ops.gather(matrices.half_log_determinant(shared), index)
        if nu is None:
            return -0.5 * distance - log_scale - count * LOG_SQRT_2PI
        normaliser = special.log_rising(0.5 * nu, 0.5 * count) - 0.5 * count * ops.log(nu * math.pi)
        return normaliser - log_scale - 0.5 * (nu + count) * ops.log1p(distance / nu)

    def support_point(self, mu: Node, **others: Node) -> Node:
        return mu

    def _normals(self, noise: Noise, size: Size, matrix: dict[str, Node]) -> Node:
        ((form, node),) = matrix.items()
        return matrices.correlated_normals(noise, size, form, node, self.parameters[form])


class MvNormal(_Elliptical):
    """Normal vectors, given a covariance `cov`, a precision `tau` or a Cholesky factor `chol`.

    With `method="eigh"` or `"svd"`, draws allow a singular `cov`.
    """

    parameters = {"mu": real_vector}

    @classmethod
    def dist(
        cls,
        mu: Any = 0,
        cov: Any = None,
        *,
        tau: Any = None,
        chol: Any = None,
        lower: bool = True,
        **kwargs: Any,
    ) -> Node:
        return cls._create({}, mu, {"cov": cov, "tau": tau, "chol": chol}, lower, **kwargs)

    def logp(self, value: Node, mu: Node, **matrix: Node) -> Node:
        distance, log_scale = matrices.standardise(matrix, value - mu)
        density = -0.5 * distance - log_scale - as_number(mu.shape[-1]) * LOG_SQRT_2PI
        return self._guard(density, matrix)

    def draw(self, noise: Noise, size: Size, mu: Node, **matrix: Node) -> Node:
        return mu + self._normals(noise, size, matrix)


class MvStudentT(_Elliptical):
    """Student-t vectors with `nu` degrees of freedom, given `scale`, its inverse or its factor."""

    parameters = {"nu": positive, "mu": real_vector}

    @classmethod
    def dist(
        cls,
        nu: Any,
        *,
        Sigma: Any = None,
        mu: Any = 0,
        scale: Any = None,
        cov: Any = None,
        tau: Any = None,
        chol: Any = None,
        lower: bool = True,
        **kwargs: Any,
    ) -> Node:
        forms = {"scale": scale, "Sigma": Sigma, "cov": cov, "tau": tau, "chol": chol}
        return cls._create({"nu": nu}, mu, forms, lower, **kwargs)

    def logp(self, value: Node, nu: Node, mu: Node, **matrix: Node) -> Node:
        distance, log_scale = matrices.standardise(matrix, value - mu)
        half = 0.5 * as_number(mu.shape[-1])
        constant = special.log_rising(0.5 * nu, half) - half * ops.log(nu * math.pi)
        density = constant - log_scale - (0.5 * nu + half) * ops.log1p(distance / nu)
        return self._guard(density, matrix)

    def draw(self, noise: Noise, size: Size, nu: Node, mu: Node, **matrix: Node) -> Node:
        scale = ops.sqrt(0.5 * nu / noise.gamma(0.5 * nu, size))
        return mu + self._normals(noise, size, matrix) * scale[..., None]


class MatrixNormal(Continuous):
    """Normal matrices, with one covariance among the rows and another among the columns."""

    support = real_matrix

    @classmethod
    def dist(
        cls,
        mu: Any,
        rowcov: Any = None,
        rowchol: Any = None,
        colcov: Any = None,
        colchol: Any = None,
        **kwargs: Any,
    ) -> Node:
        given = [
            matrices.one_of(rowcov=rowcov, rowchol=rowchol),
            matrices.one_of(colcov=colcov, colchol=colchol),
        ]
        domains = {form: matrices.domain_of(form) for form, _ in given}
        sides = {form: domains[form].checked(form, matrix) for form, matrix in given}
        event = [matrix.shape[-1] for matrix in sides.values()]
        return cls.create(
            {"mu": stretch_last(real.checked("mu", mu), *event), **sides},
            event_shape=event,
            attributes={"parameters": {"mu": real_matrix, **domains}},
            **kwargs,
        )

    def logp(self, value: Node, mu: Node, **sides: Node) -> Node:
        rows, columns = [matrices.factor_of(*side) for side in sides.items()]
        z = value - mu
        for factor in (columns, rows):
            factor = factor if factor.ndim == 2 else factor[..., None, :, :]
            z = ops.matrix_transpose(matrices.whiten(factor, z))
        height, width = map(as_number, mu.shape[-2:])
        return (
            -0.5 * sum_last(z * z, 2)
            - width * matrices.half_log_determinant(rows)
            - height * matrices.half_log_determinant(columns)
            - height * width * LOG_SQRT_2PI
        )

    def support_point(self, mu: Node, **sides: Node) -> Node:
        return mu

    def draw(self, noise: Noise, size: Size, mu: Node, **sides: Node) -> Node:
        rows, columns = [
            matrices.root_for_draws(noise, form, x, self.parameters[form])
            for form, x in sides.items()
        ]
        normals = noise.normal((*size, *mu.static_shape[-2:]))
        return mu + rows @ normals @ ops.matrix_transpose(columns)


def _zero_sums(ndim: int) -> Domain:
    def test(x: Node) -> Node:
        conditions = []
        for axis in range(x.ndim - ndim, x.ndim):
            slack = 1e-9 * (as_number(x.shape[axis]) + ops.sum(ops.absolute(x), [axis]))
            balanced = ops.less_equal(ops.absolute(ops.sum(x, [axis])), slack)
            conditions.append(all_within(balanced, ndim - 1))
        return all_of(conditions)

    transform = ZeroSumTransform(range(-ndim, 0))
    return Domain("values that sum to 0", test, ndim=ndim, transform=transform)


class ZeroSumNormal(Continuous):
    """Normal values that sum to 0 along each of the last `n_zerosum_axes` axes."""

    parameters = {"sigma": positive}

    @classmethod
    def dist(
        cls,
        sigma: Any = 1.0,
        n_zerosum_axes: int | None = None,
        support_shape: Sequence[Extent] | Extent | None = None,
        **kwargs: Any,
    ) -> Node:
        ndim = 1 if n_zerosum_axes is None else n_zerosum_axes
        if not isinstance(ndim, int | np.integer) or ndim < 1:
            raise ValueError(f"`n_zerosum_axes` must be a whole number from 1 up, not {ndim!r}")
        event: Shape | None = shapes.requested_event_shape(kwargs, ndim)
        if support_shape is not None:
            event = shapes.to_shape(support_shape)
        if event is None or len(event) != ndim:
            raise ValueError(
                f"give the lengths of {ndim} axes by `dims`, `shape` or `support_shape`"
            )
        scale = positive.checked("sigma", sigma)
        shared = range(max(scale.ndim - ndim, 0), scale.ndim)
        if any(shapes.now(scale.shape)[axis] != 1 for axis in shared):
            raise ValueError("`sigma` must have length 1 along the axes that sum to 0")
        return cls.create({"sigma": ops.drop_axes(scale, shared)}, event_shape=event, **kwargs)

    def support_given(self, sigma: Node) -> Domain:
        return _zero_sums(self.event_ndim)

    def logp(self, value: Node, sigma: Node) -> Node:
        freedom = math.prod([as_number(n) - 1 for n in self.event_shape])
        z = value / ops.insert_axes(sigma, sigma.ndim, self.event_ndim)
        return -0.5 * sum_last(z * z, self.event_ndim) - freedom * (ops.log(sigma) + LOG_SQRT_2PI)

    def support_point(self, sigma: Node) -> Node:
        return as_tensor(0.0)

    def draw(self, noise: Noise, size: Size, sigma: Node) -> Node:
        shape: Any = size + self.event_shape
        draws = noise.normal(shape)
        for axis in range(-self.event_ndim, 0):
            draws -= draws.mean(axis, keepdims=True)
        return draws * ops.insert_axes(sigma, sigma.ndim, self.event_ndim)
