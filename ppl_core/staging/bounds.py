"""Proving validity checks from the form of an expression, rounding aside."""

from __future__ import annotations

from ppl_core import ops
from ppl_core.graph.node import Node, scalar_of
from ppl_core.ops.axes import REARRANGE
from ppl_core.ops.reduction import SUM
from ppl_core.ops.shape import CONCATENATE
from ppl_core.rewrite.stable import complement
from ppl_core.staging.peek import Peek

_SEARCH_DEPTH = 8


def always_holds(condition: Node, peek: Peek) -> bool:
    """Where an exponential underflows to 0, the density takes its limit or is not finite."""
    while condition.op.picks:
        condition = condition.inputs[0]
    if condition.is_data:
        return peek.all(condition)
    if condition.op not in (ops.less, ops.less_equal):
        return False
    low, high = condition.inputs
    if scalar_of(low) == 0:
        return _is_positive(high, condition.op is ops.less, peek, _SEARCH_DEPTH)
    if scalar_of(high) != 1:
        return False
    rest = complement(low)
    return _is_share(low) or (rest is not None and _is_positive(rest, True, peek, _SEARCH_DEPTH))


def _is_share(x: Node) -> bool:
    """Whether x is an exponential over a sum of the same, as in a softmax."""
    if (
        x.op is ops.multiply
        and x.inputs[1].op is ops.divide
        and scalar_of(x.inputs[1].inputs[0]) == 1
    ):
        part, total = x.inputs[0], x.inputs[1].inputs[1]
    elif x.op is ops.divide:
        part, total = x.inputs
    else:
        return False
    reduced = total.inputs[0] if total.op is REARRANGE else total
    if part.op is not ops.exp or reduced.op is not SUM or reduced.inputs[0] is not part:
        return False
    return not reduced.shape or total is ops.restore_axes(reduced, reduced.attr)


def _is_positive(x: Node, strictly: bool, peek: Peek, depth: int) -> bool:
    def holds(y: Node, strictly: bool = strictly) -> bool:
        return _is_positive(y, strictly, peek, depth - 1)

    if x.is_data:
        return peek.all((ops.less if strictly else ops.less_equal)(0, x))
    if x.op in (ops.exp, ops.sigmoid, ops.softplus) or x.op.name == "erfc":
        return True
    if not depth:
        return False
    if x.op.picks or x.op in (SUM, ops.sqrt):
        return holds(x.inputs[0])
    if x.op is ops.multiply and x.inputs[0] is x.inputs[1] and not strictly:
        return True
    if x.op in (ops.multiply, CONCATENATE):
        return all(map(holds, x.inputs))
    if x.op is ops.divide:
        return holds(x.inputs[0]) and holds(x.inputs[1], True)
    if x.op is ops.add:
        return all(holds(y, False) for y in x.inputs) and any(map(holds, x.inputs))
    return False
