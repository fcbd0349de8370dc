"""Bayesian models in PyMC's language, sampled on fused native kernels."""

# ruff: noqa: F401

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from ppl import distributions, math
from ppl.distributions.density import icdf, logccdf, logcdf, logp
from ppl.errors import ConvergenceWarning, DiscreteStepWarning, ImputationWarning, SamplingError
from ppl.math import (
    expand_packed_triangular,
    floatX,
    ifelse,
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
    from ppl.approximations.fit import fit
    from ppl.approximations.optimum import find_MAP
    from ppl.checkpoints import load
    from ppl.compat.backend import config, dprint, shared
    from ppl.compat.priors import find_constrained_prior
    from ppl.compat.rows import Minibatch
    from ppl.diagnosis.explain import explain
    from ppl.discrete.steps import (
        BinaryGibbsMetropolis,
        BinaryMetropolis,
        CategoricalGibbsMetropolis,
        CompoundStep,
        DEMetropolis,
        DEMetropolisZ,
        Metropolis,
        Slice,
    )
    from ppl.distributions import *  # noqa: F403
    from ppl.model.interventions import do
    from ppl.model.observing import observe
    from ppl.model.picture import model_to_graphviz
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
    "BinaryGibbsMetropolis",
    "BinaryMetropolis",
    "CategoricalGibbsMetropolis",
    "CheckpointError",
    "CompoundStep",
    "ConstantData",
    "ConvergenceWarning",
    "DEMetropolis",
    "DEMetropolisZ",
    "Data",
    "Deterministic",
    "DiscreteStepWarning",
    "HamiltonianMC",
    "ImputationWarning",
    "Metropolis",
    "Minibatch",
    "Model",
    "MutableData",
    "Potential",
    "SamplingError",
    "Slice",
    "WorkerError",
    "__version__",
    "compute_deterministics",
    "compute_log_likelihood",
    "compute_log_prior",
    "config",
    "distributions",
    "do",
    "dprint",
    "draw",
    "expand_packed_triangular",
    "explain",
    "find_MAP",
    "find_constrained_prior",
    "fit",
    "floatX",
    "function",
    "gp",
    "grad",
    "icdf",
    "ifelse",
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
    "shared",
    "stats",
]

# The families, and the names below, are imported on first use: a fit waits only for what it needs.
_LAZY = {
    "Minibatch": "ppl.compat.rows",
    "compile": "ppl.pytensorf",
    "config": "ppl.compat.backend",
    "dprint": "ppl.compat.backend",
    "find_constrained_prior": "ppl.compat.priors",
    "map": "ppl.compat.backend",
    "shared": "ppl.compat.backend",
    "BinaryGibbsMetropolis": "ppl.discrete.steps",
    "BinaryMetropolis": "ppl.discrete.steps",
    "CategoricalGibbsMetropolis": "ppl.discrete.steps",
    "CompoundStep": "ppl.discrete.steps",
    "DEMetropolis": "ppl.discrete.steps",
    "DEMetropolisZ": "ppl.discrete.steps",
    "Metropolis": "ppl.discrete.steps",
    "Slice": "ppl.discrete.steps",
    "compute_deterministics": "ppl.prediction.pointwise",
    "compute_log_likelihood": "ppl.prediction.pointwise",
    "compute_log_prior": "ppl.prediction.pointwise",
    "do": "ppl.model.interventions",
    "draw": "ppl.prediction.predictive",
    "explain": "ppl.diagnosis.explain",
    "find_MAP": "ppl.approximations.optimum",
    "fit": "ppl.approximations.fit",
    "load": "ppl.checkpoints",
    "model_to_graphviz": "ppl.model.picture",
    "observe": "ppl.model.observing",
    "sample_posterior_predictive": "ppl.prediction.predictive",
    "sample_prior_predictive": "ppl.prediction.predictive",
}


def __dir__() -> list[str]:
    return [*_NAMES, *dir(distributions)]


def __getattr__(name: str) -> _Any:
    if name == "__all__":
        return __dir__()
    if name in ("exceptions", "gp", "plots", "pytensorf", "stats"):
        return _import_module(f"ppl.{name}")
    if name in _LAZY:
        return getattr(_import_module(_LAZY[name]), name)
    if name == "transforms" or (name[:1].isupper() and hasattr(distributions, name)):
        return globals().setdefault(name, getattr(distributions, name))
    if (of_arviz := _import_module("ppl.compat.arviz_names").from_arviz(name)) is not None:
        return of_arviz
    raise _import_module("ppl.absent").no_such_name(name, __dir__())
