"""How the axes of a tensor, as it is now, match those that it had in a fit."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppl.definition.coords import are_positions, places_of
from ppl_core import ops
from ppl_core.graph.node import Node, constant

_ON_GRID = 1e-6


@dataclass(frozen=True, eq=False)
class Match:
    """One axis."""

    places: np.ndarray
    """Where each element was in the fit, or -1 for a new one."""
    fitted_length: int
    dim: str | None = None
    labels: tuple[np.ndarray, np.ndarray] | None = None
    """Those of the fit and those of now, unless it is matched by position."""

    @classmethod
    def by_position(cls, fitted_length: int, length: int, dim: str | None = None) -> Match:
        places = np.arange(length)
        return cls(np.where(places < fitted_length, places, -1), fitted_length, dim)

    @classmethod
    def by_label(cls, fitted: np.ndarray, labels: np.ndarray, dim: str) -> Match:
        return cls(places_of(fitted, labels), len(fitted), dim, (fitted, labels))

    @property
    def lengths(self) -> tuple[int, int]:
        return self.fitted_length, len(self.places)

    @property
    def known(self) -> np.ndarray:
        return self.places >= 0

    @property
    def is_in_step(self) -> bool:
        """Whether it differs from the fit's axis at its end alone, if at all."""
        return np.array_equal(self.places, Match.by_position(*self.lengths).places)

    @property
    def is_same(self) -> bool:
        return self.fitted_length == len(self.places) and self.is_in_step

    @property
    def only_counts(self) -> bool:
        return self.labels is None or all(map(are_positions, self.labels))

    @property
    def subject(self) -> str:
        return "an axis" if self.dim is None else f"the dimension {self.dim!r}"

    def times(self) -> np.ndarray | None:
        """Place each element on the fit's axis drawn out, unless a new one is not after its end.

        Numbers and dates that leave a stretch out, after evenly spaced ones, skip those steps.
        """
        new, times = ~self.known, self.places.copy()
        steps = np.arange(1, new.sum() + 1)
        kinds = "" if self.labels is None else "".join([x.dtype.kind for x in self.labels])
        if (
            self.labels is not None
            and new.any()
            and (kinds in ("MM", "mm") or set(kinds) <= set("iuf"))
        ):
            fitted, later = self.labels[0], self.labels[1][new]
            gaps = np.diff(fitted)
            if len(gaps) and (gaps / gaps[0] > 0).all():
                ahead = (later - fitted[-1]) / gaps[0]
                if (ahead <= 0).any():
                    return None
                is_even = np.allclose(gaps / gaps[0], 1, rtol=0, atol=_ON_GRID)
                on_grid = is_even and np.allclose(ahead, ahead.round(), rtol=0, atol=_ON_GRID)
                if not self.is_in_step:
                    steps = ahead.round() if on_grid else ahead.argsort().argsort() + 1
        elif (np.diff(new.astype(int)) < 0).any():
            return None
        times[new] = self.fitted_length - 1 + steps
        return times


def moved(fitted: Node, matches: Sequence[Match]) -> Node:
    """Put the elements of a tensor of the fit where they are now. New places hold anything."""
    for axis, match in enumerate(matches):
        if not match.is_same:
            fitted = ops.gather(fitted, [constant(match.places.clip(0))], axis)
    return fitted


def known_in(matches: Sequence[Match], stale: np.ndarray | None = None) -> np.ndarray:
    """Return which elements the fit had, but for the `stale` cases along the first axes."""
    known = functools.reduce(np.logical_and.outer, [m.known for m in matches], np.array(True))
    if stale is not None:
        known = known & ~stale.reshape(stale.shape + (1,) * (known.ndim - stale.ndim))
    return np.asarray(known)
