"""The distribution of a `scan` whose step makes random variables."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.distributions import density
from ppl.distributions.base import Size
from ppl.distributions.compound.custom import any_values
from ppl.distributions.compound.maps import derive
from ppl.distributions.domains import Range
from ppl.distributions.forward import ForwardSampler
from ppl.distributions.leaves import Rewriter, distribution_of, is_random, random_leaves
from ppl.distributions.timeseries.steps import Series
from ppl_core import ops, tensor
from ppl_core.graph.node import FLOAT, Node, ShapeError, constant
from ppl_core.graph.variables import VARIABLE, variable
from ppl_core.graph.walk import toposort
from ppl_core.tensor.scan import Body


@dataclass(frozen=True)
class Step:
    """One step, as the user's function built it. Its leaves stand for a member's parameters."""

    drawn: Node
    rows: list[Node]
    carries: list[Node]
    fixed: list[Node]
    updates: list[Node]
    """The next value of each carry, which `drawn` and the leaves decide."""

    def on(self, *values: Node) -> Rewriter:
        """Put in values for the rows, the carries and the fixed leaves."""
        return Rewriter(dict(zip([*self.rows, *self.carries, *self.fixed], values, strict=True)))


class Scanned(Series):
    """The path of one random output of a `scan`. The whole path is one event."""

    step: Step
    takes_any_length = False
    draws_step_by_step = True

    def _split(self, values: Iterable[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """Group the parameters into sequences, initial states and fixed leaves."""
        values, first = list(values), len(self.step.rows)
        second = first + len(self.step.carries)
        return values[:first], values[first:second], values[second:]

    def _follow(self, params: dict[str, Node], path: Node | None) -> Node:
        """Return each step's log density along a path or, without one, a path of typical values."""
        step, given = self.step, random_leaves(params.values())
        tapes, initials, fixed = self._split(params.values())

        def advance(*now: Node) -> list[Node]:
            now = now if path is None else now[1:] + now[:1]
            values = [*now[: len(tapes) + len(initials)], *fixed]
            source = derive(step.on(*values)(step.drawn), given)
            value = density.support_point(source) if path is None else now[-1]
            rewrite = step.on(*values)
            rewrite.replacements[step.drawn] = value
            result = value if path is None else ops.sum(density.logp(source, value))
            return [result, *map(rewrite, step.updates)]

        sequences = tapes if path is None else [path, *tapes]
        states, steps = [None, *initials], self.event_shape[0]
        return tensor.scan(advance, sequences, states, n_steps=steps, return_list=True)[0][0]

    def logp(self, value: Node, **params: Node) -> Node:
        if value.ndim != self.event_ndim:
            raise ShapeError("a random `scan` has the density of one path, not of a batch of them")
        return ops.sum(self._follow(params, value))

    def support_point(self, **params: Node) -> Node:
        return self._follow(params, None)

    def random(
        self, rng: np.random.Generator, size: Size, past: Any = None, **params: Any
    ) -> np.ndarray:
        count = math.prod(size)

        def stacked(array: np.ndarray, name: str) -> np.ndarray:
            core = array.shape[array.ndim - self.core_ndim(name) :]
            return np.broadcast_to(array, size + core).reshape(count, *core)

        def stand_in(stack: np.ndarray, lead: int = 1) -> Node:
            return variable(None, stack.shape[lead:], stack.dtype.name)

        tapes, states, fixed = self._split(stacked(array, name) for name, array in params.items())
        leaves = [stand_in(x, lead=2) for x in tapes] + [stand_in(x) for x in states]
        # What all draws share may be a length, which has to be a constant.
        others = [constant(x[0]) if (x == x[:1]).all() else stand_in(x) for x in fixed]
        rewrite = self.step.on(*leaves, *others)
        outputs = [rewrite(x) for x in (self.step.drawn, *self.step.updates)]
        advance = ForwardSampler(outputs, lambda x: not is_random(x))
        given = {x.attr: stack for x, stack in zip(others, fixed, strict=True) if x.varies}
        shape: Any = self.event_shape
        for evaluator in advance.evaluators:
            if evaluator.repays_compiling(count * shape[0], shape[0]):
                evaluator.compile(count)
        path = np.empty((count, *shape), self.dtype)
        known, value = 0, stand_in(path, lead=2)
        if past is not None:
            start = stacked(past, "past")
            known, rewrite = start.shape[1], self.step.on(*leaves, *others)
            path[:, :known], rewrite.replacements[self.step.drawn] = start, value
            replay = ForwardSampler([value, *map(rewrite, self.step.updates)], lambda _: True)
        for time in range(shape[0]):
            now = [*[tape[:, time] for tape in tapes], *states, path[:, time]]
            given.update(zip([x.attr for x in (*leaves, value)], now, strict=True))
            path[:, time], *states = (replay if time < known else advance)(count, rng, given)
        return path.reshape(size + shape)


def _reached(outputs: Iterable[Node], stop: Collection[Node] = ()) -> list[Node]:
    """List the nodes under `outputs`, those in the parameters of `.dist()` leaves included."""
    found: dict[Node, None] = {}
    pending = list(outputs)
    while pending:
        nodes = toposort(pending, lambda x: x in found or x in stop or x.op is VARIABLE)
        nodes, pending = [x for x in nodes if x not in found], []
        found.update(dict.fromkeys(nodes))
        for x in nodes:
            if is_random(x) and x.name is None and x not in stop:
                pending += [*distribution_of(x).params.values(), *x.inputs]
    return list(found)


def _path_of(drawn: Node, body: Body, outer: Collection[Node]) -> Node | None:
    """Make the path of an output, unless its randomness is bound up with that of another."""
    known = {*outer, *body.tapes, *body.states}

    def noise(outputs: Iterable[Node], *given: Node) -> set[Node]:
        nodes = _reached(outputs, {*known, *given})
        return {x for x in nodes if is_random(x) and x.name is None} - {*known, *given}

    own = noise([drawn])
    if not own or own & noise(body.outputs, drawn):
        return None
    carries: list[Node] = []
    while True:
        updates = [body.states[x][1] for x in carries]
        nodes = _reached([drawn, *updates], known)
        needed = [x for x in nodes if x in body.states]
        if len(needed) == len(carries):
            break
        carries = needed
    if noise(updates, drawn):
        return None
    rows = [x for x in nodes if x in body.tapes]
    fixed = [x for x in nodes if x.op is VARIABLE and x not in own]
    values = [*[body.tapes[x] for x in rows], *[body.states[x][0] for x in carries], *fixed]
    if any(x.loops for x in values) or any(x.loops - {body.loop} for x in (drawn, *updates)):
        raise NotImplementedError("a `scan` inside another cannot make random variables")
    params = {f"inputs[{k}]": x for k, x in enumerate(values)}
    event, is_discrete = (body.steps, *drawn.shape), drawn.dtype != FLOAT
    attributes = {
        "step": Step(drawn, rows, carries, fixed, updates),
        "parameters": {name: any_values(x, x.ndim) for name, x in params.items()},
        "dtype": drawn.dtype,
        "support": Range(ndim=len(event), integer=is_discrete),
    }
    return Scanned.create(params, event_shape=event, attributes=attributes)


def draw_ahead(body: Body, again: Sequence[Node]) -> Body:
    """Turn each random output of a step into a sequence, which leaves an ordinary loop.

    `again` holds the outputs of a second call of the step: what the two share was made outside.
    """
    outer = {x for x in _reached(again) if is_random(x)}
    while True:
        nodes = _reached(body.outputs, {*outer, *body.tapes})
        if not any(is_random(x) and x.name is None and x not in outer for x in nodes):
            return body
        paths = ((x, _path_of(x, body, outer)) for x in body.outputs)
        drawn, path = next(((x, path) for x, path in paths if path is not None), (None, None))
        if drawn is None or path is None:
            raise NotImplementedError(
                "the random outputs of this `scan` step depend on each other: return them as one "
                "tensor, or make the noise outside, with an axis of steps, as one of `sequences`"
            )
        row = ops.gather(path, [body.loop.step()])
        rewrite = Rewriter({drawn: row})
        body = body._replace(
            tapes=body.tapes | {row: path},
            states={x: (initial, rewrite(update)) for x, (initial, update) in body.states.items()},
            outputs=[rewrite(x) for x in body.outputs],
        )
