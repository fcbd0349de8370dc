"""Mean functions: `mean(X)` gives one value for each row of X."""

from __future__ import annotations

from typing import Any

from ppl_core import ops, tensor
from ppl_core.graph.node import Node
from ppl_core.tensor import as_tensor

__all__ = ["Constant", "Linear", "Mean", "Zero"]


class Mean:
    """A subclass writes `__call__`."""

    def __call__(self, X: Any) -> Node:
        raise NotImplementedError(f"{type(self).__name__} does not define `__call__`")

    def __add__(self, other: Mean) -> Mean:
        return _Combination(ops.add, self, other)

    def __mul__(self, other: Mean) -> Mean:
        return _Combination(ops.multiply, self, other)


class _Combination(Mean):
    def __init__(self, combine: ops.Elementwise, first: Mean, second: Mean) -> None:
        if not callable(second):
            raise TypeError(f"a mean combines with another, such as `Constant(c)`, not {second!r}")
        self._combine, self._parts = combine, (first, second)

    def __call__(self, X: Any) -> Node:
        return self._combine(*[as_tensor(part(X)) for part in self._parts])


class Zero(Mean):
    """0 everywhere."""

    def __call__(self, X: Any) -> Node:
        return ops.zeros(as_tensor(X).shape[:1])


class Constant(Mean):
    """`c` everywhere."""

    def __init__(self, c: Any = 0) -> None:
        self.c = c

    def __call__(self, X: Any) -> Node:
        return Zero()(X) + self.c


class Linear(Mean):
    """`X @ coeffs + intercept`."""

    def __init__(self, coeffs: Any, intercept: Any = 0) -> None:
        self.coeffs, self.intercept = coeffs, intercept

    def __call__(self, X: Any) -> Node:
        X = as_tensor(X)
        return ops.reshape(tensor.dot(X, self.coeffs), X.shape[:1]) + self.intercept
