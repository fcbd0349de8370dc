"""Reading a spline's arguments as users give them."""

from __future__ import annotations

import contextlib
import datetime
from typing import Any

import numpy as np

from ppl.definition.labels import as_labels, like
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.graph.walk import describe
from ppl_core.tensor.convert import are_labels, as_literal, as_tensor
from ppl_core.tensor.labels import holds_keys, source_of

_MICROSECONDS_A_DAY = 86_400e6
_DATES = np.array([0], "M8[us]")


def _are_times(labels: np.ndarray) -> bool:
    with contextlib.suppress(TypeError):
        labels = like(labels, _DATES) if labels.dtype.kind == "U" else labels
    return labels.dtype.kind in "Mm"


def as_numbers(value: Any, name: str) -> Node:
    """Durations count in days, and dates in days since 1970."""
    if isinstance(value, datetime.timedelta):
        value = value / datetime.timedelta(days=1)
    if are_labels(value) or holds_keys(value):
        keys = as_labels(value)
        if _are_times(source_of(keys).attr.vocabulary.labels):
            keys = keys if keys is value else keys.attr.value
            return ops.divide(ops.as_float(keys), _MICROSECONDS_A_DAY)
    return ops.as_float(as_tensor(value, name))


def as_vector(value: Any, name: str) -> Node | None:
    if value is None:
        return None
    node = as_numbers(value, name)
    if node.ndim != 1:
        raise ValueError(f"`{name}` must be a list of values, not {value!r}")
    return node


def as_fixed(node: Node, name: str) -> np.ndarray:
    if not node.is_data:
        raise TypeError(f"a cyclic spline's `{name}` must be constant, not {describe(node)}")
    return node.eval()


def as_count(value: Any, name: str, least: int, most: int) -> int:
    count = as_literal(value, f"`{name}`")
    if not least <= count <= most:
        raise ValueError(f"`{name}` must be from {least} to {most:,} for this spline, not {count}")
    return count
