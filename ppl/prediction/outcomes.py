"""Observed variables in a prediction: replicated, taken as predictors, or forecast."""

from __future__ import annotations

import contextlib
import functools

import numpy as np

from ppl.definition import imputation
from ppl.definition.ancestry import ancestors, parents
from ppl.definition.entries import Given, Observed, Random
from ppl.distributions.conditional import TiedElementsError, completed, is_series
from ppl.distributions.leaves import Rewriter, distribution_of, known_value, random_variable
from ppl.distributions.shapes import now
from ppl.errors import about
from ppl.prediction.changes import Changes
from ppl.prediction.fitted import Fitted, NotRecordedError, agree
from ppl.prediction.groups import Groups, extended
from ppl.prediction.matching import known_in, moved
from ppl.prediction.simulation import parts_of
from ppl.prediction.states import Smoothing
from ppl_core import ops
from ppl_core.graph.node import Node


class Outcomes:
    """Gives `rewrite` the values of observed variables."""

    def __init__(self, fitted: Fitted, groups: Groups, changes: Changes, rewrite: Rewriter) -> None:
        self._fitted, self._groups, self._changes = fitted, groups, changes
        self._model, self._rewrite = fitted.model, rewrite
        self._replicas: dict[str, Node] = {}
        free = [entry for entry in fitted.observed if entry.name not in changes.frozen]
        self.inputs = {entry.name for entry in free if self._is_input(entry)}
        """Those whose children take their observations, as those of an imputed predictor do."""
        for entry in free:
            rewrite.deferred[entry.node] = functools.partial(self._value, entry)
            if entry.name in self.inputs and (parts := parts_of(self._model, entry)):
                rewrite.deferred[parts[1]] = functools.partial(self._check, entry, parts[0])
            if entry.states is not None and entry.name not in changes.anew:
                smoothing = Smoothing(entry, fitted, groups, rewrite)
                rewrite.deferred[entry.states.node] = smoothing.states
                if entry.name not in self.inputs:
                    rewrite.deferred[entry.node] = smoothing.values

    @functools.cached_property
    def with_children(self) -> set[str]:
        """Name all that some random variable depends on."""
        model = self._model
        random = [k for k, entry in model.written.items() if isinstance(entry, Random)]
        return ancestors(model, [x for name in random for x in parents(model)[name]])

    def _is_input(self, entry: Observed) -> bool:
        name, changes, draws = entry.name, self._changes, self._fitted.draws
        if name in changes.anew or name not in self.with_children or entry.bounds is not None:
            return False
        if now(entry.node.shape) != now(entry.observations.shape):
            return False
        has_missing = imputation.find(entry) is not None
        if name not in changes.other_observations:
            return has_missing and name not in changes.disturbed
        if has_missing or name + "_unobserved" in draws or draws.has_data(name + "_observed"):
            return True
        # One that was never imputed may be an outcome, whose new values only hold places.
        if name in changes.disturbed or name in changes.below(changes.moved):
            return False
        try:
            is_resized = not all(self._fitted.match(n).is_same for n in entry.node.shape)
        except NotRecordedError:
            is_resized = True
        return not is_resized or bool(np.asarray(known_value(entry.observations)).any())

    def _replica(self, entry: Observed) -> Node:
        if entry.name not in self._replicas:
            leaf = random_variable(entry.distribution, entry.name)
            self._replicas[entry.name] = self._rewrite(leaf)
        return self._replicas[entry.name]

    def _check(self, entry: Observed, mask: np.ndarray) -> Node:
        """Replicate what was seen, to set against it."""
        return imputation.take(self._replica(entry), ~mask)

    def _imputed(self, entry: Observed) -> Node | None:
        """Return the fit's imputed values, if nothing that they rest on has changed."""
        model, changes, draws = self._model, self._changes, self._fitted.draws
        name, part = entry.name, entry.name + "_unobserved"
        outdated = changes.other_observations | changes.disturbed | changes.anew
        if name in outdated or part in outdated or part not in draws:
            return None
        above = [model.written.get(k) for k in ancestors(model, [name])]
        if not draws.know_their_data and any(isinstance(x, Given) for x in above):
            return None
        return self._fitted.stand_in(model.entries[part])

    def _value(self, entry: Observed) -> Node:
        is_input, parts = entry.name in self.inputs, parts_of(self._model, entry)
        if not is_input and (forecast := self._forecast(entry)) is not None:
            return forecast
        whole = self._rewrite(entry.observations) if is_input else self._replica(entry)
        if parts is None:
            return ops.cast(whole, entry.node.dtype)
        mask, imputed = parts[0], self._imputed(entry)
        present = ops.cast(imputation.take(whole, ~mask), entry.node.dtype)
        are_apart = mask.ndim == len(entry.distribution.batch_shape)
        if imputed is not None and (is_input or are_apart):
            return imputation.join(present, imputed, mask)
        if not is_input:
            return whole
        with about(entry.name, entry.origin):
            try:
                return self._given_the_seen(entry)
            except TiedElementsError as reason:
                rest = distribution_of(parts[2])
                if rest.has_draws:
                    return imputation.join(present, self._rewrite(random_variable(rest)), mask)
                raise ValueError(
                    f"its new missing values cannot be imputed, since {reason}: give them, or "
                    "leave whole cases missing"
                ) from None

    def _given_the_seen(self, entry: Observed) -> Node:
        missing: np.ndarray = imputation.find(entry)  # type: ignore[assignment]
        values = self._rewrite(imputation.zero_filled(entry, missing))
        return completed(entry.distribution.rewritten(self._rewrite), values, ~missing)

    def _forecast(self, entry: Observed) -> Node | None:
        """Go on from the observations of a series, if it has later times than the fit had."""
        distribution = entry.distribution
        if entry.name in self._changes.anew or not is_series(distribution):
            return None
        try:
            past = self._fitted.value(entry)
            matches = self._groups.matches(entry, past)
        except ValueError:  # nothing tells where it left off
            return None
        time = [m for m in matches[len(distribution.batch_shape) :] if not m.known.all()]
        if len(time) != 1 or time[0].times() is None:
            return None
        array = np.asarray(known_value(entry.observations))
        seen = ~np.isnan(array)
        only_hold_places = array.shape != now(entry.node.shape) or len(np.unique(array[seen])) < 2
        if not only_hold_places:
            if not seen.all() and time[0].is_in_step:
                with contextlib.suppress(TiedElementsError):
                    return self._given_the_seen(entry)
            before, both = known_value(moved(past, matches)), known_in(matches) & seen
            if before is not None and time[0].only_counts and not agree(before[both], array[both]):
                return None  # another series, and not more of the same
        try:
            return extended(entry, past, matches, self._rewrite)
        except ValueError:
            if time[0].known.any():
                raise
            return None  # its own parameters must tell where it starts
