"""Python's operators on nodes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import ppl_core

if TYPE_CHECKING:
    from ppl_core.graph.node import Node


class Operators:
    __slots__ = ()

    def __add__(self: Any, other: Any) -> Node:
        return ppl_core.ops.add(self, other)

    def __radd__(self: Any, other: Any) -> Node:
        return ppl_core.ops.add(other, self)

    def __sub__(self: Any, other: Any) -> Node:
        return ppl_core.ops.subtract(self, other)

    def __rsub__(self: Any, other: Any) -> Node:
        return ppl_core.ops.subtract(other, self)

    def __mul__(self: Any, other: Any) -> Node:
        return ppl_core.ops.multiply(self, other)

    def __rmul__(self: Any, other: Any) -> Node:
        return ppl_core.ops.multiply(other, self)

    def __truediv__(self: Any, other: Any) -> Node:
        return ppl_core.ops.divide(self, other)

    def __rtruediv__(self: Any, other: Any) -> Node:
        return ppl_core.ops.divide(other, self)

    def __neg__(self: Any) -> Node:
        return ppl_core.ops.negative(self)
