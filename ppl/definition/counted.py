"""The rows of an observed variable that say something of the unknowns."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from ppl.definition import imputation
from ppl.definition.entries import Observed
from ppl.definition.weights import weights_of
from ppl.distributions.compound.interval import is_uninformative
from ppl.distributions.leaves import known_value, random_variable
from ppl.distributions.shapes import now
from ppl_core import ops
from ppl_core.graph.node import Node


def counted(entry: Observed, is_seen: np.ndarray | None = None) -> np.ndarray:
    """Flag the events, or those that `is_seen`, that have some weight and rule out some values."""
    flags = imputation.events_seen(entry) if is_seen is None else is_seen
    if entry.bounds is not None:
        flags = flags & ~known_value(is_uninformative(entry.distribution, entry.bounds))  # type: ignore[operator]
    return np.asarray(flags & (weights_of(entry, flags.shape) > 0))


def only_counted(entry: Observed, scores: Node) -> Node:
    """From the scores of all events, or of those seen, to those that count: flat, unless all do."""
    if entry.is_plain:
        return scores
    flags, size = counted(entry), math.prod(now(scores.shape))  # type: ignore[arg-type]
    if flags.sum() == size:
        return scores
    flags = flags.reshape(-1) if flags.size == size else flags[imputation.events_seen(entry)]
    return imputation.take(ops.reshape(scores, [size]), flags)


def on_rows(entry: Observed, rows: np.ndarray) -> Observed:
    """Return the variable of the observations and weights under a mask of the batch axes."""
    if rows.all():
        return entry
    return dataclasses.replace(
        entry,
        node=random_variable(imputation.cases(entry.distribution, rows), entry.name),
        observations=imputation.take(entry.observations, rows),
        weights=imputation.weights_under(entry, rows),
        bounds=None,
    )
