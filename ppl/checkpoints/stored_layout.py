"""A result's `Layout` as JSON and numbered arrays. Users' names stay in the JSON."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.results.fit import Layout

GROUPS = ("coords", "observed_data", "constant_data")


def pack_layout(layout: Layout) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    header: dict[str, Any] = {"names": list(layout.names), "dims": layout.dims}
    arrays = {}
    for group in GROUPS:
        named = getattr(layout, group)
        header[group] = list(named)
        for number, array in enumerate(map(np.asarray, named.values())):
            # Only labels that no numeric type can hold are objects.
            arrays[f"{group}/{number}"] = array.astype(str) if array.dtype.hasobject else array
    return header, arrays


def unpack_layout(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Layout:
    groups = {
        group: {name: arrays[f"{group}/{number}"] for number, name in enumerate(header[group])}
        for group in GROUPS
    }
    dims = {name: tuple(axes) for name, axes in header["dims"].items()}
    return Layout(names=tuple(header["names"]), dims=dims, **groups)
