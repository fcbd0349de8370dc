"""Factors that see a change point only by comparing it with data, as `switch(tau > t, a, b)` does.

Each row then has two values. In the order of the data, the sum over rows for any change point is
a running sum of one plus a running sum of the other: n + K operations in place of n times K.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from ppl.discrete.dependence import Whole, dependence
from ppl_core import ops
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import Node, constant
from ppl_core.graph.walk import is_data, substitute, toposort, variables_of
from ppl_core.ops.cumulative import cumulative_sum
from ppl_core.transforms.vectorize import vectorize


@dataclass(frozen=True, eq=False)
class Threshold:
    point: Node
    """One number, computed from the marginalized unknowns and data."""
    times: np.ndarray
    """What each element of the factor compares it with."""
    before: Node
    after: Node
    """The factor, were the point ahead of every time, or behind every one."""
    ties_are_before: bool

    def totals(self, stacks: Mapping[Node, Node], count: int) -> Node:
        """Return the sum of the factor for each of `count` stacked values of the unknowns."""
        points = evaluate(vectorize([self.point], stacks, count))[0].reshape(count)
        if np.isnan(points).any():
            raise NotImplementedError("a change point is not a number")
        order = np.argsort(self.times, kind="stable")
        side = "right" if self.ties_are_before else "left"
        splits = constant(np.searchsorted(self.times[order], points, side))  # type: ignore[call-overload]
        rows = len(order)
        before, after = (
            ops.gather(ops.reshape(x, (rows,)), [constant(order)])
            for x in (self.before, self.after)
        )
        heads = ops.embed(cumulative_sum(before, 0), 0, 1, rows + 1)
        tails = ops.embed(cumulative_sum(after, 0, reverse=True), 0, 0, rows + 1)
        return ops.gather(heads + tails, [splits])


def _place_of_data(node: Node, leaves: Collection[Node]) -> int | None:
    """For a comparison of an array of data with one number from `leaves`, say which is the data."""
    if node.op in (ops.less, ops.less_equal) and node.static_size > 1 and not node.loops:
        for place, data in enumerate(node.inputs):
            point = node.inputs[1 - place]
            if data.is_data and point.static_size == 1 and point.varies:
                return place if all(x in leaves for x in variables_of([point])) else None
    return None


def threshold_of(factor: Node, leaves: Collection[Node]) -> Threshold | None:
    places = {x: _place_of_data(x, leaves) for x in toposort([factor], is_data)}
    found = [(x, place) for x, place in places.items() if place is not None]
    if len(found) != 1:
        return None
    ((comparison, place),) = found
    holds, fails = (
        substitute([factor], {comparison: ops.broadcast_to(verdict, comparison.shape)})[0]
        for verdict in (True, False)
    )
    if any(x in leaves for x in variables_of([holds])):
        return None
    links = dependence([factor], comparison)[factor]
    if isinstance(links, Whole) or (np.diff(links.indptr) != 1).any():
        return None
    times = evaluate([comparison.inputs[place]])[0].reshape(-1)[links.indices]
    if np.isnan(times).any():
        return None
    point, ties_hold = comparison.inputs[1 - place], comparison.op is ops.less_equal
    if place == 0:
        return Threshold(point, times, holds, fails, ties_hold)
    return Threshold(point, times, fails, holds, not ties_hold)
