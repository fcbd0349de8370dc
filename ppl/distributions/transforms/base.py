"""What a transform is, and those of numbers and vectors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ppl.distributions.leaves import known_value
from ppl.distributions.numerics.axes import sum_last
from ppl.distributions.regions import Region
from ppl_core import ops, tensor
from ppl_core.graph.node import CONSTANT, Node, as_node
from ppl_core.graph.variables import VARIABLE
from ppl_core.graph.walk import toposort
from ppl_core.tensor import as_tensor


class Transform:
    """A variable `x` under a transform is sampled as `x_{name}__`.

    `inputs` are, as in PyMC, two placeholders and then the distribution's parameters.
    """

    name: str
    ndim_supp = 0
    """How many of the last axes it mixes."""

    def forward(self, value: Node, *inputs: Any) -> Node:
        raise NotImplementedError

    def backward(self, value: Node, *inputs: Any) -> Node:
        raise NotImplementedError

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        raise NotImplementedError

    def region(self, *inputs: Any) -> Region | None:
        """Return the values that `backward` reaches, if a region describes them."""
        return None

    def increases(self, *inputs: Any) -> bool:
        """Whether `backward` is certain to be an increasing function of each element alone."""
        return False

    def for_sampling(self) -> Transform:
        """Return a transform onto the same values, in which the sampler moves better, or self."""
        return self

    def rewritten(self, rewrite: Callable[[Node], Node]) -> Transform:
        """Pass the tensors that it holds through `rewrite`. If none changes, return self."""
        return self

    def __repr__(self) -> str:
        return f"<transform {self.name}>"


def vectors_for(value: Any, transform: Transform) -> Node:
    x = as_tensor(value)
    if not x.ndim:
        raise ValueError(f"the {transform.name} transform needs a vector: give a `shape`")
    return x


class _Increasing(Transform):
    bounds: tuple[float, float]

    def region(self, *inputs: Any) -> Region:
        return Region.between(*self.bounds)

    def increases(self, *inputs: Any) -> bool:
        return True


class LogTransform(_Increasing):
    name = "log"
    bounds = (0.0, np.inf)

    def forward(self, value: Node, *inputs: Any) -> Node:
        return ops.log(as_tensor(value))

    def backward(self, value: Node, *inputs: Any) -> Node:
        return ops.exp(as_tensor(value))

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        return as_tensor(value)


class LogOddsTransform(_Increasing):
    name = "logodds"
    bounds = (0.0, 1.0)

    def forward(self, value: Node, *inputs: Any) -> Node:
        p = as_tensor(value)
        return ops.log(p) - ops.log1p(-p)

    def backward(self, value: Node, *inputs: Any) -> Node:
        return ops.sigmoid(as_tensor(value))

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        x = as_tensor(value)
        return -ops.softplus(x) - ops.softplus(-x)


class LogExpM1(_Increasing):
    """The inverse of softplus: like `log` near 0, and like the identity far from it."""

    name = "log_exp_m1"
    bounds = (0.0, np.inf)

    def forward(self, value: Node, *inputs: Any) -> Node:
        x = as_tensor(value)
        return x + ops.log(-ops.expm1(-x))

    def backward(self, value: Node, *inputs: Any) -> Node:
        return ops.softplus(as_tensor(value))

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        return -ops.softplus(-as_tensor(value))


class CircularTransform(Transform):
    """Angles, from `lower` to `upper`, which are one turn apart."""

    name = "circular"

    def __init__(self, lower: float = -math.pi, upper: float = math.pi) -> None:
        self.lower, self.upper = lower, upper

    def region(self, *inputs: Any) -> Region:
        return Region.between(self.lower, self.upper)

    def for_sampling(self) -> Transform:
        return _Ring(self.lower, self.upper)

    def _angle_of(self, x: Node, y: Node) -> Node:
        return ops.arctan2(y, x) + 0.5 * (self.lower + self.upper)

    def _direction_of(self, value: Node) -> tuple[Node, Node]:
        angle = as_tensor(value) - 0.5 * (self.lower + self.upper)
        return ops.cos(angle), ops.sin(angle)

    def forward(self, value: Node, *inputs: Any) -> Node:
        return as_tensor(value)

    def backward(self, value: Node, *inputs: Any) -> Node:
        return self._angle_of(*self._direction_of(value))

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        return ops.zeros(as_tensor(value).shape)


class _Ring(CircularTransform):
    """An angle as the direction of a point in the plane, whose distance is normal around 1.

    On a line the density repeats for ever, and a trajectory never turns. An interval would cut it.
    """

    name = "ring"
    WIDTH = 0.15
    """Wider rings have a funnel at the centre, and narrower ones need short steps."""

    def forward(self, value: Node, *inputs: Any) -> Node:
        return ops.stack(self._direction_of(value), as_tensor(value).ndim)

    def backward(self, value: Node, *inputs: Any) -> Node:
        return self._angle_of(value[..., 0], value[..., 1])

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        """It includes the density of the distance, which integrates to 1."""
        radius = ops.sqrt(sum_last(value * value))
        normaliser = math.log(self.WIDTH * math.sqrt(math.tau))
        return -0.5 * ((radius - 1) / self.WIDTH) ** 2 - ops.log(radius) - normaliser


def _is_finite(bound: Node | None) -> bool | Node:
    """Say whether a bound binds: once for all its elements where that is known."""
    if bound is None:
        return False
    array = known_value(bound)
    if array is not None:
        finite = np.isfinite(array)
        return bool(finite.all()) if finite.all() or not finite.any() else ops.isfinite(bound)
    leaves = [x.attr.value if x.op is VARIABLE else x for x in toposort([bound])]
    arrays = (x.attr.array for x in leaves if x is not None and x.op is CONSTANT)
    return ops.isfinite(bound) if any(np.isinf(array).any() for array in arrays) else True


def _select(condition: bool | Node, yes: Callable[[], Node], no: Callable[[], Node]) -> Node:
    if isinstance(condition, bool):
        return yes() if condition else no()
    return ops.where(condition, yes(), no())


class Interval(Transform):
    """Between bounds that may be tensors, infinite or None.

    `bounds_fn(*inputs)` gives the bounds from the distribution's parameters instead.
    """

    name = "interval"

    def __init__(
        self, lower: Any = None, upper: Any = None, *, bounds_fn: Callable[..., Any] | None = None
    ) -> None:
        if (bounds_fn is None) == (lower is None and upper is None):
            raise ValueError("Interval needs `lower` or `upper`, or else `bounds_fn`")
        self.lower, self.upper = [b if b is None else as_tensor(b) for b in (lower, upper)]
        self.bounds_fn = bounds_fn

    def _bounds(self, inputs: Sequence[Any]) -> list[Node | None]:
        bounds = self.bounds_fn(*inputs) if self.bounds_fn else (self.lower, self.upper)
        return [b if b is None else ops.as_float(as_tensor(b)) for b in bounds]

    def region(self, *inputs: Any) -> Region:
        return Region.between(*self._bounds(inputs))  # type: ignore[arg-type]

    def increases(self, *inputs: Any) -> bool:
        lower, upper = self._bounds(inputs)
        return _is_finite(lower) is True or _is_finite(upper) is False

    def rewritten(self, rewrite: Callable[[Node], Node]) -> Transform:
        lower, upper = [b if b is None else rewrite(b) for b in (self.lower, self.upper)]
        return self if lower is self.lower and upper is self.upper else type(self)(lower, upper)

    def _by_case(
        self,
        inputs: Sequence[Any],
        both: Callable[[Any, Any], Node],
        above: Callable[[Any], Node],
        below: Callable[[Any], Node],
        free: Node,
    ) -> Node:
        lower, upper = self._bounds(inputs)
        has_upper = _is_finite(upper)
        return _select(
            _is_finite(lower),
            lambda: _select(has_upper, lambda: both(lower, upper), lambda: above(lower)),
            lambda: _select(has_upper, lambda: below(upper), lambda: free),
        )

    def forward(self, value: Node, *inputs: Any) -> Node:
        x = as_tensor(value)
        return self._by_case(
            inputs,
            both=lambda a, b: ops.log(x - a) - ops.log(b - x),
            above=lambda a: ops.log(x - a),
            below=lambda b: ops.log(b - x),
            free=x,
        )

    def backward(self, value: Node, *inputs: Any) -> Node:
        x = as_tensor(value)
        return self._by_case(
            inputs,
            # A weighted mean is accurate at both ends, where `a + (b - a) * p` is at one.
            both=lambda a, b: a * ops.sigmoid(-x) + b * ops.sigmoid(x),
            above=lambda a: a + ops.exp(x),
            below=lambda b: b - ops.exp(x),
            free=x,
        )

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        x = as_tensor(value)
        return self._by_case(
            inputs,
            both=lambda a, b: ops.log(b - a) + logodds.log_jac_det(x),
            above=lambda _: x,
            below=lambda _: x,
            free=ops.zeros(x.shape),
        )


class Ordered(Transform):
    """Vectors that increase, or decrease, along their last axis, and may have to be positive."""

    name = "ordered"
    ndim_supp = 1

    def __init__(self, positive: bool = False, ascending: bool = True) -> None:
        self.positive, self.ascending = positive, ascending

    def region(self, *inputs: Any) -> Region:
        return Region.between(0.0 if self.positive else None, None, 1 if self.ascending else -1)

    def forward(self, value: Node, *inputs: Any) -> Node:
        x = vectors_for(value, self)
        x = x if self.ascending else x[..., ::-1]
        first = ops.log(x[..., :1]) if self.positive else x[..., :1]
        return ops.concatenate([first, ops.log(x[..., 1:] - x[..., :-1])], x.ndim - 1)

    def backward(self, value: Node, *inputs: Any) -> Node:
        y = vectors_for(value, self)
        if self.positive:
            steps = ops.exp(y)
        else:
            steps = ops.concatenate([y[..., :1], ops.exp(y[..., 1:])], y.ndim - 1)
        x = tensor.cumsum(steps, axis=-1)
        return x if self.ascending else x[..., ::-1]

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        y = vectors_for(value, self)
        return sum_last(y if self.positive else y[..., 1:])


def _completed(y: Node, total: float) -> Node:
    """Append to each vector the element that brings its sum to `total`."""
    return ops.concatenate([y, (total - sum_last(y))[..., None]], y.ndim - 1)


class SimplexTransform(Transform):
    """Weights that sum to 1, as their centred logarithms without the last."""

    name = "simplex"
    ndim_supp = 1

    def region(self, *inputs: Any) -> Region:
        return Region.between(0.0, 1.0, total=1.0)

    def forward(self, value: Node, *inputs: Any) -> Node:
        logs = ops.log(vectors_for(value, self))
        return logs[..., :-1] - sum_last(logs)[..., None] / logs.shape[-1]

    def _log_weights(self, value: Node) -> Node:
        logs = _completed(vectors_for(value, self), 0.0)
        return logs - ops.logsumexp(logs, [logs.ndim - 1])[..., None]

    def backward(self, value: Node, *inputs: Any) -> Node:
        return ops.exp(self._log_weights(value))

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        logs = self._log_weights(value)
        return ops.log(as_node(logs.shape[-1])) + sum_last(logs)


class SumTo1(Transform):
    """Vectors that sum to 1, without their last element."""

    name = "sumto1"
    ndim_supp = 1

    def region(self, *inputs: Any) -> Region:
        return Region(total=1.0)

    def forward(self, value: Node, *inputs: Any) -> Node:
        return vectors_for(value, self)[..., :-1]

    def backward(self, value: Node, *inputs: Any) -> Node:
        return _completed(vectors_for(value, self), 1.0)

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        return ops.zeros(vectors_for(value, self).shape[:-1])


class Chain(Transform):
    """Transforms one after the other; the first is the one applied to the variable."""

    name = "chain"

    def __init__(self, transform_list: Sequence[Transform]) -> None:
        self.transform_list = list(transform_list)
        self.ndim_supp = max(getattr(step, "ndim_supp", 0) for step in self.transform_list)

    def rewritten(self, rewrite: Callable[[Node], Node]) -> Transform:
        old = self.transform_list
        new = [x.rewritten(rewrite) if isinstance(x, Transform) else x for x in old]
        return self if new == old else Chain(new)

    def forward(self, value: Node, *inputs: Any) -> Node:
        for step in self.transform_list:
            value = step.forward(value, *inputs)
        return value

    def backward(self, value: Node, *inputs: Any) -> Node:
        for step in reversed(self.transform_list):
            value = step.backward(value, *inputs)
        return value

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        terms = []
        for step in reversed(self.transform_list):
            terms.append(step.log_jac_det(value, *inputs))
            value = step.backward(value, *inputs)
        ndim = min(term.ndim for term in terms)
        return reduce(ops.add, [sum_last(term, term.ndim - ndim) for term in terms])


log = LogTransform()
logodds = LogOddsTransform()
log_exp_m1 = LogExpM1()
circular = CircularTransform()
ordered = Ordered()
simplex = SimplexTransform()
sum_to_1 = SumTo1()
