"""Bayesian models in PyMC's language, sampled on fused native kernels."""

from importlib import import_module as _import_module
from typing import Any as _Any

from ppl import distributions, math, stats
from ppl.absent import no_such_name as _no_such_name
from ppl.distributions import *  # noqa: F403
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
from ppl.model.picture import model_to_graphviz
from ppl.model.rewrites import do, observe
from ppl.prediction.pointwise import (
    compute_deterministics,
    compute_log_likelihood,
    compute_log_prior,
)
from ppl.prediction.predictive import draw, sample_posterior_predictive, sample_prior_predictive
from ppl.sampling.sample import sample
from ppl_core import __version__
from ppl_core.function import function, grad
from samplers import HMC, NUTS
from samplers.errors import CheckpointError, WorkerError

HamiltonianMC = HMC

__all__ = [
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
    "grad",
    "icdf",
    "invlogit",
    "invprobit",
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
__all__ += distributions.__all__

_LAZY = {"load": "ppl.checkpoints"}
"""Names whose modules a first fit should not wait for."""


def __getattr__(name: str) -> _Any:
    if name == "gp":
        return _import_module("ppl.gp")
    if name in _LAZY:
        return getattr(_import_module(_LAZY[name]), name)
    raise _no_such_name(name, [*__all__, *_LAZY, "gp"])
