"""Named dimensions: their lengths, which `set_data` may change, and their labels."""

from __future__ import annotations

import datetime
import numbers
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.distributions.shapes import to_extent
from ppl.errors import user_stacklevel
from ppl_core.graph.extents import current
from ppl_core.graph.node import INT, Extent, Node, constant, variable

SAMPLE_DIMS = ("chain", "draw")


def check_name(name: Any, kind: str) -> None:
    """Refuse a name that a result could not hold."""
    if not isinstance(name, str) or not name:
        raise TypeError(f"the name of a {kind} must be a string that is not empty, not {name!r}")
    if name in (*SAMPLE_DIMS, "__sample__"):
        raise ValueError(f"a {kind} cannot be named {name!r}, which results use for their draws")
    if "/" in name or "\0" in name:
        raise ValueError(f"the name of a {kind} cannot contain '/' or NUL, as {name!r} does")
    if name == "." or name.encode(errors="replace").decode() != name:
        raise ValueError(f"a {kind} cannot be named {name!r}, which NetCDF cannot hold")


def reordering(have: np.ndarray, want: np.ndarray) -> np.ndarray | None:
    """Return where in `have` the labels `want` are, if they are the same ones in another order."""
    if have.shape != want.shape or np.array_equal(have, want):
        return None
    if have.dtype.kind == want.dtype.kind == "M":
        have = have.astype(want.dtype)
    places = {label: place for place, label in enumerate(have.tolist())}
    order = [places.get(label, -1) for label in want.tolist()]
    return None if -1 in order or len(set(order)) < len(order) else np.array(order)


def _instant(value: Any) -> np.datetime64:
    if getattr(value, "tzinfo", None) is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return value.to_datetime64() if hasattr(value, "to_datetime64") else np.datetime64(value, "us")


def _text(label: Any) -> str:
    return "_".join(map(str, label)) if isinstance(label, tuple | list) else str(label)


def to_labels(name: str, values: Any) -> np.ndarray:
    """Copy labels into an array that NetCDF can hold: numbers, dates (in UTC) or strings."""
    if isinstance(values, str | bytes | set | frozenset) or not np.iterable(values):
        raise TypeError(
            f"the labels of the dimension {name!r} must be a sequence, such as `range(3)` or "
            f"`['a', 'b']`, not {values!r}"
        )
    if isinstance(values, range):
        return np.arange(values.start, values.stop, values.step)
    if hasattr(values, "__array__"):
        array = np.array(np.asarray(values))
        if array.ndim != 1:
            raise ValueError(f"the labels of {name!r} must have one axis, not shape {array.shape}")
        if array.dtype.kind in "biufUMm":
            return array.astype(array.dtype.newbyteorder("="), copy=False)
        values = array
    items = list(values)
    if all(isinstance(x, numbers.Real | np.bool_) for x in items):
        array = np.array(items)
        if array.dtype != object:  # as it is for fractions and huge integers
            return array
    if all(isinstance(x, datetime.date | np.datetime64) for x in items):
        return np.array([x if isinstance(x, np.datetime64) else _instant(x) for x in items])
    return np.array([_text(x) for x in items])


@dataclass(eq=False)
class Dimension:
    extent: Node
    """A symbol of its own, or the length of the tensor that introduced the dimension."""
    labels: np.ndarray | None = None
    is_own: bool = True

    @classmethod
    def of(cls, name: str, length: Extent, labels: np.ndarray | None = None) -> Dimension:
        length = to_extent(length)
        if isinstance(length, Node):
            return cls(length, labels, is_own=False)
        dimension = cls(variable(f"{name}.shape[0]", (), INT))
        dimension.resize(length, labels)
        return dimension

    @property
    def length(self) -> int | None:
        return current(self.extent)

    def resize(self, length: int, labels: np.ndarray | None) -> None:
        self.labels = labels
        if self.is_own:
            self.extent.attr.value = constant(length)


def without_repeats(name: str, dims: tuple[str | None, ...]) -> tuple[str | None, ...]:
    """Leave an axis unnamed if an earlier one has its dimension: results cannot repeat one."""
    once = tuple([None if dim in dims[:axis] else dim for axis, dim in enumerate(dims)])
    if once != dims:
        warnings.warn(
            f"{name!r} has a dimension twice in {dims}, so its later axis gets no labels: "
            "add a second dimension with the same labels",
            stacklevel=user_stacklevel(),
        )
    return once
