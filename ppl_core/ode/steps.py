"""One step of each method, before it is judged."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import Node, as_node
from ppl_core.loops.cases import Array, Cases, Lanes, Position
from ppl_core.ode import tableaus
from ppl_core.ode.elimination import Elimination
from ppl_core.ode.equations import TIME, states
from ppl_core.ode.tableaus import DORMAND_PRINCE, RODAS, RODAS_GAMMA, Tableau
from ppl_core.ode.tangents import tangents_of
from ppl_core.rewrite import expand, simplifier
from ppl_core.rewrite.engine import Rewriter

_IN_TIME = -1


class System:
    """Rates in a kernel. `leaf` gives the value of every symbol but the time and the states."""

    def __init__(self, cases: Cases, rates: Sequence[Node], leaf: Callable[[Node], Lanes]) -> None:
        self.cases, self.rates, self.size, self._leaf = cases, rates, len(rates), leaf
        self._expand = Rewriter([*simplifier.TIDYING, *expand.RULES])

    def evaluate(
        self, outputs: Sequence[Node], t: Lanes, y: Array, into: Array, at: Position = 0
    ) -> None:
        def leaf(x: Node) -> Lanes:
            if x.attr.kind == "state":
                return y[x.attr.place[0]]
            return t if x is TIME else self._leaf(x)

        for i, value in enumerate(self.cases.evaluate(self._expand(outputs), leaf)):
            into[at + i] = value

    @functools.cached_property
    def jacobian(self) -> list[dict[int, Node]]:
        """Each rate's slopes in the states, by their numbers, and in the time."""
        seeds = {x: {i: as_node(1.0)} for i, x in enumerate([TIME, *states(self.size)], _IN_TIME)}
        return tangents_of(self.rates, seeds)


@dataclass
class Step:
    """A step of `length` from y at t. Its stages' increments are `unit` times `k`."""

    system: System
    tableau: Tableau
    t: Lanes
    length: Lanes
    y: Array
    k: Array
    unit: Lanes
    new: Array

    def combined(self, weights: Sequence[float | Lanes], i: Position) -> Lanes:
        """Weigh the stages for one state."""
        size, total = self.system.size, self.system.cases.number(0)
        for j, weight in enumerate(weights):
            if isinstance(weight, Lanes) or weight:
                total = total + self.k[j * size + i] * weight
        return total

    def so_far(self, matrix: np.ndarray, stage: Position, i: Position) -> Lanes:
        """Weigh the stages before one, by its row of a matrix."""
        if isinstance(stage, int):
            return self.combined(matrix[stage].tolist(), i)
        cases = self.system.cases
        weights, total = cases.constants(matrix), cases.variable(0)
        with cases.loop(stage) as j:
            total.set(total.get() + self.k[j * self.system.size + i] * weights[stage, j])
        return total.get()

    def entry(self, vector: np.ndarray, stage: Position) -> float | Lanes:
        if isinstance(stage, int):
            return float(vector[stage])
        return self.system.cases.constants(vector)[stage]

    def error(self, i: Position) -> Lanes:
        return self.unit * self.combined(self.tableau.error.tolist(), i)

    def between(self, share: Lanes) -> Callable[[Position], Lanes]:
        """Give each state at a share of the step."""
        weights = [
            functools.reduce(lambda total, c: (total + c) * share, column[1:], column[0] * share)
            if any(column)
            else 0.0
            for column in self.tableau.dense[::-1].T.tolist()
        ]
        return lambda i: self.y[i] + self.unit * self.combined(weights, i)

    def polynomial(self, i: Position) -> list[Lanes]:
        """Return one state's coefficients in the share of the step, the constant first."""
        return [
            self.y[i],
            *[self.unit * self.combined(row, i) for row in self.tableau.dense.tolist()],
        ]


class ExplicitStep(Step):
    def __init__(self, system: System, t: Lanes, length: Lanes, y: Array, slope: Array) -> None:
        """`slope` is at the start; the last stage is that of the next step."""
        cases, size = system.cases, system.size
        k, new, self._earlier = (cases.temporary(n) for n in (7 * size, size, size))
        super().__init__(system, DORMAND_PRINCE, t, length, y, k, length, new)
        for i in cases.each(size):
            k[i] = slope[i]
        for stage in cases.each(7, 1):
            for i in cases.each(size):
                self._earlier[i] = new[i]
                new[i] = y[i] + length * self.so_far(DORMAND_PRINCE.points, stage, i)
            now = t + length * self.entry(DORMAND_PRINCE.nodes, stage)
            system.evaluate(system.rates, now, new, k, stage * size)

    def last_slope(self, i: Position) -> Lanes:
        return self.k[6 * self.system.size + i]

    def probe(self, i: Position) -> tuple[Lanes, Lanes]:
        """The last two stages are at one time: return how their increments and points differ."""
        earlier_slope = self.k[5 * self.system.size + i]
        return self.length * (self.last_slope(i) - earlier_slope), self.new[i] - self._earlier[i]


class RosenbrockStep(Step):
    """Its stages are a loop even for a small system, which seldom repays the time to compile."""

    def __init__(self, system: System, t: Lanes, length: Lanes, y: Array) -> None:
        cases, size, jacobian = system.cases, system.size, system.jacobian
        k, new = cases.array(6 * size, in_memory=True), cases.array(size)
        super().__init__(system, RODAS, t, length, y, k, cases.number(1), new)
        plan = Elimination([row.keys() - {_IN_TIME} for row in jacobian])
        unrolls = cases.unrolls and plan.is_short
        v = cases.temporary(plan.size) if unrolls else cases.array(plan.size, in_memory=True)
        drift, zero, shrunk = cases.temporary(size + 1), as_node(0.0), length * RODAS_GAMMA
        entries = [jacobian[i].get(j, zero) for i, j in plan.places]
        system.evaluate(entries, t, y, v, plan.one + 1)
        in_time = [row.get(_IN_TIME, zero) for row in jacobian]
        system.evaluate([*in_time, _squared_rate(jacobian)], t, y, drift)
        self.squared_rate = drift[size]
        for place in cases.each(plan.size, plan.one + 1, rolled=not unrolls):
            v[place] = -shrunk * v[place]
        for diagonal in [plan.places[row, row] for row in range(size)]:
            v[diagonal] = v[diagonal] + 1
        v[plan.one] = cases.number(1)
        plan.run(plan.factoring, v, cases, unrolls)

        for stage in cases.each(6, rolled=True):
            for i in cases.each(size):
                new[i] = y[i] + self.so_far(RODAS.points, stage, i)
            system.evaluate(system.rates, t + length * self.entry(RODAS.nodes, stage), new, v)
            lead = length * self.entry(tableaus.RODAS_TIME_WEIGHTS, stage)
            for i in cases.each(size):
                coupled = self.so_far(tableaus.RODAS_COUPLING, stage, i)
                v[i] = shrunk * (v[i] + lead * drift[i]) + coupled * RODAS_GAMMA
            plan.run(plan.solving, v, cases, unrolls)
            for i in cases.each(size):
                k[stage * size + i] = v[i]
        for i in cases.each(size):
            new[i] = new[i] + k[5 * size + i]


def _squared_rate(jacobian: Sequence[dict[int, Node]]) -> Node:
    """Estimate the square of the fastest rate, in a way that the states' units do not change."""
    rows = [
        sum(
            (abs(x * jacobian[j][i]) for j, x in row.items() if j != _IN_TIME and i in jacobian[j]),
            as_node(0.0),
        )
        for i, row in enumerate(jacobian)
    ]
    return functools.reduce(ops.maximum, dict.fromkeys(rows))
