"""A longer series goes on from its last fitted state."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ppl
import ppl.math as pt
from tests.support.fits import MANY, assert_moments, fit_with, predict, relabel

pytestmark = [
    pytest.mark.results,
    pytest.mark.filterwarnings("ignore::ppl.errors.ImputationWarning"),
]
PAST = np.array([1.0, -2.0, 4.0, 10.0])
START = {"init_dist": ppl.Normal.dist(0, 100)}


def scanned(rho, size):
    def step(before, rho):
        return ppl.Normal.dist(rho * before, 2)

    return ppl.scan(step, outputs_info=[0.0], non_sequences=[rho], n_steps=size[0])[0]


def walk(rho, size):
    return ppl.Normal.dist(rho, 2, size=size).cumsum()


def garch_deviations():
    variance = 1.0
    for value in PAST:
        variance = 0.5 + 0.01 * value**2 + 0.5 * variance
    return np.sqrt([variance, 0.5 + 0.51 * variance])


DRIFTING, DECAYING = ([10.5, 11], 2 * np.sqrt([1, 2])), ([5, 2.5], 2 * np.sqrt([1, 1.25]))
FAMILIES = {
    "walk": (lambda r, **k: ppl.GaussianRandomWalk("s", r, 2, **START, **k), *DRIFTING),
    "any walk": (
        lambda r, **k: ppl.RandomWalk("s", ppl.Flat.dist(), ppl.Normal.dist(r, 2), **k),
        *DRIFTING,
    ),
    "AR": (
        lambda r, **k: ppl.AR("s", [1, r, 0.25], 2, constant=True, **START, **k),
        [7, 7],
        DECAYING[1],
    ),
    "GARCH": (lambda r, **k: ppl.GARCH11("s", 0.5, 0.01, r, 1.0, **k), 0, garch_deviations()),
    "SDE": (
        lambda r, **k: ppl.EulerMaruyama("s", 1.0, lambda x, r: (-r * x, 2.0), [r], **START, **k),
        *DECAYING,
    ),
    "scan": (lambda r, **k: ppl.CustomDist("s", r, dist=scanned, **k), *DECAYING),
    "cumsum": (lambda r, **k: ppl.CustomDist("s", r, dist=walk, **k), *DRIFTING),
}


@pytest.mark.parametrize("observed", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_longer_series(family, observed):
    define, mean, deviation = FAMILIES[family]
    with ppl.Model(coords={"week": range(4)}) as model:
        seen = ppl.Data("seen", PAST, dims="week") if observed else None
        define(ppl.Normal("rho"), dims="week", observed=seen)
    fit = fit_with(model, MANY, rho=0.5, **({} if observed else {"s": PAST}))
    for padded in (np.zeros(6), np.r_[PAST, np.nan, np.nan]):
        ppl.set_data({"seen": padded} if observed else {}, model, coords={"week": range(6)})
        path = predict(fit, model, "s")
        assert_moments(path[:, :4], PAST, 0)
        assert_moments(path[:, 4:], mean, deviation)


@pytest.mark.parametrize("form", ["walk", "innovations"])
def test_only_later_times_or_some_times(form):
    weeks = np.datetime64("2020-01-06") + 7 * np.arange(9)
    with ppl.Model(coords={"week": weeks[:4]}) as model:
        if form == "walk":
            ppl.GaussianRandomWalk("s", 0.5, 2, **START, dims="week")
        else:
            ppl.Deterministic("s", ppl.Normal("steps", 0.5, 2, dims="week").cumsum(), dims="week")
    own = {"s": PAST} if form == "walk" else {"steps": np.diff(PAST, prepend=0)}
    fit = fit_with(model, MANY, **own)
    assert_moments(predict(fit, relabel(model, week=weeks[:6]), "s")[:, 4:], *DRIFTING)
    assert_moments(predict(fit, relabel(model, week=weeks[4:6]), "s"), *DRIFTING)
    assert_moments(predict(fit, relabel(model, week=weeks[[4, 1]]), "s"), [10.5, -2], [2, 0])
    relabel(model, week=weeks[7:8])
    if form == "walk":
        assert_moments(predict(fit, model, "s"), 12, 4)
    else:
        with pytest.raises(ValueError, match="keep all the labels"):
            predict(fit, model, "s")
    with pytest.raises(ValueError, match="keep all the labels"):
        predict(fit, relabel(model, week=np.r_[weeks[:1] - 7, weeks[:4]]), "s")


def test_a_batch_of_vector_walks_with_a_new_group():
    coords = {"site": ["north"], "week": range(4), "term": ["u", "v"]}
    with ppl.Model(coords=coords) as model:
        start = ppl.MvNormal.dist(50, np.eye(2))
        ppl.MvGaussianRandomWalk("s", [0, 1], cov=np.diag([1, 4]), init_dist=start, dims=[*coords])
    fit = fit_with(model, MANY, s=np.c_[PAST, -PAST][None])
    path = predict(fit, relabel(model, site=["west", "north"], week=range(5)), "s")
    assert_moments(path[:, :, 4], [[50, 54], [10, -9]], [np.sqrt([5, 17]), [1, 2]])


def test_a_recurrence_on_innovations_needs_its_past():
    with ppl.Model(coords={"week": range(4)}) as model:
        shocks = ppl.Normal("shocks", 0, 2, dims="week")
        ppl.Deterministic("s", ppl.scan(lambda e, x: 0.5 * x + e, shocks, [0.0])[0], dims="week")
    fit = fit_with(model, MANY, shocks=[0, 0, 0, 10.0])
    assert_moments(predict(fit, relabel(model, week=range(6)), "s")[:, 4:], *DECAYING)
    with pytest.raises(ValueError, match="'week'.*keep all the labels"):
        predict(fit, relabel(model, week=[4, 5]), "s")
    lean = fit_with(relabel(model, week=range(4)), s=PAST)
    with pytest.raises(ValueError, match=r"'s'.*\['shocks'\], which the draws lack"):
        predict(lean, relabel(model, week=range(6)), "s")


def test_a_series_as_long_as_its_data_and_a_check_of_another_series():
    with ppl.Model() as model:
        t = ppl.Data("t", np.arange(4.0))
        level = ppl.GaussianRandomWalk("level", 0.5, 2, **START, shape=t.shape)
        ppl.Normal("y", level + ppl.Normal("b") * t, 1e-9, observed=PAST)
        ppl.AR("s", [0.5], 2, init_dist=ppl.Normal.dist(), observed=ppl.Data("seen", PAST))
    fit = fit_with(model, MANY, level=PAST, b=0.0)
    ppl.set_data({"t": np.arange(6.0), "seen": np.arange(6.0)}, model)
    assert_moments(predict(fit, model)[:, 4:], *DRIFTING)
    assert_moments(predict(fit, model, "s")[:, 0], 0, 1)
    model.set_data("t", pt.arange(4.0, 6.0))
    assert_moments(predict(fit, model), *DRIFTING)
    assert_allclose(predict(fit, model, "b"), 0)
