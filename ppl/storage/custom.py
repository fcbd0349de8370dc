"""Distributions that hold a user's functions: which are formulas, and which are callbacks."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from ppl.distributions.base import Continuous, Discrete, Distribution
from ppl.distributions.compound.simulator import Simulator
from ppl.distributions.shapes import now
from ppl.storage.forms import by_name, expect
from ppl.storage.functions import FUNCTION, Call, StoredFunction, name_of, parameters_of, traced
from ppl.storage.values import NotStorableError
from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node
from ppl_core.graph.variables import variable

_FORMULAS = ("logp", "logcdf", "logccdf", "icdf", "support_point")
_DECLARED = {"parameters", "support", "dtype", "dist", "define", *_FORMULAS}
"""What the class of a user's own family may set. Its other methods are only helpers of those."""


def refuse_draws(function: Any) -> NoReturn:
    raise NotStorableError(
        f"it draws with {name_of(function)}, which runs in Python, and a file holds no "
        "code. Give a `CustomDist` a `dist=` in place of `random=`"
    )


def _value_for(distribution: Distribution, example: Node | None) -> Node:
    if example is None or now(example.shape) != now(distribution.shape):
        return variable(None, distribution.shape, distribution.dtype)
    return ops.cast(example, distribution.dtype)


class _SupportPoint:
    """A `support_point` as `CustomDist` calls it. The size follows from the variable's shape."""

    def __init__(self, function: StoredFunction) -> None:
        self.function = function

    def __call__(self, rv: Node, size: Any, *params: Node) -> Node:
        return self.function(rv, *params)


def _read_formulas(reader: Any, stored: Any) -> dict[str, Callable[..., Any]]:
    expect(stored.keys() <= {"logp", "logcdf", "support_point"}, list(stored), "formulas")
    functions = by_name(FUNCTION).read(reader, stored)
    return {k: _SupportPoint(f) if k == "support_point" else f for k, f in functions.items()}


FORMULAS = by_name(FUNCTION)._replace(read=_read_formulas)


def _working(calls: dict[str, Any]) -> dict[str, StoredFunction]:
    """Trace formulas. One that says that it is not implemented is left out."""
    functions = {}
    for name, call in calls.items():
        try:
            functions[name] = traced(call)
        except NotStorableError as error:
            if name == "logp" or not isinstance(error.__cause__, NotImplementedError):
                raise
    return functions


def _custom_call(member: Any, name: str, example: Node | None) -> Call | StoredFunction:
    function = member.functions[name]
    if isinstance(function, StoredFunction | _SupportPoint):
        return function.function if isinstance(function, _SupportPoint) else function

    def start(rv: Node, *params: Node) -> Any:
        size = rv.shape[: rv.ndim - member.event_ndim + member.summed_ndim]
        return function(rv, size or None, *params)

    call, example = (start, None) if name == "support_point" else (function, example)
    arguments, cores = parameters_of(member, "dist_params")
    value = _value_for(member, example)
    return Call(function, call, [value, *arguments], [member.event_ndim, *cores])


def with_calls(member: Any, example: Node | None) -> Distribution:
    """Return a `CustomDist` with its functions traced."""
    if "random" in member.functions:
        refuse_draws(member.functions["random"])
    calls = {name: _custom_call(member, name, example) for name in member.functions}
    return member.replace(functions=_working(calls))


def with_sde_call(member: Any, _: Node | None) -> Distribution:
    if isinstance(f := member.sde_fn, StoredFunction):
        return member
    arguments, cores = parameters_of(member, "sde_pars")
    path = variable(None, (member.event_shape[0] - 1, *member.batch_shape))
    return member.replace(
        sde_fn=Call(f, lambda *xs: tuple(f(*xs)), [path, *arguments], [0, *cores])
    )


class Own(Distribution):
    """A family of a user's own class, as the graphs of its formulas."""

    class_name: str
    formulas: dict[str, StoredFunction]

    def named(self) -> Distribution:
        """Return it under the name of the user's class, by which results know it."""
        base: Any = type(self)
        return object.__new__(_subclass(base, self.class_name)).replace(**vars(self))

    def __getattr__(self, name: str) -> Any:
        formula = vars(self).get("formulas", {}).get(name) if name in _FORMULAS else None
        if formula is None:
            raise AttributeError(name)
        return lambda *value, **params: formula(*value, *params.values())


class OwnContinuous(Own, Continuous):
    pass


class OwnDiscrete(Own, Discrete):
    pass


@functools.lru_cache(maxsize=64)
def _subclass(base: type, name: str) -> Any:
    return type(name, (base,), {"__module__": "<saved model>"})


def _method_call(member: Distribution, name: str, example: Node | None) -> Call:
    method, (arguments, cores) = getattr(member, name), parameters_of(member)
    value = variable(None, member.shape) if name == "icdf" else _value_for(member, example)
    values = [] if name == "support_point" else [value]

    def call(*xs: Node) -> Any:
        return method(
            *xs[: len(values)], **dict(zip(member.params, xs[len(values) :], strict=True))
        )

    return Call(method, call, [*values, *arguments], [member.event_ndim] * len(values) + cores)


def own_member(member: Any, example: Node | None) -> Distribution:
    """Return a stand-in for a member of a family that the format does not know."""
    family = type(member)
    if isinstance(member, Simulator):
        simulation: Any = member.functions["random"]
        raise NotStorableError(
            f"it is simulated by {name_of(simulation.fn)}, which runs in Python, and a file holds "
            "no code"
        )
    if draws := getattr(member, "random", None) or getattr(member, "draw", None):
        refuse_draws(draws)
    classes = [x for x in family.__mro__ if x not in (*Continuous.__mro__, Discrete)]
    for name in {name for x in classes for name in vars(x)} - _DECLARED:
        if hasattr(Distribution, name) and not name.startswith("__"):
            raise NotStorableError(
                f"a file cannot hold the `{name}` of its own `{family.__name__}`"
            )
    calls = {
        name: _method_call(member, name, example) for name in _FORMULAS if hasattr(member, name)
    }
    kept = ("params", "batch_shape", "event_shape", "constraint", "parameters", "support", "dtype")
    return object.__new__(OwnContinuous if member.dtype == FLOAT else OwnDiscrete).replace(
        **{name: getattr(member, name) for name in kept},
        class_name=family.__name__,
        formulas=_working(calls),
    )
