"""Outcomes that are known only to lie between two bounds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ppl.distributions import density
from ppl.distributions.base import Distribution, Size
from ppl.distributions.compound.bounded import just_below, scalar_component
from ppl.distributions.compound.truncated import Truncated, given_bounds
from ppl.distributions.compound.within import log_mass_within
from ppl.distributions.domains import Domain, Range, component
from ppl.distributions.leaves import distribution_of, is_known
from ppl.distributions.noise import Noise
from ppl.distributions.shapes import now
from ppl_core import ops
from ppl_core.graph.node import Node, ShapeError, as_node, scalar_of


class Bounds(NamedTuple):
    """Of each row, both included. An end that is NaN or infinite is open."""

    lower: Any
    upper: Any

    def map(self, function: Callable[[Any], Any]) -> Bounds:
        return Bounds(function(self.lower), function(self.upper))

    def check_shapes(self) -> None:
        lower, upper = now(self.lower.shape), now(self.upper.shape)
        if lower and upper and lower != upper:
            raise ShapeError(f"`lower` has shape {lower}, but `upper` has shape {upper}")

    def ends(self) -> list[Node]:
        """Return both in one shape, with an infinity for each open end."""
        self.check_shapes()
        pairs = zip(self.map(ops.as_float), (-np.inf, np.inf), strict=True)
        return list(ops.broadcast_together(*[ops.where(ops.isnan(x), end, x) for x, end in pairs]))


def _known_ends(distribution: Distribution) -> tuple[Node, Node]:
    """Return bounds on its values, as far as data decide them."""
    lower, upper = as_node(-np.inf), as_node(np.inf)
    for own in (distribution.support_given(**distribution.params), distribution.region()):
        low, high = getattr(own, "lower", None), getattr(own, "upper", None)
        if low is not None and is_known(low):
            lower = ops.maximum(lower, ops.as_float(low))
        if high is not None and is_known(high):
            upper = ops.minimum(upper, ops.as_float(high))
    return lower, upper


def _outcome(distribution: Distribution) -> Distribution:
    return distribution_of(distribution.params["dist"])


def is_uninformative(distribution: Distribution, bounds: Bounds) -> Node:
    """Say which intervals hold every value that an `IntervalCensored` can have."""
    (lower, upper), (least, most) = bounds.ends(), _known_ends(_outcome(distribution))
    return (lower <= least) & (most <= upper)


def requirements(distribution: Distribution, bounds: Bounds) -> Iterator[tuple[str, Node]]:
    """Go through what each row's bounds must meet, in words and for each row."""
    outcome = _outcome(distribution)
    (lower, upper), (least, most) = bounds.ends(), _known_ends(outcome)
    yield "`lower` must be at most `upper`", lower <= upper
    yield "an interval must hold a finite number", (lower < np.inf) & (upper > -np.inf)
    if outcome.is_discrete:
        yield "an interval must hold a whole number", ops.ceil(lower) <= upper
    overlaps = (least <= upper) & (lower <= most)
    if not outcome.has_point_mass:
        overlaps &= ops.equal(lower, upper) | ((least < upper) & (lower < most))
    yield f"an interval must reach into the support of its {type(outcome).__name__}", overlaps
    support = outcome.support_given(**outcome.params)
    for part in support.sides() if isinstance(support, Range) else [support]:
        yield (
            f"an exact value must be {support.description}",
            (lower < upper) | part.contains(lower),
        )


def typical_values(distribution: Distribution, bounds: Bounds) -> Node:
    """Return a number for each row, to plot: its middle, its one end, or NaN if it has none."""
    lower, upper = bounds.ends()
    support = distribution.support_of_observations()
    least = support.lower if isinstance(support, Range) else None
    if least is not None and scalar_of(least) is not None:
        lower = ops.maximum(lower, least)
    middle = ops.where(ops.equal(lower, upper), lower, 0.5 * lower + 0.5 * upper)
    values = ops.where(upper < np.inf, ops.where(lower > -np.inf, middle, upper), lower)
    if distribution.is_discrete:
        values = ops.maximum(ops.floor(values), ops.ceil(lower))
    return ops.where(ops.isfinite(values), values, np.nan)


def _log_chance(dist: Node, lower: Node, upper: Node) -> Node:
    """The conditions on the bounds stand outermost, so that the data stage sorts rows by kind."""
    outcome = distribution_of(dist)
    if type(outcome) is Truncated:
        inner, start, end = outcome.params.values()
        lower, upper = ops.maximum(lower, start), ops.minimum(upper, end)
        joint = ops.where(lower <= upper, _log_chance(inner, lower, upper), -np.inf)
        return ops.where(start <= end, given_bounds(joint, inner, start, end), -np.inf)
    least, most = _known_ends(outcome)
    has_lower, has_upper = least < lower, upper < most
    # No formula meets an infinity, even in rows that it is not for.
    low = ops.where(lower > -np.inf, lower, ops.where(upper < np.inf, upper, 1.0))
    high = ops.where(upper < np.inf, upper, low)
    from_lower = ops.where(
        has_upper, log_mass_within(dist, low, high), density.logccdf(dist, just_below(dist, low))
    )
    censored = ops.where(has_lower, from_lower, ops.where(has_upper, density.logcdf(dist, high), 0))
    return ops.where(ops.equal(lower, upper), density.logp(dist, low), censored)


class IntervalCensored(Distribution):
    """An outcome from `dist`, which in each row is known to lie from `lower` to `upper`.

    Equal bounds are an exact value, and an end that is infinite or missing is open. The bounds are
    its observations: `ppl.IntervalCensored("t", ppl.Weibull.dist(a, b), lower=left, upper=right)`.
    Its draws are of the outcome itself, uncensored.
    """

    parameters = {"dist": component}
    marginalizes_missing = True  # A row with no bounds has a probability of 1.

    @classmethod
    def define(
        cls, name: str, dist: Any = None, lower: Any = None, upper: Any = None, **kwargs: Any
    ) -> Any:
        if kwargs.get("observed") is not None:
            raise TypeError(
                "its observations are `lower` and `upper`, which are equal for an exact value: "
                "leave out `observed`"
            )
        if lower is None and upper is None:
            raise ValueError("give `lower`, `upper` or both")
        bounds = Bounds(lower, upper).map(lambda x: np.nan if x is None else x)
        return super().define(name, dist, **kwargs | {"observed": bounds})

    @classmethod
    def dist(cls, dist: Any, *bounds: Any, **kwargs: Any) -> Node:
        if bounds or kwargs.keys() & {"lower", "upper"}:
            raise TypeError(
                "bounds are the observations of a named IntervalCensored, so `.dist` takes none: "
                "put a Mixture or a Truncated inside it, and not around it"
            )
        attributes = {"dtype": scalar_component(dist, "IntervalCensored").dtype}
        density.logcdf(dist, 1.0)  # A family that has none is refused on its line.
        return cls.create({"dist": dist}, attributes=attributes, **kwargs)

    def support_of_observations(self) -> Domain:
        return _outcome(self).support_of_observations()

    def log_chance(self, bounds: Bounds) -> Node:
        """Return the log probability of each interval, or the log density at an exact value."""
        return _log_chance(self.params["dist"], *bounds.ends())

    def logp(self, value: Node, dist: Node) -> Node:
        return density.logp(dist, value)

    def logcdf(self, value: Node, dist: Node) -> Node:
        return density.logcdf(dist, value)

    def logccdf(self, value: Node, dist: Node) -> Node:
        return density.logccdf(dist, value)

    def support_point(self, dist: Node) -> Node:
        return density.support_point(dist)

    def draw(self, noise: Noise, size: Size, dist: Node) -> Node:
        return noise.component(dist, size)
