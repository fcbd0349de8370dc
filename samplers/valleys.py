"""Where draws lie thin between two modes."""

from __future__ import annotations

import numpy as np

DEEP = 4.0
"""How many times thinner draws lie in a valley than on the lower of the peaks beside it."""
FEWEST_IN_WINDOW = 25
FEWEST_WINDOWS = 7
"""Three for each peak, and one for the valley."""


def deepest_valleys(table: np.ndarray, most_windows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's deepest valley, as its depth and place, from the gaps of quantiles."""
    windows = max(min(most_windows, len(table) // FEWEST_IN_WINDOW), FEWEST_WINDOWS)
    edges = quantiles(table, np.linspace(0, 1, windows + 1))
    gaps = np.diff(edges, axis=0)
    peaks = (edges[3:] - edges[:-3]) / 3
    left = np.minimum.accumulate(peaks)[:-4]
    right = np.minimum.accumulate(peaks[::-1])[::-1][4:]
    depth = np.nan_to_num(gaps[3:-3] / np.maximum(left, right))
    best, each = depth.argmax(axis=0), np.arange(table.shape[1])
    return depth[best, each], edges[best + 3, each] + gaps[best + 3, each] / 2


def quantiles(table: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """As `np.quantile` of each column, whose partitions take several times as long as a sort."""
    ordered, places = np.sort(table, axis=0), levels * (len(table) - 1)
    below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
    return np.asarray(below + (above - below) * (places % 1)[:, None])
