"""Draws that a user brings, matched by name to a model's variables."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.definition.coords import SAMPLE_DIMS, reordering, to_labels
from ppl.definition.entries import Dims, Entry
from ppl.definition.labels import as_numbers
from ppl.results.container import group_of, is_container
from ppl.results.fit import HAD_DATA
from ppl_core.tensor.convert import to_array

Labels = Mapping[str, np.ndarray]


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


def _axis_order(name: str, own: Sequence[Any], dims: Dims | None) -> list[Any]:
    """Sort a variable's axes by the names that a result gives them. Others fill what is left."""
    expected = {f"{name}_dim_{axis}": axis for axis in range(len(own))}
    expected |= {dim: axis for axis, dim in enumerate((dims or ())[: len(own)]) if dim}
    placed = {expected.get(dim, expected.get(str(dim).rstrip("_"))): dim for dim in own}
    placed.pop(None, None)
    others = iter([dim for dim in own if dim not in placed.values()])
    return [placed[axis] if axis in placed else next(others) for axis in range(len(own))]


class Draws:
    """A result's group, a dataset or a list of points, as stacks along one axis."""

    def __init__(
        self, source: Any, sample_dims: Sequence[str] | None = None, group: str = "posterior"
    ) -> None:
        self.dataset = _dataset_of(source, group)
        if hasattr(type(source), "parent") and source.name == group:  # a tree knows its siblings
            source = source if source.parent is None else source.parent
        self.constant_data = group_of(source, "constant_data")
        self.observed_data = group_of(source, "observed_data")
        digests = self.dataset.attrs.get("data_digests")
        self.digests: dict[str, str] = json.loads(digests or "{}")
        self.know_their_data = digests is not None or group_of(source, group) is not None
        """Whether they tell which data they were fitted to, if not its values."""
        self.had_other_data = HAD_DATA in self.dataset.attrs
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

    def axes(self, entry: Entry) -> dict[str, int]:
        """Return the names and lengths of a variable's own axes, in the model's order."""
        sizes = self.dataset.variables[entry.name].sizes
        own = [dim for dim in sizes if dim not in self.dims]
        return {dim: sizes[dim] for dim in _axis_order(entry.name, own, entry.dims)}

    def _arranged(self, array: Any, dims: Dims | None, labels: Labels) -> Any:
        """Sort the axes as `dims` and the elements as `labels`, or as their numbers."""
        own = _axis_order(array.name, [dim for dim in array.dims if dim not in self.dims], dims)
        for dim in own:
            wanted = labels.get(dim)
            if wanted is None and dim == f"{array.name}_dim_{own.index(dim)}":
                wanted = np.arange(array.sizes[dim])
            if wanted is None or dim not in array.indexes:
                continue
            if (order := reordering(array[dim].values, wanted)) is not None:
                array = array.isel({dim: order})
        return array.variable.transpose(..., *own)

    def stack(self, entry: Entry, labels: Labels, most: int | None = None) -> np.ndarray:
        """Return a variable's draws, or at `most` the first so many."""
        array = self._arranged(self.dataset[entry.name], entry.dims, labels)
        own = {dim: n for dim, n in array.sizes.items() if dim not in self.dims}
        values = array.set_dims(dict(zip(self.dims, self.shape, strict=True)) | own).values
        if most is not None:
            values = values[np.unravel_index(np.arange(min(most, self.count)), self.shape)]
        count = self.count if most is None else len(values)
        return to_array(values, entry.name).reshape(count, *own.values())

    def data(self, name: str, entry: Entry, labels: Labels) -> np.ndarray | None:
        """Return the data or observations that the result holds under a name."""
        for group in (self.observed_data, self.constant_data):
            if group is not None and name in group.data_vars:
                values = as_numbers(self._arranged(group[name], entry.dims, labels).values, name)
                return values.reshape(()) if values.size == 1 and not entry.node.ndim else values
        return None

    def has_data(self, name: str) -> bool:
        groups = [x for x in (self.constant_data, self.observed_data) if x is not None]
        return name in self.digests or any(name in group.data_vars for group in groups)

    def labels(self, dim: str) -> list[np.ndarray]:
        """List the labels of a dimension in each group that has any, the draws' first."""
        groups = [
            x for x in (self.dataset, self.constant_data, self.observed_data) if x is not None
        ]
        return [to_labels(dim, x[dim].values) for x in groups if dim in x.dims and dim in x.coords]

    def label(
        self, labeller: Any, arrays: Mapping[str, np.ndarray], attrs: Mapping[str, Any]
    ) -> Any:
        """Give stacks of the same count these draws' dimensions and labels."""
        shaped = {name: x.reshape(self.shape + x.shape[1:]) for name, x in arrays.items()}
        dataset = labeller.dataset(shaped, dict.fromkeys(self.dims), attrs)
        own = self.dataset.coords.to_dataset()
        own = own.drop_vars([k for k, x in own.coords.items() if not set(x.dims) <= set(self.dims)])
        return dataset.assign_coords(own.coords)
