"""Families of real numbers."""

from ppl.distributions.continuous.beta import Beta, Kumaraswamy
from ppl.distributions.continuous.circular import Rice, VonMises
from ppl.distributions.continuous.extremes import Gumbel, Moyal, Pareto, Weibull
from ppl.distributions.continuous.gamma import ChiSquared, Exponential, Gamma, InverseGamma
from ppl.distributions.continuous.interpolated import Interpolated
from ppl.distributions.continuous.laplace import AsymmetricLaplace, Laplace, Logistic
from ppl.distributions.continuous.normal import (
    HalfNormal,
    LogitNormal,
    LogNormal,
    Lognormal,
    Normal,
)
from ppl.distributions.continuous.skewed import ExGaussian, SkewNormal, Wald
from ppl.distributions.continuous.student import (
    Cauchy,
    HalfCauchy,
    HalfStudentT,
    SkewStudentT,
    StudentT,
)
from ppl.distributions.continuous.truncated_normal import TruncatedNormal
from ppl.distributions.continuous.uniform import Flat, HalfFlat, Triangular, Uniform

__all__ = [
    "AsymmetricLaplace",
    "Beta",
    "Cauchy",
    "ChiSquared",
    "ExGaussian",
    "Exponential",
    "Flat",
    "Gamma",
    "Gumbel",
    "HalfCauchy",
    "HalfFlat",
    "HalfNormal",
    "HalfStudentT",
    "Interpolated",
    "InverseGamma",
    "Kumaraswamy",
    "Laplace",
    "LogNormal",
    "Logistic",
    "LogitNormal",
    "Lognormal",
    "Moyal",
    "Normal",
    "Pareto",
    "Rice",
    "SkewNormal",
    "SkewStudentT",
    "StudentT",
    "Triangular",
    "TruncatedNormal",
    "Uniform",
    "VonMises",
    "Wald",
    "Weibull",
]
