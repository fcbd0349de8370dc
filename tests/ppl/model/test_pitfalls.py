"""Slips that would otherwise give a wrong posterior without a word."""

import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import stats

import ppl
import ppl.math as pt

QUIET = {"random_seed": 1, "progressbar": False, "compute_convergence_checks": False}
COORDS = {"site": ["north", "south"], "year": ["wet", "dry"]}
pytestmark = pytest.mark.filterwarnings("ignore::ppl.errors.ImputationWarning")


def logp_of(model, name, **point):
    return model.point_logps(point, round_vals=12)[name]


def test_named_axes_follow_the_dims_wherever_data_enters():
    values = np.array([[0.0, 1], [2, 3]])
    turned = xr.DataArray(values.T, dims=("year", "site"))
    dims, exact = ("site", "year"), 4 * stats.norm.logpdf(0)
    with ppl.Model(coords=COORDS) as model:
        data = ppl.Data("data", turned, dims=dims)
        mean = ppl.Normal("mean", turned, dims=dims)
        ppl.Normal("y", mean, observed=turned, dims=dims)
    assert np.array_equal(data.eval(), values)
    assert logp_of(model, "mean", mean=values) == pytest.approx(exact)
    assert logp_of(model, "y", mean=values) == pytest.approx(exact)
    assert logp_of(ppl.do(model, {"mean": turned}), "y") == pytest.approx(exact)
    assert logp_of(ppl.observe(model, {"mean": turned}), "y") == pytest.approx(exact)
    model.set_data("data", 2 * turned)
    assert np.array_equal(data.eval(), 2 * values)


def test_the_code_of_a_missing_label_is_refused():
    codes, _ = pd.factorize(pd.Series(["a", None, "b"]))
    with ppl.Model() as model:
        level = ppl.Normal("level", shape=2)
        ppl.Normal("ends", level[[0, -1]])
        ppl.Normal("around", level[np.arange(-1, 2)] + level[codes % 2])
        index = ppl.Data("index", [0, 1])
        ppl.Normal("previous", level[index - 1])
        ppl.Normal("new", level[index])
        with pytest.raises(ValueError, match="-1 in row 1.*index % 2"):
            ppl.Normal("y", level[codes], observed=[1, 2, 3])
    model.set_data("index", [-1, 0])
    with pytest.raises(ValueError, match="'index' has -1 in row 0"):
        ppl.draw(model["new"])


@pytest.mark.parametrize("library", [pd, pl])
def test_the_cell_that_spoils_a_column_of_a_file_is_named(library):
    table = library.read_csv(io.StringIO("dose,age\n1.5,3\n2,4\n?,5\n"))
    with ppl.Model():
        with pytest.raises(TypeError, match=r"the column 'dose' .* '\?' in row 2;"):
            ppl.Normal("slope") * table["dose"]
        with pytest.raises(TypeError, match=r"'X'.* '\?' in row 2, column 0"):
            ppl.Data("X", table)


@pytest.mark.parametrize(
    ("taken", "define"),
    [
        ("v_observed", lambda: ppl.Normal("v", observed=[1, np.nan])),
        ("v_unobserved", lambda: ppl.Normal("v", observed=[1, np.nan])),
        ("v_log__", lambda: ppl.HalfNormal("v")),
    ],
)
def test_a_derived_name_never_replaces_a_variable(taken, define):
    with ppl.Model() as model:
        ppl.Normal(taken)
        define()
    with pytest.raises(ValueError, match=f"'v'.*needs? the name '{taken}'"):
        model.initial_point()


def test_a_default_axis_name_gives_way():
    with ppl.Model(coords={"y_dim_0": list("abc")}):
        ppl.Normal("x", shape=2), ppl.Normal("x_dim_0")
        ppl.Normal("y", shape=2), ppl.Normal("z", dims="y_dim_0")
        prior = ppl.sample_prior_predictive(3).prior
    assert [prior[name].shape[2:] for name in ("x", "x_dim_0", "y")] == [(2,), (), (2,)]
    assert list(prior["z"]["y_dim_0"].values) == list("abc")


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        (".", (), "NetCDF"),
        ("\ud800", (), "NetCDF"),
        ("x", 2**70, "'x'.*at most"),
        ("x", (2**40, 2**40), "'x'.*limit"),
        ("x", (1,) * 70, "'x'.*limit"),
    ],
    ids=["dot", "surrogate", "long", "large", "axes"],
)
def test_what_no_result_could_hold_is_refused_at_once(name, shape, message):
    with ppl.Model(), pytest.raises(ValueError, match=message):
        ppl.Normal(name, shape=shape)


POINT_MASSES = {
    "hurdle": lambda name, p, **k: ppl.HurdleGamma(name, p, 2, 1, **k),
    "censored": lambda name, p, **k: ppl.Censored(name, ppl.Uniform.dist(p - 1, p), 0, None, **k),
    "mixture": lambda name, p, **k: ppl.Mixture(
        name, [1 - p, p], [ppl.DiracDelta.dist(0.0), ppl.Normal.dist()], **k
    ),
}


def test_unknowns_with_a_point_mass_are_drawn_exactly():
    with ppl.Model():
        p = ppl.Beta("p", 2, 2)
        for name, define in POINT_MASSES.items():
            define(name, p)
        ppl.HurdleLogNormal("gappy", p, observed=[0, np.nan, 1.5])
        posterior = ppl.sample(**QUIET).posterior
    assert posterior["p"].mean() == pytest.approx(0.5, abs=0.03)
    for name in [*POINT_MASSES, "gappy_unobserved"]:
        assert (posterior[name] == 0).mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("kind", POINT_MASSES)
def test_a_point_mass_that_data_depends_on_is_refused(kind):
    with ppl.Model(), pytest.raises(ppl.errors.SamplingError, match="'x'.*single points"):
        ppl.Normal("y", POINT_MASSES[kind]("x", ppl.Beta("p", 2, 2)), observed=1.0)
        ppl.sample(**QUIET)


def test_inputs_that_leave_the_box_of_an_hsgp_raise():
    with ppl.Model() as model, warnings.catch_warnings(action="error"):
        x = ppl.Data("x", [[0.0], [2.0]])
        process = ppl.gp.HSGP([4], c=2, cov_func=ppl.gp.cov.ExpQuad(1, 1.0))
        ppl.Normal("y", process.prior("f", x), observed=[0.0, 1.0])
        ppl.set_data({"x": [[-0.9], [2.9]]})
        ppl.sample_prior_predictive(2)
        ppl.set_data({"x": [[0.0], [3.1]]})
    for use in (lambda: ppl.sample_prior_predictive(2, model.copy()), model.initial_point):
        with pytest.raises(ValueError, match="outside the box"):
            use()


def test_data_that_its_dimension_left_behind_is_named():
    with ppl.Model() as model:
        x, z = ppl.Data("x", [1.0, 2.0], dims="row"), ppl.Data("z", [3.0, 4.0], dims="row")
        ppl.Normal("y", ppl.Normal("b") * x + z, observed=[1.0, 2.0])
        ppl.Deterministic("twice", 2 * x)
        ppl.set_data({"x": [5.0]})
        with warnings.catch_warnings(action="error"):
            ppl.sample_prior_predictive(2, var_names=["twice"])
        for use in (ppl.sample_prior_predictive, model.initial_point):
            with pytest.warns(UserWarning, match="'z' still has length 2 along 'row'"):
                use()


def test_a_python_loop_over_data_never_drops_new_rows():
    with ppl.Model() as model:
        ppl.Normal("y", sum(ppl.Data("x", [1.0, 2.0])), observed=3.0)
    model.set_data("x", [0.0, 3.0])
    assert logp_of(model, "y") == pytest.approx(stats.norm.logpdf(0))
    model.set_data("x", [1.0, 2.0, 4.0])
    with pytest.raises(ValueError, match=r"'y'.*\(3,\) to \(2,\)"):
        model.point_logps()


def test_an_initial_value_is_copied():
    start = np.ones(2)
    with ppl.Model() as model:
        ppl.Normal("a", shape=2, initval=start)
        model.set_initval(ppl.Normal("b", shape=2), start)
    start[:] = 7
    assert [x.tolist() for x in model.initial_point().values()] == [[1, 1], [1, 1]]


def test_a_dose_of_zero_under_a_root_adds_nothing_to_the_gradient():
    def gradient(dose):
        with ppl.Model() as model:
            half, hill, gain = (ppl.HalfNormal(name) for name in ("half", "hill", "gain"))
            ratio = (dose / half) ** hill
            curve = ratio / (1 + ratio) + pt.sqrt(gain * dose * half)
            ppl.Normal("y", curve, observed=np.ones(len(dose)))
        return model.compile_dlogp()({"half": 2.0, "hill": 0.5, "gain": 1.5})

    assert gradient(np.array([0.0, 1, 4])) == pytest.approx(gradient(np.array([1.0, 4])))
