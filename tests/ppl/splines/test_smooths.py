"""A smooth's prior is its penalty, and its draws mean the same curve under any later data."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.interpolate import CubicSpline

import ppl
from ppl.results import container
from ppl.splines import at, basis, knots_of, smooth
from tests.support.fits import fit_with, predict, quick_fit
from tests.support.processes import run_python

RNG = np.random.default_rng(0)
X, OTHER = RNG.uniform(1, 9, 150), RNG.uniform(20, 50, 40)
Y = 2 + np.sin(X) + RNG.normal(0, 0.3, 150)
VALUES = {"f_sd": 0.7, "f_slope": -0.4, "f_z": RNG.normal(size=7), "w": RNG.normal(size=4), "a": 1}


def curves(x, points, **options):
    """The smooth for each coefficient in turn, in columns. A trend comes last."""
    with ppl.Model() as model:
        f = smooth("f", x, sd=1, **options)
    z, f = model["f_z"], at(f, points)
    slope = {model["f_slope"]: 0.0} if "f_slope" in model else {}
    cases = [{z: row, **slope} for row in np.eye(z.shape[0])]
    cases += [{z: np.zeros(z.shape[0]), x: 1.0} for x in slope]
    return np.column_stack([f.eval(case) for case in cases]), knots_of(f).eval()


@pytest.mark.parametrize("period", [None, 10])
def test_the_coefficients_have_equal_penalties_and_no_mean_or_trend(period):
    values, knots = curves(X, X, df=6, period=period)
    wiggles = values if period else values[:, :-1]
    assert_allclose(values.mean(0), 0, atol=1e-12)
    assert (wiggles**2).mean(0).sum() == pytest.approx(1, rel=0.01)
    if not period:
        assert_allclose(values[:, -1], stats.zscore(X), atol=1e-12)
        assert_allclose(X @ wiggles, 0, atol=1e-10)
    at_knots = curves(X, knots, df=6, period=period)[0][:, : wiggles.shape[1]]
    bend = CubicSpline(knots, at_knots, bc_type="periodic" if period else "natural").derivative(2)
    penalty = integrate.quad_vec(
        lambda t: np.outer(bend(t), bend(t)), *knots[[0, -1]], points=knots
    )
    assert_allclose(penalty[0] / penalty[0][0, 0], np.eye(wiggles.shape[1]), atol=1e-9)


@pytest.mark.parametrize(
    ("x", "period"),
    [(np.arange(48.0), 24), (np.arange(30.0) % 3, None), (np.exp(3 * stats.zscore(X)), None)],
    ids=["symmetric", "few values", "skewed"],
)
def test_neither_rounding_nor_units_change_what_a_coefficient_means(x, period):
    points = np.linspace(x.min(), x.max(), 17)
    expected = curves(x, points, df=12, period=period)[0]
    other = curves(1e3 * RNG.permutation(x), 1e3 * points, df=12, period=period and 1e3 * period)
    assert_allclose(other[0], expected, atol=1e-8)


def additive(x=X, y=Y):
    with ppl.Model() as model:
        x = ppl.Data("x", x)
        f = smooth("f", (x - x.mean()) / x.std(), 8)
        g = basis(ppl.math.log(x), 4) @ ppl.Normal("w", shape=4)
        mu = ppl.Deterministic("mu", ppl.Normal("a", 0, 5) + f + g)
        ppl.Normal("y", mu, 0.3, observed=ppl.Data("seen", y))
    return model


def mean_of(model):
    return model["mu"].eval({model[name]: x for name, x in VALUES.items()})


@pytest.mark.results
def test_each_fit_keeps_its_own_knots_and_centring(tmp_path):
    model = additive()
    first, expected = fit_with(model, **VALUES), mean_of(model)
    ppl.set_data({"x": OTHER, "seen": OTHER}, model)
    second = fit_with(model, **VALUES)
    assert_allclose(mean_of(model), mean_of(additive(OTHER, OTHER)))

    ppl.set_data({"x": OTHER[3:4]}, model)
    assert_allclose(predict(second, model, "mu")[0], mean_of(additive(OTHER, OTHER))[3:4])
    ppl.set_data({"x": X[5:6], "seen": Y[5:6]}, model)
    ppl.save(tmp_path / "fit.nc", model, first)
    rebuilt = additive(X[5:14], Y[5:14])
    for own, fit in ((model, first), ppl.load(tmp_path / "fit.nc"), (rebuilt, first)):
        assert_allclose(predict(fit, own, "mu")[0, 0], expected[5])
        assert_allclose(ppl.compute_deterministics(fit, model=own)["mu"][0, 0, 0], expected[5])
    scores = ppl.compute_log_likelihood(first, model=model, extend_inferencedata=False)
    assert_allclose(scores["y"][0, 0], stats.norm(expected[5], 0.3).logpdf(Y[5]))
    assert_allclose(predict(first, ppl.do(additive(), {"x": X[7]}), "mu"), expected[7])


@pytest.mark.results
@pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
def test_each_of_many_fits_has_its_own_knots():
    model, rows = additive(), {"first": X, "second": 3 + X**2}
    datasets = {key: {"x": x, "seen": Y} for key, x in rows.items()}
    fits = ppl.sample_many(datasets, model=model, draws=10, tune=20, chains=1, random_seed=1)
    for key, x in rows.items():
        ppl.set_data({"x": x[:9]}, model)
        assert_allclose(predict(fits[key], model, "mu"), fits[key]["posterior"]["mu"][0, :, :9])
    bare = fits.posterior.sel(dataset="second")
    for draws in (bare, container.pack({"posterior": bare})):
        with pytest.raises(ValueError, match="needs the values that 'x' had in the fit"):
            predict(draws, model, "mu")
    with pytest.warns(UserWarning, match=r"no data named \['x'\]"):
        ppl.compute_deterministics(container.pack({"posterior": bare.drop_attrs()}), model=model)


@pytest.mark.results
@pytest.mark.parametrize("kind", ["array", "shared"])
def test_other_kinds_of_x_keep_them_too(kind):
    x = np.arange(30) if kind == "array" else ppl.shared(np.arange(30.0))
    with ppl.Model() as model:
        f = smooth("f", x, 8)
    values = {name: x for name, x in VALUES.items() if name in model}
    fit, expected = fit_with(model, **values), f.eval({model[k]: x for k, x in values.items()})
    (model["f_x"] if kind == "array" else x).set_value([3, 4.5])
    assert_allclose(predict(fit, model, "f")[0, 0], expected[3])


@pytest.mark.results
@pytest.mark.parametrize("dim", ["site", None])
def test_groups_keep_their_curves_and_a_new_one_gets_its_own(dim):
    z, dates = RNG.normal(size=(2, 7)), pd.to_datetime(X, unit="D")
    with ppl.Model(coords={"site": ["b", "a"]}) as model:
        smooth("f", dates, 8, by=["b", "a"] * 75, by_dim=dim)
    fit = fit_with(model, 50, f_sd=1.0, f_slope_sd=1.0, f_slope=[0.5, -1], f_z=z)
    expected = curves(X, X[:1], df=8)[0][0] @ np.vstack([z.T, [0.5, -1]])
    ppl.set_data({"f_x": dates[[0, 0, 0]], "f_by": ["c", "a", "b"]}, model)
    drawn = predict(fit, model, "f")
    assert_allclose(drawn[:, [2, 1]], np.tile(expected, (50, 1)))
    assert drawn[:, 0].std() > 0.1


@pytest.mark.parametrize(
    ("outcome", "options", "expected"),
    [
        (lambda f: ppl.Normal.dist(ppl.Normal("a") - f), {}, 1e4 * Y.std()),
        (lambda f: ppl.Censored.dist(ppl.Laplace.dist(4 * f, 1), lower=0), {}, 2500 * Y.std()),
        (lambda f: ppl.Normal.dist(ppl.Normal("latent", f / 2)), {}, 2e4 * Y.std()),
        (lambda f: ppl.Normal.dist(f), {"sigma": 3}, 3),
        (lambda f: ppl.Normal.dist(ppl.Normal("b") * f, ppl.math.exp(f)), {}, 1),
        (lambda f: ppl.LogNormal.dist(f), {}, 1),
    ],
    ids=["added", "censored", "latent", "given", "in no units", "behind a link"],
)
def test_default_priors_follow_the_scale_of_the_outcome(outcome, options, expected):
    with ppl.Model() as model:
        model.register_rv(outcome(smooth("f", X, 4, **options)), "y", observed=1e4 * Y)
    density = [ppl.logp(model[name], expected).eval() for name in ("f_slope", "f_sd")]
    assert_allclose(density, stats.t(5, 0, expected).logpdf(expected) + np.log([1, 2]))


def test_a_new_process_can_unpickle_it(tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps(additive()))
    code = "import pickle; print(pickle.load(open('model', 'rb'))['mu'].eval().shape)"
    assert run_python(code, cwd=tmp_path).strip() == "(150,)"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": [1, 2] * 9}, "'f'.* takes 3 distinct values"),
        ({"x": [1] * 9, "knots": [2], "bounds": (0, 3)}, "an `x` that varies"),
        ({"x": X, "knots": [2, 2]}, "given 2 times"),
        ({"x": X, "by": Y}, r"z \* \(b \+ smooth"),
        ({"x": X, "by": X > 4, "by_dim": "site"}, "no dimension 'site'"),
        ({"x": X, "by": [2024, 2025] * 75}, "integers in `by` are positions"),
        ({"x": X, "sd": [1, 2]}, "`sd` must be a scalar"),
        ({"x": X, "sd": -1}, "`sd` must be"),
    ],
)
def test_mistakes_are_named(options, message):
    with ppl.Model(), pytest.raises((ValueError, TypeError), match=message):
        smooth("f", **options)


@pytest.mark.results
def test_the_posterior_is_that_of_quadrature():
    with ppl.Model() as model:
        ppl.Normal("y", ppl.Normal("a", 0, 5) + smooth("f", X, 10), 0.3, observed=Y)
    fit = quick_fit(model, 1000)
    assert not fit["sample_stats"]["diverging"].any()
    # The curves are orthogonal to the intercept and the trend, so those two drop out.
    wiggles, sds = curves(X, X, df=10)[0][:, :-1], np.linspace(0.05, 8, 400)
    left, sizes, _ = np.linalg.svd(wiggles, full_matrices=False)
    signal = (sds[:, None] * sizes) ** 2
    weights = stats.norm(0, np.sqrt(signal + 0.09)).pdf(Y @ left).prod(1) * stats.t.pdf(
        sds / Y.std(), 5
    )
    weights /= weights.sum()
    assert fit["posterior"]["f_sd"].mean() == pytest.approx(weights @ sds, rel=0.03)
    rest = left @ (weights @ (signal / (signal + 0.09)) * (Y @ left))
    trend = stats.zscore(X) * fit["posterior"]["f_slope"].values.mean()
    assert_allclose(fit["posterior"]["f"].values.mean((0, 1)), trend + rest, atol=0.01)
