"""What the keywords of `sample` ask for, as plain data, and the plan and job that meet it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import samplers
from ppl import checkpoints, options
from ppl.lowering.points import by_name
from ppl.model.core import Model
from ppl.planning.plan import Plan
from ppl.sampling.extras import extras_from, plan_for
from ppl.sampling.settings import (
    check_device,
    resolve_init,
    resolve_step,
    split_steps,
    step_settings,
    with_enough_starts,
)
from ppl_core.graph.node import Node
from ppl_core.kernel import Kernel

if TYPE_CHECKING:
    from ppl.centring.programs import CentringPrograms


@dataclass(frozen=True, kw_only=True)
class Request:
    settings: samplers.Settings
    initvals: Any
    jitter: float
    tries: int
    reparameterize: bool
    integrate: bool
    var_names: tuple[str, ...] | None
    extras: Mapping[str, Any]
    stepped: tuple[tuple[str, tuple[str, ...]], ...]
    device: str

    def plan(self, model: Model) -> Plan:
        how = self.var_names, self.extras, self.device, self.stepped
        plan = plan_for(model, *how, integrate=self.integrate)
        self._check_step(plan)
        return plan

    def settings_for(self, plan: Plan) -> samplers.Settings:
        return with_enough_starts(self.settings, plan) if self.jitter else self.settings

    def centring(self, plan: Plan) -> CentringPrograms | None:
        """The first call starts its compilers."""
        return plan.centring if self.reparameterize else None

    def job(
        self,
        model: Model,
        plan: Plan,
        kernels: tuple[Kernel, Kernel],
        settings: samplers.Settings,
        initial_points: np.ndarray,
    ) -> samplers.Job:
        centring = self.centring(plan)
        return samplers.Job(
            density=kernels[0],
            variables=kernels[1],
            settings=settings,
            initial_points=initial_points,
            jitter=self.jitter,
            jitter_tries=self.tries,
            centring=centring.bind() if centring else None,
            keeps_states=False,
            **self.update_fields(model, plan, settings.seed),
        )

    def update_fields(self, model: Model, plan: Plan, seed: int) -> dict[str, Any]:
        start = model, self.initvals, seed, self.settings.chain_ids
        return plan.update_fields(*start, self.jitter, self.tries)

    def _check_step(self, plan: Plan) -> None:
        if (variables := self.settings.step.vars) is None:
            return
        listed = variables if isinstance(variables, list | tuple) else [variables]
        names = {x.name if isinstance(x, Node) else x for x in listed}
        values = plan.position.values
        if left := [k for k, x in values.items() if k not in names and x.name not in names]:
            raise NotImplementedError(
                f"one step moves all variables that use a gradient, but its `vars` lack {left}: "
                "leave `vars` out"
            )


def read_request(
    function: str,
    model: Model,
    checkpoint: Any = None,
    /,
    *,
    draws: int = 1000,
    tune: int | None = None,
    chains: int | None = None,
    chain_ids: Sequence[int] | None = None,
    random_seed: Any = None,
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
    idata_kwargs: Mapping[str, Any] | None = None,
    device: str = "cpu",
    **kwargs: Any,
) -> Request:
    """Check the keywords that a `function` shares with `sample`, and refuse any others."""
    tuning = step_settings(kwargs, nuts, target_accept=target_accept, max_treedepth=max_treedepth)
    options.dismiss(function, kwargs)
    check_device(device)
    extras = extras_from(model, idata_kwargs)
    jitter, metric = resolve_init(init, metric)
    step, stepped = split_steps(model, step, checkpoint)
    settings = samplers.Settings(
        seed=options.resolve_seed(random_seed),
        draws=draws,
        tune=tune,
        chain_ids=options.resolve_chain_ids(chains, chain_ids),
        step=resolve_step(step, tuning),
        metric=metric,
        keep_warmup=not discard_tuned_samples,
    )
    may_integrate = checkpoint is None or checkpoints.may_integrate(checkpoint)
    return Request(
        settings=settings,
        initvals=_named(initvals),
        jitter=jitter,
        tries=options.check_count("jitter_max_retries", jitter_max_retries, 0) + 1,
        reparameterize=bool(reparameterize),
        integrate=bool(reparameterize) and may_integrate,
        var_names=None if var_names is None else tuple([e.name for e in model.select(var_names)]),
        extras=extras,
        stepped=stepped,
        device=device,
    )


def _named(initvals: Any) -> Any:
    if isinstance(initvals, list | tuple):
        return [None if point is None else by_name(point) for point in initvals]
    return None if initvals is None else by_name(initvals)
