"""Gaussian processes: exact, on grids, with inducing points, and in a basis of sines."""

from ppl.gp import cov, hsgp_approx, mean, util
from ppl.gp.exact import TP, Latent, Marginal
from ppl.gp.grids import LatentKron, MarginalKron
from ppl.gp.hsgp_approx import HSGP, HSGPPeriodic
from ppl.gp.inducing import MarginalApprox

__all__ = [
    "HSGP",
    "TP",
    "HSGPPeriodic",
    "Latent",
    "LatentKron",
    "Marginal",
    "MarginalApprox",
    "MarginalKron",
    "cov",
    "hsgp_approx",
    "mean",
    "util",
]
