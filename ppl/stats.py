"""Pointwise log densities, under the module name that PyMC gives them. ArviZ has the rest."""

from ppl.prediction.pointwise import compute_log_likelihood, compute_log_prior

__all__ = ["compute_log_likelihood", "compute_log_prior"]
