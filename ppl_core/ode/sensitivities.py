"""The forward sensitivity equations. They start anew in each piece."""

from __future__ import annotations

import functools

from ppl_core.graph.node import Node, as_node
from ppl_core.graph.walk import substitute
from ppl_core.ode.equations import TIME, Directions, Equations, parameter, states
from ppl_core.ode.tangents import tangents_of
from ppl_core.rewrite import simplifier
from ppl_core.rewrite.engine import Rewriter


@functools.lru_cache(maxsize=8)
def with_tangents(equations: Equations, directions: Directions, block: int | None) -> Equations:
    """Add states for the tangents in each direction, or in one that a `block` of weights mixes."""
    y, zero = states(equations.size), as_node(0.0)
    seeds: dict[Node, dict[int, Node]] = {
        x: {k: as_node(1.0)} if block is None else {0: parameter(block, k)}
        for k, x in enumerate(directions)
    }
    count = len(directions) if block is None else 1
    carried = [states(len(y), (1 + k) * len(y)) for k in range(count)]
    moving = {x: {k: carried[k][i] for k in range(count)} for i, x in enumerate(y)}
    entered = tangents_of(equations.enter, seeds)
    rates = tangents_of(equations.rates, seeds | moving | {TIME: {}})
    # A piece that starts later has had less time to move.
    at_start = substitute(equations.rates, dict(zip(y, equations.enter, strict=True)))
    for k, delay in seeds.get(TIME, {}).items():
        for tangents, rate in zip(entered, at_start, strict=True):
            tangents[k] = tangents.get(k, zero) - delay * rate

    tidy = Rewriter(simplifier.TIDYING)
    more = [tidy([x.get(k, zero) for k in range(count) for x in xs]) for xs in (entered, rates)]
    return equations._replace(
        enter=(*equations.enter, *more[0]), rates=(*equations.rates, *more[1])
    )
