"""Observations with gaps: a variable `y` becomes `y_observed`, `y_unobserved` and their join."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.distributions import density
from ppl.distributions.base import Distribution
from ppl.distributions.domains import Component, Range
from ppl.distributions.leaves import distribution_of, known_value, random_variable
from ppl.distributions.shapes import now
from ppl.model.entries import Computed, Entry, Free, Observed
from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, Shape, constant


class Gap(Distribution):
    """Missing parts of vectors or sequences. Their density is in the term of the whole."""

    parameters = {"start": Range(allows_infinity=True)}

    def logp(self, value: Node, start: Node) -> Node:
        return constant(0.0)

    def support_point(self, start: Node) -> Node:
        return start


def find(entry: Entry) -> np.ndarray | None:
    """Return where a variable's observations are missing, if any are."""
    if not isinstance(entry, Observed) or entry.observations.dtype != FLOAT:
        return None
    array = known_value(entry.observations)
    missing = None if array is None else np.isnan(array)
    return missing if missing is not None and missing.any() else None


def by_event(entry: Observed, missing: np.ndarray) -> np.ndarray | None:
    """Return which events are missing, unless some are missing only in part."""
    axes = tuple(range(missing.ndim - entry.distribution.event_ndim, missing.ndim))
    whole = np.asarray(missing.all(axes))
    return whole if np.array_equal(whole, missing.any(axes)) else None


def take(x: Node, mask: np.ndarray) -> Node:
    """Return `x[mask]`, for a mask of its first axes."""
    if not mask.ndim:
        x, mask = ops.insert_axes(x, 0), mask[None]
    return ops.gather(x, [constant(index) for index in np.nonzero(mask)])


def join(present: Node, absent: Node, missing: np.ndarray) -> Node:
    """The inverse of `take` with `~missing` and `missing`."""
    order = np.argsort(np.argsort(missing, axis=None, kind="stable")).reshape(missing.shape)
    return ops.gather(ops.concatenate([present, absent]), [constant(order)])


def _cases(distribution: Distribution, mask: np.ndarray, extra: Shape = ()) -> Distribution:
    """Keep the cases under a mask of the batch axes that come before the `extra` ones."""
    params = {}
    for name, x in distribution.params.items():
        core = x.shape[x.ndim - distribution.core_ndim(name) :]
        if x.ndim <= len(core) + len(extra):
            params[name] = x
        elif isinstance(distribution.parameters[name], Component):
            inner = distribution_of(x)
            own = core[: len(core) - inner.event_ndim]
            params[name] = random_variable(_cases(inner, mask, (*extra, *own)))
        else:
            params[name] = take(ops.broadcast_to(x, (*mask.shape, *extra, *core)), mask)
    return distribution.replace(params=params, batch_shape=(int(mask.sum()), *extra))


def _parts(entry: Observed, missing: np.ndarray) -> list[Entry]:
    whole, events = entry.distribution, by_event(entry, missing)
    mask = missing if events is None else events
    data = ops.cast(take(entry.observations, ~mask), whole.dtype)
    if events is None:
        start = take(density.support_point(entry.node), mask)
        absent = distribution_of(Gap.create({"start": start}, attributes={"dtype": whole.dtype}))
        present = whole
    else:
        absent, present = _cases(whole, mask), _cases(whole, ~mask)

    def named(suffix: str, distribution: Distribution) -> dict[str, Any]:
        name = f"{entry.name}_{suffix}"
        return {"name": name, "node": random_variable(distribution, name), "origin": entry.origin}

    free = Free(
        **named("unobserved", absent),
        default_transform=entry.default_transform,
        extra_transform=entry.extra_transform,
    )
    joined = join(data, free.node, mask)
    if events is None:
        observed = Observed(**named("observed", present), observations=joined, reported=data)
    else:
        observed = Observed(**named("observed", present), observations=data)
    same = {key: getattr(entry, key) for key in ("name", "node", "dims", "origin", "aliases")}
    return [free, observed, Computed(**same, expression=joined)]


def split(entry: Entry) -> Sequence[Entry]:
    """Return the entries that stand for one that the user wrote, under the current data."""
    missing = find(entry)
    if missing is None or not isinstance(entry, Observed):
        return [entry]
    if now(entry.node.shape) != missing.shape:  # set for prediction; a fit will refuse it
        return [entry]
    pattern = np.array(missing.shape).tobytes() + np.packbits(missing).tobytes()
    if entry.split is None or entry.split[0] != pattern:
        entry.split = pattern, _parts(entry, missing)
    return entry.split[1]


def split_all(written: Mapping[str, Entry]) -> dict[str, Entry]:
    entries = {}
    for entry in written.values():
        for part in split(entry):
            if part.name != entry.name and part.name in written:
                raise ValueError(
                    f"{entry.name!r} has gaps, so a part of it needs the name {part.name!r}: "
                    f"rename the variable from {written[part.name].origin}"
                )
            entries[part.name] = part
    return entries
