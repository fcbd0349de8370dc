"""Draws that a user brings, matched by name to a model's variables."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.distributions.shapes import now
from ppl.model.coords import SAMPLE_DIMS, reordering
from ppl.model.core import Model
from ppl.model.entries import Entry, Observed
from ppl.results.container import group_of, is_container
from ppl_core.graph.node import ShapeError
from ppl_core.tensor import to_array


def _from_points(points: Sequence[Mapping[str, Any]]) -> Any:
    import xarray

    arrays = {name: to_array([[point[name] for point in points]], name) for name in points[0]}
    return xarray.Dataset(
        {
            name: ((*SAMPLE_DIMS, *[f"{name}_dim_{i}" for i in range(array.ndim - 2)]), array)
            for name, array in arrays.items()
        }
    )


def _dataset_of(source: Any, group: str) -> Any:
    if isinstance(source, list | tuple) and source and isinstance(source[0], Mapping):
        return _from_points(source)
    dataset = group_of(source, group)
    if dataset is not None:
        return dataset
    if len(getattr(source, "data_vars", ())):
        return source.to_dataset() if is_container(source) else source
    if is_container(source):
        raise ValueError(f"the result has no {group!r} group; pass the group to use instead")
    raise TypeError(
        "expected the result of `sample`, one of its groups or a list of points, "
        f"not {type(source).__name__}"
    )


class Draws:
    """A result's group, a dataset or a list of points, as stacks along one axis."""

    def __init__(
        self, source: Any, sample_dims: Sequence[str] | None = None, group: str = "posterior"
    ) -> None:
        self.dataset = _dataset_of(source, group)
        self.constant_data = group_of(source, "constant_data")
        """The data that they were fitted to, or None if a bare group cannot tell."""
        if self.constant_data is None and group_of(source, group) is not None:
            self.constant_data = {}
        self.observed_data = group_of(source, "observed_data")
        dims = SAMPLE_DIMS if sample_dims is None else sample_dims
        self.dims = (dims,) if isinstance(dims, str) else tuple(dims)
        for dim in self.dims:
            if dim not in self.dataset.sizes:
                raise ValueError(
                    f"the draws have no dimension {dim!r}, only {list(self.dataset.sizes)}: "
                    "name those that count draws in `sample_dims=`"
                )
        self.shape = tuple(self.dataset.sizes[dim] for dim in self.dims)
        self.count = math.prod(self.shape)

    def __contains__(self, name: str) -> bool:
        return name in self.dataset.data_vars

    def own_shape(self, name: str) -> tuple[int, ...]:
        return tuple(n for dim, n in self.dataset[name].sizes.items() if dim not in self.dims)

    def stack(self, model: Model, entry: Entry, remedy: str) -> np.ndarray:
        """Return a variable's draws, with axes and labels in the model's order."""
        array = self.dataset[entry.name]
        for dim, labels in model.labels_of(entry.dims).items():
            if (
                dim in array.indexes
                and (order := reordering(array[dim].values, labels)) is not None
            ):
                array = array.isel({dim: order})
        own = [dim for dim in array.dims if dim not in self.dims]
        if entry.dims is not None and set(own) == set(entry.dims):
            own = list(entry.dims)
        absent = {
            dim: n for dim, n in zip(self.dims, self.shape, strict=True) if dim not in array.dims
        }
        values = (
            array.variable.set_dims({**absent, **array.sizes}).transpose(*self.dims, *own).values
        )
        shape = now(entry.node.shape)
        if values.shape[len(self.dims) :] != shape:
            raise ShapeError(
                f"the draws of {entry.name!r} have shape {values.shape[len(self.dims) :]}, but in "
                f"the model it now has shape {shape}: {remedy}"
            )
        return to_array(values, entry.name).reshape(self.count, *values.shape[len(self.dims) :])

    def has_other_labels(self, model: Model, dim: str) -> bool:
        """Whether the model labels a dimension otherwise than these draws do."""
        labels = model.dimensions[dim].labels if dim in model.dimensions else None
        if labels is None or dim not in self.dataset.coords:
            return False
        own = self.dataset[dim].values
        return not np.array_equal(own, labels) and reordering(own, labels) is None

    def has_other_values(self, name: str, values: np.ndarray) -> bool:
        """Whether a variable's first draw differs from `values`, in which NaN is anything."""
        if name not in self or not self.count:
            return False
        first = self.dataset[name].isel(dict.fromkeys(self.dims, 0), missing_dims="ignore").values
        return first.shape != values.shape or not np.all(
            np.isclose(first, values) | np.isnan(values)
        )

    def has_other_gaps(self, entry: Observed) -> bool:
        """Whether the values that they impute belong to other observations, as far as they tell."""
        now_at = to_array(entry.observations)
        fitted = () if self.observed_data is None else self.observed_data.data_vars
        if (name := entry.name + "_observed") in fitted:
            present = self.observed_data[name].values.ravel()
            if not np.array_equal(present, now_at[~np.isnan(now_at)]):
                return True
        return self.has_other_values(entry.name, now_at)

    def label(
        self, labeller: Any, arrays: Mapping[str, np.ndarray], attrs: Mapping[str, Any]
    ) -> Any:
        """Give stacks of the same count these draws' dimensions and labels."""
        shaped = {name: x.reshape(self.shape + x.shape[1:]) for name, x in arrays.items()}
        dataset = labeller.dataset(shaped, dict.fromkeys(self.dims), attrs)
        own = self.dataset.coords.to_dataset()
        own = own.drop_vars([k for k, x in own.coords.items() if not set(x.dims) <= set(self.dims)])
        return dataset.assign_coords(own.coords)
