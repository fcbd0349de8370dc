"""What to say when someone asks for a name of PyMC's that ppl lacks."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Collection
from typing import Any

from ppl.arviz_names import STATISTICS, from_arviz, plots, replacement
from ppl.spelling import nearest

_ADVICE = {
    "SVGD ASVGD MeanField FullRank Empirical Group variational": (
        "use `ppl.fit`, which has ADVI, Laplace and Pathfinder, or `ppl.sample`"
    ),
    "step_methods init_nuts": ("leave `step=` out of `ppl.sample`, or use `ppl.NUTS` or `ppl.HMC`"),
    "find_hessian tuning": "use `ppl.find_MAP(compute_hessian=True, return_inferencedata=True)`",
    "MutableData ConstantData": "use `ppl.Data`",
    "Bound": "use `ppl.Truncated`",
    "Constant": "use `ppl.DiracDelta`",
    "WishartBartlett": "use `ppl.LKJCholeskyCov`",
    "SymbolicRandomVariable": "use `ppl.CustomDist`",
    "compile_fn": "use `ppl.function` or `model.compile_fn`",
    "wrap_py wrap_jax as_op Op": "use `ppl.math.wrap_python`",
    "tensor": "use `ppl.math`",
    "sparse": "a `scipy.sparse` matrix works as it is, with `@` and `ppl.math.dot`",
    "model_to_mermaid model_to_networkx": "use `ppl.model_to_graphviz`",
    "to_inference_data predictions_to_inference_data backends": (
        "`ppl.sample` and its kin return ArviZ results already"
    ),
    "vectorize_over_posterior compile_forward_sampling_function": (
        "use `ppl.compute_deterministics` or `ppl.sample_posterior_predictive`"
    ),
    "dims": "write the model with `pymc.dims`, and give it to `ppl.sample(model=...)`",
    "get_data": "read files with pandas",
    "Point": "a point is a plain dict",
    "Horseshoe": "build it from a `ppl.Normal` with a local and a global `ppl.HalfCauchy` scale",
    "BART": "ppl has no trees; for a function of unknown form, use `ppl.gp`",
    "Gaussian": "use `ppl.Normal`",
    "MultivariateNormal MultiNormal Multinormal": "use `ppl.MvNormal`",
    "OrderedLogit": "use `ppl.OrderedLogistic`",
    "InverseGaussian": "use `ppl.Wald`",
    "InverseWishart LKJ": "use `ppl.LKJCholeskyCov` or `ppl.LKJCorr`",
    "AR1": "use `ppl.AR`",
}


def with_advice(find: Callable[[str], Any], known: Collection[str]) -> Callable[[str], Any]:
    """Make ppl's `__getattr__`: its own names, then ArviZ's, then what to use instead."""

    def look_up(name: str) -> Any:
        if name in known:
            return find(name)
        if (function := from_arviz(name)) is None:
            message = f"module 'ppl' has no attribute {name!r}{_advice(name, known)}"
            raise AttributeError(message, name=None)  # with a name, Python adds a guess of its own
        return function

    return look_up


def _advice(name: str, known: Collection[str]) -> str:
    for names, advice in _ADVICE.items():
        if name in names.split():
            return f": {advice}"
    # `from ppl import options` asks here before it looks for a module.
    if name.startswith("_") or not name.isidentifier() or importlib.util.find_spec(f"ppl.{name}"):
        return ""
    if advice := replacement(name):
        return advice
    meant = nearest(name, plots() if name.startswith("plot") else [*known, *STATISTICS])
    return f"; did you mean `ppl.{meant}`?" if meant else ""
