"""Looking at data while compiling, and NumPy functions of data as nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ppl_core.graph.evaluate import ask, evaluate
from ppl_core.graph.guards import are_recorded
from ppl_core.graph.node import CONSTANT, Node, Op
from ppl_core.graph.walk import toposort

T = TypeVar("T")
_LARGEST_KEPT = 2**22


class Peek:
    """Evaluates nodes that are data. A choice based on one holds for this data alone.

    One based on `ask` also holds for other data that gives the same answer.
    """

    def __init__(self) -> None:
        self._values: dict[Node, np.ndarray] = {}

    def __call__(self, node: Node) -> np.ndarray:
        if node.op is CONSTANT:
            return node.attr.array
        if are_recorded():  # A value that was kept would hide that it comes from a cell.
            return evaluate([node])[0]
        known = self._values
        needed = toposort([node], known.__contains__)
        given = {x: known[x] for x in needed if x in known}
        costly = [x for x in needed if x.op is HOST and x not in known]
        value, *others = evaluate([node, *costly], given)
        known.update(zip(costly, others, strict=True))
        if value.size <= _LARGEST_KEPT:
            known[node] = value
        return value

    def ask(self, question: Callable[..., T], *nodes: Node) -> T:
        """Return what a function makes of their values, on which alone it may depend."""
        return ask(question, *nodes) if are_recorded() else question(*map(self, nodes))

    def all(self, node: Node) -> bool:
        return self.ask(_all, node)

    def any(self, node: Node) -> bool:
        return self.ask(_any, node)

    def count(self, numbers: Node) -> int:
        """How many things are numbered from 0 up."""
        return self.ask(_count, numbers)


def _all(values: np.ndarray) -> bool:
    return bool(values.all())


def _any(values: np.ndarray) -> bool:
    return bool(values.any())


def _count(numbers: np.ndarray) -> int:
    return int(numbers.max()) + 1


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
