"""Changes to the state at given times."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.ode.tables import at_time, in_order
from ppl_core import ops, tensor
from ppl_core.graph.extents import current
from ppl_core.graph.node import INT, Extent, Node
from ppl_core.tensor.convert import TensorLike, as_floats, as_tensor, current_value


class Jump:
    """At each of `times`, the state becomes `function(t, y, *args)`.

    The last axis of `times` and of each of `args` is of events, and any others are of systems. The
    function gets each argument's entries for one event, with the shape of the systems.
    """

    def __init__(
        self, times: TensorLike, function: Callable[..., Any], args: Sequence[TensorLike] = ()
    ) -> None:
        if not callable(function):
            raise TypeError(f"a jump needs a function of `(t, y)`, not {function!r}")
        given = [tensor.atleast_1d(as_floats(times)), *map(as_tensor, args)]
        self.times, *self.args = ops.broadcast_together(*given)
        self.function = function

    def inflow(self, t: Node, size: Extent) -> Node | None:
        """Return what it adds to the rates, if anything."""
        return None


class Dose(Jump):
    """At each of `times`, add one of `amounts` to the state of the number `state`.

    With a `duration`, the amount flows in at a steady rate instead; one of 0 is given at once.
    All four broadcast, with the doses on the last axis and any systems before it.
    """

    def __init__(
        self,
        times: TensorLike,
        amounts: TensorLike,
        state: TensorLike = 0,
        duration: TensorLike = None,
    ) -> None:
        self._state, self._amounts = as_tensor(state), as_floats(amounts)
        if self._state.dtype != INT:
            raise TypeError(f"`state` is the number of a state, so it cannot be {self._state!r}")
        self._duration = None if duration is None else as_floats(duration)
        for name, x in (("amounts", self._amounts), ("duration", self._duration)):
            known = None if x is None else current_value(x)
            if known is not None and not np.isfinite(known).all():
                raise ValueError(f"the `{name}` of a dose must be finite; write 0 for none")
            if known is not None and name == "duration" and (known < 0).any():
                raise ValueError("the `duration` of a dose cannot be negative")
        at_once = self._amounts
        if self._duration is not None:
            at_once = ops.where(self._duration > 0, 0.0, at_once)
        super().__init__(times, self._add, [at_once, *[self._state] * bool(self._state.ndim)])

    def _is_target(self, state: Node, size: Extent) -> Node:
        known, count = current_value(self._state), current(size)
        if known is not None and count and ((known < -count) | (known >= count)).any():
            raise IndexError(f"a dose goes to a state that is not among the {count} of `y0`")
        return ops.equal(state[..., None] % size, ops.arange(size))

    def _add(self, _: Node, y: Node, amount: Node, state: Node | None = None) -> Node:
        is_target = self._is_target(self._state if state is None else state, y.shape[-1])
        return ops.where(is_target, y + amount[..., None], y)

    def inflow(self, t: Node, size: Extent) -> Node | None:
        if self._duration is None:
            return None
        is_slow = self._duration > 0
        rates = ops.where(is_slow, self._amounts / ops.where(is_slow, self._duration, 1.0), 0.0)
        starts, ends, rates = (
            ops.insert_axes(x, x.ndim - 1)
            for x in ops.broadcast_together(self.times, self.times + self._duration, rates)
        )
        is_target = self._is_target(self._state, size)
        if self._state.ndim:
            rates = ops.where(ops.matrix_transpose(is_target), rates, 0.0)
        edges, changes = in_order(
            tensor.concatenate([starts, ends], -1), tensor.concatenate([rates, -rates], -1)
        )
        before = ops.zeros((*changes.shape[:-1], 1))
        flow = at_time(t, edges, tensor.concatenate([before, tensor.cumsum(changes, -1)], -1))
        return flow if self._state.ndim else ops.where(is_target, flow, 0.0)
