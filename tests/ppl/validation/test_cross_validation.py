"""`cross_validate` against closed forms."""

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import ppl
from tests.support import conjugate
from tests.support.conjugate import fit_of

pytestmark = pytest.mark.filterwarnings("ignore::ppl.exceptions.ImputationWarning")


def assert_agrees(found, exact):
    np.testing.assert_allclose(found.elpd_i.values.ravel(), exact, atol=0.15)
    assert abs(found.elpd - exact.sum()) < 4 * found.mcse < 1.5


@pytest.fixture(scope="module")
def case():
    return conjugate.regression()


@pytest.fixture(scope="module")
def fit(case):
    return fit_of(case.model)


@pytest.mark.results
def test_arviz_compares_two_models_on_the_same_folds(case, fit):
    other = conjugate.regression(outlier=8)
    found = {"a": ppl.cross_validate(fit), "b": ppl.cross_validate(fit_of(other.model, seed=2))}
    folds = found["a"].elpd_i["fold"]
    assert folds.equals(found["b"].elpd_i["fold"]) and np.bincount(folds).tolist() == [4] * 10
    assert folds["row"][0] == 100
    assert_agrees(found["a"], case.held_out(folds))
    assert list(az.compare(found).index) == ["a", "b"]
    assert f"{found['a'].elpd:.2f}" in str(found["a"])
    for folds in ("loo", "future"):
        assert len(az.compare({k: ppl.cross_validate(fit, folds) for k in "ab"})) == 2
    assert "log_likelihood" not in fit and list(case.model.written) == list(other.model.written)


def test_forecasts_of_independent_rows(case, fit):
    found = ppl.cross_validate(fit, "future", min_observations=30, forecast_horizon=2)
    assert_agrees(found, case.forecasts(30, 2))
    assert found.elpd_i["time"].values.tolist() == list(range(130, 139))
    by_label = ppl.cross_validate(fit, "future", time=np.arange(40) // 2, min_observations=15)
    assert_agrees(by_label, case.forecasts(30, 2)[::2])


def test_the_seed_decides_the_result_and_cores_do_not(fit):
    one, two = [ppl.cross_validate(fit, cores=cores).elpd for cores in (1, 2)]
    assert one == two != ppl.cross_validate(fit, random_seed=1).elpd


@pytest.mark.results
def test_an_outlier_is_refitted_and_scored_exactly():
    case = conjugate.regression(outlier=20)
    found = ppl.cross_validate(fit := fit_of(case.model), "loo")
    assert np.flatnonzero(found.pareto_k > 0.7).size == 0 == found.pareto_k[3]
    assert_agrees(found, case.held_out(np.arange(40)))
    assert_agrees(ppl.cross_validate(fit, np.arange(40) % 5), case.held_out(np.arange(40) % 5))


def test_whole_groups_are_integrated_over_their_prior():
    case, names = conjugate.hierarchy(), [f"s{k // 8}" for k in range(80)]
    found = ppl.cross_validate(fit := fit_of(case.model), "school")
    assert_agrees(found, case.held_out(names))
    assert found.elpd_i["fold"].values.tolist() == names
    for labels in ("index", pd.Series(names, dtype="category"), pl.Series(names)):
        assert ppl.cross_validate(fit, labels).elpd == found.elpd
    found = ppl.cross_validate(fit, 5, group_by="school")
    assert np.ptp(found.elpd_i["fold"].values.reshape(10, 8), axis=1).max() == 0
    assert_agrees(found, case.held_out(found.elpd_i["fold"]))


@pytest.mark.parametrize(
    ("make", "folds"),
    [
        (conjugate.latent_walk, 4),
        (conjugate.state_space, 4),
        (conjugate.process, "loo"),
        (conjugate.matrix_and_vector, 3),
    ],
)
def test_dependent_rows_gaps_and_several_variables(make, folds):
    case = make()
    found = ppl.cross_validate(fit_of(case.model), folds)
    labels = np.arange(len(case.y)) if folds == "loo" else found.elpd_i["fold"]
    assert_agrees(found, case.held_out(labels))


def test_a_series_is_forecast_and_cannot_lose_its_middle():
    case = conjugate.autoregression()
    assert_agrees(ppl.cross_validate(fit := fit_of(case.model), "future"), case.forecasts(12))
    with pytest.raises(NotImplementedError, match="'y'.*AR can only lose its end"):
        ppl.cross_validate(fit)


def test_a_row_that_bounds_an_unknown_is_refitted():
    """Importance sampling sees nothing amiss, since the fit has no draws below that row."""
    y = np.array([1.5, 0.3, 2.0, 2.6, 0.9, 1.2])
    with ppl.Model() as model:
        ppl.Uniform("y", 0, ppl.Pareto("top", 3, 1), observed=y)
    exact = np.full(6, np.log(8 / 9 / 2.6))
    exact[3] = np.log(8 / 9 * 2.0**8 / 2.6**9)
    assert_agrees(ppl.cross_validate(fit_of(model), "loo"), exact)


def test_a_variable_that_uses_the_rows_does_not_give_them_away():
    x, y = np.random.default_rng(0).normal(size=(2, 6))
    with ppl.Model() as model:
        ppl.Normal("y", ppl.Normal("x", ppl.Normal("mean"), 1, observed=x), 1, observed=y)
    precision, half = 1 + 3 + 3 / 2, np.arange(6) // 3
    means = np.array([x[half != k].sum() + y[half == k].sum() / 2 for k in half]) / precision
    found = ppl.cross_validate(fit_of(model), half, var_name="x")
    assert_agrees(found, stats.norm.logpdf(x, means, np.sqrt(1 + 1 / precision)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"folds": 1}, "from 2 up"),
        ({"folds": 2.5}, "whole number"),
        ({"folds": 41}, "40 rows are too few"),
        ({"folds": "rows"}, r"none of the model's dimensions \['row'\]"),
        ({"folds": [0, 1]}, r"shape \(40,\).*shape \(2,\)"),
        ({"folds": ["a"] * 40}, "all rows are in one fold"),
        ({"folds": ["a", None] * 20}, "row 1 has no label"),
        ({"folds": "future", "min_observations": 40}, "40 times"),
        ({"forecast_horizon": 2}, 'is for `folds="future"`'),
        ({"folds": "loo", "group_by": "row"}, "number of `folds`"),
        ({"var_name": "slopes"}, "expected observed"),
    ],
)
def test_bad_arguments(fit, arguments, message):
    with pytest.raises(ValueError, match=message):
        ppl.cross_validate(fit, **arguments)
