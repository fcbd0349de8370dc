"""`ppl.ode.solve`: checking its arguments, and tracing the user's functions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.ode.events import Jump
from ppl_core import ops, tensor
from ppl_core.graph.extents import broadcast_shapes, current_shape
from ppl_core.graph.node import Node, ShapeError
from ppl_core.graph.variables import variable
from ppl_core.ode.problem import Event, Problem, check_times
from ppl_core.ode.traces import trace_of
from ppl_core.tensor.convert import TensorLike, as_floats, as_tensor, is_sparse, to_array
from ppl_core.transforms.deferred import deferred

LEAST_RTOL, MOST_STEPS = 1e-14, 10**9
_METHODS, _GRADIENTS = ("auto", "explicit", "stiff"), ("auto", "forward", "adjoint")


def solve(
    rhs: Callable[..., Any],
    y0: TensorLike,
    times: TensorLike,
    args: Sequence[Any] = (),
    t0: TensorLike = 0,
    rtol: float = 1e-6,
    atol: TensorLike = None,
    method: str = "auto",
    *,
    events: Jump | Sequence[Jump] = (),
    gradient: str = "auto",
    max_steps: int | None = None,
    max_step: float = math.inf,
) -> Node:
    """Solve dy/dt = rhs(t, y, *args) from y(t0) = y0; the result is shaped (..., times, states).

    Parameters
    ----------
    rhs
        Written in `ppl.math`. It gets a scalar time, and states with the shape of `y0`. It returns
        a tensor of that shape, or a list with an entry for each state.
    y0
        The last axis is of states. Any others are of independent systems, each with its own steps.
    times, t0
        Those of `times` lie along its last axis, in any order. Both may have the systems' axes.
    rtol, atol
        Each step keeps each state's error below `atol + rtol * abs(y)`. `atol` may have an entry
        for each state. By default it is 1e-10, times the largest state so far if that is below 1.
    method
        "explicit", "stiff", or "auto", with which each system switches between them as it goes.
    events
        A `Dose` or a `Jump`, or a list of them. At an event's time, the result is from before it.
    gradient
        By "forward" sensitivities, by the "adjoint", or "auto" for whichever needs less work.
    max_steps, max_step
        The most steps of one system, and the longest.

    A system that cannot be solved is NaN at all times, which a sampler rejects.
    """
    if not callable(rhs):
        raise TypeError(f"`rhs` must be a function of `(t, y, *args)`, not {rhs!r}")
    if not isinstance(args, list | tuple):
        raise TypeError("`args` must be a tuple: write `args=(x,)` for one argument")
    jumps: list[Any] = list(events) if isinstance(events, list | tuple) else [events]
    if not all(isinstance(x, Jump) for x in jumps):
        raise TypeError("`events` must be a `ppl.ode.Dose` or a `ppl.ode.Jump`, or a list of them")
    options = checked_options(rtol, atol, method, gradient, max_steps, max_step)
    start, first, wanted = as_floats(y0), as_floats(t0), as_floats(times)
    if not wanted.ndim:
        raise ShapeError("`times` needs an axis: write `[t]` for one time")
    is_scalar, start = not start.ndim, tensor.atleast_1d(start)
    batches = [first.shape, *[x.shape[:-1] for x in (start, wanted, *[x.times for x in jumps])]]
    try:
        shape = (*broadcast_shapes(batches), start.shape[-1])
    except ShapeError as error:
        raise ShapeError(
            f"`t0`, `y0`, `times` and `events` differ in their systems: {error}"
        ) from None
    check_times(wanted, first, "the `times`")

    arguments = list(map(_argument, args))
    t, y = variable("t"), variable("y", shape)
    rates = _like_state(rhs(t, y, *arguments), y)
    if rates.ndim > y.ndim:  # The arguments have axes of systems that all start alike.
        y = variable("y", (*rates.shape[:-1], shape[-1]))
        rates = _like_state(rhs(t, y, *arguments), y)
    rates = _fitted(rates, y, "`rhs`")
    operands, traced = list[Node](), []
    for jump in jumps:
        check_times(jump.times, first, "the times of `events`")
        if (inflow := jump.inflow(t, shape[-1])) is not None:
            rates = rates + inflow
        leaves = [variable(None, y.shape[:-1], x.dtype) for x in jump.args]
        jumped = _fitted(_like_state(jump.function(t, y, *leaves), y), y, "a `Jump`")
        trace, captured = trace_of("a `Jump`", jumped, [t, y, *leaves])
        traced.append(Event(trace, len(leaves)))
        operands += [jump.times, *jump.args, *captured]
    trace, captured = trace_of("`rhs`", rates, [t, y])
    result = deferred(
        Problem(trace, tuple(traced), *options),
        [ops.broadcast_to(start, y.shape), first, wanted, *captured, *operands],
        (*y.shape[:-1], wanted.shape[-1], y.shape[-1]),
    )
    return result[..., 0] if is_scalar else result


def _argument(value: Any) -> Any:
    """Arrays become tensors, so that the time can index them. Other objects pass as they are."""
    is_array = hasattr(value, "__array__") and np.ndim(value) and not is_sparse(value)
    return as_tensor(value) if is_array and not isinstance(value, Node) else value


def _like_state(returned: Any, y: Node) -> Node:
    if not isinstance(returned, list | tuple):
        return as_floats(returned)
    # With one state, `-k * y` and `-k * y[..., 0]` both serve as its entry.
    parts = [as_floats(x) for x in returned]
    if len(parts) == 1 and parts[0].ndim == y.ndim and current_shape(parts[0])[-1] in (1, None):
        return parts[0]
    *parts, _ = ops.broadcast_together(*parts, ops.zeros(y.shape[:-1]))
    return tensor.stack(parts, -1)


def _fitted(returned: Node, y: Node, name: str) -> Node:
    have, want = current_shape(returned), current_shape(y)
    if want[-1] == 1 and have == want[:-1]:
        return returned[..., None]
    pairs = zip(have[::-1], want[::-1], strict=False)
    if not 1 <= len(have) <= len(want) or any(a != b and None not in (a, b) for a, b in pairs):
        hint = "; take a state as `y[..., 0]`, and stack with `axis=-1`" * (len(want) > 1)
        raise ShapeError(f"{name} returns shape {have}, but the states have shape {want}{hint}")
    return ops.broadcast_to(returned, y.shape)


def checked_options(
    rtol: float,
    atol: TensorLike,
    method: str,
    gradient: str,
    max_steps: int | None,
    max_step: float,
) -> tuple[float, tuple[float, ...] | None, str, str, int | None, float]:
    for name, value, choices in (("method", method, _METHODS), ("gradient", gradient, _GRADIENTS)):
        if value not in choices:
            raise ValueError(f"`{name}` must be one of {choices}, not {value!r}")
    if isinstance(rtol, Node) or not LEAST_RTOL <= rtol < 1:
        raise ValueError(f"`rtol` must be a number from {LEAST_RTOL} to below 1, not {rtol!r}")
    if max_steps is not None and not 1 <= operator.index(max_steps) <= MOST_STEPS:
        raise ValueError(f"`max_steps` must be from 1 to {MOST_STEPS:,}, not {max_steps}")
    if not max_step > 0:
        raise ValueError(f"`max_step` must be positive, not {max_step!r}")
    tolerances = None
    if atol is not None:
        array = to_array(atol, "atol")
        if array.ndim > 1 or not array.size or not ((array >= 0) & np.isfinite(array)).all():
            raise ValueError(
                f"`atol` must be a number of 0 or more, or one for each state: {atol!r}"
            )
        tolerances = tuple(map(float, array.flat))
    return float(rtol), tolerances, method, gradient, max_steps, float(max_step)
