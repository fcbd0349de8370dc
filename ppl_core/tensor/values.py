"""The value of a tensor, on request."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.extents import current_shape
from ppl_core.graph.node import FLOAT, Node, ShapeError
from ppl_core.graph.walk import describe, toposort
from ppl_core.tensor.convert import to_array


def value_of(x: Node, given: Mapping[Node | str, Any] | None = None) -> np.ndarray:
    """Compute x in NumPy from the current data, and from values `given` for tensors or names."""
    arrays = {}
    for key, value in (given or {}).items():
        node = _named(key, x) if isinstance(key, str) else key
        arrays[node] = _fitted(to_array(value, node.name), node)
    return np.array(evaluate([x], arrays)[0])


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
