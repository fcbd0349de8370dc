"""A model's variables and dimensions, in the order of their definition."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from ppl import context
from ppl.definition import imputation
from ppl.definition.checks import DataChecker
from ppl.definition.coords import Dimension, check_name, to_labels, without_repeats
from ppl.definition.entries import UNSET, Dims, Entry, Given, Hidden, Observed, Random
from ppl.definition.shared import SharedExtent, SharedSlot
from ppl.distributions.leaves import reached
from ppl.distributions.shapes import MAX_ELEMENTS, now
from ppl.spelling import hint, slips
from ppl_core.graph.node import Node, ShapeError, Slot

T = TypeVar("T")
E = TypeVar("E", bound=Entry)
_MOST_KEPT = 8
_MOST_AXES = 24
_NUMBERING = re.compile(r"[0-9]+|_+$|_.$")
"""What tells twin dimensions apart: `site2`, `site_` and `site_b` are meant."""


def _has_labels(entry: Entry) -> bool:
    """Such data is named after its column, and so is the dimension that it indexes."""
    return isinstance(entry, Given) and entry.node.attr.vocabulary is not None


class Definition(context.Context):
    """Holds the variables. `ppl.Model` adds what is done with them."""

    def __init__(self, name: str, parent: Definition | None) -> None:
        self.name, self.parent = name, parent
        self.written: dict[str, Entry] = {}
        self.dimensions: dict[str, Dimension] = parent.dimensions if parent else {}
        self._revision = 0
        self._forget()

    @property
    def root(self) -> Definition:
        return self.parent.root if self.parent else self

    @property
    def prefix(self) -> str:
        return "::".join(filter(None, [self.parent.prefix if self.parent else "", self.name]))

    def name_for(self, name: str) -> str:
        """Return the full name of a variable of this model."""
        prefix = self.prefix
        return name if not prefix or name.startswith(f"{prefix}::") else f"{prefix}::{name}"

    def _forget(self) -> None:
        self._kept: dict[Hashable, Any] = {}
        self._kept_at = -1
        self._shared: dict[Slot, Node | None] = {}
        self.checker = DataChecker()

    def changed(self, *, data: bool = False) -> None:
        """Note that what was derived from the model is out of date."""
        self.root._revision += 1
        if data:
            self.root.checker = DataChecker()

    def follow(self, tensors: Iterable[Node]) -> None:
        """Keep nothing past a new value of any `ppl.shared` that these tensors use."""
        for x in reached(tensors, lambda x: not x.varies):
            if isinstance(x.attr, SharedSlot | SharedExtent):
                self._shared.setdefault(x.attr, x.attr.value)

    def shared_values(self) -> dict[Slot, Node | None]:
        """Return the value of each `ppl.shared` that it follows."""
        return dict(self._shared)

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return `make()`, or what it gave before if neither model nor data has changed since."""
        if any(slot.value is not value for slot, value in list(self._shared.items())):
            self._forget()
        if self._kept_at != self.root._revision:
            self._kept, self._kept_at = {}, self.root._revision
        kept = self._kept
        value = kept.pop(key, UNSET)
        kept[key] = value = make() if value is UNSET else value
        for stale in list(kept)[:-_MOST_KEPT]:
            kept.pop(stale, None)
        return value

    def __getstate__(self) -> dict[str, Any]:
        # In order of definition, so that a long chain of variables needs no deep recursion.
        state = {"written": self.written, **vars(self)}
        return {
            k: v for k, v in state.items() if k not in ("_kept", "_kept_at", "_shared", "checker")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for entry in self.written.values():
            if isinstance(entry, Given):
                entry.node.attr.belong_to(self)
        self._forget()

    def name_axes(self, entries: Iterable[Entry]) -> None:
        """Let tensors know their dimensions, so that labels can index them anywhere."""
        for entry in entries:
            named = [(axis, dim) for axis, dim in enumerate(entry.dims or ()) if dim is not None]
            entry.node.attr.axes = {axis: (dim, self.dimensions[dim]) for axis, dim in named}

    @property
    def entries(self) -> dict[str, Entry]:
        """What is `written`, with each variable that has missing values split into its parts."""

        def split() -> dict[str, Entry]:
            self.follow(x.observations for x in self.written.values() if isinstance(x, Observed))
            return imputation.split_all(self.written)

        return self.kept("entries", split)

    @property
    def hidden(self) -> dict[str, Hidden]:
        """The states of its series, unless a variable has taken their name."""
        found = [entry.states for entry in self.written.values() if isinstance(entry, Random)]
        return {x.name: x for x in found if x is not None and x.name not in self.written}

    def of_kind(self, kind: type[E], keys: Any = None) -> list[E]:
        """Return all variables of a kind, or those of `keys`, which must be of that kind."""
        entries = self.entries.values() if keys is None else self.select(keys)
        if kind is Observed and keys is not None:  # what was seen, if values are missing
            wholes = [self.written.get(entry.name, entry) for entry in entries]
            entries = list(dict.fromkeys(map(imputation.observed_part, wholes)))
        for entry in entries:
            if keys is not None and not isinstance(entry, kind):
                raise ValueError(f"expected {kind.role} variables: {entry.name!r} is {entry.role}")
        return [entry for entry in entries if isinstance(entry, kind)]

    def entry(self, key: str | Node) -> Entry:
        """Find a variable by its name or its tensor."""
        name = getattr(key, "name", key)
        if not isinstance(name, str):
            raise KeyError(f"{key!r} is not a named variable of the model")
        for candidate in (name, self.name_for(name)):
            entry = self.written.get(candidate)
            if entry is None or isinstance(entry, Observed):
                entry = self.entries.get(candidate)
            if entry is not None:
                return entry
        hidden = self.hidden
        if states := hidden.get(name) or hidden.get(self.name_for(name)):
            return states
        raise KeyError(f"the model has no variable {name!r}{hint(name, [*self.entries, *hidden])}")

    def select(self, keys: str | Node | Iterable[str | Node]) -> list[Entry]:
        """Find one variable or several, each once."""
        keys = [keys] if isinstance(keys, str | Node) else keys
        return list(dict.fromkeys(self.entry(key) for key in keys))

    def __getitem__(self, key: str) -> Node:
        return self.entry(key).node

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and (key in self.entries or self.name_for(key) in self.entries)

    def add(self, entry: Entry) -> None:
        """Add a variable under its full name, and any of its dimensions that are new."""
        check_name(entry.name, "variable")
        if entry.name in self.root.written:
            first = self.root.written[entry.name].origin
            raise ValueError(f"a variable of this name already exists in the model, from {first}")
        is_dimension = entry.name in self.dimensions and not _has_labels(entry)
        if is_dimension or entry.name in (entry.dims or ()):
            raise ValueError("a dimension has this name too, and results cannot hold both")
        shape = now(entry.node.shape)
        if len(shape) > _MOST_AXES or math.prod(n or 1 for n in shape) > MAX_ELEMENTS:
            raise ShapeError(
                f"it has shape {shape}, past the limit of {_MOST_AXES} axes "
                f"and {MAX_ELEMENTS:,} elements"
            )
        if entry.dims is not None:
            self._check_dims(entry.dims, entry.node)
            for dim, extent in zip(entry.dims, entry.node.shape, strict=True):
                if dim is not None and dim not in self.dimensions:
                    self.imply_dimension(dim, extent, entry.dims)
            entry.dims = without_repeats(entry.name, entry.dims)
        model: Definition | None = self
        while model is not None:
            model.written[entry.name] = entry
            model = model.parent
        self.name_axes([entry])
        self.changed()

    def imply_dimension(self, dim: str, length: Any, beside: Dims) -> None:
        """Add a dimension that a variable names without its being declared."""
        self.refuse_typo(dim, beside)
        self.add_coord(dim, length=length)

    def refuse_typo(self, dim: str, beside: Dims) -> None:
        for known in [x for x in self.dimensions if x not in beside and len(x) > 2]:
            is_twin = _NUMBERING.sub("", dim) == _NUMBERING.sub("", known)
            if not is_twin and slips(dim.casefold(), known.casefold()) < 2:
                raise ValueError(
                    f"the model has no dimension {dim!r}; did you mean {known!r}? If it is another "
                    "one, add it with `Model(coords=...)` or `model.add_coord`"
                )

    def _check_dims(self, dims: Dims, node: Node) -> None:
        shape = now(node.shape)
        if len(dims) != len(shape):
            raise ShapeError(f"it has shape {shape}, which does not match the dims {dims}")
        for dim, length in zip(dims, shape, strict=True):
            if dim is None:
                continue
            if dim in self.dimensions and self.dimensions[dim].length != length:
                raise ShapeError(
                    f"it has shape {shape}, but the dimension {dim!r} "
                    f"has length {self.dimensions[dim].length}"
                )

    def add_coord(self, name: str, values: Any = None, *, length: Any = None) -> None:
        """Add a dimension, with labels or only a length."""
        check_name(name, "dimension")
        if name in self.root.written and not _has_labels(self.root.written[name]):
            raise ValueError(f"the dimension {name!r} cannot have the name of a variable")
        if values is None and length is None:
            raise ValueError(f"the dimension {name!r} needs labels or a length")
        labels = None if values is None else to_labels(name, values)
        new = Dimension.of(name, length if labels is None else len(labels), labels)
        old = self.dimensions.setdefault(name, new)
        if labels is not None and old.labels is None and old.length == new.length:
            old.labels = labels
        same_labels = labels is None or np.array_equal(old.labels, labels)  # type: ignore[arg-type]
        if old is not new and (old.length != new.length or not same_labels):
            raise ValueError(f"the dimension {name!r} already exists, with other labels or length")
        self.changed()

    def add_coords(
        self, coords: Mapping[str, Any], *, lengths: Mapping[str, Any] | None = None
    ) -> None:
        for name, values in coords.items():
            self.add_coord(name, values, length=(lengths or {}).get(name))

    @property
    def label_keys(self) -> dict[str, Node]:
        """The `keys` of each dimension that something is indexed along by label."""
        return {dim: x.keys for dim, x in self.dimensions.items() if x.keys is not None}

    def stored_name(self, entry: Entry) -> str:
        """Return its name in a result, where a variable cannot have that of a dimension."""
        name = entry.name
        while name in self.dimensions or (name != entry.name and name in self.root.written):
            name += "_labels"
        return name

    def labels_of(self, dims: Dims | None) -> dict[str, np.ndarray]:
        """Return the labels of those of `dims` that have any."""
        known = self.dimensions
        found = {dim: known[dim].labels for dim in dims or () if dim is not None and dim in known}
        return {dim: labels for dim, labels in found.items() if labels is not None}
