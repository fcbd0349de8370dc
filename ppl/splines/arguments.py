"""Reading a spline's arguments as users give them."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np

from ppl.definition.coords import to_labels
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.graph.walk import describe
from ppl_core.tensor.convert import as_literal, as_tensor, holds_tensor

_DAY, _EPOCH = np.timedelta64(1, "D"), np.datetime64(0, "D")


def in_days(value: Any) -> Any:
    """Turn dates into days since 1970, and durations into days. Anything else stays as it is."""
    if holds_tensor(value):
        return value
    array = np.asarray(value)
    if array.dtype == object and array.size:
        if all(isinstance(x, datetime.timedelta) for x in array.flat):
            array = array.astype("m8[us]")
        elif all(isinstance(x, datetime.date) for x in array.flat):
            array = to_labels("x", array.reshape(-1)).reshape(array.shape)
    if array.dtype.kind == "M":
        return (array - _EPOCH) / _DAY
    return array / _DAY if array.dtype.kind == "m" else value


def as_numbers(value: Any, name: str) -> Node:
    return ops.as_float(as_tensor(in_days(value), name))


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
