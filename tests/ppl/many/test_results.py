"""What `sample_many` takes and gives."""

import datetime

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pytest

import ppl
from ppl_core.native import system
from tests.support.many import SHORT, dataset, draws_of, exact, regression

DATASETS = {f"shop {k}": dataset(k, rows) for k, rows in enumerate([50, 31, 50, 200, 6, 50])}


@pytest.fixture(scope="module")
def model():
    return regression()


@pytest.fixture(scope="module")
def fits(model):
    return ppl.sample_many(DATASETS, model=model, **SHORT)


def test_each_data_set_gets_its_own_posterior(fits, model):
    assert list(fits) == list(DATASETS)
    assert fits.posterior["b"].dims == ("chain", "draw", "dataset", "term")
    assert (fits.diagnostics["status"] == "ok").all()
    for key, data in DATASETS.items():
        (mean, sd), table = exact(data), fits.summary.loc[key]
        assert list(table.index) == ["b[level]", "b[slope]"]
        assert (abs(table["mean"] - mean) < 4.5 * sd / np.sqrt(table["ess_bulk"])).all()
        np.testing.assert_allclose(table["sd"], sd, rtol=0.12)
    np.testing.assert_array_equal(model["y"].eval(), dataset(0)["y"])


@pytest.mark.results
def test_the_tables_have_the_figures_of_arviz(fits, tmp_path):
    fit, table = fits["shop 1"], fits.summary.loc["shop 1"]
    pooled = fit.posterior["b"].values.reshape(-1, 2)
    expected = [pooled.mean(0), pooled.std(0, ddof=1), *np.quantile(pooled, [0.05, 0.5, 0.95], 0)]
    expected += [az.ess(fit, method=kind)["b"] for kind in ("bulk", "tail")] + [az.rhat(fit)["b"]]
    np.testing.assert_allclose(table.T, expected, rtol=1e-9)
    row = fits.diagnostics.loc["shop 1"]
    assert (row["r_hat"], row["ess_tail"]) == (table["r_hat"].max(), table["ess_tail"].min())
    fits.to_arviz().to_netcdf(str(tmp_path / "fits.nc"))
    stored = az.from_netcdf(str(tmp_path / "fits.nc"))
    np.testing.assert_array_equal(stored.posterior["b"], fits.posterior["b"])
    assert stored["diagnostics"]["status"].values.tolist() == ["ok"] * len(DATASETS)


def test_draws_depend_on_the_key_and_the_seed_alone(fits, model):
    some = {"copy": DATASETS["shop 2"], "shop 5": DATASETS["shop 5"], "shop 2": DATASETS["shop 2"]}
    again = ppl.sample_many(some, model=model, cores=1, **SHORT)
    for key in ("shop 2", "shop 5"):
        np.testing.assert_array_equal(draws_of(again, key), draws_of(fits, key))
    assert not np.isin(draws_of(again, "copy"), draws_of(again, "shop 2")).any()
    with model.copy():
        ppl.set_data(DATASETS["shop 5"])
        alone = ppl.sample(**SHORT | {"random_seed": fits.diagnostics.loc["shop 5", "seed"]})
    np.testing.assert_array_equal(alone.posterior["b"], draws_of(fits, "shop 5"))


def test_summaries_only(fits, model):
    brief = ppl.sample_many(DATASETS, model=model, summaries_only=True, **SHORT)
    pd.testing.assert_frame_equal(brief.summary, fits.summary)
    pd.testing.assert_frame_equal(brief.diagnostics, fits.diagnostics)
    with pytest.raises(AttributeError, match="summaries_only"):
        brief["shop 1"]


def test_group_bys_of_pandas_and_polars_equal_a_dict(fits, model):
    table = pd.concat([pd.DataFrame(x).assign(shop=key) for key, x in DATASETS.items()])
    in_polars = pl.DataFrame(table.to_dict("list"))
    for groups, columns in [
        (table.groupby("shop"), None),
        (table.astype({"shop": "category", "x": "Float64"}).groupby(["shop"], observed=True), None),
        (in_polars.rename({"x": "price", "y": "seen"}).group_by("shop"), {"x": "price"}),
    ]:
        found = ppl.sample_many(groups, model=model, columns=columns, **SHORT)
        pd.testing.assert_frame_equal(found.summary, fits.summary)

    day = datetime.date(2026, 1, 2)
    groups = [
        table.assign(day=pd.Timestamp(day), size=3.0).groupby(["shop", "day", "size"]),
        in_polars.with_columns(day=day, size=3).group_by("shop", "day", "size"),
    ]
    first, second = (ppl.sample_many(x, model=model, **SHORT) for x in groups)
    assert first.diagnostics.index.nlevels == 3
    key = ("shop 1", day, 3)
    np.testing.assert_array_equal(draws_of(first, key), draws_of(second, key))


def test_a_table_cannot_leave_rows_as_they_were(model):
    groups = pd.DataFrame(dataset(1)).assign(shop=1).rename(columns={"y": "sales"}).groupby("shop")
    with pytest.raises(ValueError, match="no column for 'y'"):
        ppl.sample_many(groups, model=model)
    kept = ppl.sample_many(groups["x"], model=model, columns={"y": None}, **SHORT)
    mean, sd = exact(dataset(1) | {"y": dataset(0)["y"]})
    assert (abs(kept.summary["mean"] - mean) < sd / 4).all()
    with ppl.Model():
        ppl.Normal("sales", ppl.Normal("b") * ppl.Data("x", np.ones(50)), observed=np.ones(50))
        with pytest.raises(ValueError, match="put them in a `ppl.Data`"):
            ppl.sample_many(groups)


def test_a_data_set_that_fails_stops_no_other(fits, model):
    good, nan = DATASETS["shop 0"], np.where(np.arange(50) == 3, np.nan, 1)
    bad = {
        "has nan in row 3": good | {"x": nan},
        "where other new data has length 50": good | {"y": np.ones(3)},
        "no variable 'z'": good | {"z": 1},
        "needs numbers": good | {"x": ["a"] * 50},
        "no point with a finite log density": good | {"y": 1e200 * good["y"]},
    }
    with pytest.warns(UserWarning, match="5 of 11 data sets could not be fitted"):
        found = ppl.sample_many(DATASETS | bad, model=model, **SHORT)
    pd.testing.assert_frame_equal(found.summary, fits.summary)
    for message in bad:
        assert found.diagnostics.loc[message, "status"] == "failed"
        assert found.posterior["b"].sel(dataset=message).isnull().all()
        with pytest.raises(ValueError, match=f"has no fit: (?s:.*)({message})"):
            found[message]
    with pytest.raises(KeyError, match="no variable 'z'"):
        ppl.sample_many([{"z": 1}, {"z": 2}], model=model)


def test_fits_that_cannot_be_trusted_are_marked(model):
    with pytest.warns(ppl.ConvergenceWarning, match="2 of 2 fits"):
        found = ppl.sample_many([dataset(1), dataset(2)], model=model, **SHORT | {"draws": 20})
    assert found.diagnostics["status"].tolist() == ["doubtful"] * 2


@pytest.mark.results
def test_groups_line_up_by_label_and_rows_are_padded():
    with ppl.Model(coords={"arm": ["a", "b"]}) as model:
        mean = ppl.Normal("mean", 0, 100, dims="arm")
        ppl.Normal("seen", mean, 0.01, observed=ppl.Data("y", [0.0, 0], dims="arm"), dims="arm")
    datasets = [
        {"y": [3, 1], "coords": {"arm": ["c", "a"]}},
        {"new_data": {"y": [2, 3]}, "coords": {"arm": ["b", "c"]}},
    ]
    found = ppl.sample_many(datasets, model=model, idata_kwargs={"log_likelihood": True}, **SHORT)
    means = found.posterior["mean"].mean(("chain", "draw"))
    assert means["arm"].values.tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(means, [[1, np.nan, 3], [np.nan, 2, 3]], atol=0.01)
    assert found.summary.loc[1].index.tolist() == ["mean[b]", "mean[c]"]
    z = (found[1].posterior["mean"].values - [2, 3]) / 0.01
    expected = -0.5 * z**2 - np.log(0.01 * np.sqrt(2 * np.pi))
    np.testing.assert_allclose(found[1].log_likelihood["seen"], expected, atol=1e-9)

    unlabelled = ppl.sample_many([{"y": [5]}, {"y": [6, 7]}], model=model, **SHORT)
    means = unlabelled.posterior["mean"].mean(("chain", "draw"))
    np.testing.assert_allclose(means, [[5, np.nan], [6, 7]], atol=0.01)
    assert unlabelled[0].posterior["mean"].shape == (2, 500, 1)


@pytest.mark.parametrize(
    ("datasets", "options", "error", "message"),
    [
        ([], {}, ValueError, "is empty"),
        (dataset(0), {}, TypeError, "list of dicts"),
        (pd.DataFrame(dataset(0)), {}, TypeError, "groupby"),
        ({1: {}, "1": {}}, {}, ValueError, "two data sets have the key '1'"),
        ([{}], {"var_names": ["x"]}, ValueError, "not 'x'"),
        ([{}], {"target_ess": 400}, TypeError, "more `draws`"),
        ([{}], {"columns": {"b": "x"}}, ValueError, "expected data"),
        ([{}], {"executor": "fast"}, ValueError, "executor must be"),
    ],
)
def test_bad_arguments(model, datasets, options, error, message):
    with pytest.raises(error, match=message):
        ppl.sample_many(datasets, model=model, **options)


def test_a_result_that_would_not_fit_is_refused_early(model, monkeypatch):
    monkeypatch.setattr(system, "available_memory", lambda: 50e6)
    with pytest.raises(MemoryError, match="summaries_only=True"):
        ppl.sample_many([dataset(1)] * 2000, model=model, quiet=True)
