"""From a table with labels to predictions on another, with no integer code."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ppl
from tests.support.scripted import no_warnings

RNG = np.random.default_rng(1)
STATES = {"ash": "east", "elm": "west", "oak": "east", "fir": "west", "yew": "isle"}
SOILS = {"ash": 0.1, "elm": -0.4, "oak": 0.9, "fir": 0.3, "yew": -1.0}


def rows(counties, x, **others):
    state, soil = [STATES[c] for c in counties], [SOILS[c] for c in counties]
    return {"county": list(counties), "state": state, "soil": soil, "x": x, **others}


COUNTIES = RNG.choice(["oak", "ash", "elm"], 60).tolist()
OLD = rows(COUNTIES, RNG.normal(size=60), y=RNG.normal([len(set(c + "a")) for c in COUNTIES]))
NEW = rows(["yew", "elm", "fir", "oak", "yew"], [0.0, 1.0, 2.0, -1.0, 3.0])


def model_of(table):
    counties = ["oak", "ash", "elm"]
    coords = {"county": counties, "state": ["west", "east"], "row": range(len(table))}
    with ppl.Model(coords=coords) as model:
        county, x = ppl.Data("county", table["county"], dims="row"), ppl.Data("x", table["x"])
        state = ppl.Data("state", [STATES[c] for c in counties], dims="county")
        soil = ppl.Data("soil", [SOILS[c] for c in counties], dims="county")
        by_state = ppl.Normal("by_state", 3, 2, dims="state")
        level = ppl.Normal("level", by_state[state] + soil, 0.5, dims="county")
        ppl.Deterministic("gap", level["oak"] - level["elm"])
        mu = ppl.Deterministic("mu", level[county] + ppl.Normal("slope") * x, dims="row")
        ppl.Normal("y", mu, 1, observed=ppl.Data("seen", table["y"], dims="row"), dims="row")
    return model


@pytest.fixture(scope="module")
def fit():
    return ppl.sample(500, model=model_of(pd.DataFrame(OLD)), random_seed=1, quiet=True)


def predict(fit, model, names=("mu", "level", "gap")):
    options = {"predictions": True, "random_seed": 2, "progressbar": False}
    return ppl.sample_posterior_predictive(fit, model, var_names=names, **options)


def check(new, fit):
    drawn, fitted = new["predictions"], fit["posterior"]
    level = drawn["level"]
    assert level["county"].values.tolist() == ["oak", "ash", "elm", "yew", "fir"]
    np.testing.assert_array_equal(level[..., :3], fitted["level"])
    np.testing.assert_allclose(drawn["gap"], fitted["gap"])
    slopes = fitted["slope"].values[..., None] * NEW["x"]
    np.testing.assert_allclose(drawn["mu"], level.sel(county=NEW["county"]).values + slopes)
    fir = level.sel(county="fir").values - fitted["by_state"].sel(state="west").values
    yew = level.sel(county="yew").values  # in a new state
    assert (fir.mean(), fir.std()) == pytest.approx((0.3, 0.5), abs=0.05)
    assert (yew.mean(), yew.std()) == pytest.approx((2.0, np.hypot(2, 0.5)), abs=0.2)
    assert new["predictions_constant_data"]["county_labels"].values.tolist() == NEW["county"]


@pytest.mark.results
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_new_table_is_taken_as_it_is(fit, frame):
    model = model_of(frame(OLD))
    ppl.set_data(frame(NEW), model)
    check(predict(fit, model), fit)
    assert predict(fit.posterior, model, ["y"])["predictions"]["y"].shape == (4, 500, 5)
    with pytest.raises(ValueError, match="'yew' in row 0 of 'county' is not in .* `coords="):
        ppl.sample(model=model)
    ppl.set_data(frame(OLD), model)
    assert model.coords["county"] == ("oak", "ash", "elm")
    assert model.point_logps() == model_of(frame(OLD)).point_logps()


@pytest.mark.results
def test_copies_and_files_keep_labels_and_new_groups(fit, tmp_path):
    model = model_of(pd.DataFrame(OLD))
    ppl.save(tmp_path / "fit.nc", model, fit)
    loaded, stored = ppl.load(tmp_path / "fit.nc")
    fit.to_netcdf(str(tmp_path / "plain.nc"))
    others = [(loaded, stored), (model.copy(), ppl.load(tmp_path / "plain.nc"))]
    for other, draws in [*others, (pickle.loads(pickle.dumps(model)), fit)]:
        ppl.set_data(pd.DataFrame(NEW), other)
        check(predict(draws, other.copy()), fit)
        assert other["level"]["yew"].shape == ()
    assert model.coords["county"] == ("oak", "ash", "elm")
    ppl.save(tmp_path / "new.nc", loaded)
    with pytest.raises(ValueError, match="'yew' in row 0"):
        ppl.load(tmp_path / "new.nc")[0].point_logps()


def test_groups_in_another_order_keep_their_draws(fit):
    model = model_of(pd.DataFrame(OLD))
    ppl.set_data({}, model, coords={"county": ["elm", "oak", "ash"], "state": ["east", "west"]})
    np.testing.assert_allclose(predict(fit, model)["predictions"]["mu"], fit["posterior"]["mu"])


def test_new_groups_can_be_declared_and_fitted():
    model, table = model_of(pd.DataFrame(OLD)), pd.DataFrame(NEW).assign(y=1.0)
    coords = {"county": table.county.unique(), "state": table.state.unique()}
    ppl.set_data(table, model, coords=coords)
    assert model.initial_point()["level"] == pytest.approx([2.0, 2.6, 3.3, 3.9])
    with pytest.raises(ValueError, match="'yew' in row 0 of 'county' is not in the dimension"):
        ppl.set_data(table, model, coords={"county": ["elm", "fir", "oak"]})


def test_a_dict_gives_the_values_of_new_groups_by_label(fit):
    model = model_of(pd.DataFrame(OLD))
    data = {"county": NEW["county"], "x": NEW["x"], "state": pd.Series(STATES)}
    with pytest.raises(ValueError, match="new group 'yew' of 'county' needs a value of 'soil'"):
        ppl.set_data(data | {"soil": np.zeros(5)}, model, coords={"row": range(5)})
    soil = pd.Series({"fir": 0.3, "yew": -1.0})
    ppl.set_data(data | {"soil": soil}, model, coords={"row": range(5)})
    check(predict(fit, model), fit)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda t: t.drop(columns="x"), "no column for 'x'"),
        (lambda t: t.drop(columns="soil"), "'yew' of 'county' needs a value of 'soil'"),
        (lambda t: t.assign(soil=range(5)), "'soil'.* rows 0 and 4 give 'yew' two"),
        (lambda t: t.assign(county=["oak", None, "oak", "oak", "oak"]), "no label in row 1"),
    ],
)
def test_a_wrong_table_changes_nothing(change, message):
    model = model_of(pd.DataFrame(OLD))
    with pytest.raises(ValueError, match=message):
        ppl.set_data(change(pd.DataFrame(NEW)), model)
    assert model.coords["county"] == ("oak", "ash", "elm")
    assert model["county"].eval().tolist() == COUNTIES


def test_likely_mistakes_in_a_table_are_pointed_out():
    table = pd.DataFrame(OLD)
    with ppl.Model(coords={"county": table.county.unique()}):
        level = ppl.Normal("level", dims="county")[ppl.Data("place", table.county)]
        ppl.Normal("y", level, observed=table.y)
        with pytest.warns(UserWarning, match="'Oak ' is taken for a new group .* 'oak'"):
            ppl.set_data(pd.DataFrame({"county": ["Oak "]}))
        with pytest.warns(UserWarning, match="not replace the observations of 'y'"):
            ppl.set_data(table[::-1])
    with ppl.Model(coords={"county": table.county.unique()}):
        level = ppl.Normal("level", dims="county")[table.county]
        ppl.Normal("z", level + ppl.Data("x", table.x), observed=table.y)
        with no_warnings():
            ppl.set_data(table.assign(x=0))
        with pytest.warns(UserWarning, match="not replace a predictor of 'z'"):
            ppl.set_data(table[::-1])
        ppl.Data("soil", [0.9, 0.1, -0.4], dims="county")
        with pytest.raises(ValueError, match="'x' and 'soil' have different lengths"):
            ppl.set_data(table)


def test_columns_that_share_a_dimension():
    games = pd.DataFrame({"home": ["a", "b"], "away": ["b", "c"]})
    with ppl.Model(coords={"team": ["a", "b", "c"]}) as model:
        skill, home = ppl.Normal("skill", dims="team"), ppl.Data("host", games.home)
        both = skill[ppl.Data("teams", games)]
        ppl.Deterministic("lead", skill[home] - both[:, 1])
        ppl.set_data(pl.DataFrame({"away": ["d", "e"], "home": ["e", "a"]}))
        drawn = ppl.draw([skill, model["lead"]])
    assert model.coords["team"] == ("a", "b", "c", "e", "d")
    np.testing.assert_allclose(drawn[1], drawn[0][[3, 0]] - drawn[0][[4, 3]])


def test_the_rows_of_another_table_are_not_those_of_the_fit():
    table = pd.DataFrame({"x": [1.0, 2.0, 3.0]})
    with ppl.Model(coords={"row": table.index}) as model:
        own = ppl.Normal("own", dims="row")
        ppl.Normal("y", own + ppl.Data("x", table.x, dims="row"), observed=[1, 2, 3], dims="row")
    fit = ppl.sample_prior_predictive(50, model, random_seed=1)["prior"]
    for index, labels in [([0, 1, 2], None), ([2, 7, 1], None), ([9, 7, 8], (9, 7, 8))]:
        ppl.set_data(pd.DataFrame({"x": [5.0, 6.0, 7.0]}, index), model)
        assert model.coords["row"] == labels
        drawn = predict(fit, model, ["own"])["predictions"]["own"].values
        assert not np.isin(drawn, fit["own"]).any()


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2024-01-01", periods=13, freq="7D"),
        pd.date_range("2024-01-01", periods=13, freq="MS"),
        pd.period_range("2024-01", periods=13, freq="M"),
        pd.Index(range(2000, 2026, 2)).astype(str),
    ],
    ids=["weeks", "months", "periods", "text"],
)
def test_a_series_takes_the_steps_that_a_table_skips(times):
    weeks = times[:4]
    with ppl.Model(coords={"week": weeks}) as model:
        week, start = ppl.Data("week", weeks), ppl.Normal.dist(0, 1)
        walk = ppl.GaussianRandomWalk("walk", init_dist=start, dims="week")
        total = ppl.Normal("step", dims="week").cumsum()
        ppl.Deterministic("both", ppl.math.stack([walk[week], total[week]]))
    fit = ppl.sample_prior_predictive(4000, model, random_seed=1)
    ppl.set_data(pd.DataFrame({"week": times[[12, 4]].astype(str)}), model)
    ahead = predict(fit["prior"], model, ["both"])["predictions"]["both"].values
    moves = ahead - fit["prior"]["both"].values[..., -1:]
    np.testing.assert_allclose(moves.std((0, 1)), [[3, 1], [3, 1]], rtol=0.05)


def test_do_sets_a_label(fit):
    model = ppl.do(model_of(pd.DataFrame(OLD)), {"county": "elm", "x": 0.0})
    mu = predict(fit, model, ["mu"])["predictions"]["mu"].values
    np.testing.assert_allclose(mu[..., 7], fit["posterior"]["level"].sel(county="elm"))


def test_the_workflow_takes_labels(fit, tmp_path):
    table = pd.DataFrame(OLD)
    model, options = model_of(table), {"draws": 500, "random_seed": 1, "quiet": True}
    ppl.sample(model=model, checkpoint=tmp_path, **options)
    again = ppl.sample(model=model_of(pl.DataFrame(OLD)), checkpoint=tmp_path, **options)
    np.testing.assert_array_equal(again["posterior"]["level"], fit["posterior"]["level"])
    assert ppl.load(tmp_path)["constant_data"]["county_labels"].values.tolist() == COUNTIES

    sets = {"same": table, "typo": table.replace("elm", "eml")}
    for name, order in (("turned", ["elm", "oak", "ash"]), ("sorted", ["ash", "elm", "oak"])):
        sets[name] = {"coords": {"county": order}}
    with pytest.warns(UserWarning):
        fits = ppl.sample_many(sets, model=model, **options)
    assert "did you mean 'elm'" in fits.diagnostics["error"]["typo"]
    assert fits["same"]["constant_data"]["county_labels"].values.tolist() == COUNTIES
    expected = fit["posterior"]["level"].mean(("chain", "draw"))
    for name in ("same", "turned", "sorted"):
        found = fits[name]["posterior"]["level"].mean(("chain", "draw"))
        assert abs(found - expected).max() < 0.04
