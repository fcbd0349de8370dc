"""`sample_smc`: a model in, weighted modes and the evidence out."""

from __future__ import annotations

import math
import numbers
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ppl import options
from ppl.context import model_to_read
from ppl.errors import ConvergenceWarning, SamplingError, user_stacklevel
from ppl.model.core import Model
from ppl.planning.improper import refuse_improper
from ppl.planning.priors import priors_of
from ppl.results import container
from ppl.results.fit import free_variables
from ppl.results.layout import layout_of
from ppl.results.memory import check_memory
from ppl.sampling.convergence import MIN_DRAWS, mixing_problems
from ppl.sampling.extras import add_extras, extras_from
from ppl.sampling.tempering_checks import tempering_problems
from ppl.smc.kernels import IMH, MH
from ppl.smc.plan import TemperingPlan
from ppl.smc.population import first_particles
from ppl.smc.results import build_result
from ppl.smc.simulators import simulators_of
from ppl_core.blas_threads import single_threaded_blas
from ppl_core.native import system
from samplers.progress import counting
from samplers.smc import swarm, tempering

_FEWEST_PARTICLES, _FEWEST_IN_A_CHAIN = 2000, 250
_COPIES = 10
"""Of the particles, at the height of a stage."""


def sample_smc(
    draws: int = 2000,
    kernel: Any = IMH,
    *,
    start: Mapping[Any, Any] | Sequence[Mapping[Any, Any]] | None = None,
    model: Model | None = None,
    random_seed: Any = None,
    chains: int | None = None,
    cores: int | None = None,
    compute_convergence_checks: bool = True,
    return_inferencedata: bool = True,
    idata_kwargs: Mapping[str, Any] | None = None,
    progressbar: bool | str = True,
    threshold: float = 0.5,
    correlation_threshold: float = 0.01,
    **kwargs: Any,
) -> Any:
    """Temper particles from the prior to the posterior, and return an ArviZ result.

    Separate modes get their right shares of the draws, which `ppl.smc.modes` lists. The log
    marginal likelihood is `posterior.attrs["log_evidence"]`. Priors must be proper.

    Parameters
    ----------
    draws, chains
        The particles in each chain, and how many chains: by default 4.
    kernel
        `ppl.smc.IMH` or `ppl.smc.MH`. Both give HMC within the modes and jumps between them.
    start
        Draws of the prior to begin with, as a dict of arrays of shape `(draws, ...)`, or a list of
        those for the chains. The names are the variables', or their value variables'.
    threshold
        The share of effective particles that a step in temperature leaves. More means more stages.
    correlation_threshold
        Moves go on while each lowers a correlation with their start by so much.
    random_seed, cores, compute_convergence_checks, idata_kwargs, progressbar
        As in `sample`.
    """
    model = model_to_read(model, check=True)
    options.dismiss("sample_smc", kwargs)
    draws, chains = (
        options.check_count("draws", draws),
        len(options.resolve_chain_ids(chains, None)),
    )
    cores = system.available_cores() if cores is None else options.check_count("cores", cores)
    _check_settings(kernel, threshold=threshold, correlation_threshold=correlation_threshold)
    if not return_inferencedata:
        raise NotImplementedError("ppl has no `MultiTrace`: read the result's `posterior`")
    starts = [start] * chains if isinstance(start, Mapping) else start
    if starts is not None and len(starts) != chains:
        raise ValueError(f"`start` has {len(starts)} populations for {chains} chains")
    refuse_improper(model, "`sample_smc` has nothing to start from")
    if simulators_of(model) and (idata_kwargs or {}).get("log_likelihood"):
        raise NotImplementedError("a Simulator has no log likelihood")
    extras, seed = extras_from(model, idata_kwargs), options.resolve_seed(random_seed)

    swarm.prefetch()
    transformed = "include_transformed" in extras
    plan = model.kept((TemperingPlan, transformed), lambda: TemperingPlan(model, transformed))
    size = max(draws, _FEWEST_IN_A_CHAIN, math.ceil(_FEWEST_PARTICLES / chains))
    shapes = plan.shapes | {"particles": (_COPIES, plan.dimension)}
    check_memory(shapes, chains * size, "Take fewer draws or chains.")
    container.import_libraries()
    rng = np.random.default_rng(seed)
    native = swarm.Swarm(plan.path(), rng, cores)
    started = time.perf_counter()
    with (
        single_threaded_blas(),
        np.errstate(all="ignore"),
        counting("Tempering", 100, "percent", bool(progressbar)) as advance,
    ):
        particles, possible = first_particles(plan, native, starts, (chains, size), draws, rng)
        try:
            run = tempering.temper(
                native,
                particles,
                chains,
                rng,
                threshold=threshold,
                correlation_threshold=correlation_threshold,
                report=_in_percent(advance),
            )
        except tempering.StalledError as error:
            raise SamplingError(f"{error}: lower `threshold`, or narrow the priors") from None
    rows = size * np.arange(chains)[:, None] + size * np.arange(draws) // draws
    values = native.keep(run.particles.take(rows.reshape(-1)), plan.variables.bind())

    attrs = free_variables(priors_of(plan.lowered)) | {
        "method": "smc",
        "random_seed": str(seed),
        "sampling_time": time.perf_counter() - started,
        "threshold": threshold,
        "correlation_threshold": correlation_threshold,
    }
    layout = layout_of(model, plan.layout.names, extras)
    fit = build_result(run, possible, rows, values, layout, attrs)
    add_extras(fit, model, plan, seed, extras, bool(progressbar))  # type: ignore[arg-type]
    if compute_convergence_checks:
        problems = [f"{problem}: {remedy}" for problem, remedy in tempering_problems(fit)]
        if not problems and draws >= MIN_DRAWS and plan.names:
            problems += mixing_problems(
                container.group_of(fit, "posterior"), plan.names, "raise `threshold`", cores=cores
            )
        for message in problems:
            warnings.warn(message, ConvergenceWarning, stacklevel=user_stacklevel())
    return fit


def _check_settings(kernel: Any, **shares: Any) -> None:
    is_pymcs = getattr(kernel, "__module__", "") == "pymc.smc.kernels"
    if kernel not in (IMH, MH) and not (is_pymcs and kernel.__name__ in ("IMH", "MH")):
        raise NotImplementedError(f"`kernel` must be `ppl.smc.IMH` or `ppl.smc.MH`, not {kernel!r}")
    for name, share in shares.items():
        if not isinstance(share, numbers.Real) or not 0 < float(share) < 1:
            raise ValueError(f"`{name}` must be a number between 0 and 1, not {share!r}")


def _in_percent(advance: Callable[[int], object]) -> Callable[[float], None]:
    """Beta grows by about the same factor in each stage, so its logarithm shows the progress."""
    first, shown = 0.0, 0

    def report(beta: float) -> None:
        nonlocal first, shown
        first = first or math.log(beta / 2)
        percent = int(100 * (1 - math.log(beta) / first))
        advance(percent - shown)
        shown = percent

    return report
