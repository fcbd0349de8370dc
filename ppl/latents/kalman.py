"""A Kalman filter as a graph, and exact draws of the states that it integrates out.

A covariance is kept as U D U', with U unit upper triangular, and updated by Bierman's and
Thornton's methods. No variance is then a difference, so none loses its digits or its sign beside a
tiny noise or a vague start. Each number of the state is a node, which holds all clusters at once.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ppl.distributions.continuous.normal import normal_logp
from ppl.latents.noise import Noise
from ppl_core import ops
from ppl_core.graph.node import Node, scalar_of

ZERO, ONE = ops.as_float(0.0), ops.as_float(1.0)
At = Callable[[Node], Node]
"""From a table, which has time as its first axis, to the part of it that is meant."""


class Channel(NamedTuple):
    """Tables that make x[t] normal around drift[t] + slopes[0][t] * x[t - 1] + ..."""

    drift: Node
    scale: Node
    slopes: Sequence[Node]


class Reading(NamedTuple):
    """Tables that make a value normal around the sum of a slope times each channel."""

    value: Node
    scale: Node
    slopes: Sequence[Node]


def _dot(a: Iterable[Node], b: Iterable[Node]) -> Node:
    """Leave out what is known to be 0, which the compiler may not: 0 times a NaN is NaN."""
    pairs = zip(a, b, strict=True)
    products = [x * y for x, y in pairs if scalar_of(x) != 0 and scalar_of(y) != 0]
    return functools.reduce(ops.add, products) if products else ZERO


def _times(a: Node, b: Node) -> Node:
    return _dot([a], [b])


class State(NamedTuple):
    """mean + U e, for independent normal shocks e. So each number is given those after it."""

    mean: Sequence[Node]
    variances: Sequence[Node]
    factor: Sequence[Sequence[Node]]

    @classmethod
    def independent(cls, mean: Sequence[Node], variances: Sequence[Node]) -> State:
        size = range(len(mean))
        return cls(mean, variances, [[ONE if i == j else ZERO for j in size] for i in size])

    @property
    def numbers(self) -> list[Node]:
        above = [x for i, row in enumerate(self.factor) for x in row[i + 1 :]]
        return [*self.mean, *self.variances, *above]

    def with_numbers(self, numbers: Iterable[Node]) -> State:
        size, rest = len(self.mean), iter(numbers)
        mean, variances = [list(itertools.islice(rest, size)) for _ in range(2)]
        factor = [
            [*row[: i + 1], *itertools.islice(rest, size - i - 1)]
            for i, row in enumerate(self.factor)
        ]
        return State(mean, variances, factor)

    def given(self, value: Node, slopes: Sequence[Node], scale: Node) -> tuple[State, Node]:
        """Condition on a normal value around slopes . state, and give its log density too."""
        variances, factor = list(self.variances), [list(row) for row in self.factor]
        total, gain = scale * scale, [ZERO] * len(variances)
        for j, column in enumerate(zip(*self.factor, strict=True)):
            if scalar_of(load := _dot(column, slopes)) == 0:
                continue
            shared = variances[j] * load
            before, total = total, total + shared * load
            variances[j] = variances[j] * before / total
            for i in range(j):
                factor[i][j] -= _times(gain[i], load / before)
            gain = [x + _times(u, shared) for x, u in zip(gain, column, strict=True)]
        error, deviation = value - _dot(slopes, self.mean), ops.sqrt(total)
        mean = [
            x if scalar_of(k) == 0 else x + k / total * error
            for x, k in zip(self.mean, gain, strict=True)
        ]
        return State(mean, variances, factor), normal_logp(error / deviation, deviation)

    def moved(self, matrix: Sequence[Sequence[Node]], shocks: State) -> State:
        """Return the distribution of matrix @ [state, shocks], for independent `shocks`."""
        size, weights = len(self.mean), [*self.variances, *shocks.variances]
        columns = list(zip(*self.factor, strict=True))
        rows = [[*[_dot(row[:size], x) for x in columns], *row[size:]] for row in matrix]
        variances, factor = list(self.variances), [list(row) for row in self.factor]
        for j in reversed(range(size)):
            weighted = list(map(_times, rows[j], weights))
            variances[j] = _dot(rows[j], weighted)
            for i in range(j):
                share = factor[i][j] = _times(_dot(rows[i], weighted), 1.0 / variances[j])
                rows[i] = [a - _times(share, b) for a, b in zip(rows[i], rows[j], strict=True)]
        return State([_dot(row, [*self.mean, *shocks.mean]) for row in matrix], variances, factor)

    def given_last(self, known: Sequence[Node]) -> State:
        """Return the distribution of the first numbers, where the others are `known`."""
        count, mean = len(self.mean) - len(known), list(self.mean)
        for j in reversed(range(count, len(mean))):
            shock = known[j - count] - mean[j]
            mean = [x + _times(row[j], shock) for x, row in zip(mean[:j], self.factor)]  # noqa: B905
        return State(mean, self.variances[:count], [row[:count] for row in self.factor[:count]])

    def draw(self, normals: Sequence[Node]) -> list[Node]:
        shocks = [ops.sqrt(x) * z for x, z in zip(self.variances, normals, strict=True)]
        return [x + _dot(row, shocks) for x, row in zip(self.mean, self.factor, strict=True)]


def _whole(table: Node) -> Node:
    return table


def _at(time: int, step: Node | None = None) -> At:
    """Read one time, or inside a loop the one that is `step` after it."""

    def row(table: Node) -> Node:
        if not table.ndim:
            return table
        if table.shape[0] == 1 or step is None:
            return ops.take_at(table, 0 if table.shape[0] == 1 else time)
        return ops.gather(ops.slice_axis(table, 0, time, table.shape[0] - time), [step])

    return row


class Filter:
    """Tables are numbers, or have the axes of `shape`. Without slopes, none of those is time."""

    def __init__(
        self, channels: Sequence[Channel], readings: Sequence[Reading], shape: tuple[int, ...]
    ) -> None:
        self._channels, self._readings, self._shape = channels, readings, shape
        self._has_time = bool(channels[0].slopes)
        orders = [max(len(channel.slopes), 1) for channel in channels]
        self._lags = [(k, order - 1) for k, order in enumerate(orders)]
        """The channel and lag of each number of the state. The oldest come first, since they are
        all that the next state leaves open."""
        self._lags += [(k, lag) for k, order in enumerate(orders) for lag in range(order - 1)]
        predicted = self._predictions() if self._has_time else self._first(_whole)
        self._filtered, self.log_densities = self._read(predicted, _whole)

    def _shocks(self, at: At) -> State:
        variances = [at(x.scale * x.scale) for x in self._channels]
        return State.independent([at(x.drift) for x in self._channels], variances)

    def _first(self, at: At) -> State:
        """Values before time 0 are stand-ins, on which nothing depends."""
        shocks = self._shocks(at)
        return State.independent(
            [ZERO if lag else shocks.mean[k] for k, lag in self._lags],
            [ONE if lag else shocks.variances[k] for k, lag in self._lags],
        )

    def _read(self, state: State, at: At) -> tuple[State, list[Node]]:
        log_densities = []
        for value, scale, slopes in self._readings:
            loads = [ZERO if lag else at(slopes[k]) for k, lag in self._lags]
            state, log_density = state.given(at(value), loads, at(scale))
            log_densities.append(log_density)
        return state, log_densities

    def _slopes(self, channel: int, at: At) -> list[Node]:
        """Of a channel's next value, on the state."""
        slopes = self._channels[channel].slopes
        return [at(slopes[lag]) if k == channel else ZERO for k, lag in self._lags]

    def _transition(self, at: At) -> list[list[Node]]:
        channels = range(len(self._channels))
        return [
            [ONE if x == (k, lag - 1) else ZERO for x in self._lags] + [ZERO] * len(channels)
            if lag
            else self._slopes(k, at) + [ONE if x == k else ZERO for x in channels]
            for k, lag in self._lags
        ]

    def _each_cluster(self, numbers: Iterable[Node]) -> list[Node]:
        return [ops.broadcast_to(x, self._shape[1:]) for x in numbers]

    def _predictions(self) -> State:
        """Return the state at each time, given the readings before it."""
        loop, first = ops.Loop(), self._first(_at(0))
        initials = self._each_cluster(first.numbers)
        state = first.with_numbers(loop.carry(k, x) for k, x in enumerate(initials))
        now, then = _at(0, loop.step()), _at(1, loop.step())
        state = self._read(state, now)[0].moved(self._transition(then), self._shocks(then))
        updates = self._each_cluster(state.numbers)
        return first.with_numbers(loop.run(self._shape[0] - 1, initials, updates))

    def draw(self, noise: Noise) -> list[Node]:
        """Draw each channel given all readings: the last state first, and then back in time."""
        filtered, lags, count = self._filtered, self._lags, len(self._channels)
        if not self._has_time:
            return filtered.draw(list(noise.normal((count, *self._shape))))

        def state_at(at: At) -> State:
            return filtered.with_numbers(map(at, filtered.numbers))

        steps, cluster = self._shape[0] - 1, self._shape[1:]
        last = state_at(_at(steps)).draw(list(noise.normal((len(lags), *cluster))))
        loop = ops.Loop(reverse=True)
        after = {x: loop.carry(k, last[k]) for k, x in enumerate(lags)}
        now, then = _at(0, loop.step()), _at(1, loop.step())
        known = [after[k, lag + 1] for k, lag in lags[count:]]
        state = state_at(now).given_last(known)
        for k, channel in enumerate(self._channels):
            slopes = self._slopes(k, then)
            rest = after[k, 0] - then(channel.drift) - _dot(slopes[count:], known)
            state, _ = state.given(rest, slopes[:count], then(channel.scale))
        oldest = state.draw([now(x) for x in noise.normal((count, steps, *cluster))])
        paths = loop.run(steps, last, self._each_cluster([*oldest, *known]))
        return [paths[lags.index((k, 0))] for k in range(count)]
