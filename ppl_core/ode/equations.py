"""One system, as elementwise expressions of scalars, and the arrays that it is solved for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, Op
from ppl_core.graph.walk import toposort
from ppl_core.loops.subroutines import Place

T = TypeVar("T")


class Symbol(NamedTuple):
    kind: str
    place: tuple[int, ...]
    dtype: str


def _has_no_value(*_: Any) -> None:
    raise TypeError("the symbols of a differential equation have values only in its solver")


class _SymbolOp(Op):
    def __reduce__(self) -> Any:
        return "SYMBOL"  # Unpickling then imports this module.


SYMBOL = _SymbolOp("symbol", lambda symbol: ((), symbol.dtype), _has_no_value, is_variable=True)


def symbol(kind: str, *place: int, dtype: str = FLOAT) -> Node:
    """Equal symbols are one node, so that equal problems are too."""
    return SYMBOL(attr=Symbol(kind, place, dtype))


TIME = symbol("time", 0)


def states(count: int, first: int = 0) -> list[Node]:
    return [symbol("state", i) for i in range(first, first + count)]


def parameter(block: int, column: int) -> Node:
    return symbol("parameter", block, column)


def place_of(leaf: Node) -> Place:
    """In a kernel, symbols that differ only in their last number share an array."""
    kind, (*others, last), _ = leaf.attr
    return (kind, *others), last


def operations(outputs: Sequence[Node]) -> int:
    return sum(bool(x.inputs) for x in toposort(outputs))


def cost_of(outputs: Sequence[Node]) -> float:
    return sum(x.op.cost for x in toposort(outputs) if isinstance(x.op, ops.Elementwise))


class Options(NamedTuple):
    method: str
    gradient: str
    max_steps: int
    own_states: int
    """The states after these are derivatives."""
    scales_atol: bool
    """Whether `atol` shrinks with the own states, while they have all been below 1."""


class Equations(NamedTuple):
    """They are in terms of `TIME`, `states` and `parameter`."""

    enter: tuple[Node, ...]
    """The state with which a piece starts, from that with which the last one ended."""
    rates: tuple[Node, ...]
    options: Options

    @property
    def size(self) -> int:
        return len(self.rates)


class Operands(Generic[T]):
    """What a solve takes. The first axis of each is of systems, or has length 1.

    A solution is by system and state. Along its last axis are the times, the end of each piece, and
    a status.
    """

    def __init__(self, arrays: Sequence[T]) -> None:
        self.initial, self.starts, self.ends, self.times, self.longest_step = arrays[:5]
        self.rtol, self.atol = arrays[5:7]
        self.blocks = list(arrays[7:])
        """Of parameters, which are their last axis. Those with three axes change by the piece."""


FIRST_BLOCK = 7

Directions = tuple[Node, ...]
"""The symbols in which each piece is differentiated. `TIME` stands for its start."""

TOO_MANY_STEPS, NOT_FINITE, BLOW_UP, BAD_TIMES = 1, 2, 3, 4
FAILURES = (
    ops.Failure(
        "`ppl.ode.solve` needed more than `max_steps` steps",
        "raise `max_steps`, or give the unknowns priors that keep the rates plausible",
        is_fatal=True,
    ),
    ops.Failure(
        "the rates in `ppl.ode.solve` were not finite",
        "look for a logarithm, root or power of a state that reaches 0, or a division by one",
        is_fatal=True,
    ),
    ops.Failure(
        "the solution of `ppl.ode.solve` blew up, or changed too abruptly for any step",
        "give the unknowns priors that keep it finite",
        is_fatal=True,
    ),
    ops.Failure(
        "a time or an event of `ppl.ode.solve` lay before `t0`",
        "give the unknown times priors that keep them from `t0` on",
        is_fatal=True,
    ),
)
