"""Which columns of a table are the values of which `Data`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.definition.ancestry import named_in
from ppl.definition.entries import Given, Observed
from ppl.distributions.shapes import now
from ppl.model.core import Model
from ppl_core.tensor.convert import to_array

Source = Any
"""The name of a column, or a list of names for a matrix."""


def is_table(value: Any) -> bool:
    return hasattr(type(value), "columns")


class Columns:
    """`chosen` gives some `Data` a column, a list of them, or None to keep its values."""

    def __init__(self, model: Model, chosen: Mapping[Any, Source] | None) -> None:
        if not isinstance(chosen, Mapping | None):
            raise TypeError(f"`columns` must be a dict from `Data` to columns, not {chosen!r}")
        self._data = [x for x in model.written.values() if isinstance(x, Given)]
        self._observed = [x for x in model.written.values() if isinstance(x, Observed)]
        chosen = chosen or {}
        self._chosen = {model.of_kind(Given, key)[0].name: x for key, x in chosen.items()}
        self._sources: dict[tuple[Any, ...], dict[Given, Source]] = {}

    def read(self, table: Any) -> dict[str, np.ndarray]:
        header = tuple(table.columns)
        if header not in self._sources:
            self._sources[header] = self._match(header)
        return {x.name: _values(x, table, source) for x, source in self._sources[header].items()}

    def _match(self, header: Sequence[Any]) -> dict[Given, Source]:
        sources = {x: self._source(x, header) for x in self._data}
        sources = {x: source for x, source in sources.items() if source is not None}
        if not sources:
            raise ValueError(
                f"no `Data` of the model, {[x.name for x in self._data]}, is named after a column "
                f'of the table, {list(header)}: match them, as in `columns={{"x": "price"}}`'
            )
        # What has the table's rows, and got no column, would be the same for every data set.
        rows = {now(x.node.shape)[:1] for x in sources} - {()}
        for x in self._data:
            if x not in sources and x.name not in self._chosen and now(x.node.shape)[:1] in rows:
                raise ValueError(
                    f"the table has no column for {x.name!r}: name one, as in "
                    f"`columns={{{x.name!r}: ...}}`, or give None there to keep its values"
                )
        for y in self._observed:
            if not named_in([y.observations]) and now(y.observations.shape)[:1] in rows:
                raise ValueError(
                    f"the observations of {y.name!r} cannot be replaced: put them in a `ppl.Data`"
                )
        return sources

    def _source(self, entry: Given, header: Sequence[Any]) -> Source | None:
        if entry.name in self._chosen:
            source = self._chosen[entry.name]
            source = list(source) if np.ndim(source) else source
            for name in source if isinstance(source, list) else [source] * (source is not None):
                if name not in header:
                    raise ValueError(f"the table has no column {name!r}, only {list(header)}")
            return source
        if entry.columns is not None and set(entry.columns.tolist()) <= set(header):
            return entry.columns.tolist()
        names = [entry.name, *[y.name for y in self._observed if y.observations is entry.node]]
        return next((name for name in names if name in header), None)


def _values(entry: Given, table: Any, source: Source) -> np.ndarray:
    if isinstance(source, list):
        values = np.stack([to_array(table[name]) for name in source], -1)
    else:
        values = to_array(table[source])
    if values.ndim != entry.node.ndim + 1 or not len(values):
        return values
    # A property of the whole group stands in each of its rows.
    if not np.array_equal(values, np.broadcast_to(values[0], values.shape), equal_nan=True):
        raise ValueError(f"{entry.name!r} has no rows, so {source!r} must be the same in all rows")
    return values[0, ...]
