"""Distributions of correlation and covariance matrices.

The LKJ family is from Lewandowski, Kurowicka and Joe (2009).
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ppl.context import context_of
from ppl.distributions import density, shapes, transforms
from ppl.distributions.base import Continuous, Distribution, Size, resize
from ppl.distributions.constraints import Constraint
from ppl.distributions.domains import Component, Domain, all_of, all_within, component, positive
from ppl.distributions.forward import draw_component
from ppl.distributions.leaves import distribution_of
from ppl.distributions.multivariate import matrices
from ppl.distributions.noise import SMALLEST, Noise
from ppl.distributions.numerics.axes import diagonal, literal, require_length, sum_last
from ppl.distributions.regions import Region
from ppl.distributions.transforms.matrices import (
    CholeskyCorrTransform,
    CholeskyCovPacked,
    CholeskyCovTransform,
    ScalesAndCorrelations,
    packed_diagonal,
    unpack,
)
from ppl_core import ops, tensor
from ppl_core.graph.node import Node, constant
from ppl_core.ops import special
from ppl_core.tensor import linalg

_MOST_REDRAWS = 1000


def _dimension(n: Any) -> int:
    rows = literal(shapes.to_extent(n), "n")
    if rows < 1:
        raise ValueError(f"`n` must be at least 1, not {rows}")
    return rows


def _lkj_logp(log_diagonal: Node, eta: Node, n: int) -> Node:
    """The density of a correlation matrix's Cholesky factor, in its entries below the diagonal."""
    row = constant(np.arange(1.0, n))
    shape = eta[..., None] + 0.5 * (n - 1 - row)
    constants = special.log_rising(shape, 0.5 * row) - 0.5 * math.log(math.pi) * row
    return sum_last(constants) + sum_last(2 * (shape - 1) * log_diagonal[..., 1:])


def _bartlett_factors(noise: Noise, size: Size, nu: Node, n: int) -> Node:
    """Draw the Cholesky factors of Wishart matrices with the identity as their scale."""
    squares = 2 * noise.gamma(0.5 * (nu[..., None] - np.arange(n)), (*size, n))
    roots = ops.sqrt(ops.maximum(squares, SMALLEST))[..., None]
    below = tensor.tril(noise.normal((*size, n, n)), -1)
    return ops.where(constant(np.eye(n, dtype=bool)), roots, below)


def _lkj_factors(noise: Noise, size: Size, eta: Node, n: int) -> Node:
    # The correlations of a Wishart matrix with 2 eta + n - 1 degrees of freedom are LKJ(eta).
    factors = _bartlett_factors(noise, size, 2 * eta + (n - 1), n)
    return factors / ops.sqrt((factors * factors).sum(-1, keepdims=True))


class _Positive(Distribution):
    """The vectors of `sd_dist`, given that they are positive, as the density has them."""

    def random(self, rng: np.random.Generator, size: Size, sd_dist: Node) -> np.ndarray:
        own_axes: Any = self.event_shape * self.parameters["sd_dist"].ndim
        stds = draw_component(sd_dist, rng, size + own_axes)
        for _ in range(_MOST_REDRAWS):
            negative = stds < 0 if own_axes else (stds < 0).any(-1, keepdims=True)
            if not negative.any():
                return stds
            stds = np.where(negative, draw_component(sd_dist, rng, size + own_axes), stds)
        raise ValueError("`sd_dist` must give positive numbers, but most of its draws are not")


def _is_correlation_factor(x: Node) -> Node:
    index = ops.arange(x.shape[-1])
    is_lower = ops.bit_or(ops.less_equal(index, index[:, None]), ops.equal(x, 0))
    is_unit = ops.less_equal(ops.absolute(sum_last(x * x) - 1), 1e-5)
    return all_of(
        [matrices.has_positive_diagonal(x), all_within(is_lower, 2), all_within(is_unit, 1)]
    )


class LKJCorr(Continuous):
    """The lower Cholesky factor of an `n` by `n` correlation matrix; `eta=1` is uniform."""

    parameters = {"eta": positive}
    n: int

    @classmethod
    def dist(cls, n: Any, eta: Any, **kwargs: Any) -> Node:
        n = _dimension(n)
        return cls.create({"eta": eta}, event_shape=(n, n), attributes={"n": n}, **kwargs)

    def support_given(self, eta: Node) -> Domain:
        description = "the lower Cholesky factor of a correlation matrix"
        transform = CholeskyCorrTransform(self.n)
        return Domain(description, _is_correlation_factor, ndim=2, transform=transform)

    def logp(self, value: Node, eta: Node) -> Node:
        return _lkj_logp(ops.log(diagonal(value)), eta, self.n)

    def support_point(self, eta: Node) -> Node:
        return constant(np.eye(self.n))

    def draw(self, noise: Noise, size: Size, eta: Node) -> Node:
        return _lkj_factors(noise, size, eta, self.n)


def _split_covariance(packed: Node, n: int) -> tuple[Node, Node, Node]:
    """Return the Cholesky factor, the correlations and the standard deviations."""
    rows, columns = np.tril_indices(n)
    factor = unpack(packed, rows, columns, n)
    stds = ops.sqrt(sum_last(factor * factor))
    unit = factor / stds[..., None]
    return factor, ops.matmul(unit, ops.matrix_transpose(unit)), stds


class LKJCholeskyCov(Continuous):
    """The Cholesky factor of a covariance with LKJ correlations and deviations from `sd_dist`.

    The variable is the lower triangle, packed row by row. With `compute_corr` the call returns
    the factor, the correlations and the standard deviations, and with `store_in_trace` it records
    the last two as `{name}_corr` and `{name}_stds`.
    """

    n: int

    @classmethod
    def define(
        cls,
        name: str,
        *args: Any,
        compute_corr: bool = True,
        store_in_trace: bool = True,
        **kwargs: Any,
    ) -> Any:
        packed = super().define(name, *args, compute_corr=False, **kwargs)
        if not compute_corr:
            return packed
        n = math.isqrt(2 * literal(packed.shape[-1], "n"))
        factor, corr, stds = _split_covariance(packed, n)
        if store_in_trace:
            record = context_of(kwargs).add_deterministic
            corr, stds = record(f"{name}_corr", corr), record(f"{name}_stds", stds)
        return factor, corr, stds

    @classmethod
    def dist(
        cls, eta: Any, n: Any, sd_dist: Any, *, compute_corr: bool = True, **kwargs: Any
    ) -> Any:
        n = _dimension(n)
        deviations = distribution_of(component.checked("sd_dist", sd_dist))
        if deviations.event_ndim > 1 or deviations.is_discrete:
            raise TypeError("`sd_dist` must be a distribution of real numbers or vectors")
        lengths = deviations.event_shape or deviations.implied_shape()
        if lengths and lengths[-1] != 1:
            require_length("`sd_dist`", lengths[-1], n, "`n` is")
        if not deviations.event_ndim:
            sd_dist = resize(sd_dist, (*deviations.batch_shape[:-1], n))
        parameters = {"eta": positive, "sd_dist": Component(1 - deviations.event_ndim)}
        packed = cls.create(
            {"eta": eta, "sd_dist": sd_dist},
            event_shape=(n * (n + 1) // 2,),
            attributes={"n": n, "parameters": parameters},
            **kwargs,
        )
        return _split_covariance(packed, n) if compute_corr else packed

    def support_given(self, eta: Node, sd_dist: Node) -> Domain:
        return Domain(
            "a packed lower triangle with a positive diagonal",
            lambda x: all_within(ops.less(0, packed_diagonal(x, self.n)), 1),
            ndim=1,
            transform=CholeskyCovPacked(self.n),
        )

    def coordinates(self, transform: transforms.Transform | None) -> transforms.Transform | None:
        if not isinstance(transform, CholeskyCovPacked):
            return transform
        deviations, positive = (
            distribution_of(self.params["sd_dist"]),
            Constraint(extra=transforms.log),
        )
        scales = positive.coordinates(deviations, positive.transform(deviations))
        return ScalesAndCorrelations(self.n, scales)

    def logp(self, value: Node, eta: Node, sd_dist: Node) -> Node:
        stds = _split_covariance(value, self.n)[2]
        log_stds = ops.log(stds)
        log_diagonal = ops.log(packed_diagonal(value, self.n)) - log_stds
        # From the entries of row i to its length and the i free entries of its direction.
        jacobian = sum_last(log_diagonal - constant(np.arange(self.n)) * log_stds)
        deviations = sum_last(density.logp(sd_dist, stds), self.parameters["sd_dist"].ndim)
        return _lkj_logp(log_diagonal, eta, self.n) + deviations + jacobian

    def support_point(self, eta: Node, sd_dist: Node) -> Node:
        stds, (rows, columns) = density.support_point(sd_dist), np.tril_indices(self.n)
        return ops.where(stds > 0, stds, 1.0)[..., rows] * constant(rows == columns)

    def draw(self, noise: Noise, size: Size, eta: Node, sd_dist: Node) -> Node:
        domain, region = self.parameters["sd_dist"], distribution_of(sd_dist).region()
        if region is not None and Region.between(0.0, None).covers(region):
            stds = noise.component(sd_dist, size + (self.n,) * domain.ndim)
        else:
            positive_part = object.__new__(_Positive).replace(
                params={"sd_dist": sd_dist}, parameters={"sd_dist": domain}, event_shape=(self.n,)
            )
            stds = noise.member(positive_part, size)
        rows, columns = np.tril_indices(self.n)
        return (stds[..., None] * _lkj_factors(noise, size, eta, self.n))[..., rows, columns]


class Wishart(Continuous):
    """Covariance matrices with `nu` degrees of freedom and mean `nu * V`."""

    n: int

    @classmethod
    def dist(cls, nu: Any, V: Any = None, *, scale_chol: Any = None, **kwargs: Any) -> Node:
        form, given = matrices.one_of(V=V, scale_chol=scale_chol)
        domain = matrices.domain_of(form)
        scale = domain.checked(form, given)
        n = literal(scale.shape[-1], f"{form}.shape")
        attributes = {"n": n, "parameters": {"nu": positive, form: domain}}
        return cls.create(
            {"nu": nu, form: scale}, event_shape=(n, n), attributes=attributes, **kwargs
        )

    def conditions(self, nu: Node, **scale: Node) -> dict[str, Node]:
        return {f"nu > {self.n - 1}": ops.less(self.n - 1, nu)}

    def support_given(self, **params: Node) -> Domain:
        return matrices.positive_definite

    def default_transform(self) -> CholeskyCovTransform:
        return CholeskyCovTransform(self.n)

    def logp(self, value: Node, nu: Node, **scale: Node) -> Node:
        n, factor = self.n, linalg.cholesky(value)
        scale_factor = matrices.factor_of(*scale.popitem())
        ratio = linalg.solve_triangular(scale_factor, factor, lower=True, b_ndim=2)
        gammas = special.gammaln(0.5 * (nu[..., None] - constant(np.arange(n))))
        return (
            (nu - n - 1) * matrices.half_log_determinant(factor)
            - 0.5 * sum_last(ratio * ratio, 2)
            - nu * (matrices.half_log_determinant(scale_factor) + 0.5 * n * math.log(2))
            - sum_last(gammas)
            - 0.25 * n * (n - 1) * math.log(math.pi)
        )

    def support_point(self, nu: Node, **scale: Node) -> Node:
        factor = matrices.factor_of(*scale.popitem())
        return nu[..., None, None] * ops.matmul(factor, ops.matrix_transpose(factor))

    def draw(self, noise: Noise, size: Size, nu: Node, **scale: Node) -> Node:
        ((form, matrix),) = scale.items()
        root = matrices.root_for_draws(noise, form, matrix, self.parameters[form])
        factors = root @ _bartlett_factors(noise, size, nu, self.n)
        return factors @ ops.matrix_transpose(factors)
