"""From what a user gives as `folds=` to the rows that each refit leaves out."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.definition.coords import to_labels
from ppl.definition.entries import Computed, Given
from ppl.distributions.leaves import is_random, known_value, reached
from ppl.errors import about
from ppl.model.core import Model
from ppl.options import check_count
from ppl.validation.rows import Rows, Table
from ppl_core.graph.extents import current
from ppl_core.ops.indexing import GATHER
from ppl_core.tensor.labels import shown


class Fold(NamedTuple):
    """The rows whose key is from `first` on are left out: those before `end` to be scored, and
    the rest too if it `hides_later`."""

    keys: np.ndarray
    first: int
    end: int
    hides_later: bool = False

    @property
    def is_scored(self) -> np.ndarray:
        return (self.keys >= self.first) & (self.keys < self.end)

    @property
    def is_held(self) -> np.ndarray:
        return self.keys >= self.first if self.hides_later else self.is_scored


def _index_into(model: Model, rows: Rows, dim: str) -> np.ndarray | None:
    """Find the data by which the rows pick along this dimension, or along the one of its length."""
    dimension = model.dimensions[dim]
    is_unique = [x.length for x in model.dimensions.values()].count(dimension.length) == 1
    named = {x.node: x.dims or () for x in model.written.values()}
    sure, likely = [], []
    for x in reached(rows.entry.distribution.operands, lambda x: x in named and is_random(x)):
        for axis, index in enumerate(x.inputs[1:], x.attr) if x.op is GATHER else ():
            table, values = x.inputs[0], known_value(index)
            if values is None or values.shape != rows.seen.shape[: max(values.ndim, 1)]:
                continue
            if table.shape[axis] is dimension.extent or dim in named.get(table, ())[axis:][:1]:
                sure.append(values)
            elif is_unique and current(table.shape[axis]) == dimension.length:
                likely.append(values)
    found = sure or likely
    return found[0] if found and all(np.array_equal(x, found[0]) for x in found) else None


def _along(rows: Rows, labels: np.ndarray, axis: int) -> np.ndarray:
    behind = (1,) * (rows.seen.ndim - axis - labels.ndim)
    return np.broadcast_to(labels.reshape(labels.shape + behind), rows.seen.shape)[rows.seen]


def _named(model: Model, rows: Rows, name: str, are_times: bool) -> np.ndarray:
    if name in model.dimensions:
        if name in rows.dims:
            axis = rows.dims.index(name)
            index = np.arange(rows.seen.shape[axis])
        elif (index := _index_into(model, rows, name)) is not None:  # type: ignore[assignment]
            axis = 0
        else:
            raise ValueError(
                f"its rows do not have the dimension {name!r}, nor one index into it: give a label "
                "for each row"
            )
        labels = model.dimensions[name].labels
        return _along(rows, index if labels is None or are_times else labels[index], axis)
    entry = model.entry(name) if name in model else None
    values = known_value(entry.node) if isinstance(entry, Given | Computed) else None
    if entry is None or values is None:
        data = [x.name for x in model.of_kind(Given)]
        raise ValueError(
            f"{name!r} is none of the model's dimensions {list(model.dimensions)} or its data "
            f'{data}; the other words for `folds` are "loo" and "future"'
        )
    return _given(rows, shown(entry.node, values), entry.dims or ())


def _as_labels(given: Any) -> np.ndarray:
    import pandas

    array = np.asarray(given)
    if not array.ndim or array.dtype.kind == "V":
        raise TypeError(f"expected a number, a name or a label for each row, not {given!r}")
    if pandas.isna(array).any():
        raise ValueError(f"row {pandas.isna(array).argmax()} has no label")
    return to_labels("folds", array.ravel()).reshape(array.shape)


def _given(rows: Rows, given: Any, dims: Sequence[Any]) -> np.ndarray:
    """Labels go by position, for all rows, those that were seen, or one axis of a matrix."""
    labels, shape = _as_labels(given), rows.seen.shape
    if labels.ndim > 1 and set(dims) == set(rows.dims) and None not in dims:
        labels = labels.transpose([list(dims).index(dim) for dim in rows.dims])
    if len(dims) == 1 and dims[0] is not None and dims[0] in rows.dims:
        axes = [rows.dims.index(dims[0])]
    else:
        axes = list(range(len(shape)))
    for axis in axes:
        fits = all(n in (m, 1) for n, m in zip(labels.shape, shape[axis:], strict=False))
        if fits and labels.size > 1 and labels.ndim <= len(shape) - axis:
            return _along(rows, labels, axis)
    if labels.shape == (rows.count,):
        return labels
    if labels.shape == (rows.seen.size,):
        return labels[rows.seen.ravel()]
    raise ValueError(f"its rows have shape {shape}, but the labels have shape {labels.shape}")


def labels_of(model: Model, table: Table, given: Any, are_times: bool = False) -> np.ndarray:
    """Return a label for each row. The times of a dimension are its positions."""
    given = getattr(given, "name", given) if hasattr(given, "op") else given
    is_joint = len(table.variables) > 1 and not isinstance(given, str | Mapping)
    if is_joint and np.shape(given) == (table.count,):
        return _as_labels(given)
    parts = []
    for rows in table.variables:
        with about(rows.name):
            if isinstance(given, Mapping) and rows.name not in given:
                raise ValueError(f"there are labels only for {list(given)}")
            own = given[rows.name] if isinstance(given, Mapping) else given
            if isinstance(own, str):
                parts.append(_named(model, rows, own, are_times))
            else:
                parts.append(_given(rows, own, getattr(own, "dims", ())))
    return np.concatenate(parts)


def _shuffled(count: int) -> np.ndarray:
    """The same for every model and seed. NumPy never changes this generator's numbers."""
    return np.random.RandomState(0).permutation(count)


def _dealt(table: Table, count: int, groups: np.ndarray | None) -> np.ndarray:
    """Deal the rows, or whole groups, into folds. Variables of one shape share their folds."""
    if groups is not None:
        distinct, codes = np.unique(groups, return_inverse=True)
        if len(distinct) < count:
            raise ValueError(f"{len(distinct)} groups are too few for {count} folds")
        return _shuffled(len(distinct))[codes] % count
    if table.count < count:
        raise ValueError(f"{table.count} rows are too few for {count} folds")
    parts, dealt_alone = [], 0
    for rows in table.variables:
        if rows.count < count:
            parts.append(dealt_alone + _shuffled(rows.count))
            dealt_alone += rows.count
        else:
            seen = np.any([x.seen for x in table.variables if x.seen.shape == rows.seen.shape], 0)
            parts.append(_shuffled(int(seen.sum()))[rows.seen[seen]])
    return np.concatenate(parts) % count


def by_label(labels: np.ndarray) -> list[Fold]:
    distinct, codes = np.unique(labels, return_inverse=True)
    if len(distinct) < 2:
        raise ValueError("all rows are in one fold, so none is left to fit")
    return [Fold(codes, k, k + 1) for k in range(len(distinct))]


def is_count(folds: Any) -> bool:
    return isinstance(folds, numbers.Number)


def read_folds(model: Model, table: Table, folds: Any, group_by: Any) -> np.ndarray:
    """Return the label of each row's fold."""
    if not is_count(folds):
        return labels_of(model, table, folds)
    groups = None if group_by is None else labels_of(model, table, group_by)
    return _dealt(table, check_count("folds", folds, 2), groups)


def _positions(table: Table) -> tuple[np.ndarray, str | None]:
    """Return each row's place along the axis of time, and the dimension of that."""
    if scalars := [x.name for x in table.variables if not x.seen.ndim]:
        raise ValueError(f"{scalars} have no axis of time: give a `time` for each row")
    parts = [np.nonzero(x.seen)[x.time_axis] for x in table.variables]
    dims = {x.dims[x.time_axis] for x in table.variables}
    return np.concatenate(parts), dims.pop() if len(dims) == 1 else None


def _fewest_times(rows: Rows, keys: np.ndarray) -> int:
    """Return how many times the first fit needs, and raise unless a series is in their order."""
    if rows.given_times is None:
        return 1
    grid = np.full(rows.seen.shape, -1)
    grid[rows.seen] = keys
    if (np.maximum.accumulate(grid, -1) != grid)[rows.seen].any():
        raise ValueError(f"the times must not decrease along the series {rows.name!r}")
    return int(grid[..., : rows.given_times].max(initial=0)) + 1


def forecasts(
    model: Model, table: Table, time: Any, first: int | None, horizon: int
) -> tuple[list[Fold], np.ndarray]:
    """Return a fold for each time from number `first` on, and the label of that time."""
    if time is None:
        times, time = _positions(table)
    else:
        times = labels_of(model, table, time, are_times=True)
    distinct, keys = np.unique(times, return_inverse=True)
    least = max(_fewest_times(*part) for part in table.split(keys))
    first = max(len(distinct) // 2, least) if first is None else first
    first = check_count("min_observations", first, least)
    if first + check_count("forecast_horizon", horizon) > len(distinct):
        raise ValueError(
            f"there are {len(distinct)} times, too few to fit {first} and forecast {horizon} more"
        )
    origins = range(first, len(distinct) - horizon + 1)
    labels = model.labels_of((time,)).get(time) if isinstance(time, str) else None
    shown = distinct if labels is None else labels[distinct]
    return [Fold(keys, k, k + horizon, True) for k in origins], shown[first : origins.stop]
