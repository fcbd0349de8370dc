"""Models as PyMC's users write them. Each is a function of `(pm, pt)` that returns a model."""

from tests.support.gallery import causal, latent, multilevel, processes, regression, series
from tests.support.gallery.registry import MODELS

__all__ = ["MODELS", "causal", "latent", "multilevel", "processes", "regression", "series"]
