"""The adjoint equations, which run backwards along a recorded solution."""

from __future__ import annotations

import functools
from typing import NamedTuple

from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.graph.walk import substitute
from ppl_core.ode.equations import TIME, Directions, Equations, states, symbol
from ppl_core.ode.powers import with_finite_roots
from ppl_core.rewrite import simplifier
from ppl_core.rewrite.engine import Rewriter
from ppl_core.transforms.gradient import backpropagate

COEFFICIENTS = 5
"""Of each state's polynomial in a step."""
POSITION = symbol("position", 0)
"""The time within the piece from which `TIME` counts backwards."""


class Adjoint(NamedTuple):
    """Its states are the cotangents of the solution's states, and then those of its parameters.

    "Segment" symbols hold the step's start, the inverse of its length, and its polynomials.
    """

    rates: list[Node]
    leave: list[Node]
    """The cotangent of each direction, at a piece's start. There the segment is the state."""


@functools.lru_cache(maxsize=8)
def equations_of(equations: Equations, directions: Directions, origin: Node) -> Adjoint:
    """`directions` begin with the states. The piece starts at the time `origin`."""
    y, tidy = states(equations.size), Rewriter(simplifier.TIDYING)
    carried = [x for x in directions if x is not TIME]
    adjoints = [symbol("adjoint", i) for i in range(len(y))]
    as_states = dict(zip(adjoints, y, strict=True))

    share = (POSITION - symbol("segment", 0) - TIME) * symbol("segment", 1)
    path = {TIME: origin + POSITION - TIME}
    for i, x in enumerate(y):
        terms = [symbol("segment", 2 + i * COEFFICIENTS + k) for k in range(COEFFICIENTS)]
        path[x] = functools.reduce(lambda total, term: total * share + term, terms[::-1])
    rates = backpropagate(list(zip(equations.rates, adjoints, strict=True)), carried)
    rates = with_finite_roots(rates)

    pulled = backpropagate(list(zip(equations.enter, adjoints, strict=True)), directions)
    at_start = substitute(equations.rates, dict(zip(y, equations.enter, strict=True)))
    earlier = dict(zip(carried[len(y) :], states(len(carried) - len(y), len(y)), strict=True))
    earlier[TIME] = -functools.reduce(ops.add, map(ops.multiply, adjoints, at_start))
    leave = [g + earlier.get(x, 0.0) for x, g in zip(directions, pulled, strict=True)]
    arrival = {x: symbol("segment", i) for i, x in enumerate(y)}
    return Adjoint(
        tidy(substitute(rates, path | as_states)), tidy(substitute(leave, arrival | as_states))
    )
