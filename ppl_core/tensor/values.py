"""The value of a tensor, on request."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.extents import current_shape
from ppl_core.graph.node import FLOAT, Node, ShapeError, constant
from ppl_core.graph.variables import VARIABLE
from ppl_core.graph.variables import set_value as set_constant
from ppl_core.graph.walk import describe, toposort
from ppl_core.tensor.convert import to_array
from ppl_core.tensor.labels import shown


def value_of(x: Node, given: Mapping[Node | str, Any] | None = None) -> np.ndarray:
    """Compute x in NumPy from the current data, and from values `given` for tensors or names.

    Random variables without a value are drawn.
    """
    if random := random_leaves([x]):  # What is given may be a parameter of one of them.
        return random[0].attr.draw(x, given)
    arrays = {}
    for key, value in (given or {}).items():
        node = _named(key, x) if isinstance(key, str) else key
        arrays[node] = _fitted(to_array(value, node.name), node)
    return np.array(shown(x, evaluate([x], arrays)[0]))


def random_leaves(outputs: Sequence[Node]) -> list[Node]:
    """List the variables that can draw their own value."""
    return [x for x in toposort(outputs, lambda x: not x.varies) if hasattr(x.attr, "draw")]


def get_value(data: Node) -> np.ndarray:
    """Return a copy of what a data variable holds."""
    return np.array(shown(data, _slot_of(data).value.attr.array))


def set_value(data: Node, value: Any) -> None:
    """Give a data variable another value. Its owner, if it has one, checks it."""
    slot = _slot_of(data)
    if hasattr(slot, "assign"):
        slot.assign(data, value)
    else:
        set_constant(data, constant(to_array(value, data.name)))


def _slot_of(data: Node) -> Any:
    if data.op is not VARIABLE or data.attr.value is None:
        raise TypeError(f"{describe(data)} is not a data variable")
    return data.attr


def _named(name: str, x: Node) -> Node:
    matches = [node for node in toposort([x]) if node.name == name]
    if len(matches) != 1:
        raise ValueError(f"{len(matches)} parts of {describe(x)} are named {name!r}")
    return matches[0]


def _fitted(array: np.ndarray, node: Node) -> np.ndarray:
    lengths = zip(array.shape, node.shape, strict=False)
    if array.ndim != node.ndim or any(isinstance(n, int) and n != have for have, n in lengths):
        raise ShapeError(f"{describe(node)} has shape {current_shape(node)}, not {array.shape}")
    if node.dtype != FLOAT and not np.array_equal(array, array.astype(node.dtype)):
        raise TypeError(f"{describe(node)} holds {node.dtype} values, which these are not")
    return array
