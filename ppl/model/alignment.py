"""Data whose axes, labels or lengths are out of step with the model's dimensions."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ppl.distributions.shapes import now
from ppl.errors import user_stacklevel
from ppl.model.coords import Dimension, reordering, to_labels
from ppl.model.entries import Dims, Entry, Given


def _is_xarray(value: Any) -> bool:
    return hasattr(type(value), "dims") and hasattr(type(value), "indexes")


def in_order(value: Any, dims: Dims | None) -> Any:
    """Transpose an xarray object whose axes have the names `dims`."""
    if dims and _is_xarray(value) and set(value.dims) == set(dims):
        return value.transpose(*dims)
    return value


def columns_of(value: Any) -> np.ndarray | None:
    """Return the names of the columns of a pandas or polars table."""
    return to_labels("columns", value.columns) if hasattr(type(value), "columns") else None


def _indexes(value: Any) -> list[Any]:
    if _is_xarray(value):
        return [value.indexes.get(dim) for dim in value.dims]
    return value.axes if hasattr(type(value), "axes") else [columns_of(value)]


def warn_if_shuffled(name: str, own: np.ndarray | None, wanted: np.ndarray | None) -> None:
    """Numbers are let pass: a shuffled table has them as its index, and means nothing by it."""
    if own is None or wanted is None or own.dtype.kind not in "UM":
        return
    if reordering(own, wanted) is not None:
        place = int(np.argmax(own != wanted))
        warnings.warn(
            f"{name!r} is given values with the expected labels in another order: "
            f"{str(own[place])!r} stands in place of {str(wanted[place])!r}. Values are matched by "
            "position, so reorder them first",
            stacklevel=user_stacklevel(),
        )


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


def check_labels(name: str, value: Any, dims: Dims | None, labels: Mapping[Any, Any]) -> None:
    """Compare the labels on the last axes of `value` with the `labels` of `dims`."""
    if not dims or not labels:
        return
    for dim, index in zip(reversed(dims), reversed(_indexes(value)), strict=False):
        wanted = labels.get(dim)
        if index is not None and wanted is not None and wanted.dtype.kind in "UM":
            warn_if_shuffled(name, to_labels(str(dim), index), wanted)
