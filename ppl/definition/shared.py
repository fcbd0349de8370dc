"""Data that belongs to no model."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions.domains import first_failure
from ppl.distributions.leaves import known_value
from ppl_core.graph.node import FLOAT, INT, ExtentSlot, Node, Slot, constant
from ppl_core.graph.variables import VARIABLE, set_value
from ppl_core.tensor import as_tensor


def as_constant(value: Any) -> Node:
    node = as_tensor(value)
    array = known_value(node)
    if array is None:
        raise TypeError("data cannot depend on random variables")
    return constant(array) if node.inputs or node.varies else node


def like(leaf: Node, value: Any) -> Node:
    """Convert new values to the rank and dtype that the graph was built for."""
    new = as_constant(value)
    if new.ndim != leaf.ndim:
        raise ValueError(f"it has {leaf.ndim} axes, but the new values have shape {new.shape}")
    if new.dtype == leaf.dtype:
        return new
    array = new.attr.array
    with np.errstate(invalid="ignore"):
        converted = array.astype(leaf.dtype)
    if leaf.dtype != FLOAT and not (converted == array).all():
        raise ValueError(
            f"it holds {leaf.dtype} values, so it cannot take "
            f"{first_failure(converted == array, array)}: define it with floats"
        )
    return constant(converted)


class SharedExtent(ExtentSlot):
    """A length of a `ppl.shared`, which a model may use without its values."""


class SharedSlot(Slot):
    """The slot of a `ppl.shared`. Each model that uses it watches its value."""

    def __init__(self, value: Node) -> None:
        super().__init__(None, value.dtype)
        self.symbols = [
            VARIABLE(attr=SharedExtent(f"shared.shape[{axis}]", INT)) for axis in range(value.ndim)
        ]

    def assign(self, leaf: Node, value: Any) -> None:
        set_value(leaf, like(leaf, value))


def shared_leaf(value: Node) -> Node:
    slot = SharedSlot(value)
    leaf = VARIABLE(*slot.symbols, attr=slot)
    set_value(leaf, value)
    return leaf
