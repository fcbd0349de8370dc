"""One step of each method, before it is judged."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from ppl_core import ops
from ppl_core.graph.node import Node, as_node
from ppl_core.loops.cases import Array, Cases, Lanes, Position
from ppl_core.ode import tableaus
from ppl_core.ode.elimination import Elimination
from ppl_core.ode.equations import TIME, place_of, states, symbol
from ppl_core.ode.powers import has_roots
from ppl_core.ode.tableaus import DORMAND_PRINCE, RODAS, RODAS_GAMMA, Tableau
from ppl_core.ode.tangents import tangents_of
from ppl_core.ops.elementwise import finite_or_zero
from ppl_core.rewrite import expand, simplifier
from ppl_core.rewrite.engine import Rewriter

_IN_TIME = -1
_NEGLIGIBLE = 1e-100
_SHRUNK_STEP = symbol("time", 1)


class System:
    """Rates in a kernel. `arrays` hold every symbol but the time and the states."""

    def __init__(self, cases: Cases, rates: Sequence[Node]) -> None:
        self.cases, self.rates, self.size = cases, rates, len(rates)
        self.has_roots = has_roots(rates)
        self.clock = cases.in_memory(2)
        self.arrays: dict[Hashable, Array] = {place_of(TIME)[0]: self.clock}
        self.held: dict[Node, Lanes] = {}
        """Symbols that are read already, so that what they alone decide leaves the loops."""
        self._expand = Rewriter([*simplifier.TIDYING, *expand.RULES])

    def evaluate(self, outputs: Sequence[Node], t: Lanes, y: Array, into: Array) -> None:
        def leaf(x: Node) -> Lanes:
            name, position = place_of(x)
            return t if x is TIME else self.held.get(x) or arrays[name][position]

        outputs, arrays = self._expand(outputs), self.arrays | {("state",): y}
        if self.cases.unrolls:
            for i, value in enumerate(self.cases.evaluate(outputs, leaf)):
                into[i] = value
        else:
            self.clock[0] = t
            self.cases.invoke(outputs, place_of, arrays, into)

    @functools.cached_property
    def jacobian(self) -> list[dict[int, Node]]:
        """Each rate's slopes in the states, by their numbers, and in the time."""
        seeds = {x: {i: as_node(1.0)} for i, x in enumerate([TIME, *states(self.size)], _IN_TIME)}
        rows = tangents_of(self.rates, seeds)
        if not self.has_roots:
            return rows
        return [{j: finite_or_zero(x) for j, x in row.items()} for row in rows]


@dataclass
class Step:
    """A step of `length` from y at t. Its stages' increments are `unit` times `k`."""

    system: System
    tableau: Tableau
    t: Lanes
    length: Lanes
    y: Array
    k: Sequence[Array]
    unit: Lanes
    new: Array

    def combined(self, weights: Sequence[float | Lanes], i: Position) -> Lanes:
        """Weigh the stages for one state."""
        total = self.system.cases.number(0)
        for k, weight in zip(self.k, weights, strict=True):
            if isinstance(weight, Lanes) or weight:
                total = total + k[i] * weight
        return total

    def flush(self) -> None:
        """Let a decay end at 0. Until it does, long steps overshoot, and its roots are NaN."""
        for i in self.system.cases.each(self.system.size):
            self.new[i] = (abs(self.new[i]) < _NEGLIGIBLE).where(0, self.new[i])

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
        cases, size, tableau = system.cases, system.size, DORMAND_PRINCE
        self._earlier, new, *k = (cases.temporary(size) for _ in range(8))
        super().__init__(system, tableau, t, length, y, [slope, *k], length, new)
        for stage in range(1, 7):
            point = new if stage == 6 else self._earlier
            for i in cases.each(size):
                point[i] = y[i] + length * self.combined(tableau.points[stage].tolist(), i)
            if stage == 6 and system.has_roots:
                self.flush()
            system.evaluate(system.rates, t + length * tableau.nodes[stage], point, self.k[stage])

    def probe(self, i: Position) -> tuple[Lanes, Lanes]:
        """The last two stages are at one time: return how their increments and points differ."""
        return self.length * (self.k[6][i] - self.k[5][i]), self.new[i] - self._earlier[i]


class RosenbrockStep(Step):
    """Its loops over the states must be rolled."""

    def __init__(self, system: System, t: Lanes, length: Lanes, y: Array) -> None:
        cases, size = system.cases, system.size
        new, *k = (cases.in_memory(size) for _ in range(7))
        super().__init__(system, RODAS, t, length, y, k, cases.number(1), new)
        self._plan = Elimination([row.keys() - {_IN_TIME} for row in system.jacobian])
        v = self._v = cases.in_memory(self._plan.size + size + 1)
        shrunk, drift = length * RODAS_GAMMA, v.after(self._plan.size)
        self._factor(shrunk)
        self.squared_rate = drift[size]
        for stage in range(6):
            for i in cases.each(size):
                new[i] = y[i] + self.combined(RODAS.points[stage].tolist(), i)
            system.evaluate(system.rates, t + length * RODAS.nodes[stage], new, v)
            lead = length * tableaus.RODAS_TIME_WEIGHTS[stage]
            coupling = (RODAS_GAMMA * tableaus.RODAS_COUPLING[stage]).tolist()
            for i in cases.each(size):
                v[i] = shrunk * (v[i] + lead * drift[i]) + self.combined(coupling, i)
            self._solve(k[stage])
        for i in cases.each(size):
            new[i] = new[i] + k[5][i]
        if system.has_roots:  # No step could follow one that ends where the rates are NaN.
            self.flush()
            system.evaluate(system.rates, t + length, new, v)
            for i in cases.each(size):
                new[i] = new[i] + v[i] * 0

    def _factor(self, shrunk: Lanes) -> None:
        """Leave the factors, and behind them the slopes in time and the squared fastest rate."""
        system, plan, zero = self.system, self._plan, as_node(0.0)
        jacobian = system.jacobian
        v = [zero] * plan.one + [as_node(1.0)]
        for i, j in plan.places:
            v.append((i == j) - (_SHRUNK_STEP * jacobian[i][j] if j in jacobian[i] else zero))
        v = plan.applied(plan.factoring, v) if plan.is_short else v
        outputs = [*v[plan.one :], *[row.get(_IN_TIME, zero) for row in jacobian]]
        system.clock[1] = shrunk
        system.evaluate(
            [*outputs, _squared_rate(jacobian)], self.t, self.y, self._v.after(plan.one)
        )
        if not plan.is_short:
            plan.run(plan.factoring, self._v, system.cases)

    def _solve(self, into: Array) -> None:
        plan, cases, size = self._plan, self.system.cases, self.system.size
        if plan.is_short:
            solution = plan.applied(plan.solving, states(plan.size))[:size]
            cases.invoke(solution, place_of, {("state",): self._v}, into)
            return
        plan.run(plan.solving, self._v, cases)
        for i in cases.each(size):
            into[i] = self._v[i]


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
