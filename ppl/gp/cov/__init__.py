"""Covariance functions. `cov(X)`, `cov(X, Xs)` and `cov(X, diag=True)` evaluate one."""

from ppl.gp.cov.base import (
    Add,
    BaseCovariance,
    Constant,
    Covariance,
    Exponentiated,
    Kron,
    Prod,
    WhiteNoise,
)
from ppl.gp.cov.nonstationary import Coregion, Gibbs, Linear, Polynomial, ScaledCov, WarpedInput
from ppl.gp.cov.periodic import Circular, Periodic, WrappedPeriodic
from ppl.gp.cov.stationary import (
    Cosine,
    Exponential,
    ExpQuad,
    Matern12,
    Matern32,
    Matern52,
    RatQuad,
    Stationary,
)

__all__ = [
    "Add",
    "BaseCovariance",
    "Circular",
    "Constant",
    "Coregion",
    "Cosine",
    "Covariance",
    "ExpQuad",
    "Exponential",
    "Exponentiated",
    "Gibbs",
    "Kron",
    "Linear",
    "Matern12",
    "Matern32",
    "Matern52",
    "Periodic",
    "Polynomial",
    "Prod",
    "RatQuad",
    "ScaledCov",
    "Stationary",
    "WarpedInput",
    "WhiteNoise",
    "WrappedPeriodic",
]
