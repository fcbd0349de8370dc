"""Gaussian processes through a few inducing points (Quiñonero-Candela and Rasmussen, 2005)."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

from ppl.definition.variables import Potential
from ppl.distributions.multivariate.matrices import half_log_determinant
from ppl.distributions.numerics.tails import LOG_SQRT_2PI
from ppl.gp.base import Base, Given, complete, solve_lower, training, with_noise
from ppl.gp.cov import WhiteNoise
from ppl.gp.exact import Marginalised
from ppl.gp.util import JITTER_DEFAULT, as_inputs, stabilize
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.tensor import as_tensor, linalg


class _Fit(NamedTuple):
    prior_factor: Node
    """Of the covariance at the inducing points."""
    posterior_factor: Node
    """Of the precision of their whitened values, given the observations."""
    projection: Node
    log_likelihood: Node


class MarginalApprox(Marginalised):
    """`Marginal`, approximated by "VFE", "FITC" or "DTC" at the inducing points `Xu`."""

    observed_names = ("X", "Xu", "y", "sigma")

    def __init__(self, approx: str = "VFE", *, mean_func: Any = None, cov_func: Any = None) -> None:
        if approx not in ("VFE", "FITC", "DTC"):
            raise ValueError(f"`approx` must be 'VFE', 'FITC' or 'DTC', not {approx!r}")
        super().__init__(mean_func=mean_func, cov_func=cov_func)
        self.approx = approx

    def __add__(self, other: Any) -> Self:
        total = super().__add__(other)
        if other.approx != self.approx:
            raise TypeError(f"cannot add the approximations {self.approx} and {other.approx}")
        return total

    def _fit(self, whole: Base, X: Any, Xu: Any, y: Any, sigma: Any, jitter: float) -> _Fit:
        X, noise = as_inputs(X), as_tensor(sigma) ** 2
        prior_factor = linalg.cholesky(stabilize(whole.cov_func(Xu), jitter))
        features = solve_lower(prior_factor, whole.cov_func(Xu, X))
        unexplained = whole.cov_func(X, diag=True) - (features * features).sum(0)
        variances = ops.broadcast_to(noise, X.shape[:1])
        if self.approx == "FITC":
            variances = variances + ops.maximum(unexplained, 0.0)
        posterior_factor = linalg.cholesky(stabilize((features / variances) @ features.T, 1.0))
        residual = complete(y) - whole._mean(X)
        projection = solve_lower(posterior_factor, features @ (residual / variances))
        rows = -0.5 * (residual * residual / variances + ops.log(variances)) - LOG_SQRT_2PI
        if self.approx == "VFE":
            rows = rows - 0.5 * unexplained / noise
        shared = 0.5 * (projection @ projection) - half_log_determinant(posterior_factor)
        return _Fit(prior_factor, posterior_factor, projection, rows.sum() + shared)

    def marginal_likelihood(
        self,
        name: str,
        X: Any,
        Xu: Any,
        y: Any,
        sigma: Any,
        jitter: float = JITTER_DEFAULT,
        **kwargs: Any,
    ) -> None:
        """Add the approximate log likelihood, as the potential `marginalapprox_loglik_{name}`."""
        self.X, self.y = training(as_inputs(X)), training(complete(y))
        self.Xu, self.sigma = as_inputs(Xu), sigma
        fit = self._fit(self, self.X, self.Xu, self.y, sigma, jitter)
        Potential(f"marginalapprox_loglik_{name}", fit.log_likelihood, **kwargs)

    def _predict_at(
        self, Xnew: Any, diag: bool, pred_noise: bool, given: Given, jitter: float
    ) -> tuple[Node, Node]:
        whole, X, Xu, y, sigma = self._given(given)
        Xnew, fit = as_inputs(Xnew), self._fit(whole, X, Xu, y, sigma, jitter)
        features = solve_lower(fit.prior_factor, self.cov_func(Xu, Xnew))
        spread = solve_lower(fit.posterior_factor, features)
        whitened = linalg.solve_triangular(
            fit.posterior_factor, fit.projection, lower=True, trans=1
        )
        mu, cov = self._moments(Xnew, features, whitened, diag)
        cov = cov + ((spread * spread).sum(0) if diag else spread.T @ spread)
        return mu, with_noise(cov, Xnew, WhiteNoise(sigma) if pred_noise else None, diag, jitter)


MarginalSparse = MarginalApprox
