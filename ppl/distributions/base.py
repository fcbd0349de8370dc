"""What every family of distributions shares."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ppl.context import context_of
from ppl.distributions import domains, shapes
from ppl.distributions.domains import Domain, first_failure
from ppl.distributions.leaves import distribution_of, known_value, random_variable
from ppl.distributions.regions import Region
from ppl.distributions.transforms.base import Transform
from ppl.errors import about
from ppl_core.graph.extents import broadcast_shapes
from ppl_core.graph.node import FLOAT, INT, Extent, Node, Shape

if TYPE_CHECKING:
    from ppl.distributions.constraints import Constraint

Size = tuple[int, ...]
_OF_NAMED_VARIABLES = (
    "observed", "weights", "dims", "initval", "transform", "default_transform", "total_size",
)  # fmt: skip


class Distribution:
    """A family of distributions. An instance is a member: parameter tensors and a shape.

    `Family("x", ...)` adds a variable to the current model, and `Family.dist(...)` makes one
    outside any model. Both return a tensor, whose instance `distribution_of` finds.

    A family declares `parameters` and `support`, writes `dist` on top of `create`, and adds the
    formulas below. They take the parameters by name, and may assume that those are valid and that
    the value lies in the support: `ppl.logp` and its kin add the checks.
    """

    parameters: Mapping[str, Domain] = {}
    support: Domain = domains.real
    dtype: str = FLOAT
    location_scale: tuple[str, str] | None = None
    """The parameters that shift and scale its unconstrained value, if any, for centring."""
    shaped_like_values: tuple[str, ...] = ()
    """The arguments whose own axes are those of an event, however many that has."""
    marginalizes_missing = False
    """Whether `logp` takes a NaN for a value that was not seen, so that none is imputed."""
    draws_step_by_step = False
    """Whether `random` has a fixed cost for each time, which more draws at once can share."""

    logp: Callable[..., Node]
    """`(value, **parameters)` to the log density of each event."""
    logcdf: Callable[..., Node]
    logccdf: Callable[..., Node]
    """The log of P(X > value). Without it, it comes from `logcdf`."""
    icdf: Callable[..., Node]
    support_point: Callable[..., Node]
    """`(**parameters)` to a point of high density, which broadcasts to the variable's shape."""
    draw: Callable[..., Node | None]
    """`(noise, size, **parameters)` to one draw for the batch shape `size`, as a graph.

    All extents are literals. A member for which it returns None is left to `random`.
    """
    random: Callable[..., np.ndarray]
    """In place of `draw`: `(rng, size, **arrays)` to NumPy's draws of shape `size + event_shape`.

    `size` is the number of draws and then the batch shape; each array's batch axes broadcast to it.
    """

    params: dict[str, Node]
    batch_shape: Shape
    event_shape: Shape
    constraint: Constraint | None = None
    """Transforms whose ranges its draws must lie in. The density is not rescaled for them."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Let a family that writes one of `draw` and `random` inherit neither."""
        super().__init_subclass__(**kwargs)
        ways = {"draw", "random"}
        nearest = next((vars(x) for x in cls.__mro__ if ways & vars(x).keys()), ways)
        for name in ways.difference(nearest):
            setattr(cls, name, None)

    def __new__(cls, name: str | None = None, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(name, str):
            raise TypeError(
                f"a variable needs a name first, as in `{cls.__name__}('x', ...)`; "
                f"`{cls.__name__}.dist(...)` makes a distribution without one"
            )
        with about(name):
            return cls.define(name, *args, **kwargs)

    @classmethod
    def define(cls, name: str, *args: Any, **kwargs: Any) -> Any:
        """Add a variable to the current model. A family may extend this to add more."""
        return context_of(kwargs).add_variable(cls.dist, name, args, kwargs)

    @classmethod
    def _undefined(cls, *args: Any, **kwargs: Any) -> Node:
        raise NotImplementedError(f"{cls.__name__} does not define `dist`")

    dist: Callable[..., Node] = _undefined
    """A class method from the user's parameters, `shape` and `size` to `create`."""

    @classmethod
    def create(
        cls,
        params: Mapping[str, Any],
        *,
        event_shape: Sequence[Extent] = (),
        attributes: Mapping[str, Any] | None = None,
        shape: Any = None,
        size: Any = None,
        **unknown: Any,
    ) -> Node:
        """Check the parameters, work out the shape, and return a new random tensor.

        `attributes` are set on the instance. They hold no tensors, and may override the class's
        `parameters`, `support` and `dtype`.
        """
        if unknown:
            raise TypeError(_unknown_argument(cls, next(iter(unknown))))
        self = object.__new__(cls)
        vars(self).update(attributes or {})
        self.params = {name: self.parameters[name].checked(name, x) for name, x in params.items()}
        self.event_shape = tuple(event_shape)
        self.batch_shape = shapes.batch_shape(self.implied_shape(), self.event_shape, shape, size)
        for requirement, condition in self.conditions(**self.params).items():
            holds = known_value(condition)
            if holds is not None and not holds.all():
                raise ValueError(f"it needs {requirement}, which fails{first_failure(holds)}")
        return random_variable(self)

    def conditions(self, *args: Any, **params: Any) -> Mapping[str, Node]:
        """Return what must hold between parameters, as `{"lower < upper": lower < upper}`."""
        return {}

    def relaxed_for_draws(self) -> Self:
        """Return the member whose checks draws must pass, if they need fewer than a density."""
        return self

    def support_given(self, *args: Any, **params: Any) -> Domain:
        """Return the support, for a family in which it depends on the parameters."""
        return self.support

    def support_of_observations(self) -> Domain:
        """Return what data is checked against: the support, or that of each part of an event."""
        return self.support_given(**self.params)

    def default_transform(self) -> Transform | None:
        return None if self.is_discrete else self.support_given(**self.params).transform()

    def region(self) -> Region | None:
        """Return the least region that holds all its mass, if its support is of that kind."""
        transform = self.default_transform()
        return Region() if transform is None else transform.region(*self.transform_inputs)

    def coordinates(self, transform: Transform | None) -> Transform | None:
        """Return the transform in which the sampler moves, in place of `transform`."""
        return transform.for_sampling() if isinstance(transform, Transform) else transform

    @property
    def transform_inputs(self) -> tuple[Any, ...]:
        return (None, None, *self.params.values())

    @property
    def operands(self) -> list[Node]:
        """The tensors that it depends on: its parameters, and the bounds of its transforms."""
        found = list(self.params.values())

        def note(bound: Node) -> Node:
            found.append(bound)
            return bound

        if self.constraint is not None:
            self.constraint.rewritten(note)
        return found

    @property
    def is_discrete(self) -> bool:
        return self.dtype != FLOAT

    @property
    def has_draws(self) -> bool:
        return hasattr(self, "draw")

    @property
    def has_point_mass(self) -> bool:
        """Whether single values have a probability of their own. NUTS never lands on those."""
        return self.is_discrete or any(
            isinstance(self.parameters[name], domains.Component)
            and distribution_of(x).has_point_mass
            for name, x in self.params.items()
        )

    def is_point_mass(self, value: Node, *args: Any, **params: Any) -> Node:
        """Say where `logp` is a probability, not a density. It is asked if `has_point_mass`."""
        if not self.is_discrete:
            raise NotImplementedError(
                f"it cannot tell where {type(self).__name__} has point masses"
            )
        return self.support_given(**params).contains(value)

    @property
    def event_ndim(self) -> int:
        return len(self.event_shape)

    @property
    def shape(self) -> Shape:
        return self.batch_shape + self.event_shape

    def core_ndim(self, name: str) -> int:
        return self.parameters[name].core_ndim(self.params[name])

    def implied_shape(self) -> Shape:
        """Broadcast the batch axes of the parameters."""
        batches = [x.shape[: x.ndim - self.core_ndim(name)] for name, x in self.params.items()]
        return broadcast_shapes([(), *batches], *self.params.values())

    def replace(self, **attributes: Any) -> Self:
        """Return a copy with other `params`, `batch_shape` or attributes, which are not checked."""
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    def rewritten(self, rewrite: Callable[[Node], Node]) -> Self:
        """Pass the parameters and extents through `rewrite`. If none changes, return self."""
        params = {name: rewrite(x) for name, x in self.params.items()}
        batch, event = (
            tuple([n if isinstance(n, int) else shapes.to_extent(rewrite(n)) for n in shape])
            for shape in (self.batch_shape, self.event_shape)
        )
        constraint = self.constraint and self.constraint.rewritten(rewrite)
        old = self.params, self.batch_shape, self.event_shape, self.constraint
        if (params, batch, event, constraint) == old:
            return self
        return self.replace(
            params=params, batch_shape=batch, event_shape=event, constraint=constraint
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (type(self),), vars(self)

    def __repr__(self) -> str:
        params = ", ".join(f"{name}={x!r}" for name, x in self.params.items())
        return f"{type(self).__name__}({params})"


class Continuous(Distribution):
    """A family of real numbers, with no mass at any single point."""


class Discrete(Distribution):
    """A family of whole numbers. Its formulas get `value` as int64."""

    dtype = INT
    support: Domain = domains.integer


def _blank(family: type[Distribution]) -> Distribution:
    return object.__new__(family)


def _unknown_argument(family: type[Distribution], name: str) -> str:
    if name in _OF_NAMED_VARIABLES:
        return f"`{name}` is for a named variable, not for `{family.__name__}.dist`"
    hints = {
        "sd": "use `sigma`",
        "testval": "use `initval`",
        "rng": "give `random_seed` when you draw",
    }
    return f"{family.__name__} has no argument `{name}`" + (
        f": {hints[name]}" if name in hints else ""
    )


def resize(rv: Node, batch_shape: Sequence[Extent]) -> Node:
    """Return a new random tensor like `rv`, with a batch shape to which its own broadcasts."""
    distribution = distribution_of(rv)
    implied, event = distribution.implied_shape(), distribution.event_shape
    batch = shapes.batch_shape(implied, event, size=tuple(batch_shape))
    return random_variable(distribution.replace(batch_shape=batch))
