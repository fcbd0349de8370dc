"""Walls behind weights and interval censoring: those of the exact rows that have some weight."""

from __future__ import annotations

import copy
import dataclasses

import numpy as np

from ppl.definition.counted import on_rows
from ppl.definition.entries import Observed
from ppl.distributions.domains import TRUE
from ppl.distributions.shapes import now
from ppl.lowering.terms import Lowered, term_of
from ppl.lowering.walls import walls_of_data
from ppl_core import ops
from ppl_core.graph.evaluate import ask, evaluate
from ppl_core.graph.node import Node


def _as_if_plain(lowered: Lowered, entry: Observed) -> dict[Node, bool]:
    node = entry.node if entry.bounds is None else entry.distribution.params["dist"]
    plain = dataclasses.replace(entry, node=node, weights=None, bounds=None, surplus=None)
    other = copy.copy(lowered)
    other.entries, other.terms = {entry.name: plain}, {entry.name: lowered.rewrite(term_of(plain))}
    return walls_of_data(other, entry.name)


def walls_of(lowered: Lowered, name: str) -> dict[Node, bool]:
    """As `walls_of_data`, which cannot see through weights or censoring."""
    entry = lowered.entries[name]
    if not isinstance(entry, Observed) or entry.is_plain:
        return walls_of_data(lowered, name)
    is_plain = TRUE if entry.weights is None else entry.weights > 0
    if entry.bounds is not None:
        is_plain = is_plain & ops.equal(*entry.bounds)
    walls = _as_if_plain(lowered, entry)
    if not walls or ask(np.all, is_plain):
        return walls
    # Picking rows ties a plan to them, which only the wall of a support is worth.
    if not any(walls.values()):
        return {}
    rows = np.broadcast_to(evaluate([is_plain])[0], now(entry.distribution.batch_shape))  # type: ignore[arg-type]
    return _as_if_plain(lowered, on_rows(entry, rows)) if rows.any() else {}
