"""Forward-mode derivatives of scalar expressions, in many directions and without their zeros."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TypeVar

from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, as_node
from ppl_core.graph.walk import toposort
from ppl_core.ode.powers import ROOTS
from ppl_core.ops.elementwise import finite_or_zero
from ppl_core.rewrite import simplifier
from ppl_core.rewrite.engine import Rewriter

Direction = TypeVar("Direction", bound=Hashable)

_SMOOTH = (ops.add, ops.subtract, ops.negative, ops.multiply, ops.divide, ops.exp, ops.sin, ops.cos)
"""Their slopes are finite wherever their values are."""


def _pushed(node: Node, place: int, tangents: Sequence[Node]) -> Iterator[Node | None]:
    """An elementwise op's Jacobian is diagonal, so its reverse rule is also its forward one."""
    op = node.op
    if op.gradient:
        return (op.gradient(node, tangent)[place] for tangent in tangents)
    assert isinstance(op, ops.Elementwise)
    slope = op.derivatives(node)[place]
    if op in ROOTS:
        slope = finite_or_zero(as_node(slope))  # type: ignore[arg-type]
    scale = ops.multiply if op in _SMOOTH else ops.mul0
    return (None if slope is None else scale(tangent, as_node(slope)) for tangent in tangents)


def tangents_of(
    outputs: Sequence[Node], seeds: Mapping[Node, Mapping[Direction, Node]]
) -> list[dict[Direction, Node]]:
    """Push the tangents of some leaves forward. A direction that is left out has a tangent of 0."""
    known = {leaf: dict(tangents) for leaf, tangents in seeds.items()}
    for node in toposort(outputs):
        if node in known:
            continue
        total = known[node] = {}
        for place, x in enumerate(node.inputs if node.dtype == FLOAT else ()):
            pushed = _pushed(node, place, list(known[x].values())) if known[x] else ()
            for direction, part in zip(known[x], pushed, strict=True):
                if part is not None:
                    total[direction] = total[direction] + part if direction in total else part
    tidy = Rewriter(simplifier.TIDYING)
    return [dict(zip(known[x], tidy(list(known[x].values())), strict=True)) for x in outputs]
