import datetime
import gc
import weakref

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import ppl
from tests.support.fits import quick_fit, regression

INDEX = [30, 10, 20]


def polars_series(values):
    return pytest.importorskip("polars").Series(values)


FORMS = {
    "list": list,
    "float32": lambda v: np.array(v, "float32"),
    "big-endian": lambda v: np.array(v, ">f8"),
    "strided": lambda v: np.repeat(np.array(v[::-1], float), 2)[::-2],
    "masked": lambda v: np.ma.array(
        [9 if x is None else x for x in v], mask=[x is None for x in v]
    ),
    "series": lambda v: pd.Series(v, INDEX),
    "nullable": lambda v: pd.Series(v, INDEX, "Int64"),
    "categorical": lambda v: pd.Series(v, INDEX, "category"),
    "polars": polars_series,
    "xarray": lambda v: xr.DataArray(np.array(v, float), {"row": INDEX}),
}


@pytest.mark.parametrize("in_data", [False, True])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_data_is_matched_by_position(form, in_data):
    def held(name, values):
        return ppl.Data(name, form(values)) if in_data else form(values)

    with ppl.Model() as model:
        b = ppl.Flat("b", initval=0.5)
        x = held("x", [1, 2, 3])
        mu = b * x if form is polars_series else x * b  # polars yields to no other operand
        ppl.Normal("y", mu, 1, observed=held("rows", [1, 0, 2]))
        with pytest.warns(ppl.ImputationWarning, match="1 of 3"):
            ppl.Normal("z", 0, 1, observed=held("gappy", [1, None, 2]))
        with pytest.raises(ValueError, match="'w'.*`mu`.*nan in row 1"):
            ppl.Normal("w", b * held("bad", [1, None, 2]))
    logps = model.point_logps(round_vals=14)
    assert logps["y"] == pytest.approx(-3.506815599614018)
    assert logps["z_observed"] == pytest.approx(stats.norm.logpdf([1, 2]).sum())


def test_data_is_copied_and_integers_stay_integers():
    values = np.array([1, 2], "int32")
    with ppl.Model():
        data = ppl.Data("data", values)
        values[0] = 7
        assert data.eval().tolist() == [1, 2] and data.dtype == "int64"
        ppl.set_data({"data": [3.0]})
        assert data.eval().dtype == "int64"
        with pytest.raises(ValueError, match="'data'.*0.5 in row 0"):
            ppl.set_data({"data": [0.5]})
        with pytest.raises(TypeError, match="'words'.*row 0"):
            ppl.Data("words", pd.DataFrame({"x": [1, 2], "word": ["a", "b"]}))


def test_only_predictors_that_do_harm_are_refused():
    x = np.array([1.0, np.nan, 2.0])
    with ppl.Model():
        b = ppl.Normal("b", shape=2)
        with pytest.raises(ValueError, match=r"'y'.*inf at index \(1, 0\)"):
            ppl.Poisson("y", ppl.math.exp(np.array([[1, 1], [np.inf, 1]]) @ b), observed=[1, 2])
        with pytest.raises(ValueError, match="'y'.*the data 'x'.*nan in row 1"):
            ppl.Normal("y", ppl.Deterministic("mu", b[0] + ppl.Data("x", x)))
        with pytest.raises(ValueError, match="'term'.*nan in row 1"):
            ppl.Potential("term", b[0] * x)
        ppl.Normal("guarded", ppl.math.switch(np.isnan(x), 0, b[0] * x))
        ppl.Normal("dropped", (b[0] * x)[np.array([0, 2])])
        ppl.Poisson("unexposed", ppl.math.exp(b[0] + np.array([0, -np.inf])), observed=[1, 0])


def test_shapes_and_compiled_functions_follow_the_data():
    with ppl.Model() as model:
        x = ppl.Data("x", [1.0, 2.0])
        ppl.Normal("z", x, shape=x.shape)
        logp = model.compile_logp()
        x.set_value([1.0, 2.0, 3.0])
    assert model.initial_point()["z"].tolist() == [1, 2, 3]
    assert logp({"z": np.zeros(3)}) == pytest.approx(stats.norm.logpdf([1, 2, 3]).sum())


def test_a_refit_sees_new_data():
    with ppl.Model():
        y = ppl.Data("rows", np.zeros(50))
        ppl.Normal("y", ppl.Flat("mu"), 1, observed=y)
        before = quick_fit().posterior["mu"].mean()
        ppl.set_data({"rows": np.full(80, 5.0)})
        after = quick_fit()
    assert abs(before) < 0.1 and abs(after.posterior["mu"].mean() - 5) < 0.1
    assert after.observed_data["y"].shape == (80,)


def test_new_data_is_checked_before_any_kernel_runs():
    with ppl.Model() as model:
        rate = ppl.Exponential("rate", 1, shape=2)
        index, counts = ppl.Data("index", [0, 1]), ppl.Data("counts", [1, 2])
        ppl.Poisson("y", rate[index] * ppl.Data("x", [1.0, 1.0]), observed=counts)
    for change, message in [
        ({"index": [0, 2]}, "'y'.*index 2 is out of range"),
        ({"counts": [1, -2]}, "'y'.*-2 in row 1"),
        ({"x": [1, np.nan]}, "'y'.*'x'.*row 1"),
        ({"counts": [1, 2, 3]}, r"'y'.*\(2,\).*\(3,\)"),
    ]:
        with model.copy(), pytest.raises((ValueError, IndexError), match=message):
            ppl.set_data(change)
            quick_fit()


@pytest.mark.parametrize(
    ("change", "coords", "message"),
    [
        ({"x": np.ones(4)}, None, "new labels"),
        ({"x": np.ones(4)}, {"row": range(5)}, "5 labels"),
        ({"x": np.ones(4), "group": [0]}, {"row": range(4)}, "length 1"),
        ({"x": np.ones(30), "group": np.ones((30, 1))}, None, "1 axes"),
        ({"x": np.ones(30), "b": 1.0}, None, "ppl.Data"),
        ({"x": np.ones(30)}, {"rows": range(30)}, "no dimension 'rows'"),
    ],
)
def test_a_refused_change_of_data_changes_nothing(change, coords, message):
    model = regression()
    before = model["x"].eval()
    with pytest.raises((ValueError, TypeError), match=message):
        ppl.set_data(change, model, coords=coords)
    assert np.array_equal(model["x"].eval(), before) and len(model.coords["row"]) == 30


LABELS = {
    "strings": (pd.Series(["a", "b"]), ["a", "b"]),
    "categories": (pd.Categorical(["b", "a"]), ["b", "a"]),
    "nullable": (pd.array([3, 4], "Int64"), [3, 4]),
    "keys": ({"a": 1, "b": 2}.keys(), ["a", "b"]),
    "mixed": (["a", 1], ["a", "1"]),
    "pairs": (pd.MultiIndex.from_product([["a"], [1, 2]]), ["a_1", "a_2"]),
    "periods": (pd.period_range("2020-01", periods=2, freq="M"), ["2020-01", "2020-02"]),
    "bins": (pd.cut([1, 2], [0, 1, 2]).categories, ["(0, 1]", "(1, 2]"]),
    "days": (
        pd.date_range("2020-01-01", periods=2),
        np.array(["2020-01-01", "2020-01-02"], "M8[s]"),
    ),
    "dates": (
        [datetime.date(2020, 1, d) for d in (1, 2)],
        np.array(["2020-01-01", "2020-01-02"], "M8[s]"),
    ),
    "zoned": (
        pd.to_datetime(["2020-01-01 01:00+01:00", "2020-01-02 01:00+01:00"]),
        np.array(["2020-01-01", "2020-01-02"], "M8[s]"),
    ),
}


@pytest.mark.results
def test_labels_of_every_kind_reach_the_result_and_netcdf(tmp_path):
    import arviz as az

    with ppl.Model(coords={dim: given for dim, (given, _) in LABELS.items()}):
        for dim in LABELS:
            ppl.Normal(f"by_{dim}", dims=dim)
        result = ppl.sample_prior_predictive(2)
    result.to_netcdf(tmp_path / "prior.nc")
    for prior in (result.prior, az.from_netcdf(tmp_path / "prior.nc").prior):
        for dim, (_, expected) in LABELS.items():
            assert np.array_equal(prior[dim].values, expected), dim
            assert prior[f"by_{dim}"].sel({dim: expected[1]}).shape == (1, 2)


def test_dimensions_can_come_from_a_table():
    table = pd.DataFrame([[1.0, 2.0]], pd.Index(["r"], name="row"), ["u", "v"])
    with ppl.Model() as model:
        ppl.Data("table", table, infer_dims_and_coords=True)
    assert model.coords == {"row": ("r",), "table_dim_1": ("u", "v")}
    with pytest.raises(TypeError, match="'site'.*sequence"):
        ppl.Model(coords={"site": 3})


def test_a_model_with_data_is_freed_and_its_tensors_outlive_it():
    with ppl.Model() as model:
        with ppl.Model("part"):
            x = ppl.Data("x", [1.0, 2])
        ppl.Normal("y", ppl.Normal("b") * x, observed=[0, 1])
    gc.collect()
    before = model.point_logps({"b": 1})["y"]
    x.set_value([0.0, 1])
    assert model.point_logps({"b": 1})["y"] == pytest.approx(before + 1, abs=0.02)
    gone, model = weakref.ref(model), None
    gc.collect()
    assert gone() is None
    x.set_value([3, 4, 5])
    assert x.eval().tolist() == [3, 4, 5]
