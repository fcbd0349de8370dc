"""What `sample_many` returns."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.many.constants import ConstantData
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


class Fits:
    """The fits of one model to many data sets.

    `diagnostics` and `summary` are pandas tables. `posterior`, `sample_stats` and any other group
    are xarray datasets with the dimension `dataset`. `fits[key]` is one fit, as an ArviZ result.
    """

    def __init__(
        self,
        keys: Sequence[Key],
        diagnostics: Any,
        summaries: Any,
        groups: Mapping[str, Any],
        data: ConstantData | None,
    ) -> None:
        self._rows = {key: row for row, key in enumerate(keys)}
        self.diagnostics = diagnostics
        """A row for each data set: whether it can be trusted, and its worst R-hat and ESS."""
        self._summaries, self._groups, self._data = summaries, dict(groups), data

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
        groups = {name: _without_padding(x) for name, x in groups.items()}
        if self._data is not None and (data := self._data.of(Key(key))):
            groups["constant_data"] = data
        return container.pack(groups)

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
