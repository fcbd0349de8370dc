"""The outcomes of many fits, side by side."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.many.keys import DIM, Key, index_of, labels_of
from ppl.many.outcomes import FIGURES, Outcome
from ppl.results import container
from ppl.results.datasets import Labeller
from ppl.sampling import convergence

_DIAGNOSTICS = (
    *("r_hat", "ess_bulk", "ess_tail"),
    *("divergences", "reached_max_treedepth", "tuning_steps"),
)
_COUNTS = ("divergences", "tuning_steps")
_MOST_LABELS_PER_PLACE = 20
"""Labels that the data sets share less than this, such as those of rows, give way to positions."""


class Fits:
    """The fits of one model to many data sets.

    `diagnostics` and `summary` are pandas tables. `posterior`, `sample_stats` and any other group
    are xarray datasets with the dimension `dataset`. `fits[key]` is one fit, as an ArviZ result.
    """

    def __init__(
        self, keys: Sequence[Key], diagnostics: Any, summaries: Any, groups: Mapping[str, Any]
    ) -> None:
        self._rows = {key: row for row, key in enumerate(keys)}
        self.diagnostics = diagnostics
        """A row for each data set: whether it can be trusted, and its worst R-hat and ESS."""
        self._summaries, self._groups = summaries, dict(groups)

    @functools.cached_property
    def summary(self) -> Any:
        """A row for each element of each data set's posterior."""
        import pandas

        names, tables = [], []
        for name, array in self._summaries.items():
            labels = itertools.product(*[array.get_index(dim) for dim in array.dims[2:]])
            names += [f"{name}[{', '.join(map(str, x))}]" if x else name for x in labels]
            tables.append(array.values.reshape(*array.shape[:2], math.prod(array.shape[2:])))
        rows = np.concatenate(tables or [np.empty((len(self), len(FIGURES), 0))], 2)
        index = self.diagnostics.index.repeat(len(names))
        table = pandas.DataFrame(rows.swapaxes(1, 2).reshape(-1, len(FIGURES)), index, FIGURES)
        variables = pandas.Index(names * len(self), name="variable")
        return table.set_index(variables, append=True).dropna(how="all")

    def __getattr__(self, name: str) -> Any:
        groups = vars(self).get("_groups", {})
        if name not in groups:
            lacks_draws = not groups and name in ("posterior", "sample_stats")
            reason = ": it was made with `summaries_only=True`" * lacks_draws
            raise AttributeError(f"this result has no {name!r}{reason}")
        return groups[name]

    def __len__(self) -> int:
        return len(self.diagnostics)

    def __iter__(self) -> Any:
        return iter(self.diagnostics.index)

    def __getitem__(self, key: Any) -> Any:
        row = self._rows[Key(key)]
        if error := self.diagnostics["error"].iloc[row]:
            raise ValueError(f"the data set {key!r} has no fit: {error}")
        _ = self.posterior
        groups = {name: x.isel({DIM: row}, drop=True) for name, x in self._groups.items()}
        return container.pack({name: _without_padding(x) for name, x in groups.items()})

    def to_arviz(self) -> Any:
        """Return all of it as one ArviZ result, which `to_netcdf` can store."""
        table = self.diagnostics.astype(dict.fromkeys(_COUNTS, float))
        columns = {name: np.array(column.tolist()) for name, column in table.items()}
        diagnostics = Labeller({}, {}).dataset(columns, {DIM: labels_of(list(self._rows))})
        return container.pack(
            {**self._groups, "diagnostics": diagnostics, "summary": self._summaries}
        )

    def __repr__(self) -> str:
        counts = self.diagnostics["status"].value_counts()
        counted = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        parts = ", ".join(["diagnostics", "summary", *self._groups])
        return f"<Fits of {len(self):,} data sets: {counted}. It has {parts}>"


def _without_padding(group: Any) -> Any:
    group = group.drop_vars([k for k, x in group.items() if x.size and x.isnull().all()])
    for dim in group.sizes.keys() - {"chain", "draw"}:
        if using := [name for name, x in group.items() if dim in x.dims]:
            group = group.dropna(dim, how="all", subset=using)
    return group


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

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self._outcomes = outcomes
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
            arrays[name] = self._joined(parts.pop(name), tuple(shape), dims)
        return Labeller(self._dims, self._coords).dataset(arrays, leading)

    def _joined(
        self, parts: dict[int, np.ndarray], shape: tuple[int, ...], dims: Sequence[str | None]
    ) -> np.ndarray:
        count, dtype = len(self._outcomes), next(iter(parts.values())).dtype
        is_full = len(parts) == count and all(x.shape == shape for x in parts.values())
        joined = np.empty((count, *shape), dtype if is_full or dtype.kind == "b" else float)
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


def diagnostics_of(outcomes: Sequence[Outcome], chains: int, seed: int) -> Any:
    import pandas

    index, seeds = index_of([x.key for x in outcomes]), [x.key.seed(seed) for x in outcomes]
    table = pandas.DataFrame([x.diagnostics for x in outcomes], index, _DIAGNOSTICS, float)
    table = table.astype(dict.fromkeys(_COUNTS, "Int64"))
    is_doubtful = (
        (table["r_hat"] > convergence.MAX_RHAT)
        | ~(table[["ess_bulk", "ess_tail"]].min(axis=1) >= convergence.MIN_ESS_PER_CHAIN * chains)
        | (table["divergences"].fillna(0) > 0)
        | (table["reached_max_treedepth"] > convergence.MAX_SHARE_AT_FULL_DEPTH)
    )
    errors = ["" if x.error is None else f"{type(x.error).__name__}: {x.error}" for x in outcomes]
    status = np.where([bool(x) for x in errors], "failed", np.where(is_doubtful, "doubtful", "ok"))
    table.insert(0, "status", status)
    return table.assign(seed=np.array(seeds, np.int64), error=errors)


def gather(outcomes: Sequence[Outcome], seed: int, chain_ids: Sequence[int], draws: int) -> Fits:
    """Put the outcomes together. They are emptied."""
    keys, stacker = [x.key for x in outcomes], _Stacker(outcomes)
    labels = {DIM: labels_of(keys)}
    summaries = stacker.dataset("summary", labels | {"figure": np.array(FIGURES)})
    leading = labels | {"chain": np.array(chain_ids), "draw": np.arange(draws)}
    attrs = container.attributes("chain", "draw") | {"random_seed": str(seed)}
    names = next((list(x.groups) for x in outcomes if x.error is None), [])
    groups = {k: stacker.dataset(k, leading).assign_attrs(attrs) for k in names if k != "labels"}
    groups = {name: x.transpose("chain", "draw", ...) for name, x in groups.items()}
    return Fits(keys, diagnostics_of(outcomes, len(chain_ids), seed), summaries, groups)
