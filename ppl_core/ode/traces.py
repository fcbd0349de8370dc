"""A user's function, kept as the ops that it applies, so that it can be applied to other shapes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ppl_core.graph.node import Node, Op, apply
from ppl_core.graph.walk import toposort
from ppl_core.ode.scalars import can_take_apart


class Trace(NamedTuple):
    name: str
    """For messages."""
    steps: tuple[tuple[Op, tuple[int, ...], Hashable], ...]
    captured: int
    """How many tensors it takes from outside."""
    result: int

    def __call__(self, leaves: Sequence[Node], captured: Sequence[Node]) -> Node:
        nodes = [*leaves, *captured]
        for op, inputs, attr in self.steps:
            nodes.append(apply(op, tuple([nodes[i] for i in inputs]), attr))
        return nodes[self.result]


def trace_of(name: str, output: Node, leaves: Sequence[Node]) -> tuple[Trace, list[Node]]:
    """Also return what `output` takes that does not depend on the `leaves`."""
    inside, steps = set(leaves), []
    for x in toposort([output], inside.copy().__contains__):
        if x not in inside and not inside.isdisjoint(x.inputs):
            if not can_take_apart(x):
                raise NotImplementedError(
                    f"{name} cannot apply `{x.op.name}` to the time or the state; it can use "
                    "elementwise functions, indexing, sums and matrix products"
                )
            inside.add(x)
            steps.append(x)
    used = dict.fromkeys([*[y for x in steps for y in x.inputs], output])
    captured = [x for x in used if x not in inside]
    number = {x: i for i, x in enumerate([*leaves, *captured, *steps])}
    flat = tuple([(x.op, tuple([number[y] for y in x.inputs]), x.attr) for x in steps])
    return Trace(name, flat, len(captured), number[output]), captured
