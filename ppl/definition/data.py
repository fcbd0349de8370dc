"""Data that can be swapped after the model is defined."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.context import modelcontext
from ppl.definition.alignment import axes_of, columns_of, in_step
from ppl.definition.coords import reordering, to_labels
from ppl.definition.core import Definition
from ppl.definition.entries import Dims, Given
from ppl.definition.labels import Vocabulary, as_data, as_data_like
from ppl.definition.shared import as_constant, like
from ppl.definition.variables import to_dims
from ppl.errors import about, user_origin
from ppl.options import refuse
from ppl_core.graph.node import Node, Slot
from ppl_core.graph.variables import VARIABLE, set_value, variable


class DataSlot(Slot):
    """The slot of a `Data`, which tells its model when the tensor's `set_value` is called."""

    def __init__(self, model: Definition, name: str, dtype: str) -> None:
        super().__init__(name, dtype)
        self.belong_to(model)
        self.first_value: Node | None = None
        """What it was defined with, for draws that come without the data of their fit."""

    def belong_to(self, model: Definition) -> None:
        # The table of nodes holds the slot, which would then keep the model and its node for good.
        self._model: weakref.ref[Any] | None = weakref.ref(model.root)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_model": None}

    def assign(self, leaf: Node, value: Any) -> None:
        if (model := self._model() if self._model else None) is None:
            value, vocabulary = as_data_like(leaf, value)
            set_value(leaf, like(leaf, value))
            self.vocabulary = vocabulary
        else:
            model.set_data(self.name, value)


def data_leaf(
    model: Definition, name: str, value: Node, vocabulary: Vocabulary | None = None
) -> Node:
    symbols = variable(name, [None] * value.ndim).inputs
    leaf = VARIABLE(*symbols, attr=DataSlot(model, name, value.dtype))
    set_value(leaf, value)
    leaf.attr.first_value, leaf.attr.vocabulary = value, vocabulary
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

    The values are copied. Integers stay integers. Labels, such as strings and dates, can index a
    variable whose dimension has them, and can be compared.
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
        tensor, vocabulary = as_data(value)
        snapshot = as_constant(tensor)
        if dims is not None and len(dims) == snapshot.ndim:
            for dim, length in zip(dims, snapshot.shape, strict=True):
                if dim is not None and dim not in model.dimensions and dim != name:
                    model.imply_dimension(dim, length, dims)
        leaf = data_leaf(model, name, snapshot, vocabulary)
        columns, axes = columns_of(value), axes_of(value)
        if vocabulary is not None and isinstance(column := getattr(value, "name", None), str):
            columns = np.array([column])
        origin = user_origin()
        model.add(Given(name=name, node=leaf, dims=dims, origin=origin, columns=columns, axes=axes))
    return leaf
