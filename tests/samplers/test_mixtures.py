import itertools

import numpy as np
import pytest

from samplers.smc.mixtures import find_modes, fit_normal

RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=(4000, 10))


def sizes(points):
    return sorted(map(len, find_modes(points)))


@pytest.mark.parametrize(
    "points",
    [
        NOISE,
        RNG.standard_cauchy((4000, 10)),
        NOISE * np.exp(2 * NOISE[:, :1]),
        NOISE[:, :2] + [0, 3] * NOISE[:, :1] ** 2,
        np.repeat(NOISE[:400], 30, axis=0),
    ],
    ids=["normal", "heavy", "funnel", "banana", "copies"],
)
def test_one_mode_is_not_divided(points):
    assert len(find_modes(points)) == 1


@pytest.mark.parametrize("minor", [200, 2000])
def test_modes_that_no_axis_shows(minor):
    points = NOISE * np.r_[0.01, np.ones(9)]
    points[:minor, 0] += 0.12
    rotation = np.linalg.qr(RNG.normal(size=(10, 10)))[0]
    assert sizes(points @ rotation) == [minor, 4000 - minor]


def test_every_order_of_three_labels():
    centres = np.array(list(itertools.permutations([-9, 0, 9])))
    assert sizes(np.tile(centres, (600, 1)) + NOISE[:3600, :3]) == [600] * 6


def test_a_fit_whitens_a_narrow_ridge():
    points = NOISE[:, :2] @ [[1e3, 1e3], [0, 1e-2]]
    normal = fit_normal(points)
    np.testing.assert_allclose(np.cov(normal.standardised(points).T), np.eye(2), atol=0.01)
    assert normal.log_volume == pytest.approx(np.log(10), abs=0.05)
