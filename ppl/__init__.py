"""Bayesian models in PyMC's language, sampled on fused native kernels."""

from ppl import distributions
from ppl.distributions import *  # noqa: F403
from ppl.distributions.density import icdf, logccdf, logcdf, logp
from ppl.distributions.forward import draw

__version__ = "0.1.0"

__all__ = ["distributions", "draw", "icdf", "logccdf", "logcdf", "logp"]
__all__ += distributions.__all__
