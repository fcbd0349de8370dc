"""How far down a model the changes since a fit reach."""

from __future__ import annotations

from collections.abc import Collection

from ppl.definition.ancestry import named_in, parents, sources_in
from ppl.definition.entries import Computed, Free
from ppl.prediction.fitted import Fitted, NotRecordedError
from ppl.prediction.groups import Groups


class Changes:
    """`redrawn` variables ignore their draws, and `frozen` ones keep them whatever has changed."""

    def __init__(
        self, fitted: Fitted, groups: Groups, redrawn: Collection[str], frozen: Collection[str]
    ) -> None:
        self._fitted, written = fitted, fitted.model.written
        self.redrawn, self.frozen = set(redrawn), set(frozen)
        self.parents = dict(parents(fitted.model))
        """What each variable uses, but for predictors that only its prior was tuned to."""
        if rows := self._predictors():
            for entry in written.values():
                if isinstance(entry, Free):
                    self._cut_tuning(entry, rows)
        self.other_observations = {
            entry.name for entry in fitted.observed if fitted.has_other_observations(entry)
        }
        self.anew = self.redrawn | self.below({*fitted.intervened, *redrawn})
        """What is drawn without regard to the fit."""
        self.disturbed = self.below(
            {*fitted.changed, *fitted.intervened, *redrawn, *self.other_observations}
        )
        """What depends on anything that is not as it was."""
        self.kept = {
            name: entry
            for name, entry in written.items()
            if isinstance(entry, Free) and name in fitted.draws and name not in self.anew
        }
        self.moved = {name: entry for name, entry in self.kept.items() if groups.has_moved(entry)}
        """The kept variables that have other groups, or have them in another order."""

    def below(self, names: Collection[str], *, through_random: bool = True) -> set[str]:
        """Name what depends on `names`, other than through the frozen variables."""
        sources, found = set(names), set()
        for name, used in self.parents.items() if names else ():
            if name not in self.frozen and not sources.isdisjoint(used):
                found.add(name)
                if through_random or isinstance(self._fitted.model.written[name], Computed):
                    sources.add(name)
        return found

    def _predictors(self) -> dict[str, tuple[int, int]]:
        """Map the changed data that outcomes use directly to the lengths of its rows."""
        fitted, found = self._fitted, {}
        data = {k for k in fitted.intervened if fitted.was_data(fitted.model.written[k])}
        changed = data | fitted.changed
        for entry in fitted.observed if changed else ():
            tensors = [*entry.distribution.operands, entry.observations]
            for name in sources_in(fitted.model, named_in(tensors)) & changed:
                try:
                    axes = [fitted.match(n).lengths for n in fitted.model.written[name].node.shape]
                except NotRecordedError:
                    continue
                if rows := [lengths for lengths in axes if lengths in fitted.row_lengths]:
                    found[name] = rows[0]
        return found

    def _cut_tuning(self, entry: Free, rows: dict[str, tuple[int, int]]) -> None:
        """A prior scaled to the rows of a fit, as by `1 / x.std()`, is part of that fit."""
        fitted, model = self._fitted, self._fitted.model
        sources = sources_in(model, self.parents[entry.name])
        if sources.isdisjoint(rows) or entry.name not in fitted.draws:
            return
        shape = tuple(fitted.draws.axes(entry).values())
        if len(shape) != entry.node.ndim:
            return
        own = {match.lengths for match in fitted.matches(entry, shape)}
        if tuning := {name for name in sources & rows.keys() if rows[name] not in own}:
            self.parents[entry.name] = [
                name
                for name in sources - tuning
                if name in fitted.intervened or not isinstance(model.written.get(name), Computed)
            ]
