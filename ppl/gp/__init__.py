"""Gaussian processes: exact, on grids, with inducing points, and in a basis of sines."""

from ppl.gp import cov, hsgp_approx, mean, util
from ppl.gp.exact import TP, Latent, Marginal
from ppl.gp.grids import LatentKron, MarginalKron
from ppl.gp.hsgp_approx import HSGP, HSGPPeriodic, approx_hsgp_hyperparams, approx_hsgp_periodic_m
from ppl.gp.inducing import MarginalApprox

MarginalSparse = MarginalApprox

__all__ = [
    "HSGP",
    "TP",
    "HSGPPeriodic",
    "Latent",
    "LatentKron",
    "Marginal",
    "MarginalApprox",
    "MarginalKron",
    "MarginalSparse",
    "approx_hsgp_hyperparams",
    "approx_hsgp_periodic_m",
    "cov",
    "hsgp_approx",
    "mean",
    "util",
]
