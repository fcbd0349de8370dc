"""The gradient of a solve.

Each piece is differentiated in its own directions: the state that reaches it, its start and its
parameters. So the cost grows with the number of pieces, and not with its square.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, constant
from ppl_core.graph.walk import substitute, variables_of
from ppl_core.loops.target import CPU
from ppl_core.ode import adjoint
from ppl_core.ode.equations import (
    FIRST_BLOCK,
    TIME,
    Directions,
    Equations,
    Operands,
    cost_of,
    parameter,
    states,
)
from ppl_core.ode.sensitivities import with_tangents
from ppl_core.ode.sweeps import is_small
from ppl_core.ops.ordering import SEARCH

TANGENT_LOOSENESS = 10
"""Tangents may err so much more than states. That bounds their error, and seldom costs a step."""
LARGEST_TAPE = 2**27
"""In floats, of which only those of the steps taken are touched."""
_COST_PER_STATE, _LATENCY, _ADJOINT_STEPS = 7, 60, 3
"""Of a stage, in operations on vectors; and the adjoint's steps for each forward one."""


def stage_cost(rates: Sequence[Node], cases: int) -> float:
    """Of one stage of all the cases, in operations on vectors."""
    per_state = _COST_PER_STATE if is_small(rates) else 3 * _COST_PER_STATE
    return math.ceil(cases / CPU.block) * (_LATENCY + cost_of(rates) + per_state * len(rates))


def _window(x: Node, axis: int, start: int, length: int) -> Node:
    return ops.slice_axis(x, axis, start, length)


def _repeated(x: Node, copies: int) -> Node:
    """Repeat each system, unless all share the array."""
    systems, *rest = x.static_shape
    if systems == 1:
        return x
    spread = ops.broadcast_to(ops.insert_axes(x, 1), (systems, copies, *rest))
    return ops.reshape(spread, (systems * copies, *rest))


class Pullback:
    def __init__(self, solution: Node, cotangent: Node, adjoint_op: ops.Call) -> None:
        self._solution, self._cotangent, self._adjoint_op = solution, cotangent, adjoint_op
        self._equations: Equations = solution.attr
        given = self._given = Operands(solution.inputs)
        self._systems, self._size = given.initial.static_shape
        self._count, self._pieces = given.times.static_shape[1], given.ends.static_shape[1]
        by_row = ops.matrix_transpose(cotangent)
        self._at_times = _window(by_row, 1, 0, self._count)
        self._at_ends = _window(by_row, 1, self._count, self._pieces)
        self._unknown_blocks = {
            k: [parameter(k, column) for column in range(x.static_shape[-1])]
            for k, x in enumerate(given.blocks)
            if x.dtype == FLOAT and not x.is_data
        }

    def cotangents(self) -> list[Node | None]:
        given, size = self._given, self._size
        others = (TIME,) * (not given.starts.is_data)
        others += tuple([x for block in self._unknown_blocks.values() for x in block])
        whole = (*states(size), *others)
        directions = whole if self._pieces > 1 or not given.initial.is_data else others
        pulled: list[Node | None] = [None] * len(self._solution.inputs)
        if not given.times.is_data:
            pulled[3] = self._along(0, given.times, self._pieces_of_times(), self._at_times)
        arriving = self._at_ends
        if directions:
            directions, totals = self._by_piece(directions, whole)
            place = {x: k for k, x in enumerate(directions)}
            if directions is whole:
                by_state = _window(totals, 2, 0, size)
                pulled[0] = ops.take_at(by_state, 0, 1)
                later = _window(by_state, 1, 1, self._pieces - 1)
                arriving += ops.embed(later, 1, 0, self._pieces) if self._pieces > 1 else 0.0
            if TIME in place:
                pulled[1] = ops.sum_to(ops.take_at(totals, place[TIME], 2), given.starts.shape)
            for k, block in self._unknown_blocks.items():
                part = _window(totals, 2, place[block[0]], len(block))
                part = part if given.blocks[k].ndim == 3 else ops.sum(part, [1])
                pulled[FIRST_BLOCK + k] = ops.sum_to(part, given.blocks[k].shape)
        if not given.ends.is_data:
            pulled[2] = self._along(self._count, given.ends, ops.arange(self._pieces), arriving)
        return pulled

    def _by_piece(self, directions: Directions, whole: Directions) -> tuple[Directions, Node]:
        """Return the cotangents by system, piece and direction, in the cheapest way."""
        equations, systems = self._equations, self._systems
        wanted = equations.options.gradient
        one_each = with_tangents(equations, directions, len(self._given.blocks))
        costs = {"apart": stage_cost(one_each.rates, systems * len(directions))}
        if len(directions) <= CPU.block:
            all_in_one = with_tangents(equations, directions, None)
            costs["together"] = stage_cost(all_in_one.rates, systems)
        tape = min(systems, CPU.block) * equations.options.max_steps * equations.size
        if wanted != "forward" and adjoint.COEFFICIENTS * tape <= LARGEST_TAPE:
            backward = stage_cost(adjoint.equations_of(equations, whole, TIME).rates, systems)
            costs["adjoint"] = 2 * stage_cost(equations.rates, systems) + _ADJOINT_STEPS * backward
        best = "adjoint" if wanted == "adjoint" else min(costs, key=costs.__getitem__)
        if best == "adjoint":
            return whole, self._by_adjoint(whole)
        return directions, self._chained(self._sensitivities(directions, best == "apart"))

    def _by_adjoint(self, directions: Directions) -> Node:
        largest = ops.stop_gradient(ops.max(abs(self._cotangent), [1, 2]))
        scale = ops.insert_axes(ops.where(ops.equal(largest, 0.0), 1.0, largest), 1, 2)
        attr = (self._equations, directions)
        return scale * self._adjoint_op(self._cotangent / scale, *self._solution.inputs, attr=attr)

    def _sensitivities(self, directions: Directions, apart: bool) -> Node:
        """Solve for them, by system, row, direction and state. `apart`, each has its own lane."""
        given, systems, size, count = self._given, self._systems, self._size, len(directions)
        equations = with_tangents(self._equations, directions, len(given.blocks) if apart else None)
        more, copies = equations.size - size, count if apart else 1
        initial = _repeated(ops.embed(given.initial, 1, 0, equations.size), copies)
        loosened = [
            ops.concatenate([x, *[TANGENT_LOOSENESS * x] * (more // size)], 1)
            for x in (given.rtol, given.atol)
        ]
        result = self._solution.op(
            ops.broadcast_to(initial, (systems * copies, equations.size)),
            *[_repeated(x, copies) for x in self._solution.inputs[1:5]],
            *loosened,
            *[_repeated(x, copies) for x in given.blocks],
            *([constant(np.tile(np.eye(count), (systems, 1)))] if apart else []),
            attr=equations,
        )
        rows = self._solution.static_shape[2]
        parts = ops.reshape(result, (systems, copies, equations.size // size, size, rows))
        first = ops.take_at(parts, 0, 1)
        tangents = ops.take_at(parts, 1, 2) if apart else _window(first, 1, 1, count)
        return ops.offering(ops.move_axis(tangents, 3, 1), self._solution, ops.take_at(first, 0, 1))

    def _pieces_of_times(self) -> Node:
        ends, times = (
            ops.broadcast_to(x, (self._systems, x.shape[1]))
            for x in (self._given.ends, self._given.times)
        )
        return ops.minimum(SEARCH(ends, times, attr=False), self._pieces - 1)

    def _chained(self, tangents: Node) -> Node:
        """Take the cotangent of the state back through the pieces."""
        systems, pieces, size = self._systems, self._pieces, self._size
        by_time = ops.sum(
            ops.insert_axes(self._at_times, 2) * _window(tangents, 1, 0, self._count), [3]
        )
        ends = ops.move_axis(_window(tangents, 1, self._count, pieces), 1, 0)
        own = ops.sum(ops.insert_axes(ops.move_axis(self._at_ends, 1, 0), 2) * ends, [3])
        if pieces == 1:
            return ops.move_axis(own + ops.sum(by_time, [1]), 0, 1)
        where = [self._pieces_of_times(), ops.insert_axes(ops.arange(systems), 1)]
        own += ops.scatter(by_time, where, [pieces, systems])
        loop, nothing = ops.Loop(reverse=True), ops.zeros(own.shape[1:])
        later = ops.insert_axes(_window(loop.carry(0, nothing), 1, 0, size), 1)
        step = ops.gather(own, [loop.step()]) + ops.sum(
            later * ops.gather(ends, [loop.step()]), [2]
        )
        (history,) = loop.run(pieces, [nothing], [step])
        return ops.move_axis(_window(history, 0, 0, pieces), 0, 1)

    def _along(self, first_row: int, times: Node, pieces: Node, cotangent: Node) -> Node:
        """A row that is taken later has moved on by its rates."""
        y = _window(ops.matrix_transpose(self._solution), 1, first_row, times.static_shape[1])
        values = {TIME: times} | {x: ops.take_at(y, i, 2) for i, x in enumerate(states(self._size))}
        for x in variables_of(self._equations.rates):
            if x not in values:
                number, column = x.attr.place
                block = self._given.blocks[number]
                values[x] = ops.as_float(ops.take_at(block, column, block.ndim - 1))
                system = ops.insert_axes(ops.arange(block.shape[0]), 1)
                values[x] = ops.gather(values[x], [system, pieces][: block.ndim - 1])
        rates = substitute(self._equations.rates, values)
        total = sum((ops.take_at(cotangent, i, 2) * x for i, x in enumerate(rates)), constant(0.0))
        return ops.sum_to(total, times.shape)
