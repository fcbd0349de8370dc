"""The graph of neighbouring areas, held as a sparse matrix whatever its size."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ppl_core.tensor.convert import is_sparse, to_array

MOST_AREAS_FOR_EIGENVALUES = 2000
_NODES = 64


def _ladder(count: int, reach: float) -> np.ndarray:
    """Return points in (-1, 1) that come within `2 * exp(-reach)` of its ends."""
    return np.tanh(1.5 * np.sinh(np.linspace(-1, 1, count) * np.arcsinh(reach / 3)))


def factorise(matrix: Any) -> Any:
    """Return the sparse LU factors of a positive definite matrix."""
    from scipy.sparse.linalg import splu

    options = {"SymmetricMode": True}
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)


class Neighbours:
    """Areas, and the weighted pairs `first[k]`, `second[k]` of those that are neighbours."""

    def __init__(self, W: Any) -> None:
        from scipy import sparse

        given = W if is_sparse(W) else to_array(W, "W")
        if given.ndim != 2 or given.shape[0] != given.shape[1] or not given.shape[0]:
            raise ValueError(f"`W` must be a square matrix, but it has shape {given.shape}")
        self.matrix = sparse.csr_array(given, dtype=float, copy=True)
        self.matrix.sum_duplicates()
        self.matrix.eliminate_zeros()
        if not (np.isfinite(self.matrix.data) & (self.matrix.data > 0)).all():
            raise ValueError("`W` must hold finite weights from 0 up")
        if abs(self.matrix - self.matrix.T).max() > 1e-8 * self.matrix.max():
            raise ValueError("`W` must be symmetric")
        self.count: int = given.shape[0]
        self.degrees: np.ndarray = self.matrix.sum(axis=1)
        pairs = sparse.triu(self.matrix, 1, format="csr").tocoo()
        self.first, self.second, self.weights = pairs.row, pairs.col, pairs.data

    @cached_property
    def islands(self) -> int:
        """The number of groups of areas between which there is no path."""
        from scipy.sparse.csgraph import connected_components

        return connected_components(self.matrix, directed=False, return_labels=False)

    def precision(self, alpha: float) -> Any:
        from scipy import sparse

        return sparse.diags(self.degrees) - alpha * self.matrix

    @cached_property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """Nodes and weights such that log det(I - alpha W / D) = weights @ log1p(-alpha * nodes).

        For a small graph the nodes are the eigenvalues. For a large one they are fixed, and the
        weights match exact sparse determinants; the function is so smooth that few are needed.
        """
        if self.count <= MOST_AREAS_FOR_EIGENVALUES:
            scale = self.degrees**-0.5
            values = np.linalg.eigvalsh(scale[:, None] * self.matrix.toarray() * scale)
            return values.clip(-1, 1), np.ones(self.count)
        alphas, nodes = _ladder(_NODES, 22), np.r_[-1, _ladder(_NODES - 2, 20), 1]
        pivots = (factorise(self.precision(alpha)).U.diagonal() for alpha in alphas)
        exact = [np.log(diagonal).sum() - np.log(self.degrees).sum() for diagonal in pivots]
        return nodes, np.linalg.lstsq(np.log1p(-np.outer(alphas, nodes)), exact, rcond=1e-14)[0]

    def shocks(self, rng: np.random.Generator, alpha: float, count: int) -> np.ndarray:
        """Draw `count` columns whose covariance is `precision(alpha)`: noise on areas and pairs."""
        from scipy import sparse

        pairs, root = np.arange(len(self.weights)), np.sqrt(abs(alpha) * self.weights)
        entries = np.r_[root, -np.sign(alpha) * root]
        places = np.r_[self.first, self.second], np.r_[pairs, pairs]
        incidence = sparse.csr_array((entries, places), shape=(self.count, len(pairs)))
        loops = self.matrix.diagonal()
        own = (1 - abs(alpha)) * (self.degrees - loops) + (1 - alpha) * loops
        on_areas = np.sqrt(own)[:, None] * rng.standard_normal((self.count, count))
        return on_areas + incidence @ rng.standard_normal((len(pairs), count))
