"""Labelled datasets and trees, built without copies or alignment.

xarray's public constructors take longer than a small fit does. So the releases that are known
to allow it are given the finished parts, and any other goes through those constructors.
"""

from __future__ import annotations

import functools
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

_KNOWN_RELEASES = ((2025, 1), (2026, 12))
Dims = Mapping[str, tuple[str | None, ...]]


@functools.cache
def takes_finished_parts() -> bool:
    import xarray

    year, month = xarray.__version__.split(".")[:2]
    return _KNOWN_RELEASES[0] <= (int(year), int(month)) <= _KNOWN_RELEASES[1]


def _index(dim: str, labels: np.ndarray | range) -> tuple[Any, Any]:
    """Return xarray's index of a dimension, and the data of its coordinate."""
    import pandas
    from xarray.core.indexing import PandasIndexingAdapter
    from xarray.indexes import PandasIndex

    if isinstance(labels, range):
        own = pandas.RangeIndex.from_range(labels, dim)
        index = PandasIndex(own, dim, own.dtype, fastpath=True)
    else:
        index = PandasIndex(labels, dim, labels.dtype if labels.dtype.kind == "U" else None)
    return index, PandasIndexingAdapter(index.index, index.coord_dtype)


class Labeller:
    """Makes datasets that share their indexes. `coords` has the labels of every named dimension."""

    def __init__(self, dims: Dims, coords: Mapping[str, np.ndarray]) -> None:
        self._dims, self._coords = dims, coords
        self._indexes: dict[tuple[str, int], tuple[Any, Any]] = {}

    def _axes(self, name: str, shape: tuple[int, ...], taken: Container[str]) -> tuple[str, ...]:
        """Name the axes. One that `set_data` has taken out of step with its dimension loses it."""
        given = self._dims.get(name, ())
        axes = []
        for axis, length in enumerate(shape):
            dim = given[axis] if axis < len(given) else None
            if dim is None or (dim in self._coords and len(self._coords[dim]) != length):
                dim = f"{name}_dim_{axis}"
                while dim in taken or (dim in self._coords and len(self._coords[dim]) != length):
                    dim += "_"
            axes.append(dim)
        return tuple(axes)

    def _labels(self, dim: str, length: int, leading: Mapping[str, Any]) -> Any:
        labels = leading[dim] if dim in leading else self._coords.get(dim)
        return labels if labels is not None and len(labels) == length else range(length)

    def dataset(
        self,
        arrays: Mapping[str, np.ndarray],
        leading: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> Any:
        """Label arrays whose first axes are the `leading` ones, given with their labels."""
        import xarray

        leading = leading or {}
        first = tuple(leading)
        sizes: dict[str, int] = {}
        axes = {}
        for name, array in arrays.items():
            own = array.shape[len(first) :]
            axes[name] = first + self._axes(name, own, arrays) if own else first
            sizes.update(zip(axes[name], array.shape, strict=True))
        if not takes_finished_parts() or not sizes.keys().isdisjoint(arrays):
            coords = {dim: self._labels(dim, n, leading) for dim, n in sizes.items()}
            data = {name: (axes[name], array) for name, array in arrays.items()}
            return xarray.Dataset(data, coords, dict(attrs or {}))

        variables = {
            k: xarray.Variable(axes[k], array, fastpath=True) for k, array in arrays.items()
        }
        indexes = {}
        for dim, length in sizes.items():
            if (dim, length) not in self._indexes:
                self._indexes[dim, length] = _index(dim, self._labels(dim, length, leading))
            indexes[dim], labels = self._indexes[dim, length]
            # A variable for each dataset, since its attributes can be changed in place.
            variables[dim] = xarray.IndexVariable((dim,), labels, fastpath=True)
        return xarray.Dataset._construct_direct(
            variables, set(sizes), sizes, dict(attrs or {}), indexes
        )


def tree_of(groups: Mapping[str, Any]) -> Any:
    """Return a `DataTree` with a child for each dataset, which it takes over."""
    import xarray

    if not takes_finished_parts():
        return xarray.DataTree.from_dict(groups)
    empty = xarray.Dataset._construct_direct({}, set(), {})
    root = xarray.DataTree(empty)
    for name, dataset in groups.items():
        child = xarray.DataTree(empty, name=name)
        child._set_node_data(dataset)
        child._parent = root
        root._children[name] = child
    return root
