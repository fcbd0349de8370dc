"""Gaussian processes on a full grid, whose covariance is a Kronecker product."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, Self

import numpy as np

from ppl.definition.variables import Deterministic
from ppl.distributions import KroneckerNormal, Normal
from ppl.distributions.multivariate.kronecker import kronecker_times, kronecker_vector
from ppl.gp.base import Base, Given, complete, predictive, solve_lower, training, with_noise
from ppl.gp.cov import Covariance, Kron, WhiteNoise
from ppl.gp.exact import Marginalised, observing
from ppl.gp.util import JITTER_DEFAULT, as_inputs, stabilize
from ppl_core import ops, tensor
from ppl_core.graph.node import Node
from ppl_core.tensor import as_tensor, linalg


def _grid(Xs: Sequence[Node]) -> Node:
    """Join each row of each matrix with each row of the others; the last changes fastest."""

    def join(a: Node, b: Node) -> Node:
        left, right = tensor.repeat(a, b.shape[0], axis=0), tensor.tile(b, (a.shape[0], 1))
        return ops.concatenate([left, right], 1)

    return reduce(join, Xs)


class _OnGrid(Base):
    def __init__(self, *, mean_func: Any = None, cov_funcs: Any) -> None:
        self.cov_funcs = [cov_funcs] if isinstance(cov_funcs, Covariance) else list(cov_funcs)
        super().__init__(mean_func=mean_func, cov_func=Kron(self.cov_funcs))

    def __add__(self, other: Any) -> Self:
        raise TypeError("a sum of Kronecker products is not one: use `Latent` or `Marginal`")

    def _covariances(self, Xs: Sequence[Node]) -> list[Node]:
        if len(Xs) != len(self.cov_funcs):
            raise ValueError(f"`Xs` needs one matrix for each of {len(self.cov_funcs)} covariances")
        return [cov_func(X) for cov_func, X in zip(self.cov_funcs, Xs, strict=True)]


class LatentKron(_OnGrid):
    """`Latent` on the grid of `Xs`, with one of `cov_funcs` for each."""

    observed_names = ("Xs", "f")

    def _factors(self, Xs: Sequence[Node], jitter: float) -> list[Node]:
        return [linalg.cholesky(stabilize(cov, jitter)) for cov in self._covariances(Xs)]

    def prior(self, name: str, Xs: Any, jitter: float = JITTER_DEFAULT, **kwargs: Any) -> Node:
        self.Xs = [training(as_inputs(X)) for X in Xs]
        factors, X = self._factors(self.Xs, jitter), _grid(self.Xs)
        noise = Normal(f"{name}_rotated_", 0.0, 1.0, **{"shape": X.shape[:1], **kwargs})
        values = self._mean(X) + kronecker_times(factors, noise)
        self.f = Deterministic(name, values, dims=kwargs.get("dims"))
        return self.f

    def conditional(
        self, name: str, Xnew: Any, jitter: float = JITTER_DEFAULT, **kwargs: Any
    ) -> Node:
        _, Xs, f = self._given(None)
        X, Xnew = _grid(Xs), as_inputs(Xnew)
        inverses = [solve_lower(x, tensor.eye(x.shape[0])) for x in self._factors(Xs, jitter)]
        cross = kronecker_times(inverses, self.cov_func(Xnew, X)).T
        residual = kronecker_times(inverses, f - self._mean(X))
        mu, cov = self._moments(Xnew, cross, residual, diag=False)
        return predictive(name, mu, stabilize(cov, jitter), kwargs)


class MarginalKron(_OnGrid, Marginalised):
    """`Marginal` on the grid of `Xs`, with one of `cov_funcs` for each."""

    observed_names = ("Xs", "y", "sigma")

    def marginal_likelihood(
        self, name: str, Xs: Any, y: Any, sigma: Any, is_observed: bool = True, **kwargs: Any
    ) -> Node:
        y = as_tensor(y, "y")
        self.Xs, self.y = [training(as_inputs(X)) for X in Xs], training(y)
        self.sigma = as_tensor(0.0 if sigma is None else sigma)
        covs, mu = self._covariances(self.Xs), self._mean(_grid(self.Xs))
        kwargs |= observing(y, is_observed)
        return KroneckerNormal(name, mu, covs, sigma=self.sigma, **kwargs)

    def conditional(  # type: ignore[override]
        self, name: str, Xnew: Any, pred_noise: bool = False, diag: bool = False, **kwargs: Any
    ) -> Node:
        """As `Marginal.conditional`, with the arguments in the order of PyMC's `MarginalKron`."""
        if diag:
            raise ValueError("a conditional has its whole covariance: for `diag`, use `predict`")
        return super().conditional(name, Xnew, pred_noise, **kwargs)

    def predict(  # type: ignore[override]
        self,
        Xnew: Any,
        point: Mapping[str, Any] | None = None,
        diag: bool = False,
        pred_noise: bool = False,
        model: Any = None,
        **kwargs: Any,
    ) -> list[np.ndarray]:
        return super().predict(Xnew, point, diag, pred_noise, model=model, **kwargs)

    def _predict_at(
        self, Xnew: Any, diag: bool, pred_noise: bool, given: Given, jitter: float
    ) -> tuple[Node, Node]:
        _, Xs, y, sigma = self._given(given)
        X, Xnew = _grid(Xs), as_inputs(Xnew)
        spectra, bases = zip(*map(linalg.eigh, self._covariances(Xs)), strict=True)
        scales, rotations = ops.sqrt(kronecker_vector(spectra) + sigma**2), [q.T for q in bases]
        cross = (kronecker_times(rotations, self.cov_func(Xnew, X)) / scales).T
        residual = kronecker_times(rotations, complete(y) - self._mean(X)) / scales
        mu, cov = self._moments(Xnew, cross, residual, diag)
        return mu, with_noise(cov, Xnew, WhiteNoise(sigma) if pred_noise else None, diag, jitter)
