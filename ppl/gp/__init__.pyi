from . import cov as cov, hsgp_approx as hsgp_approx, mean as mean, util as util
from .exact import Latent as Latent, Marginal as Marginal, TP as TP
from .grids import LatentKron as LatentKron, MarginalKron as MarginalKron
from .hsgp_approx import (
    HSGP as HSGP, HSGPPeriodic as HSGPPeriodic, approx_hsgp_hyperparams as approx_hsgp_hyperparams,
    approx_hsgp_periodic_m as approx_hsgp_periodic_m,
)
from .inducing import MarginalApprox as MarginalApprox, MarginalSparse as MarginalSparse
