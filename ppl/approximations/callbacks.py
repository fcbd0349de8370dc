"""PyMC's callbacks for ADVI. Each is called with the approximation, the losses and the step."""

from __future__ import annotations

import collections
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.options import check_count

__all__ = ["Callback", "CheckParametersConvergence", "Tracker"]


class Callback:
    def __call__(self, approx: Any, loss: np.ndarray, i: int) -> None:
        raise NotImplementedError


class CheckParametersConvergence(Callback):
    """Stop once the parameters change by less than `tolerance`, in a norm, over `every` steps."""

    def __init__(
        self, every: int = 100, tolerance: float = 1e-3, diff: str = "relative", ord: float = np.inf
    ) -> None:
        if diff not in ("relative", "absolute"):
            raise ValueError(f'`diff` must be "relative" or "absolute", not {diff!r}')
        self.every, self.tolerance = check_count("every", every), tolerance
        self.diff, self.ord = diff, ord
        self.prev: np.ndarray | None = None

    def __call__(self, approx: Any, loss: np.ndarray, i: int) -> None:
        if i % self.every:
            return
        before, self.prev = self.prev, np.concatenate([np.ravel(x) for x in approx.params])
        if before is None:
            return
        change = np.abs(self.prev - before)
        if self.diff == "relative":
            change = np.divide(change, np.abs(before), out=change, where=change > 0)
        if np.linalg.norm(change, self.ord) < self.tolerance:
            raise StopIteration


class Tracker(Callback):
    """Record, after each step, what functions of no arguments or of a callback's three return."""

    def __init__(self, **functions: Callable[..., Any]) -> None:
        self._functions = {name: (f, _takes_nothing(f)) for name, f in functions.items()}
        self.clear()

    def clear(self) -> None:
        self.hist: dict[str, list[Any]] = collections.defaultdict(list)

    def __call__(self, approx: Any, loss: np.ndarray, i: int) -> None:
        for name, (function, takes_nothing) in self._functions.items():
            self.hist[name].append(function() if takes_nothing else function(approx, loss, i))

    def __getitem__(self, name: str) -> list[Any]:
        return self.hist[name]


def _takes_nothing(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    except ValueError:  # a builtin with no signature
        pass
    return True
