"""Axes that have names are matched by name, and their elements by label."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import ppl

COORDS = {"site": ["north", "south"], "year": [2021, 2020], "kind": ["oak", "elm"]}
DIMS = tuple(COORDS)
CUBE = xr.DataArray(np.arange(1.0, 9).reshape(2, 2, 2), COORDS)
TURNED = CUBE.transpose("year", "kind", "site").isel(year=[1, 0], site=[1, 0])


def mean_of(x):
    return ppl.draw(x, 2, random_seed=1).mean(0)


def test_a_whole_array_wherever_it_enters():
    with ppl.Model(coords=COORDS) as model:
        data = ppl.Data("data", TURNED, dims=DIMS)
        mean = ppl.Normal("mean", TURNED, 1e-9, dims=DIMS)
        ppl.Normal("started", dims=DIMS, initval=TURNED)
        ppl.Normal("y", observed=TURNED, dims=DIMS)
        model.register_rv(ppl.Normal.dist(shape=(2, 2, 2)), "z", observed=TURNED, dims=DIMS)
        named = ppl.Deterministic("named", TURNED, dims=DIMS)
    seen = ppl.sample_prior_predictive(1, ppl.observe(model, {"mean": TURNED})).observed_data
    start, fixed = model.initial_point()["started"], ppl.do(model, {"mean": TURNED})["mean"]
    for values in (data.eval(), mean_of(mean), start, fixed.eval(), named.eval(), *seen.values()):
        assert_allclose(values, CUBE)
    model.set_data("data", 2 * TURNED)
    assert_allclose(data.eval(), 2 * CUBE)


@pytest.mark.parametrize("own", [["site"], ["year"], ["kind", "site"], ["year", "site"]])
def test_an_array_of_lower_rank_broadcasts_by_name(own):
    part = TURNED.sum([dim for dim in DIMS if dim not in own]).transpose(*own)
    expected = part.sel({dim: COORDS[dim] for dim in own}) + 0 * CUBE
    with ppl.Model(coords=COORDS) as model:
        plain = ppl.Normal("plain", part, 1e-9, dims=DIMS, initval=part)
        vectors = ppl.MvNormal("vectors", part, 1e-18 * np.eye(2), dims=DIMS)
    fixed = ppl.do(model, {"plain": part})["plain"].eval()
    for values in (mean_of(plain), mean_of(vectors), model.initial_point()["plain"], fixed):
        assert_allclose(values, expected.transpose(*DIMS))


def test_parameters_with_axes_of_their_own():
    by_site = xr.DataArray([3, 5], {"site": COORDS["site"]})
    sure = xr.DataArray([[0, 1.0], [1, 0], [0, 0]], dims=("choice", "site"))
    with ppl.Model(coords=COORDS):
        counts = ppl.Multinomial("counts", by_site, [0.5, 0.5], dims=DIMS)
        choices = ppl.Categorical("choices", sure, dims=("site", "year"))
        start = ppl.Normal.dist(0, 1e-9)
        walk = ppl.GaussianRandomWalk("walk", by_site, 1e-9, init_dist=start, dims=DIMS[:2])
    assert ppl.draw(counts).sum(-1).tolist() == [[3, 3], [5, 5]]
    assert ppl.draw(choices).tolist() == [[1, 1], [0, 0]]
    assert_allclose(ppl.draw(walk), [[0, 3], [0, 5]], atol=1e-6)


def test_both_axes_of_a_covariance_are_sorted():
    table = pd.DataFrame([[4, 0.5], [0.5, 1]], COORDS["site"][::-1], COORDS["site"][::-1])
    for cov in (table, xr.DataArray(table, dims=("site", "other site"))):
        with ppl.Model(coords=COORDS) as model:
            ppl.MvNormal("y", 0, cov, observed=[1, 2], dims="site")
        expected = stats.multivariate_normal.logpdf([1, 2], cov=[[1, 0.5], [0.5, 4]])
        assert model.point_logps({}, round_vals=12)["y"] == pytest.approx(expected)


def test_without_dims_the_first_array_names_the_axes():
    with ppl.Model() as model:
        ppl.Normal("y", TURNED, CUBE.sum(["year", "kind"]), observed=CUBE)
        data = ppl.Data("data", CUBE)
    expected = stats.norm.logpdf(0, 0, [10, 26]).sum() * 4
    assert model.point_logps({}, round_vals=12)["y"] == pytest.approx(expected)
    model.set_data("data", TURNED)
    assert_allclose(data.eval(), CUBE)


def test_new_labels_come_with_an_array_and_other_data_follows():
    with ppl.Model(coords={"site": ["north", "south", "east"]}) as model:
        height = ppl.Data("height", [1.0, 2.0, 3.0], dims="site")
        area = ppl.Data("area", [10.0, 20.0, 30.0], dims="site")
    model.set_data("area", xr.DataArray([5.0, 6.0], {"site": ["east", "north"]}))
    assert list(model.coords["site"]) == ["east", "north"]
    assert (height.eval().tolist(), area.eval().tolist()) == ([3, 1], [5, 6])
    with pytest.raises(ValueError, match="'prior'.*'north'.*lack 'east'"), model:
        ppl.Normal("prior", xr.DataArray([1, 2], {"site": ["north", "west"]}), dims="site")


@pytest.mark.parametrize("library", [pd, pl])
def test_columns_are_matched_by_name(library):
    table = library.DataFrame({"age": [1.0], "dose": [2.0], "other": [3.0]})
    with ppl.Model(coords={"term": ["dose", "age"]}):
        plain = ppl.Data("plain", table[["age", "dose"]])
        labelled = ppl.Data("labelled", table[["age", "dose"]], dims=("row", "term"))
        assert labelled.eval().tolist() == [[2, 1]]
        ppl.set_data({"plain": table[["dose", "age"]], "labelled": table})
    assert (plain.eval().tolist(), labelled.eval().tolist()) == ([[1, 2]], [[2, 1]])


@pytest.mark.parametrize(
    "use",
    [
        lambda x: ppl.Normal("v", observed=x, dims="site"),
        lambda x: ppl.Normal("v", sigma=x, observed=[0, 0], dims="site"),
        lambda x: ppl.Data("v", x.to_frame(), dims=("site", "column")),
        lambda x: ppl.Data("v", [0.0, 0.0], dims="site").set_value(x),
    ],
)
def test_an_index_in_another_order_is_sorted_for_a_prior_and_refused_for_a_sample(use):
    series = pd.Series([1.0, 2.0], COORDS["site"])
    with ppl.Model(coords=COORDS):
        use(series)
        assert_allclose(mean_of(ppl.Normal("prior", series[::-1], 1e-9, dims="site")), [1, 2])
    with ppl.Model(coords=COORDS), pytest.raises(ValueError, match="'v'.*'south' in place of"):
        use(series[::-1])
