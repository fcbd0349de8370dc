import arviz as az
import cloudpickle
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import ppl
from ppl.results import container, datasets
from ppl.results.templates import Template
from tests.support.fits import groups_of, quick_fit, regression
from tests.support.processes import run_python

pytestmark = pytest.mark.results
IS_OLD = az.__version__.startswith("0.")


@pytest.fixture(scope="module")
def model():
    return regression()


@pytest.fixture(scope="module")
def fit(model):
    fit = quick_fit(model, idata_kwargs={"log_likelihood": True})
    return ppl.sample_posterior_predictive(fit, model, extend_inferencedata=True, random_seed=1)


def test_the_groups_of_a_result(fit):
    assert isinstance(fit, az.InferenceData if IS_OLD else xr.DataTree)
    assert groups_of(fit) == {
        *("posterior", "sample_stats", "observed_data", "constant_data"),
        *("log_likelihood", "posterior_predictive"),
    }
    assert list(fit.posterior.data_vars) == ["a", "b", "sigma", "mu"]
    assert fit.sample_stats["diverging"].dtype == bool
    assert fit.constant_data["group"].dims == fit.observed_data["y"].dims == ("row",)


def test_summary_loo_and_compare(fit):
    summary = az.summary(fit, var_names=["a", "b"], round_to=3)
    assert list(summary.index) == ["a[north]", "a[south]", "b"]
    np.testing.assert_allclose(summary["mean"], [1, 3, 2], atol=0.1)
    with ppl.Model(coords={"row": range(30)}):
        ppl.Normal("y", ppl.Normal("mu", 0, 5), 2, observed=fit.observed_data["y"], dims="row")
        flat = ppl.compute_log_likelihood(quick_fit())
    assert az.loo(fit, pointwise=True).pareto_k.dims == ("row",)
    assert list(az.compare({"flat": flat, "line": fit}).index) == ["line", "flat"]


@pytest.mark.parametrize(
    ("plot", "keywords", "text"),
    [
        ("plot_trace", {"var_names": ["b"]}, "b"),
        ("plot_forest", {"var_names": ["a"]}, "south"),
        ("plot_energy", {}, "arginal"),
        (
            "plot_ppc" if IS_OLD else "plot_ppc_dist",
            {"num_pp_samples" if IS_OLD else "num_samples": 5},
            "y",
        ),
    ],
)
def test_plots_are_labelled(fit, plot, keywords, text):
    getattr(az, plot)(fit, **keywords)
    labels = [x.get_text() for x in plt.gcf().findobj(plt.Text)]
    plt.close("all")
    assert any(text in label for label in labels)


def test_a_saved_result_and_model_predict_in_a_new_process(model, fit, tmp_path):
    fit.to_netcdf(tmp_path / "fit.nc")
    (tmp_path / "model.pickle").write_bytes(cloudpickle.dumps(model))
    code = """
        import pickle, pathlib, arviz, numpy, ppl
        with pickle.loads(pathlib.Path("model.pickle").read_bytes()):
            again = ppl.sample_posterior_predictive(arviz.from_netcdf("fit.nc"), random_seed=1)
        numpy.save("y.npy", again.posterior_predictive["y"].values)
    """
    run_python(code, cwd=tmp_path)
    assert np.array_equal(np.load(tmp_path / "y.npy"), fit.posterior_predictive["y"])


@pytest.mark.skipif(IS_OLD, reason="the older container is ArviZ's own class")
def test_a_fit_without_checks_does_not_import_arviz():
    code = """
        import sys
        from tests.support.fits import quick_fit, regression
        quick_fit(regression())
        print([name for name in sys.modules if name.startswith(("arviz", "matplotlib"))])
    """
    assert run_python(code).strip() == "[]"


def test_a_later_fit_is_labelled_as_a_first_and_shares_nothing_with_it():
    model = regression()
    first = quick_fit(model, 20)
    first["posterior"]["site"].attrs["unit"] = "km"
    first["posterior"].attrs["note"] = "mine"
    before = first["posterior"]["a"].values.copy()
    for options in (
        {},
        {"draws": 21},
        {"chain_ids": [5, 1, 2, 3]},
        {"discard_tuned_samples": False},
    ):
        options = {"draws": 20, "random_seed": 2} | options
        quick_fit(model, **options | {"random_seed": 3})
        later, fresh = quick_fit(model, **options), quick_fit(regression(), **options)
        assert groups_of(later) == groups_of(fresh)
        for name in groups_of(fresh):
            pair = [container.group_of(fit, name) for fit in (later, fresh)]
            for group in pair:
                group.attrs = {
                    k: x for k, x in group.attrs.items() if k not in ("created_at", "sampling_time")
                }
            xr.testing.assert_identical(*pair)
    np.testing.assert_array_equal(first["posterior"]["a"], before)


def test_a_template_never_keeps_an_array_that_was_converted():
    template = Template()
    for x in (np.zeros(2), np.ones(2)):
        assert template.filled("pair", [x], x.tolist) == x.tolist()


def test_datasets_share_their_arrays_and_not_their_attributes():
    coords = {"site": np.array(["n", "s"]), "day": np.array(["2020-01-01"], "M8[ns]")}
    arrays = {"a": np.ones((2, 4, 2, 1)), "b": np.ones((2, 4, 3), int), "c": np.ones((2, 4), bool)}
    labeller = datasets.Labeller({"a": ("site", "day"), "b": ("site",)}, coords)
    draws = labeller.dataset(arrays, {"chain": np.array([3, 5]), "draw": range(4)})
    data = labeller.dataset({"a": np.ones((2, 1)), "scalar": np.array(1.0)})
    assert draws["b"].dims[-1] == "b_dim_0" and draws["chain"].values.tolist() == [3, 5]
    assert draws["site"].dtype == coords["site"].dtype
    assert np.shares_memory(draws["a"].values, arrays["a"])
    draws["site"].attrs["unit"] = "km"
    assert data["site"].attrs == {}
