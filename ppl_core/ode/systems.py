"""Writing a graph for one system, and then giving it the arrays of all."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, constant
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import substitute, variables_of
from ppl_core.staging.peek import Peek
from ppl_core.transforms.vectorize import vectorize

_LITERALS = (0, 1, -1, 0.5, 2)
"""Any other number might be the user's data, and so stays out of the source."""


class Element(NamedTuple):
    source: Node
    positions: np.ndarray
    """In the flat source, by system. The first axis has length 1 if they agree."""

    def taken(self) -> Node:
        size = self.source.static_size
        if np.array_equal(self.positions.reshape(-1), np.arange(size)):
            return ops.reshape(self.source, self.positions.shape)
        return ops.gather(ops.reshape(self.source, [size]), [constant(self.positions)])


class Systems:
    def __init__(self, shape: Sequence[int]) -> None:
        self.shape, self.count, self.peek = tuple(shape), math.prod(shape), Peek()
        self.elements: dict[Node, Element] = {}
        """By the leaves that stand for them."""
        self._leaves: dict[tuple[Node, tuple[int, ...], bytes], Node] = {}

    def element(self, source: Node, positions: np.ndarray) -> Node:
        """Stand in for what each system takes from a tensor. Plain numbers stand for themselves."""
        positions = positions[:1] if (positions == positions[:1]).all() else positions
        if source.is_data and positions.ndim == 1:
            values = self.peek(source).flat[positions]
            is_plain = source.dtype != FLOAT or values[0] in _LITERALS
            if is_plain and (values == values[0]).all():
                return constant(values[0])
        key = (source, positions.shape, positions.tobytes())
        if key not in self._leaves:
            leaf = self._leaves[key] = variable(None, positions.shape[1:], source.dtype)
            self.elements[leaf] = Element(source, positions)
        return self._leaves[key]

    def own(self, tensor: Node, core: Sequence[int] = ()) -> Node:
        """Stand in for each system's part of a tensor that broadcasts to their shape and `core`."""
        positions = np.arange(tensor.static_size).reshape(tensor.static_shape)
        whole = np.broadcast_to(positions, (*self.shape, *core))
        return self.element(tensor, whole.reshape(self.count, *core))

    def spread(self, nodes: Sequence[Node]) -> list[Node]:
        """Give nodes a first axis: of systems, or of length 1 if those cannot differ."""
        taken = {x: self.elements[x].taken() for x in variables_of(nodes)}
        stacks = {x: stack for x, stack in taken.items() if stack.shape[0] > 1}
        shared = {x: ops.drop_axes(row, [0]) for x, row in taken.items() if x not in stacks}
        differ = [not stacks.keys().isdisjoint(variables_of([x])) for x in nodes]
        nodes = substitute(nodes, shared)
        return [
            stack if differs else ops.insert_axes(x, 0)
            for x, stack, differs in zip(
                nodes, vectorize(nodes, stacks, self.count), differ, strict=True
            )
        ]

    def values(self, node: Node) -> np.ndarray | None:
        """Return its values by system, if data decides them."""
        (stack,) = self.spread([node])
        return self.peek(stack) if stack.is_data else None
