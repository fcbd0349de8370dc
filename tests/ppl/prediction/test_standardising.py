"""Centres and scales are those of the fit. Totals, running sums and lags follow the new rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppl
import ppl.math as pt
from ppl.results.container import group_of
from tests.support.fits import fit_with, predict, quick_fit

pytestmark = [
    pytest.mark.results,
    pytest.mark.filterwarnings("ignore::ppl.errors.ImputationWarning"),
]
RNG = np.random.default_rng(0)
OLD, NEW = RNG.gamma(3, size=(6, 3)), 10 + RNG.gamma(3, size=(6, 3))

# Each takes the rows, those from which statistics come, and the library.
FORMS = {
    "z-score": lambda x, s, lib: (x - s.mean(axis=0)) / s.std(axis=0),
    "ddof and keepdims": lambda x, s, lib: (x - s.mean(0, keepdims=True)) / (2 * s.std(0, ddof=1)),
    "all elements": lambda x, s, lib: (x - s.mean()) / s.var(),
    "columns": lambda x, s, lib: (lib.log(x[:, 0]) - lib.log(s[:, 0]).mean())[:, None] + 0 * x,
    "transposed": lambda x, s, lib: (x.T - s.T.mean(axis=1)[:, None]).T,
    "range": lambda x, s, lib: (x - s.min(axis=0)) / (s.max(axis=0) - s.min(axis=0)),
    "median": lambda x, s, lib: (x - lib.median(s, 0)) / lib.median(abs(s - lib.median(s, 0)), 0),
    "quantile": lambda x, s, lib: lib.minimum(x - 10, lib.quantile(s, 0.9)) + (x > lib.median(s)),
    "by hand": lambda x, s, lib: x - s.sum(axis=0) / s.shape[0],
    "a written count": lambda x, s, lib: x - s.sum(axis=0) / 6 + x.sum(axis=0) / 5,
    "weighted": lambda x, s, lib: x - (s * s).sum(axis=0) / s.sum(axis=0),
    "multiplied out": lambda x, s, lib: 2 * x - 2 * s.mean(axis=0),
    "share": lambda x, s, lib: x / x.sum(axis=0),
    "running sum": lambda x, s, lib: (x - s.mean(axis=0)).cumsum(axis=0),
    "lag": lambda x, s, lib: x - lib.concatenate([x[:1], x[:-1]]),
    "within a row": lambda x, s, lib: (x - x.mean(1, keepdims=True)) / x.max(axis=1)[:, None],
    "position": lambda x, s, lib: x / s.max(axis=0) + x.argmax(axis=0),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_predictor(form):
    with ppl.Model() as model:
        x = ppl.Data("x", OLD)
        mu = ppl.Deterministic("mu", FORMS[form](x, x, pt) @ ppl.Normal("b", shape=3))
        ppl.Normal("y", mu, 1e-9, observed=np.zeros(6))
    fit = fit_with(model, b=[1.0, 2.0, 3.0])
    for rows in (NEW, NEW[:3], NEW[:1]):
        model.set_data("x", rows)
        expected = FORMS[form](rows, OLD, np) @ [1, 2, 3]
        assert_allclose(predict(fit, model)[0], expected, atol=1e-7)
        assert_allclose(ppl.compute_deterministics(fit, model=model)["mu"][0, 0], expected)


def test_inside_a_recurrence_and_above_a_latent_variable():
    with ppl.Model() as model:
        x, b = ppl.Data("x", [1.0, 2, 6]), ppl.Normal("b")
        path, _ = ppl.scan(lambda row, total: total + b * (row - x.mean()), x, [0.0])
        ppl.Deterministic("path", path)
        ppl.Normal("latent", b * x.max() + x.sum(), 1e-9)
    fit = fit_with(model, b=1.0, latent=0.0)
    model.set_data("x", [7.0, 9.0])
    assert_allclose(predict(fit, model, "path")[0], [4, 10])
    assert_allclose(predict(fit, model, "latent"), 25)


def standardised():
    with ppl.Model() as model:
        x, y = ppl.Data("x", OLD[:, 0]), ppl.Data("seen", OLD[:, 1])
        centre, b = ppl.Deterministic("centre", x.mean()), ppl.Normal("b")
        mu = b * ppl.Deterministic("z", (x - centre) / x.std())
        ppl.Normal("y", y.mean() + mu, y.std(), observed=y)
        ppl.Deterministic("intercept", -b * x.mean() / x.std())
        ppl.Deterministic("reported", pt.stack([mu.mean(), mu.std(), mu.max(), x.sum()]))
    return model


def z_of(rows):
    return (rows - OLD[:, 0].mean()) / OLD[:, 0].std()


def test_what_is_only_reported_follows_the_new_rows():
    model = standardised()
    fit = fit_with(model, b=2.0)
    model.set_data("x", NEW[:4, 0])
    mu = 2 * z_of(NEW[:4, 0])
    expected = [mu.mean(), mu.std(), mu.max(), NEW[:4, 0].sum()]
    assert_allclose(predict(fit, model, "reported")[0], expected)
    assert_allclose(predict(fit, model, "intercept"), 2 * z_of(0))


@pytest.mark.parametrize("count", [1, 4])
def test_held_out_rows_are_scored_on_the_scale_of_the_fit(count):
    model = standardised()
    fit = fit_with(model, b=2.0)
    x, y = NEW[:count, 0], NEW[:count, 1]
    ppl.set_data({"x": x, "seen": y}, model)
    scores = ppl.compute_log_likelihood(fit, model=model, extend_inferencedata=False)
    expected = stats.norm.logpdf(y, OLD[:, 1].mean() + 2 * z_of(x), OLD[:, 1].std())
    assert_allclose(scores["y"][0, 0], expected)


def test_an_intervention_keeps_the_scale():
    model = standardised()
    fit = fit_with(model, b=2.0)
    for shared in (True, False):
        flat = ppl.do(model, {"x": 3.0}, make_interventions_shared=shared)
        assert_allclose(predict(fit, flat, "z"), z_of(3.0))
    with pytest.warns(UserWarning, match="do_x"):
        shifted = ppl.do(model, {"x": model["x"] + 1})
    assert_allclose(predict(fit, shifted, "z")[0], z_of(OLD[:, 0] + 1))


def test_a_stored_fit_and_a_posterior_on_its_own(tmp_path):
    import arviz

    model = standardised()
    fit = quick_fit(model, draws=5, chains=1, var_names=["b"])
    fit.to_netcdf(tmp_path / "fit.nc")
    posterior = group_of(fit, "posterior")
    model.set_data("x", NEW[:, 0])
    for draws in (arviz.from_netcdf(tmp_path / "fit.nc"), posterior):
        assert_allclose(predict(draws, model, "z")[0], z_of(NEW[:, 0]))
    with pytest.warns(UserWarning, match="'x'.*defined with"):
        computed = ppl.compute_deterministics([{"b": 1.0}], model=model)
    assert_allclose(computed["z"][0, 0], z_of(NEW[:, 0]))

    refit = group_of(quick_fit(model, draws=5, chains=1), "posterior")
    assert_allclose(predict(refit, model, "z")[0], stats.zscore(NEW[:, 0]))
    model.set_data("x", NEW[:, 1])
    with pytest.raises(ValueError, match="'x' had in the fit.*whole result"):
        predict(refit, model, "z")


def test_a_trend_over_a_dimension_and_an_imputed_predictor():
    with ppl.Model(coords={"week": range(3)}) as model:
        t = pt.arange(model.dim_lengths["week"])
        x = ppl.Normal("x", observed=ppl.Data("seen", [1, np.nan, 5], dims="week"), dims="week")
        mu = ppl.Normal("b") * t / t.max() + x - x.mean()
        ppl.Normal("y", mu, 1e-9, observed=np.zeros(3))
    fit = fit_with(model, b=10.0, x_unobserved=[6.0])
    ppl.set_data({"seen": [4.0, 5, 6, 7]}, model, coords={"week": range(4)})
    assert_allclose(predict(fit, model)[0], [0, 6, 12, 18], atol=1e-7)
