"""What the checks of a fit look at, gathered once."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ppl.results.container import group_of
from ppl.results.diagnostics import FEW_CHAINS, Columns, confirm, diagnose
from ppl.results.memory import check_memory
from ppl.sampling.convergence import MAX_RHAT, MIN_ESS_PER_CHAIN, left_domains_of

HUGE = 1e100
_COPIES = 8
_LISTED = 4
_MOST_VALUES, _MOST_DRAWS = 2**22, 2**17
_ENOUGH_CHAINS = 4
"""With more, ESS need not grow further."""


class Evidence:
    """The free variables of a fit, a column for each element that varies."""

    def __init__(self, fit: Any, var_names: Sequence[str] | str | None) -> None:
        posterior = group_of(fit, "posterior")
        if posterior is None or not {"chain", "draw"} <= set(posterior.sizes):
            raise TypeError(
                "`explain` takes the result of `ppl.sample`, with its groups `posterior` and "
                f"`sample_stats`, not {type(fit).__name__}"
            )
        self.attrs = posterior.attrs
        self.priors: dict[str, Any] = json.loads(self.attrs.get("free_variables", "{}"))
        self.columns = Columns(posterior, _names(posterior, self.priors, var_names))
        self.chains, self.length = posterior.sizes["chain"], posterior.sizes["draw"]
        self.count = self.chains * self.length
        self._stats = group_of(fit, "sample_stats")
        self.left_domains = left_domains_of(posterior)
        self.posterior = posterior

    def measure(self, progressbar: bool) -> None:
        """Compute what needs a fair number of draws. ESS, R-hat and counts are of all chains."""
        found = diagnose(self.columns, progressbar=progressbar)
        confirm(self.columns, found)
        self.divergences = int(self.flags("diverging").sum())
        self.rows = self._telling_chains(found.stray)
        """The chains whose draws are searched for causes: all, unless they are very many."""
        self.chain_labels = list(self.posterior.get_index("chain")[self.rows])
        shapes = {name: (_COPIES, *x.shape[2:]) for name, x in self.columns.arrays.items()}
        remedy = "Explain fewer variables at a time, with `var_names=`."
        check_memory(shapes, len(self.rows) * self.length, remedy)
        self.diverging = self.flags("diverging")[self.rows]

        self.draws = self.columns.draws(range(len(self.columns)), self.rows)
        self.low, self.high = self.draws.min(axis=(0, 1)), self.draws.max(axis=(0, 1))
        self.is_huge = ~(np.maximum(-self.low, self.high) < HUGE)
        if self.is_huge.any():
            np.clip(np.nan_to_num(self.draws, copy=False), -HUGE, HUGE, out=self.draws)
            self.low, self.high = self.draws.min(axis=(0, 1)), self.draws.max(axis=(0, 1))
        self.varies = self.low < self.high
        self.is_real = np.zeros(len(self.columns), bool)
        for name, array in self.columns.arrays.items():
            self.is_real[self.columns.of(name)] = array.dtype.kind == "f"
        self.is_continuous = self.is_real & self.varies
        self.unconstrained = unconstrained(self.draws)
        self.ess = np.where(self.varies, np.fmin(found.ess, np.inf), np.inf)
        self.rhat = np.where(self.varies, np.fmax(found.rhat, 1), 1.0)
        self.stray = found.stray
        self.needed_ess = MIN_ESS_PER_CHAIN * min(self.chains, _ENOUGH_CHAINS)
        # Among hundreds of elements that mix well, a few have R-hat just over the limit by chance.
        self.is_slow = (self.ess < self.needed_ess) | (self.rhat > 2 * MAX_RHAT - 1)
        self.is_slow |= self.stray >= 0

    def _telling_chains(self, strays: np.ndarray) -> np.ndarray:
        """Choose the strays, the chains that are lowest or diverge most, and then any others."""
        room = max(_MOST_VALUES // max(self.length * len(self.columns), 1), 2 * FEW_CHAINS)
        room = min(room, max(_MOST_DRAWS // self.length, 2 * FEW_CHAINS))
        rows = np.unique(strays[strays >= 0])[: room // 8].tolist()
        rows.append(self.flags("diverging").sum(axis=1).argmax())
        if (lp := self.statistic("lp")) is not None:
            rows += [lp.mean(axis=1).argmin(), lp.mean(axis=1).argmax()]
        return np.sort(list(dict.fromkeys([*rows, *range(self.chains)]))[:room])

    def statistic(self, name: str) -> np.ndarray | None:
        if self._stats is None or name not in self._stats:
            return None
        values = self._stats[name].transpose("chain", "draw", ...).values
        return values if values.shape == (self.chains, self.length) else None

    def flags(self, name: str) -> np.ndarray:
        values = self.statistic(name)
        return np.zeros((self.chains, self.length), bool) if values is None else values.astype(bool)

    def family(self, column: int) -> str | None:
        return self.priors.get(self.columns.variable(column), {}).get("family")

    def prior_deviation(self, column: int) -> float:
        """Return that of a normal prior with a fixed `sigma`, or else NaN."""
        prior = self.priors.get(self.columns.variable(column), {})
        sigma = prior.get("params", prior).get("sigma")  # the first release kept it at the top
        return sigma if prior.get("family") == "Normal" and isinstance(sigma, float) else np.nan

    def has_flat_prior(self, column: int) -> bool:
        return self.family(column) in ("Flat", "HalfFlat")

    def quoted(self, columns: Iterable[int]) -> str:
        """List elements in words."""
        return in_words([f"`{self.columns.label(column)}`" for column in columns])


def _names(posterior: Any, priors: dict[str, Any], var_names: Any) -> list[str]:
    usable = [
        name
        for name, x in posterior.data_vars.items()
        if x.dtype.kind in "fiub" and {"chain", "draw"} <= set(x.dims)
    ]
    if var_names is None:
        return [name for name in usable if name in priors] or usable
    keys = var_names if isinstance(var_names, list | tuple | set) else [var_names]
    names = [str(getattr(key, "name", key)) for key in keys]
    if not names or not set(names) <= set(usable):
        raise ValueError(f"`var_names` must name some of {usable}, not {names}")
    return names


def unconstrained(draws: np.ndarray) -> np.ndarray:
    """Take the logit of columns that lie between 0 and 1, and the log of other positive ones."""
    positive = draws.min(axis=(0, 1)) > 0
    if not positive.any():
        return draws
    result, unit = draws.copy(order="K"), positive & (draws.max(axis=(0, 1)) < 1)
    result[..., positive] = np.log(draws[..., positive])
    result[..., unit] -= np.log1p(-draws[..., unit])
    return result


def pooled(draws: np.ndarray) -> np.ndarray:
    """Put the chains end to end."""
    return draws.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:])


def taken(draws: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return some columns, for reading. A run of neighbours is not copied."""
    is_run = len(columns) and (np.diff(columns) == 1).all()
    return draws[..., slice(columns[0], columns[-1] + 1) if is_run else columns]


def normal_scores(table: np.ndarray) -> np.ndarray:
    """Replace each column by standard normal quantiles in the same order."""
    from scipy.special import ndtri

    ascending = ndtri((np.arange(len(table)) + 0.5) / len(table))
    scores = np.empty(table.shape, order="F")
    for column, values in zip(scores.T, table.T, strict=True):
        column[np.argsort(values)] = ascending
    return scores


def in_words(items: Sequence[str]) -> str:
    if len(items) > _LISTED + 1:
        items = [*items[:_LISTED], f"{len(items) - _LISTED:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
