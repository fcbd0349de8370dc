"""Which axis of a tensor runs across the lanes."""

from __future__ import annotations

from collections.abc import Sequence

MIN_ROWS = 5
"""Shorter axes are quicker as scalars than as a partly filled vector."""


def lane_axis(shape: Sequence[int]) -> int | None:
    """The longest axis, the last of equals; None for a tensor that is handled as scalars."""
    if not shape or max(shape) < MIN_ROWS:
        return None
    return len(shape) - 1 - shape[::-1].index(max(shape))
