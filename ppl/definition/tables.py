"""Which columns of a table are the values of which `Data`."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.definition.ancestry import is_named, named_in, parents
from ppl.definition.coords import are_positions, places_of, to_labels
from ppl.definition.core import Definition
from ppl.definition.entries import Given, Observed
from ppl.definition.labels import (
    Vocabulary,
    as_data_like,
    as_numbers,
    keys_of,
    read_labels,
    text_of,
)
from ppl.definition.new_groups import indexing
from ppl.distributions.leaves import is_known, is_random, reached
from ppl.distributions.shapes import now
from ppl.errors import about, user_stacklevel
from ppl_core.graph.node import CONSTANT, Node
from ppl_core.graph.variables import VARIABLE
from ppl_core.tensor.convert import are_labels, to_array, to_objects
from ppl_core.tensor.labels import holds_keys

Source = Any
"""The name of a column, or a list of names for a matrix."""


def is_table(value: Any) -> bool:
    return hasattr(type(value), "columns")


def only_observed(model: Definition, entry: Given) -> bool:
    """Whether it is the observations of a variable and no predictor, which predictions can lack."""
    outcomes = [x for y in model.root.written.values() if isinstance(y, Observed) for x in y.data]
    is_parent = any(entry.name in used for used in parents(model.root).values())
    return entry.name in named_in(outcomes) and not is_parent


def _differ(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Compare rows, in which NaN equals NaN."""
    return ((a != b) & ((a == a) | (b == b))).any(tuple(range(1, a.ndim)))


class ByGroup(NamedTuple):
    """The values of data that has one for each group, as they stand in the rows of a table."""

    groups: Any
    values: Any

    def along(self, model: Definition, entry: Given, labels: Mapping[str, np.ndarray]) -> Any:
        """Return a value for each label. A group that the table lacks keeps the one it has."""
        dim = str((entry.dims or ())[0])
        wanted, (groups, names) = labels[dim], read_labels(self.groups)
        rows = Vocabulary(wanted, keys_of(wanted)).places_in(dim, groups, names)
        keys = as_data_like(entry.node, self.values)[0].attr.array
        firsts = np.full(len(wanted), -1)
        firsts[rows[::-1]] = np.arange(len(rows))[::-1]
        for row in np.flatnonzero(_differ(keys, keys[firsts[rows]]))[:1]:
            raise ValueError(
                f"it has one value for each {dim!r}, but rows {firsts[rows[row]]} and {row} give "
                f"{text_of(wanted[rows[row]])!r} two"
            )
        old = to_objects(entry.node)
        before = places_of(model.labels_of((dim,))[dim][: len(old)], wanted)
        for label in wanted[(firsts < 0) & (before < 0)][:1]:
            raise ValueError(f"it has no value for the new group {text_of(label)!r}")
        new = to_objects(self.values).astype(old.dtype) if holds_keys(entry.node) else keys
        return np.concatenate([old, new])[np.where(firsts < 0, before, len(old) + firsts)]


class Columns:
    """`chosen` gives some `Data` a column, a list of them, or None to keep its values.

    A table needs the observations only `to_fit` it.
    """

    def __init__(
        self, model: Definition, chosen: Mapping[Any, Source] | None, to_fit: bool = True
    ) -> None:
        self._model, self._to_fit = model, to_fit
        if not isinstance(chosen, Mapping | None):
            raise TypeError(f"`columns` must be a dict from `Data` to columns, not {chosen!r}")
        self._data = [x for x in model.written.values() if isinstance(x, Given)]
        self._observed = [x for x in model.written.values() if isinstance(x, Observed)]
        chosen = chosen or {}
        self._chosen = {model.of_kind(Given, key)[0].name: x for key, x in chosen.items()}
        self._sources: dict[tuple[Any, ...], dict[Given, Source]] = {}

    def _sources_in(self, table: Any) -> dict[Given, Source]:
        if not hasattr(type(table), "__len__"):
            raise TypeError("a lazy table has no rows yet: `collect()` it first")
        header = tuple(table.columns)
        if header not in self._sources:
            self._sources[header] = self._match(header)
        return self._sources[header]

    def _groups(self, entry: Given, sources: Mapping[Given, Source]) -> list[Source]:
        """List the columns of labels by which the rows pick among the values of some data."""
        indices = indexing(self._model).get(str((entry.dims or [None])[0]), ())
        found = [sources[x] for x in indices if x in sources and x is not entry]
        return [name for source in found for name in _names(source)]

    def read(self, table: Any) -> dict[str, Any]:
        sources, found = self._sources_in(table), {}
        for entry, source in sources.items():
            with about(entry.name):
                found[entry.name] = _values(entry, table, source)
            if groups := self._groups(entry, sources):
                if groups[1:]:
                    raise ValueError(
                        f"the column {source!r} may describe any of {groups}: give the values of "
                        f"{entry.name!r} in a dict, and None for it in `columns`"
                    )
                found[entry.name] = ByGroup(table[groups[0]], found[entry.name])
        for y in () if self._to_fit else self._observed:
            _warn_of_fixed_rows(y, table, set(self._model.label_keys.values()))
        return found

    def row_labels(self, table: Any) -> dict[str, Any]:
        """Label the dimensions that run along a table's rows; None where nothing names them."""
        sources, found = self._sources_in(table), {}
        for entry in sources:
            dim = (entry.dims or [None])[0]
            if dim is not None and not self._groups(entry, sources):
                dimension = self._model.dimensions[dim]
                first = (
                    dimension.labels if dimension.first_labels is None else dimension.first_labels
                )
                found[dim] = None if first is None else _row_labels(table, dim, first)
        return found

    def _match(self, header: Sequence[Any]) -> dict[Given, Source]:
        sources = {x: self._source(x, header) for x in self._data}
        sources = {x: source for x, source in sources.items() if source is not None}
        if not sources:
            raise ValueError(
                f"no `Data` of the model, {[x.name for x in self._data]}, is named after a column "
                f'of the table, {list(header)}: match them, as in `columns={{"x": "price"}}`'
            )
        # What has the table's rows, and got no column, would be the same for every data set.
        by_row = [x for x in self._data if not self._groups(x, sources)]
        rows = {now(x.node.shape)[:1] for x in by_row if x in sources} - {()}
        predictors = [x for x in by_row if x in sources and not only_observed(self._model, x)]
        lengths = {now(x.node.shape)[0]: x.name for x in predictors if x.node.ndim}
        if len(lengths) > 1:
            raise ValueError(
                f"{' and '.join(map(repr, lengths.values()))} have different lengths, so they "
                "cannot both be columns of one table: give None for one in `columns`, or index it "
                "by a `Data` of labels"
            )
        for x in by_row:
            is_lacking = x not in sources and x.name not in self._chosen
            is_needed = self._to_fit or not only_observed(self._model, x)
            if is_lacking and is_needed and now(x.node.shape)[:1] in rows:
                raise ValueError(
                    f"the table has no column for {x.name!r}: name one, as in "
                    f"`columns={{{x.name!r}: ...}}`, or give None there to keep its values"
                )
        for y in self._observed if self._to_fit else ():
            if not named_in([y.observations]) and now(y.observations.shape)[:1] in rows:
                raise ValueError(
                    f"the observations of {y.name!r} cannot be replaced: put them in a `ppl.Data`"
                )
        return sources

    def _source(self, entry: Given, header: Sequence[Any]) -> Source | None:
        if entry.name in self._chosen:
            source = self._chosen[entry.name]
            source = list(source) if np.ndim(source) else source
            for name in _names(source):
                if name not in header:
                    raise ValueError(f"the table has no column {name!r}, only {list(header)}")
            return source
        own = [] if entry.columns is None else entry.columns.tolist()
        if own and entry.node.ndim > 1 and set(own) <= set(header):
            return own
        names = [entry.name, *[y.name for y in self._observed if y.observations is entry.node]]
        names = [*own, *names] if entry.node.ndim == 1 else names
        return next((name for name in names if name in header), None)


def _names(source: Source | None) -> list[Any]:
    return source if isinstance(source, list) else [source] * (source is not None)


def _row_labels(table: Any, dim: str, first: np.ndarray) -> Any:
    """An index of numbers tells rows apart only if they are all those of the fit, or all others."""
    if dim in table.columns:
        return table[dim]
    if not hasattr(table, "index"):
        return None
    index = to_labels(dim, table.index)
    is_telling = np.array_equal(index, first) or (places_of(first, index) < 0).all()
    return index if are_labels(index) or (is_telling and not are_positions(index)) else None


def _is_a_column(x: Node, table: Any) -> bool:
    own = as_numbers(x.eval())
    for name in table.columns:
        with contextlib.suppress(TypeError, ValueError):  # as for labels that are missing
            if not _differ(own, as_numbers(to_objects(table[name]))).any():
                return True
    return False


def _warn_of_fixed_rows(y: Observed, table: Any, keys: set[Node]) -> None:
    """What is no `Data` stays. With other rows that raises later, but not with as many."""
    predictors = reached(y.distribution.operands, lambda x: is_random(x) and is_named(x))
    arrays = [x for x in predictors if x.op is CONSTANT or (x.op is VARIABLE and not x.name)]
    fixed = {x: "a predictor" for x in arrays if is_known(x) and x not in keys}
    if y.name in table.columns and y.observations.is_data:
        fixed[y.observations] = "the observations"
    for x, role in fixed.items():
        if len(table) > 1 and now(x.shape) == (len(table),) and not _is_a_column(x, table):
            warnings.warn(
                f"the table does not replace {role} of {y.name!r}: put all that has rows in a "
                "`ppl.Data`",
                stacklevel=user_stacklevel(),
            )


def _values(entry: Given, table: Any, source: Source) -> Any:
    read = to_objects if holds_keys(entry.node) else to_array
    if isinstance(source, list):
        values = np.stack([read(table[name]) for name in source], -1)
    elif holds_keys(entry.node) and entry.node.ndim == 1:
        return table[source]  # with the order of its categories
    else:
        values = read(table[source])
    if values.ndim != entry.node.ndim + 1 or not len(values):
        return values
    # A property of the whole group stands in each of its rows.
    if _differ(values, values[:1]).any():
        raise ValueError(f"it has no rows, so {source!r} must be the same in all rows")
    return values[0, ...]
