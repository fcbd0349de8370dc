"""The steps of one call of `sample`: prepare a job, run it, and complete its result."""

from __future__ import annotations

import dataclasses
import json
import os
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import samplers
from ppl import checkpoints
from ppl.errors import SamplingError, user_stacklevel
from ppl.lowering.debugging import first_fault
from ppl.model.core import Model
from ppl.planning.plan import Plan
from ppl.results import container
from ppl.results.fit import build_result, free_variables
from ppl.results.layout import layout_of
from ppl.results.memory import check_memory
from ppl.sampling.callback import Callback
from ppl.sampling.convergence import warn_of_problems
from ppl.sampling.exits import left_domains
from ppl.sampling.extras import POINTWISE, add_extras
from ppl.sampling.notices import tell_of_functions
from ppl.sampling.request import Request
from ppl.sampling.staged import kernels_of
from ppl.sampling.target import Target
from samplers.errors import WorkerError
from samplers.footprint import Footprint, Need, need_of_states
from samplers.result import STATS


class Run:
    def __init__(self, model: Model, request: Request, callback: Callable[..., Any] | None) -> None:
        plan, extras = request.plan(model), request.extras
        self._model, self._request, self._plan, self._extras = model, request, plan, extras
        self._settings = request.settings_for(plan)
        self._layout = layout_of(model, plan.layout.names, extras) if extras else plan.layout
        self._checkpoint: Any = None
        self._needs: Sequence[Need] = ()
        self._watcher = (
            None if callback is None else Callback(callback, plan.lowered, plan.layout.names)
        )
        self.was_interrupted = False

    def prepare(self, *, cores: int, executor: Any, is_saved: bool, extends: bool) -> None:
        """Stage the data and choose the starts while the kernels compile, if it all fits."""
        plan, request = self._plan, self._request
        if plan.discrete:
            plan.discrete.announce()
        request.centring(plan)
        self._check_size(self._settings.draws)  # before any chain has a start
        container.import_libraries()
        self._density, _ = kernels = kernels_of(plan)
        points = self._initial_points(self._settings.seed)
        job = request.job(self._model, plan, kernels, self._settings, points)
        # A checkpoint has the states for the next round.
        self._job = dataclasses.replace(job, keeps_states=True) if extends and not is_saved else job
        route = {"is_saved": is_saved, "is_watched": bool(self._watcher)}
        self._needs = Footprint(self._job).needs(cores, executor, **route)
        self._check_size(self._settings.draws)

    def attach(self, folder: str | os.PathLike[str], seeded: bool) -> None:
        """Begin a checkpoint or join one. Unless `seeded`, the run takes its seed."""
        job, self._checkpoint = checkpoints.attach(
            folder, self._job, self._plan, self._layout, seeded, self._initial_points
        )
        if job.settings.seed != self._settings.seed:
            fields = self._request.update_fields(self._model, self._plan, job.settings.seed)
            job = dataclasses.replace(job, **fields)
        self._job, self._settings = job, job.settings

    def sample(self, target: Target | None, quiet: bool, **how: Any) -> Any:
        """Run the chains, and return their draws as an ArviZ result."""
        plan, attrs = self._plan, {"random_seed": str(self._settings.seed)}
        checking = {name: how[name] for name in ("cores", "progressbar")}
        length = target.rule(self._posterior_of, self._check_size, **checking) if target else None
        started = time.perf_counter()
        try:
            result = samplers.sample(
                self._job, checkpoint=self._checkpoint, length=length, watcher=self._watcher, **how
            )
        except samplers.NoStartingPointError as error:
            raise explained(error, plan, self._job) from None
        except WorkerError as error:
            error.result = build_result(error.result, self._layout, attrs)
            raise
        timing = {"sampling_time": time.perf_counter() - started}
        if self._watcher:
            self._watcher.cut(result)
        if not quiet:
            tell_of_functions(result.python_shares, plan.underived)
        self.was_interrupted = result.interrupted
        if not result.interrupted:
            plan.check_ends(result.states)
            if causes := left_domains(plan, result.states):
                attrs["left_domains"] = json.dumps(causes)
        return build_result(result, self._layout, timing | attrs | free_variables(plan.priors))

    def complete(
        self, fit: Any, target: Target | None, checks: bool, progressbar: bool, cores: int | None
    ) -> None:
        """Add what is computed from the draws, and warn of what they show."""
        plan = self._plan
        try:
            add_extras(fit, self._model, plan, self._settings.seed, self._extras, progressbar)
            if target is not None:
                target.warn_if_short()
            if checks:
                if plan.discrete:
                    plan.discrete.warn_if_stuck(container.group_of(fit, "posterior"))
                moved = [*plan.position.values, *plan.stepped]
                free = [name for name in plan.wanted if name in moved]
                names = [] if target else free or plan.wanted
                warn_of_problems(fit, names, cores=cores, progressbar=progressbar)
        except KeyboardInterrupt:
            message = "interrupted after sampling: the result has all draws, but was not checked"
            warnings.warn(message, stacklevel=user_stacklevel())

    def _initial_points(self, seed: int) -> np.ndarray:
        start = self._model, self._request.initvals, seed, self._settings.chain_ids
        return self._plan.initial_points(self._density, *start)

    def _check_size(self, draws: int) -> None:
        check_size(self._model, self._plan, self._request, draws, bool(self._watcher), self._needs)

    def _posterior_of(self, result: samplers.Result) -> Any:
        fit = build_result(result, self._plan.layout)
        add_extras(fit, self._model, self._plan, self._settings.seed, {}, progressbar=False)
        return container.group_of(fit, "posterior")[self._plan.wanted]


def explained(error: samplers.NoStartingPointError, plan: Plan, job: samplers.Job) -> SamplingError:
    fault = first_fault(plan.lowered, plan.values_at(error.position, job.inputs), plan.terms)
    where = f"At the last of them, {fault}\n" if fault else ""
    advice = "Give `initvals=`, or look at the model with `model.debug()`."
    return SamplingError(f"{error}. {where}{advice}")


def check_size(
    model: Model,
    plan: Plan,
    request: Request,
    draws: int,
    is_watched: bool = False,
    besides: Sequence[Need] = (),
) -> None:
    """Refuse a result that would not fit beside the sampler's needs, or the least that it has."""
    settings, extras = request.settings, request.extras
    shapes = {**plan.shapes, "sample_stats": (len(STATS),)}
    for group, kind in POINTWISE.items():
        if group in extras:
            for entry in model.of_kind(kind, None if extras[group] is True else extras[group]):
                shapes[f"{group} of {entry.name}"] = plan.lowered.terms[entry.name].static_shape
    length = draws + settings.keep_warmup * settings.longest_warmup
    length += (draws + settings.longest_warmup) * is_watched
    remedy = (
        "Keep only the variables you need with `var_names=`, or take fewer `draws=` or `chains=`."
    )
    chains = len(settings.chain_ids)
    besides = besides or [need_of_states(chains, plan.position.size)]
    check_memory(shapes, length * chains, remedy, besides=besides)
