"""Leaves whose values come from outside: unknowns, inputs, and data that can be swapped."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl_core.graph.extents import as_shape
from ppl_core.graph.node import (
    FLOAT,
    INT,
    Extent,
    ExtentSlot,
    Node,
    Op,
    Slot,
    UnboundError,
    constant,
)


def _current_value(slot: Slot, *extents: np.ndarray) -> np.ndarray:
    if slot.value is None:
        raise UnboundError(f"{slot.name or 'a variable'!r} has no value")
    return slot.value.attr.array


VARIABLE = Op(
    "variable",
    infer=lambda slot, *extents: (as_shape(extents), slot.dtype),
    numpy=_current_value,
    is_variable=True,
)


def variable(name: str | None, shape: Sequence[Extent | None] = (), dtype: str = FLOAT) -> Node:
    """Make a leaf with its own identity. Each None in `shape` becomes a new symbol."""
    extents = [
        VARIABLE(attr=ExtentSlot(f"{name}.shape[{axis}]", INT)) if n is None else n
        for axis, n in enumerate(shape)
    ]
    return VARIABLE(*extents, attr=Slot(name, dtype))


def data_variable(name: str | None, value: Node) -> Node:
    """Make a leaf that holds a constant, which `set_value` can swap for one of another shape."""
    leaf = variable(name, [None] * value.ndim, value.dtype)
    set_value(leaf, value)
    return leaf


def set_value(leaf: Node, value: Node) -> None:
    """Give a `data_variable` another constant, of the same rank and dtype."""
    if value.ndim != leaf.ndim or value.dtype != leaf.dtype:
        raise TypeError(
            f"{leaf.name!r} holds {leaf.ndim}-dimensional {leaf.dtype} values, "
            f"not {value.ndim}-dimensional {value.dtype} ones"
        )
    leaf.attr.value = value
    for symbol, length in zip(leaf.inputs, value.shape, strict=True):
        symbol.attr.value = constant(length)
