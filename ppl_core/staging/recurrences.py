"""Rolling a recurrence that a Python loop has written out into a loop.

The longest path through the graph repeats with each turn, which gives a first column. Its inputs
are followed, column by column, until each is an earlier turn of another or does not build on
earlier turns. Every turn is compared, and those that differ from the rest stay written out.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.graph.walk import is_data, rebuild, toposort, use_counts
from ppl_core.ops.axes import LABEL
from ppl_core.ops.loop import LOOP
from ppl_core.ops.reduction import SUM
from ppl_core.staging.columns import (
    Column,
    IrregularError,
    Tables,
    form_of,
    in_any_turn,
    inputs_of,
    is_constant,
    roll_stacks,
)
from ppl_core.staging.writes import forward_writes

MIN_NODES = 128
"""Fewer compile in no time as they are written."""
MIN_ROWS = 32
MIN_TURNS = 16
MAX_PERIOD = 256
MAX_LAG = 64
MAX_COLUMNS = 4000
MAX_ROUNDS = 8
_PERIODS_TRIED = 4
_SUMS = (ops.add, ops.subtract)

Heights = Mapping[Node, int]


class _Shorter(Exception):
    """Only so many of the last turns are alike."""

    def __init__(self, turns: int) -> None:
        self.turns = turns


def _require_all(is_alike: Sequence[bool], before: int = 0) -> None:
    if not all(is_alike):
        raise _Shorter(is_alike[::-1].index(False) + before)


class _Body:
    """The columns under one, which must all be alike in every turn."""

    def __init__(self, top: Column, heights: Heights) -> None:
        self._heights, self.turns = heights, len(top)
        self.computed: list[Column] = []
        """Users come before their inputs."""
        self._given: list[Column] = []
        self._lagged: dict[Column, tuple[int, int]] = {}
        """To the number of a computed column, and how many turns this one is behind it."""
        self._initials: dict[tuple[int, int], Node] = {}
        self._recent: dict[Node, tuple[int, int]] = {}

        seen, ties = {top}, itertools.count()
        pending = [(0, next(ties), top)]
        while pending:  # from the top, so that a column is met before its own earlier turns
            column = heapq.heappop(pending)[-1]
            for inputs in self._place(column):
                if inputs not in seen:
                    seen.add(inputs)
                    heapq.heappush(pending, (-heights.get(inputs[-1], 0), next(ties), inputs))

    def _place(self, column: Column) -> list[Column]:
        last = column[-1]
        low, middle, high = [self._heights.get(column[k], 0) for k in (0, self.turns // 2, -1)]
        if not low < middle < high:
            self._given.append(column)
            return []
        if last in self._recent:
            self._add_lagged(column, *self._recent[last])
            return []
        form = form_of(last)
        _require_all([x.op is last.op and not x.is_data and form_of(x) == form for x in column])
        if len(self.computed) == MAX_COLUMNS or last.op.batch is None:
            raise IrregularError
        for lag in range(1, min(MAX_LAG + 1, self.turns)):
            self._recent.setdefault(column[-1 - lag], (len(self.computed), lag))
        self.computed.append(column)
        return inputs_of(column)

    def _add_lagged(self, column: Column, number: int, lag: int) -> None:
        ahead = self.computed[number]
        _require_all([a is b for a, b in zip(column[lag:], ahead, strict=False)], lag)
        for turn in range(lag):
            if self._initials.setdefault((number, lag - turn), column[turn]) is not column[turn]:
                raise _Shorter(self.turns - 1)
        self._lagged[column] = number, lag

    @property
    def pays(self) -> bool:
        return bool(self._initials) and self.turns * (len(self.computed) + 1) >= MIN_NODES

    def run(self) -> dict[Column, Node]:
        """Return the history of each column that later turns use."""
        loop, tables = ops.Loop(), Tables()
        states = {key: loop.carry(k, x) for k, (key, x) in enumerate(self._initials.items())}
        values = {column: states[key] for column, key in self._lagged.items()}
        for column in self._given:
            is_same = is_constant(column)
            values[column] = column[0] if is_same else ops.gather(tables.of(column), [loop.step()])
        for column in reversed(self.computed):
            values[column] = in_any_turn(column[-1], [values[x] for x in inputs_of(column)])
        updates = [states[k, lag - 1] if lag > 1 else values[self.computed[k]] for k, lag in states]
        histories = loop.run(self.turns, list(self._initials.values()), updates)
        pairs = zip(states, histories, strict=True)
        return {self.computed[k]: history for (k, lag), history in pairs if lag == 1}


def _body_under(top: Column, heights: Heights) -> _Body | None:
    for _ in range(2 * MAX_LAG):
        if len(top) < MIN_TURNS:
            break
        try:
            return _Body(top, heights)
        except _Shorter as shorter:
            top = top[len(top) - shorter.turns :]
    return None


def _repeats(path: Sequence[Node]) -> Iterator[tuple[Sequence[Node], int]]:
    """Yield the stretches of a path that repeat, longest first, with periods."""
    numbers: dict[Hashable, int] = {}
    forms = np.array([numbers.setdefault(form_of(x), len(numbers)) for x in path])
    found = []
    for period in range(1, min(MAX_PERIOD, len(path) // MIN_TURNS) + 1):
        breaks = np.r_[-1, np.flatnonzero(forms[period:] != forms[:-period]), len(path) - period]
        longest = np.diff(breaks).argmax()
        start, stop = int(breaks[longest]) + 1, int(breaks[longest + 1]) + period
        if stop - start >= MIN_TURNS * period:
            found.append((4 * period - (stop - start), period, start, stop))
    for _, period, start, stop in sorted(found)[:_PERIODS_TRIED]:
        yield path[start:stop], period


class _Round:
    """Rolls the recurrences that share no node. Those built on them show in the next round."""

    def __init__(self, outputs: Sequence[Node], are_summed: bool) -> None:
        self._uses = use_counts(outputs)
        self._heights: dict[Node, int] = {}
        self._after_loops: set[Node] = set()
        """Sums of these have no rows that the data stage could save."""
        for node in toposort(outputs, is_data):
            if not node.is_data:
                self._heights[node] = 1 + max(map(self._height, node.inputs), default=0)
                if node.op is LOOP or not self._after_loops.isdisjoint(node.inputs):
                    self._after_loops.add(node)
        self._taken = self._summed(outputs) - self._after_loops if are_summed else set()
        self.histories: list[dict[Column, Node]] = []
        """Of each loop, the highest first."""
        for node in sorted(self._heights, key=self._height, reverse=True):
            if self._heights[node] < MIN_TURNS:
                break
            if len(path := self._path_from(node)) >= MIN_TURNS:
                self._roll(path)

    def _height(self, node: Node) -> int:
        return self._heights.get(node, 0)

    def _summed(self, outputs: Sequence[Node]) -> set[Node]:
        """Find the additions that only gather terms, which later passes do better with."""
        found, pending = set(), list(outputs)
        while pending:
            x = pending.pop()
            is_scaled = x.op is ops.multiply and any(y.is_data for y in x.inputs)
            if (x.op in (*_SUMS, SUM, ops.negative) or is_scaled) and self._uses[x] == 1:
                found.add(x)
                pending += x.inputs
        return found

    def _path_from(self, node: Node) -> list[Node]:
        path = []
        while node in self._heights and node not in self._taken and node.inputs and not node.loops:
            self._taken.add(node)
            path.append(node)
            node = max(node.inputs, key=self._height)
        return path

    def _roll(self, path: Sequence[Node]) -> None:
        for stretch, period in _repeats(path):
            # The highest turn may be what comes after the loop, and only look like it.
            top, stretch = stretch[period], stretch[period:]
            is_sum = all(x.op in _SUMS and self._uses[x] == 1 for x in stretch)
            if is_sum and top.static_size >= MIN_ROWS and top not in self._after_loops:
                return  # a linear predictor, which staging can see through
            try:
                body = _body_under(tuple(stretch[::period][::-1]), self._heights)
                if body is None or not body.pays:
                    continue
                self.histories.append(body.run())
            except (IrregularError, NotImplementedError):  # the latter if an op cannot batch
                continue
            self._taken.update(*body.computed)
            return


def _with_loops(outputs: Sequence[Node], loops: Sequence[Mapping[Column, Node]]) -> list[Node]:
    done: dict[Node, Node] = {}
    for histories in reversed(loops):  # a later loop may start where an earlier one ends
        rebuilt = rebuild(list(histories.values()), stop=is_data, done=done)
        for column, history in zip(histories, rebuilt, strict=True):
            done |= {x: ops.take_at(history, turn) for turn, x in enumerate(column, 1)}
    return rebuild(outputs, stop=is_data, done=done)


def roll_loops(outputs: Sequence[Node], are_summed: bool = False) -> list[Node]:
    """Undo the writing out of Python loops. It comes first, as rewrites make turns differ."""
    if sum(not x.is_data for x in toposort(outputs, is_data)) < MIN_NODES:
        return list(outputs)
    outputs = rebuild(outputs, lambda x, _: x.inputs[0] if x.op is LABEL else x, is_data)
    outputs = forward_writes(outputs)
    for _ in range(MAX_ROUNDS):
        if not (loops := _Round(outputs, are_summed).histories):
            break
        outputs = _with_loops(outputs, loops)
    return roll_stacks(outputs)
