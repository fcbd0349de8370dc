"""An op that has no row, as a call of its own `perform` and of its own gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph.utils import MethodNotDefined

from ppl.bridge.graphs import Site, as_value
from ppl.bridge.interpreting import by_position, compiled, cut_off, interpreter, quietly, shape_of
from ppl.bridge.sparse import Sparse
from ppl.distributions import density
from ppl.distributions.leaves import is_random, known_value
from ppl.distributions.shapes import now
from ppl_core import forks, ops, tensor
from ppl_core.graph.node import FLOAT, Node, Shape
from ppl_core.graph.walk import substitute, variables_of
from ppl_core.tensor.convert import as_extents, product

NO_GRADIENT = NotImplementedError, NullTypeGradError, MethodNotDefined
"""What PyTensor raises for an op that has none."""
_turn = forks.awaited_lock()
"""PyMC gives each chain a process, so an op may keep state that threads must not share."""


def call(site: Site, *values: Any) -> list[Any]:
    outputs, given = cut_off(site.apply, values)
    if not all(hasattr(x.type, "dtype") for x in [*given, *outputs]):
        raise NotImplementedError(f"the op {site.op} works on something other than tensors")
    if all(isinstance(x, Sparse) or x.is_data for x in given.values()):
        arrays = [_as_data(x, variable) for variable, x in given.items()]
        return [as_value(x) for x in quietly(interpreter(list(given), outputs), *arrays)]
    if any(hasattr(x.type, "format") or "complex" in x.type.dtype for x in [*given, *outputs]):
        raise NotImplementedError(f"the op {site.op} takes or gives sparse or complex values")

    inputs, arguments = list(given), list(given.values())
    flat = pt.concatenate([pt.as_tensor(by_position(x)).ravel().astype(FLOAT) for x in outputs])
    shapes = _shapes(site, inputs, arguments, outputs)
    sizes = [product(shape) for shape in shapes]
    # An op that holds a graph would run all of that graph's ops in Python.
    make = compiled if hasattr(getattr(site.op, "core_op", site.op), "fgraph") else interpreter
    wrapped = tensor.wrap_python(
        _Locked(make(inputs, [flat])).value,
        shape=[sum(sizes)],
        vjp=_pull_back(make, inputs, arguments, flat),
        name=str(getattr(site.op, "scalar_op", site.op)),
    )
    result = wrapped(*arguments)
    return [
        ops.reshape(ops.slice_axis(result, 0, sum(sizes[:k]), sizes[k]), shape)
        for k, shape in enumerate(shapes)
    ]


def _as_data(x: Sparse | Node, variable: Any) -> Any:
    if isinstance(x, Node):
        return known_value(x)
    return variable.type.format_cls[variable.type.format](x.as_data())


class _Locked:
    def __init__(self, function: Callable[..., list[np.ndarray]], kept: Sequence[bool] = ()):
        self._function, self._kept = function, kept

    def _run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        with _turn, np.errstate(all="ignore"):
            return [np.array(x) for x in self._function(*arrays)]

    def value(self, *arrays: np.ndarray) -> np.ndarray:
        return self._run(arrays)[0]

    def cotangents(self, *arrays: np.ndarray) -> tuple[np.ndarray | None, ...]:
        found = iter(self._run(arrays))
        return tuple([next(found) if is_kept else None for is_kept in self._kept])


def _pull_back(
    make: Callable[..., Any], inputs: Sequence[Any], arguments: Sequence[Node], flat: Any
) -> Callable[..., Any] | None:
    """Return the op's vector-Jacobian product, with None for the inputs in which it has none."""
    cotangent = flat.type()

    def slopes(wrt: Sequence[Any]) -> list[Any]:
        try:
            return pytensor.grad(
                None, list(wrt), known_grads={flat: cotangent}, disconnected_inputs="ignore"
            )
        except NO_GRADIENT:
            return []

    pairs = zip(inputs, arguments, strict=True)
    unknowns = [x for x, node in pairs if node.dtype == FLOAT and known_value(node) is None]
    found = dict(zip(unknowns, slopes(unknowns), strict=False))
    if not found:
        found = {x: slope for x in unknowns for slope in slopes([x])}
    if not found:
        return None
    function = make([cotangent, *inputs], list(found.values()))
    return _Locked(function, [x in found for x in inputs]).cotangents


def _shapes(
    site: Site, inputs: Sequence[Any], arguments: Sequence[Node], outputs: Sequence[Any]
) -> list[Shape]:
    """Ask the op, or else run it once."""
    inferred = [shape_of(x) for x in outputs]
    if None in inferred:
        found = quietly(interpreter(inputs, outputs), *map(_example, arguments))
        return [np.shape(x) for x in found]
    translate = site.translator.inside(inputs, arguments)
    return [
        as_extents([n if isinstance(n, int) else translate(n) for n in shape or ()])
        for shape in inferred
    ]


def _example(x: Node) -> np.ndarray:
    """Return its value where each variable is at a point of high density."""
    while leaves := [leaf for leaf in variables_of([x]) if is_random(leaf)]:
        (x,) = substitute([x], {leaf: density.support_point(leaf) for leaf in leaves})
    value = known_value(x)
    return np.ones([n or 0 for n in now(x.shape)], x.dtype) if value is None else value
