"""A random variable with no counterpart in ppl, whose formulas are PyMC's own graphs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc
import pytensor.tensor as pt
from pymc.distributions.custom import CustomSymbolicDistRV, default_not_implemented
from pymc.distributions.distribution import support_point
from pymc.logprob import conditional_logp
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors
from pytensor.tensor.random.type import RandomType

from ppl.bridge.graphs import Translator
from ppl.bridge.interpreting import (
    applied_to,
    by_position,
    has_dims,
    interpreter,
    quietly,
    shape_of,
)
from ppl.distributions import CustomDist
from ppl.distributions.leaves import known_value, random_leaves
from ppl.distributions.shapes import fits, to_shape
from ppl_core import tensor
from ppl_core.graph.node import Node


def _cut(translate: Translator, outputs: Sequence[Any]) -> tuple[list[Any], dict[Any, Node]]:
    """Copy random variables and their components, with new inputs in place of their parameters."""
    copies: dict[Any, Any] = {}
    parameters: dict[Any, Node] = {}

    def copy(x: Any) -> Any:
        node: Any = None if x in outputs else translate(x)
        is_given = isinstance(node, Node) and all(leaf.name for leaf in random_leaves([node]))
        if x in copies or not (is_given or x.owner):
            return copies.get(x, x)
        if not is_given:
            new = applied_to(x.owner, [copy(y) for y in x.owner.inputs])
            copies.update(zip(x.owner.outputs, new, strict=True))
        elif node.is_data and isinstance(x.type, pt.TensorType):
            copies[x] = x.type.make_constant(np.asarray(known_value(node), x.type.dtype))
        else:
            copies[x] = x.type()
            parameters[copies[x]] = node
        return copies[x]

    return [copy(x) for x in outputs], parameters


def _value_for(rv: Any, ndim: int) -> Any:
    return rv.type() if ndim == rv.type.ndim else pt.tensor(dtype=rv.dtype, shape=(None,) * ndim)


class Formulas:
    """Those of one variable, or of several that one op draws together."""

    def __init__(self, translate: Translator, outputs: Sequence[Any]) -> None:
        self._translate = translate
        self._observations = [translate.observations.get(x) for x in outputs]
        self._rvs, parameters = _cut(translate, outputs)
        self._inputs, self.parameters = list(parameters), list(parameters.values())
        self._graphs: dict[Any, tuple[Any, Any]] = {}
        self._draw: Callable[..., list[np.ndarray]] | None = None

    def _at(self, graph: Any, rv: Any, inputs: Sequence[Any], values: Sequence[Node]) -> Node:
        graph = by_position(graph, rv.type.dims) if has_dims(rv) else pt.as_tensor(graph)
        return self._translate.inside([*inputs, *self._inputs], values)(graph)

    def _formula(self, formula: Callable[..., Any], value: Node, *parameters: Node) -> Node:
        rv, key = self._rvs[0], (formula, value.ndim)
        if key not in self._graphs:
            own = _value_for(rv, value.ndim)
            self._graphs[key] = own, formula(rv, own, warn_rvs=False)
        own, graph = self._graphs[key]
        return self._at(graph, rv, [own], [value, *parameters])

    def joint_logp(self, *arguments: Node) -> Node:
        """Take the values and then the parameters, and return the sum of all terms."""
        values = [rv.type() for rv in self._rvs]
        terms = conditional_logp(dict(zip(self._rvs, values, strict=True)), warn_rvs=False)
        total = pt.add(*[by_position(term).sum() for term in terms.values()])
        return self._translate.inside([*values, *self._inputs], arguments)(total)

    def _support_point(self, index: int, *arguments: Any) -> Node:
        rv = self._rvs[index]
        try:
            point = support_point(rv)
        except NotImplementedError:
            return tensor.as_tensor(0.0)
        parameters = arguments[len(arguments) - len(self._inputs) :]
        return self._at(point, rv, [], parameters)

    def _random(self, *arrays: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
        if self._draw is None:
            self._draw = interpreter(self._inputs, self._rvs)
        for x in ancestors(self._rvs):
            if isinstance(x, SharedVariable) and isinstance(x.type, RandomType):
                x.set_value(np.random.default_rng(rng.integers(2**63)), borrow=True)
        return quietly(self._draw, *arrays)[0]

    def _drawn(self, *arguments: Any) -> Node:
        """Translate the `dist` of a `CustomDist`. Its op has the size among its inputs."""
        rv = self._rvs[0]
        translate = self._translate.inside(self._inputs, arguments[:-1])
        graph, inputs = rv.owner.op.fgraph, [translate(x) for x in rv.owner.inputs]
        return translate.inside(graph.inputs, inputs)(graph.outputs[rv.index])

    def _dist(self, index: int, parameters: Sequence[Node], **functions: Any) -> Node:
        rv = self._rvs[index]
        if (lengths := shape_of(rv)) is None:
            raise NotImplementedError(f"PyMC cannot tell the shape of {rv.owner.op}")
        translate = self._translate.inside(self._inputs, self.parameters)
        shape = to_shape([n if isinstance(n, int) else translate(n) for n in lengths])
        seen = None if (x := self._observations[index]) is None else self._translate(x)
        return CustomDist.dist(
            *parameters,
            support_point=functools.partial(self._support_point, index),
            ndims_params=[x.ndim for x in parameters],
            ndim_supp=0,
            dtype=rv.type.dtype,
            shape=shape,
            _example=seen if seen is not None and fits(seen.shape, shape) else None,
            **functions,
        )

    def alone(self) -> Node:
        """Return the distribution of a variable that its op draws by itself."""
        formulas: dict[str, Any] = {
            "logp": functools.partial(self._formula, pymc.logp),
            "logcdf": functools.partial(self._formula, pymc.logcdf),
        }
        op = self._rvs[0].owner.op
        if isinstance(op, CustomSymbolicDistRV):
            with contextlib.suppress(NotImplementedError, ValueError):
                return self._dist(0, self.parameters, **formulas, dist=self._drawn)
        own = getattr(type(op), "_random_fn", type(op))
        if not getattr(own, "__qualname__", "").startswith(default_not_implemented.__name__):
            # It has the name of what draws in PyMC, for messages.
            formulas["random"] = functools.update_wrapper(
                functools.partial(self._random), own, updated=()
            )
        return self._dist(0, self.parameters, **formulas)

    def after(self, earlier: Sequence[Node]) -> Node:
        """Return that of the next of several. The last has their whole density."""

        def logp(value: Node, *arguments: Node) -> Node:
            if len(earlier) + 1 < len(self._rvs):
                return tensor.zeros_like(value, "float64")
            return self.joint_logp(*arguments[: len(earlier)], value, *arguments[len(earlier) :])

        return self._dist(len(earlier), [*earlier, *self.parameters], logp=logp)
