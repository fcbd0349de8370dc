"""Whether a fit is one of this model. Data may have been set, and variables added, since."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ppl.definition.ancestry import ancestors
from ppl.definition.coords import SAMPLE_DIMS
from ppl.definition.entries import Entry, Free, Observed
from ppl.distributions.shapes import now
from ppl.many.keys import DIM
from ppl.model.core import Model
from ppl.prediction.fitted import agree
from ppl.storage.models import ORIGIN
from ppl_core.graph.node import Node

_DRAWS = ("posterior", "prior", "posterior_predictive", "predictions", "prior_predictive")


def check_belongs(groups: Mapping[str, Any], model: Model) -> None:
    if reason := next(_differences(groups, model), None):
        raise ValueError(f"the fit is not one of this model: {reason}")


def _whole(name: str, model: Model) -> str:
    """Name the variable of which `name` is the observed or the missing part, if it is one."""
    stem = name.removesuffix("_unobserved").removesuffix("_observed")
    return stem if name not in model.written and stem in model.written else name


def _differences(groups: Mapping[str, Any], model: Model) -> Iterator[str]:
    draws = next((groups[name] for name in _DRAWS if name in groups), None)
    if draws is None:
        return
    entries, names = model.written, [str(name) for name in draws.data_vars]
    priors = json.loads(draws.attrs.get("free_variables", "{}"))
    data = groups["observed_data"].data_vars if "observed_data" in groups else {}
    if names and not any(_whole(name, model) in entries for name in names):
        yield f"it has draws of {names[:5]}, and the model has none of these"
    for name in names:
        if isinstance(entry := entries.get(name), Free):
            # `sample_many`, which records no priors, fits other lengths than the model has.
            yield from _other_shape(
                entry, draws, _unchanged_lengths(model, entry) if priors else {}
            )
    for name, prior in priors.items():
        if isinstance(entry := entries.get(name), Free):
            yield from _other_prior(entry, prior)
    if any(entry.replaces for entry in entries.values()):  # `do` may drop and change the rest.
        return
    observed = {_whole(str(name), model) for name in data}
    for name in [*priors, *sorted(observed)]:
        if _whole(name, model) not in entries:
            yield f"it has the variable {name!r}, which the model lacks"
    for name in sorted(ancestors(model, observed)) if priors else ():
        if isinstance(entries.get(name), Free) and name not in {*priors, *names, *observed}:
            yield f"the observations depend on {name!r}, which was not fitted"
    for name in data.keys() & entries.keys():
        if isinstance(entry := entries[name], Observed) and entry.observations.is_data:
            fitted, own = np.asarray(data[name]), entry.observations.eval()
            if fitted.ndim > own.ndim and DIM in data[name].dims:
                continue
            # A fit may have been sorted or transposed.
            if not agree(np.sort(fitted, None), np.sort(own, None)):
                yield f"it was fitted to other observations of {name!r}"


def _unchanged_lengths(model: Model, entry: Entry) -> dict[Node, int | None]:
    """Return those of the dimensions that nothing has resized since a variable was written."""
    is_first = not entry.aliases and entry.origin is not None and entry.origin.file != ORIGIN
    return {
        x.extent: x.length
        for x in model.dimensions.values()
        if is_first and x.is_own and x.labels is not None and x.first_labels is None
    }


def _other_shape(entry: Free, draws: Any, known: Mapping[Node, int | None]) -> Iterator[str]:
    sizes, dims = draws[entry.name].sizes, entry.dims or ()
    leading = {*SAMPLE_DIMS, "sample", DIM, *np.atleast_1d(draws.attrs.get("sample_dims", ()))}
    shape = tuple([n for dim, n in sizes.items() if dim not in leading or dim in dims])
    fixed = {n if isinstance(n, int) else known.get(n) for n in entry.node.shape}
    if len(shape) != entry.node.ndim or fixed - {None, *shape}:
        yield f"its draws of {entry.name!r} have shape {shape}, and not {now(entry.node.shape)}"


def _other_prior(entry: Free, prior: Mapping[str, Any]) -> Iterator[str]:
    distribution = entry.distribution
    if prior["family"] != (family := type(distribution).__name__):
        yield f"{entry.name!r} was a {prior['family']} in it, and is a {family} in the model"
    for name, numbers in prior.get("params", {}).items():
        x = distribution.params.get(name)
        if x is not None and x.is_data and not isinstance(numbers, dict):
            fitted, own = np.array(numbers, float), x.eval()
            if not agree(np.broadcast_to(fitted, own.shape) if not fitted.ndim else fitted, own):
                yield f"{entry.name!r} had another `{name}` in it"
