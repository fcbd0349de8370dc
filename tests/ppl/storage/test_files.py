"""`ppl.save` and `ppl.load`: a pair in another process, the fit whole, and files that are wrong."""

import contextlib
import datetime
import os
import subprocess
import sys
import textwrap

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ppl
from ppl.results import container
from ppl.sampling.origins import origin_of
from ppl.storage.results import as_result, groups_of
from tests.support.saved.record import FOLDER, regression

SAVED = FOLDER / "format-1" / "regression.nc"


@pytest.fixture
def pair():
    return regression(), ppl.load(SAVED)[1]


def assert_same_fit(fit, other):
    ours, theirs = groups_of(fit), groups_of(other)
    assert list(ours) == list(theirs)
    for name, dataset in ours.items():
        xr.testing.assert_identical(dataset, theirs[name])
        assert repr(dataset.attrs) == repr(theirs[name].attrs)
        assert list(dataset.data_vars) == list(theirs[name].data_vars)
        assert set(dataset.xindexes) == set(theirs[name].xindexes)
        for key, x in dataset.variables.items():
            assert x.dtype == theirs[name].variables[key].dtype, key


NEXT_MONTH = """
def next_month(model, fit):
    quiet = {"random_seed": 2, "progressbar": False}
    again = ppl.sample(10, tune=50, chains=1, model=model, random_seed=3, quiet=True)
    scores = ppl.compute_log_likelihood(fit, model=model, progressbar=False)
    cheap = ppl.sample_posterior_predictive(fit, ppl.do(model, {"slope": 0.0}), **quiet)
    with model:
        coords = {"day": ["2025-04-01", "2025-04-02"], "shop": ["west", "north"]}
        ppl.set_data({"price": [1.0, 3.0], "shop_of": [0, 1]}, coords=coords)
        ppl.Poisson("returns", ppl.math.exp(model["mu"]), dims="day")
        new = ppl.sample_posterior_predictive(fit, var_names=["sales", "returns"], **quiet)
    found = [again["posterior"]["level"], scores["log_likelihood"]["sales"]]
    found += [x for y in (cheap, new) for x in y["posterior_predictive"].data_vars.values()]
    return np.concatenate([x.values.ravel() for x in found])
"""


@pytest.mark.filterwarnings("ignore")
def test_a_new_process_gets_the_same_draws_without_pickle(pair, tmp_path):
    ppl.save(tmp_path / "sales.nc", *pair)
    script = f"""
        import sys, numpy as np, ppl
        unpickled = []
        sys.addaudithook(lambda event, _: event == "pickle.find_class" and unpickled.append(_))
        model, fit = ppl.load("sales.nc")
        assert not unpickled, unpickled
        exec({NEXT_MONTH!r})
        np.save("found.npy", next_month(model, fit))
    """
    env = os.environ | {"PYTHONPATH": str(FOLDER.parents[2])}
    subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)], cwd=tmp_path, env=env, check=True
    )
    names = {"ppl": ppl, "np": np}
    exec(NEXT_MONTH, names)
    np.testing.assert_array_equal(np.load(tmp_path / "found.npy"), names["next_month"](*pair))


@pytest.mark.results
def test_a_fit_comes_back_whole(pair, tmp_path):
    model, fit = pair
    times = pd.date_range("2025-03-30", periods=2, tz="Europe/Paris")
    odd = xr.Dataset(
        {
            "a::b": ("kind", np.array([1, 2], np.int8), {"units": "days", "scale_factor": 2}),
            "flags": ("when", [True, False]),
            "half": ("kind", np.array([0.5, np.nan], np.float16)),
            "words": ("month", np.array(["é\0", None], object)),
            "twin": ("kind", [3.0, 4.0]),
            "plain": ("twin", [5.0]),
            "none": ("empty", np.zeros(0)),
            "one": ((), np.float32(3)),
            "spans": ("bin", np.array([1, "NaT"], "m8[s]")),
        },
        {
            "kind": pd.CategoricalIndex(["b", "a"], ["b", "a", "c"], ordered=True),
            "when": times,
            "month": pd.period_range("2025-01", periods=2, freq="M"),
            "bin": pd.interval_range(0, 2),
            "other": ("kind", [datetime.date(2025, 1, 1), datetime.date(2025, 1, 2)]),
        },
        {"n": None, "yes": True, "nested": {"a": (1, np.inf)}, "list": ["x"], "x/y": np.arange(2)},
    )
    stacked = container.group_of(fit, "posterior").stack(sample=("chain", "draw"))
    groups = groups_of(fit) | {"odd": odd, "stacked": stacked, "warmup_posterior": stacked}
    groups[""].attrs["title"] = "sales"
    groups["odd"] = odd.rename({"flags": "km/h"})
    with pytest.warns(match="km%2Fh") if container.uses_trees() else contextlib.nullcontext():
        fit = as_result(groups)
    ppl.save(tmp_path / "fit.nc", model, fit)
    assert_same_fit(fit, ppl.load(tmp_path / "fit.nc")[1])
    assert az.from_netcdf(tmp_path / "fit.nc")["odd"]["a::b"].values.tolist() == [1, 2]


@pytest.mark.results
def test_arviz_opens_the_fit_and_load_opens_a_plain_result(pair, tmp_path):
    model, fit = pair
    opened = az.from_netcdf(SAVED)
    xr.testing.assert_equal(*[container.group_of(x, "posterior") for x in (fit, opened)])
    ppl.save(tmp_path / "again.nc", model, opened)
    assert list(groups_of(ppl.load(tmp_path / "again.nc")[1])) == list(groups_of(fit))
    xr.Dataset({"later": 1.5}).to_netcdf(
        tmp_path / "again.nc", "a", group="notes", engine="h5netcdf"
    )
    assert ppl.load(tmp_path / "again.nc")[1]["notes"]["later"] == 1.5
    fit.to_netcdf(tmp_path / "plain.nc", engine="h5netcdf")
    plain = ppl.load(tmp_path / "plain.nc")
    assert isinstance(fit, type(plain))
    xr.testing.assert_equal(*[container.group_of(x, "posterior") for x in (fit, plain)])


def test_the_file_tells_nothing_of_the_source(pair, tmp_path):
    ppl.save(tmp_path / "model.nc", *pair)
    with h5py.File(tmp_path / "model.nc") as file:
        text = file["ppl_model/document"][...].tobytes()
    assert b"slope" in text
    for secret in (b"record.py", os.fsencode(FOLDER), b"ppl.Normal(", b"ppl.distributions"):
        assert secret not in text + (tmp_path / "model.nc").read_bytes()


def _variant(*, shops=2, slope=ppl.Normal, scale=1, sales=2.1, extra=False):
    with ppl.Model(coords={"shop": range(shops)}) as model:
        level = ppl.Normal("level", ppl.Normal("mean", 0, scale), dims="shop")
        mu = level[0] + (slope("slope") if slope else 0) + (ppl.Normal("trend") if extra else 0)
        ppl.Normal("sales", mu, 0.5, observed=[sales, 1.0, 2.9, 0.2, 1.4, 2.2])
    return model


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"shops": 3}, r"'level' have shape \(2,\), and not \(3,\)"),
        ({"slope": None}, "'slope', which the model lacks"),
        ({"slope": ppl.HalfNormal}, "'slope' was a Normal"),
        ({"scale": 2}, "'mean' had another `sigma`"),
        ({"sales": 5.0}, "other observations of 'sales'"),
        ({"extra": True}, "'trend', which was not fitted"),
    ],
)
def test_a_fit_of_another_model_is_refused(pair, change, reason, tmp_path):
    with pytest.raises(ValueError, match=f"not one of this model: .*{reason}"):
        ppl.save(tmp_path / "model.nc", _variant(**change), pair[1])
    assert not list(tmp_path.iterdir())


@pytest.mark.results
def test_a_model_may_have_moved_on_since_its_fit(pair, tmp_path):
    model, fit = pair
    with model:
        ppl.set_data({"price": [1.0], "shop_of": [2]}, coords={"day": [9], "shop": list("abc")})
        ppl.Normal("later", model["mu"])
    changed = ppl.do(model, {"level": np.zeros(3)}, prune_vars=True)
    for each in (model, changed):
        ppl.save(tmp_path / "model.nc", each, fit)
        assert list(ppl.load(tmp_path / "model.nc")[0].named_vars) == list(each.named_vars)


def test_a_loaded_fit_knows_its_model_unless_that_had_moved_on(tmp_path):
    model, fit = ppl.load(SAVED)
    assert origin_of(fit).model is model
    assert fit.log_likelihood["sales"].shape == (2, 10, 6)
    ppl.set_data({"price": np.ones(6)}, model)
    ppl.save(tmp_path / "model.nc", model, fit)
    assert origin_of(ppl.load(tmp_path / "model.nc")[1]) is None


def test_a_failure_leaves_what_was_there(pair, tmp_path):
    resource = pytest.importorskip("resource")
    path = tmp_path / "model.nc"
    path.write_text("earlier")
    path.chmod(0o600)
    with pytest.raises(IsADirectoryError, match="is a folder"):
        ppl.save(tmp_path, *pair)
    with pytest.raises(TypeError, match="must be a whole result"):
        ppl.save(path, pair[0], pair[1]["posterior"])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            ppl.save(path, *pair)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"
    ppl.save(path, pair[0])
    assert ppl.load(path)[1] is None and path.stat().st_mode & 0o777 == 0o600


def _later_format(file):
    file["ppl_model"].attrs["format"] = 2


def _other_document(file):
    file["ppl_model/document"][20] += 1


def _other_draws(file):
    file["posterior/slope"][0, 0] += 1


def _emptied(file):
    for name in list(file):
        del file[name]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (_later_format, "has format 2.*upgrade ppl"),
        (_other_document, "damaged.*checksum"),
        (_other_draws, "damaged.*'slope'"),
        (_emptied, "neither a saved model nor a result"),
    ],
)
def test_a_changed_file_is_refused(change, message, tmp_path):
    path = tmp_path / "model.nc"
    path.write_bytes(SAVED.read_bytes())
    with h5py.File(path, "r+") as file:
        change(file)
    with pytest.raises(ValueError, match=message):
        ppl.load(path)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(share, tmp_path):
    content = SAVED.read_bytes()
    (tmp_path / "model.nc").write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match="incomplete" if share else "not a file of"):
        ppl.load(tmp_path / "model.nc")
