"""Starts at which a link is saturated in nearly every row, so that the data give no gradient.

A rate of 1 in `exp(-rate * t)`, with `t` in the thousands, is on a plateau that looks like the
prior. A chain may never find its edge.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from ppl.distributions.transforms.base import Transform
from ppl.lowering.points import Values
from ppl.lowering.terms import Lowered
from ppl_core import ops
from ppl_core.graph.evaluate import Evaluator
from ppl_core.graph.node import Node
from ppl_core.graph.walk import is_data, toposort, variables_of
from ppl_core.ops.callback import CALLBACK

_LINKS = (ops.exp, ops.expm1, ops.sigmoid, ops.tanh)
_SATURATED, _RESPONSIVE = 10.0, 1.0
_FEWEST_LIVE_ROWS = 0.05
_SHIFTS = [sign * size for size in range(1, 41) for sign in (-1, 1)]
_PRIOR_DROP = 10.0
"""How much less likely, on the log scale, each element may become under its prior."""
_MOST_LINKS = 20


def _movable(lowered: Lowered, held: Collection[str]) -> dict[Node, str]:
    """Find the bounded variables whose start nobody chose. The others start at 0, or near."""
    return {
        lowered.values[entry.name]: entry.name
        for entry in lowered.free
        if entry.name not in held and entry.initval is None
        if isinstance(transform := lowered.transforms[entry.name], Transform)
        if transform.increases(*entry.transform_inputs)
    }


def _share_within(limit: float, array: np.ndarray) -> float:
    sizes = np.abs(array[array != 0])  # a row at time 0 says nothing of a rate
    return float(np.mean(sizes < limit)) if sizes.size else 1.0


def off_plateaus(
    lowered: Lowered, terms: Sequence[str], start: Values, held: Collection[str]
) -> Values:
    """Change the order of magnitude of a variable that saturates a link, if its prior allows."""
    if not (movable := _movable(lowered, held)):
        return start
    leaves = list(lowered.values.values())
    order = toposort([lowered.terms[name] for name in terms], is_data)
    links = [x for x in order if x.op in _LINKS and x.varies and not x.loops]
    arguments = [x.inputs[0] for x in links if x.ndim and x.inputs[0] not in leaves]

    def at(evaluate: Evaluator, values: Values) -> np.ndarray:
        return evaluate(*[values[name] for name in lowered.values])[0]

    for argument in arguments[:_MOST_LINKS]:
        names = [movable[x] for x in variables_of([argument]) if x in movable]
        evaluate = Evaluator([argument], leaves)
        if not names or any(op is CALLBACK or op.name == "loop" for op in evaluate.ops):
            continue
        if _share_within(_SATURATED, at(evaluate, start)) >= _FEWEST_LIVE_ROWS:
            continue
        priors = {name: Evaluator([lowered.terms[name]], leaves) for name in names}
        for name, shift in ((name, shift) for shift in _SHIFTS for name in names):
            moved = start | {name: start[name] + shift}
            is_allowed = (at(priors[name], moved) > at(priors[name], start) - _PRIOR_DROP).all()
            if is_allowed and _share_within(_RESPONSIVE, at(evaluate, moved)) >= 0.5:
                start = moved
                break
    return start
