"""Jacobians and Hessians: the reverse pass, vectorised over the elements of the result."""

from __future__ import annotations

from typing import Any

from ppl_core import ops
from ppl_core.function import grad
from ppl_core.graph.node import Node, variable
from ppl_core.graph.vectorize import vectorize
from ppl_core.tensor.convert import TensorLike, as_floats
from ppl_core.tensor.creation import eye


def jacobian(expression: TensorLike, wrt: Any, consider_constant: Any = None) -> Any:
    """Differentiate each element of `expression`; the result has its axes, then those of `wrt`.

    A list as `wrt` gives a list.
    """
    if not isinstance(wrt, Node):
        return [jacobian(expression, x, consider_constant) for x in wrt]
    y = as_floats(expression)
    seed, seeds = variable(None, y.shape), ops.reshape(eye(y.size), (y.size, *y.shape))
    (rows,) = vectorize([grad(ops.sum(seed * y), wrt, consider_constant)], {seed: seeds}, y.size)
    return ops.reshape(rows, y.shape + wrt.shape)


def hessian(cost: TensorLike, wrt: Any, consider_constant: Any = None) -> Any:
    if not isinstance(wrt, Node):
        return [hessian(cost, x, consider_constant) for x in wrt]
    return jacobian(grad(cost, wrt, consider_constant), wrt)
