"""Bayesian models in PyMC's language, sampled on fused native kernels."""

# ruff: noqa: F401

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from ppl import distributions, math
from ppl.distributions.density import icdf, logccdf, logcdf, logp
from ppl.errors import ConvergenceWarning, ImputationWarning, SamplingError
from ppl.math import (
    expand_packed_triangular,
    floatX,
    invlogit,
    invprobit,
    logaddexp,
    logit,
    logsumexp,
    probit,
    scan,
)
from ppl.model import (
    ConstantData,
    Data,
    Deterministic,
    Model,
    MutableData,
    Potential,
    modelcontext,
    set_data,
)
from ppl.sampling.sample import sample
from ppl_core import __version__
from ppl_core.function import function, grad
from samplers import HMC, NUTS
from samplers.errors import CheckpointError, WorkerError

if _TYPE_CHECKING:
    from ppl import gp, stats
    from ppl.checkpoints import load
    from ppl.distributions import *  # noqa: F403
    from ppl.model.picture import model_to_graphviz
    from ppl.model.rewrites import do, observe
    from ppl.prediction.pointwise import (
        compute_deterministics,
        compute_log_likelihood,
        compute_log_prior,
    )
    from ppl.prediction.predictive import draw, sample_posterior_predictive, sample_prior_predictive

HamiltonianMC = HMC

# With the families, these make up `__all__`.
_NAMES = [
    "HMC",
    "NUTS",
    "CheckpointError",
    "ConstantData",
    "ConvergenceWarning",
    "Data",
    "Deterministic",
    "HamiltonianMC",
    "ImputationWarning",
    "Model",
    "MutableData",
    "Potential",
    "SamplingError",
    "WorkerError",
    "__version__",
    "compute_deterministics",
    "compute_log_likelihood",
    "compute_log_prior",
    "distributions",
    "do",
    "draw",
    "expand_packed_triangular",
    "floatX",
    "function",
    "gp",
    "grad",
    "icdf",
    "invlogit",
    "invprobit",
    "load",
    "logaddexp",
    "logccdf",
    "logcdf",
    "logit",
    "logp",
    "logsumexp",
    "math",
    "model_to_graphviz",
    "modelcontext",
    "observe",
    "probit",
    "sample",
    "sample_posterior_predictive",
    "sample_prior_predictive",
    "scan",
    "set_data",
    "stats",
]

# The families, and the names below, are imported on first use: a fit waits only for what it needs.
_LAZY = {
    "compute_deterministics": "ppl.prediction.pointwise",
    "compute_log_likelihood": "ppl.prediction.pointwise",
    "compute_log_prior": "ppl.prediction.pointwise",
    "do": "ppl.model.rewrites",
    "draw": "ppl.prediction.predictive",
    "load": "ppl.checkpoints",
    "model_to_graphviz": "ppl.model.picture",
    "observe": "ppl.model.rewrites",
    "sample_posterior_predictive": "ppl.prediction.predictive",
    "sample_prior_predictive": "ppl.prediction.predictive",
}


def __dir__() -> list[str]:
    return [*_NAMES, *dir(distributions)]


def __getattr__(name: str) -> _Any:
    if name == "__all__":
        return __dir__()
    if name in ("gp", "stats"):
        return _import_module(f"ppl.{name}")
    if name in _LAZY:
        return getattr(_import_module(_LAZY[name]), name)
    if name == "transforms" or (name[:1].isupper() and hasattr(distributions, name)):
        return globals().setdefault(name, getattr(distributions, name))
    raise _import_module("ppl.absent").no_such_name(name, __dir__())
