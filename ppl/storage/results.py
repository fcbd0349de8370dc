"""A result as NetCDF groups, which ArviZ opens, and a description from which it comes back whole.

NetCDF alone would lose MultiIndexes, categories, time zones, most types of attribute, and some
names. So only arrays of plain numbers are read from the groups, and all else from the description.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.errors import about, user_stacklevel
from ppl.results import container
from ppl.results.fit import digest_of
from ppl.storage.values import ArrayReader, ArrayWriter

_PLAIN = re.compile(r"bool|u?int\d+|float(32|64)")
_UNFIT = re.compile(r"[/\x00\ud800-\udfff]|^\.?$")
_RESERVED = re.compile(
    r"_.*|CLASS|NAME|.*_LIST|DIMENSION_LABELS|dtype|coordinates|units|calendar|missing_value|"
    r"scale_factor|add_offset"
)
"""Attributes by which a reader of NetCDF would take the values for others."""


def groups_of(fit: Any) -> dict[str, Any]:
    """Return the datasets of either container by path. The root's is ""."""
    import xarray

    if isinstance(fit, xarray.DataTree) and fit.children:
        return {
            "" if x is fit else x.relative_to(fit): x.to_dataset(inherit=x is fit)
            for x in fit.subtree
        }
    if container.is_container(fit) and not isinstance(fit, xarray.DataTree):
        return {"": xarray.Dataset(attrs=fit.attrs), **{name: fit[name] for name in fit.groups()}}
    methods = [name for name in ("to_arviz", "sample") if hasattr(type(fit), name)]
    hint = f": save what its `{methods[0]}()` gives" if methods else ""
    raise TypeError(
        f"`fit` must be a whole result, as `ppl.sample` gives it, not a {type(fit).__name__}{hint}"
    )


def _without_slashes(dataset: Any) -> Any:
    """A tree allows none in a variable's name, though the container of ArviZ 0.23 does."""
    renamed = {name: _netcdf_name(name) for name in dataset.variables if "/" in str(name)}
    if renamed:
        message = f"this ArviZ allows no slash in a name, so some change: {renamed}"
        warnings.warn(message, stacklevel=user_stacklevel())
    return dataset.rename(renamed) if renamed else dataset


def as_result(groups: Mapping[str, Any]) -> Any:
    """Put datasets, by path, into the installed ArviZ's container."""
    if container.uses_trees():
        import xarray

        return xarray.DataTree.from_dict({f"/{k}": _without_slashes(x) for k, x in groups.items()})
    import arviz

    return arviz.InferenceData(attrs=groups[""].attrs, **{k: x for k, x in groups.items() if k})


def _netcdf_name(name: Any) -> str:
    return _UNFIT.sub(lambda found: f"%{ord(found[0] or ' '):02X}", str(name))


def _netcdf_attributes(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    def is_text(x: Any) -> bool:
        return isinstance(x, str) and not re.search(r"[\x00\ud800-\udfff]", x)

    def fits(x: Any) -> bool:
        if isinstance(x, list | tuple) and not all(type(y) in (int, float) for y in x):
            return all(map(is_text, x))
        if isinstance(x, list | tuple | np.ndarray | np.number | int | float):
            return np.ndim(x) < 2 and np.asarray(x).dtype.name in ("int32", "int64", "float64")
        return is_text(x)

    named = {_netcdf_name(key): x for key, x in attrs.items() if fits(x)}
    return {key: x for key, x in named.items() if not _RESERVED.fullmatch(key)}


def _netcdf_values(array: np.ndarray) -> np.ndarray:
    if _PLAIN.fullmatch(array.dtype.name) or array.dtype.kind in "Mm":
        return array
    if array.dtype.kind == "f":
        return array.astype(float)
    texts = [re.sub(r"[\x00\ud800-\udfff]", "\ufffd", str(x)) for x in array.ravel().tolist()]
    return np.array(texts, str).reshape(array.shape)


def _write_values(writer: ArrayWriter, x: Any, is_index: bool) -> tuple[dict[str, Any], np.ndarray]:
    """Describe the values of a variable, and return them as NetCDF can hold them."""
    import pandas

    if not isinstance(x.dtype, np.dtype):
        index = pandas.Index(x.to_index() if is_index else x.data)
        plain = index.tz_convert(None) if getattr(index, "tz", None) else index
        return {"values": writer.value(index)}, _netcdf_values(plain.to_numpy())
    if _PLAIN.fullmatch(x.dtype.name):
        array = np.asarray(x.values, x.dtype.name)
        return {"dtype": x.dtype.name, "digest": digest_of(array)}, array
    return {"values": writer.value(x.values)}, _netcdf_values(x.values)


def _write_group(writer: ArrayWriter, dataset: Any) -> tuple[dict[str, Any], Any]:
    import pandas
    import xarray

    roles = dict.fromkeys(dataset.coords, "coord") | dict.fromkeys(dataset.xindexes, "index")
    stacked = {
        dim: list(index.names)
        for dim, index in dataset.indexes.items()
        if isinstance(index, pandas.MultiIndex) and dim in dataset.dims
    }
    variables, shown = [], {}
    for name, x in dataset.variables.items():
        if name in stacked:
            continue
        with about(name):
            values, array = _write_values(writer, x, roles.get(name) == "index")
            variables.append(
                {
                    "name": writer.value(name),
                    "netcdf_name": _netcdf_name(name),
                    "dims": writer.value([str(d) if isinstance(d, str) else d for d in x.dims]),
                    "attrs": writer.value(x.attrs),
                    "role": roles.get(name, "data"),
                    **values,
                }
            )
        dims = tuple(map(_netcdf_name, x.dims))
        shown[_netcdf_name(name)] = dims, array, _netcdf_attributes(x.attrs)
    coords = {key: shown.pop(key) for key in map(_netcdf_name, dataset.coords) if key in shown}
    described = {
        "attrs": writer.value(dataset.attrs),
        "variables": variables,
        "multi_indexes": writer.value(stacked),
    }
    return described, xarray.Dataset(shown, coords, _netcdf_attributes(dataset.attrs))


def write_result(writer: ArrayWriter, groups: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the description, and the datasets that NetCDF is to hold."""
    written = {path: _write_group(writer, dataset) for path, dataset in groups.items()}
    return {k: x[0] for k, x in written.items()}, {k: x[1] for k, x in written.items()}


def _read_group(reader: ArrayReader, stored: Any, group: Any) -> Any:
    import pandas
    import xarray

    stacked = reader.value(stored["multi_indexes"])
    levels = {name for names in stacked.values() for name in names}
    data, coords, roles = dict[Any, Any](), dict[Any, Any](), {}
    for x in stored["variables"]:
        name = reader.value(x["name"])
        if "digest" in x:
            if not _PLAIN.fullmatch(x["dtype"]):
                raise ValueError(f"{x['dtype']!r} is not a type of number")
            values = np.asarray(group[x["netcdf_name"]][...], x["dtype"])
            if digest_of(values) != x["digest"]:
                raise ValueError(f"the values of {name!r} are not those that were saved")
        else:
            values = reader.value(x["values"])
        roles[name] = x["role"]
        held = data if x["role"] == "data" else coords
        held[name] = reader.value(x["dims"]), values, reader.value(x["attrs"])
    plain = {name: x for name, x in coords.items() if name not in levels}
    dataset = xarray.Dataset(data, plain, reader.value(stored["attrs"]))
    for dim, names in stacked.items():
        index = pandas.MultiIndex.from_arrays([coords[name][1] for name in names], names=names)
        dataset = dataset.assign_coords(xarray.Coordinates.from_pandas_multiindex(index, dim))
    for name in plain:
        if roles[name] == "index" and name not in dataset.xindexes:
            dataset = dataset.set_xindex(name)
    return dataset


def describes_all(stored: Any, groups: Mapping[str, Any]) -> bool:
    """Whether no other program has added to the file's NetCDF `groups`."""
    variables = [(path, x) for path in stored for x in stored[path]["variables"]]
    known = {(path, x["netcdf_name"]) for path, x in variables}
    known |= {(path, _netcdf_name(dim)) for path, x in variables for dim in x["dims"]}
    return known >= {(path, name) for path, group in groups.items() for name in group}


def read_result(reader: ArrayReader, stored: Any, groups: Mapping[str, Any]) -> Any:
    return as_result({path: _read_group(reader, x, groups[path]) for path, x in stored.items()})
