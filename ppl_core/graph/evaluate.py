"""The NumPy evaluator: the reference for kernels, and what folds constants."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ppl_core.graph.guards import are_recorded, guarded
from ppl_core.graph.node import Node
from ppl_core.graph.walk import toposort

T = TypeVar("T")
Values = dict[Node, Any]


class Evaluator:
    """Evaluates the same outputs many times, dropping each array after its last use."""

    def __init__(self, outputs: Sequence[Node], inputs: Sequence[Node] = ()) -> None:
        self._outputs = list(outputs)
        self._inputs = list(inputs)
        given = {*inputs, *[n for x in inputs for n in _symbols_of(x).values()]}
        order = toposort(outputs, given.__contains__)
        self.ops = {node.op for node in order}
        last_user = {x: node for node in order for x in node.inputs}
        kept = {*outputs, *[x for node in order if node.loops for x in node.inputs]}
        self._steps = [
            (node, {x for x in node.inputs if last_user[x] is node and x not in kept})
            for node in order
            if not node.loops and node not in given
        ]

    def __call__(self, *arrays: Any) -> list[np.ndarray]:
        if not are_recorded():
            return self._run(*arrays)
        copies = [np.array(x) for x in arrays]
        return list(guarded(lambda: self._run(*copies), None if arrays else tuple(self._outputs)))

    def _run(self, *arrays: Any) -> list[np.ndarray]:
        values: Values = {}
        for node, array in zip(self._inputs, arrays, strict=True):
            value = values[node] = np.asarray(array, node.dtype)
            values.update({n: np.int64(value.shape[axis]) for axis, n in _symbols_of(node).items()})
        with np.errstate(all="ignore"):
            for node, spent in self._steps:
                values[node] = node.op.compute(node, values, frozenset())
                for x in spent:
                    values.pop(x, None)
        return [values[node] for node in self._outputs]


def _symbols_of(node: Node) -> dict[int, Node]:
    """Find the axes whose symbol takes its value from the array given for `node`."""
    return {
        axis: n
        for axis, n in enumerate(node.shape)
        if isinstance(n, Node) and n.op.is_variable and n.attr.value is None
    }


def evaluate(outputs: Sequence[Node], given: Mapping[Node, Any] | None = None) -> list[np.ndarray]:
    """Compute `outputs` from the `given` nodes' arrays and the current data."""
    given = given or {}
    return Evaluator(outputs, list(given))(*given.values())


def ask(question: Callable[..., T], *nodes: Node) -> T:
    """Return what a function makes of some nodes' values, on which alone it may depend.

    Unlike the values themselves, the answer may be the same for other data: see `guards`.
    """
    values = Evaluator(nodes)
    return guarded(lambda: question(*values()), (question, *nodes))
