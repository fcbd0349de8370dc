"""`x[labels]` and `x.sel(dim=labels)`: which dimension an axis has, and where its labels are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.definition.ancestry import is_named
from ppl.definition.coords import Dimension
from ppl.definition.labels import Vocabulary, as_labels, distinct_keys, keys_of
from ppl.distributions.leaves import known_value, reached
from ppl.spelling import hint
from ppl_core.graph.extents import current
from ppl_core.graph.node import Extent, Node, constant
from ppl_core.graph.variables import data_variable
from ppl_core.graph.walk import describe
from ppl_core.ops.cumulative import CUMSUM
from ppl_core.ops.lookup import LOOKUP
from ppl_core.ops.shape import SLICE
from ppl_core.staging.rowwise import axes_behind
from ppl_core.tensor.convert import are_labels
from ppl_core.tensor.labels import holds_keys, source_of

_NAME_IT = "give it `dims` that have `coords`, as `ppl.Deterministic` can for any expression"


def _dims_of_length(x: Node, length: Extent) -> dict[str, Dimension]:
    """Find the dimensions of which this is the very symbol, among those of the variables in x."""
    found = {}
    for node in filter(is_named, reached([x], is_named)) if isinstance(length, Node) else ():
        for axis, (dim, dimension) in node.attr.axes.items():
            if length is dimension.extent or length is node.shape[axis]:
                found[dim] = dimension
    return found


def dims_of(x: Node, axis: int) -> dict[str, Dimension]:
    """Follow an axis of an expression back to the variables that name it."""
    found: dict[str, Dimension] = {}
    pending, seen, length = [(x, axis)], set(), current(x.shape[axis])
    while pending:
        if (item := pending.pop()) in seen:
            continue
        seen.add(item)
        node, axis = item
        if is_named(node) and axis in node.attr.axes:
            found.update([node.attr.axes[axis]])
        elif node.op in (LOOKUP, CUMSUM):
            pending.append((node.inputs[0], axis))
        elif (axes := axes_behind(node, axis)) is not None:
            pending += [(y, a) for y, a in zip(node.inputs, axes, strict=True) if a is not None]
        elif node.op is not SLICE:  # `x[::-1]` keeps the length, and not the labels.
            found |= _dims_of_length(x, node.shape[axis])
    return {dim: dimension for dim, dimension in found.items() if dimension.length == length}


def _labelled_dims(x: Node, axis: int) -> dict[str, Any]:
    return {dim: found for dim, found in dims_of(x, axis).items() if found.labels is not None}


def _positions(dim: str, dimension: Dimension, labels: Any) -> Any:
    known = dimension.labels
    assert known is not None
    if isinstance(labels, slice):  # Both ends count, as in xarray.
        ends = [
            x if x is None else _positions(dim, dimension, x) for x in (labels.start, labels.stop)
        ]
        start, stop = (x if x is None else int(x.eval()) for x in ends)
        beyond = None if stop is None else stop + np.sign(labels.step or 1)
        labels = known[start : None if beyond == -1 else beyond : labels.step]
    if dimension.keys is None:
        dimension.keys = data_variable(None, constant(distinct_keys(dim, known)))
    tensor = as_labels(labels)
    if (values := known_value(tensor)) is None:
        raise TypeError(
            f"labels must be data, but {describe(tensor)} depends on an unknown: look up the "
            "labels first, and index the result with the unknown"
        )
    theirs = getattr(source_of(tensor).attr, "vocabulary", None)
    own = Vocabulary(known, dimension.keys.attr.value.attr.array)
    own.places_in(dim, values, theirs, getattr(labels, "name", None))
    return LOOKUP(tensor, dimension.keys, attr=dim)


def locate(x: Node, axis: int, labels: Any) -> Any:
    """Return the positions along an axis of labels, or of categories that may be labels."""
    dims = _labelled_dims(x, axis)
    if not (isinstance(labels, slice) or are_labels(labels) or holds_keys(labels)):
        # Categories that are numbers are codes, unless the axis has numbers for labels.
        dims = {dim: found for dim, found in dims.items() if found.labels.dtype.kind in "biuf"}
        if not dims:
            return labels
    if not dims:
        raise IndexError(
            f"axis {axis} of {describe(x)} has no labels, so only integers index it: {_NAME_IT}"
        )
    dim, *others = dims
    for other in others:
        if not np.array_equal(keys_of(dims[dim].labels), keys_of(dims[other].labels)):
            raise IndexError(
                f"axis {axis} of {describe(x)} joins the dimensions {dim!r} and {other!r}, whose "
                "labels differ: choose one, as in `x.sel(dim=labels)`"
            )
    return _positions(dim, dims[dim], labels)


def select_labels(x: Node, indexers: Mapping[str, Any]) -> Node:
    key = [slice(None)] * x.ndim
    axes = [_labelled_dims(x, axis) for axis in range(x.ndim)]
    for dim, labels in indexers.items():
        found = [axis for axis, dims in enumerate(axes) if dim in dims]
        if not found:
            names = [name for dims in axes for name in dims]
            advice = hint(dim, names) or (f", only {names}" if names else f": {_NAME_IT}")
            raise KeyError(f"{describe(x)} has no dimension {dim!r} with labels{advice}")
        if found[1:]:
            raise KeyError(f"{describe(x)} has the dimension {dim!r} twice: index it with `[]`")
        key[found[0]] = _positions(dim, axes[found[0]][dim], labels)
    return x[tuple(key)]
