"""Arrays as labelled datasets, which share their memory."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any

import numpy as np

Dims = Mapping[str, tuple[str | None, ...]]


class Labeller:
    """Makes datasets. `coords` has the labels of every named dimension."""

    def __init__(self, dims: Dims, coords: Mapping[str, np.ndarray]) -> None:
        self._dims, self._coords = dims, coords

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
        coords = {dim: self._labels(dim, n, leading) for dim, n in sizes.items()}
        data = {name: (axes[name], array) for name, array in arrays.items()}
        return xarray.Dataset(data, coords, dict(attrs or {}))
