"""Compiled functions of a point. Each compiles anew after the model or its data changes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ppl.definition.entries import Free
from ppl.lowering.model import LoweredModel
from ppl.lowering.points import Values, by_name, read_point
from ppl.lowering.terms import Lowered, Position
from ppl_core import ops
from ppl_core.compile import Program, compile_graph
from ppl_core.derivatives import grad
from ppl_core.derivatives import jacobian as jacobian_of
from ppl_core.graph.node import FLOAT, Node, constant
from ppl_core.graph.walk import substitute
from ppl_core.kernel import LoadedKernel
from ppl_core.tensor import as_tensor, concatenate


def _names(model: LoweredModel, variables: Any) -> list[str]:
    """Name variables that are given by name, as tensors, or as their values."""
    own = {x.name: name for name, x in model.lowered.values.items()}
    keys = variables if isinstance(variables, list | tuple) else [variables]
    names = [str(key.name) if isinstance(key, Node) else key for key in keys]
    return [model.entry(own.get(name, name)).name for name in names]


def _total(terms: list[Node]) -> Node:
    sums = [ops.sum(term) for term in terms] or [constant(0.0)]
    while len(sums) > 1:  # in pairs, to keep the graph shallow
        sums = [a + b for a, b in zip(sums[::2], sums[1::2], strict=False)] + sums[len(sums) & ~1 :]
    return sums[0]


def _with_jacobian(term: Node, jacobian: Node | None) -> Node:
    if jacobian is None:
        return term
    ndim = min(term.ndim, jacobian.ndim)
    a, b = (ops.sum(x, range(ndim, x.ndim)) for x in (term, jacobian))
    return a + b


def log_density(model: LoweredModel, variables: Any, jacobian: bool, summed: bool) -> Any:
    lowered = model.lowered
    names = list(lowered.terms) if variables is None else _names(model, variables)
    for name in names:
        if name not in lowered.terms:
            raise ValueError(f"{name!r} is not a random variable or potential: it has no density")
    if summed:
        return _total(lowered.all_terms(names, jacobian))
    jacobians = lowered.jacobians if jacobian else {}
    return [_with_jacobian(lowered.terms[name], jacobians.get(name)) for name in names]


def derivatives(model: LoweredModel, variables: Any, jacobian: bool, order: int) -> Node:
    """Differentiate the log density once or twice, in the values laid end to end."""
    values = model.lowered.values
    if variables is None:
        wrt = [x for x in values.values() if x.dtype == FLOAT]
    else:
        wrt = [values[entry.name] for entry in model.of_kind(Free, _names(model, variables))]
    slopes = concatenate(grad(log_density(model, None, jacobian, summed=True), wrt), axis=None)
    if order == 1:
        return slopes
    return concatenate([jacobian_of(slopes, x).reshape(slopes.size, -1) for x in wrt], axis=1)


class _PointFunction:
    def __init__(self, model: LoweredModel) -> None:
        self._model = model
        self._lowered: Lowered | None = None
        self._current()

    def _compile(self, lowered: Lowered) -> Program:
        raise NotImplementedError

    def _current(self) -> tuple[Lowered, LoadedKernel]:
        lowered = self._model.lowered
        if lowered is not self._lowered:
            self._kernel = self._compile(lowered).bind().load()
            self._lowered = lowered
        return lowered, self._kernel


class LogDensity(_PointFunction):
    def __init__(self, model: LoweredModel, variables: Any, jacobian: bool, summed: bool) -> None:
        self._variables, self._jacobian, self._summed = variables, jacobian, summed
        super().__init__(model)

    def _compile(self, lowered: Lowered) -> Program:
        graph = log_density(self._model, self._variables, self._jacobian, self._summed)
        return compile_graph(list(lowered.values.values()), [graph] if self._summed else graph)

    def __call__(self, point: Mapping[Any, Any]) -> Any:
        lowered, kernel = self._current()
        values = read_point(lowered, point)
        outputs = kernel(*values.values())
        if not self._summed:
            return list(outputs)
        is_outside = not np.isfinite(outputs[0]) and _leaves_support(lowered, point, values)
        return np.array(-np.inf) if is_outside else outputs[0]


def _leaves_support(lowered: Lowered, point: Mapping[Any, Any], values: Values) -> bool:
    given = by_name(point)
    return any(
        np.isnan(values[name]).any() and not np.isnan(given[name]).any()
        for name, x in lowered.values.items()
        if x.name not in given
    )


class Gradient(_PointFunction):
    """Runs the kernel that the sampler does."""

    def __init__(self, model: LoweredModel, variables: Any, jacobian: bool) -> None:
        self._variables, self._jacobian = variables, jacobian
        super().__init__(model)

    def _compile(self, lowered: Lowered) -> Program:
        position = self._position = Position(lowered)
        wanted = self._variables
        self._names = list(position.values) if wanted is None else _names(self._model, wanted)
        for name in self._names:
            if name not in position.values:
                raise ValueError(f"{name!r} is not a continuous free variable: it has no gradient")
        return position.density(lowered.all_terms(jacobian=self._jacobian))

    def __call__(self, point: Mapping[Any, Any]) -> np.ndarray:
        lowered, kernel = self._current()
        values, position = read_point(lowered, point), self._position
        _, gradient = kernel(position.pack(values), *[values[name] for name in position.discrete])
        return np.concatenate([gradient[:0], *[gradient[position.spans[k]] for k in self._names]])


class Derived(_PointFunction):
    """A tensor in `value_vars` that `build` makes from the model as it is now."""

    def __init__(self, model: LoweredModel, build: Callable[[], Node]) -> None:
        self._build = build
        super().__init__(model)

    def _compile(self, lowered: Lowered) -> Program:
        return compile_graph(list(lowered.values.values()), [self._build()])

    def __call__(self, point: Mapping[Any, Any]) -> np.ndarray:
        lowered, kernel = self._current()
        return kernel(*read_point(lowered, point).values())[0]


class Expressions(_PointFunction):
    def __init__(self, model: LoweredModel, outputs: Any) -> None:
        self._several = isinstance(outputs, list | tuple)
        self._outputs = [as_tensor(x) for x in (outputs if self._several else [outputs])]
        self._first_values = model.lowered.values
        super().__init__(model)

    def _compile(self, lowered: Lowered) -> Program:
        self._model.follow(self._outputs)
        renewed = {x: lowered.values[name] for name, x in self._first_values.items()}
        outputs = [lowered.rewrite(x) for x in substitute(self._outputs, renewed)]
        return compile_graph(list(lowered.values.values()), outputs)

    def __call__(self, point: Mapping[Any, Any]) -> Any:
        lowered, kernel = self._current()
        outputs = kernel(*read_point(lowered, point).values())
        return list(outputs) if self._several else outputs[0]
