"""The groups that new data brings to the dimensions that its labels index."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator

import numpy as np

from ppl.definition.core import Definition
from ppl.definition.entries import Given, Random
from ppl.definition.labels import Vocabulary, joined, keys_of, like, text_of
from ppl.definition.selection import dims_of
from ppl.distributions.conditional import is_series
from ppl.distributions.leaves import known_value, reached
from ppl.errors import user_stacklevel
from ppl_core.graph.node import Node
from ppl_core.ops.cumulative import CUMSUM
from ppl_core.ops.lookup import LOOKUP
from ppl_core.ops.loop import LOOP
from ppl_core.tensor.labels import source_of

_MOST_SKIPPED = 1_000_000


def _nodes(model: Definition) -> list[Node]:
    return reached([entry.node for entry in model.root.written.values()], lambda x: not x.varies)


def indexing(model: Definition) -> dict[str, list[Given]]:
    """Map each dimension to the `Data` whose labels index it."""

    def find() -> dict[str, list[Given]]:
        data = {x.node: x for x in model.root.written.values() if isinstance(x, Given)}
        found: dict[str, dict[Given, None]] = {}
        for x in _nodes(model):
            if x.op is LOOKUP and (source := source_of(x.inputs[0])) in data:
                found.setdefault(x.attr, {})[data[source]] = None
        return {dim: list(entries) for dim, entries in found.items()}

    return model.kept("indexing", find) if model.label_keys else {}


def _times(model: Definition) -> Iterator[str | None]:
    """Name the dimensions along which each element follows from the one before."""
    for entry in model.root.written.values():
        if isinstance(entry, Random) and is_series(entry.distribution):
            yield from (entry.dims or ())[len(entry.distribution.batch_shape) :][:1]
    for x in _nodes(model):
        if x.op is CUMSUM:
            yield from dims_of(x.inputs[0], x.attr.axis)
        elif x.op is LOOP:
            yield from dims_of(x, 0)


def _as_times(labels: np.ndarray) -> np.ndarray | None:
    """Read text as dates or numbers, and count in months if all dates begin one."""
    for kind in ("M8[D]", "int64") if labels.dtype.kind == "U" else ():
        with contextlib.suppress(TypeError):
            return _as_times(like(labels, np.zeros(1, kind)))
    if labels.dtype.kind == "M" and (labels == (months := labels.astype("M8[M]"))).all():
        return months
    return None if labels.dtype.kind in "Ub" else labels


def _in_time(dim: str, known: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Add the times that new ones skip, so that a series takes those steps too."""
    steps = np.diff(known)
    if not len(steps) or not (steps / steps[0] > 0).all():
        return new
    ahead = (new - known[-1]) / steps[0]
    new, count = new[np.argsort(ahead)], int(ahead.max().round())
    if not (np.allclose(steps / steps[0], 1) and np.allclose(ahead, ahead.round(), 0, 1e-6)):
        return new
    if count > _MOST_SKIPPED:
        raise ValueError(f"{text_of(new[-1])} is over {_MOST_SKIPPED:,} steps along {dim!r}")
    if ahead.min() <= 0:  # which prediction refuses
        return new
    times = known[-1] + steps[0] * np.arange(1, count + 1)
    times[np.sort(ahead).round().astype(int) - 1] = new
    return times


def _warn_of_twins(dim: str, known: np.ndarray, new: np.ndarray) -> None:
    def plain(label: str) -> str:
        return " ".join(label.casefold().split())

    twins = {plain(x): x for x in known.tolist()}
    for label in [x for x in new.tolist() if plain(x) in twins][:1]:
        warnings.warn(
            f"{label!r} is taken for a new group of {dim!r}, though it differs from "
            f"{twins[plain(label)]!r} only in case or spaces",
            stacklevel=user_stacklevel(),
        )


def with_new_groups(
    model: Definition, dim: str, known: np.ndarray, used: list[Vocabulary]
) -> np.ndarray:
    """Return the labels that were declared for a dimension, and then those that only data has."""
    labels = known
    for vocabulary in used:
        labels = joined(labels, vocabulary.labels[~np.isin(vocabulary.keys, keys_of(labels))])
    if not len(new := labels[len(known) :]):
        return known
    if (times := _as_times(labels)) is not None and dim in _times(model):
        new = _in_time(dim, times[: len(known)], np.sort(times[len(known) :]))
    elif new.dtype.kind == "U":
        _warn_of_twins(dim, known, new)
    else:
        new = np.sort(new)
    return joined(known, new)


def refuse_new_groups(model: Definition) -> None:
    """A fit takes only the labels that were declared, so that a typo never becomes a group."""
    for dim, dimension in model.dimensions.items():
        if not dimension.added or (declared := dimension.declared) is None:
            continue
        for entry in indexing(model).get(dim, ()):
            advice = (
                f". To fit new groups, give `set_data` all of them in `coords={{{dim!r}: ...}}`"
            )
            values = np.asarray(known_value(entry.node))
            vocabulary = entry.node.attr.vocabulary
            Vocabulary.of(declared).places_in(dim, values, vocabulary, entry.name, advice)
