"""One system's pieces: the stretches of time between its events and switches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import Node, constant
from ppl_core.ode.switches import MIDDLE
from ppl_core.ode.systems import Systems
from ppl_core.ops.ordering import sorting_order
from ppl_core.transforms.vectorize import vectorize

_MARGIN = 1e-9


def _vector(x: Node) -> Node:
    return ops.insert_axes(x, 0)


class Timeline:
    """The first piece starts at `first`. A time that is wanted there comes before any event."""

    def __init__(self, systems: Systems, first: Node, times: Node, events: Sequence[Node]) -> None:
        """Events at one time happen in the order in which they are given."""
        self._systems, self._first, self._last = systems, first, ops.max(times)
        self._is_first_wanted = ops.min(times) <= first
        self._firsts = np.cumsum([0, *[x.static_size for x in events]]).tolist()
        self.starts, self._causes = _vector(first), constant([-1])
        """What starts each piece: the number of an event, or -1."""
        if events:
            self._cut(ops.concatenate(events), np.arange(self._firsts[-1]))

    @property
    def count(self) -> int:
        return self.starts.static_size

    @property
    def ends(self) -> Node:
        return ops.concatenate(
            [ops.slice_axis(self.starts, 0, 1, self.count - 1), _vector(self._last)]
        )

    @property
    def middles(self) -> Node:
        """A table may end where time does, so a last piece of no length looks back."""
        latest = self._last - _MARGIN * (self._last - self._first)
        return ops.stop_gradient(ops.minimum(0.5 * (self.starts + self.ends), latest))

    def cut_at_switches(self, by_depth: Mapping[int, Sequence[Node]]) -> None:
        for depth in sorted(by_depth):
            times = ops.concatenate(list(dict.fromkeys(by_depth[depth])))
            if depth > 1:
                (times,) = vectorize([times], {MIDDLE: self.middles}, self.count)
                starts, ends = (ops.insert_axes(x, 1) for x in (self.starts, self.ends))
                times = ops.reshape(
                    ops.minimum(ops.maximum(times, starts), ends), [times.static_size]
                )
            self._cut(ops.maximum(times, self._first), np.full(times.static_size, -1))

    def _cut(self, times: Node, causes: np.ndarray) -> None:
        def in_order(old: Node, new: Node) -> Node:
            return ops.gather(ops.concatenate([old, new]), [order])

        times = ops.minimum(times, self._last)
        later = ops.concatenate([ops.slice_axis(self.starts, 0, 1, self.count - 1), times])
        order = ops.concatenate([constant([0]), sorting_order(later) + 1])
        self.starts, self._causes = (
            in_order(self.starts, times),
            in_order(self._causes, constant(causes)),
        )
        matters = self._systems.values(ops.not_equal(self.starts, self.ends) | (self._causes >= 0))
        if matters is not None:
            is_wanted = self._systems.values(self._is_first_wanted)
            is_kept = np.array(matters.any(0))
            is_kept[0] |= is_wanted is None or is_wanted.any()
            kept = constant(np.flatnonzero(is_kept))
            self.starts, self._causes = (ops.gather(x, [kept]) for x in (self.starts, self._causes))

    def starts_with(self, event: int) -> Node:
        """Tell the pieces that one of the `events` starts."""
        return (self._causes >= self._firsts[event]) & (self._causes < self._firsts[event + 1])

    def by_piece(self, event: int, values: Node) -> Node:
        """Give those pieces the values that go with their times."""
        place = ops.where(self.starts_with(event), self._causes - self._firsts[event], 0)
        return ops.gather(values, [place])
