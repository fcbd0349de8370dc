"""`set_data`: new values for a model's data, and what they do to its dimensions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppl.context import modelcontext
from ppl.definition.alignment import axes_of, by_label, by_name, columns_of, is_xarray
from ppl.definition.coords import are_positions, places_of, reordering, to_labels
from ppl.definition.core import Definition
from ppl.definition.entries import Given
from ppl.definition.labels import (
    Vocabulary,
    as_data_like,
    distinct_keys,
    keys_of,
    text_of,
)
from ppl.definition.new_groups import indexing, with_new_groups
from ppl.definition.shared import like
from ppl.definition.tables import ByGroup, Columns, is_table, only_observed
from ppl.distributions.shapes import to_extent
from ppl.errors import about
from ppl.spelling import hint
from ppl_core.graph.node import Node, constant
from ppl_core.graph.variables import set_value

Values = dict[str, Node]
Resizing = dict[str, tuple[int, np.ndarray | None]]


@dataclass
class Update:
    """What `set_data` changes."""

    values: Values = field(default_factory=dict)
    resizing: Resizing = field(default_factory=dict)
    vocabularies: dict[str, Vocabulary | None] = field(default_factory=dict)
    added: dict[str, int] = field(default_factory=dict)
    """For each dimension, how many of its labels only the data has brought."""


def _resizing(
    model: Definition, dim: str, length: int, labels: Any, needs_labels: bool = True
) -> tuple[int, np.ndarray | None]:
    if dim not in model.dimensions:
        others = hint(dim, model.dimensions) or f", only {list(model.dimensions)}"
        raise ValueError(f"the model has no dimension {dim!r}{others}")
    old = model.dimensions[dim]
    if labels is not None:
        labels = to_labels(dim, labels)
        if len(labels) != length:
            raise ValueError(f"{dim!r} is to have length {length}, but has {len(labels)} labels")
        return length, labels
    if old.labels is None or length == len(old.labels):
        return length, old.labels
    if needs_labels:
        raise ValueError(
            f"the dimension {dim!r} goes from length {len(old.labels)} to {length}, "
            f"so it needs new labels: pass `coords={{{dim!r}: ...}}`"
        )
    return length, None


def resize_dimension(model: Definition, dim: str, length: int, labels: Any) -> None:
    resizing = {dim: _resizing(model, dim, int(to_extent(length)), labels)}  # type: ignore[arg-type]
    assign(model, Update(_with_followers(model, {}, resizing), resizing))


def _brought_labels(model: Definition, entry: Given, value: Any) -> dict[str, np.ndarray]:
    """Return the labels of an xarray object that are to replace those of its dimensions."""
    found, current = {}, model.labels_of(entry.dims)
    for dim, labels in axes_of(value).items():
        if labels is None or dim not in current:
            continue
        first = model.dimensions[dim].first_labels
        first, own = current[dim] if first is None else first, (entry.axes or {}).get(dim)
        is_alike = (labels.dtype.kind == "U") == (first.dtype.kind == "U")
        is_foreign = not is_alike or (own is not None and (places_of(first, own) < 0).all())
        if len(labels) != len(current[dim]) or not (
            is_foreign or reordering(labels, current[dim]) is not None
        ):
            found[dim] = labels
    return found


def _matched(entry: Given, value: Any, labels: Mapping[Any, np.ndarray]) -> Any:
    """Match new values to the dimensions of data, or else to the values that it was made from."""
    dims = entry.dims or (None,) * entry.node.ndim
    if not is_xarray(value):
        wanted = [labels.get(dim) for dim in dims]
        if wanted and wanted[-1] is None and columns_of(value) is not None:
            wanted[-1] = entry.columns
        return by_label(value, wanted, is_sample=True)
    own, first = axes_of(value), list((entry.axes or {}).items())
    names, wanted_by_name = list(dims), {}
    for axis, dim in enumerate(dims):
        name, old = first[axis] if first else (dim, None)
        names[axis] = name = dim if dim in own else name
        if name == dim and dim in labels:
            wanted_by_name[name] = labels[dim]
        elif old is not None and (new := own.get(name)) is not None:
            are_rows = not axis and old.dtype.kind != "U"
            if not are_rows and reordering(new, old) is not None:
                wanted_by_name[name] = old
    return by_name(value, names, wanted_by_name)


def _following(entry: Given, model: Definition, resizing: Resizing) -> Node:
    """Return data that was given no new values, in the new order of its labels."""
    array = entry.node.attr.value.attr.array
    for axis, dim in enumerate(entry.dims or ()):
        if dim is None or dim not in resizing:
            continue
        old, new = model.dimensions[dim].labels, resizing[dim][1]
        if old is None or new is None or len(old) != array.shape[axis] or new is old:
            continue
        places = places_of(old, new)
        if (places >= 0).all() and not (are_positions(old) and are_positions(new)):
            array = array.take(places, axis)
    return entry.node.attr.value if array is entry.node.attr.value.attr.array else constant(array)


def _with_followers(model: Definition, values: Values, resizing: Resizing) -> Values:
    others = [x for x in model.root.written.values() if isinstance(x, Given)]
    moved = {x: _following(x, model, resizing) for x in others if x.name not in values}
    return values | {x.name: new for x, new in moved.items() if new is not x.node.attr.value}


def assign(
    model: Definition, update: Update, hold: Callable[[np.ndarray], Node] = constant
) -> None:
    written = model.root.written
    for name, value in update.values.items():
        set_value(written[name].node, value)
    for name, vocabulary in update.vocabularies.items():
        written[name].node.attr.vocabulary = vocabulary
    for dim, (length, labels) in update.resizing.items():
        dimension = model.dimensions[dim]
        dimension.resize(length, labels, update.added.get(dim, 0))
        if dimension.keys is not None:
            set_value(dimension.keys, hold(keys_of(np.arange(0) if labels is None else labels)))
    model.changed(data=True)


def set_data(
    new_data: Any,
    model: Definition | None = None,
    *,
    coords: Mapping[str, Any] | None = None,
    columns: Mapping[Any, Any] | None = None,
) -> None:
    """Replace the values of `Data` variables, and the labels of dimensions.

    `new_data` is a dict, or a table whose columns are named after the `Data`, or as `columns`
    says. Labels that a dimension lacks become new groups, for predictions. An xarray object is
    matched by name, and brings its labels if they are new. Data that gets no new values follows its
    labels. If anything is wrong, nothing changes.
    """
    model = modelcontext(model)
    if is_table(new_data):
        matcher = Columns(model, columns, to_fit=False)
        coords = {**matcher.row_labels(new_data), **(coords or {})}
        new_data = matcher.read(new_data)
    elif not hasattr(new_data, "items"):
        raise TypeError(f"`new_data` must be a dict or a table, not {type(new_data).__name__}")
    elif columns is not None:
        raise TypeError("`columns` names the columns of a table, but `new_data` is none")
    assign(model, read_data(model, new_data, coords))


def read_data(
    model: Definition,
    new_data: Mapping[Any, Any],
    coords: Mapping[str, Any] | None,
    to_fit: bool = False,
) -> Update:
    """Return what `set_data` would change. A dimension whose `coords` are None loses its labels.

    So does one that changes its length `to_fit` many data sets, none of which may add groups.
    """
    return _Reader(model, new_data, coords or {}, to_fit).read()


class _Reader:
    def __init__(
        self,
        model: Definition,
        new_data: Mapping[Any, Any],
        coords: Mapping[str, Any],
        to_fit: bool,
    ) -> None:
        self._model, self._to_fit, self._update = model, to_fit, Update()
        self._coords = {dim: to_labels(dim, x) for dim, x in coords.items() if x is not None}
        self._unlabelled = coords.keys() - self._coords.keys()
        self._given: dict[Given, Any] = {}
        self._unsettled = dict(indexing(model))
        for key, value in new_data.items():
            entry = model.entry(key)
            with about(entry.name):
                if not isinstance(entry, Given):
                    raise TypeError("only a variable made by `ppl.Data` can be given other values")
                self._coords = _brought_labels(model, entry, value) | self._coords
            self._given[entry] = value

    def read(self) -> Update:
        model, update = self._model, self._update
        for dim in list(self._unsettled):
            self._settle(dim)
        for entry in self._given:
            self._read(entry)
        for dim in self._coords.keys() - update.resizing.keys():
            update.resizing[dim] = _resizing(model, dim, len(self._coords[dim]), self._coords[dim])
        for dim, (_, labels) in update.resizing.items():
            if labels is not None and model.dimensions[dim].keys is not None:
                distinct_keys(dim, labels)
        update.values = _with_followers(model, update.values, update.resizing)
        own = {name: model.root.written[name].node.attr.vocabulary for name in update.values}
        update.vocabularies = own | update.vocabularies
        return update

    def _settle(self, dim: str | None) -> None:
        """Decide the labels of a dimension that data indexes. New counties may bring new states."""
        if dim not in self._unsettled:
            return
        entries, update = self._unsettled.pop(dim), self._update
        for entry in entries:
            for outer in entry.dims or ():
                self._settle(outer)
            self._read(entry)
        dimension, used = self._model.dimensions[dim], []
        present, known = dimension.labels, self._coords.get(dim, dimension.declared)
        if present is None or known is None:
            return
        for entry in entries:
            values = update.values.get(entry.name, entry.node.attr.value).attr.array
            vocabulary = update.vocabularies.get(entry.name, entry.node.attr.vocabulary)
            if dim not in self._coords and not self._to_fit:
                used.append(vocabulary.among(values) if vocabulary else Vocabulary.of(values))
            elif entry in self._given:
                Vocabulary.of(known).places_in(dim, values, vocabulary, entry.name)
        labels = with_new_groups(self._model, dim, known, used)
        if dim not in self._coords and not np.array_equal(labels, present):
            self._coords[dim], update.added[dim] = labels, len(labels) - len(known)
            self._require_values(dim, labels[places_of(present, labels) < 0])

    def _require_values(self, dim: str, new: np.ndarray) -> None:
        """The order of new groups is ppl's own, so their values must come with their labels."""
        for entry in self._model.root.written.values() if len(new) else ():
            if not isinstance(entry, Given) or dim not in (entry.dims or ()):
                continue
            value: Any = self._given.get(entry)
            if hasattr(type(value), "axes") and dim in (entry.dims or ())[:1]:
                self._given[entry] = value = ByGroup(value.index, value)
            if not isinstance(value, ByGroup) and not only_observed(self._model, entry):
                raise ValueError(
                    f"the new group {text_of(new[0])!r} of {dim!r} needs a value of "
                    f"{entry.name!r}: give it as a column of the table, as a pandas object with "
                    f"the groups as its index, or as an array with `coords={{{dim!r}: ...}}`"
                )

    def _read(self, entry: Given) -> None:
        model, update = self._model, self._update
        if entry not in self._given or entry.name in update.values:
            return
        with about(entry.name):
            value, labels = self._given[entry], model.labels_of(entry.dims) | self._coords
            if isinstance(value, ByGroup):
                value = value.along(model, entry, labels)
            labels = {dim: x for dim, x in labels.items() if dim not in self._unlabelled}
            value, vocabulary = as_data_like(entry.node, _matched(entry, value, labels))
            new = update.values[entry.name] = like(entry.node, value)
            update.vocabularies[entry.name] = vocabulary
            for dim, length in zip(entry.dims or (), new.static_shape, strict=False):
                if dim is not None:
                    self._resize(dim, length)

    def _resize(self, dim: str, length: int) -> None:
        resizing = self._update.resizing
        if dim in resizing and resizing[dim][0] != length:
            raise ValueError(
                f"it has length {length} along {dim!r}, "
                f"where other new data has length {resizing[dim][0]}"
            )
        if dim in self._unlabelled:
            resizing[dim] = length, None
        else:
            labels = self._coords.get(dim)
            resizing[dim] = _resizing(self._model, dim, length, labels, not self._to_fit)
