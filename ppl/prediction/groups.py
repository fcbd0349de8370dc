"""Putting a variable's draws on its axes as they are now: known groups, new ones, later times."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ppl.definition.ancestry import named_in, sources_in
from ppl.definition.entries import Computed, Entry, Free, Random
from ppl.distributions.base import Distribution
from ppl.distributions.conditional import TiedElementsError, completed, is_series
from ppl.distributions.fitted import AsFitted
from ppl.distributions.leaves import Rewriter, random_leaves, random_variable, reached
from ppl.distributions.shapes import now as shape_now
from ppl.distributions.timeseries.steps import Series
from ppl.errors import about
from ppl.prediction.fitted import Fitted
from ppl.prediction.matching import Match, known_in, moved
from ppl.prediction.staleness import refuse_other_kernel
from ppl_core import ops
from ppl_core.graph.node import Extent, Node, ShapeError, constant
from ppl_core.graph.variables import VARIABLE
from ppl_core.graph.walk import describe, toposort, variables_of
from ppl_core.ops.cumulative import CUMSUM
from ppl_core.ops.indexing import GATHER
from ppl_core.ops.linalg import CHOLESKY
from ppl_core.ops.loop import LOOP
from ppl_core.ops.reduction import MATMUL

_KEEP_LABELS = "keep all the labels of the fit, in their order, and put the new ones after them"
_APART = (
    "give the new ones a variable of their own, with a prior, and join the two with "
    "`ppl.math.concatenate`"
)


def _is_named(node: Node) -> bool:
    return node.op is VARIABLE and node.name is not None


def _running_axis(node: Node) -> Extent | None:
    """Return the length of the axis along which each result depends on the elements before it."""
    if node.op is CUMSUM:
        return node.shape[node.attr.axis]
    if node.op is MATMUL:
        factors = [x for x in node.inputs if x.op is CHOLESKY and x.varies]
        return factors[0].shape[-1] if factors else None
    return node.shape[0] if node.op is LOOP else None


class Groups:
    """Matches the axes of variables to those of their draws."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        self._matches: dict[str, list[Match]] = {}

    @functools.cached_property
    def _nodes(self) -> list[Node]:
        roots = []
        for entry in self._fitted.model.written.values():
            roots += entry.distribution.operands if isinstance(entry, Random) else [entry.node]
        return reached(roots, _is_named)

    @functools.cached_property
    def _indexed(self) -> set[str]:
        """Name the effects of groups: those that data picks from."""
        picked = [x.inputs[0] for x in self._nodes if x.op is GATHER and named_in(x.inputs[1:])]
        return sources_in(self._fitted.model, named_in(picked))

    @functools.cached_property
    def _running(self) -> dict[Node, dict[str, int]]:
        """Map each running sum or recurrence to the free variables and axes that it runs on."""
        written, found = self._fitted.model.written, {}
        for node in self._nodes:
            if isinstance(extent := _running_axis(node), Node):
                symbols, match = set(variables_of([extent])), self._fitted.match(extent)
                found[node] = {
                    entry.name: axis
                    for leaf in random_leaves([node])
                    if isinstance(entry := written.get(leaf.name or ""), Free)
                    for axis, n in enumerate(leaf.shape)
                    if isinstance(n, Node)
                    and (
                        not symbols.isdisjoint(variables_of([n]))
                        or (match.dim is not None and self._fitted.match(n).dim == match.dim)
                    )
                }
        return found

    @functools.cached_property
    def _altered_predictors(self) -> list[Entry]:
        """The data that goes with unknowns, and to which `set_data` has given other values."""
        model, names = self._fitted.model, set()
        for entry in model.of_kind(Random):
            for x in entry.distribution.operands:
                leaves = [y for y in reached([x], _is_named) if _is_named(y)]
                if any(y.attr.value is None for y in leaves):
                    names.update([y.name for y in leaves])
        altered = self._fitted.altered - self._fitted.intervened
        return [model.written[name] for name in altered & names]

    def _is_along_altered_rows(self, entry: Entry, axis: int, match: Match) -> bool:
        fitted = self._fitted
        for data in self._altered_predictors:
            own = fitted.matches(data, np.shape(fitted.data[data.name]))  # type: ignore[arg-type]
            if match.is_same:  # An equal length may be chance, so it must be that of the rows.
                is_tied = own and match.dim is not None and match.dim == own[0].dim
                if is_tied or (own and data.node.shape[0] is entry.node.shape[axis]):
                    return isinstance(entry.node.shape[axis], Node)
            elif any(
                m.lengths == match.lengths and (m.dim == match.dim or None in (m.dim, match.dim))
                for m in own
            ):
                return True
        return False

    def _has_new_rows(self, entry: Entry, axis: int, match: Match) -> bool:
        """Whether rows that are at most numbered are other rows, as their predictors show."""
        old, new = match.lengths
        may_be = match.labels is None or (old != new and match.only_counts)
        if not (may_be and self._fitted.altered and match.lengths in self._fitted.row_lengths):
            return False
        if entry.name in self._indexed or not self._is_along_altered_rows(entry, axis, match):
            return False
        is_in_time = any(along.get(entry.name) == axis for along in self._running.values())
        if isinstance(entry, Random) and axis >= len(entry.distribution.batch_shape):
            is_in_time = True
        return not is_in_time or (match.labels is None and new < old)

    def runs_on(self, names: Collection[str]) -> set[str]:
        """Pick the variables that some running sum or recurrence runs on."""
        return {name for along in self._running.values() for name in along if name in names}

    def matches(self, entry: Entry, fitted_value: Node | None = None) -> list[Match]:
        """Match the axes of a variable to those of its draws, or of its value in the fit."""
        if entry.name in self._matches:
            return self._matches[entry.name]
        fitted = self._fitted
        shape = (fitted.stand_in(entry) if fitted_value is None else fitted_value).static_shape
        matches = fitted.matches(entry, shape) if len(shape) == entry.node.ndim else None
        in_time = isinstance(entry, Random) and is_series(entry.distribution)
        if matches is None or not all(
            fitted.can_match(match)
            and (match.is_same or match.dim or in_time or isinstance(n, Node))
            for match, n in zip(matches, entry.node.shape, strict=True)
        ):
            raise ShapeError(
                f"the draws of {entry.name!r} have shape {shape}, but in the model it now has "
                f"shape {shape_now(entry.node.shape)}, and nothing tells which elements are the "
                "fitted ones: give it `dims` with labels, in the fit too"
            )
        self._matches[entry.name] = matches = [
            dataclasses.replace(match, places=np.full_like(match.places, -1), labels=None)
            if self._has_new_rows(entry, axis, match)
            else self._within_dimension(entry, match)
            for axis, match in enumerate(matches)
        ]
        return matches

    def _within_dimension(self, entry: Entry, match: Match) -> Match:
        """Match an axis of a fixed length to its dimension, which now has another."""
        if match.dim is None or not match.is_same or match.dim not in (entry.dims or ()):
            return match
        old, new = (
            self._fitted.labels.get(match.dim),
            self._fitted.model.dimensions[match.dim].labels,
        )
        if old is None or new is None or not len(new) != len(old) == match.fitted_length:
            return match
        match = Match.by_label(old, new, match.dim)
        if not match.known.all():
            raise ShapeError(
                f"{match.subject} has new elements, but the `shape` or the parameters of "
                f"{entry.name!r} fix its length at {len(old)}: let them follow the dimension, or "
                f"{_APART}"
            )
        return match

    def has_moved(self, entry: Entry) -> bool:
        """Whether its draws do not fit it as they are."""
        try:
            return not all(match.is_same for match in self.matches(entry))
        except ShapeError:  # raised again if it is needed
            return True

    def keep_running_states(self, now: Rewriter, kept: Mapping[str, Entry]) -> None:
        """Make running sums of `kept` variables start from the fit's, if that is not in front."""
        fitted = self._fitted
        for node, along in self._running.items():
            factors = [x for x in node.inputs if x.op is CHOLESKY and along.keys() & kept.keys()]
            if any(isinstance(x.attr, AsFitted) for x in toposort(factors)):
                continue  # which refuses other inputs itself, with better advice
            if data := sources_in(fitted.model, named_in(factors)) & fitted.altered:
                now.deferred[node] = functools.partial(refuse_other_kernel, data)
                continue
            matches = [
                self.matches(kept[k])[axis]
                for k, axis in along.items()
                if k in kept and k in self._matches
            ]
            for match in matches:
                if not match.is_in_step:
                    now.deferred[node] = functools.partial(self._running_sum, node, match, now)

    def _running_sum(self, node: Node, match: Match, now: Rewriter) -> Node:
        fitted, times = self._fitted, match.times()
        new = np.flatnonzero(~match.known)
        is_plain = node.op is CUMSUM and not node.attr.reverse
        if is_plain:
            axis, past = node.attr.axis, fitted.then(node)
            is_plain = (past.shape[axis], shape_now(node.shape)[axis]) == match.lengths
        if times is None or not is_plain or times.max(initial=0) >= match.fitted_length + len(new):
            raise ValueError(
                f"{describe(node)} runs along {match.subject}, so each value needs all those "
                f"before it: {_KEEP_LABELS}"
            )
        others = [
            fitted.match(n, None, old) for n, old in zip(node.shape, past.static_shape, strict=True)
        ]
        others[axis] = Match.by_position(match.fitted_length, match.fitted_length)
        if not known_in(others).all():
            raise ValueError(f"{describe(node)} has new groups, which need a past: {_KEEP_LABELS}")
        past = moved(past, others)
        steps = ops.gather(now(node.inputs[0]), [constant(new[np.argsort(times[new])])], axis)
        last = ops.slice_axis(past, axis, match.fitted_length - 1, 1)
        path = ops.concatenate([past, last + node.with_inputs([steps])], axis)
        return ops.gather(path, [constant(times)], axis)


def extended(
    entry: Entry,
    fitted: Node,
    matches: Sequence[Match],
    now: Rewriter,
    stale: np.ndarray | None = None,
) -> Node:
    """Return a variable's `fitted` values where it has some, and elsewhere draws given those.

    `stale` marks the cases that are drawn anew all the same.
    """
    known = known_in(matches, stale)
    if known.all():
        return moved(fitted, matches)
    if isinstance(entry, Computed):
        return ops.where(constant(known), moved(fitted, matches), now(entry.expression))
    assert isinstance(entry, Random)
    with about(entry.name, entry.origin):
        distribution = entry.distribution.rewritten(now)
        batch = len(distribution.batch_shape)
        tied = [m for m in matches[batch:] if not m.is_same]
        if tied and isinstance(distribution, Series) and distribution.takes_any_length:
            return _later(distribution, fitted, matches, stale)
        if stale is not None and stale.all():
            return random_variable(distribution)
        if is_series(distribution) and not all(match.is_in_step for match in tied):
            raise ValueError(f"each of its values depends on those before it: {_KEEP_LABELS}")
        try:
            value = completed(distribution, moved(fitted, matches), known)
        except TiedElementsError as reason:
            axis = next((m for m in reversed(matches) if not m.known.all()), matches[-1])
            raise ValueError(f"{axis.subject} has new elements, but {reason}: {_APART}") from None
        for match in tied:
            if not match.known.all() and len(set(match.places[match.known])) < match.fitted_length:
                raise ValueError(f"its new elements depend on all the fitted ones: {_KEEP_LABELS}")
        return value


def _later(
    series: Distribution, fitted: Node, matches: Sequence[Match], stale: np.ndarray | None
) -> Node:
    """Draw a series out from the fit's end, as far as its last time, and pick the times of now."""
    axis = len(series.batch_shape)
    time, times = matches[axis], matches[axis].times()
    if times is None:
        raise ValueError(f"a series can only go on after its last fitted time: {_KEEP_LABELS}")
    if not all(match.known.all() for match in matches[axis + 1 :]):
        raise ValueError(f"its steps have new elements, which the others are tied to: {_APART}")
    length = max(time.fitted_length, int(times.max(initial=0)) + 1)
    matches = [*matches[:axis], Match.by_position(time.fitted_length, length), *matches[axis + 1 :]]
    known = known_in(matches, stale)
    whole = series.replace(event_shape=(length, *series.event_shape[1:]))
    return ops.gather(completed(whole, moved(fitted, matches), known), [constant(times)], axis)
