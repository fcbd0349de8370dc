"""`==` and `!=`, which compare elements, yet must answer the lists and tuples that hold tensors."""

from __future__ import annotations

import datetime
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from ppl_core import ops
from ppl_core.graph.extents import current
from ppl_core.graph.node import INT, Length, Node, Slot
from ppl_core.graph.walk import describe, toposort
from ppl_core.tensor.convert import is_sparse
from ppl_core.tensor.elementwise import comparable
from ppl_core.tensor.labels import holds_keys

_FIELDS = frozenset(["attr", "dtype", "inputs", "is_length", "loops", "op", "shape", "varies"])
_DATA = (numbers.Number, np.generic, Collection, datetime.date, datetime.timedelta)


def compare(x: Node, other: Any, is_equal: bool) -> Any:
    """`x == other`, or `x != other`. What is no kind of data, such as None, is simply unequal."""
    if isinstance(other, Node) or (
        isinstance(other, int | np.integer) and x.dtype == INT and not x.shape
    ):
        return _Comparison(x, other, is_equal)
    if isinstance(other, str | bytes) and not holds_keys(x):
        raise TypeError(
            f"{describe(x)} holds numbers, so it cannot be compared with the string {other!r}: "
            "put the labels themselves in a `ppl.Data`"
        )
    if getattr(type(other), "__array_ufunc__", True) is None:  # It asks to go first.
        return NotImplemented
    if isinstance(other, _DATA) or hasattr(type(other), "__array__") or is_sparse(other):
        return (ops.equal if is_equal else ops.not_equal)(*comparable(x, other))
    return NotImplemented


class _Comparison(Node):
    """A comparison that a container may ask for its truth, as `x in [y, z]` does.

    It becomes a node only when it is used as one. So a search costs little, and the shapes need
    not broadcast.
    """

    __slots__ = ("_is_equal", "_left", "_right", "_was_tested")

    def __init__(self, left: Node, right: Any, is_equal: bool) -> None:
        self._left, self._right, self._is_equal, self._was_tested = left, right, is_equal, False

    def __getattr__(self, field: str) -> Any:
        if field not in _FIELDS:
            raise AttributeError(f"a tensor has no attribute {field!r}")
        if self._was_tested:  # `and`, `or` and `a == b == c` hand on the operand that they tested.
            Node.__bool__(self)
        node = (ops.equal if self._is_equal else ops.not_equal)(
            *comparable(self._left, self._right)
        )
        for name in _FIELDS:
            setattr(self, name, getattr(node, name))
        return getattr(node, field)

    def __bool__(self) -> bool:
        left, right = self._left, self._right
        is_same = left is right if isinstance(right, Node) else _is_number(left, right)
        self._was_tested = True
        return is_same == self._is_equal

    def __repr__(self) -> str:
        return f"({self._left!r} {'==' if self._is_equal else '!='} {self._right!r})"


def _is_number(x: Node, number: int) -> bool:
    """Whether an integer scalar is a literal. Only constants and lengths can tell."""
    if x.is_data:
        return bool(x.eval() == number)
    if not _is_length(x):
        return Node.__bool__(x)
    # Rules for shapes ask whether a length is fixed: at another literal length, or at 0 or 1.
    if type(number) is not Length and number > 1 and current(x) in (number, None):
        raise TypeError(
            f"this length can change, so `if` cannot compare it with {number}: compare its "
            "`.eval()`, which is the length under the data as it is now"
        )
    return False


def _is_length(x: Node) -> bool:
    """Whether it is in some shape, or is arithmetic on lengths that are."""
    if x.is_length or (type(x.attr) is Slot and x.attr.value is not None):  # or a dimension's
        return True
    parts = toposort([x], lambda part: part.is_length or part.is_data)
    return all(p.is_length or p.is_data or (p.inputs and not p.shape) for p in parts)
