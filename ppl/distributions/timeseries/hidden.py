"""Series that are driven by hidden states, which their density integrates out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.distributions.base import Distribution, Size
from ppl.distributions.domains import Domain, component
from ppl.distributions.leaves import distribution_of, random_variable
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.axes import sum_last
from ppl.distributions.timeseries.steps import Series
from ppl_core import ops
from ppl_core.graph.extents import current
from ppl_core.graph.node import FLOAT, Node, Shape, ShapeError, constant
from ppl_core.tensor import as_tensor


def padded(observed: Any) -> Any:
    """Fill a list of series of different lengths up to the longest, with NaN."""
    if not isinstance(observed, list | tuple) or not all(hasattr(x, "__len__") for x in observed):
        return observed
    lengths = {len(x) for x in observed}
    if len(lengths) < 2:
        return observed
    series = [as_tensor(x).eval().astype(float) for x in observed]
    ends = [np.full((max(lengths) - len(x), *x.shape[1:]), np.nan) for x in series]
    return np.stack([np.concatenate(parts) for parts in zip(series, ends, strict=True)])


class HiddenSeries(Series):
    """Its values are independent given a state for each time. A NaN is a value that was not seen.

    A family writes the three methods below. `value` and `seen` are floats whatever its `dtype`.
    One whose states given its values are an expression in `.dist()`s replaces `states_given` and
    `draw` instead of writing `draw_states`.
    """

    marginalizes_missing = True

    by_time: tuple[str, ...] = ()
    """The parameters whose first core axis is time. One of length 1 holds at all times."""
    at_start: tuple[str, ...] = ()
    """The parameters that are for the first time alone."""
    state_dtype: str = FLOAT
    state_shape: Shape = ()
    """Of the state at one time."""
    state_names: tuple[str, ...] | None = None
    """The labels of the one axis of a state."""

    logp_by_time: Callable[..., Node]
    """`(value, **parameters)` to the log density at each time, given the values before it."""
    draw_states: Callable[..., Node]
    """`(noise, size, seen, **parameters)` to a draw of the states given `seen`, perhaps all NaN."""
    draw_values: Callable[..., Node]
    """`(noise, size, states, **parameters)` to a draw of the series given its states."""

    @classmethod
    def define(cls, name: str, *args: Any, **kwargs: Any) -> Any:
        return super().define(name, *args, **kwargs | {"observed": padded(kwargs.get("observed"))})

    def check_times(self) -> None:
        """Raise unless the parameters that change with time have the length of the series."""
        length = current(self.event_shape[0])
        for name in self.by_time:
            x = self.params[name]
            own = current(x.shape[x.ndim - self.core_ndim(name)])
            if own not in (1, length) and None not in (own, length):
                raise ShapeError(
                    f"it has {length} times, but `{name}` has {own}. A parameter for each series "
                    "needs an axis of length 1 for time, as in `x[:, None]`; one that changes with "
                    "time can follow other times only as a `ppl.Data` that is set for them"
                )

    def logp(self, value: Node, **params: Node) -> Node:
        self.check_times()
        return sum_last(self.logp_by_time(value, **params))

    def draw(self, noise: Noise, size: Size, **params: Node) -> Node:
        self.check_times()
        shape: Any = self.event_shape
        states = self.draw_states(noise, size, constant(np.full(shape, np.nan)), **params)
        return self.draw_values(noise, size, states, **params)

    def states_given(self, seen: Node) -> Node:
        """Return a random tensor of the states at all times, given values with the same shape."""
        event = (self.event_shape[0], *self.state_shape)
        given = ops.as_float(seen)
        return self._given("draw_states", given, self.event_ndim, event, self.state_dtype, None)

    def values_given(self, states: Node, name: str | None = None) -> Node:
        """Return a random tensor of the series, given its states."""
        ndim = 1 + len(self.state_shape)
        return self._given("draw_values", states, ndim, self.event_shape, self.dtype, name)

    def _given(
        self, method: str, given: Node, ndim: int, event: Shape, dtype: str, name: str | None
    ) -> Node:
        member = object.__new__(Conditional).replace(
            params={"series": random_variable(self), "given": given},
            parameters={"series": component, "given": Domain("a number", ndim=ndim)},
            batch_shape=self.batch_shape,
            event_shape=event,
            dtype=dtype,
            method=method,
        )
        return random_variable(member, name)


class Conditional(Distribution):
    """The states of a series given its values, or its values given its states. It only draws."""

    method: str

    def draw(self, noise: Noise, size: Size, series: Node, given: Node) -> Node:
        member = distribution_of(series)
        return getattr(member, self.method)(noise, size, given, **member.params)
