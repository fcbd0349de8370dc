"""Ops that a kernel runs on whole arrays, by a C function or by a program for each case."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ppl_core.graph.node import Node, Op
from ppl_core.kernel import Routine

if TYPE_CHECKING:
    from ppl_core.loops.cases import Cases, Table


@dataclass(frozen=True)
class CallSite:
    """One call, which the renderer spells as

        status |= function(out, in0, in1, ..., scratch, routines, *literals, *sizes);

    Arrays are C-ordered and distinct, with 8 readable elements of slack behind each. `out` and
    `scratch` hold anything on entry. `routines` is a `void *const *` to this site's routines.
    """

    function: str
    header: str
    literals: tuple[int, ...] = ()
    """Written in the source: flags, and small extents worth compiling for."""
    sizes: tuple[int, ...] = ()
    """Passed at run time, so that other data needs no other source."""
    scratch: int = 0
    """In doubles."""
    routines: tuple[Routine, ...] = ()
    cost: float = 0


@dataclass(frozen=True)
class CaseSite:
    """A program for one case. The first axis of each array is of cases, or has length 1."""

    write: Callable[[Cases, Table, Sequence[Table]], None]
    """`(cases, result, operands)` adds it to the kernel."""
    cost: float
    splits: bool = True
    """Whether threads may share the cases, for which each needs its own scratch memory."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Call(Op):
    site: Callable[[Node], CallSite | CaseSite]
    """Given a node with literal extents, whose result is not empty."""
    case_ndim: int = 2
    """How many last axes of the result make one case, which fails as a whole; 0 if none can."""
