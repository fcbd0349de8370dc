"""A density in which each mixture is one of its components, chosen by a uniform number.

Outside its own basin a narrow component adds nothing that a gradient could follow. Alone, it leads
to its mode from anywhere.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl_core import ops, rewrite
from ppl_core.graph.node import Node, constant
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import is_data, rebuild, toposort
from ppl_core.ops.reduction import SUM

_MOST_CHOICES = 16
"""With more, as for the rows of a table, no choice by chance is near a mode."""


def _is_mixture(x: Node) -> bool:
    if x.is_data or x.loops:
        return False
    if x.op is not ops.log or (total := x.inputs[0]).op is not SUM:
        return x.op is ops.logaddexp
    return len(total.attr) == 1 and total.inputs[0].op is ops.exp


def one_branch(terms: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """Return the terms and their noise, if they have a mixture."""
    terms = rewrite.simplify(list(terms))
    mixtures = filter(_is_mixture, toposort(terms, is_data))
    noises = {x: variable(None, x.shape) for x in mixtures if 0 < x.static_size <= _MOST_CHOICES}
    if sum(x.static_size for x in noises) > _MOST_CHOICES:
        return terms, []

    def chosen(new: Node, old: Node) -> Node:
        if (noise := noises.get(old)) is None or not _is_mixture(new):
            return new
        if new.op is ops.logaddexp:
            return ops.where(noise < 0.5, *new.inputs)
        (axis,), logs = new.inputs[0].attr, new.inputs[0].inputs[0].inputs[0]
        count = logs.static_shape[axis]
        numbers = np.arange(count).reshape(-1, *[1] * (logs.ndim - 1 - axis))
        is_chosen = ops.equal(ops.floor(ops.insert_axes(noise, axis) * count), constant(numbers))
        return ops.sum(ops.where(is_chosen, logs, 0.0), [axis])

    return rebuild(terms, chosen, is_data), list(noises.values())
