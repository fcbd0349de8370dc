"""Running sums along an axis."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ppl_core.graph.node import BOOL, FLOAT, INT, Node
from ppl_core.ops.call import Call, CallSite
from ppl_core.ops.elementwise import cast


class Running(NamedTuple):
    axis: int
    reverse: bool


def _cumulative_sum(attr: Running, x: np.ndarray) -> np.ndarray:
    if attr.reverse:
        return np.flip(np.cumsum(np.flip(x, attr.axis), attr.axis), attr.axis)
    return np.cumsum(x, attr.axis)


def _site(node: Node) -> CallSite:
    shape, (axis, reverse) = node.static_shape, node.attr
    inner = math.prod(shape[axis + 1 :])
    return CallSite(
        "ppl_cumsum" if node.dtype == FLOAT else "ppl_icumsum",
        "ppl_sequences.h",
        literals=(int(reverse), int(inner == 1)),
        sizes=(math.prod(shape[:axis]), shape[axis], inner),
        cost=2 * node.static_size,
    )


CUMSUM: Call = Call(
    "cumsum",
    lambda _, x: (x.shape, x.dtype),
    _cumulative_sum,
    lambda node, g: [cumulative_sum(g, node.attr.axis, not node.attr.reverse)],
    lambda node, xs, _: cumulative_sum(xs[0], node.attr.axis + 1, node.attr.reverse),
    site=_site,
    case_ndim=0,
    linear=True,
)


def cumulative_sum(x: Node, axis: int, reverse: bool = False) -> Node:
    """Sum up to each position, or in `reverse` from each position on."""
    x = cast(x, INT) if x.dtype == BOOL else x
    return x if x.shape[axis] == 1 else CUMSUM(x, attr=Running(axis, reverse))
