"""A model as it was when some draws were fitted, and what has changed in it since."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterable
from typing import NoReturn

import numpy as np

from ppl.definition import imputation
from ppl.definition.coords import are_positions, places_of, reordering
from ppl.definition.entries import Computed, Entry, Free, Given, Observed
from ppl.definition.labels import keys_of
from ppl.distributions.leaves import Rewriter, known_value
from ppl.distributions.stacks import StackEvaluator, Stacks
from ppl.errors import user_stacklevel
from ppl.model.core import Model
from ppl.prediction.draws import Draws
from ppl.prediction.matching import Match, known_in
from ppl.results.fit import digest_of
from ppl_core import ops
from ppl_core.graph.extents import BROADCAST_EXTENT, current
from ppl_core.graph.node import Extent, Node, Slot, constant
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import variables_of

_ROUNDING = 1e-9


class NotRecordedError(ValueError):
    """Something of the fit that the draws do not tell."""


def agree(a: np.ndarray, b: np.ndarray) -> bool:
    if a.shape != b.shape:
        return False
    if np.array_equal(a, b):
        return True
    return "f" in (a.dtype.kind, b.dtype.kind) and np.allclose(a, b, _ROUNDING, 0, equal_nan=True)


class Fitted:
    """Reads from draws what a model's data, labels and variables were in their fit."""

    def __init__(self, model: Model, draws: Draws) -> None:
        self.model, self.draws = model, draws
        self.then = Rewriter(specialise=True)
        """Gives any of the model's tensors the value that it had in the fit."""
        self.data: dict[str, np.ndarray | None] = {}
        """What each `Data` was. Those that the fit did not have are left out."""
        self.changed: set[str] = set()
        """The data that is not what it was, or is new."""
        self.intervened: set[str] = set()
        """What `do` has set since."""
        self.guessed: set[str] = set()
        """The data that is taken to have been what it was defined with."""
        self._stand_ins: dict[str, Node] = {}
        self._entries: dict[Slot, Entry] = {}
        self._matches: dict[tuple[str, int, int], Match] = {}
        self._dims: dict[Node, str] = {}
        self.observed = [e for e in model.written.values() if isinstance(e, Observed)]
        self._observed_by = {e.observations: e for e in self.observed}
        self.labels = {
            dim: labels for dim in model.dimensions if (labels := self._labels(dim)) is not None
        }
        for dim, keys in model.label_keys.items():
            if dim in self.labels:
                self.then.replacements[keys] = constant(keys_of(self.labels[dim]))
        for entry in model.written.values():
            self._add(entry)
        for dim, dimension in model.dimensions.items():
            self._dims[dimension.extent] = dim
            if dimension.is_own:
                self.then.replacements[dimension.extent] = constant(self._length(dim))
        for entry in model.written.values():
            if entry.replaces is not None and self._is_new_intervention(entry):
                self.intervened.add(entry.name)

    # Reading the fit.

    def _labels(self, dim: str) -> np.ndarray | None:
        """Return a dimension's labels in the fit's order, though the draws be sorted or renamed."""
        dimension, stored = self.model.dimensions[dim], self.draws.labels(dim)
        own = [x for x in (dimension.first_labels, dimension.labels) if x is not None]
        if dim not in self.draws.digests:
            if stored and own and reordering(stored[0], own[0]) is not None:
                return own[0]
            return next(iter([*stored, *own]), None)
        found = next((x for x in (*stored, *own) if digest_of(x) == self.draws.digests[dim]), None)
        if not stored or found is None or len(found) != len(stored[0]):
            return stored[0] if stored else found
        is_renamed = (places_of(found, stored[0]) < 0).any()
        are_in_use = is_renamed and bool(own) and (places_of(stored[0], own[-1]) >= 0).any()
        return stored[0] if are_in_use else found

    def _length(self, dim: str) -> int:
        if dim in self.labels:
            return len(self.labels[dim])
        for name, array in self.data.items():
            if array is not None and dim in (dims := self.model.written[name].dims or ()):
                return array.shape[dims.index(dim)]
        return self.model.dimensions[dim].length or 0

    def _add(self, entry: Entry) -> None:
        then, name = self.then, entry.name
        for alias in entry.aliases:
            then.deferred[alias] = functools.partial(then, entry.node)
        if isinstance(entry, Given):
            pairs = zip(entry.node.inputs, entry.dims or (), strict=False)
            self._dims.update({symbol: dim for symbol, dim in pairs if dim is not None})
        if isinstance(entry, Given) and not (entry.replaces and name in self.draws):
            self._add_data(entry)
        elif entry.replaces not in (None, name) and name not in self.draws:
            original = self.model.written.get(str(entry.replaces), entry).node
            if original is not entry.node:
                then.deferred[entry.node] = functools.partial(then, original)
        elif isinstance(entry, Observed) or entry.replaces or isinstance(entry, Free):
            then.deferred[entry.node] = functools.partial(self.value, entry)
        elif isinstance(entry, Computed) and entry.node.is_data and name in self.draws:
            first = self.draws.stack(entry, self.labels, 1)
            if len(first):
                self._set(entry, first[0])

    def _add_data(self, entry: Given) -> None:
        draws, name = self.draws, self.model.stored_name(entry)
        user = self._observed_by.get(entry.node)
        if user is not None and not draws.has_data(name):
            name = user.name
        array = draws.data(name, user if user and name == user.name else entry, self.labels)
        if array is not None:
            self._set(entry, array)
            return
        slots = [x.attr for x in (*entry.aliases, entry.node) if hasattr(x.attr, "first_value")]
        held = [x.attr.array for slot in slots for x in (slot.first_value, slot.value)]
        if name in draws.digests:
            same = (x for x in reversed(held) if digest_of(x) == draws.digests[name])
            self._set(entry, next(same, held[0] if user else None))
        elif user is not None and draws.has_data(user.name + "_observed"):
            self._set(entry, held[0] if self.has_other_observations(user) else held[-1])
        elif draws.had_other_data and draws.constant_data is None and not (user or entry.replaces):
            self._set(entry, None)
        elif draws.know_their_data or (entry.replaces and len(slots) == 1):
            self.changed.add(entry.name)
        else:
            self._set(entry, held[0])
            self.guessed |= self.changed & {entry.name}

    def _set(self, entry: Entry, array: np.ndarray | None) -> None:
        node, symbols = entry.node, entry.node.inputs if isinstance(entry, Given) else ()
        self.data[entry.name] = array = None if array is None or array.ndim != node.ndim else array
        if array is not None and agree(array, np.asarray(known_value(node))):
            return
        self.changed.add(entry.name)
        if array is None:
            refusal = functools.partial(self._refuse, entry.name)
            self.then.deferred.update(dict.fromkeys((node, *symbols), refusal))
        else:
            self.then.deferred[node] = functools.partial(self._constant, entry, array)
            self.then.replacements.update(zip(symbols, map(constant, array.shape), strict=False))

    def _constant(self, entry: Entry, array: np.ndarray) -> Node:
        if entry.name in self.guessed:
            warnings.warn(
                f"these draws do not tell which values of {entry.name!r} they were fitted to, so "
                "those that it was defined with are taken: pass the whole result of the fit",
                stacklevel=user_stacklevel(),
            )
        return ops.cast(constant(array), entry.node.dtype)

    @staticmethod
    def _refuse(name: str) -> NoReturn:
        raise NotRecordedError(
            f"this needs the values that {name!r} had in the fit, which the draws lack: "
            "pass the whole result, with all its variables"
        )

    def _is_new_intervention(self, entry: Entry) -> bool:
        """Tell an intervention from one that the fitted model had too."""
        if isinstance(entry, Given):
            return entry.name in self.changed or entry.name in self.draws
        if entry.name not in self.draws or not isinstance(entry, Computed):
            return True
        try:
            again = StackEvaluator([self.then(entry.expression)])
            stacks = self.stacks(again.leaves, most=1)
        except (ValueError, IndexError, KeyError):  # the fit had no such expression
            return True
        stored = self.draws.stack(entry, self.labels, 1)
        return not agree(again(stacks, len(stored))[0], stored)

    # Its variables.

    def stand_in(self, entry: Entry) -> Node:
        """Return the leaf for a variable's draws, shaped as they are."""
        if entry.name not in self._stand_ins:
            leaf = variable(entry.name, tuple(self.draws.axes(entry).values()), entry.node.dtype)
            self._stand_ins[entry.name], self._entries[leaf.attr] = leaf, entry
        return self._stand_ins[entry.name]

    def is_stand_in(self, leaf: Node) -> bool:
        return leaf.attr in self._entries

    def stacks(self, leaves: Iterable[Node], most: int | None = None) -> Stacks:
        entries = {leaf.attr: self._entries[leaf.attr] for leaf in leaves}
        return {slot: self.draws.stack(e, self.labels, most) for slot, e in entries.items()}

    def observations(self, entry: Entry) -> np.ndarray:
        """Return the data that the fit had for a variable, with NaN where it was missing."""
        array = self.draws.data(entry.name, entry, self.labels)
        if array is None and isinstance(entry, Observed):
            array = known_value(self.then(entry.observations))
        elif array is None and entry.replaces is not None and entry.aliases:
            array = known_value(entry.aliases[0])
        if array is None:
            self._refuse(entry.name)
        return array

    def value(self, entry: Entry) -> Node:
        """Return a variable as the fit had it: its draws, or else its data."""
        if entry.name in self.draws:
            return self.stand_in(entry)
        array = self.observations(entry)
        missing = np.isnan(array)
        if not missing.any():
            return ops.cast(constant(array), entry.node.dtype)
        imputed = Entry(name=entry.name + "_unobserved", node=entry.node)
        if imputed.name not in self.draws:
            self._refuse(entry.name)
        seen = ops.cast(constant(array[~missing]), entry.node.dtype)
        return imputation.join(seen, self.stand_in(imputed).reshape(-1), missing)

    def has_other_observations(self, entry: Observed) -> bool:
        """Whether the draws show that the fit had other observed or missing values."""
        draws, array = self.draws, np.asarray(known_value(entry.observations))
        missing, part = np.isnan(array), entry.name + "_observed"
        if entry.name in draws and draws.count:
            first = draws.stack(entry, self.labels, 1)[0]
            if first.shape != array.shape or not agree(first[~missing], array[~missing]):
                return True
        if draws.has_data(part) or entry.name + "_unobserved" in draws:
            imputed = draws.dataset.variables.get(entry.name + "_unobserved")
            if imputed is not None and imputed.size != draws.count * missing.sum():
                return True
            stored = draws.data(part, Entry(name=part, node=entry.node), {})
            return stored is not None and not agree(stored.ravel(), array[~missing])
        if (stored := draws.data(entry.name, entry, self.labels)) is not None:
            return not agree(stored, array)
        if entry.name in draws.digests:
            shown = array if missing.any() else array.astype(entry.node.dtype)
            return digest_of(shown) != draws.digests[entry.name]
        names = {x.name for x in variables_of([entry.observations])}
        return draws.know_their_data or not names.isdisjoint(self.changed)

    # Its axes.

    def _dim_of(self, extent: Extent) -> str | None:
        if isinstance(extent, int):
            return None
        symbols = extent.inputs if extent.op is BROADCAST_EXTENT else (extent,)
        dims = [self._dims[x] for x in symbols if x in self._dims and current(x) == current(extent)]
        return dims[0] if dims else None

    def match(self, extent: Extent, dim: str | None = None, length: int | None = None) -> Match:
        """Match an axis that had `length`: by label if its dimension has labels then and now."""
        now = current(extent) or 0
        if length is None:
            length = now if isinstance(extent, int) else current(self.then(extent))
            length = now if length is None else length
        dim = dim or self._dim_of(extent)
        if dim is None:
            return Match.by_position(length, now)
        if (dim, length, now) not in self._matches:
            old, new = self.labels.get(dim), self.model.dimensions[dim].labels
            if old is not None and new is not None and (len(old), len(new)) == (length, now):
                self._matches[dim, length, now] = Match.by_label(old, new, dim)
            else:
                self._matches[dim, length, now] = Match.by_position(length, now, dim)
        return self._matches[dim, length, now]

    def matches(self, entry: Entry, shape: Iterable[int]) -> list[Match]:
        """Match the axes of a variable that had `shape`."""
        dims = entry.dims or [None] * entry.node.ndim
        return [self.match(*axis) for axis in zip(entry.node.shape, dims, shape, strict=True)]

    def can_match(self, match: Match) -> bool:
        """Whether an axis has labels to go by, or has none but its positions."""
        labels = None if match.dim is None else self.model.dimensions[match.dim].labels
        return match.is_same or match.labels is not None or are_positions(labels)

    @functools.cached_property
    def row_lengths(self) -> set[tuple[int, int]]:
        """How long the axes of the outcomes were, and are."""
        found = set()
        for entry in self.observed:
            for extent in (*entry.node.shape, *entry.distribution.implied_shape()):
                try:
                    found.add(self.match(extent).lengths)
                except NotRecordedError:
                    continue
        return found

    def was_data(self, entry: Entry) -> bool:
        """Whether what `do` has set was data, or observed, in the fit."""
        name = str(entry.replaces)
        known = (name, name + "_observed")
        return entry.name in self.data or name in self.data or any(map(self.draws.has_data, known))

    def is_by_row(self, entry: Entry) -> bool:
        """Whether a variable has an axis like one of an outcome."""
        try:
            return any(self.match(n).lengths in self.row_lengths for n in entry.node.shape)
        except NotRecordedError:
            return True

    @property
    def has_other_dims(self) -> bool:
        own = [dimension.extent for dimension in self.model.dimensions.values() if dimension.is_own]
        return not all(self.match(extent).is_same for extent in own)

    @functools.cached_property
    def altered(self) -> set[str]:
        """The data that has other values where the fit had some: it is not only cut or extended."""
        found = set()
        for name in self.changed - self.guessed:
            if (old := self.data.get(name)) is not None:
                entry = self.model.written[name]
                matches, new = self.matches(entry, old.shape), np.asarray(known_value(entry.node))
                known = known_in(matches)
                if known.any():
                    before = old[np.ix_(*[m.places[m.known] for m in matches])]
                    if not agree(before.ravel(), new[known].ravel()):
                        found.add(name)
        return found
