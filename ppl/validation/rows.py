"""The rows of observed variables, and a variable's log density without some of them."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ppl.definition import imputation
from ppl.definition.counted import counted, on_rows
from ppl.definition.entries import Entry, Factor, Observed
from ppl.definition.weights import weighted
from ppl.distributions import density
from ppl.distributions.leaves import known_value, random_variable
from ppl.distributions.multivariate import MvNormal, matrices
from ppl.distributions.numerics.tails import LOG_SQRT_2PI
from ppl.distributions.timeseries.hidden import HiddenSeries
from ppl.distributions.timeseries.steps import Series
from ppl.errors import about
from ppl.lowering.terms import seen_values, term_of
from ppl.model.core import Model
from ppl.prediction import likelihood
from ppl.prediction.marginals import marginal_scores
from ppl_core import ops
from ppl_core.graph.node import Node, constant, scalar_of
from ppl_core.graph.walk import rebuild
from ppl_core.ops.markers import MINIBATCH
from ppl_core.ops.reduction import SUM
from ppl_core.tensor import linalg, tril

_WIDE = 1e12
"""A normal row whose scale is so many times the largest observation says nothing."""


class Rows:
    """Events that are independent given the unknowns. `seen` says which of them count."""

    are_independent = True
    time_axis = 0
    given_times: int | None = None
    """For a series that is forecast: how many first times it cannot do without."""

    def __init__(self, entry: Observed) -> None:
        self.entry, self.name = entry, entry.name
        self.seen = self._seen()
        self.count = int(self.seen.sum())
        self.dims = (entry.dims or (None,) * self.seen.ndim)[: self.seen.ndim]

    def _elements_seen(self) -> np.ndarray:
        return ~np.isnan(known_value(self.entry.observations))  # type: ignore[arg-type]

    def _events_seen(self) -> np.ndarray:
        events = range(-self.entry.distribution.event_ndim, 0)
        return np.asarray(self._elements_seen().any(tuple(events)))

    def _seen(self) -> np.ndarray:
        return counted(self.entry, self._events_seen())

    def _seen_of_part(self) -> np.ndarray:
        """The same for the rows of `part`, which lack those that are wholly imputed."""
        is_seen = self._events_seen()
        return self.seen if self.part is self.entry or is_seen.all() else self.seen[is_seen]

    @functools.cached_property
    def part(self) -> Observed:
        return imputation.observed_part(self.entry)  # type: ignore[return-value]

    @functools.cached_property
    def scores(self) -> Node:
        """The log density of each row. If some were not seen, it is flat."""
        is_plain, seen = self.part.reported is None, self._seen_of_part()
        term = term_of(self.part) if is_plain else marginal_scores(self.entry)
        return term if seen.all() else imputation.take(term, seen)

    @property
    def mask_shape(self) -> tuple[int, ...]:
        return self.seen.shape if self.seen.all() else (self.count,)

    def mask(self, is_held: np.ndarray) -> np.ndarray:
        """From a flag for each row that was seen to what `without` takes."""
        return is_held.reshape(self.mask_shape)

    def spread(self, is_held: np.ndarray) -> np.ndarray:
        flags = np.zeros(self.seen.shape, bool)
        flags[self.seen] = is_held
        return flags

    def _term(self, held: Node) -> Node:
        return ops.where(held, 0.0, self.scores)

    def without(self, held: Node, stays_normal: bool) -> list[Entry]:
        """Return entries with the log density of the other rows.

        If it `stays_normal`, latents can still be integrated out of it.
        """
        part, origin = self.part, self.entry.origin
        if not stays_normal:
            # A potential may not bear the mark, which means nothing to the sampler.
            (term,) = rebuild(
                [self._term(held)], lambda x, _: x.inputs[0] if x.op is MINIBATCH else x
            )
            return [Factor(name=self.name, node=term, origin=origin)]
        part = on_rows(part, self._seen_of_part())
        wide = _WIDE * (1 + np.abs(known_value(part.observations)).max())  # type: ignore[arg-type]
        params = part.distribution.params
        params = params | {"sigma": ops.where(held, wide, params["sigma"])}
        node = random_variable(part.distribution.replace(params=params), self.name)
        refund = weighted(part, ops.where(held, math.log(wide) + LOG_SQRT_2PI, 0.0))
        data: dict[str, Any] = {"observations": part.observations, "weights": part.weights}
        return [
            Observed(name=self.name, node=node, origin=origin, **data),
            Factor(name=f"{self.name}_held_out_scales__", node=refund, origin=origin),
        ]


class _Dependent(Rows):
    """The elements of a vector, or the times of a series."""

    are_independent = False

    def __init__(self, entry: Observed) -> None:
        self.time_axis = len(entry.distribution.batch_shape)
        super().__init__(entry)

    def _seen(self) -> np.ndarray:
        is_seen = self._elements_seen()
        return np.asarray(is_seen.any(tuple(range(self.time_axis + 1, is_seen.ndim))))

    @property
    def mask_shape(self) -> tuple[int, ...]:
        return self.seen.shape

    def mask(self, is_held: np.ndarray) -> np.ndarray:
        return self.spread(is_held)


class _Correlated(_Dependent):
    """Each element that is left out becomes a standard normal of its own, at 0."""

    def _term(self, held: Node) -> Node:
        params, size = dict(self.entry.distribution.params), len(self.seen)
        mu, absent = params.pop("mu"), held | constant(~self.seen)
        ((form, matrix),) = params.items()
        cov = linalg.inv(matrix) if form == "tau" else matrix
        cov = matrices.covariance_of(form, tril(cov)) if form == "chol" else cov
        cov = ops.where(absent[:, None] | absent, constant(np.eye(size)), cov)
        deviations = ops.where(absent, 0.0, imputation.zero_filled(self.entry, ~self.seen) - mu)
        term = density.logp(MvNormal.dist(np.zeros(size), cov), deviations)
        return weighted(self.entry, term + ops.sum(ops.where(absent, LOG_SQRT_2PI, 0.0)))


class _Hidden(_Dependent):
    """A series that integrates out any values that are NaN."""

    def _term(self, held: Node) -> Node:
        values = ops.as_float(self.entry.observations)
        held = ops.insert_axes(held, held.ndim, values.ndim - held.ndim)
        term = density.logp(self.entry.node, ops.where(held, np.nan, values), in_support=True)
        return weighted(self.entry, term)


def _summands(x: Node) -> Iterator[Node]:
    if x.op is ops.add:
        for y in x.inputs:
            yield from _summands(y)
    elif x.op is ops.where and scalar_of(x.inputs[2]) == -np.inf:
        yield from _summands(x.inputs[1])
    else:
        yield x


class _Sequential(_Dependent):
    """A series of which only the end is left out: its density is a product over time."""

    def __init__(self, entry: Observed) -> None:
        super().__init__(entry)
        series = entry.distribution
        self.given_times = getattr(series, "order", not isinstance(series, HiddenSeries))
        if isinstance(series, HiddenSeries):
            self._start: list[Node] = []
            self._steps = series.logp_by_time(ops.as_float(seen_values(entry)), **series.params)
            return
        if not self._elements_seen().all():
            raise _refusal(entry, "has missing values: write it as a `StateSpace`")
        values = ops.cast(entry.observations, series.dtype)
        *self._start, steps = _summands(series.logp(values, **series.params))
        if steps.op is not SUM or len(steps.attr) != 1 or steps.ndim != self.time_axis:
            raise _refusal(entry, "is not a product over time")
        self._steps = ops.move_axis(steps.inputs[0], steps.attr[0], self.time_axis)

    def _term(self, held: Node) -> Node:
        late = held[..., self.seen.shape[-1] - self._steps.shape[-1] :]
        term = ops.sum(ops.where(late, 0.0, self._steps), [self.time_axis])
        term = functools.reduce(ops.add, self._start, term)
        return weighted(self.entry, ops.where(density.validity(self.entry.node), term, -np.inf))


def _refusal(entry: Observed, reason: str) -> NotImplementedError:
    family = type(entry.distribution).__name__
    return NotImplementedError(f"its rows depend on each other, and this {family} {reason}")


def _rows_of(entry: Observed, is_future: bool) -> Rows:
    distribution = entry.distribution
    if is_future and isinstance(distribution, Series):
        return _Sequential(entry)
    if distribution.batch_shape or not distribution.event_shape:
        return Rows(entry)
    if isinstance(distribution, HiddenSeries):
        return _Hidden(entry)
    if type(distribution) is MvNormal:
        return _Correlated(entry)
    if isinstance(distribution, Series):
        raise _refusal(entry, 'can only lose its end: use `folds="future"`')
    raise _refusal(entry, "has no density without some of them")


class Table:
    """The rows of some variables that were seen, numbered end to end in the order of the names."""

    def __init__(self, model: Model, var_names: Sequence[str] | None, is_future: bool) -> None:
        parts = likelihood.scored(model, var_names)
        self.variables: list[Rows] = []
        for name, entry in sorted(model.written.items()):
            if isinstance(entry, Observed) and imputation.observed_part(entry) in parts:
                with about(name, entry.origin):
                    self.variables.append(_rows_of(entry, is_future))
        self.starts = np.cumsum([0, *[x.count for x in self.variables]]).tolist()
        self.count: int = self.starts[-1]
        self.are_independent = all(x.are_independent for x in self.variables)

    def split(self, values: np.ndarray) -> Iterator[tuple[Rows, Any]]:
        """Give each variable its part of an array with an element for each row."""
        for k, rows in enumerate(self.variables):
            yield rows, values[self.starts[k] : self.starts[k + 1]]
