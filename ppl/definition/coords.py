"""Named dimensions: their lengths, which `set_data` may change, and their labels."""

from __future__ import annotations

import contextlib
import datetime
import numbers
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.distributions.shapes import to_extent
from ppl.errors import user_stacklevel
from ppl_core.graph.extents import current
from ppl_core.graph.node import Extent, Node, constant
from ppl_core.graph.variables import variable
from ppl_core.staging.groups import ranks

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


def _comparable(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give labels one type, so that 2020 is "2020" and a date is its text, if they can have one."""
    kinds = {a.dtype.kind, b.dtype.kind}
    if len(kinds) == 1 or kinds <= set("biuf"):
        return a.astype(common := np.result_type(a, b), copy=False), b.astype(common, copy=False)
    if kinds == set("MU"):
        with contextlib.suppress(ValueError):
            return _comparable(a.astype("M"), b.astype("M"))
    return _comparable(a.astype(str), b.astype(str))


def places_of(have: np.ndarray, want: np.ndarray) -> np.ndarray:
    """Return where in `have` each label of `want` is, or -1. Repeated labels pair up in turn."""
    have, want = _comparable(have, want)
    if np.array_equal(have, want):
        return np.arange(len(want))
    count = len(have)
    codes = np.unique(np.concatenate([have, want]), return_inverse=True)[1]
    if count and np.bincount(codes[:count]).max() > 1:
        turns = np.concatenate([ranks(codes[:count]), ranks(codes[count:])])
        codes = np.unique(codes * len(codes) + turns, return_inverse=True)[1]
    places = np.full(len(codes), -1)
    places[codes[:count]] = np.arange(count)
    return places[codes[count:]]


def reordering(have: np.ndarray, want: np.ndarray) -> np.ndarray | None:
    """Return where in `have` the labels `want` are, if they are the same ones in another order."""
    if have.shape != want.shape:
        return None
    order, same = places_of(have, want), np.arange(len(want))
    return order if np.array_equal(np.sort(order), same) and (order != same).any() else None


def are_positions(labels: np.ndarray | None) -> bool:
    """Whether labels only count from 0, and so may not tell what they label."""
    if labels is None:
        return True
    return labels.dtype.kind in "iu" and np.array_equal(labels, np.arange(len(labels)))


def instant(value: Any) -> np.datetime64:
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
        return np.array([x if isinstance(x, np.datetime64) else instant(x) for x in items])
    return np.array([_text(x) for x in items])


@dataclass(eq=False)
class Dimension:
    extent: Node
    """A symbol of its own, or the length of the tensor that introduced the dimension."""
    labels: np.ndarray | None = None
    is_own: bool = True
    first_labels: np.ndarray | None = None
    """What its labels were before it was first given others."""
    keys: Node | None = None
    """Its labels as a tensor, once something is indexed by them."""
    added: int = 0
    """How many of its last labels `set_data` has added, because new data had them."""

    @classmethod
    def of(cls, name: str, length: Extent, labels: np.ndarray | None = None) -> Dimension:
        length = to_extent(length)
        if isinstance(length, Node):
            return cls(length, labels, is_own=False)
        dimension = cls(variable(name, [None]).inputs[0])
        dimension.resize(length, labels)
        return dimension

    @property
    def length(self) -> int | None:
        return current(self.extent)

    @property
    def declared(self) -> np.ndarray | None:
        return None if self.labels is None else self.labels[: len(self.labels) - self.added]

    def resize(self, length: int, labels: np.ndarray | None, added: int = 0) -> None:
        if self.first_labels is None:
            self.first_labels = self.labels
        self.labels, self.added = labels, added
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
