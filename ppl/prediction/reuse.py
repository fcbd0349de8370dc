"""Deciding what of a fit a prediction keeps, and what it draws or computes anew."""

from __future__ import annotations

import functools
from collections.abc import Collection

import numpy as np

from ppl.definition.ancestry import ancestors, descendants, sources_in
from ppl.definition.entries import Computed, Entry, Free, Observed
from ppl.errors import about
from ppl.model.core import Model
from ppl.prediction.changes import Changes
from ppl.prediction.draws import Draws
from ppl.prediction.fitted import Fitted, NotRecordedError
from ppl.prediction.groups import Groups, extended
from ppl.prediction.matching import known_in, moved
from ppl.prediction.outcomes import Outcomes
from ppl.prediction.simulation import prior_rewriter
from ppl.prediction.staleness import refuse_other_inputs, stale_cases
from ppl.prediction.standardising import keep_statistics
from ppl_core.graph.node import Node


class Reuse:
    """Its `rewrite` gives each variable a value, in terms of a fit's draws and of new ones."""

    def __init__(
        self, model: Model, draws: Draws, redrawn: Collection[str], frozen: Collection[str]
    ) -> None:
        self._model, self._draws = model, draws
        self.fitted = fitted = Fitted(model, draws)
        self.rewrite = now = prior_rewriter(model)
        self._groups = groups = Groups(fitted)
        self._changes = changes = Changes(fitted, groups, redrawn, frozen)
        self._outcomes = Outcomes(fitted, groups, changes, now)
        self._stale: dict[str, np.ndarray] = {}
        self._failures: dict[str, Exception] = {}

        written = model.written
        self._lacking = {k for k, e in written.items() if isinstance(e, Free) and k not in draws}
        # A deterministic that was kept without its parents, by `var_names=`, is still known.
        orphans = descendants(model, self._lacking, through_random=False)
        orphans = {k for k in orphans if isinstance(written[k], Computed) and k in draws}
        sources = {*changes.anew, *fitted.changed, *fitted.intervened}
        sources |= {entry.name for entry in fitted.observed}
        self._outdated = orphans & (sources | changes.below(sources, through_random=False))
        for name, entry in written.items():
            if name in changes.kept or (name in orphans - self._outdated and name not in frozen):
                now.deferred[entry.node] = functools.partial(self._kept_value, entry)
            elif name in frozen:
                now.deferred[entry.node] = functools.partial(self._frozen_value, entry)
            if isinstance(entry, Computed) and (name in frozen or name in orphans):
                fitted.then.deferred[entry.node] = functools.partial(fitted.stand_in, entry)

        if changes.disturbed or changes.moved or fitted.has_other_dims:
            self._keep_statistics()
            groups.keep_running_states(now, changes.moved)
        for name, refusal in refuse_other_inputs(fitted, now, redrawn).items():
            if name in changes.kept and name not in frozen:
                now.deferred[written[name].node] = refusal
        self._find_stale()

    @property
    def unfitted(self) -> set[str]:
        """The variables without draws that the fit must have had."""
        draws, written = self._draws, self._model.written
        fitted = [k for k in written if draws.has_data(k) or draws.has_data(k + "_observed")]
        outdated = self._outdated - self._changes.frozen - self._changes.redrawn
        return (ancestors(self._model, [*outdated, *fitted]) & self._lacking) - self._changes.anew

    @property
    def doubtful(self) -> set[str]:
        """The variables that keep their draws although something that they depend on changed."""
        fitted, changes = self.fitted, self._changes
        unknown = {k for k in fitted.changed if fitted.data.get(k) is None} | fitted.guessed
        below = changes.below({*fitted.altered, *unknown}, through_random=False)
        return (below & changes.kept.keys()) - self._stale.keys()

    def _keep_statistics(self) -> None:
        """Predictors keep the fit's centre and scale. What else is drawn anew brings its own."""
        changes, outcomes = self._changes, self._outcomes
        predictors, volatile = set(changes.moved), set[str]()
        for name, entry in self._model.written.items():
            is_disturbed = name in changes.disturbed
            if isinstance(entry, Observed) and name not in changes.frozen:
                is_cause = is_disturbed and name in outcomes.with_children
                (predictors if is_cause or name in outcomes.inputs else volatile).add(name)
            elif isinstance(entry, Free) and is_disturbed and self.fitted.is_by_row(entry):
                (predictors if name in self._draws else volatile).add(name)
            elif isinstance(entry, Free) and name not in changes.kept:
                volatile.add(name)
        keep_statistics(self.fitted, self.rewrite, predictors, volatile)

    def _find_stale(self) -> None:
        """Follow the data that has other values down the model, case by case."""
        changes = self._changes
        causes = self.fitted.altered | (self._outcomes.inputs & changes.other_observations)
        for name, used in changes.parents.items() if causes else ():
            if name in changes.frozen or causes.isdisjoint(used):
                continue
            if name not in changes.kept:
                causes.add(name)
                continue
            entry = changes.kept[name]
            try:
                with about(name, entry.origin):
                    matches, own = self._groups.matches(entry), sources_in(self._model, used)
                    stale = stale_cases(entry, matches, causes & own, self.fitted, self.rewrite)
            except NotRecordedError:
                continue
            except (ValueError, IndexError, NotImplementedError) as failure:
                self._failures[name] = failure  # which matters only if it is needed
                continue
            if stale.any():
                self._stale[name] = stale
                causes.add(name)

    def _kept_value(self, entry: Entry) -> Node:
        if entry.name in self._failures:
            raise self._failures[entry.name]
        matches, stale = self._groups.matches(entry), self._stale.get(entry.name)
        if isinstance(entry, Computed) and not known_in(matches).all():
            lacking = sources_in(self._model, [entry.name]) & self._lacking
            if steps := self._groups.runs_on(lacking):
                raise ValueError(
                    f"it can go on only from the fitted {sorted(steps)}, which the draws lack: "
                    "keep them in `var_names=` when you sample"
                )
        return extended(entry, self.fitted.stand_in(entry), matches, self.rewrite, stale)

    def _frozen_value(self, entry: Entry) -> Node:
        """Give the draws as they are, but for labels that tell their places."""
        value = self.fitted.stand_in(entry)
        if value.ndim != entry.node.ndim:
            return value
        matches = self.fitted.matches(entry, value.static_shape)
        is_placed = all(m.is_same or not m.only_counts for m in matches)
        if is_placed and isinstance(entry, Computed):
            return extended(entry, value, matches, self.rewrite)
        return moved(value, matches) if is_placed and known_in(matches).all() else value
