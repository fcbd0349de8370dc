"""The coefficients of the two methods, from Hairer, Nørsett and Wanner's books."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Tableau(NamedTuple):
    """Each matrix has a column for each stage's increment."""

    nodes: np.ndarray
    points: np.ndarray
    """Row s gives the point of stage s."""
    error: np.ndarray
    dense: np.ndarray
    """Row d gives the coefficient of θ to the power d + 1, at a share θ of the step."""
    error_order: int


def _lower(*rows: Sequence[float]) -> np.ndarray:
    return np.array([[*row, *[0] * (len(rows) + 1 - len(row))] for row in ([], *rows)], float)


def _dense(end: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Multiply out θ (end + (1 - θ) (a + θ (b + (1 - θ) c)))."""
    return np.array([end + a, b + c - a, -b - 2 * c, c])


def _dormand_prince() -> Tableau:
    points = _lower(
        [1 / 5],
        [3 / 40, 9 / 40],
        [44 / 45, -56 / 15, 32 / 9],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    )
    error = [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]
    above = [-12715105075, 0, 87487479700, -10690763975, 701980252875, -1453857185, 69997945]
    below = [11282082432, 1, 32700410799, 1880347072, 199316789632, 822651844, 29380423]
    end, first, last = points[-1], *np.eye(7)[[0, -1]]
    dense = _dense(end, first - end, 2 * end - first - last, np.divide(above, below))
    return Tableau(
        np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1]), points, np.array(error), dense, 5
    )


def _rodas() -> Tableau:
    fifth = [1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895]
    points = _lower(
        [1.544],
        [0.9466785280815826, 0.2557011698983284],
        [3.314825187068521, 2.896124015972201, 0.9986419139977817],
        fifth,
        [*fifth, 1],
    )
    a = [10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823]
    b = [-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386]
    bends = np.array([[*a, 1.025137723295662, 0], [*b, -6.594389125716872, 0], [0] * 6])
    last = np.eye(6)[-1]
    dense = _dense(points[-1] + last, *bends)
    return Tableau(np.array([0, 0.386, 0.21, 0.63, 1, 1]), points, last, dense, 4)


DORMAND_PRINCE = _dormand_prince()
"""Explicit, of orders 5 and 4. The point of its last stage is the result."""

RODAS = _rodas()
"""An L-stable Rosenbrock method of orders 4 and 3. The result is its last point plus its error."""
RODAS_GAMMA = 0.25
RODAS_COUPLING = _lower(
    [-5.6688],
    [-2.430093356833875, -0.2063599157091915],
    [-0.1073529058151375, -9.594562251023355, -20.47028614809616],
    [7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616],
    [
        8.083246795921522,
        -7.981132988064893,
        -31.52159432874371,
        16.31930543123136,
        -6.058818238834054,
    ],
)
RODAS_TIME_WEIGHTS = np.array([0.25, -0.1043, 0.1035, -0.0362, 0, 0])
