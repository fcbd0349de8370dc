"""Reading the data sets that a user brings, as the changes that each makes to a model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ppl.definition.alignment import is_xarray
from ppl.definition.labels import Vocabulary
from ppl.definition.tables import Columns, is_table
from ppl.definition.updates import Resizing, Update, assign, read_data
from ppl.many.keys import Key
from ppl.many.outcomes import Outcome
from ppl.model.core import Model
from ppl_core.graph.node import Node, constant

_KEYWORDS = ("new_data", "coords")
MOST_DATASETS = 10_000_000
_FORMS = (
    "a list of dicts such as `set_data` takes, a dict from names to such dicts, or a group-by of "
    "pandas or polars"
)


class Dataset(NamedTuple):
    key: Key
    values: dict[str, np.ndarray]
    resizing: Resizing
    vocabularies: Mapping[str, Vocabulary | None] = {}

    @property
    def form(self) -> tuple[Any, ...]:
        """What data sets must share to share a plan."""
        shapes = sorted([(name, x.shape) for name, x in self.values.items()])
        return tuple(shapes), tuple(sorted([(k, x[0]) for k, x in self.resizing.items()]))

    def copy_of(self, model: Model, hold: Callable[[np.ndarray], Node] = constant) -> Model:
        """Return a model with this data, in which labels are only their keys."""
        model, values = model.copy(), {name: hold(x) for name, x in self.values.items()}
        assign(model, Update(values, self.resizing, dict.fromkeys(values)), hold)
        return model


def _is_a(value: Any, library: str, kind: str) -> bool:
    return type(value).__module__.partition(".")[0] == library and kind in type(value).__name__


def _keyed(datasets: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(datasets, Mapping):
        return datasets.items()
    if _is_a(datasets, "polars", "LazyGroupBy"):
        raise TypeError("a lazy group-by has no rows yet: `collect()` the frame, and then group it")
    if _is_a(datasets, "polars", "GroupBy"):  # Its groups come in a random order.
        return sorted(datasets, key=lambda group: [(x is None, x) for x in group[0]])
    if _is_a(datasets, "pandas", "GroupBy") or _is_a(datasets, "xarray", "GroupBy"):
        return datasets
    if is_table(datasets):
        raise TypeError('`datasets` is one table: split it, as in `table.groupby("store")`')
    if isinstance(datasets, str | bytes | set) or not np.iterable(datasets):
        raise TypeError(f"`datasets` must be {_FORMS}, not {type(datasets).__name__}")
    return enumerate(datasets)


def _arguments(model: Model, given: Any, columns: Columns) -> tuple[Mapping[Any, Any], Any]:
    """Return `new_data` and `coords`."""
    if _is_a(given, "pandas", "Series") and given.name is not None:
        return columns.read(given.to_frame()), None
    if is_table(given):
        return columns.read(given), None
    if is_xarray(given) and isinstance(given, Mapping):
        return dict(given), None
    if not isinstance(given, Mapping):
        raise TypeError(f"`datasets` must be {_FORMS}, but one of them is {type(given).__name__}")
    data = dict(given)
    new_data, coords = (None if k in model.written else data.pop(k, None) for k in _KEYWORDS)
    return {**(new_data or {}), **data}, coords


def read_datasets(
    model: Model, datasets: Any, columns: Mapping[Any, Any] | None
) -> Iterator[Dataset | Outcome]:
    """Yield each data set, or its failure if it cannot be read."""
    matcher, seen = Columns(model, columns), set()
    for name, given in _keyed(datasets):
        if (key := Key(name)) in seen:
            raise ValueError(f"two data sets have the key {key}")
        seen.add(key)
        if len(seen) > MOST_DATASETS:
            raise ValueError(f"one call takes at most {MOST_DATASETS:,} data sets")
        try:
            new = read_data(model, *_arguments(model, given, matcher), to_fit=True)
        except (ValueError, TypeError, KeyError, OverflowError) as error:
            yield Outcome(key, error=error)
        else:
            values = {name: x.attr.array for name, x in new.values.items()}
            yield Dataset(key, values, new.resizing, new.vocabularies)
    if not seen:
        raise ValueError("`datasets` is empty")
