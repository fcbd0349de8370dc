"""Putting the outcomes of many fits side by side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.many.constants import ConstantData
from ppl.many.keys import DIM, Key, labels_of
from ppl.many.outcomes import FIGURES, Outcome
from ppl.many.results import Fits, diagnostics_of
from ppl.results import container
from ppl.results.datasets import Labeller
from ppl.results.fit import HAD_DATA
from ppl.results.memory import check_memory

_MOST_LABELS_PER_PLACE = 20
"""Labels that the data sets share less than this, such as those of rows, give way to positions."""
_Shelves = dict[tuple[str, str], np.ndarray]
"""By group and name, room for every data set's array, which takes no memory until it is used."""


class Gathering:
    """Takes in the outcomes of some data sets, in any order."""

    def __init__(self, keys: Sequence[Key], data: ConstantData | None = None) -> None:
        self._data = data
        self._rows = {key: row for row, key in enumerate(keys)}
        self._shelves: _Shelves = {}
        self._sizes: dict[tuple[str, str], int] = {}
        """The largest so far, to which the result pads the others."""
        self.outcomes: dict[Key, Outcome] = {}

    def add(self, outcome: Outcome) -> None:
        """Arrays of a variable's first shape go straight to where the result will have them."""
        self.outcomes[outcome.key] = outcome
        groups, count = outcome.groups, len(self._rows)
        parts = {(g, name): x for g in groups.keys() - {"labels"} for name, x in groups[g].items()}
        if grown := {k: x.shape for k, x in parts.items() if x.size > self._sizes.get(k, 0)}:
            self._sizes |= {k: parts[k].size for k in grown}
            shapes = {f"{group} of {name}": shape for (group, name), shape in grown.items()}
            remedy = "Use `summaries_only=True`, or keep fewer variables with `var_names=`."
            check_memory(shapes, count, remedy, "fits")
        for (group, name), part in parts.items():
            if (group, name) not in self._shelves:
                self._shelves[group, name] = np.empty((count, *part.shape), part.dtype)
            if (place := self._shelves[group, name][self._rows[outcome.key]]).shape == part.shape:
                place[...] = part
                groups[group][name] = place

    def fits(self, seed: int, chain_ids: Sequence[int], draws: int) -> Fits:
        """Return those that have ended. That empties their outcomes."""
        keys = [key for key in self._rows if key in self.outcomes]
        outcomes, labels = [self.outcomes[key] for key in keys], {DIM: labels_of(keys)}
        stacker = _Stacker(outcomes, self._shelves)
        summaries = stacker.dataset("summary", labels | {"figure": np.array(FIGURES)})
        leading = labels | {"chain": np.array(chain_ids), "draw": np.arange(draws)}
        attrs = container.attributes("chain", "draw") | {"random_seed": str(seed), HAD_DATA: 1}
        names = next((list(x.groups) for x in outcomes if x.error is None), [])
        groups = {
            name: stacker.dataset(name, leading).assign_attrs(attrs).transpose("chain", "draw", ...)
            for name in names
            if name != "labels"
        }
        diagnostics = diagnostics_of(outcomes, len(chain_ids), seed)
        return Fits(keys, diagnostics, summaries, groups, self._data)


def _union(labels: Sequence[np.ndarray]) -> tuple[np.ndarray, list[Any]] | None:
    """Return all the labels of a dimension, and where each data set's are, if they line up."""
    first = labels[0]
    if all(x is first or (x.shape == first.shape and (x == first).all()) for x in labels):
        return first, [slice(None)] * len(labels)
    if len({x.dtype.kind for x in labels}) > 1 or any(len(np.unique(x)) < len(x) for x in labels):
        return None
    union = np.unique(np.concatenate(labels))
    if len(union) > _MOST_LABELS_PER_PLACE * max(map(len, labels)):
        return None
    return union, [np.searchsorted(union, x) for x in labels]


class _Stacker:
    """Joins arrays along a new first axis. What a data set lacks is NaN."""

    def __init__(self, outcomes: Sequence[Outcome], shelves: _Shelves) -> None:
        self._outcomes, self._shelves = outcomes, shelves
        self._fitted = {row: x for row, x in enumerate(outcomes) if x.error is None}
        self._dims = {k: x for o in self._fitted.values() for k, x in o.dims.items()}
        self._coords: dict[str, np.ndarray] = {}
        self._places: dict[str, dict[int, Any]] = {}
        labels = [x.groups["labels"] for x in self._fitted.values()]
        for dim in set(labels[0]).intersection(*labels) if labels else ():
            if found := _union([x[dim] for x in labels]):
                self._coords[dim] = found[0]
                self._places[dim] = dict(zip(self._fitted, found[1], strict=True))

    def dataset(self, group: str, leading: Mapping[str, Any]) -> Any:
        """Take a group out of the outcomes, so that its memory is not needed twice."""
        parts: dict[str, dict[int, np.ndarray]] = {}
        for row, outcome in self._fitted.items():
            for name, array in outcome.groups.pop(group).items():
                parts.setdefault(name, {})[row] = array
        ndim = len(leading) - 1
        shapes = {k: np.max([x.shape for x in p.values()], 0).tolist() for k, p in parts.items()}
        lengths: dict[str | None, int] = {dim: len(x) for dim, x in self._coords.items()}
        for name, shape in shapes.items():
            for dim, length in zip(self._dims.get(name, ()), shape[ndim:], strict=False):
                lengths[dim] = max(lengths.get(dim, 0), length)
        arrays = {}
        for name, shape in shapes.items():
            dims = [*[None] * ndim, *self._dims.get(name, ()), *[None] * len(shape)]
            shape = [lengths[dim] if dim else n for dim, n in zip(dims, shape, strict=False)]
            arrays[name] = self._joined(
                parts.pop(name), tuple(shape), dims, self._shelves.pop((group, name), None)
            )
        return Labeller(self._dims, self._coords).dataset(arrays, leading)

    def _joined(
        self,
        parts: dict[int, np.ndarray],
        shape: tuple[int, ...],
        dims: Sequence[str | None],
        joined: np.ndarray | None,
    ) -> np.ndarray:
        count, dtype = len(self._outcomes), next(iter(parts.values())).dtype
        is_full = len(parts) == count and all(x.shape == shape for x in parts.values())
        dtype = dtype if is_full or dtype.kind == "b" else np.dtype(float)
        if joined is None or (joined.shape, joined.dtype) != ((count, *shape), dtype):
            joined = np.empty((count, *shape), dtype)
        placed = {k: self._places[dim] for k, dim in enumerate(dims) if dim in self._places}
        for row in range(count):
            part = parts.pop(row, None)
            if part is None or part.shape != shape:
                joined[row] = False if dtype.kind == "b" else np.nan
            if part is None:
                continue
            index: Any = [
                placed[k][row] if k in placed else slice(n) for k, n in enumerate(part.shape)
            ]
            if not all(isinstance(x, slice) for x in index):
                index = np.ix_(*[np.arange(n)[x] for n, x in zip(shape, index, strict=True)])
            joined[row][tuple(index)] = part
        return joined
