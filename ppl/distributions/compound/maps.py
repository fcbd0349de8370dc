"""The distribution of an elementwise function of a random variable, one step at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ppl.distributions import density
from ppl.distributions.base import Distribution, Size
from ppl.distributions.compound.censored import Censored
from ppl.distributions.compound.components import component_is_point_mass, component_logp
from ppl.distributions.compound.running import RunningSum
from ppl.distributions.domains import TRUE, Component, Domain, Range, component, real
from ppl.distributions.leaves import distribution_of, is_random, known_value, random_leaves
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.axes import stretch_last, sum_last
from ppl.distributions.numerics.tails import logdiffexp
from ppl.distributions.regions import Region
from ppl.distributions.shapes import now
from ppl_core import ops
from ppl_core.graph.node import Node, constant, scalar_of
from ppl_core.ops.cumulative import CUMSUM

Formula = Callable[[Node, Node], Node]


@dataclass(frozen=True)
class Step:
    """A function `y = forward(x, c)`, with `x = inverse(y, c)` and `log |dx/dy|` at `(y, c)`."""

    forward: Formula
    inverse: Formula
    log_slope: Formula
    lower: float | None = None
    upper: float | None = None
    """The bounds of y."""
    increases: Callable[[Node], Node] = lambda _: TRUE
    operand: Domain = real


def _unary(
    forward: Callable[[Node], Node],
    inverse: Callable[[Node], Node],
    log_slope: Callable[[Node], Node],
    *bounds: float,
    **fields: Any,
) -> Step:
    formulas = [lambda x, _, f=f: f(x) for f in (forward, inverse, log_slope)]
    return Step(*formulas, *bounds, **fields)  # type: ignore[arg-type]


def _flat(*_: Node) -> Node:
    return constant(0.0)


def _root_slope(y: Node, c: Node) -> Node:
    return ops.xlogy(1 / c - 1, abs(y)) - ops.log(abs(c))


def _is_positive(c: Node) -> Node:
    return c > 0


nonzero = Domain("other than 0", lambda c: ops.not_equal(c, 0))
_STEPS = {
    "shift": Step(ops.add, ops.subtract, _flat),
    "negative": _unary(ops.negative, ops.negative, _flat, increases=lambda _: constant(False)),
    "scale": Step(
        ops.multiply,
        ops.divide,
        lambda _, c: -ops.log(abs(c)),
        increases=_is_positive,
        operand=nonzero,
    ),
    "power": Step(
        ops.power,
        lambda y, c: ops.power(y, 1 / c),
        _root_slope,
        lower=0,
        increases=_is_positive,
        operand=nonzero,
    ),
    "odd power": Step(ops.power, lambda y, c: ops.sign(y) * ops.power(abs(y), 1 / c), _root_slope),
    "reciprocal": _unary(lambda x: 1 / x, lambda y: 1 / y, lambda y: -2 * ops.log(abs(y))),
    "abs": _unary(ops.absolute, lambda y: y, _flat, 0),
    "exp": _unary(ops.exp, ops.log, lambda y: -ops.log(y), 0),
    "expm1": _unary(ops.expm1, ops.log1p, lambda y: -ops.log1p(y), -1),
    "log": _unary(ops.log, ops.exp, lambda y: y),
    "log1p": _unary(ops.log1p, ops.expm1, lambda y: y),
    "sigmoid": _unary(
        ops.sigmoid,
        lambda y: ops.log(y) - ops.log1p(-y),
        lambda y: -ops.log(y) - ops.log1p(-y),
        0,
        1,
    ),
    "softplus": _unary(
        ops.softplus, lambda y: y + ops.log1mexp(-y), lambda y: -ops.log1mexp(-y), 0
    ),
    "tanh": _unary(ops.tanh, ops.arctanh, lambda y: -ops.log1p(y) - ops.log1p(-y), -1, 1),
    "sinh": _unary(ops.sinh, ops.arcsinh, lambda y: -0.5 * ops.log1p(y * y)),
    "arcsinh": _unary(ops.arcsinh, ops.sinh, lambda y: ops.logaddexp(y, -y) - math.log(2)),
}


class Mapped(Distribution):
    """The distribution of one step applied to `source`, with the other operand `c`."""

    kind: str

    @property
    def step(self) -> Step:
        return _STEPS[self.kind]

    @classmethod
    def dist(cls, kind: str, source: Node, c: Any = 1) -> Node:
        inner = distribution_of(source)
        if inner.is_discrete and kind not in ("shift", "negative"):
            raise NoDensityError(
                "of a discrete distribution, only whole shifts and `-` are followed"
            )
        if inner.has_point_mass and kind not in ("shift", "negative"):
            raise NoDensityError("of values with point masses, only shifts and `-` are followed")
        domain = Range(integer=True) if inner.is_discrete else _STEPS[kind].operand
        operand = domain.checked("the other operand", c)
        ndim = inner.event_ndim
        if ndim:
            if kind == "abs":
                raise NoDensityError("`abs` and even powers are followed for scalar events only")
            operand = stretch_last(operand, *inner.event_shape)
            domain = Domain("", integer=inner.is_discrete, ndim=ndim)
        step = _STEPS[kind]
        closed = "both" if kind == "abs" else "neither"
        attributes = {
            "kind": kind,
            "dtype": inner.dtype,
            "parameters": {"source": component, "c": domain},
            "support": Range(
                step.lower, step.upper, closed=closed, ndim=ndim, integer=inner.is_discrete
            ),
        }
        params = {"source": source, "c": operand}
        return cls.create(params, event_shape=inner.event_shape, attributes=attributes)

    def region(self) -> Region:
        step, c = self.step, self.params["c"]
        own, inner = (
            Region.between(step.lower, step.upper),
            distribution_of(self.params["source"]).region(),
        )
        is_monotone = self.kind not in ("abs", "reciprocal") and (self.kind != "power" or c.is_data)
        if inner is None or not is_monotone or (inner.lower is None and inner.upper is None):
            return own
        ends = [None if x is None else step.forward(x, c) for x in (inner.lower, inner.upper)]

        def end(side: int, otherwise: Any) -> Node:
            rising, falling = [otherwise if x is None else x for x in (ends[side], ends[1 - side])]
            return ops.where(step.increases(c), rising, falling)

        return Region.between(
            end(0, -np.inf if step.lower is None else step.lower),
            end(1, np.inf if step.upper is None else step.upper),
        )

    def is_point_mass(self, value: Node, source: Node, c: Node) -> Node:
        return component_is_point_mass(source, self.step.inverse(value, c))

    def logp(self, value: Node, source: Node, c: Node) -> Node:
        step = self.step
        x = step.inverse(value, c)
        if self.kind == "abs":
            return ops.logaddexp(component_logp(source, x), component_logp(source, -x))
        slopes = stretch_last(step.log_slope(value, c), *self.event_shape)
        return component_logp(source, x) + sum_last(slopes, self.event_ndim)

    def _tail(self, value: Node, source: Node, c: Node, upper: bool) -> Node:
        if self.event_ndim:
            raise NotImplementedError("a distribution of vectors has no CDF")
        step = self.step
        x = step.inverse(value, c)
        tails = [partial(density.logcdf, source), partial(density.logccdf, source)]
        below, above = tails
        if self.kind == "abs":
            return ops.logaddexp(above(x), below(-x)) if upper else logdiffexp(below(x), below(-x))
        same, other = reversed(tails) if upper else tails
        if self.kind == "reciprocal":  # It decreases on each side of 0.
            excludes_zero = value >= 0 if upper else value < 0
            between = logdiffexp(same(0.0), same(x))
            return ops.where(excludes_zero, between, ops.logaddexp(same(0.0), other(x)))
        increases = step.increases(c)
        if increases is TRUE:
            return same(x)
        return ops.where(increases, same(x), other(x - int(self.is_discrete)))

    def logcdf(self, value: Node, source: Node, c: Node) -> Node:
        return self._tail(value, source, c, upper=False)

    def logccdf(self, value: Node, source: Node, c: Node) -> Node:
        return self._tail(value, source, c, upper=True)

    def support_point(self, source: Node, c: Node) -> Node:
        x = density.support_point(source)
        if self.kind in ("abs", "odd power", "reciprocal"):
            x = ops.where(ops.equal(x, 0), 1.0, x)
        return self.step.forward(x, c)

    def draw(self, noise: Noise, size: Size, source: Node, c: Node) -> Node:
        return self.step.forward(noise.component(source, size), c)


class NoDensityError(NotImplementedError):
    """An expression in random variables whose density ppl cannot derive."""


def _is_never_negative(source: Node) -> bool:
    distribution = distribution_of(source)
    support = distribution.support_given(**distribution.params)
    lower = support.lower if isinstance(support, Range) else None
    bound = None if lower is None else known_value(lower)
    return bound is not None and bool((bound >= 0).all())


def _power(source: Node, exponent: Node) -> Node:
    power = scalar_of(exponent)
    if _is_never_negative(source) or power is None or power != round(power):
        return Mapped.dist("power", source, exponent)
    if power % 2 == 0:
        return Mapped.dist("power", Mapped.dist("abs", source), exponent)
    odd = source if abs(power) == 1 else Mapped.dist("odd power", source, abs(power))
    return odd if power > 0 else Mapped.dist("reciprocal", odd)


def _binary(op: Any, source: Node, c: Node, source_is_first: bool) -> Node | None:
    if op is ops.add:
        return Mapped.dist("shift", source, c)
    if op is ops.multiply:
        return Mapped.dist("scale", source, c)
    if op is ops.subtract and source_is_first:
        return Mapped.dist("shift", source, -c)
    if op is ops.subtract:
        return Mapped.dist("shift", Mapped.dist("negative", source), c)
    if op is ops.divide and source_is_first:
        return Mapped.dist("scale", source, 1 / c)
    if op is ops.divide:
        return Mapped.dist("scale", _power(source, constant(-1.0)), c)
    if op is ops.power and source_is_first:
        return _power(source, c)
    if op is ops.power:
        return Mapped.dist("exp", Mapped.dist("scale", source, ops.log(c)))
    if op is ops.maximum:
        return Censored.dist(source, lower=c)
    if op is ops.minimum:
        return Censored.dist(source, upper=c)
    return None


def _single(op: Any, source: Node) -> Node | None:
    if op is ops.sqrt:
        return _power(source, constant(0.5))
    if op is ops.multiply:  # by itself
        return _power(source, constant(2.0))
    if op is ops.exp2:
        return Mapped.dist("exp", Mapped.dist("scale", source, math.log(2)))
    if op in (ops.log2, ops.log10):
        base = 2 if op is ops.log2 else 10
        return Mapped.dist("scale", Mapped.dist("log", source), 1 / math.log(base))
    return Mapped.dist(op.name, source) if op.name in _STEPS else None


def derive(expression: Node, given: Collection[Node]) -> Node:
    """Return a `.dist()` that is distributed like `expression`, with the `given` leaves fixed."""

    def is_noisy(x: Node) -> bool:
        return any(leaf.name is None and leaf not in given for leaf in random_leaves([x]))

    def require_plain(leaf: Node) -> None:
        distribution = distribution_of(leaf)
        for name, x in distribution.params.items():
            if isinstance(distribution.parameters[name], Component):
                require_plain(x)
            elif is_noisy(x):
                raise NoDensityError("a `.dist()` is a parameter of another")

    if is_random(expression) and is_noisy(expression):
        require_plain(expression)
        return expression
    op, inputs = expression.op, expression.inputs
    if op is ops.where and inputs[0].op is ops.less and inputs[0].inputs[1] is inputs[1]:  # `clip`
        x, capped = inputs[0].inputs[0], inputs[2]
        if capped is x or (capped.op is ops.minimum and capped.inputs[0] is x):
            return derive(ops.maximum(capped, inputs[1]), given)
    noisy = list(dict.fromkeys(filter(is_noisy, inputs)))
    if len(noisy) != 1:
        raise NoDensityError(f"`{op.name}` combines random values" if noisy else "it is not random")
    result = None
    if op is CUMSUM and not expression.attr.reverse:
        source = derive(noisy[0], given)
        result = RunningSum.dist(source, expression.attr.axis - expression.ndim)
    elif isinstance(op, ops.Elementwise):
        if now(noisy[0].shape) != now(expression.shape):
            raise NoDensityError("one random value is shared among elements: pass `size` on")
        source, others = derive(noisy[0], given), [x for x in inputs if x is not noisy[0]]
        if len(others) == 1:
            result = _binary(op, source, others[0], inputs[0] is noisy[0])
        elif not others:
            result = _single(op, source)
    if result is None:
        raise NoDensityError(f"`{op.name}` is not among the functions that it can invert")
    return result
