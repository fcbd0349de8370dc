"""Gaussian processes by the Cholesky factor of their whole covariance."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.definition.variables import Deterministic
from ppl.distributions import MvNormal, MvStudentT, Normal
from ppl.gp.base import Base, Given, complete, predictive, solve_lower, training, with_noise
from ppl.gp.cov import BaseCovariance, WhiteNoise
from ppl.gp.util import JITTER_DEFAULT, as_inputs, replace_with_values, stabilize
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.tensor import as_tensor, eye, linalg


class _Sampled(Base):
    """A process whose values at the inputs are variables of the model."""

    observed_names = ("X", "f")

    def _rotate(self, name: str, X: Node, noise: Node, jitter: float, dims: Any) -> Node:
        factor = linalg.cholesky(stabilize(self.cov_func(X), jitter))
        return Deterministic(name, self._mean(X) + (factor @ noise.T).T, dims=dims)

    def _condition(self, Xnew: Any, given: Given, jitter: float) -> tuple[Node, Node, Node]:
        whole, X, f = self._given(given)
        X, Xnew = as_inputs(X), as_inputs(Xnew)
        factor = linalg.cholesky(stabilize(whole.cov_func(X), jitter))
        residual = solve_lower(factor, (as_tensor(f) - whole._mean(X)).T)
        cross = solve_lower(factor, self.cov_func(X, Xnew))
        mu, cov = self._moments(Xnew, cross, residual, diag=False)
        return mu, stabilize(cov, jitter), residual


class Latent(_Sampled):
    """A Gaussian process whose values are sampled, so that any likelihood can follow."""

    def prior(
        self,
        name: str,
        X: Any,
        n_outputs: int = 1,
        reparameterize: bool = True,
        jitter: float = JITTER_DEFAULT,
        **kwargs: Any,
    ) -> Node:
        """Add the values at `X`. With `reparameterize` the unknown is `{name}_rotated_`."""
        self.X = X = training(as_inputs(X))
        shape = (n_outputs, X.shape[0]) if n_outputs > 1 else X.shape[:1]
        if reparameterize:
            sizes = (
                {} if {"shape", "size"} & set(kwargs) or kwargs.get("dims") else {"shape": shape}
            )
            noise = Normal(f"{name}_rotated_", 0.0, 1.0, **sizes, **kwargs)
            self.f = self._rotate(name, X, noise, jitter, kwargs.get("dims"))
        else:
            mu, cov = ops.broadcast_to(self._mean(X), shape), stabilize(self.cov_func(X), jitter)
            self.f = MvNormal(name, mu=mu, cov=cov, **kwargs)
        return self.f

    def conditional(
        self,
        name: str,
        Xnew: Any,
        given: Given = None,
        jitter: float = JITTER_DEFAULT,
        **kwargs: Any,
    ) -> Node:
        """Add the values at `Xnew`, given those at `X`."""
        mu, cov, _ = self._condition(Xnew, given, jitter)
        return predictive(name, mu, cov, kwargs)


class TP(_Sampled):
    """A Student-t process with `nu` degrees of freedom: its values are multivariate t."""

    def __init__(
        self, *, mean_func: Any = None, scale_func: Any = None, cov_func: Any = None, nu: Any = None
    ) -> None:
        if nu is None:
            raise ValueError("a Student-t process needs `nu`")
        super().__init__(mean_func=mean_func, cov_func=scale_func if cov_func is None else cov_func)
        self.nu = as_tensor(nu)

    def __add__(self, other: Any) -> TP:
        raise TypeError("a sum of Student-t processes is not one: add their scale functions")

    def prior(
        self,
        name: str,
        X: Any,
        reparameterize: bool = True,
        jitter: float = JITTER_DEFAULT,
        **kwargs: Any,
    ) -> Node:
        self.X = X = training(as_inputs(X))
        if reparameterize:
            # Independent t variables would not do: all values share one random scale.
            noise = MvStudentT(f"{name}_rotated_", self.nu, chol=eye(X.shape[0]), **kwargs)
            self.f = self._rotate(name, X, noise, jitter, kwargs.get("dims"))
        else:
            scale = stabilize(self.cov_func(X), jitter)
            self.f = MvStudentT(name, self.nu, mu=self._mean(X), scale=scale, **kwargs)
        return self.f

    def conditional(
        self, name: str, Xnew: Any, jitter: float = JITTER_DEFAULT, **kwargs: Any
    ) -> Node:
        mu, cov, residual = self._condition(Xnew, None, jitter)
        nu = self.nu + residual.shape[0]
        scale = (self.nu + residual @ residual) / nu * cov
        return MvStudentT(name, nu, mu=mu, scale=scale, **{"method": "eigh", **kwargs})


def noise_function(sigma: Any) -> BaseCovariance:
    return sigma if isinstance(sigma, BaseCovariance) else WhiteNoise(sigma)


class Marginalised(Base):
    """A process that is observed with normal noise, and integrated out."""

    def _predict_at(
        self, Xnew: Any, diag: bool, pred_noise: bool, given: Given, jitter: float
    ) -> tuple[Node, Node]:
        raise NotImplementedError

    def conditional(
        self,
        name: str,
        Xnew: Any,
        pred_noise: bool = False,
        given: Given = None,
        jitter: float = JITTER_DEFAULT,
        **kwargs: Any,
    ) -> Node:
        """Add the values at `Xnew`, given the observations; with `pred_noise`, noisy ones."""
        return predictive(name, *self._predict_at(Xnew, False, pred_noise, given, jitter), kwargs)

    def predict(
        self,
        Xnew: Any,
        point: Mapping[str, Any] | None = None,
        diag: bool = False,
        pred_noise: bool = False,
        given: Given = None,
        jitter: float = JITTER_DEFAULT,
        model: Any = None,
    ) -> list[np.ndarray]:
        """Return the conditional mean and covariance, or variances, for the values in `point`."""
        return replace_with_values(self._predict_at(Xnew, diag, pred_noise, given, jitter), point)


def observing(y: Node, is_observed: bool) -> dict[str, Any]:
    """Return the keywords of a variable that is `y`, or else an unknown of its shape."""
    return {"observed": y} if is_observed else {"shape": y.shape}


class Marginal(Marginalised):
    """A Gaussian process plus normal noise, with the process integrated out."""

    observed_names = ("X", "y", "sigma")

    def marginal_likelihood(
        self,
        name: str,
        X: Any,
        y: Any,
        sigma: Any,
        jitter: float = JITTER_DEFAULT,
        is_observed: bool = True,
        **kwargs: Any,
    ) -> Node:
        """Observe `y` at `X`. `sigma` is the noise's standard deviation, or its covariance."""
        y = as_tensor(y, "y")
        self.X, self.y, self.sigma = training(as_inputs(X)), training(y), noise_function(sigma)
        cov = stabilize(self.cov_func(self.X) + self.sigma(self.X), jitter)
        return MvNormal(name, mu=self._mean(self.X), cov=cov, **kwargs, **observing(y, is_observed))

    def _predict_at(
        self,
        Xnew: Any,
        diag: bool = False,
        pred_noise: bool = False,
        given: Given = None,
        jitter: float = JITTER_DEFAULT,
    ) -> tuple[Node, Node]:
        whole, X, y, sigma = self._given(given)
        X, Xnew, noise = as_inputs(X), as_inputs(Xnew), noise_function(sigma)
        factor = linalg.cholesky(stabilize(whole.cov_func(X) + noise(X), jitter))
        residual = solve_lower(factor, (complete(y) - whole._mean(X)).T)
        cross = solve_lower(factor, self.cov_func(X, Xnew))
        mu, cov = self._moments(Xnew, cross, residual, diag)
        return mu, with_noise(cov, Xnew, noise if pred_noise else None, diag, jitter)
