"""Data that can be swapped after the model is defined."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.context import modelcontext
from ppl.definition.alignment import axes_of, by_label, by_name, columns_of, in_step, is_xarray
from ppl.definition.coords import are_positions, places_of, reordering, to_labels
from ppl.definition.core import Definition
from ppl.definition.entries import Dims, Given
from ppl.definition.shared import as_constant, like
from ppl.definition.variables import to_dims
from ppl.distributions.shapes import to_extent
from ppl.errors import about, user_origin
from ppl.options import refuse
from ppl_core.graph.node import Node, Slot, constant
from ppl_core.graph.variables import VARIABLE, set_value, variable

Values = dict[str, Node]
Resizing = dict[str, tuple[int, np.ndarray | None]]


class DataSlot(Slot):
    """The slot of a `Data`, which tells its model when the tensor's `set_value` is called."""

    def __init__(self, model: Definition, name: str, dtype: str) -> None:
        super().__init__(name, dtype)
        self.belong_to(model)
        self.first_value: Node | None = None
        """What it was defined with, for draws that come without the data of their fit."""

    def belong_to(self, model: Definition) -> None:
        # The table of nodes holds the slot, which would then keep the model and its node for good.
        self._model: weakref.ref[Definition] | None = weakref.ref(model.root)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_model": None}

    def assign(self, leaf: Node, value: Any) -> None:
        if (model := self._model() if self._model else None) is None:
            set_value(leaf, like(leaf, value))
        else:
            set_data({str(self.name): value}, model)


def data_leaf(model: Definition, name: str, value: Node) -> Node:
    symbols = variable(name, [None] * value.ndim).inputs
    leaf = VARIABLE(*symbols, attr=DataSlot(model, name, value.dtype))
    set_value(leaf, value)
    leaf.attr.first_value = value
    return leaf


def _own_coords(name: str, value: Any, dims: Dims | None) -> tuple[Dims | None, dict[str, Any]]:
    """Read dimensions and labels from a pandas or xarray object."""
    if hasattr(value, "dims") and hasattr(value, "coords"):
        axes = [(dim, value[dim].values) for dim in value.dims]
    elif hasattr(value, "axes"):
        axes = [(index.name, index) for index in value.axes]
    else:
        return dims, {}
    names = [
        given or (own if isinstance(own, str) else f"{name}_dim_{axis}")
        for axis, (given, (own, _)) in enumerate(
            zip(dims or [None] * len(axes), axes, strict=False)
        )
    ]
    return dims or tuple(names), {
        dim: labels for dim, (_, labels) in zip(names, axes, strict=False)
    }


def Data(
    name: str,
    value: Any,
    *,
    dims: Any = None,
    coords: Mapping[str, Any] | None = None,
    infer_dims_and_coords: bool = False,
    model: Definition | None = None,
    **removed: Any,
) -> Node:
    """Add data that `set_data` can replace, by values of another length too.

    The values are copied. Integers stay integers.
    """
    refuse("Data", removed, mutable="leave it out: all data can be replaced")
    with about(name):
        model = modelcontext(model)
        name, dims = model.name_for(name), to_dims(dims)
        value = in_step(value, dims, {}, is_sample=True)
        if infer_dims_and_coords:
            dims, found = _own_coords(name, value, dims)
            known = model.labels_of(dims)
            found = {
                k: x
                for k, x in found.items()
                if k not in known or reordering(to_labels(k, x), known[k]) is None
            }
            coords = {**found, **(coords or {})}
        model.add_coords(coords or {})
        value = in_step(value, dims, model.labels_of(dims), is_sample=True)
        snapshot = as_constant(value)
        if dims is not None and len(dims) == snapshot.ndim:
            for dim, length in zip(dims, snapshot.shape, strict=True):
                if dim is not None and dim not in model.dimensions and dim != name:
                    model.add_coord(dim, length=length)
        leaf, columns, axes = data_leaf(model, name, snapshot), columns_of(value), axes_of(value)
        origin = user_origin()
        model.add(Given(name=name, node=leaf, dims=dims, origin=origin, columns=columns, axes=axes))
    return leaf


def _resizing(
    model: Definition, dim: str, length: int, labels: Any, needs_labels: bool = True
) -> tuple[int, np.ndarray | None]:
    if dim not in model.dimensions:
        raise ValueError(f"the model has no dimension {dim!r}, only {list(model.dimensions)}")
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
    assign(model, _with_followers(model, {}, resizing), resizing)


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


def assign(model: Definition, values: Values, resizing: Resizing) -> None:
    for name, value in values.items():
        set_value(model.root.written[name].node, value)
    for dim, (length, labels) in resizing.items():
        model.dimensions[dim].resize(length, labels)
    model.changed(data=True)


def set_data(
    new_data: Mapping[Any, Any],
    model: Definition | None = None,
    *,
    coords: Mapping[str, Any] | None = None,
) -> None:
    """Replace the values of `Data` variables, and the labels of dimensions.

    An xarray object is matched by name, and brings its labels if they are new. Data that gets no
    new values follows its labels. If anything is wrong, nothing changes.
    """
    model = modelcontext(model)
    assign(model, *read_data(model, new_data, coords))


def read_data(
    model: Definition,
    new_data: Mapping[Any, Any],
    coords: Mapping[str, Any] | None,
    needs_labels: bool = True,
) -> tuple[Values, Resizing]:
    """Return what `set_data` would change. Unless it `needs_labels`, a dimension may lose them."""
    coords = {dim: to_labels(dim, labels) for dim, labels in (coords or {}).items()}
    resizing: Resizing = {}
    values = {}
    given: list[tuple[Given, Any]] = []
    for key, value in new_data.items():
        entry = model.entry(key)
        with about(entry.name):
            if not isinstance(entry, Given):
                raise TypeError("only a variable made by `ppl.Data` can be given other values")
            coords = _brought_labels(model, entry, value) | coords
        given.append((entry, value))
    for entry, value in given:
        with about(entry.name):
            value = _matched(entry, value, model.labels_of(entry.dims) | coords)
            new = values[entry.name] = like(entry.node, value)
            for dim, length in zip(entry.dims or (), new.static_shape, strict=False):
                if dim is None:
                    continue
                if dim in resizing and resizing[dim][0] != length:
                    raise ValueError(
                        f"it has length {length} along {dim!r}, "
                        f"where other new data has length {resizing[dim][0]}"
                    )
                resizing[dim] = _resizing(model, dim, length, coords.get(dim), needs_labels)
    for dim in coords.keys() - resizing.keys():
        resizing[dim] = _resizing(model, dim, len(coords[dim]), coords[dim])
    return _with_followers(model, values, resizing), resizing
