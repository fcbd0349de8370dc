"""Sets of values: where a parameter may lie, and where a distribution has its mass."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from ppl.distributions import transforms
from ppl.distributions.leaves import distribution_of, is_random, known_value
from ppl.distributions.transforms.base import Transform
from ppl.errors import user_stacklevel
from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, constant, scalar_of
from ppl_core.tensor import as_tensor

TRUE = constant(True)
SUM_TOLERANCE = 1e-5
"""How far from 1 weights may sum: enough for float32, or for six printed digits."""
_ROUNDING = 0.025
"""The same for weights typed with two digits."""


def all_of(conditions: Iterable[Node]) -> Node:
    """Join conditions with `&`, leaving out those that are known to hold."""
    open_conditions = [x for x in conditions if x is not TRUE]
    return reduce(ops.bit_and, open_conditions) if open_conditions else TRUE


def all_within(condition: Node, ndim: int) -> Node:
    """Reduce a condition over its last `ndim` axes."""
    if not ndim or condition is TRUE:
        return condition
    return ops.all(condition, range(condition.ndim - ndim, condition.ndim))


def first_failure(holds: np.ndarray, values: np.ndarray | None = None, ndim: int = 0) -> str:
    """Say where a condition first fails, and on which of `values`, as in "-1.0 in row 3"."""
    index = tuple(map(int, np.unravel_index(np.argmin(holds), holds.shape)))
    place = "" if not index else f" in row {index[0]}" if len(index) == 1 else f" at index {index}"
    if values is None:
        return place
    core = values.shape[values.ndim - ndim :]
    value = np.broadcast_to(values, holds.shape + core)[index]
    return (np.array2string(value, threshold=12) if ndim else repr(value.item())) + place


class Domain:
    """A set of arrays of rank `ndim`.

    `test` maps a tensor to a condition on each such array, without their axes. `description`
    completes the sentence "it must be ...". `transform` maps the set to unconstrained numbers.
    """

    allows_infinity = False

    def __init__(
        self,
        description: str,
        test: Callable[[Node], Node] | None = None,
        *,
        ndim: int = 0,
        transform: Transform | None = None,
        integer: bool = False,
    ) -> None:
        self.description = description
        self.ndim = ndim
        self.integer = integer
        self.test = test
        self.own_transform = transform

    def contains(self, x: Node) -> Node:
        return TRUE if self.test is None else self.test(x)

    def transform(self) -> Transform | None:
        return self.own_transform

    def core_ndim(self, x: Node) -> int:
        """How many of a parameter's last axes are not batch axes."""
        return self.ndim

    def checked(self, name: str, value: Any) -> Node:
        """Convert a parameter. Raise if constants or data already put it outside the domain."""
        if value is None:
            raise TypeError(f"the parameter `{name}` is missing")
        x = as_tensor(value)
        if x.ndim < self.ndim:
            raise ValueError(f"`{name}` must have at least {self.ndim} axes, but it has {x.ndim}")
        array = known_value(x)
        if array is not None:
            self.require(f"`{name}`", array)
        return x if self.integer else ops.as_float(x)

    def require(self, subject: str, array: np.ndarray) -> None:
        """Raise, naming the first value and its row, unless the domain holds all of `array`."""
        if array.dtype.kind == "f":
            usable = ~np.isnan(array) if self.allows_infinity else np.isfinite(array)
            if not usable.all():
                wanted = "a number" if self.allows_infinity else "finite"
                raise ValueError(f"{subject} must be {wanted}, not {first_failure(usable, array)}")
        holds = known_value(self.contains(constant(array)))
        if holds is not None and not holds.all():
            found = first_failure(holds, array, self.ndim)
            raise ValueError(f"{subject} must be {self.description}, not {found}")


class Range(Domain):
    """The numbers between two bounds, which may be tensors. None is no bound.

    With `ndim` it is the arrays of such numbers. `closed` names the bounds that belong to it:
    "both", "lower", "upper" or "neither".
    """

    def __init__(
        self,
        lower: Any = None,
        upper: Any = None,
        *,
        closed: str = "both",
        ndim: int = 0,
        integer: bool = False,
        transform: Transform | None = None,
        allows_infinity: bool = False,
    ) -> None:
        self.lower, self.upper = _bound(lower, -np.inf), _bound(upper, np.inf)
        self.closed = closed
        self._has_lower = closed in ("both", "lower")
        self._has_upper = closed in ("both", "upper")
        self.allows_infinity = allows_infinity
        super().__init__(self._describe(integer), ndim=ndim, transform=transform, integer=integer)

    def _describe(self, integer: bool) -> str:
        def show(bound: Node, fallback: str) -> str:
            return fallback if scalar_of(bound) is None else f"{scalar_of(bound):.15g}"

        limits = []
        if self.lower is not None:
            relation = "at least" if self._has_lower else "above"
            limits.append(f"{relation} {show(self.lower, 'its lower bound')}")
        if self.upper is not None:
            relation = "at most" if self._has_upper else "below"
            limits.append(f"{relation} {show(self.upper, 'its upper bound')}")
        if integer:
            return ", ".join(["a whole number", " and ".join(limits)]).rstrip(", ")
        return " and ".join(limits) or "a real number"

    def contains(self, x: Node) -> Node:
        conditions = []
        if self.lower is not None:
            conditions.append((ops.less_equal if self._has_lower else ops.less)(self.lower, x))
        if self.upper is not None:
            conditions.append((ops.less_equal if self._has_upper else ops.less)(x, self.upper))
        if self.integer and x.dtype == FLOAT:
            conditions.append(ops.equal(ops.floor(x), x))
        return all_within(all_of(conditions), self.ndim)

    def sides(self) -> list[Range]:
        """Return the range above the lower bound and the range below the upper one."""
        above, below = copy.copy(self), copy.copy(self)
        above.upper = below.lower = None
        return [above, below]

    def transform(self) -> Transform | None:
        if self.own_transform is not None or self.integer:
            return self.own_transform
        if self.lower is None and self.upper is None:
            return None
        return transforms.Interval(self.lower, self.upper)


def _bound(bound: Any, absent: float) -> Node | None:
    if bound is None:
        return None
    node = as_tensor(bound)
    return None if scalar_of(node) == absent else node


class Component(Domain):
    """A parameter that is itself a distribution, made by `.dist()`.

    Its last `ndim` batch axes belong to one case of its owner, as a mixture's components do.
    """

    def __init__(self, ndim: int = 0) -> None:
        super().__init__("a distribution", ndim=ndim)

    def core_ndim(self, x: Node) -> int:
        return self.ndim + distribution_of(x).event_ndim

    def checked(self, name: str, value: Any) -> Node:
        if not is_random(value):
            raise TypeError(f"`{name}` must be a distribution made by `.dist()`, not {value!r}")
        if value.name is not None:
            raise ValueError(
                f"`{name}` must be a distribution made by `.dist()`, "
                f"not the model's variable {value.name!r}"
            )
        if value.ndim < self.core_ndim(value):
            raise ValueError(f"`{name}` needs {self.ndim} batch axes: give it a `shape`")
        return value


def _is_simplex(x: Node) -> Node:
    total = ops.sum(x, [x.ndim - 1])
    sums_to_one = ops.less_equal(ops.absolute(total - 1), SUM_TOLERANCE)
    return all_of([all_within(ops.less_equal(0, x), 1), sums_to_one])


def rounded_weights(name: str, value: Any) -> Node:
    """Check weights. Constants that miss a sum of 1 as if by rounding are rescaled."""
    x = as_tensor(value) if value is not None else value
    if x is not None and x.ndim and x.is_data:
        total = ops.sum(x, [x.ndim - 1])
        miss = np.abs(total.eval() - 1).max(initial=0)
        if SUM_TOLERANCE < miss <= _ROUNDING:
            message = f"`{name}` misses a sum of 1 by up to {miss:.2g}, and is rescaled"
            warnings.warn(message, stacklevel=user_stacklevel())
            x = x / total[..., None]
    return simplex.checked(name, x)


real = Range()
extended_real = Range(allows_infinity=True)
positive = Range(0, closed="neither", transform=transforms.log)
nonnegative = Range(0, transform=transforms.log)
unit_interval = Range(0, 1, transform=transforms.logodds)
open_unit_interval = Range(0, 1, closed="neither", transform=transforms.logodds)
circle = Range(-np.pi, np.pi, transform=transforms.circular)
integer = Range(integer=True)
natural = Range(0, integer=True)
binary = Range(0, 1, integer=True)
real_vector = Range(ndim=1)
positive_vector = Range(0, closed="neither", ndim=1, transform=transforms.log)
real_matrix = Range(ndim=2)
simplex = Domain(
    "weights from 0 up that sum to 1", _is_simplex, ndim=1, transform=transforms.simplex
)
component = Component()
