"""Distributions that users define, by their formulas or by how to draw from them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.distributions import density, shapes
from ppl.distributions.base import Distribution, Size
from ppl.distributions.compound.components import component_is_point_mass, component_logp
from ppl.distributions.compound.maps import NoDensityError, derive
from ppl.distributions.domains import Component, Domain, Range
from ppl.distributions.leaves import distribution_of, random_leaves, random_variable
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.axes import sum_last
from ppl.distributions.regions import Region
from ppl_core import ops
from ppl_core.graph.extents import broadcast_shapes
from ppl_core.graph.node import FLOAT, INT, Node, Shape, ShapeError, constant
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import toposort
from ppl_core.tensor import as_tensor
from ppl_core.tensor.convert import as_dtype

Function = Callable[..., Any]
CoreAxes = list[tuple[str, ...]]


def _core_axes(
    count: int, signature: str | None, ndim_supp: int | None, ndims_params: Sequence[int] | None
) -> CoreAxes:
    """Name the axes that are not batch axes: of each parameter, and last of the value."""
    if signature is None:
        ranks = [*([0] * count if ndims_params is None else ndims_params), ndim_supp or 0]
        axes = [tuple([f"{k}.{axis}" for axis in range(rank)]) for k, rank in enumerate(ranks)]
    elif re.fullmatch(r"(\([\w,]*\),?)*->\([\w,]*\)", compact := signature.replace(" ", "")):
        axes = [tuple(re.findall(r"\w+", group)) for group in re.findall(r"\(.*?\)", compact)]
    else:
        raise ValueError(f"`signature` must look like '(n),()->(n)', not {signature!r}")
    if len(axes) != count + 1:
        raise ValueError(f"it has {count} parameters, but a signature for {len(axes) - 1}")
    return axes


def _event_shape(axes: CoreAxes, arguments: Sequence[Node], kwargs: dict[str, Any]) -> Shape:
    lengths: dict[str, Any] = {name: int(name) for name in axes[-1] if name.isdigit()}
    for names, x in zip(axes, arguments, strict=False):
        lengths.update(zip(reversed(names), reversed(x.shape), strict=False))
    if all(name in lengths for name in axes[-1]):
        return tuple([lengths[name] for name in axes[-1]])
    requested = shapes.requested_event_shape(kwargs, len(axes[-1]))
    if requested is None:
        raise ValueError("the parameters do not give the shape of a value: add `shape` or `dims`")
    return requested


def any_values(x: Node, ndim: int) -> Domain:
    """A domain that takes a parameter as it is."""
    domain = Domain("a number", ndim=ndim, integer=x.dtype != FLOAT)
    domain.allows_infinity = True
    return domain


def _batch_of(x: Node, ndim: int) -> Shape:
    return x.shape[: max(x.ndim - ndim, 0)]


def _requested_size(kwargs: dict[str, Any], ndim: int, batches: Sequence[Shape]) -> Shape | None:
    """Return the batch shape asked for. That of observations follows the parameters' `batches`."""
    if kwargs.get("shape") is None:
        return None if kwargs.get("size") is None else shapes.to_shape(kwargs["size"])
    shape = shapes.to_shape(kwargs["shape"])
    size = tuple(shape[: len(shape) - ndim])
    for batch in batches if isinstance(shape, shapes.ObservedShape) else ():
        if shapes.fits(batch, size):
            size = shapes.batch_shape(batch, (), shapes.ObservedShape(size))
    return size


def _summed_axes(logp: Function, value: Node, arguments: Sequence[Node], batch: Shape) -> int:
    """Count the last batch axes along which `logp` does not give one term for each case."""
    terms, cases = shapes.now(as_tensor(logp(value, *arguments)).shape), shapes.now(batch)
    shared = min(len(terms), len(cases))
    return len(cases) - (shared if terms[:shared] == cases[:shared] else 0)


def _generator(expression: Node, arguments: Sequence[Node]) -> tuple[dict[str, Node], str]:
    """Return what `dist` gave as a parameter, and why it has no density, if it has none."""
    try:
        return {"source": derive(expression, random_leaves(arguments))}, ""
    except NoDensityError as reason:
        return {"expression": expression}, f"no density follows from `dist` ({reason}): give `logp`"


def _domains(
    params: dict[str, Node], ranks: Sequence[int], batch: Shape, event: Shape
) -> dict[str, Domain]:
    """A parameter that does not broadcast to the cases goes to each of them whole."""
    domains: dict[str, Domain] = {}
    for (name, x), rank in zip(params.items(), ranks, strict=False):
        domains[name] = any_values(x, rank if shapes.fits(_batch_of(x, rank), batch) else x.ndim)
    if "source" in params:
        domains["source"] = Component(len(event) - distribution_of(params["source"]).event_ndim)
    if "expression" in params:
        domains["expression"] = any_values(params["expression"], len(event))
    return domains


class CustomDist(Distribution):
    """A distribution made of the user's functions, which take `dist_params` by position.

    `logp(value, *params)` and `logcdf(value, *params)` work on tensors. For draws there is either
    `random(*params, rng=, size=)`, on arrays, or `dist(*params, size)`, which returns an expression
    in `.dist()` variables. From a `dist` that is an invertible elementwise function of one such
    variable, the density follows without `logp`. `support_point(rv, size, *params)` starts chains.
    """

    functions: dict[str, Function]
    argument_ndims: list[int]
    refusal = "this CustomDist has no density: give `logp`, or a `dist` from which it follows"
    summed_ndim: int
    """How many of the event's axes the user's functions take for batch axes."""

    @classmethod
    def define(cls, name: str, *args: Any, **kwargs: Any) -> Any:
        return super().define(name, *args, _example=kwargs.get("observed"), **kwargs)

    @classmethod
    def dist(
        cls,
        *dist_params: Any,
        dist: Function | None = None,
        random: Function | None = None,
        logp: Function | None = None,
        logcdf: Function | None = None,
        support_point: Function | None = None,
        ndim_supp: int | None = None,
        ndims_params: Sequence[int] | None = None,
        signature: str | None = None,
        dtype: Any = "floatX",
        class_name: str | None = None,
        _example: Any = None,
        **kwargs: Any,
    ) -> Node:
        if any(map(callable, dist_params)):
            raise TypeError("functions go by keyword, as in `logp=...`; parameters go by position")
        if dist is not None and random is not None:
            raise ValueError("give `dist` or `random`, not both")
        named = {"random": random, "logp": logp, "logcdf": logcdf, "support_point": support_point}
        for name, function in (named | {"dist": dist}).items():
            if not (function is None or callable(function)):
                raise TypeError(f"`{name}` must be a function, not {function!r}")
        arguments = [as_tensor(x) for x in dist_params]
        axes = _core_axes(len(arguments), signature, ndim_supp, ndims_params)
        ranks, ndim = [len(names) for names in axes[:-1]], len(axes[-1])
        batches = list(map(_batch_of, arguments, ranks))
        size = _requested_size(kwargs, ndim, batches)
        params = {f"dist_params[{k}]": x for k, x in enumerate(arguments)}
        refusal = cls.refusal
        if dist is None:
            event, dtype = _event_shape(axes, arguments, kwargs), as_dtype(dtype)
            batch = broadcast_shapes([(), *batches], *arguments) if size is None else size
        else:
            expression = as_tensor(dist(*arguments, size))
            generator, refusal = _generator(expression, arguments)
            params |= generator
            if "source" in params:
                ndim = max(ndim, distribution_of(params["source"]).event_ndim)
            if expression.ndim < ndim:
                raise ShapeError(f"`dist` must return at least {ndim} axes, not {expression.ndim}")
            event, dtype = expression.shape[expression.ndim - ndim :], expression.dtype
            batch = _requested_size(kwargs, ndim, batches) or _batch_of(expression, ndim)
        dtype, summed = FLOAT if dtype == FLOAT else INT, 0
        if logp is not None and batch:
            value = variable(None, batch + event, dtype)
            if _example is not None:  # Some operations, such as masks, need the actual values.
                value = ops.broadcast_to(as_tensor(_example, dtype=dtype), value.shape)
            summed = _summed_axes(logp, value, arguments, batch)
        if summed:  # Those axes hold one event, whether or not the user says so.
            batch, event = batch[:-summed], batch[-summed:] + event
            ranks = [x.ndim for x in arguments]
            kwargs = {**kwargs, "shape": batch + event, "size": None}
        attributes = {
            "functions": {name: function for name, function in named.items() if function},
            "argument_ndims": [x.ndim for x in arguments],
            "refusal": refusal,
            "summed_ndim": summed,
            "parameters": _domains(params, ranks, batch, event),
            "dtype": dtype,
            "support": Range(ndim=len(event), integer=dtype == INT, allows_infinity=True),
        }
        return cls.create(params, event_shape=event, attributes=attributes, **kwargs)

    @staticmethod
    def _arguments(params: dict[str, Any]) -> list[Any]:
        return [x for name, x in params.items() if name.startswith("dist_params")]

    def region(self) -> Region | None:
        source = self.params.get("source")
        return Region() if source is None else distribution_of(source).region()

    def is_point_mass(self, value: Node, **params: Node) -> Node:
        if self.is_discrete or self.event_ndim:
            return super().is_point_mass(value, **params)
        return component_is_point_mass(params["source"], value)

    def logp(self, value: Node, **params: Node) -> Node:
        if "logp" not in self.functions:
            if "source" not in params:
                raise NotImplementedError(self.refusal)
            return sum_last(component_logp(params["source"], value), self.parameters["source"].ndim)
        cases = broadcast_shapes([_batch_of(value, self.event_ndim), self.implied_shape()])
        result = as_tensor(self.functions["logp"](value, *self._arguments(params)))
        if result.ndim < len(cases) and value in toposort([result]):
            raise ShapeError(
                f"`logp` must return shape {shapes.now(cases)}, with one term for each value, "
                f"not {shapes.now(result.shape)}: leave out its sum, or give a `signature`"
            )
        return sum_last(result, max(result.ndim - len(cases), 0))

    def logcdf(self, value: Node, **params: Node) -> Node:
        if "logcdf" in self.functions:
            return as_tensor(self.functions["logcdf"](value, *self._arguments(params)))
        if "source" not in params or self.event_ndim:
            raise NotImplementedError("this CustomDist has no CDF: give `logcdf`")
        return density.logcdf(params["source"], value)

    def logccdf(self, value: Node, **params: Node) -> Node:
        if "logcdf" in self.functions or "source" not in params or self.event_ndim:
            return ops.log1mexp(self.logcdf(value, **params))
        return density.logccdf(params["source"], value)

    def support_point(self, **params: Node) -> Node:
        if "support_point" in self.functions:
            size = self.shape[: len(self.batch_shape) + self.summed_ndim] or None
            function = self.functions["support_point"]
            return as_tensor(function(random_variable(self), size, *self._arguments(params)))
        return density.support_point(params["source"]) if "source" in params else constant(0.0)

    def draw(self, noise: Noise, size: Size, **params: Node) -> Node | None:
        event: Any = self.event_shape
        if "source" in params:
            return noise.component(params["source"], size + event[: self.parameters["source"].ndim])
        if "expression" in params and params["expression"].static_size != math.prod(size + event):
            raise ShapeError("its `dist` gives too few independent values: pass `size` on")
        return params.get("expression")

    def random(self, rng: np.random.Generator, size: Size, **params: Any) -> np.ndarray:
        if "random" not in self.functions:
            raise NotImplementedError("this CustomDist has no draws: give `random` or `dist`")
        return self._draw_one_by_one(rng, size, params)

    def _draw_one_by_one(
        self, rng: np.random.Generator, size: Size, params: dict[str, np.ndarray]
    ) -> np.ndarray:
        """Call the user's `random` once for each draw, since it was written for one."""
        lead = len(size) - len(self.batch_shape)
        draws = np.empty(size + self.event_shape, self.dtype)  # type: ignore[arg-type]
        shape = draws.shape[lead:]
        batch = shape[: len(self.batch_shape) + self.summed_ndim]
        stacks = []
        for (name, array), ndim in zip(params.items(), self.argument_ndims, strict=True):
            missing = len(size) + self.core_ndim(name) - array.ndim
            array = array.reshape((1,) * missing + array.shape)
            # Axes that were added for broadcasting are dropped again.
            own = array.shape[lead:]
            while len(own) > ndim and own[0] == 1:
                own = own[1:]
            stacks.append(
                np.broadcast_to(array.reshape(array.shape[:lead] + own), size[:lead] + own)
            )
        for index in np.ndindex(size[:lead]):
            arguments = [np.array(stack[index]) for stack in stacks]
            draw = self.functions["random"](*arguments, rng=rng, size=batch or None)
            if isinstance(draw, Node):
                raise TypeError("`random` must return arrays; pass a function on tensors as `dist`")
            if np.size(draw) != math.prod(shape):
                raise ShapeError(f"`random` must return shape {shape}, not {np.shape(draw)}")
            draws[index] = np.reshape(draw, shape)
        return draws


class DensityDist(CustomDist):
    """An older name of `CustomDist`."""
