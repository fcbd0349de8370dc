"""Arrays as one run of bytes, and labels and attributes as JSON."""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

_DTYPE = re.compile(r"[<|]([biufcSU]\d+|[Mm]8(\[\w+\])?)")


class NotStorableError(ValueError):
    """Something for which the format has no words."""


class ArrayWriter:
    def __init__(self) -> None:
        self.content = bytearray()
        self._known: dict[int, tuple[np.ndarray, dict[str, Any]]] = {}

    def array(self, array: np.ndarray) -> dict[str, Any]:
        if id(array) not in self._known:
            dtype = array.dtype if array.dtype.hasobject else array.dtype.newbyteorder("<")
            if not _DTYPE.fullmatch(dtype.str):
                raise NotStorableError(f"an array of {array.dtype} cannot be saved")
            place = {"dtype": dtype.str, "shape": list(array.shape), "offset": len(self.content)}
            self.content += array.astype(dtype, copy=False).tobytes()
            self._known[id(array)] = array, place
        return self._known[id(array)][1]

    def value(self, x: Any) -> Any:
        """Return JSON. What JSON lacks becomes an object with one key, which names its kind."""
        if isinstance(x, np.generic):
            return {"scalar": self.array(np.array(x))}
        if isinstance(x, float) and not math.isfinite(x):
            return {"float": repr(x)}
        if x is None or isinstance(x, str | int | float):
            return x
        if isinstance(x, list):
            return [self.value(item) for item in x]
        if isinstance(x, tuple):
            return {"tuple": self.value(list(x))}
        if isinstance(x, Mapping):
            return {"dict": self.value([list(item) for item in x.items()])}
        if isinstance(x, bytes):
            return {"bytes": x.hex()}
        if isinstance(x, np.ndarray) and x.dtype.kind in "OT":
            return {"objects": self.value([list(x.shape), x.ravel().tolist()])}
        if isinstance(x, np.ndarray):
            return {"array": self.array(x)}
        if type(x) in (datetime.date, datetime.datetime):
            return {"date" if type(x) is datetime.date else "datetime": x.isoformat()}
        kind, parts = _pandas_parts(x)
        return {kind: self.value(parts)}


def _pandas_parts(x: Any) -> tuple[str, list[Any]]:
    import pandas

    if isinstance(x, pandas.Timestamp):
        return "timestamp", [pandas.DatetimeIndex([x])]
    if not isinstance(x, pandas.Index | pandas.api.extensions.ExtensionArray):
        raise NotStorableError(f"a value of type {type(x).__name__} cannot be saved")
    index = pandas.Index(x)
    if isinstance(index, pandas.CategoricalIndex):
        return "categories", [np.asarray(index.codes), index.categories, bool(index.ordered)]
    if isinstance(index, pandas.DatetimeIndex) and index.tz is not None:
        return "zoned", [index.tz_convert(None).to_numpy(), str(index.tz)]
    if isinstance(index, pandas.PeriodIndex):
        return "periods", [index.asi8, index.freqstr]
    if isinstance(index, pandas.IntervalIndex):
        return "intervals", [index.left, index.right, index.closed]
    return "index", [index.to_numpy(na_value=np.nan) if index.hasnans else index.to_numpy()]


def _objects(shape: list[int], items: list[Any]) -> np.ndarray:
    return np.fromiter(items, object, len(items)).reshape(shape)


_BUILTIN: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "tuple": tuple,
    "dict": dict,
    "bytes": bytes.fromhex,
    "objects": lambda parts: _objects(*parts),
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
}
_PANDAS: dict[str, Any] = {
    "timestamp": lambda pd, index: index[0],
    "categories": lambda pd, *parts: pd.Categorical.from_codes(*parts),
    "zoned": lambda pd, times, zone: pd.DatetimeIndex(times, tz="UTC").tz_convert(zone),
    "periods": lambda pd, counts, step: pd.PeriodIndex.from_ordinals(counts, freq=step),
    "intervals": lambda pd, *parts: pd.IntervalIndex.from_arrays(*parts),
    "index": lambda pd, array: pd.Index(array),
}


class ArrayReader:
    def __init__(self, content: Any) -> None:
        self._content = content

    def array(self, place: Mapping[str, Any]) -> np.ndarray:
        if not _DTYPE.fullmatch(place["dtype"]) or min(place["shape"], default=0) < 0:
            raise ValueError(f"{place} is not an array")
        flat = np.frombuffer(
            self._content, place["dtype"], math.prod(place["shape"]), place["offset"]
        )
        return flat.astype(flat.dtype.newbyteorder("=")).reshape(place["shape"])

    def value(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return [self.value(item) for item in stored]
        if not isinstance(stored, dict):
            return stored
        ((kind, parts),) = stored.items()
        if kind in ("array", "scalar"):
            return self.array(parts)[... if kind == "array" else ()]
        if kind in _BUILTIN:
            return _BUILTIN[kind](self.value(parts))
        import pandas

        return _PANDAS[kind](pandas, *self.value(parts))
