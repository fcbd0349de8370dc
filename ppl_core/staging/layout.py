"""Laying data out as a kernel reads it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl_core.graph.node import FLOAT, Node
from ppl_core.kernel import aligned_copy, aligned_zeros


class Layout(NamedTuple):
    tiled_axis: int | None = None
    """If given, `block` positions along it lie side by side, with the other axes between tiles."""
    block: int = 1


class ArrayRecipe(NamedTuple):
    """One of a kernel's arrays: a tensor, or a table of scalars."""

    nodes: list[Node]
    layout: Layout
    dtype: str

    def arrange(self, values: Sequence[np.ndarray]) -> np.ndarray:
        if len(values) != 1:
            return aligned_copy(np.array([x.item() for x in values], self.dtype), self.dtype)
        if self.layout.tiled_axis is None:
            if self.dtype == FLOAT or not values[0].size:
                return aligned_copy(values[0], self.dtype)
            # Kernels follow a list of indices to the end of its tile.
            return _tile(values[0].reshape(-1), self.layout.block, self.dtype)
        return _tile(
            np.moveaxis(values[0], self.layout.tiled_axis, 0), self.layout.block, self.dtype
        )


def _tile(rows: np.ndarray, block: int, dtype: str) -> np.ndarray:
    count, inner = len(rows), rows.shape[1:]
    whole, left = divmod(count, block)
    tile_count = whole + bool(left)
    flat = aligned_zeros(tile_count * block * rows[0].size, dtype)
    tiles = np.moveaxis(flat.reshape(tile_count, *inner, block), -1, 1)
    tiles[:whole] = rows[: whole * block].reshape(whole, block, *inner)
    tiles[whole:, :left] = rows[whole * block :]
    return flat
