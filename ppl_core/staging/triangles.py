"""The R factors that stand in for many rows in a sum of squares. No normal equations are formed."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ppl_core.staging import groups

CHUNK_ELEMENTS = 2**16
MAX_COLUMNS = 1000
MAX_CELL_ROWS = 2**14


def pays(height: int, width: int, rows: int) -> bool:
    return 3 * height <= 2 * rows and width <= MAX_COLUMNS


class _Sum:
    """A block whose rows are weighted sums of rows of a small matrix, made a few at a time."""

    def __init__(self, matrix: np.ndarray, *pairs: np.ndarray) -> None:
        self._matrix, self._positions, self._factors = matrix, pairs[::2], pairs[1::2]

    def __len__(self) -> int:
        return len(self._positions[0])

    def __getitem__(self, rows: Any) -> Any:
        pairs = zip(self._positions, self._factors, strict=True)
        return sum(self._matrix[position[rows]] * factor[rows, None] for position, factor in pairs)


def with_sums(
    factorise: Callable[..., np.ndarray], counts: Sequence[int], *arrays: np.ndarray
) -> np.ndarray:
    """Make each operand of so many arrays: itself, or a matrix and then positions and factors."""
    rest = iter(arrays)
    return factorise(*[_Sum(*itertools.islice(rest, n)) if n > 1 else next(rest) for n in counts])


def small_cells(*indices: np.ndarray) -> np.ndarray:
    """Number cells, and cut up the large ones: `triangles_by_cell` holds a whole one at a time."""
    cells = groups.row_numbers(*indices)
    return groups.row_numbers(cells, groups.ranks(cells) // MAX_CELL_ROWS)


def _weighted_rows(
    weights: np.ndarray, blocks: Sequence[np.ndarray], rows: slice | np.ndarray
) -> np.ndarray:
    """Return the columns side by side, one to a row of the result, scaled by √|weight|."""
    columns = np.concatenate([np.atleast_2d(block[rows].T) for block in blocks], dtype=np.float64)
    if weights.ndim:
        roots = np.sqrt(np.abs(weights[rows]))
        columns *= roots
        columns[:, roots == 0] = 0
    return columns


def _triangle(chunks: Iterable[np.ndarray], width: int) -> np.ndarray:
    r: Any = np.zeros((width, width))
    for columns in chunks:
        r = np.linalg.qr(np.concatenate([r.T, columns], axis=1).T, mode="r") if width else r
    return r


def _row_chunks(length: int, width: int) -> list[slice]:
    step = max(CHUNK_ELEMENTS // width, 4 * width)
    return [slice(start, start + step) for start in range(0, length, step)]


def triangle(weights: np.ndarray, *blocks: np.ndarray) -> np.ndarray:
    """Return R such that |R c|² is the weighted sum of squares of (the blocks' columns) c."""
    width = sum(block[0].size for block in blocks)
    chunks = _row_chunks(len(blocks[0]), width)
    return _triangle((_weighted_rows(weights, blocks, rows) for rows in chunks), width)


def triangles_by_cell(
    local: int, cells: np.ndarray, weights: np.ndarray, *blocks: np.ndarray
) -> np.ndarray:
    """Like `triangle`, when the first `local` columns have other coefficients in each cell.

    Returns `local` runs of one row per cell, then the triangle of what those columns leave
    unexplained in the others. Modified Gram-Schmidt gives an R as stable as Householder's.
    """
    order, sizes = groups.stable_order(cells), np.bincount(cells)
    bounds, width = np.r_[0, np.cumsum(sizes)], sum(block[0].size for block in blocks)
    r = np.zeros((local, len(sizes), width))

    def unexplained(first: int, last: int) -> np.ndarray:
        columns = _weighted_rows(weights, blocks, order[bounds[first] : bounds[last]])
        starts, repeats = bounds[first:last] - bounds[first], sizes[first:last]
        for j in range(local):
            norms = r[j, first:last, j] = np.sqrt(np.add.reduceat(columns[j] ** 2, starts))
            unit = columns[j] / np.repeat(np.where(norms > 0, norms, 1), repeats)
            projections = np.add.reduceat(unit * columns[j + 1 :], starts, axis=1)
            r[j, first:last, j + 1 :] = projections.T
            columns[j + 1 :] -= unit * np.repeat(projections, repeats, axis=1)
        return columns[local:]

    # Whole cells at a time, few enough to stay in the cache.
    firsts = np.searchsorted(bounds, [rows.start for rows in _row_chunks(len(cells), width)])
    edges = np.unique([*firsts, len(sizes)])
    rest = np.zeros((width - local, width))
    rest[:, local:] = _triangle(map(unexplained, edges[:-1], edges[1:]), width - local)
    return np.concatenate([r.reshape(-1, width), rest])
