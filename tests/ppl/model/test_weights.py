"""Whole-number weights give the density of repeated rows, by whatever route it is computed."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import ppl
from ppl_core import ops
from tests.support.densities import compiled_density
from tests.support.planned import Planned
from tests.support.saved import restored

pytestmark = pytest.mark.filterwarnings("ignore::ppl.errors.ImputationWarning")

N = 48
rng = np.random.default_rng(0)
X, Y, GROUP = rng.normal(size=N), rng.normal(size=N), np.arange(N) // 3
COUNTS, PAIRS = rng.poisson(2, N), rng.normal(size=(N, 2))
W = np.tile([1, 3, 0, 2, 1, 1], N // 6)
ALL, REPEATED = np.arange(N), np.repeat(np.arange(N), W)


def where_dropped(value, others):
    return np.where(W == 0, value, others)


def gapped(values, gaps):
    return np.where(gaps, np.nan, values)


def line(rows):
    return ppl.Normal("a") + ppl.Normal("b") * X[rows]


def squares(rows, **weights):
    mu = line(rows) + ppl.Normal("effect", shape=2)[GROUP[rows] % 2]
    y = where_dropped(np.inf, Y)
    ppl.Normal("y", mu, ppl.HalfNormal("s"), observed=y[rows], **weights)


def merged_rows(rows, **weights):
    logit = ppl.Normal("a", shape=2)[GROUP[rows] % 2]
    ppl.Bernoulli("y", logit_p=logit, observed=where_dropped(7, Y > 0)[rows], **weights)


def invalid_where_dropped(rows, **weights):
    rate = ppl.math.sqrt(ppl.HalfNormal("a") * where_dropped(-1, 1 + X**2)[rows])
    ppl.Poisson("y", rate, observed=where_dropped(-1, COUNTS)[rows], **weights)


def latent_normals(rows, **weights):
    mu = line(rows) + ppl.Normal("effect", 0, ppl.HalfNormal("tau"), shape=N)[rows]
    ppl.Normal("y", mu, ppl.HalfNormal("s"), observed=where_dropped(np.inf, Y)[rows], **weights)


def labels(rows, **weights):
    mu = ppl.Normal("mu", shape=2)[ppl.Bernoulli("z", 0.3, shape=N // 3)[GROUP[rows]]]
    ppl.LogNormal("y", mu, observed=where_dropped(-1, np.exp(Y))[rows], **weights)


def change_point(rows, **weights):
    rates, point = ppl.Exponential("rate", shape=2), ppl.DiscreteUniform("point", 0, N)
    rate = ppl.math.switch(point > rows, rates[0], rates[1])
    ppl.Poisson("y", rate, observed=COUNTS[rows], **weights)


def bound_by_data(rows, **weights):
    y = where_dropped(50, abs(Y))
    ppl.Uniform("y", 0, ppl.HalfNormal("top", 9), observed=y[rows], **weights)


def missing(rows, **weights):
    y = gapped(Y, ALL % 5 == 0)
    ppl.StudentT("y", 4, mu=line(rows), observed=y[rows], **weights)


def vectors(rows, **weights):
    cov = ppl.HalfNormal("s") * np.eye(2) + 0.5
    y = gapped(PAIRS, (ALL % 5 == 0)[:, None])
    ppl.MvNormal("y", ppl.Normal("mu", shape=2), cov, observed=y[rows], **weights)


def compound(rows, **weights):
    mixture = ppl.NormalMixture.dist([0.3, 0.7], ppl.Normal("mu", shape=2))
    ppl.Censored("y", mixture, upper=1, observed=np.minimum(Y, 1)[rows], **weights)
    ppl.CustomDist("z", line(rows), logp=lambda y, m: -abs(y - m), observed=Y[rows], **weights)


def intervals(rows, **weights):
    lower, upper = gapped(Y, ALL % 5 == 0), gapped(Y + where_dropped(-1, COUNTS), ALL % 7 == 0)
    dist = ppl.Logistic.dist(line(rows))
    ppl.IntervalCensored("y", dist, lower=lower[rows], upper=upper[rows], **weights)


def built(build, rows=ALL, **weights):
    with ppl.Model() as model:
        build(rows, **weights)
    return model


BUILDS = [
    squares, merged_rows, invalid_where_dropped, latent_normals, labels, change_point,
    bound_by_data, missing, vectors, compound, intervals,
]  # fmt: skip


@pytest.mark.parametrize("build", BUILDS)
def test_weights_give_the_density_and_gradient_of_repeated_rows(build):
    weighted, repeated = Planned(built(build, weights=W)), Planned(built(build, REPEATED))
    assert weighted.plan.integrated == repeated.plan.integrated
    assert weighted.plan.position.bounds.keys() == repeated.plan.position.bounds.keys()
    assert np.isfinite(weighted()).all()
    np.testing.assert_allclose(weighted(), repeated(), rtol=1e-11)
    np.testing.assert_array_equal(Planned(restored(built(build, weights=W)))(), weighted())
    if build in (squares, merged_rows):
        assert max(weighted.sizes_of(ops.multiply)) <= 16
    assert ("effect" in weighted.plan.integrated) == (build is latent_normals)
    assert bool(weighted.plan.position.bounds) == (build is bound_by_data)


def test_a_kernel_drops_a_row_whose_density_and_gradient_are_not_finite():
    kernel, _ = compiled_density(built(invalid_where_dropped, weights=W))
    expected = Planned(built(invalid_where_dropped, REPEATED))([0.2])
    np.testing.assert_allclose(np.hstack(kernel(np.array([0.2]))), expected, rtol=1e-12)


def test_a_weight_repeats_only_what_was_seen_of_a_vector():
    cov, y = np.array([[1, 0.5], [0.5, 2]]), [[0.3, np.nan], [1, 2], [np.nan, np.nan], [np.nan, 4]]
    with ppl.Model() as model:
        ppl.MvNormal("y", ppl.Normal("mu", shape=2), cov, observed=y, weights=[3, 2, 5, 0])
    joint = stats.multivariate_normal([0, 0], cov).logpdf([[0.3, 1], [1, 2], [1, 1], [1, 4]])
    expected = joint * [1, 2, 1, 1] + [2, 0, 0, -1] * stats.norm.logpdf(
        [0.3, 0, 0, 4], 0, 2 ** np.array([0, 0, 0, 0.5])
    )
    point = {"mu": np.zeros(2), "y_unobserved": np.ones(4)}
    term = model.logp("y_observed", sum=False)[0].eval(point)
    np.testing.assert_allclose(term, expected)
    fit = xr.Dataset({"mu": (("chain", "draw", "k"), np.zeros((1, 1, 2)))})
    scores = ppl.compute_log_likelihood(fit, model=model, extend_inferencedata=False)
    np.testing.assert_allclose(
        scores["y_observed"][0, 0], [3 * stats.norm.logpdf(0.3), 2 * joint[1]]
    )


def normal(y=(1.0, 2.0, 4.0), coords=None, **options):
    with ppl.Model(coords=coords) as model:
        ppl.Normal("y", ppl.Normal("mu"), observed=y, **options)
    return model


def term(model):
    return model.logp("y", sum=False)[0].eval({"mu": 0.0})


def test_weights_come_as_users_hold_them():
    import polars as pl

    expected = [0.5, 0, 2] * stats.norm.logpdf([1, 2, 4])
    coords = {"row": list("abc")}
    shuffled = xr.DataArray([2, 0.5, 0], {"row": list("cab")}, "row")
    for weights in (pd.Series([0.5, 0, 2], [7, 3, 5], "Float64"), pl.Series([0.5, 0, 2]), shuffled):
        model = normal(coords=coords, dims="row", weights=weights)
        np.testing.assert_allclose(term(model), expected)
    np.testing.assert_allclose(term(normal(weights=0.5)), 0.5 * stats.norm.logpdf([1, 2, 4]))
    table = normal(np.ones((3, 3)), weights=[[0.5], [0], [2]])
    np.testing.assert_allclose(term(table)[:, 2], np.array([0.5, 0, 2]) * stats.norm.logpdf(1))
    for other in (model.copy(), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(term(other), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, -2, 1]}, r"'y': `weights` must be at least 0, not -2.0 in row 1"),
        ({"weights": [1, 1, None]}, "must be finite, not nan in row 2"),
        ({"weights": [np.inf, 1, 1]}, "must be finite, not inf in row 0"),
        ({"weights": [1, 1, -1], "y": [np.nan, 1, 1]}, "not -1.0 in row 2"),
        ({"weights": [1, 1]}, r"must have shape \(3,\), or be one number, but have shape \(2,\)"),
        ({"weights": np.ones((3, 1))}, r"but have shape \(3, 1\)"),
        ({"weights": [1, 2, 3], "y": np.ones((3, 3))}, r"weights\[:, None\]"),
        ({"weights": [1, 2, 3], "y": None}, "with `observed`"),
        ({"weights": ppl.HalfNormal.dist()}, "must be data"),
    ],
)
def test_bad_weights_raise_on_their_line(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        normal(**options)


def test_weights_that_add_up_to_a_population_are_pointed_out():
    with pytest.warns(UserWarning, match="about 2,000 times.*divide them by their mean"):
        normal(weights=[1000.5, 2000, 3000])


def test_a_label_for_each_weighted_row_is_pointed_out():
    with ppl.Model() as model, pytest.warns(UserWarning, match="share one value of 'z'"):
        ppl.Normal("y", ppl.Bernoulli("z", 0.5, shape=3), observed=[0, 1, 2], weights=[1, 5, 2])
        model.logp()


def test_a_family_keeps_a_parameter_of_its_own_that_is_named_weights():
    class Blend(ppl.Normal):
        @classmethod
        def dist(cls, weights, **kwargs):
            return super().dist(np.dot(weights, [1, 2]), **kwargs)

    with ppl.Model() as model:
        Blend("y", weights=[1, 1], observed=[3.0, 3.0])
    assert model.logp().eval() == pytest.approx(2 * stats.norm.logpdf(0))


def test_observe_takes_weights_and_keeps_those_that_a_variable_had():
    plain = stats.norm.logpdf([0, 1, 2])
    model = ppl.observe(normal(None), {"y": [0, 1, 2]}, weights={"y": [1, 2, 3]})
    np.testing.assert_allclose(term(model), [1, 2, 3] * plain)
    np.testing.assert_allclose(term(ppl.observe(model, {"y": [2, 1, 0]})), [1, 2, 3] * plain[::-1])
    np.testing.assert_allclose(
        term(ppl.observe(model, {"y": [0, 1, 2]}, weights={"y": None})), plain
    )
    with pytest.raises(ValueError, match="get no observations"):
        ppl.observe(model, {"y": [0, 1, 2]}, weights={"mu": 2})


@pytest.mark.results
def test_weights_follow_set_data_and_predictions_need_none():
    with ppl.Model() as model:
        x, y = ppl.Data("x", [0.0, 1, 2]), ppl.Data("seen", [1.0, 2, 4])
        ppl.Normal("y", ppl.Normal("mu") * x, 1e-3, observed=y, weights=ppl.Data("w", [1.0, 1, 1]))
        before = term(model)
        ppl.set_data({"w": [2, 0, 0.5]})
        np.testing.assert_allclose(term(model), [2, 0, 0.5] * before)
        ppl.set_data({"x": [5, 6], "seen": [np.nan, 0]})
        fit = xr.Dataset({"mu": (("chain", "draw"), [[2.0]])})
        new = ppl.sample_posterior_predictive(fit, var_names=["y"], random_seed=1)
        np.testing.assert_allclose(new.posterior_predictive["y"][0, 0], [10, 12], atol=0.01)
        for refit in (model.logp, lambda: ppl.compute_log_likelihood(new)):
            with pytest.raises(ValueError, match=r"`weights` must have shape \(2,\)"):
                refit()
        ppl.set_data({"w": [1, -1]})
        with pytest.raises(ValueError, match=r"not -1\.0 in row 1"):
            model.logp()


def test_what_weights_cannot_mean_is_refused():
    with pytest.raises(NotImplementedError, match="repeat the rows"):
        ppl.calibrate(normal(weights=[1, 2, 1]))
    with ppl.Model() as model:
        x = ppl.Normal("x", observed=[1, np.nan, np.nan])
        ppl.Normal("y", ppl.Normal("b") * x, observed=[1, 2, 3], weights=[2, 1, 3])
        with pytest.raises(NotImplementedError, match="predictor 'x' is missing in row 2"):
            model.logp()
        with pytest.raises(NotImplementedError, match="lacks only some elements in row 0"):
            ppl.Dirichlet("d", np.ones(3), observed=[[0.2, np.nan, np.nan]], weights=[2])


@pytest.mark.results
def test_a_row_is_left_out_with_all_its_weight():
    y, weights = gapped(Y[:12], ALL[:12] == 4), W[:12]
    counts = np.where(np.isnan(y), 0, weights)

    def log_evidence(counts):
        total, first, second = [counts @ Y[:12] ** k for k in range(3)]
        return -0.5 * (
            total * np.log(2 * np.pi) + second - first**2 / (total + 1) + np.log1p(total)
        )

    rows = np.flatnonzero(counts)
    expected = [log_evidence(counts) - log_evidence(counts * (ALL[:12] != i)) for i in rows]
    model, quiet = normal(y, weights=weights), {"cores": 1, "progressbar": False}
    fit = ppl.sample(model=model, chains=2, random_seed=1, quiet=True, **quiet)
    scores = fit.log_likelihood["y_observed"]
    assert scores["y_observed_dim_0"].values.tolist() == rows.tolist()
    plain = stats.norm.logpdf(y[rows], fit.posterior["mu"].values[..., None])
    np.testing.assert_allclose(scores, weights[rows] * plain)
    for folds in ("loo", ALL[:12]):
        found = ppl.cross_validate(fit, folds, **quiet)
        np.testing.assert_allclose(found.elpd_i, expected, atol=0.05)
