"""The R factors that stand in for many rows in a sum of squares. No normal equations are formed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

CHUNK_ELEMENTS = 2**16
MAX_COLUMNS = 1000


def pays(height: int, width: int, rows: int) -> bool:
    return 3 * height <= 2 * rows and width <= MAX_COLUMNS


def _weighted_rows(weights: np.ndarray, blocks: Sequence[np.ndarray], rows: slice) -> np.ndarray:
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
        r = np.linalg.qr(np.concatenate([r.T, columns], axis=1).T, mode="r")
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
    columns = _weighted_rows(weights, blocks, slice(None))
    count, width = cells.max() + 1, len(columns)
    r = np.zeros((local, count, width))
    for j in range(local):
        norms = r[j, :, j] = np.sqrt(np.bincount(cells, columns[j] ** 2, count))
        unit = columns[j] / np.where(norms > 0, norms, 1)[cells]
        for k in range(j + 1, width):
            projections = r[j, :, k] = np.bincount(cells, unit * columns[k], count)
            columns[k] -= unit * projections[cells]
    rest = np.zeros((width - local, width))
    if width > local:
        chunks = (columns[local:, rows] for rows in _row_chunks(len(cells), width))
        rest[:, local:] = _triangle(chunks, width - local)
    return np.concatenate([r.reshape(-1, width), rest])
