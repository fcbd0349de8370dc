"""The NumPy evaluator: the reference for kernels, and what folds constants."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ppl_core.graph.node import CONSTANT, VARIABLE, Node
from ppl_core.graph.walk import toposort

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
        values: Values = {}
        for node, array in zip(self._inputs, arrays, strict=True):
            value = values[node] = np.asarray(array, node.dtype)
            values.update({n: np.int64(value.shape[axis]) for axis, n in _symbols_of(node).items()})
        with np.errstate(all="ignore"):
            for node, spent in self._steps:
                values[node] = _compute(node, values, frozenset())
                for x in spent:
                    values.pop(x, None)
        return [values[node] for node in self._outputs]


def _symbols_of(node: Node) -> dict[int, Node]:
    """Find the axes whose symbol takes its value from the array given for `node`."""
    return {
        axis: n
        for axis, n in enumerate(node.shape)
        if isinstance(n, Node) and n.op is VARIABLE and n.attr.value is None
    }


def evaluate(outputs: Sequence[Node], given: Mapping[Node, Any] | None = None) -> list[np.ndarray]:
    """Compute `outputs` from the `given` nodes' arrays and the current data."""
    given = given or {}
    return Evaluator(outputs, list(given))(*given.values())


def _compute(node: Node, values: Values, inside: frozenset[Hashable]) -> Any:
    if node.op is CONSTANT:
        return node.attr.array
    if node.op.name == "loop":
        return _run_loop(node, values, inside | {node.attr})
    return np.asarray(node.op.numpy(node.attr, *[values[x] for x in node.inputs]), node.dtype)


def _run_loop(node: Node, outer: Values, inside: frozenset[Hashable]) -> list[np.ndarray]:
    from ppl_core.ops.loop import CARRY, STEP, parts_of

    loop = node.attr
    count, initials, updates = parts_of(node)
    body = [
        x
        for x in toposort(updates, lambda x: loop not in x.loops)
        if loop in x.loops and x.loops <= inside
    ]
    steps = int(outer[count])
    histories = [np.empty((steps + 1, *outer[x].shape), x.dtype) for x in initials]
    for history, initial in zip(histories, initials, strict=True):
        history[steps if loop.reverse else 0] = outer[initial]
    values = dict(outer)
    for step in reversed(range(steps)) if loop.reverse else range(steps):
        before, after = (step + 1, step) if loop.reverse else (step, step + 1)
        for x in body:
            if x.op is STEP:
                values[x] = np.asarray(step)
            elif x.op is CARRY:
                values[x] = histories[x.attr.number][before, ...]
            else:
                values[x] = _compute(x, values, inside)
        for history, update in zip(histories, updates, strict=True):
            history[after] = values[update]
    return histories
