"""Normal vectors whose covariance is a Kronecker product, which is never formed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ppl.distributions.base import Continuous, Size
from ppl.distributions.domains import all_within, nonnegative, real_vector
from ppl.distributions.multivariate import matrices
from ppl.distributions.multivariate.normal import mean_vector
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.axes import as_number, sum_last
from ppl.distributions.numerics.tails import LOG_SQRT_2PI
from ppl_core import ops
from ppl_core.graph.node import Node, scalar_of
from ppl_core.tensor import as_tensor, linalg
from ppl_core.tensor.convert import product


def kronecker_times(factors: Sequence[Node], vectors: Node) -> Node:
    """Multiply each of `vectors` by the Kronecker product of square `factors`."""
    cases, lengths = vectors.shape[:-1], [factor.shape[-1] for factor in factors]
    x = vectors
    for k, factor in enumerate(factors):
        rest = product(lengths[:k] + lengths[k + 1 :])
        # Each factor acts on the slowest axis of the grid, which then becomes the fastest.
        x = ops.matrix_transpose(ops.matmul(factor, ops.reshape(x, (*cases, lengths[k], rest))))
    return ops.reshape(x, vectors.shape)


def kronecker_vector(vectors: Sequence[Node]) -> Node:
    return reduce(lambda a, b: (a[:, None] * b).ravel(), vectors)


def _matrix(form: str, given: Any) -> Node:
    if form != "evds":
        return as_tensor(given)
    values, vectors = map(as_tensor, given)
    return (vectors * values) @ vectors.T


class KroneckerNormal(Continuous):
    """Normal vectors with the covariance `kron(*covs) + sigma**2 * identity`.

    `chols` gives the factors by their Cholesky factors, and `evds` as pairs from `eigh`.
    """

    support = real_vector

    @classmethod
    def dist(
        cls,
        mu: Any,
        covs: Any = None,
        chols: Any = None,
        evds: Any = None,
        sigma: Any = 0.0,
        **kwargs: Any,
    ) -> Node:
        form, given = matrices.one_of(covs=covs, chols=chols, evds=evds)
        factors = {f"{form}[{k}]": _matrix(form, x) for k, x in enumerate(given)}
        noise = as_tensor(0.0 if sigma is None else sigma)
        if noise.ndim or {x.ndim for x in factors.values()} != {2}:
            raise ValueError(f"`{form}` must be a list of matrices, and `sigma` a number")
        length = product([x.shape[-1] for x in factors.values()])
        # Noise makes up for factors that are singular, as those of smooth kernels are.
        domain = matrices.domain_of(form)
        if scalar_of(noise) != 0:
            domain = matrices.triangular if form == "chols" else matrices.symmetric
        domains = {"mu": real_vector, "sigma": nonnegative} | dict.fromkeys(factors, domain)
        params = {"mu": mean_vector(mu, length), "sigma": noise, **factors}
        return cls.create(
            params, event_shape=(length,), attributes={"parameters": domains}, **kwargs
        )

    def logp(self, value: Node, mu: Node, sigma: Node, **factors: Node) -> Node:
        # Eigenvectors have no gradient where eigenvalues repeat, so they are held fixed. Both
        # terms are written so that they are stationary in what is held: the gradient is exact.
        covs = [matrices.covariance_of(*factor) for factor in factors.items()]
        deviations = value - mu
        bases = [linalg.eigh(ops.stop_gradient(cov))[1] for cov in covs]
        spectra = [(q * (cov @ q)).sum(0) for q, cov in zip(bases, covs, strict=True)]
        variances = kronecker_vector(spectra) + sigma * sigma
        rotated = kronecker_times([q.T for q in bases], deviations)
        solved = ops.stop_gradient(kronecker_times(bases, rotated / variances))
        restored = kronecker_times(covs, solved) + sigma * sigma * solved
        density = (
            sum_last(solved * (0.5 * restored - deviations))
            - 0.5 * sum_last(ops.log(variances))
            - as_number(mu.shape[-1]) * LOG_SQRT_2PI
        )
        return ops.where(all_within(variances > 0, 1), density, -np.inf)

    def support_point(self, mu: Node, **others: Node) -> Node:
        return mu

    def draw(self, noise: Noise, size: Size, mu: Node, sigma: Node, **factors: Node) -> Node:
        shape = (*size, mu.static_shape[-1])
        draws = noise.normal(shape)
        for form, matrix in factors.items():
            rows = matrix.static_shape[-1]
            root = matrices.root_for_draws(noise, form, matrix, self.parameters[form])
            draws = ops.matrix_transpose(
                root @ ops.reshape(draws, (*size, rows, shape[-1] // rows))
            )
        return mu + ops.reshape(draws, shape) + sigma[..., None] * noise.normal(shape)
