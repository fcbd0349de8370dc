"""Deciding what of a fit a prediction keeps, and what it draws or computes anew."""

from __future__ import annotations

import functools
from collections.abc import Collection

import numpy as np

from ppl.distributions.conditional import TiedElementsError, completed, is_series
from ppl.distributions.leaves import distribution_of, known_value, random_variable
from ppl.distributions.shapes import now
from ppl.errors import about
from ppl.model import gaps
from ppl.model.ancestry import ancestors, descendants, parents
from ppl.model.core import Model
from ppl.model.entries import Computed, Entry, Free, Given, Observed, Random
from ppl.prediction.draws import Draws
from ppl.prediction.fitted import Fitted, NotRecordedError, agree
from ppl.prediction.groups import Groups, extended
from ppl.prediction.matching import known_in, moved
from ppl.prediction.simulation import parts_of, prior_rewriter
from ppl.prediction.staleness import refuse_other_inputs, stale_cases
from ppl.prediction.standardising import keep_statistics
from ppl_core import ops
from ppl_core.graph.node import Node, constant


def _below(model: Model, names: Collection[str], frozen: Collection[str]) -> set[str]:
    """Name what depends on `names` other than through the `frozen` variables."""
    found = set(names)
    for name, used in parents(model).items():
        if name not in frozen and not found.isdisjoint(used):
            found.add(name)
    return found - set(names)


class Reuse:
    """The value of each variable in a prediction, in terms of a fit's draws and of new ones.

    `redrawn` variables ignore their draws, and `frozen` ones keep them whatever has changed.
    """

    def __init__(
        self, model: Model, draws: Draws, redrawn: Collection[str], frozen: Collection[str]
    ) -> None:
        self._model, self._draws, self._frozen = model, draws, set(frozen)
        self.fitted = fitted = Fitted(model, draws)
        self._groups = Groups(fitted)
        self.rewrite = prior_rewriter(model)
        self._replicas: dict[str, Node] = {}
        self._failures: dict[str, Exception] = {}
        self._asked_anew = set(redrawn)
        self._anew = self._asked_anew | _below(model, fitted.intervened, frozen)
        self._disturbed = _below(model, {*fitted.changed, *fitted.intervened, *redrawn}, frozen)
        self._causes = set(fitted.altered)
        self._stale: dict[str, np.ndarray] = {}
        free = [e for e in model.written.values() if isinstance(e, Free)]
        self.kept = {e.name: e for e in free if e.name in draws and e.name not in self._anew}
        self._lacking = {e.name for e in free if e.name not in draws}
        self._others = {e.name for e in fitted.observed if fitted.has_other_observations(e)}
        self._stored = self._stored_deterministics()

        shifted = {k: e for k, e in self.kept.items() if self._groups.has_moved(e)}
        for entry in model.written.values():
            self._plan(entry)
        if self._disturbed or shifted or self._others or fitted.has_other_dims:
            self._keep_statistics(shifted)
            self._groups.keep_running_states(self.rewrite, shifted)
        for name, refusal in refuse_other_inputs(fitted, self.rewrite, redrawn).items():
            if name in self.kept and name not in frozen:
                self.rewrite.deferred[self.kept[name].node] = refusal
        if self._causes or self._others:
            self._find_stale()

    @property
    def _outdated(self) -> set[str]:
        """The deterministics whose draws, if there are any, no longer apply."""
        observed = [entry.name for entry in self.fitted.observed]
        sources = {*self._anew, *self.fitted.changed, *self.fitted.intervened, *observed}
        return descendants(self._model, sources, through_random=False) | sources

    def _stored_deterministics(self) -> set[str]:
        """A deterministic that was kept without its parents, by `var_names=`, is still known."""
        orphans = descendants(self._model, self._lacking, through_random=False)
        written = self._model.written
        self._orphans = {
            k for k in orphans if isinstance(written[k], Computed) and k in self._draws
        }
        return self._orphans - self._outdated

    @property
    def unfitted(self) -> set[str]:
        """The variables without draws that the fit must have had."""
        draws = self._draws
        fitted = [
            k for k in self._model.written if draws.has_data(k) or draws.has_data(k + "_observed")
        ]
        outdated = self._orphans - self._stored - self._frozen - self._asked_anew
        return (ancestors(self._model, [*outdated, *fitted]) & self._lacking) - self._anew

    @property
    def doubtful(self) -> set[str]:
        """The variables that keep their draws although something that they depend on changed."""
        fitted = self.fitted
        unknown = {k for k in fitted.changed if fitted.data.get(k) is None} | fitted.guessed
        sources = {*self._asked_anew, *fitted.altered, *unknown}
        below = descendants(self._model, sources, through_random=False)
        return (below & self.kept.keys()) - self._frozen - self._stale.keys()

    def _plan(self, entry: Entry) -> None:
        now, then, name = self.rewrite, self.fitted.then, entry.name
        if name in self.kept or name in self._stored:
            now.deferred[entry.node] = functools.partial(self._kept_value, entry)
        elif name in self._frozen:
            now.deferred[entry.node] = functools.partial(self._frozen_value, entry)
        elif isinstance(entry, Observed):
            now.deferred[entry.node] = functools.partial(self._observed_value, entry)
            if self._is_input(entry) and (parts := parts_of(self._model, entry)):
                now.deferred[parts[1]] = lambda: gaps.take(self._replica(entry), ~parts[0])
        if isinstance(entry, Computed) and (name in self._frozen or name in self._orphans):
            then.deferred[entry.node] = functools.partial(self.fitted.stand_in, entry)

    def _keep_statistics(self, shifted: Collection[str]) -> None:
        """Predictors keep the fit's centre and scale. What else is drawn anew brings its own."""
        fitted, predictors, volatile = self.fitted, set(shifted), set[str]()
        for name, entry in self._model.written.items():
            if isinstance(entry, Observed) and name not in self._frozen:
                is_predictor = self._is_parent(entry) and (
                    name in self._disturbed or self._is_input(entry)
                )
                (predictors if is_predictor else volatile).add(name)
            elif isinstance(entry, Free) and name in self._disturbed and fitted.is_by_row(entry):
                (predictors if name in self._draws else volatile).add(name)
            elif isinstance(entry, Free) and name not in self.kept:
                volatile.add(name)
        keep_statistics(fitted, self.rewrite, predictors, volatile)

    def _find_stale(self) -> None:
        """Follow the data that has other values down the model, case by case."""
        model, causes = self._model, self._causes
        for name, used in parents(model).items():
            entry = model.written[name]
            if name in self._frozen or isinstance(entry, Given):
                continue
            if isinstance(entry, Observed) and name in self._others and self._is_input(entry):
                causes.add(name)
            elif causes.isdisjoint(used):
                continue
            elif name not in self.kept:
                causes.add(name)
            else:
                try:
                    with about(name, entry.origin):
                        self._check(self.kept[name])
                except NotRecordedError:
                    continue
                except (ValueError, IndexError, NotImplementedError) as failure:
                    self._failures[name] = failure  # which matters only if it is needed

    def _check(self, entry: Free) -> None:
        matches = self._groups.matches(entry)
        if not known_in(matches[: len(entry.distribution.batch_shape)]).any():
            return
        stale = stale_cases(entry, matches, self._causes, self.fitted, self.rewrite)
        if stale.any():
            self._stale[entry.name] = stale
            self._causes.add(entry.name)

    def _kept_value(self, entry: Entry) -> Node:
        if entry.name in self._failures:
            raise self._failures[entry.name]
        matches, stale = self._groups.matches(entry), self._stale.get(entry.name)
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

    # Observed variables.

    @functools.cached_property
    def _random_ancestors(self) -> set[str]:
        model = self._model
        random = [k for k, entry in model.written.items() if isinstance(entry, Random)]
        return ancestors(model, [x for name in random for x in parents(model)[name]])

    def _is_parent(self, entry: Observed) -> bool:
        return entry.name in self._random_ancestors

    def _is_input(self, entry: Observed) -> bool:
        """Whether its children take its observations, as those of an imputed predictor do."""
        name = entry.name
        fits = now(entry.node.shape) == now(entry.observations.shape)
        if name in self._anew or not (fits and self._is_parent(entry)):
            return False
        has_gaps = gaps.find(entry) is not None
        had_gaps = name + "_unobserved" in self._draws or self._draws.has_data(name + "_observed")
        if name not in self._others:
            return has_gaps and name not in self._disturbed
        return has_gaps or had_gaps or name not in self._disturbed

    def _replica(self, entry: Observed) -> Node:
        if entry.name not in self._replicas:
            leaf = random_variable(entry.distribution, entry.name)
            self._replicas[entry.name] = self.rewrite(leaf)
        return self._replicas[entry.name]

    def _imputed(self, entry: Observed) -> Node | None:
        """Return the fit's values for its gaps, if nothing that they rest on has changed."""
        name, part = entry.name, entry.name + "_unobserved"
        if not self._draws.know_their_data and ancestors(self._model, [name]) & self._data:
            return None
        is_outdated = any(name in names for names in (self._others, self._disturbed, self._anew))
        if is_outdated or part not in self._draws or part in self._anew:
            return None
        return self.fitted.stand_in(self._model.entries[part])

    def _observed_value(self, entry: Observed) -> Node:
        is_input, parts = self._is_input(entry), parts_of(self._model, entry)
        if not is_input and (forecast := self._forecast(entry)) is not None:
            return forecast
        whole = self.rewrite(entry.observations) if is_input else self._replica(entry)
        if parts is None:
            return ops.cast(whole, entry.node.dtype)
        mask, imputed = parts[0], self._imputed(entry)
        present = ops.cast(gaps.take(whole, ~mask), entry.node.dtype)
        if is_input:
            return (
                self._filled(entry, present, mask)
                if imputed is None
                else gaps.join(present, imputed, mask)
            )
        are_apart = mask.ndim == len(entry.distribution.batch_shape)
        return gaps.join(present, imputed, mask) if imputed is not None and are_apart else whole

    def _filled(self, entry: Observed, present: Node, mask: np.ndarray) -> Node:
        """Draw the missing values of a predictor, given those that are seen."""
        missing: np.ndarray = gaps.find(entry)  # type: ignore[assignment]
        with about(entry.name, entry.origin):
            try:
                values = self.rewrite(gaps.zero_filled(entry, missing))
                return completed(entry.distribution.rewritten(self.rewrite), values, ~missing)
            except TiedElementsError as reason:
                rest = distribution_of(self._model[entry.name + "_unobserved"])
                if hasattr(rest, "random"):
                    return gaps.join(present, self.rewrite(random_variable(rest)), mask)
                raise ValueError(
                    f"its new gaps cannot be filled, since {reason}: give the missing values, or "
                    "leave whole cases missing"
                ) from None

    @functools.cached_property
    def _data(self) -> set[str]:
        return {entry.name for entry in self._model.of_kind(Given)}

    def _forecast(self, entry: Observed) -> Node | None:
        """Go on from the observations of a series, if it has later times than the fit had."""
        distribution = entry.distribution
        if entry.name in self._anew or not is_series(distribution):
            return None
        try:
            past = self.fitted.value(entry)
            matches = self._groups.matches(entry, past)
        except ValueError:  # nothing tells where it left off
            return None
        time = [m for m in matches[len(distribution.batch_shape) :] if not m.known.all()]
        if len(time) != 1 or time[0].times() is None:
            return None
        array, old = np.asarray(known_value(entry.observations)), known_value(past)
        missing = np.isnan(array)
        if array.shape == now(entry.node.shape) and len(np.unique(array[~missing])) > 1:
            if missing.any() and time[0].is_in_step:
                values = self.rewrite(gaps.zero_filled(entry, missing))
                try:
                    return completed(distribution.rewritten(self.rewrite), values, ~missing)
                except TiedElementsError:
                    pass
            if old is not None and time[0].only_counts:
                before, known = (
                    known_value(moved(constant(old), matches)),
                    known_in(matches) & ~missing,
                )
                if not agree(np.asarray(before)[known], array[known]):
                    return None  # another series, and not more of the same
        try:
            return extended(entry, past, matches, self.rewrite)
        except ValueError:
            if time[0].known.any():
                raise
            return None  # its own parameters must tell where it starts
