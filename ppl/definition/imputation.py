"""Missing values: a variable `y` becomes `y_observed`, `y_unobserved` and their join."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.definition.entries import Computed, Entry, Free, Observed
from ppl.distributions import density, transforms
from ppl.distributions.base import Distribution
from ppl.distributions.compound import CustomDist, Mixture
from ppl.distributions.constraints import UNSET, constrained, region_of
from ppl.distributions.domains import Component, Range, extended_real, first_failure
from ppl.distributions.leaves import distribution_of, known_value, random_variable
from ppl.distributions.multivariate.counts import Counts
from ppl.distributions.multivariate.totals import (
    Completion,
    MissingCounts,
    Remainder,
    SeenCounts,
    Shares,
)
from ppl.distributions.numerics.axes import sum_last
from ppl.distributions.regions import Region, is_shared
from ppl.distributions.shapes import fits, now
from ppl.distributions.timeseries.hidden import HiddenSeries
from ppl.distributions.transforms.base import Interval, Transform
from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, Shape, constant


class Gap(Distribution):  # Checkpoints store the name of a family.
    """Missing parts of vectors or sequences. Their density is in the term of the whole."""

    parameters = dict.fromkeys(("start", "lower", "upper"), extended_real)

    def support_given(self, start: Node, **bounds: Node) -> Range:
        return Range(bounds.get("lower"), bounds.get("upper"))

    def logp(self, value: Node, **params: Node) -> Node:
        return constant(0.0)

    def support_point(self, start: Node, **bounds: Node) -> Node:
        return start


def find(entry: Entry) -> np.ndarray | None:
    """Return where a variable's observations are to be imputed, if any are."""
    if isinstance(entry, Observed) and entry.distribution.marginalizes_missing:
        return None
    return unseen(entry)


def unseen(entry: Entry) -> np.ndarray | None:
    """Return where a variable's observations are missing, if any are."""
    if not isinstance(entry, Observed) or entry.observations.dtype != FLOAT:
        return None
    missing = known_value(ops.isnan(entry.observations))
    return missing if missing is not None and missing.any() else None


def by_event(entry: Observed, missing: np.ndarray) -> np.ndarray | None:
    """Return which events are missing, unless some are missing only in part."""
    axes = tuple(range(missing.ndim - entry.distribution.event_ndim, missing.ndim))
    whole = np.asarray(missing.all(axes))
    return whole if np.array_equal(whole, missing.any(axes)) else None


def events_seen(entry: Observed) -> np.ndarray:
    """Return the events of which something was seen, or the times for a series of hidden states."""
    is_seen = ~np.isnan(known_value(entry.observations))  # type: ignore[arg-type]
    ndim = entry.distribution.event_ndim - isinstance(entry.distribution, HiddenSeries)
    return np.asarray(is_seen.any(tuple(range(-ndim, 0))))


def places_of(
    entry: Observed, events: np.ndarray, labels: Mapping[str, np.ndarray]
) -> list[np.ndarray]:
    """Return, for each batch axis, the labels or else the positions of the events flagged."""
    indices = np.nonzero(events)
    pairs = zip(entry.dims or (None,) * len(indices), indices, strict=False)
    return [labels[dim][index] if dim and dim in labels else index for dim, index in pairs]


def take(x: Node, mask: np.ndarray) -> Node:
    """Return `x[mask]`, for a mask of its first axes."""
    if not mask.ndim:
        x, mask = ops.insert_axes(x, 0), mask[None]
    return ops.gather(x, [constant(index) for index in np.nonzero(mask)])


def join(present: Node, absent: Node, missing: np.ndarray) -> Node:
    """The inverse of `take` with `~missing` and `missing`."""
    order = np.argsort(np.argsort(missing, axis=None, kind="stable")).reshape(missing.shape)
    return ops.gather(ops.concatenate([present, absent]), [constant(order)])


def cases(distribution: Distribution, mask: np.ndarray, extra: Shape = ()) -> Distribution:
    """Keep the cases under a mask of the batch axes that come before the `extra` ones."""
    params = {}
    for name, x in distribution.params.items():
        core = x.shape[x.ndim - distribution.core_ndim(name) :]
        if x.ndim <= len(core) + len(extra):
            params[name] = x
        elif isinstance(distribution.parameters[name], Component):
            inner = distribution_of(x)
            own = core[: len(core) - inner.event_ndim]
            params[name] = random_variable(cases(inner, mask, (*extra, *own)))
        else:
            params[name] = take(ops.broadcast_to(x, (*mask.shape, *extra, *core)), mask)
    return distribution.replace(params=params, batch_shape=(int(mask.sum()), *extra))


def _components(distribution: Distribution) -> list[Distribution]:
    domains, params = distribution.parameters, distribution.params
    return [distribution_of(x) for k, x in params.items() if isinstance(domains[k], Component)]


def _has_ties(distribution: Distribution) -> bool:
    """Whether its support, or that of a component, is more than bounds on each element."""
    support = distribution.support_given(**distribution.params)
    is_tied = bool(distribution.event_ndim) and not isinstance(support, Range)
    return is_tied or any(map(_has_ties, _components(distribution)))


def _total_count(distribution: Distribution) -> Node | None:
    """Return the sum that each vector of counts must have, if there is one."""
    if isinstance(distribution, Counts):
        return distribution.params["n"]
    if not isinstance(distribution, Mixture | CustomDist):
        return None
    components = _components(distribution)
    totals = {
        _total_count(x) if x.event_ndim == distribution.event_ndim else None for x in components
    }
    total = totals.pop() if len(totals) == 1 else None
    if total is None or not total.ndim or not isinstance(distribution, Mixture) or components[1:]:
        return total
    return total[..., 0] if is_shared(total) else None


def _remainder(whole: Distribution, seen: Node, missing: np.ndarray) -> Node:
    """Return the missing elements of vectors with a total. `seen` has 0 in their places."""
    region = Region() if whole.is_discrete else whole.region() or Region()
    total = _total_count(whole) if whole.is_discrete else region.total
    is_weights = transforms.simplex.region().covers(region)
    if total is None or not (is_weights or region.lower is region.upper is None):
        raise NotImplementedError(
            f"the elements of this {type(whole).__name__} constrain each other in a way that "
            "cannot be imputed: fill in its missing values, or mark whole cases as missing"
        )
    rows = np.asarray(missing.any(-1))
    rests = ops.broadcast_to(ops.cast(total - sum_last(seen), whole.dtype), rows.shape)
    if region.lower is not None or whole.is_discrete:
        room = known_value((rests > 0 if is_weights else rests >= 0) & (seen >= 0).all(-1))
        if room is not None and not (room | ~rows).all():
            raise ValueError(
                "the values that are seen must be from 0 up, and leave a part of the total for "
                f"the missing ones, which fails{first_failure(room | ~rows)}"
            )
    completion, rest = (Shares if is_weights else Completion)(missing[rows]), take(rests, rows)
    if not isinstance(whole, Counts):
        return Remainder.dist(completion, rest)
    weights = take(ops.broadcast_to(whole.weights(**whole.params), missing.shape), missing)
    return MissingCounts.dist(completion, rest, weights, family=type(whole))


def _under(mask: np.ndarray, x: Node, whole: Distribution) -> Node:
    return take(ops.broadcast_to(x, now(whole.shape)), mask) if x.ndim else x  # type: ignore[arg-type]


def _conditional(entry: Observed, missing: np.ndarray) -> Node:
    whole = entry.distribution
    region = (None if whole.is_discrete else whole.region()) or Region()
    given = {
        "start": density.support_point(entry.node),
        "lower": region.lower,
        "upper": region.upper,
    }
    params = {k: _under(missing, x, whole) for k, x in given.items() if x is not None}
    return Gap.create(params, attributes={"dtype": whole.dtype})


def _transform_of_missing(given: Any, whole: Distribution, absent: Distribution, mask: Any) -> Any:
    """Fit a transform that the user gave for the whole variable to its missing values."""
    if given is None or given is UNSET:
        return UNSET if isinstance(absent, Remainder) else given
    reach, support = region_of(given, whole), whole.region()
    if isinstance(absent, Remainder) and reach and support and reach.covers(support):
        return UNSET
    if isinstance(absent, Remainder) or getattr(given, "ndim_supp", 0) > absent.event_ndim:
        raise NotImplementedError(
            f"the transform {given.name!r} cannot hold between values that are seen and missing "
            "ones: leave it out, or write the missing values as a variable of their own"
        )
    if isinstance(given, Interval) and given.bounds_fn and reach and isinstance(absent, Gap):
        given = Interval(-np.inf if reach.lower is None else reach.lower, reach.upper)
    if isinstance(given, Transform):
        return given.rewritten(lambda bound: _under(mask, bound, whole))
    return given


def weights_under(entry: Observed, rows: np.ndarray) -> Node | None:
    weights = entry.weights
    return weights if weights is None or not weights.ndim else take(_spread(weights, rows), rows)


def _spread(weights: Node, rows: np.ndarray) -> Node:
    return ops.broadcast_to(weights, rows.shape)


def _weighing_the_seen(entry: Observed, missing: np.ndarray) -> dict[str, Any]:
    """A weight repeats what was seen of a vector, but not the elements that are imputed."""
    if entry.weights is None:
        return {}
    whole, is_seen = entry.distribution, events_seen(entry)
    has_gaps = np.asarray(missing.reshape(*is_seen.shape, -1).any(-1))
    is_partial = has_gaps & is_seen
    partial, more = cases(whole, is_partial), take(_spread(entry.weights, is_seen), is_partial) - 1
    if not hasattr(partial, "marginal_logp"):
        raise NotImplementedError(
            f"`weights` need the density of what was seen of each {type(whole).__name__}, and it "
            f"lacks only some elements{first_failure(~is_partial)}: fill those in, or mark the "
            "whole row as missing"
        )
    seen = take(zero_filled(entry, missing), is_partial)
    extra = ops.mul0(more, partial.marginal_logp(seen, missing[is_partial]))
    extra = ops.where(density.validity(random_variable(partial)), extra, -np.inf)
    return {
        "weights": ops.where(constant(has_gaps), 1.0, entry.weights),
        "surplus": join(ops.zeros([int((~is_partial).sum())]), extra, is_partial),
    }


def zero_filled(entry: Observed, missing: np.ndarray) -> Node:
    return ops.cast(ops.where(constant(missing), 0.0, entry.observations), entry.node.dtype)


def _parts(entry: Observed, missing: np.ndarray) -> list[Entry]:
    whole, events = entry.distribution, by_event(entry, missing)
    mask = missing if events is None else events
    data = ops.cast(take(entry.observations, ~mask), whole.dtype)
    if events is not None:
        absent = cases(whole, mask)
    elif _has_ties(whole):
        absent = distribution_of(_remainder(whole, zero_filled(entry, missing), missing))
    else:
        absent = distribution_of(_conditional(entry, missing))

    def named(suffix: str, distribution: Distribution) -> dict[str, Any]:
        name = f"{entry.name}_{suffix}"
        return {"name": name, "node": random_variable(distribution, name), "origin": entry.origin}

    default, extra = [
        _transform_of_missing(x, whole, absent, mask)
        for x in (entry.default_transform, entry.extra_transform)
    ]
    extra = None if extra is UNSET else extra
    free = Free(
        **named("unobserved", constrained(absent, default, extra)),
        default_transform=default,
        extra_transform=extra,
        value_transform=UNSET if whole.is_discrete else entry.value_transform,
    )
    joined = join(data, free.node, mask)
    if events is not None:
        own_dims = entry.dims and (None, *entry.dims[events.ndim :])
        observed = Observed(**named("observed", cases(whole, ~mask)), observations=data)
        observed.dims = own_dims if whole.event_ndim else None
        observed.weights = weights_under(entry, ~mask)
    elif isinstance(absent, MissingCounts):
        seen = distribution_of(SeenCounts.dist(random_variable(whole), missing))
        values = zero_filled(entry, missing)
        observed = Observed(**named("observed", seen), observations=values, reported=data)
        observed.weights = entry.weights
    else:
        fields = named("observed", whole) | _weighing_the_seen(entry, missing)
        observed = Observed(**fields, observations=joined, reported=data)
    same = {key: getattr(entry, key) for key in ("name", "node", "dims", "origin", "aliases")}
    return [free, observed, Computed(**same, expression=joined)]


def split(entry: Entry) -> Sequence[Entry]:
    """Return the entries that stand for one that the user wrote, under the current data."""
    missing = find(entry)
    if missing is None or not isinstance(entry, Observed):
        return [entry]
    if now(entry.node.shape) != missing.shape:  # set for prediction; a fit will refuse it
        return [entry]
    is_stale = entry.weights is not None and not fits(
        entry.weights.shape, entry.distribution.batch_shape
    )  # The weights are those of the fit's rows, and a prediction needs none.
    pattern = np.array([is_stale, *missing.shape]).tobytes() + np.packbits(missing).tobytes()
    if entry.split is None or entry.split[0] != pattern:
        whole = dataclasses.replace(entry, weights=None) if is_stale else entry
        entry.split = pattern, _parts(whole, missing)
    return entry.split[1]


def observed_part(entry: Entry) -> Entry:
    """Return `y_observed` for a variable `y` with missing values, and any other as it is."""
    return next((part for part in split(entry) if isinstance(part, Observed)), entry)


def row_labels(entry: Entry, labels: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Label the first axis of `y_observed`, where that runs over whole rows of `y`."""
    observed = observed_part(entry)
    if observed is entry or not (isinstance(entry, Observed) and isinstance(observed, Observed)):
        return {}
    is_rows = observed.reported is None and len(entry.distribution.batch_shape) == 1
    if not is_rows:
        return {}
    return {f"{observed.name}_dim_0": places_of(entry, events_seen(entry), labels)[0]}


def split_all(written: Mapping[str, Entry]) -> dict[str, Entry]:
    entries = {}
    for entry in written.values():
        for part in split(entry):
            if part.name != entry.name and part.name in written:
                raise ValueError(
                    f"{entry.name!r} has missing values, which need the name {part.name!r}: "
                    f"rename the variable from {written[part.name].origin}"
                )
            entries[part.name] = part
    return entries
