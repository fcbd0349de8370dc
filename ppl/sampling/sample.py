"""`sample`: a model in, its posterior out."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import os
import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import samplers
from ppl.errors import SamplingError, user_stacklevel
from ppl.model.context import modelcontext
from ppl.model.core import Model
from ppl.model.debugging import first_fault
from ppl.model.entries import Entry, Free, Observed
from ppl.results import container
from ppl.results.fit import build_result, free_variables
from ppl.results.layout import layout_of
from ppl.results.memory import check_memory
from ppl.sampling import options
from ppl.sampling.convergence import warn_of_problems
from ppl.sampling.exits import left_domains
from ppl.sampling.plan import Plan
from ppl_core.graph.node import Node
from samplers.errors import WorkerError
from samplers.result import STATS

_POINTWISE: dict[str, type[Entry]] = {"log_likelihood": Observed, "log_prior": Free}
_DRAWS_CHECKED = 4


def sample(
    draws: int = 1000,
    *,
    tune: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool | str = True,
    quiet: bool = False,
    step: Any = None,
    target_accept: float | None = None,
    max_treedepth: int | None = None,
    nuts: Mapping[str, Any] | None = None,
    metric: str = "auto",
    reparameterize: bool = True,
    init: str = "auto",
    initvals: Any = None,
    jitter_max_retries: int = 100,
    var_names: Sequence[str] | None = None,
    discard_tuned_samples: bool = True,
    compute_convergence_checks: bool = True,
    return_inferencedata: bool = True,
    idata_kwargs: Mapping[str, Any] | None = None,
    model: Model | None = None,
    executor: Any = "threads",
    device: str = "cpu",
    checkpoint: str | os.PathLike[str] | None = None,
    chain_ids: Sequence[int] | None = None,
    target_ess: float | None = None,
    max_draws: int | None = None,
    **kwargs: Any,
) -> Any:
    """Draw from a model's posterior, and return an ArviZ result.

    Parameters
    ----------
    draws, tune, chains
        Kept and warm-up draws of each chain, and the number of chains (4). By default warm-up
        lasts until a chain has settled, 1,000 draws at most.
    cores
        Threads to use; by default all that this process may. The draws do not depend on it.
    random_seed
        An integer, a sequence of them or a NumPy generator.
    step, target_accept, max_treedepth, nuts
        The transition, `NUTS(...)` or `HMC(...)`, and settings to put into it. A list may add
        `Metropolis(...)` for discrete variables, which are otherwise summed out where possible.
    metric
        "auto", "diag", "low_rank" or "dense".
    reparameterize
        Whether warm-up may move hierarchical variables into coordinates without a funnel. Results
        are in the model's own variables either way.
    init, initvals, jitter_max_retries
        Where chains start: a dict from variables to values, or one for each chain. Starts are
        jittered unless `init` is "adapt_diag" or "adapt_full".
    var_names
        The variables to keep; by default every free variable and deterministic.
    idata_kwargs
        `log_likelihood` and `log_prior` (True, or names), `include_transformed`, `coords`, `dims`.
    device
        "cpu", or an NVIDIA GPU: "cuda" or one such as "cuda:1".
    executor, checkpoint, chain_ids
        Where chains run, a folder to stream them to and resume from, and which of them to run.
    target_ess, max_draws
        Go on after `draws` until every variable has this bulk and tail ESS and R-hat under 1.01,
        or chains have `max_draws` draws: by default 20 times `draws`, or `target_ess` if larger.

    Ctrl-C returns the draws that are finished.
    """
    model = modelcontext(model)
    tuning = {**kwargs.pop("hmc", {}), **(nuts or {})}
    for name, value in (("target_accept", target_accept), ("max_treedepth", max_treedepth)):
        if value is not None and tuning.setdefault(name, value) != value:
            raise ValueError(f"`{name}` is given twice, as {value} and as {tuning[name]}")
    if "step_scale" in kwargs:
        tuning["step_scale"] = kwargs.pop("step_scale")
    options.dismiss("sample", kwargs)
    options.check_device(device)
    if not return_inferencedata:
        raise NotImplementedError(
            "ppl has no MultiTrace: read draws as `fit.posterior['x'].values`"
        )
    extras = extras_from(model, idata_kwargs)
    jitter, metric = options.resolve_init(init, metric)
    stepped: tuple[str, ...] = ()
    if not isinstance(step, samplers.NUTS | samplers.HMC | None):
        from ppl.discrete.steps import split_steps

        step, stepped = split_steps(model, step)
    settings = samplers.Settings(
        seed=options.resolve_seed(random_seed),
        draws=draws,
        tune=tune,
        chain_ids=options.resolve_chain_ids(chains, chain_ids),
        step=options.resolve_step(step, tuning),
        metric=metric,
        keep_warmup=not discard_tuned_samples,
    )
    tries = options.check_count("jitter_max_retries", jitter_max_retries, 0) + 1
    show_progress = bool(progressbar) and not quiet
    target = None
    if target_ess is not None or max_draws is not None:
        from ppl.sampling.target import Target

        target = Target(target_ess, max_draws, settings.draws)

    plan = plan_for(model, var_names, extras, device, stepped)
    if plan.discrete:
        plan.discrete.announce()
    centring = plan.centring if reparameterize else None
    _check_step(model, plan, settings.step.vars)
    _check_size(model, plan, settings, extras)
    discrete_fields = functools.partial(
        plan.discrete_fields, model, initvals, chain_ids=settings.chain_ids
    )
    # A pool of the user's may fork, which must not happen in the middle of an import.
    with container.importing_meanwhile() if isinstance(executor, str) else contextlib.nullcontext():
        density = plan.density.bind()
        initial_points = functools.partial(
            plan.initial_points, density, model, initvals, chain_ids=settings.chain_ids
        )
        job = samplers.Job(
            density=density,
            variables=plan.variables.bind(),
            settings=settings,
            initial_points=initial_points(settings.seed),
            jitter=jitter,
            jitter_tries=tries,
            centring=centring.bind() if centring else None,
            **discrete_fields(settings.seed),
        )
        layout = layout_of(model, plan.layout.names, extras) if extras else plan.layout
        saved = None
        if checkpoint is not None:
            from ppl.checkpoints import attach

            seeded = random_seed is not None
            job, saved = attach(checkpoint, job, plan, layout, seeded, initial_points)
            if job.settings.seed != settings.seed:
                job = dataclasses.replace(job, **discrete_fields(job.settings.seed))
            settings = job.settings
        started = time.perf_counter()
        try:
            result = samplers.sample(
                job,
                cores=cores,
                progressbar=show_progress,
                executor=executor,
                checkpoint=saved,
                length=target.rule(*_judges(model, plan, settings, extras)) if target else None,
            )
        except samplers.NoStartingPointError as error:
            raise SamplingError(f"{error}. {_explain_start(plan, error.position)}") from None
        except WorkerError as error:
            error.result = build_result(error.result, layout, {"random_seed": str(settings.seed)})
            raise
        seconds = time.perf_counter() - started

    attrs = {"sampling_time": seconds, "random_seed": str(settings.seed)}
    if not result.interrupted:
        ends = [x.arrays["position"] for x in result.states[:_DRAWS_CHECKED] if x.arrays]
        plan.arguments.at(map(plan.values_at, ends))
        if causes := left_domains(plan, result.states):
            attrs["left_domains"] = json.dumps(causes)
    fit = build_result(result, layout, attrs | free_variables(plan.priors))
    if result.interrupted:
        return fit
    try:
        add_extras(fit, model, plan, settings.seed, extras, show_progress)
        if target is not None:
            target.warn_if_short()
        if compute_convergence_checks:
            if plan.discrete:
                plan.discrete.warn_if_stuck(container.group_of(fit, "posterior"))
            moved = [*plan.position.values, *(plan.discrete.stepped if plan.discrete else ())]
            free = [name for name in plan.wanted if name in moved]
            warn_of_problems(fit, [] if target else free or plan.wanted)
    except KeyboardInterrupt:
        message = "interrupted after sampling: the result has all draws, but was not checked"
        warnings.warn(message, stacklevel=user_stacklevel())
    return fit


def extras_from(model: Model, idata_kwargs: Mapping[str, Any] | None) -> Mapping[str, Any]:
    """Read `idata_kwargs`. What cannot be computed is refused now, and not after a long fit."""
    extras = options.check_idata_kwargs(idata_kwargs, *_POINTWISE, "include_transformed")
    if "log_likelihood" not in extras:
        return extras
    from ppl.prediction import pointwise

    return pointwise.checked_extras(model, extras)


def plan_for(
    model: Model,
    var_names: Any,
    extras: Mapping[str, Any],
    device: str,
    stepped: tuple[str, ...],
    rings: bool = True,
) -> Plan:
    names = None if var_names is None else tuple(e.name for e in model.select(var_names))
    keep_free = not extras.keys().isdisjoint(_POINTWISE)
    key = (names, keep_free, "include_transformed" in extras, device, stepped, rings)
    return model.kept((Plan, *key), lambda: Plan(model, *key))


def _check_step(model: Model, plan: Plan, variables: Any) -> None:
    if variables is None:
        return
    listed = variables if isinstance(variables, list | tuple) else [variables]
    names = {x.name if isinstance(x, Node) else x for x in listed}
    left = [k for k, x in plan.position.values.items() if k not in names and x.name not in names]
    if left:
        raise NotImplementedError(
            f"one step moves all continuous variables, but its `vars` lack {left}: leave `vars` out"
        )


def _check_size(
    model: Model, plan: Plan, settings: samplers.Settings, extras: Mapping[str, Any]
) -> None:
    shapes = {**plan.shapes, "sample_stats": (len(STATS),)}
    for group, kind in _POINTWISE.items():
        if group in extras:
            named = None if extras[group] is True else extras[group]
            for entry in model.of_kind(kind, named):
                shapes[f"{group} of {entry.name}"] = plan.lowered.terms[entry.name].static_shape
    length = settings.draws + settings.keep_warmup * settings.longest_warmup
    remedy = "Keep only the variables you need with `var_names=`, or take fewer draws."
    check_memory(shapes, length * len(settings.chain_ids), remedy)


def _judges(
    model: Model, plan: Plan, settings: samplers.Settings, extras: Mapping[str, Any]
) -> tuple[Any, Any]:
    """Return what `Target` asks: the posterior of a run so far, and whether a length would fit."""

    def posterior_of(result: samplers.Result) -> Any:
        fit = build_result(result, plan.layout)
        add_extras(fit, model, plan, settings.seed, {}, progressbar=False)
        return container.group_of(fit, "posterior")[plan.wanted]

    def check_size(draws: int) -> None:
        _check_size(model, plan, dataclasses.replace(settings, draws=draws), extras)

    return posterior_of, check_size


def _explain_start(plan: Plan, position: np.ndarray) -> str:
    fault = first_fault(plan.lowered, plan.values_at(position), plan.terms)
    advice = "Give `initvals=`, or look at the model with `model.debug()`."
    return f"At the last of them, {fault}\n{advice}" if fault else advice


def add_extras(
    fit: Any, model: Model, plan: Plan, seed: int, extras: Mapping[str, Any], progressbar: bool
) -> None:
    """Add what is computed from the draws, then drop what was kept only for that."""
    if not (plan.later or extras):
        return
    from ppl.prediction import pointwise
    from ppl.prediction.predictive import complete_posterior

    if plan.later:
        complete_posterior(fit, model, plan.later, seed)
    for name in _POINTWISE:
        if name in extras:
            names = None if extras[name] is True else extras[name]
            compute = getattr(pointwise, f"compute_{name}")
            compute(fit, var_names=names, model=model, progressbar=progressbar)
    if plan.later or len(plan.layout.names) > len(plan.wanted):
        container.set_group(fit, "posterior", container.group_of(fit, "posterior")[plan.wanted])
