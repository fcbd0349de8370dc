"""Coordinates for a smooth, in which its prior is standard and its data tell of each separately.

The penalty is the integral of the squared second derivative. Diagonalising it together with the
rows' Gram matrix gives the basis of Demmler and Reinsch, in which warm-up can centre each
coefficient as far as its own data allow.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.splines.data_ops import DataOp
from ppl.splines.pieces import shares_of
from ppl_core.blas_threads import single_threaded_blas
from ppl_core.graph.node import FLOAT, Node, Shape

_RIDGE = 1e-3


def _gram(table: np.ndarray, piece: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Return the mean over the rows of each product of two functions, without making a basis."""
    powers, pieces, count = table.shape
    moments, term = np.empty((2 * powers - 1, pieces)), np.full(offset.size, 1 / offset.size)
    for row in moments:
        row[:] = np.bincount(piece.reshape(-1), term, pieces)
        term *= offset.reshape(-1)
    hankel = moments[np.add.outer(range(powers), range(powers))]
    weighted = np.einsum("abp,bpk->apk", hankel, table)
    return table.reshape(-1, count).T @ weighted.reshape(-1, count)


def _curvature(table: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return rows whose squares sum to the penalty: each cubic's mean bend, and its change."""
    widths, (square, cube) = np.diff(knots)[:, None], table[2:, 1:-1]
    rows = [2 * square + 3 * cube * widths, np.sqrt(3) * cube * widths]
    return np.concatenate([np.sqrt(widths) * row for row in rows])


def _line(table: np.ndarray, knots: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """Return the weights that give the standardised x."""
    line = np.linalg.solve(table[0, 1:], knots)
    line -= gram.sum(0) @ line  # The functions sum to 1.
    if not (variance := line @ gram @ line) > 1e-14:
        raise ValueError("a smooth needs an `x` that varies")
    return line / np.sqrt(variance)


def _wiggles(curvature: np.ndarray, gram: np.ndarray, unpenalised: np.ndarray) -> np.ndarray:
    count = len(gram)
    others = np.linalg.qr(gram @ unpenalised, "complete")[0][:, unpenalised.shape[1] :]
    root: Any = np.linalg.qr(curvature @ others, "r")
    white = np.linalg.solve(root.T, others.T).T
    # Stored draws must mean the same curves wherever this is computed again. So an uneven ridge
    # parts the equal eigenvalues of symmetric or sparse rows, and an irregular vector picks signs.
    ridge = np.diag(np.linspace(1, 2, count) * (_RIDGE / count))
    _, sizes, turn = np.linalg.svd(np.linalg.cholesky(gram + ridge).T @ white, full_matrices=False)
    wiggles = white @ turn.T / np.linalg.norm(sizes)
    return wiggles * np.copysign(1, np.sin(np.arange(1, count + 1) ** 2) @ wiggles)


def _modes(
    is_cyclic: bool, table: np.ndarray, knots: np.ndarray, piece: np.ndarray, offset: np.ndarray
) -> np.ndarray:
    with single_threaded_blas():
        knots, gram = shares_of(knots), _gram(table, piece, offset)
        line = [] if is_cyclic else [_line(table, knots, gram)]
        unpenalised = np.column_stack([np.ones(len(gram)), *line])
        return np.column_stack([*line, _wiggles(_curvature(table, knots), gram, unpenalised)])


def _infer(_: bool, table: Node, *others: Node) -> tuple[Shape, str]:
    count = table.static_shape[-1]
    return (count, count - 1), FLOAT


MODES = DataOp("spline_modes", _infer, _modes)
"""Of a cubic table, its knots and the rows: weights for curves that have a mean of 0 over the rows.

The first is the standardised x, unless the attribute says that the spline is cyclic. The others
have no trend. They have equal penalties, and their mean squares sum to about 1.
"""
