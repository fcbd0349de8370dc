"""Labelled values, put in step with the model's dimensions by their axes' names and labels."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.definition.coords import Dimension, are_positions, places_of, reordering, to_labels
from ppl.definition.entries import Dims, Entry, Given
from ppl.distributions.shapes import now
from ppl.errors import user_stacklevel
from ppl_core.tensor.convert import holds_tensor, to_array

Labels = Mapping[Any, np.ndarray]
_TEXT_OR_DATES = "UM"


def is_xarray(value: Any) -> bool:
    """Whether it is an xarray object of numbers, and not one around a tensor."""
    is_labelled = hasattr(type(value), "dims") and hasattr(type(value), "indexes")
    return is_labelled and not holds_tensor(value)


def axes_of(value: Any) -> dict[Any, np.ndarray | None]:
    """Return the names of an xarray object's axes, with their labels. Other values have none."""
    if not is_xarray(value):
        return {}
    indexes = value.indexes
    return {dim: to_labels(dim, indexes[dim]) if dim in indexes else None for dim in value.dims}


def columns_of(value: Any) -> np.ndarray | None:
    """Return the names of the columns of a pandas or polars table."""
    return to_labels("columns", value.columns) if hasattr(type(value), "columns") else None


def _picks(own: np.ndarray | None, wanted: np.ndarray | None) -> np.ndarray | None:
    """Return where the `wanted` labels are, unless they are in place or of another system."""
    if own is None or wanted is None:
        return None
    places = places_of(own, wanted)
    is_displaced = (places >= 0) & (places != np.arange(len(places)))
    if (places >= 0).all():
        return places if is_displaced.any() or len(own) > len(wanted) else None
    if is_displaced.any() and own.dtype.kind in _TEXT_OR_DATES:
        raise ValueError(
            "its values have some of the expected labels, such as "
            f"{str(wanted[is_displaced][0])!r}, but lack {str(wanted[places < 0][0])!r}: add that, "
            "or pass `.to_numpy()` to match by position"
        )
    return None


def by_name(value: Any, dims: Sequence[Any], labels: Labels) -> Any:
    """Sort an xarray object's elements by `labels`, and its axes as `dims` if it has as many.

    Axes with other names take the places that are left.
    """
    axes = axes_of(value)
    for dim, own in axes.items():
        wanted = labels.get(dim)
        if wanted is None and own is not None and not are_positions(own):
            # The second axis of a covariance has a name of its own, and must stay with the first.
            twins = [k for k, x in axes.items() if x is not None and np.array_equal(x, own)]
            wanted = next((labels[k] for k in twins if k in labels), None)
        if (places := _picks(own, wanted)) is not None:
            value = value.isel({dim: places})
    if len(dims) != value.ndim:
        return value
    others = iter([dim for dim in value.dims if dim not in dims])
    once = [dim if dim not in dims[:axis] else None for axis, dim in enumerate(dims)]
    return value.transpose(*[dim if dim in value.dims else next(others) for dim in once])


def broadcasting(
    value: Any, dims: Dims, labels: Labels, event: int = 0, core: int | None = 0
) -> Any:
    """Lay out an xarray object to broadcast by name against `dims`, which end in `event` axes.

    As a parameter it has `core` axes of its own, which go last; None if their number is unknown.
    """
    if set(value.dims).isdisjoint(dims):
        return by_name(value, (), labels)
    batch = dims[: len(dims) - event]
    own = [dim for dim in value.dims if dim not in batch]
    strangers = [dim for dim in own if dim not in dims]
    if strangers and not core and value.ndim <= len(batch) and (core == 0 or value.ndim > 1):
        return by_name(value, batch[len(batch) - value.ndim :], labels)
    if not strangers:
        own.sort(key=dims.index)
    shared = [dim for dim in batch if dim in value.dims]
    value = by_name(value, [*shared, *own], labels)
    if not shared:
        return value
    shape = [value.sizes.get(dim, 1) for dim in batch[batch.index(shared[0]) :]]
    shape += [1] * ((core or 0) - len(own)) + [value.sizes[dim] for dim in own]
    return value if len(shape) == value.ndim else to_array(value).reshape(shape)


def by_label(value: Any, labels: Sequence[np.ndarray | None], is_sample: bool) -> Any:
    """Sort a table's columns, and an index, by the `labels` of the last axes.

    Numbers are let pass: a shuffled table has them as its index, and means nothing by it. The rows
    of a sample are not sorted, since other columns of its table may have come without their index.
    """
    columns, wanted = columns_of(value), list(labels)
    if columns is not None and wanted:
        last = wanted.pop()
        places = _picks(columns, last) if columns.dtype.kind in _TEXT_OR_DATES else None
        if places is not None and list(getattr(value, "index", ())[: len(columns) + 1]) == list(
            value.columns
        ):
            return value.iloc[places, places]  # a square table, such as a covariance
        if places is not None:
            value = value[[value.columns[place] for place in places.tolist()]]
    if not (wanted and hasattr(type(value), "axes")) or wanted[-1] is None:
        return value
    if wanted[-1].dtype.kind not in _TEXT_OR_DATES:
        return value
    index = to_labels("index", value.index)
    if (order := reordering(index, wanted[-1])) is None:
        return value
    if is_sample:
        row = int(np.argmax(order != np.arange(len(order))))
        raise ValueError(
            f"its values have the expected labels in another order, with {str(index[row])!r} in "
            f"place of {str(wanted[-1][row])!r}: sort the whole table first, as in "
            "`table.loc[labels]`, or pass `.to_numpy()` to match by position"
        )
    return value.iloc[order]


def in_step(value: Any, dims: Dims | None, labels: Labels, is_sample: bool) -> Any:
    """Match a value that has all of `dims`. One that has no labels is returned as it is."""
    if is_xarray(value):
        return by_name(value, dims or (), labels)
    return by_label(value, [labels.get(dim) for dim in dims or ()], is_sample)


def check_lengths(entries: Iterable[Entry], dimensions: Mapping[str, Dimension]) -> None:
    """Point out data that was left behind when its dimension changed. It might still broadcast."""
    for entry in entries:
        if isinstance(entry, Given) and entry.dims:
            for dim, length in zip(entry.dims, now(entry.node.shape), strict=True):
                if dim is not None and length != dimensions[dim].length:
                    warnings.warn(
                        f"the data {entry.name!r} still has length {length} along {dim!r}, which "
                        f"now has length {dimensions[dim].length}: give it to `set_data` too",
                        stacklevel=user_stacklevel(),
                    )
