"""`fit`: a model in, an approximation of its posterior out."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl import options
from ppl.approximations import pathfinder
from ppl.approximations.advi import ADVI, FullRankADVI
from ppl.approximations.laplace import laplace
from ppl.approximations.objective import check_hessian_size
from ppl.approximations.problem import START_TRIES, Problem, check_jitter, warn_if_far
from ppl.approximations.proposals import FEWEST_PROPOSALS, Proposals, no_mass, smoothed_weights
from ppl.model.core import Model
from ppl.planning.starts import jittered
from samplers.smc.tempering import systematic_rows

_VARIATIONAL = {kind.method: kind for kind in (ADVI, FullRankADVI)}
_METHODS = (*_VARIATIONAL, "laplace", "pathfinder")
_OF_INFERENCE = ("start_sigma", "num_paths", "tolerance", "include_transformed")


def fit(
    n: Any = None,
    method: Any = None,
    model: Model | None = None,
    random_seed: Any = None,
    start: Mapping[Any, Any] | None = None,
    *,
    draws: int = 1000,
    initvals: Mapping[Any, Any] | None = None,
    jitter: float = 1.0,
    var_names: Sequence[str] | None = None,
    idata_kwargs: Mapping[str, Any] | None = None,
    progressbar: bool | str = True,
    **kwargs: Any,
) -> Any:
    """Approximate a model's posterior.

    ADVI returns an `Approximation`, whose `sample` gives an ArviZ result, and the other methods
    such a result with one chain. A `ConvergenceWarning` says when Pareto k is above 0.7.

    Parameters
    ----------
    n
        The most steps that ADVI may take. The method may stand in this place too.
    method
        "advi", the default, and "fullrank_advi": the normal with the highest evidence lower bound,
        without and with correlations. "laplace": a normal at the mode. "pathfinder": normals along
        the optimiser's paths, pooled by importance resampling. All are on the unconstrained scale.
    start, initvals, jitter
        The start, by either name, and how far it is moved at random.
    draws, random_seed, var_names, idata_kwargs
        As in `sample`.
    kwargs
        For ADVI, those of `ppl.ADVI` and its `fit`. For the others, `num_paths` and `maxiter`: how
        many times L-BFGS starts, and how many iterations it may take each time.
    """
    if method is None and isinstance(n, str | ADVI):
        n, method = None, n
    if isinstance(method, ADVI):
        return method.fit(n, progressbar=progressbar, **kwargs)
    method = _method_named("advi" if method is None else method)
    if start is not None and initvals is not None:
        raise ValueError("`start` is another name of `initvals`: give only one")
    start = initvals if start is None else start
    if method in _VARIATIONAL:
        settings = {name: kwargs.pop(name) for name in _OF_INFERENCE if name in kwargs}
        settings |= {"model": model, "random_seed": random_seed, "start": start, "jitter": jitter}
        settings |= {"draws": draws, "var_names": var_names, "idata_kwargs": idata_kwargs}
        inference = _VARIATIONAL[method](**settings | (kwargs.pop("inf_kwargs", None) or {}))
        return inference.fit(n, progressbar=progressbar, **kwargs)

    if n is not None:
        raise TypeError(f"`n` counts the steps of ADVI: {method.title()} takes `maxiter`")
    num_paths = options.check_count("num_paths", kwargs.pop("num_paths", 4))
    maxiter = options.check_count("maxiter", kwargs.pop("maxiter", 1000))
    options.dismiss("fit", kwargs)
    options.check_count("draws", draws)
    check_jitter(jitter)
    problem = Problem(model, random_seed, var_names, idata_kwargs)
    return _from_paths(problem, method, start, jitter, num_paths, maxiter, draws, progressbar)


def _method_named(method: Any) -> str:
    if isinstance(method, str) and method.lower() in _METHODS:
        return method.lower()
    error = NotImplementedError if method in ("svgd", "asvgd") else ValueError
    raise error(
        f"`method` must be one of {list(_METHODS)}, not {method!r}. "
        "`ppl.sample` draws from the posterior itself"
    )


def _from_paths(
    problem: Problem,
    method: str,
    initvals: Any,
    jitter: float,
    num_paths: int,
    maxiter: int,
    draws: int,
    progressbar: bool | str,
) -> Any:
    """Laplace's method or Pathfinder."""
    count, rng, spans = max(draws, FEWEST_PROPOSALS), problem.rng, problem.plan.position.spans
    if method == "laplace":
        check_hessian_size(problem.size, 'use `method="pathfinder"` or `method="advi"`')
        proposed, most = count, 2 * num_paths * maxiter + 8 * problem.size
    else:
        proposed, most = count * num_paths, num_paths * maxiter * (pathfinder.ELBO_DRAWS + 2)
    problem.check_memory(proposed, draws)
    objective, rows = problem.start(initvals, num_paths)
    started = time.perf_counter()
    with objective.working(method.title(), most + proposed, progressbar):
        starts = [jittered(lambda x: objective(x)[0], x, jitter, START_TRIES, rng) for x in rows]
        if not (starts := [x for x in starts if math.isfinite(objective(x)[0])]):
            raise problem.no_start(rows[0])
        if method == "laplace":
            proposals = laplace(objective, starts, count, maxiter, rng, spans)
        else:
            proposals = pathfinder.pathfinder(objective, starts, count, maxiter, rng)
    kept, pareto_k = _choose(proposals, method, draws, rng)
    attrs = {"method": method, "pareto_k": pareto_k, "sampling_time": time.perf_counter() - started}
    stats = {"lp": kept.logp, "logq": kept.logq}
    result = problem.result(kept.positions, stats, attrs, problem.seed, progressbar)
    warn_if_far(pareto_k, method.title())
    return result


def _choose(
    proposals: Proposals, method: str, draws: int, rng: np.random.Generator
) -> tuple[Proposals, float]:
    """Return the draws to keep, all of which have a finite density, and Pareto k."""
    inside = np.flatnonzero(np.isfinite(proposals.logp))
    if not inside.size:
        raise no_mass()
    weights, pareto_k = smoothed_weights(proposals.logp - proposals.logq)
    if method == "laplace":
        return proposals.take(np.resize(inside, draws)), pareto_k
    rows = inside[systematic_rows(weights[inside], draws, rng)]
    return proposals.take(rng.permutation(rows)), pareto_k
