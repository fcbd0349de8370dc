"""Looking at data while compiling, and NumPy functions of data as nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import CONSTANT, Node, Op
from ppl_core.graph.walk import toposort

_LARGEST_KEPT = 2**22


class Peek:
    """Evaluates nodes that are data. A choice based on one holds for this data alone."""

    def __init__(self) -> None:
        self._values: dict[Node, np.ndarray] = {}

    def __call__(self, node: Node) -> np.ndarray:
        if node.op is CONSTANT:
            return node.attr.array
        known = self._values
        needed = toposort([node], known.__contains__)
        given = {x: known[x] for x in needed if x in known}
        costly = [x for x in needed if x.op is HOST and x not in known]
        value, *others = evaluate([node, *costly], given)
        known.update(zip(costly, others, strict=True))
        if value.size <= _LARGEST_KEPT:
            known[node] = value
        return value


class HostCall(NamedTuple):
    function: Callable[..., np.ndarray]
    shape: tuple[int, ...]
    dtype: str


HOST = Op(
    "host",
    lambda call, *_: (call.shape, call.dtype),
    lambda call, *values: call.function(*values),
)


def on_host(
    function: Callable[..., np.ndarray], operands: Sequence[Node], shape: Sequence[int], dtype: str
) -> Node:
    """Apply a NumPy function to data. It is a step of the data stage, so it runs at each bind."""
    return HOST(*operands, attr=HostCall(function, tuple(shape), dtype))
