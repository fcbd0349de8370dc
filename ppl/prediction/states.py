"""The hidden states of an observed series in a prediction: smoothed, and carried on in time."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.definition.entries import Observed
from ppl.distributions.base import Distribution
from ppl.distributions.domains import Component
from ppl.distributions.leaves import Rewriter, distribution_of, known_value, random_variable
from ppl.distributions.timeseries.hidden import HiddenSeries
from ppl.errors import about
from ppl.prediction.fitted import Fitted, NotRecordedError, agree
from ppl.prediction.groups import Groups
from ppl.prediction.matching import Match, known_in, moved
from ppl_core import ops
from ppl_core.graph.node import Node, constant

_KEEP_LABELS = "keep all the times of the fit, in their order, and put the new ones after them"


class Smoothing:
    """Draws the states given what was seen, and the series given such states."""

    def __init__(self, entry: Observed, fitted: Fitted, groups: Groups, now: Rewriter) -> None:
        self._entry, self._fitted, self._groups, self._now = entry, fitted, groups, now
        self._axis = len(entry.distribution.batch_shape)
        self._states: dict[bool, Node] = {}

    def states(self, holds_out: bool = False) -> Node:
        if holds_out not in self._states:
            with about(self._entry.name, self._entry.origin):
                whole, seen, times = self._evidence(holds_out)
            states = whole.states_given(constant(seen))
            if times is not None:
                states = ops.gather(states, [constant(times)], self._axis)
            self._states[holds_out] = states
        return self._states[holds_out]

    def values(self) -> Node:
        """New observations are what a prediction is for, unless they end in a time of NaN."""
        own, entry = self._own_values, self._entry
        is_new = own is not None and self._fitted.has_other_observations(entry)
        holds_out = own is not None and is_new and not np.isnan(own.take(-1, self._axis)).all()
        return self._series.values_given(self.states(holds_out), entry.name)

    @functools.cached_property
    def _series(self) -> HiddenSeries:
        with about(self._entry.name, self._entry.origin):
            series = self._entry.distribution.rewritten(self._now)
            assert isinstance(series, HiddenSeries)
            series.check_times()
        return series

    @functools.cached_property
    def _own_values(self) -> np.ndarray | None:
        """The model's observations, unless they only hold places."""
        array = np.asarray(known_value(self._entry.observations), float)
        if array.shape != self._series.shape:
            return None
        is_flat = len(np.unique(array[~np.isnan(array)])) < 2
        return None if is_flat and self._fitted.has_other_observations(self._entry) else array

    def _evidence(self, holds_out: bool) -> tuple[HiddenSeries, np.ndarray, np.ndarray | None]:
        """Return the series from its start, what was seen of that, and which times are wanted."""
        entry, axis, series, own = self._entry, self._axis, self._series, self._own_values
        try:
            past = self._fitted.observations(entry).astype(float)
        except NotRecordedError:
            if own is None or holds_out:
                raise
            return series, own, None
        matches = self._fitted.matches(entry, past.shape)
        time = matches[axis]
        if own is not None and time.is_in_step and not holds_out:
            return series, own, None
        if own is not None and (time.times() is None or _is_another(own, past, matches, axis)):
            return series, np.full_like(own, np.nan) if holds_out else own, None
        if own is None:
            matches = list(self._groups.matches(entry, constant(past)))
        time, times = matches[axis], matches[axis].times()
        if times is None:
            raise ValueError(f"a series can only go on after its last fitted time: {_KEEP_LABELS}")
        if np.array_equal(times, np.arange(max(time.lengths))) and time.is_in_step:
            return series, _placed(past, matches), None

        length = max(time.fitted_length, int(times.max(initial=0)) + 1)
        matches[axis] = Match.by_position(time.fitted_length, length)
        seen = _placed(past, matches)
        if own is not None and not holds_out:
            place: Any = (*[slice(None)] * axis, times)
            seen[place] = np.where(np.isnan(own), seen[place], own)
        params = dict(series.params)
        for name in series.by_time:
            old = entry.distribution.params[name]
            params[name] = self._spliced(name, series, old, matches[: axis + 1], times)
        for name in () if 0 in times else series.at_start:
            params[name] = self._as_fitted(name, matches[:axis])
        whole = series.replace(params=params, event_shape=(length, *series.event_shape[1:]))
        return whole, seen, times

    def _as_fitted(self, name: str, matches: Sequence[Match]) -> Node:
        """Give a parameter its value of the fit, for the series that the fit had."""
        new, core = self._series.params[name], self._series.core_ndim(name)
        past = self._fitted.then(self._entry.distribution.params[name])
        if past is new:
            return new
        shape = (*[m.fitted_length for m in matches], *new.shape[new.ndim - core :])
        is_known = ops.insert_axes(constant(known := known_in(matches)), len(matches), core)
        past = moved(ops.broadcast_to(past, shape), matches)
        return past if known.all() else ops.where(is_known, past, new)

    def _spliced(
        self,
        name: str,
        owner: Distribution,
        written: Node,
        matches: Sequence[Match],
        times: np.ndarray,
        behind: int = 0,
    ) -> Node:
        """Join the values that a parameter had at the fitted times to those that it has now.

        `behind` counts the axes of a component from time on, which come before the parameter's own.
        """
        new, core = owner.params[name], behind + owner.core_ndim(name)
        if isinstance(owner.parameters[name], Component):
            inner, old = distribution_of(new), distribution_of(written)
            behind = core - inner.event_ndim
            params = {
                key: self._spliced(key, inner, x, matches, times, behind)
                for key, x in old.params.items()
            }
            batch = list(inner.batch_shape)
            if len(batch) >= behind and (batch[-behind] != 1 or params != inner.params):
                batch[-behind] = len(matches[-1].places)
            return random_variable(inner.replace(params=params, batch_shape=tuple(batch)))
        if new.ndim < core or written.shape[new.ndim - core] == 1:
            return new
        *batch_matches, time = matches
        axis, later = len(batch_matches), np.flatnonzero(times >= time.fitted_length)
        if len(later) < len(time.places) - time.fitted_length:
            raise ValueError(f"`{name}` changes with time, so no time can be left out")
        if not known_in(batch_matches).all():
            raise ValueError(f"`{name}` changes with time, and new series need it from the start")
        rest: Any = new.shape[new.ndim - core + 1 :]
        past = self._fitted.then(written)
        past = moved(ops.broadcast_to(past, (*[m.fitted_length for m in matches], *rest)), matches)
        new = ops.broadcast_to(new, (*[len(m.places) for m in batch_matches], len(times), *rest))
        order = np.arange(len(time.places))
        order[times] = len(order) + np.arange(len(times))
        return ops.gather(ops.concatenate([past, new], axis), [constant(order)], axis)


def _placed(past: np.ndarray, matches: Sequence[Match]) -> np.ndarray:
    """Put values of the fit where they are now, and NaN in the new places."""
    return np.where(known_in(matches), past[np.ix_(*[m.places.clip(0) for m in matches])], np.nan)


def _is_another(own: np.ndarray, past: np.ndarray, matches: Sequence[Match], axis: int) -> bool:
    """Whether times that are only numbered are those of another series, as its values show."""
    before = _placed(past, matches)
    both = ~np.isnan(own) & ~np.isnan(before)
    return matches[axis].only_counts and not agree(before[both], own[both])
