"""Pointwise log densities and ArviZ's statistics, under the module name that PyMC gives them."""

from typing import Any

from ppl.arviz_names import replacement, statistics
from ppl.prediction.pointwise import compute_log_likelihood, compute_log_prior
from ppl.spelling import hint
from ppl.validation.adapters import sampling_wrapper, taking_models

__all__ = ["compute_log_likelihood", "compute_log_prior", "sampling_wrapper"]


def __getattr__(name: str) -> Any:
    if name.startswith("_") or (found := statistics().get(name)) is None:
        advice = "" if name.startswith("_") else replacement(name) or hint(name, __dir__())
        message = f"neither `ppl.stats` nor the installed ArviZ has {name!r}{advice}"
        raise AttributeError(message, name=None)
    return taking_models(name, found)


def __dir__() -> list[str]:
    return [*__all__, *statistics()]
