"""Describing a model for its results."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ppl.definition import imputation
from ppl.definition.coords import to_labels
from ppl.definition.entries import Given, Observed
from ppl.definition.variables import to_dims
from ppl.distributions.leaves import known_value
from ppl.distributions.shapes import now
from ppl.model.core import Model
from ppl.results.fit import Layout
from ppl_core import ops
from ppl_core.graph.node import INT
from ppl_core.tensor.labels import shown


def layout_of(
    model: Model, names: Iterable[str] = (), idata_kwargs: Mapping[str, Any] | None = None
) -> Layout:
    """Read off the dimensions and data. `idata_kwargs` may add `coords` and `dims`."""
    coords = {
        name: np.arange(dimension.length or 0) if dimension.labels is None else dimension.labels
        for name, dimension in model.dimensions.items()
    }
    for written in model.written.values():
        coords |= imputation.row_labels(written, model.labels_of(written.dims))
    dims = model.named_vars_to_dims
    for hidden in model.hidden.values():
        dims[hidden.name] = hidden.dims or ()
        coords |= hidden.coords
    for name, labels in (idata_kwargs or {}).get("coords", {}).items():
        coords[name] = to_labels(name, labels)
    for name, given in (idata_kwargs or {}).get("dims", {}).items():
        dims[name] = to_dims(given) or ()

    observed: dict[str, Any] = {}
    for entry in model.of_kind(Observed):
        array: Any = known_value(entry.observations if entry.reported is None else entry.reported)
        has_missing = array.dtype.kind == "f" and np.isnan(array).any()
        observed[entry.name] = array if has_missing else array.astype(entry.node.dtype, copy=False)
    used = {e.observations for e in model.written.values() if isinstance(e, Observed)}
    data: dict[str, Any] = {
        model.stored_name(entry): shown(entry.node, np.asarray(known_value(entry.node)))
        for entry in model.of_kind(Given)
        if entry.node not in used
    }
    for entry in model.of_kind(Observed):
        if entry.bounds is not None and observed[entry.name].shape == now(entry.node.shape):
            # ArviZ's survival curves look here for the rows that had an event.
            data[entry.name] = known_value(ops.cast(entry.bounds.ends()[1] < np.inf, INT))
    for name in model.dimensions.keys() & model.named_vars_to_dims.keys():
        dims[model.stored_name(model.entry(name))] = dims.pop(name)
    return Layout(tuple(names), dims, coords, observed, data)
