"""Known groups keep their draws, and new ones are drawn given their parents."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ppl
import ppl.math as pt
from tests.support.fits import MANY, assert_moments, fit_with, predict, relabel

pytestmark = pytest.mark.results
SITES = ["north", "south", "east"]
EFFECTS = np.array([-5.0, 5.0, 20.0])


@pytest.mark.parametrize("form", ["centred", "non-centred", "shape of a parameter", "stored"])
def test_known_and_new_groups_in_any_order(form):
    with ppl.Model(coords={"site": SITES}) as model:
        mu, sigma = ppl.Normal("mu"), ppl.HalfNormal("sigma")
        if form == "centred":
            ppl.Normal("a", mu, sigma, dims="site")
        elif form == "shape of a parameter":
            ppl.Normal("a", mu + pt.zeros(model.dim_lengths["site"]), sigma)
        else:
            ppl.Deterministic("a", mu + sigma * ppl.Normal("z", dims="site"), dims="site")
        ppl.Normal("row", observed=ppl.Data("seen", EFFECTS, dims="site"))
    own = {"z": (EFFECTS - 1) / 2} if form == "non-centred" else {"a": EFFECTS}
    fit = fit_with(model, MANY, mu=1.0, sigma=2.0, **own)
    assert_moments(predict(fit, relabel(model, site=["east", "north"]), "a"), [20, -5], 0)
    relabel(model, site=["west", "east", "north", "south"])
    assert_moments(predict(fit, model, "a"), [1, 20, -5, 5], [2, 0, 0, 0])
    assert_moments(predict(fit, relabel(model, site=["p", "q", "r"]), "a"), 1, [2, 2, 2])


def test_several_dims_and_dates():
    days = np.array(["2020-01-01", "2020-01-02", "2020-01-03"], "M8[D]")
    with ppl.Model(coords={"day": days[:2], "site": SITES}) as model:
        ppl.Normal("a", 100, 1, dims=("day", "site"))
    fit = fit_with(model, MANY, a=[EFFECTS, -EFFECTS])
    relabel(model, day=days[::-1].astype("M8[ns]"), site=["east", "west"])
    mean = np.array([[100, 100], [-20, 100], [20, 100]])
    assert_moments(predict(fit, model, "a"), mean, mean == 100)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([2020, 2021, 2022], ["2022", "2020"], [20, -5]),
        (np.arange(3).astype("M8[D]"), ["1970-01-02", "1971-01-01"], [5, 100]),
        (["p", "q", "p"], ["q", "p", "p", "p"], [5, -5, 20, 100]),
        (["p", "q", "r"], ["q", "q"], [5, 5]),
    ],
)
def test_labels_of_another_type_or_repeated(old, new, expected):
    with ppl.Model(coords={"site": old}) as model:
        ppl.Normal("a", 100, 1e-9, dims="site")
    fit = fit_with(model, a=EFFECTS)
    assert_allclose(predict(fit, relabel(model, site=new), "a")[0], expected)


def test_new_rows_of_a_multivariate_effect():
    cov = np.array([[1, 0.9], [0.9, 1]])
    with ppl.Model(coords={"site": SITES[:2], "term": ["level", "slope"]}) as model:
        ppl.MvNormal("a", ppl.Normal("mu", dims="term"), cov, dims=("site", "term"))
    fit = fit_with(model, MANY, mu=[1.0, 2.0], a=[[3.0, 4.0], [5.0, 6.0]])
    a = predict(fit, relabel(model, site=["south", "west"]), "a")
    assert_moments(a, [[5, 6], [1, 2]], [[0, 0], [1, 1]])
    assert_allclose(np.cov(a[:, 1].T), cov, atol=0.1)


@pytest.mark.parametrize("nu", [None, 9.0])
def test_a_new_element_of_a_correlated_vector_is_conditioned(nu):
    places = np.array([0.0, 1.0, 3.0, 1.5])
    cov = np.exp(-abs(places[:, None] - places))
    with ppl.Model(coords={"site": SITES}) as model:
        x = ppl.Data("x", places[:3], dims="site")
        matrix = pt.exp(-abs(x[:, None] - x))
        if nu is None:
            ppl.MvNormal("a", 1.0, matrix, dims="site")
        else:
            ppl.MvStudentT("a", nu, mu=1.0, scale=matrix, dims="site")
    fit = fit_with(model, MANY, a=EFFECTS)
    ppl.set_data({"x": places}, model, coords={"site": [*SITES, "west"]})
    weights = np.linalg.solve(cov[:3, :3], cov[3, :3])
    variance = 1 - weights @ cov[3, :3]
    if nu is not None:
        variance *= (nu + (EFFECTS - 1) @ np.linalg.solve(cov[:3, :3], EFFECTS - 1)) / (nu + 1)
    mean = [*EFFECTS, 1 + weights @ (EFFECTS - 1)]
    assert_moments(predict(fit, model, "a"), mean, [0, 0, 0, np.sqrt(variance)])
    ppl.set_data({"x": places[1:]}, model, coords={"site": SITES})
    with pytest.raises(ValueError, match="'a'.*'x'.*conditional"):
        predict(fit, model, "a")


@pytest.mark.parametrize(
    "define",
    [
        lambda m: ppl.ZeroSumNormal("a", dims="site"),
        lambda m: ppl.Dirichlet("a", pt.ones(m.dim_lengths["site"]), dims="site"),
        lambda m: ppl.Dirichlet("a", np.ones(3), dims="site"),
        lambda m: ppl.CAR("a", 0, 1 - np.eye(3), 0.5, 1, dims="site"),
        lambda m: ppl.Normal("a", dims="site", transform=ppl.distributions.transforms.ordered),
    ],
)
def test_tied_elements_are_picked_but_not_extended(define):
    with ppl.Model(coords={"site": SITES}) as model:
        define(model)
    fit = fit_with(model, a=EFFECTS)
    assert predict(fit, relabel(model, site=SITES[:0:-1]), "a").tolist() == [[20, 5]]
    with pytest.raises(ValueError, match="'site' has new elements.*concatenate") as refusal:
        predict(fit, relabel(model, site=[*SITES, "west"]), "a")
    assert "sample_vars" not in str(refusal.value)


def test_a_sum_to_zero_by_centring_keeps_known_groups():
    with ppl.Model(coords={"site": SITES}) as model:
        raw = ppl.Normal("raw", dims="site")
        ppl.Deterministic("a", raw - raw.mean(), dims="site")
        ppl.Deterministic("steps", raw.cumsum(), dims="site")
    fit = fit_with(model, raw=EFFECTS)
    relabel(model, site=["east", "south"])
    assert_allclose(predict(fit, model, "a")[0], [20 - 20 / 3, 5 - 20 / 3])
    assert_allclose(predict(fit, model, "steps")[0], [20, 0])
    assert_allclose(ppl.compute_deterministics(fit, model=model)["steps"][0, 0], [20, 0])


def test_group_level_data_follows_labels_and_reaches_its_groups():
    with ppl.Model(coords={"site": SITES}) as model:
        u = ppl.Data("u", [1.0, 2.0, 6.0], dims="site")
        a = ppl.Normal("a", ppl.Normal("g") * (u - u.mean()), 1, dims="site")
        ppl.Normal("b", a, 1, dims="site")
    fit = fit_with(model, MANY, g=10.0, a=EFFECTS, b=-EFFECTS)
    ppl.set_data({"u": [6.0, 4.0, 1.0]}, model, coords={"site": ["east", "west", "north"]})
    assert_moments(predict(fit, model, "b"), [-20, 10, 5], [0, np.sqrt(2), 0])
    ppl.set_data({"u": [6.0, 4.0, 2.0]}, model)
    assert_moments(predict(fit, model, "b"), [-20, 10, -10], [0, np.sqrt(2), np.sqrt(2)])
    assert_moments(predict(fit, model, "b", freeze_vars=["a"]), [-20, 10, 5], [0, np.sqrt(2), 0])


@pytest.mark.parametrize("labelled", [False, True])
def test_the_effect_of_a_row_does_not_pass_to_another_row(labelled):
    with ppl.Model(coords={"row": range(3)} if labelled else None) as model:
        x = ppl.Data("x", [1.0, 2.0, 3.0], dims="row" if labelled else None)
        own = ppl.Normal("own", shape=x.shape)
        ppl.Normal("y", ppl.Normal("b") * x + own, 1e-9, observed=np.zeros(3))
    fit = fit_with(model, MANY, b=1.0, own=EFFECTS)
    for rows, mean, deviation in [([7.0, 8.0], [7, 8], [1, 1]), ([1.0, 2.0], [-4, 7], 0)]:
        ppl.set_data({"x": rows}, model, coords={"row": range(2)} if labelled else None)
        assert_moments(predict(fit, model), mean, deviation)
    ppl.set_data({"x": [4.0, 5, 6]}, model, coords={"row": range(3)} if labelled else None)
    same_rows = (EFFECTS + [4, 5, 6], 0)
    assert_moments(predict(fit, model), *(same_rows if labelled else ([4, 5, 6], [1, 1, 1])))
    assert_moments(predict(fit, ppl.do(model, {"x": [4.0, 5, 6]})), *same_rows)


def test_numbered_groups_with_a_row_each_are_still_groups():
    with ppl.Model(coords={"site": range(3)}) as model:
        a = ppl.Normal("a", dims="site")[ppl.Data("site_of", [0, 1, 2])]
        ppl.Normal("y", a, 1e-9, observed=EFFECTS)
    fit = fit_with(model, MANY, a=EFFECTS)
    ppl.set_data({"site_of": [3, 2, 1, 0]}, model, coords={"site": range(4)})
    assert_moments(predict(fit, model), [0, 20, 5, -5], [1, 0, 0, 0])


def test_pointwise_functions_pick_groups_and_refuse_new_ones():
    with ppl.Model(coords={"site": SITES}) as model:
        a = ppl.Normal("a", dims="site")[ppl.Data("site_of", [0, 1, 2])]
        ppl.Normal("y", a, observed=ppl.Data("seen", EFFECTS))
    fit = fit_with(model, a=EFFECTS)
    ppl.set_data({"site_of": [0], "seen": [21.0]}, model, coords={"site": ["east"]})
    scores = ppl.compute_log_likelihood(fit, model=model, extend_inferencedata=False)
    assert_allclose(scores["y"], -0.5 - 0.5 * np.log(2 * np.pi))
    with pytest.raises(ValueError, match="'a' lack new elements along the dimension 'site'"):
        ppl.compute_log_likelihood(fit, model=relabel(model, site=["west"]))


def test_draws_of_another_length_without_labels_are_refused():
    with ppl.Model() as model:
        ppl.Normal("a", shape=2)
    with pytest.raises(ValueError, match=r"'a' have shape \(3,\).*\(2,\).*`dims`"):
        predict([{"a": EFFECTS}], model, "a")


def test_draws_with_no_dims_are_matched_by_the_names_of_their_axes():
    table = np.arange(8.0).reshape(2, 2, 2)
    with ppl.Model(coords={"site": SITES[:2]}) as model:
        ppl.Normal("a", dims=(None, "site", None), shape=(2, 2, 2))
    posterior = ppl.results.container.group_of(fit_with(model, a=table), "posterior")
    turned = posterior.transpose("a_dim_2", "draw", "a_dim_0", ...).isel(
        a_dim_0=[1, 0], site=[1, 0]
    )
    assert np.array_equal(predict(turned, model, "a")[0], table)
