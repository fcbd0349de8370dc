"""Pointwise log densities and ArviZ's statistics, under the module name that PyMC gives them."""

from typing import Any

from ppl.arviz_names import from_arviz
from ppl.prediction.pointwise import compute_log_likelihood, compute_log_prior

__all__ = ["compute_log_likelihood", "compute_log_prior"]


def __getattr__(name: str) -> Any:
    if (function := from_arviz(name)) is None:
        raise AttributeError(f"module 'ppl.stats' has no attribute {name!r}: look in ArviZ")
    return function
