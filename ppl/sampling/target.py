"""`target_ess`: how long chains must be, judged from their draws alone."""

from __future__ import annotations

import math
import numbers
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.errors import ConvergenceWarning, user_stacklevel
from ppl.options import check_count
from ppl.results.diagnostics import Columns, Diagnostics, confirm, diagnose
from ppl.sampling.convergence import MAX_RHAT, MIN_DRAWS
from samplers import Result
from samplers.settings import MAX_COUNT

DEFAULT_CAP_IN_FIRST_ROUNDS = 20
_GROWTH = (1.25, 4.0)
"""Less would spend the time on diagnostics, and more would trust a short run's estimate."""
_MARGIN = 1.1
_VARIABLES_NAMED = 8


class Target:
    """The stopping rule of one call of `sample`."""

    def __init__(self, ess: Any, max_draws: Any, draws: int) -> None:
        if ess is None:
            raise ValueError("`max_draws` caps `target_ess`, which is not given; use `draws`")
        if isinstance(ess, bool) or not isinstance(ess, numbers.Real) or not 0 < float(ess) < 1e12:
            raise ValueError(f"`target_ess` must be a number above 0 and below 1e12, not {ess!r}")
        self.ess = float(ess)
        fewest = max(draws, MIN_DRAWS)
        if max_draws is None:
            max_draws = max(DEFAULT_CAP_IN_FIRST_ROUNDS * fewest, math.ceil(self.ess))
        self.max_draws = min(check_count("max_draws", max_draws, fewest), MAX_COUNT)
        self._complaint: str | None = None

    def rule(
        self, posterior_of: Callable[[Result], Any], check_size: Callable[[int], None], **how: Any
    ) -> Callable[[Result], int]:
        """Return the function from a run so far to the length that its chains should have."""

        def length(result: Result) -> int:
            drawn = int(result.draws.counts.min())
            if drawn < MIN_DRAWS:
                return MIN_DRAWS
            posterior = posterior_of(result)
            columns = Columns(posterior, list(posterior.data_vars))
            return self._length(columns, diagnose(columns, **how), check_size)

        return length

    def _length(
        self, columns: Columns, found: Diagnostics, check_size: Callable[[int], None]
    ) -> int:
        drawn = columns.shape[1]
        if not self._is_short(found).any():
            confirm(columns, found)
        if not self._is_short(found).any():
            return drawn

        growth = float(np.clip(_MARGIN * self._need(found).max(), *_GROWTH))
        length = min(math.ceil(drawn * growth), self.max_draws)
        reason = f"the cap, `max_draws={self.max_draws}`, was reached. Raise it, or see"
        if length > drawn:
            try:
                check_size(length)
                return length
            except MemoryError as error:
                reason = f"more would not fit: {error} See"
        self._complaint = (
            f"`target_ess={self.ess:g}` with R-hat under {MAX_RHAT} was not reached by "
            f"{self._shortfalls(columns, found)}. Sampling stopped at {drawn:,} draws a chain "
            f"because {reason} `ppl.explain(fit)` for the cause"
        )
        return drawn

    def _is_short(self, found: Diagnostics) -> np.ndarray:
        return (found.ess < self.ess) | (found.rhat >= MAX_RHAT) | (found.stray >= 0)

    def _need(self, found: Diagnostics) -> np.ndarray:
        """Estimate how many times longer chains must be: R-hat - 1 falls as ESS grows."""
        return np.fmax(np.fmax(self.ess / found.ess, (found.rhat - 1) / (MAX_RHAT - 1)), 0)

    def _shortfalls(self, columns: Columns, found: Diagnostics) -> str:
        """Name the worst element of each variable that falls short."""
        short = np.flatnonzero(self._is_short(found))
        by_variable: dict[str, list[int]] = {}
        for column in short[np.argsort(-self._need(found)[short], kind="stable")]:
            by_variable.setdefault(columns.variable(column), []).append(column)
        parts = [
            f"{columns.label(worst)!r} (bulk ESS {np.floor(found.bulk_ess[worst]):.0f}, tail ESS "
            f"{np.floor(found.tail_ess[worst]):.0f}, R-hat {found.rhat[worst]:.3f}"
            + (", and a chain keeps apart from the others)" if found.stray[worst] >= 0 else ")")
            + (f" and {len(others):,} more of {name!r}" if others else "")
            for name, (worst, *others) in list(by_variable.items())[:_VARIABLES_NAMED]
        ]
        return "; ".join(parts + [repr(name) for name in list(by_variable)[_VARIABLES_NAMED:]])

    def warn_if_short(self) -> None:
        if self._complaint is not None:
            warnings.warn(self._complaint, ConvergenceWarning, stacklevel=user_stacklevel())
