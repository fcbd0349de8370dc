"""The named things of a model, as the user wrote them."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ppl.distributions.base import Distribution
from ppl.distributions.compound.interval import Bounds, IntervalCensored
from ppl.distributions.constraints import UNSET, Constraint, Unset, region_of
from ppl.distributions.leaves import distribution_of
from ppl.distributions.timeseries.hidden import HiddenSeries
from ppl.distributions.transforms.base import Transform
from ppl.errors import Origin
from ppl_core.graph.node import Node
from ppl_core.graph.variables import variable

Dims = tuple[str | None, ...]


@dataclass(eq=False, kw_only=True)
class Entry:
    role: ClassVar[str]
    name: str
    node: Node
    """The tensor that the user holds."""
    dims: Dims | None = None
    origin: Origin | None = None
    aliases: tuple[Node, ...] = ()
    """What it was in the models that this one is a copy of. Closures may still hold those."""
    replaces: str | None = None
    """The variable in whose place `do` has put it, which may have had this very name."""


@dataclass(eq=False, kw_only=True)
class Random(Entry):
    default_transform: Transform | None | Unset = UNSET
    extra_transform: Transform | None = None
    value_transform: Transform | None | Unset = UNSET
    """What `change_value_transforms` has set. It lifts no constraint."""
    initval: Any = None

    @property
    def distribution(self) -> Distribution:
        return distribution_of(self.node)

    @functools.cached_property
    def states(self) -> Hidden | None:
        series, name, dim = self.distribution, f"{self.name}_states", f"{self.name}_state"
        if not isinstance(series, HiddenSeries):
            return None
        ndim = len(series.batch_shape) + 1
        dims = (self.dims or (None,) * ndim)[:ndim]
        coords = {dim: np.array(series.state_names)} if series.state_names else {}
        return Hidden(
            name=name,
            node=variable(name, (*series.shape[:ndim], *series.state_shape), series.state_dtype),
            dims=(*dims, *coords),
            origin=self.origin,
            series=self.name,
            coords=coords,
        )


@dataclass(eq=False, kw_only=True)
class Free(Random):
    """An unknown."""

    role = "free"

    @property
    def transform(self) -> Transform | None:
        """That of its value variable, under which points name it."""
        if self.value_transform is not UNSET:
            return self.value_transform
        return self._constraint.transform(self.distribution)

    def coordinates_for(self, transform: Transform | None) -> Transform | None:
        """Return the transform in which the sampler moves: its `transform`, or a better one."""
        if self.value_transform is not UNSET:
            transform = self._constraint.transform(self.distribution)
        return self._constraint.coordinates(self.distribution, transform)

    @property
    def _constraint(self) -> Constraint:
        return Constraint(self.default_transform, self.extra_transform)

    @property
    def stays_in_support(self) -> bool:
        """Whether the transform alone keeps it in its support."""
        distribution = self.distribution
        if self.default_transform is not UNSET or self.value_transform is not UNSET:
            return False
        if distribution.default_transform() is None:
            return False
        return self.extra_transform is None or region_of(self.transform, distribution) is not None

    @property
    def transform_inputs(self) -> tuple[Any, ...]:
        return self.distribution.transform_inputs

    @property
    def value_name(self) -> str:
        transform = self.transform
        return self.name if transform is None else f"{self.name}_{transform.name}__"


@dataclass(eq=False, kw_only=True)
class Observed(Random):
    """A variable with observations, in which NaN is a missing value."""

    role = "observed"
    observations: Node
    weights: Node | None = None
    """Data that broadcasts to its batch shape, and multiplies the log density of each row."""
    bounds: Bounds | None = None
    """What was seen of an `IntervalCensored`. Its `observations` are then only for plots."""
    surplus: Node | None = None
    """What weights add to the log density of rows that have both seen and imputed elements."""
    reported: Node | None = None
    """What a result shows as its data, where `observations` has unknowns for those missing."""
    split: tuple[bytes, list[Entry]] | None = field(default=None, init=False, repr=False)
    """The last pattern of missing values, with the entries that stand for this one under it."""

    def __post_init__(self) -> None:
        if self.bounds is None and isinstance(self.distribution, IntervalCensored):
            self.bounds = Bounds(self.observations, self.observations)  # as `observe` gives them

    @property
    def data(self) -> list[Node]:
        """Its observations, and their bounds and weights if it has any."""
        weights = [] if self.weights is None else [self.weights]
        return [self.observations, *(self.bounds or ()), *weights]

    @property
    def is_plain(self) -> bool:
        """Whether each value is exact, and counts once."""
        return self.weights is None and self.bounds is None


@dataclass(eq=False, kw_only=True)
class Hidden(Entry):
    """The states of a series, given its values. Only predictive draws give them a value."""

    role = "hidden"
    series: str
    coords: dict[str, Any]
    """The labels of the dimension that it alone has, if any."""


@dataclass(eq=False, kw_only=True)
class Computed(Entry):
    """A `Deterministic`."""

    role = "deterministic"
    expression: Node


@dataclass(eq=False, kw_only=True)
class Factor(Entry):
    """A `Potential`."""

    role = "potential"


@dataclass(eq=False, kw_only=True)
class Given(Entry):
    """A `Data`."""

    role = "data"
    columns: Any = None
    """The names of the columns, if it was made from a table, or from a column of labels."""
    axes: Any = None
    """The names and labels of the axes, if it was made from an xarray object."""
