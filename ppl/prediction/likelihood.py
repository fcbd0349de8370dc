"""What the pointwise log-likelihood scores, and how its rows are labelled."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.definition import imputation
from ppl.definition.checks import check_observations
from ppl.definition.counted import counted, only_counted
from ppl.definition.entries import Entry, Factor, Free, Observed
from ppl.definition.weights import weighted
from ppl.discrete.scoring import without_labels
from ppl.discrete.sites import unknowns_of
from ppl.distributions import density
from ppl.distributions.leaves import Rewriter, random_leaves
from ppl.distributions.multivariate.totals import Remainder
from ppl.distributions.shapes import now
from ppl.distributions.timeseries.hidden import HiddenSeries
from ppl.errors import about
from ppl.lowering.terms import seen_values, term_of
from ppl.model.core import Model
from ppl.prediction.draws import Draws
from ppl.prediction.marginals import NoMarginalError, marginal_scores
from ppl.results import container
from ppl.results.layout import layout_of
from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node


class NothingToScoreError(ValueError):
    """A log-likelihood was asked of a model in which nothing was seen."""


def _has_rows(entry: Observed, whole: Observed) -> bool:
    if whole.is_plain:
        return 0 not in now(entry.observations.shape)
    with about(whole.name, whole.origin):
        check_observations(whole)
    return bool(counted(whole).any())


def scored(model: Model, var_names: Any) -> list[Observed]:
    """List the observed variables, or those of `var_names`, of which something was seen."""
    observed, wholes = model.of_kind(Observed, var_names), _wholes(model)
    entries = [entry for entry in observed if _has_rows(entry, wholes.get(entry, entry))]
    if entries:
        return entries
    if observed:
        reason = (
            f"{[entry.name for entry in observed]} have no values that were seen, with any weight"
        )
    elif var_names is not None:
        reason = "`var_names` is empty"
    else:
        reason = "the model has no observed variable"
        if model.potentials:
            reason += ", and a `Potential` is not scored: write it as an observed `CustomDist`"
    raise NothingToScoreError(f"there is no log-likelihood to compute, since {reason}")


def _wholes(model: Model) -> dict[Entry, Observed]:
    """Map the observed part of each variable with missing values to that variable."""
    written = [entry for entry in model.written.values() if isinstance(entry, Observed)]
    return {
        part: entry for entry in written if (part := imputation.observed_part(entry)) is not entry
    }


def scores_of(model: Model, entries: Sequence[Observed]) -> dict[str, Node]:
    """Return the log densities of what was seen, given all unknowns but the missing values."""
    wholes, scores = _wholes(model), {}
    for entry in entries:
        whole = wholes.get(entry, entry)
        with about(whole.name, entry.origin):
            if isinstance(entry.distribution, HiddenSeries):
                scores[entry.name] = _scores_by_time(entry, entry.distribution)
            else:
                is_plain = entry.reported is None
                scores[entry.name] = term_of(entry) if is_plain else marginal_scores(whole)
    return scores


def _scores_by_time(entry: Observed, series: HiddenSeries) -> Node:
    """Score each time given those before it. If some were not seen, the result is flat."""
    is_seen, is_valid = imputation.events_seen(entry), density.validity(entry.node)
    scores = series.logp_by_time(ops.as_float(seen_values(entry)), **series.params)
    scores = ops.broadcast_to(ops.where(is_valid[..., None], scores, -np.inf), is_seen.shape)
    scores = weighted(entry, scores)
    return scores if is_seen.all() else imputation.take(scores, is_seen)


def _other_terms(model: Model, scores: Mapping[str, Node], rewrite: Rewriter) -> list[Node]:
    """Return the rest of the log density, but for the terms that integrate to one."""
    ends = [*model.of_kind(Factor), *[e for e in model.of_kind(Observed) if e.name not in scores]]
    terms = [rewrite(term_of(entry)) for entry in ends]
    needed = {leaf.attr for leaf in random_leaves([*scores.values(), *terms])}
    observed_parts = {imputation.split(whole)[0]: part for part, whole in _wholes(model).items()}
    for entry in reversed(model.of_kind(Free)):
        if entry.node.attr in needed or entry.distribution.constraint is not None:
            own, part = [rewrite(density.logp(entry.node, entry.node))], observed_parts.get(entry)
            if (
                isinstance(entry.distribution, imputation.Gap | Remainder)
                and part
                and part.name in scores
            ):
                # What the joint density has beyond the marginal one belongs to the missing values.
                own += [rewrite(term_of(part)), -scores[part.name]]
            terms += own
            needed.update(leaf.attr for leaf in random_leaves(own))
    return terms


def log_likelihoods(
    model: Model, entries: Sequence[Observed], rewrite: Rewriter
) -> dict[str, Node]:
    """Return the scores of the rows of `entries` that count, under `rewrite`.

    One that does not count would have the same score under all draws, on which ArviZ's LOO fails.
    """
    scores, wholes = _without_labels(model, entries, rewrite), _wholes(model)
    return {x.name: only_counted(wholes.get(x, x), scores[x.name]) for x in entries}


def _without_labels(
    model: Model, entries: Sequence[Observed], rewrite: Rewriter
) -> dict[str, Node]:
    scores = {name: rewrite(x) for name, x in scores_of(model, entries).items()}
    used = {leaf.attr for leaf in random_leaves(scores.values())}
    discrete = [e for e in model.of_kind(Free) if e.node.dtype != FLOAT and e.transform is None]
    if used.isdisjoint(entry.node.attr for entry in discrete):
        return scores
    for entry in model.of_kind(Observed):  # They too tell what a label is.
        if entry.name not in scores:
            with contextlib.suppress(NoMarginalError):
                scores[entry.name] = rewrite(scores_of(model, [entry])[entry.name])
    unknowns = unknowns_of({entry: rewrite(entry.node) for entry in discrete}, rewrite)
    return without_labels(scores, _other_terms(model, scores, rewrite), unknowns)


def labelled(model: Model, draws: Draws, arrays: Mapping[str, np.ndarray]) -> Any:
    """Make the dataset of scores, in which the rows that count keep their labels."""
    dims, coords, places = {}, {}, {}
    wholes = _wholes(model)
    for part in [entry for entry in model.of_kind(Observed) if entry.name in arrays]:
        whole = wholes.get(part, part)
        if whole is part and part.is_plain and part.states is None:
            continue
        is_seen = counted(whole)
        own = (whole.dims or (None,) * is_seen.ndim)[: is_seen.ndim]
        if is_seen.all():
            dims[part.name] = own
            continue
        flat = f"{part.name}_dim_0"
        seen = imputation.places_of(whole, is_seen, model.labels_of(whole.dims))
        for axis, (dim, labels) in enumerate(zip(own, seen, strict=True)):
            if is_seen.ndim == 1:
                coords[flat] = labels
            if dim is not None or is_seen.ndim > 1:
                places[part.name, dim or f"{whole.name}_dim_{axis}"] = flat, labels
    labeller = layout_of(model, (), {"dims": dims, "coords": coords}).labeller()
    dataset = draws.label(labeller, arrays, container.attributes(*draws.dims))
    for (name, dim), coordinate in places.items():
        key = f"{name}_{dim}" if dim in dataset.coords else dim
        dataset = dataset.assign_coords({key: coordinate}).set_xindex(key)
    return dataset
