"""What a result holds beside the draws, and what the sampler must keep for that."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ppl import options, prediction
from ppl.definition.entries import Entry, Free, Observed
from ppl.model.core import Model
from ppl.planning.plan import Plan
from ppl.results import container
from ppl.sampling.on_demand import complete_on_demand
from ppl.sampling.origins import note_origin, present_state

POINTWISE: dict[str, type[Entry]] = {"log_likelihood": Observed, "log_prior": Free}


def extras_from(model: Model, idata_kwargs: Mapping[str, Any] | None) -> Mapping[str, Any]:
    """Read `idata_kwargs`. What cannot be computed is refused now, and not after a long fit."""
    extras = options.check_idata_kwargs(idata_kwargs, *POINTWISE, "include_transformed")
    if "log_likelihood" not in extras:
        return extras
    return prediction.pointwise.checked_extras(model, extras)


def plan_for(
    model: Model,
    var_names: Any,
    extras: Mapping[str, Any],
    device: str,
    stepped: tuple[tuple[str, tuple[str, ...]], ...],
    rings: bool = True,
    integrate: bool = False,
) -> Plan:
    names = None if var_names is None else tuple(e.name for e in model.select(var_names))
    keep_free = not extras.keys().isdisjoint(POINTWISE)
    key = (names, keep_free, "include_transformed" in extras, device, stepped, rings, integrate)
    return model.kept((Plan, *key), lambda: Plan(model, *key))


def add_extras(
    fit: Any, model: Model, plan: Plan, seed: int, extras: Mapping[str, Any], progressbar: bool
) -> None:
    """Add what is computed from the draws, then drop what was kept only for that."""
    if plan.later:
        prediction.predictive.complete_posterior(fit, model, plan.later, seed)
    for name in POINTWISE:
        if name in extras:
            names = None if extras[name] is True else extras[name]
            compute = getattr(prediction.pointwise, f"compute_{name}")
            compute(fit, var_names=names, model=model, progressbar=progressbar)
    if plan.later or len(plan.layout.names) > len(plan.wanted):
        container.set_group(fit, "posterior", container.group_of(fit, "posterior")[plan.wanted])
    note_origin(fit, present_state(model))
    complete_on_demand(fit)
