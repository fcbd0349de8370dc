"""Roots and powers of a state at 0, as in Hill's function before the first dose.

Their slope there may be infinite, and just below 0 they are not numbers. The solution is no worse
for that, so its derivatives must not make a solve fail.
"""

from __future__ import annotations

from collections.abc import Sequence

from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.graph.walk import rebuild, toposort, variables_of
from ppl_core.ops.elementwise import finite_or_zero

ROOTS = (ops.power, ops.sqrt)


def has_roots(rates: Sequence[Node]) -> bool:
    bases = [x.inputs[0] for x in toposort(rates) if x.op in ROOTS]
    return any(x.attr.kind in ("state", "segment") for x in variables_of(bases))


def with_finite_roots(outputs: Sequence[Node]) -> list[Node]:
    """An interpolant may dip below 0 where the solution does not."""

    def visit(x: Node, old: Node) -> Node:
        is_slope = old.op is ops.divide and old.inputs[1].op is ops.sqrt
        return finite_or_zero(x) if old.op in ROOTS or is_slope else x

    return rebuild(outputs, visit)
