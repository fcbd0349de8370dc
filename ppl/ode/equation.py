"""PyMC's class, on `solve`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ppl.ode.solving import solve
from ppl_core import ops, tensor
from ppl_core.derivatives import jacobian
from ppl_core.graph.extents import current_shape
from ppl_core.graph.node import Node, ShapeError
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import substitute
from ppl_core.tensor.convert import TensorLike, as_floats

_RTOL = 1e-8
"""About that of SciPy's `odeint`, which PyMC calls."""


class DifferentialEquation:
    """dy/dt = func(y, t, theta), for `n_states` states and `n_theta` parameters."""

    def __init__(
        self,
        func: Callable[..., Any],
        times: TensorLike,
        *,
        n_states: int,
        n_theta: int,
        t0: TensorLike = 0,
    ) -> None:
        if not callable(func):
            raise ValueError(f"`func` must be a function of `(y, t, theta)`, not {func!r}")
        if min(n_states, n_theta) < 1:
            raise ValueError("`n_states` and `n_theta` must each be at least 1")
        self.func, self.times, self.t0 = func, times, t0
        self.n_states, self.n_theta, self.n_p = n_states, n_theta, n_states + n_theta

    @property
    def n_times(self) -> int | None:
        return current_shape(as_floats(self.times))[-1]

    def _solve(self, y0: Node, theta: Node, gradient: str = "auto") -> Node:
        def rhs(t: Node, y: Node) -> Any:
            return self.func(y, t, theta)

        return solve(rhs, y0, self.times, t0=self.t0, rtol=_RTOL, gradient=gradient)

    def __call__(self, y0: TensorLike, theta: TensorLike, return_sens: bool = False) -> Any:
        """Return the states, shaped (times, states).

        With `return_sens`, also their derivatives in `y0` and then `theta`, on a third axis.
        """
        start, parameters = _vector(y0, self.n_states, "y0"), _vector(theta, self.n_theta, "theta")
        states = self._solve(start, parameters)
        if not return_sens:
            return states
        given = tensor.concatenate([start, parameters])
        # A constant has no gradient. Otherwise the solve must see what it depends on, to be saved.
        both = variable(None, [self.n_p]) if given.is_data else ops.label(given, None)
        slopes = jacobian(
            self._solve(both[: self.n_states], both[self.n_states :], "forward"), both
        )
        return states, substitute([slopes], {both: given})[0]


def _vector(value: TensorLike, length: int, name: str) -> Node:
    x = as_floats(value)
    if current_shape(x) not in ((length,), (None,)):
        raise ShapeError(f"`{name}` must have shape ({length},), not {current_shape(x)}")
    return ops.reshape(x, [length])
