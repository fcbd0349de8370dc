"""Gradients, Jacobians and Hessians, as users ask for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, ShapeError
from ppl_core.graph.variables import VARIABLE, variable
from ppl_core.graph.walk import describe, rebuild, substitute
from ppl_core.rewrite import simplify
from ppl_core.tensor import as_tensor
from ppl_core.tensor.convert import TensorLike, as_floats
from ppl_core.tensor.creation import eye
from ppl_core.transforms.gradient import gradient
from ppl_core.transforms.vectorize import vectorize


@overload
def grad(cost: Node, wrt: Node, consider_constant: Sequence[Node] | None = None) -> Node: ...
@overload
def grad(
    cost: Node, wrt: Sequence[Node], consider_constant: Sequence[Node] | None = None
) -> list[Node]: ...
def grad(
    cost: Node, wrt: Node | Sequence[Node], consider_constant: Sequence[Node] | None = None
) -> Node | list[Node]:
    """Return the gradient of the scalar `cost` in one tensor, or in each of a list.

    It is zero for a tensor that `cost` does not depend on, or only through `consider_constant`.
    """
    if isinstance(wrt, Node):
        return grad(cost, [wrt], consider_constant)[0]
    cost = ops.as_float(as_tensor(cost))
    if cost.shape:
        raise ShapeError(f"the cost must be a scalar, but {describe(cost)} has {cost.ndim} axes")
    for x in wrt:
        if not isinstance(x, Node) or x.dtype != FLOAT:
            raise TypeError(f"a gradient is taken in a tensor of floats, not in {x!r}")
    # Adding a variable to each keeps its gradient through any rewrite.
    nudges = {x: variable(None, x.shape) for x in wrt if x.op is not VARIABLE}
    held = {x for x in consider_constant or () if x in nudges or x not in set(wrt)}

    def visit(new: Node, old: Node) -> Node:
        new = ops.stop_gradient(new) if old in held else new
        return new + nudges[old] if old in nudges else new

    costs = rebuild([cost], visit) if nudges or held else [cost]
    gradients = gradient(simplify(costs)[0], [nudges.get(x, x) for x in wrt])
    return substitute(gradients, {x: ops.zeros(x.shape) for x in nudges.values()})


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
