"""The bases are SciPy's, with the right ends, and a product with one makes no matrix."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline, CubicSpline

import ppl
from ppl.splines import at, basis, knots_of, smooth
from ppl_core.graph.extents import specialise
from ppl_core.graph.walk import toposort
from tests.support.densities import assert_kernel_is_right, moved_start

RNG = np.random.default_rng(0)
X = RNG.gamma(2, size=200)
TOLERANCE = {"rtol": 0, "atol": 1e-12}


def by_scipy(x, knots, degree):
    return BSpline.design_matrix(x, np.pad(knots, degree, "edge"), degree).toarray()


@pytest.mark.parametrize("degree", range(8))
def test_the_basis_is_scipys_on_quantiles(degree):
    knots = np.quantile(X, np.linspace(0, 1, 6))
    whole = basis(X, 5 + degree, degree=degree, intercept=True)
    assert_allclose(knots_of(whole).eval(), knots, **TOLERANCE)
    assert_allclose(whole.eval(), by_scipy(X, knots, degree), **TOLERANCE)
    assert_array_equal(basis(X, 4 + degree, degree=degree).eval(), whole.eval()[:, 1:])


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1.7e9, 1), (0, 1e-150), (0, 1e150)])
def test_given_knots_may_be_unsorted_and_repeated_on_any_scale(shift, scale):
    x, knots = shift + scale * np.arange(41.0), shift + scale * np.array([-1, 3, 8, 8, 30, 50.0])
    ours = basis(x, knots=knots[[4, 2, 1, 3]], bounds=knots[[0, -1]], intercept=True)
    assert_allclose(ours.eval(), by_scipy(x, knots, 3), **TOLERANCE)


@pytest.mark.parametrize("df", [2, 3, 4, 9])
@pytest.mark.parametrize("ends", ["natural", "periodic"])
def test_natural_and_cyclic_functions_are_scipys_interpolants_of_their_values(ends, df):
    options = {"natural": True} if ends == "natural" else {"period": 12}
    whole = basis(X, df, intercept=True, **options)
    knots, values = knots_of(whole).eval(), whole.eval()
    expected = CubicSpline(knots, at(whole, knots).eval(), bc_type=ends)(X)
    assert_allclose(values, expected, **TOLERANCE)
    assert_allclose(values.sum(1), 1, **TOLERANCE)
    assert np.linalg.matrix_rank(values) == df and values.min() > -1e-15
    assert_array_equal(basis(X, df - 1, **options).eval(), values[:, 1:])


def test_a_cycle_repeats_and_its_two_ends_are_one_knot():
    cycle = basis(X, knots=[1, 2.5, 7, 13], period=12)
    assert cycle.shape[1] == 2
    assert_allclose(at(cycle, X - 36).eval(), cycle.eval(), **TOLERANCE)
    assert_allclose(at(cycle, X[0] + 12).eval(), cycle.eval()[0], **TOLERANCE, strict=True)


@pytest.mark.parametrize("natural", [False, True])
def test_beyond_the_bounds_it_follows_its_tangent_or_stays(natural):
    ends, steps = np.array([X.min(), X.max()]), np.array([-5.0, 40.0])
    linear, flat = (basis(X, 5, natural=natural, extrapolate=k) for k in ("linear", "constant"))
    values = at(linear, ends).eval()
    slopes = (values - at(linear, ends - 1e-9 * steps).eval()) / 1e-9
    assert_allclose(at(linear, ends + steps).eval(), values + slopes, atol=1e-5)
    assert_allclose(at(flat, ends + steps).eval(), values, **TOLERANCE)


def test_ties_give_the_quantiles_of_the_distinct_values():
    tied = basis(np.r_[np.zeros(100), np.arange(9)], 6)
    assert_allclose(knots_of(tied).eval(), [0, 2, 4, 6, 8])


def test_dates_count_in_days():
    dates = pd.Series(pd.date_range("2025-03-01", periods=30, freq="17h"))
    days, knot = 20148 + np.arange(30) * 17 / 24, datetime.date(2025, 3, 11)
    expected = basis(days, knots=[20158]).eval()
    zoned = dates.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for x in (dates, zoned, dates.tolist(), pl.Series(dates.to_numpy())):
        assert_allclose(basis(x, knots=[knot]).eval(), expected, atol=1e-10)
    with ppl.Model():
        assert_allclose(basis(ppl.Data("t", dates), knots=[str(knot)]).eval(), expected, atol=1e-10)
    for week in (7, datetime.timedelta(weeks=1), pd.Timedelta("7D"), np.timedelta64(168, "h")):
        weekly = basis(dates, 4, period=week)
        assert_allclose(weekly.eval(), basis(days, 4, period=7).eval(), atol=1e-10)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X, {}, "one of `df` and `knots`"),
        (X, {"df": 5, "knots": [1]}, "one of `df` and `knots`"),
        (X, {"df": 2}, "`df` must be from 3 to 1,000"),
        (X, {"df": 5.5}, "`df` must be an integer"),
        (X, {"df": 5, "degree": 2, "natural": True}, "is cubic"),
        (X, {"df": 5, "extrapolate": "cubic"}, "`extrapolate` is one of"),
        (X, {"df": 5, "bounds": (3, 1)}, "a lower and a higher"),
        (X, {"df": 5, "period": 0}, "`period` must be a positive"),
        (X, {"df": 5, "period": 7, "bounds": (0, 7)}, "has no `bounds`"),
        (X, {"knots": [0, 3, 9], "period": 7}, "within one period"),
        (X, {"knots": [1, 99]}, "99 is not strictly between the bounds"),
        (X, {"knots": [1] * 5}, "given 5 times"),
        (X, {"knots": [np.nan]}, "`knots` must be finite"),
        (X, {"knots": 5}, "`knots` must be a list"),
        ([1, 2, None], {"knots": [1.5], "bounds": (0, 3)}, "`x` must be finite, not nan in row 2"),
        ([2, 2], {"df": 4}, "two distinct values"),
        ([1, 2, 3] * 9, {"df": 5}, "takes 6 distinct values .* there are 3"),
        (["a", "b"], {"df": 5}, "needs numbers"),
        (ppl.Normal.dist(shape=3), {"df": 5}, "give `bounds="),
        (X, {"knots": ppl.Normal.dist(shape=2)}, "`knots` must be data"),
    ],
)
def test_mistakes_are_named(x, options, message):
    with pytest.raises((ValueError, TypeError, NotImplementedError), match=message):
        basis(x, **options)


@pytest.mark.parametrize("options", [{}, {"natural": True}, {"period": 3}, {"degree": 0}])
def test_products_never_make_the_matrix(options):
    with ppl.Model():
        B, w = basis(ppl.Data("x", X), 30, **options), RNG.normal(size=(30, 2))
    dense = B.eval()
    for product in (lambda B: B @ w[:, 0], lambda B: w.T @ B.T, lambda B: ppl.math.dot(B, w)):
        assert_allclose(product(B).eval(), ppl.math.as_tensor(product(dense)).eval(), **TOLERANCE)
        nodes = toposort(specialise([product(B)]))
        assert max(x.static_size for x in nodes if len(X) in x.shape) <= 2 * len(X)


def test_gradients_in_the_coefficients_and_in_an_unknown_x():
    with ppl.Model() as model:
        x = ppl.Normal("x", np.linspace(-2, 2, 9))
        w = ppl.Normal("w", shape=5)
        known = basis(X[:9], 5) @ w + smooth("f", X[:9], 4, by=np.arange(9) % 2)
        unknown = (basis(x, 5, period=3) * w).sum(1) + smooth("g", x, 4, bounds=(-1, 1))
        ppl.Normal("y", known + unknown, observed=X[9:18])
    assert_kernel_is_right(model, moved_start(model))
