"""Components that can swap labels, and so make copies of a mode which chains seldom visit."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from ppl.sampling.replay import Replay, Stacks

MOST_COMPONENTS = 20
_MOST_TRIALS = 64
_PROBES = 8
_ROUNDING = 1e-10
_STUCK = 0.25
"""A chain that visits all orders has two components either way round half of the time, not so
much more or less."""

Axis = tuple[str, int]
"""A variable, and an axis of its stack."""


def _reordered(stacks: Stacks, axes: Sequence[Axis], orders: np.ndarray) -> dict[str, np.ndarray]:
    moved = dict(stacks)
    for name, axis in axes:
        others = [k for k in range(1, moved[name].ndim) if k != axis]
        moved[name] = np.take_along_axis(moved[name], np.expand_dims(orders, others), axis)
    return moved


def _subsets(axes: Sequence[Axis]) -> Iterator[Sequence[Axis]]:
    every = (itertools.combinations(axes, n) for n in range(len(axes), 0, -1))
    return itertools.islice(itertools.chain.from_iterable(every), _MOST_TRIALS)


class Relabelling:
    """Where the density is the same for any order of K components, one order has 1 / K! of it.

    `points` are the draws in that order, which sorts whatever tells the components apart best.
    """

    def __init__(self, replay: Replay, stacks: Stacks, chains: int) -> None:
        self._replay, self._chains, self._key = replay, chains, np.zeros(0, int)
        self.points = replay.points(stacks)
        reals = {name: x for name, x in stacks.items() if x.dtype.kind == "f"}
        for count in sorted({n for x in reals.values() for n in x.shape[1:]}):
            axes = [
                (k, a) for k, x in reals.items() for a in range(1, x.ndim) if x.shape[a] == count
            ]
            subsets = _subsets(axes) if 1 < count <= MOST_COMPONENTS else ()
            own = next((x for x in subsets if self._is_symmetric(stacks, x, count)), None)
            if own and self._sort(stacks, own):
                break
        self.log_count = math.lgamma(len(self._key) + 1)

    def are_sorted(self, points: np.ndarray) -> np.ndarray:
        return np.asarray((np.diff(points[:, self._key]) >= 0).all(1))

    def _is_symmetric(self, stacks: Stacks, axes: Sequence[Axis], count: int) -> bool:
        """A swap and a rotation generate all orders."""
        replay, every = self._replay, max(len(self.points) // _PROBES, 1)
        some, before = {k: x[::every] for k, x in stacks.items()}, replay.logp(self.points[::every])
        for order in ([1, 0, *range(2, count)], np.roll(range(count), 1)):
            points = replay.points(_reordered(some, axes, np.array([order])))
            after = replay.logp(points) if np.isfinite(points).all() else -np.inf
            if not np.allclose(before, after, _ROUNDING, _ROUNDING):
                return False
        return True

    def _keys(self, stacks: Stacks, axes: Sequence[Axis]) -> Iterator[np.ndarray]:
        """Go through sets of columns of the points with one for each component."""
        for name, axis in axes:
            leaf, span = self._replay.leaves.get(name), self._replay.spans.get(name, slice(0))
            is_alone = sum(other == name for other, _ in axes) == 1
            if is_alone and leaf is not None and leaf.static_shape == stacks[name].shape[1:]:
                columns = np.arange(span.start, span.stop).reshape(leaf.static_shape)
                yield from np.moveaxis(columns, axis - 1, -1).reshape(-1, columns.shape[axis - 1])

    def _sort(self, stacks: Stacks, axes: Sequence[Axis]) -> bool:
        def separation(key: np.ndarray) -> float:
            gaps = np.diff(np.sort(self.points[:, key]))
            return float((gaps.mean(0) / gaps.std(0)).sum())

        key = max(self._keys(stacks, axes), key=separation, default=None)
        if key is None:
            return False
        values = self.points[:, key].reshape(self._chains, -1, len(key))
        shares = (values[..., :1] < values[..., 1:]).mean(1)
        if abs(shares - 0.5).max() < _STUCK:
            return False
        points = self._replay.points(_reordered(stacks, axes, self.points[:, key].argsort(1)))
        if is_sorted := bool((np.diff(points[:, key]) >= 0).all()):
            self.points, self._key = points, key
        return is_sorted
