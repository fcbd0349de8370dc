"""Families of vectors and matrices."""

from ppl.distributions.multivariate.counts import (
    DirichletMultinomial,
    Multinomial,
    OrderedMultinomial,
)
from ppl.distributions.multivariate.covariance import LKJCholeskyCov, LKJCorr, Wishart
from ppl.distributions.multivariate.kronecker import KroneckerNormal
from ppl.distributions.multivariate.normal import (
    MatrixNormal,
    MvNormal,
    MvStudentT,
    ZeroSumNormal,
)
from ppl.distributions.multivariate.spatial import CAR, ICAR
from ppl.distributions.multivariate.weights import Dirichlet, StickBreakingWeights

__all__ = [
    "CAR",
    "ICAR",
    "Dirichlet",
    "DirichletMultinomial",
    "KroneckerNormal",
    "LKJCholeskyCov",
    "LKJCorr",
    "MatrixNormal",
    "Multinomial",
    "MvNormal",
    "MvStudentT",
    "OrderedMultinomial",
    "StickBreakingWeights",
    "Wishart",
    "ZeroSumNormal",
]
