"""Errors and warnings, under the module name that PyMC gives them."""

from ppl.errors import ImputationWarning, SamplingError
from ppl_core.graph.node import ShapeError

__all__ = ["ImputationWarning", "SamplingError", "ShapeError"]
