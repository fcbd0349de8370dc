"""Coordinates for variables that the data bound, in which a trajectory meets no wall."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.definition.entries import Free
from ppl.distributions import transforms
from ppl.distributions.constraints import region_of
from ppl.distributions.regions import Region
from ppl.lowering.plain_rows import walls_of
from ppl.lowering.terms import Lowered, Position
from ppl.lowering.walls import least_scale, solve, tightest, walls_of_censored
from ppl_core import ops
from ppl_core.compile import Program
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import Node
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import substitute, variables_of

_FIRST_GAP = 0.1
"""A start that the data rule out is moved inside its bound, by this part of the bound's size."""
_SHARPNESS = 4.0


class Bounds(NamedTuple):
    lower: Node | None = None
    upper: Node | None = None

    def within(self, other: Bounds) -> Bounds:
        return Bounds(
            *[
                b if a is None else a if b is None else tighter(a, b)
                for a, b, tighter in zip(self, other, (ops.maximum, ops.minimum), strict=True)
            ]
        )

    @property
    def nodes(self) -> list[Node]:
        return [x for x in self if x is not None]

    def arrays(self) -> list[np.ndarray]:
        """Evaluate both, with an infinity for one that is absent or depends on unknowns."""
        return [
            evaluate([x])[0] if x is not None and x.is_data else np.array(end)
            for x, end in zip(self, (-np.inf, np.inf), strict=True)
        ]

    def transform(self, rewrite: Callable[[Node], Node] = lambda x: x) -> transforms.Transform:
        lower, upper = [x if x is None else rewrite(x) for x in self]
        return transforms.Interval(-np.inf if lower is None else lower, upper)

    def imply_order(self, order: int, shape: tuple[int, ...]) -> bool:
        low, high = (np.broadcast_to(x, shape)[..., ::order] for x in self.arrays())
        return bool((high[..., :-1] <= low[..., 1:]).all())


class Floor(NamedTuple):
    """A lower bound that comes and goes, as that on the scale of maxima does with their shape."""

    least: Node
    own: Bounds

    @property
    def nodes(self) -> list[Node]:
        return [self.least]

    def transform(self, rewrite: Callable[[Node], Node] = lambda x: x) -> transforms.Transform:
        return _Lifted(rewrite(self.least), self.own)


class _Lifted(transforms.Transform):
    """A smooth maximum of a floor and the usual coordinate, which it changes only near the floor.

    The log of the distance from a floor would have a kink where the floor appears.
    """

    name = "lifted"

    def __init__(self, least: Node, own: Bounds) -> None:
        self._usual = own.transform()
        binds = least > (-np.inf if own.lower is None else own.lower)
        self._floor = _SHARPNESS * ops.where(binds, self._usual.forward(least), -np.inf)

    def _lift(self, value: Node) -> Node:
        return value + ops.softplus(self._floor - _SHARPNESS * value) / _SHARPNESS

    def forward(self, value: Node, *inputs: Any) -> Node:
        x = self._usual.forward(value)
        return x + ops.log1mexp(self._floor - _SHARPNESS * x) / _SHARPNESS

    def backward(self, value: Node, *inputs: Any) -> Node:
        return self._usual.backward(self._lift(value))

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        squeeze = ops.softplus(self._floor - _SHARPNESS * value)
        return self._usual.log_jac_det(self._lift(value)) - squeeze


def _region(lowered: Lowered, entry: Free) -> Region | None:
    """Return the range of a variable's transform, if it is an interval or a sorted vector."""
    transform = lowered.transforms[entry.name]
    region = region_of(transform, entry.distribution)
    is_angle = isinstance(transform, transforms.CircularTransform)
    return None if region is None or region.total is not None or is_angle else region


class _Search:
    """Gives each wall to one variable, such that no bounds depend on each other in a circle."""

    def __init__(self, lowered: Lowered, names: Collection[str], walls: dict[Node, bool]) -> None:
        self._lowered = lowered
        self._leaves = {lowered.values[name] for name in names}
        self._own: dict[str, Bounds] = {}
        self._orders: dict[str, int] = {}
        for entry in lowered.free:
            if entry.name in names and (region := _region(lowered, entry)):
                ends = [
                    x if x is None else lowered.rewrite(x) for x in (region.lower, region.upper)
                ]
                self._own[entry.name], self._orders[entry.name] = Bounds(*ends), region.order
        self._positive = {
            lowered.natural(name) for name, x in self._own.items() if (x.arrays()[0] >= 0).all()
        }
        # New coordinates cannot follow an unknown that is outside the position.
        self._own = {
            k: x for k, x in self._own.items() if self._leaves.issuperset(variables_of(x.nodes))
        }
        self._walls = {wall: set(variables_of([wall])) for wall in walls}
        # A logarithm's argument is mostly positive anyway, which only fixed bounds can show.
        self._may_tie = {wall for wall, is_support in walls.items() if is_support}
        self.found: dict[str, Bounds] = {}
        self.floors: dict[str, Floor] = {}

        for name in self._own:
            self._take_fixed(name)
        tied = {lowered.values[k] for k, x in self.found.items() if variables_of(x.nodes)}
        for name in reversed(self._own):
            if name not in self.found and lowered.values[name] not in tied:
                tied |= self._take_floors(name)
        # A variable that is free on its other side always has room, as a width has.
        for needs_room, allows_slope in itertools.product((True, False), (False, True)):
            for name in reversed(self._own):
                if lowered.values[name] not in tied and not self._orders[name]:
                    tied |= self._take_moving(name, tied, needs_room, allows_slope)

    def _solutions(self, name: str, allows_slope: bool = True) -> Iterator[tuple[Node, Bounds]]:
        leaf, natural = self._lowered.values[name], self._lowered.natural(name)
        for wall, leaves in list(self._walls.items()):
            if leaf in leaves and leaves <= (self._leaves if wall in self._may_tie else {leaf}):
                limits = solve(wall, natural, leaf, self._positive)
                if limits and (allows_slope or not limits.is_slope):
                    yield wall, Bounds(*[tightest(limits, sign, natural) for sign in (1, -1)])

    def _take_fixed(self, name: str) -> None:
        own = bounds = self._own[name]
        for wall, more in self._solutions(name):
            if all(x.is_data for x in more.nodes):
                del self._walls[wall]
                (low, high), (new_low, new_high) = bounds.arrays(), more.arrays()
                if not (np.maximum(low, new_low) < np.minimum(high, new_high)).all():
                    return  # the model is impossible, which the search for a start will say
                if (new_low > low).any() or (new_high < high).any():
                    bounds = bounds.within(more)
        order, shape = self._orders[name], self._lowered.natural(name).static_shape
        if bounds is not own and (not order or bounds.imply_order(order, shape)):
            self.found[name] = bounds

    def _take_floors(self, name: str) -> set[Node]:
        """Take the walls that a large scale always clears. Return the leaves that this ties."""
        leaf, natural, own = (
            self._lowered.values[name],
            self._lowered.natural(name),
            self._own[name],
        )
        grows = own.lower is not None or own.upper is None  # with its coordinate
        if self._orders[name] or variables_of(own.nodes) or not grows:
            return set()
        solved = {
            wall: least
            for wall, leaves in self._walls.items()
            if wall in self._may_tie
            and leaf in leaves
            and leaves <= self._leaves
            and (least := least_scale(wall, natural, leaf, self._positive)) is not None
        }
        if not solved:
            return set()
        self.floors[name] = Floor(functools.reduce(ops.maximum, solved.values()), own)
        self._walls = {wall: x for wall, x in self._walls.items() if wall not in solved}
        return {leaf, *variables_of(solved.values())}

    def _take_moving(
        self, name: str, tied: set[Node], needs_room: bool, allows_slope: bool
    ) -> set[Node]:
        """Take walls that other variables move. Return the leaves that this ties together."""
        solutions = self._solutions(name, allows_slope)
        solved = {wall: x for wall, x in solutions if wall in self._may_tie}
        moving = Bounds()
        for more in solved.values():
            moving = moving.within(more)
        bounds = self.found.get(name, self._own[name]).within(moving)
        leaves = set(variables_of(bounds.nodes))
        if len(moving.nodes) != 1 or leaves & tied or (needs_room and len(bounds.nodes) > 1):
            return set()
        self.found[name] = bounds
        self._walls = {wall: x for wall, x in self._walls.items() if wall not in solved}
        return leaves | {self._lowered.values[name]}


class BoundedPosition(Position):
    """A position in which a variable that the data bound is unconstrained within those bounds.

    Terms, outputs and values are still written in `Lowered.values`.
    """

    def __init__(self, lowered: Lowered, left_out: Collection[str] = ()) -> None:
        super().__init__(lowered, left_out)
        self._lowered = lowered
        walls: dict[Node, bool] = {}
        for name in lowered.terms:
            walls |= walls_of(lowered, name) | walls_of_censored(lowered, name)
        self.bounds: dict[str, Bounds | Floor] = {}
        if walls:
            search = _Search(lowered, self.values, walls)
            self.bounds |= search.found | search.floors
        self._jacobians = {name: variable(None, ()) for name in self.bounds}
        """Leaves that stand for those of the new coordinates, until `in_coordinates` is called."""
        self._replacements: dict[Node, Node] = {}
        """Of the model's expressions by others, in which a leaf stands for the new coordinate."""
        pending = dict(self.bounds)
        while pending:
            for name, bounds in list(pending.items()):
                if {self.values[k] for k in pending}.isdisjoint(variables_of(bounds.nodes)):
                    self._replace(name, pending.pop(name))

    def _replace(self, name: str, bounds: Bounds | Floor) -> None:
        lowered, leaf, known = self._lowered, self.values[name], self._replacements
        entry = lowered.entries[name]
        assert isinstance(entry, Free)
        interval = bounds.transform(lambda x: self.in_coordinates([x])[0])
        natural = own = interval.backward(leaf)
        if (transform := lowered.transforms[name]) is not None:
            value = variable(None, leaf.shape)
            forward = lowered.rewrite(transform.forward(value, *entry.transform_inputs))
            (own,) = substitute([forward], known | {value: natural})
        jacobian = ops.broadcast_to(interval.log_jac_det(leaf), leaf.shape)
        known[self._jacobians[name]] = ops.sum(jacobian)
        known[leaf], known[lowered.natural(name)] = own, natural

    def coordinate(self, name: str) -> Node:
        """Return a variable's part in terms of `Lowered.values`: NaN if the data rule it out."""
        if name not in self.bounds:
            return self._lowered.values[name]
        return self.bounds[name].transform().forward(self._lowered.natural(name))

    def all_terms(self, names: Sequence[str]) -> list[Node]:
        """As `Lowered.all_terms`, with the Jacobians of these coordinates."""
        jacobians = self._lowered.jacobians | self._jacobians
        terms = self._lowered.all_terms(names, jacobian=False)
        return terms + [jacobians[name] for name in names if name in jacobians]

    def in_coordinates(self, nodes: Sequence[Node]) -> Sequence[Node]:
        """Rewrite expressions so that each leaf stands for a part of this position."""
        return substitute(nodes, self._replacements) if self._replacements else nodes

    def density(self, terms: Sequence[Node], device: str = "cpu") -> Program:
        return super().density(self.in_coordinates(terms), device)

    def log_density(self, terms: Sequence[Node]) -> Program:
        return super().log_density(self.in_coordinates(terms))

    def program(
        self, outputs: Sequence[Node], device: str = "cpu", extras: Sequence[Node] = ()
    ) -> Program:
        return super().program(self.in_coordinates(outputs), device, extras)

    def _evaluate(self, nodes: Sequence[Node], values: dict[str, np.ndarray]) -> list[np.ndarray]:
        return evaluate(nodes, {leaf: values[name] for name, leaf in self.values.items()})

    def pack(self, values: dict[str, np.ndarray]) -> np.ndarray:
        coordinates = []
        for name, bounds in self.bounds.items():
            inside = self.coordinate(name)
            if isinstance(bounds, Floor):
                fallback = bounds.own.transform().forward(self._lowered.natural(name))
            else:
                gap = ops.log(_FIRST_GAP * abs(bounds.nodes[0])) if len(bounds.nodes) == 1 else 0.0
                fallback = ops.where(ops.isfinite(gap), gap, 0.0)
            coordinates.append(ops.where(ops.isfinite(inside), inside, fallback))
        moved = self._evaluate(coordinates, values) if coordinates else []
        return super().pack(values | dict(zip(self.bounds, moved, strict=True)))

    def unpack(self, vector: np.ndarray) -> dict[str, np.ndarray]:
        values = super().unpack(vector)
        if not self.bounds:
            return values
        own = self._evaluate(
            self.in_coordinates([self.values[name] for name in self.bounds]), values
        )
        return values | dict(zip(self.bounds, own, strict=True))
