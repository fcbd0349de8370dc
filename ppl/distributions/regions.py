"""Sets that bounds, an order and a total describe: supports, and the ranges of transforms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ppl.distributions.leaves import known_value
from ppl_core import ops
from ppl_core.graph.node import Node, as_node
from ppl_core.tensor import as_tensor

_SUM_TOLERANCE = 1e-9


def _constant(x: Node) -> np.ndarray | None:
    """`Data` does not count, so that a variable keeps its value name through `set_data`."""
    return known_value(x) if x.is_data else None


def _bound(bound: Any, absent: float) -> Node | None:
    if bound is None:
        return None
    node = ops.as_float(as_tensor(bound))
    array = _constant(node)
    return None if array is not None and (array == absent).all() else node


def _implies(a: Node | None, b: Node | None, relation: Any) -> bool:
    """Whether the bound `a` is certain to be at least as tight as `b`."""
    if b is None or a is b:
        return True
    if a is None:
        return False
    first, second = _constant(a), _constant(b)
    return first is not None and second is not None and bool(relation(first, second).all())


def _tighter(a: Node | None, b: Node | None, relation: Any, pick: Any) -> Node | None:
    return a if _implies(a, b, relation) else b if _implies(b, a, relation) else pick(a, b)


def is_shared(x: Node | None) -> bool:
    """Whether a tensor is certain to be the same all along its last axis."""
    if x is None or not x.ndim or (isinstance(x.shape[-1], int) and x.shape[-1] == 1):
        return True
    array = _constant(x)
    return array is not None and bool((array == array[..., :1]).all())


@dataclass(frozen=True, eq=False)
class Region:
    """Arrays between bounds, which may also be sorted, or have a total, along their last axis."""

    lower: Node | None = None
    upper: Node | None = None
    order: int = 0
    """1 for increasing, -1 for decreasing and 0 for any."""
    total: float | None = None

    @classmethod
    def between(cls, lower: Any, upper: Any, order: int = 0, total: float | None = None) -> Self:
        return cls(_bound(lower, -np.inf), _bound(upper, np.inf), order, total)

    @property
    def is_elementwise(self) -> bool:
        return not self.order and self.total is None

    @property
    def has_shared_bounds(self) -> bool:
        return is_shared(self.lower) and is_shared(self.upper)

    def covers(self, other: Region) -> bool:
        """Whether `other` is certain to lie within it."""
        return (
            self.order in (0, other.order)
            and self.total in (None, other.total)
            and _implies(other.lower, self.lower, np.greater_equal)
            and _implies(other.upper, self.upper, np.less_equal)
        )

    def __and__(self, other: Region) -> Region:
        if self.order * other.order < 0:
            raise ValueError("no values both increase and decrease")
        if None not in (self.total, other.total) and self.total != other.total:
            raise ValueError(f"no values sum both to {self.total:g} and to {other.total:g}")
        return Region(
            _tighter(self.lower, other.lower, np.greater_equal, ops.maximum),
            _tighter(self.upper, other.upper, np.less_equal, ops.minimum),
            self.order or other.order,
            other.total if self.total is None else self.total,
        )

    def contains(self, x: Node) -> Node:
        """Test each element, or each vector if it has an order or a total."""
        holds = ops.broadcast_to(as_node(True), x.shape)
        if self.lower is not None:
            holds &= self.lower <= x
        if self.upper is not None:
            holds &= x <= self.upper
        if self.is_elementwise:
            return holds
        holds = holds.all(-1)
        if self.order:
            holds &= (self.order * (x[..., 1:] - x[..., :-1]) >= 0).all(-1)
        if self.total is not None:
            holds &= abs(x.sum(-1) - self.total) <= _SUM_TOLERANCE * abs(x).sum(-1)
        return holds
