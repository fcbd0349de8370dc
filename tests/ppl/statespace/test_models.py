"""The family in a model: its kernel, its fit, its predictions and its errors."""

import cloudpickle
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import ppl
import ppl.math as pt
from ppl import statespace as ss
from ppl.distributions import stacks
from ppl.distributions.forward import ForwardSampler
from ppl.distributions.timeseries.hidden import padded
from tests.support.densities import assert_kernel_is_right, moved_start
from tests.support.fits import fit_with, quick_fit
from tests.support.state_spaces import by_statsmodels, random_system, with_gaps

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
Family = ppl.LinearGaussianStateSpace
RNG = np.random.default_rng(0)
WALK, X = RNG.normal(size=80).cumsum(), RNG.normal(size=80)
DRAWS = 2000


def steady():
    sd, partial = ppl.HalfNormal("sd", shape=3), ppl.Uniform("partial", -1, 1, shape=2)
    parts = ss.level(sd[0]) + ss.arma(ss.ar_from_partial(partial), ppl.Normal("ma"), sd[1])
    Family("y", parts, sigma=sd[2], obs_intercept=ppl.Normal("b") * X, observed=WALK)


def series_of_their_own():
    sd = ppl.HalfNormal("sd", shape=(6, 1))
    parts = ss.level(sd * pt.exp(ppl.Normal("b") * X[:12]), initial_sigma=ppl.HalfNormal("start"))
    Family("y", parts, sigma=0.5, observed=with_gaps(1, 6, 12))


def vectors():
    system, rho = random_system(1, 2, 2), ppl.Uniform("rho", -1, 1)
    system["transition"] = system["transition"] * ppl.Normal("a", 1)
    system["obs_cov"] = pt.stack([pt.stack([1, rho]), pt.stack([rho, 1])])
    Family("y", **system, observed=with_gaps(2, 10, 2))


@pytest.mark.parametrize("build", [steady, series_of_their_own, vectors])
def test_the_kernel_and_its_gradient(build):
    with ppl.Model() as model:
        build()
    model = cloudpickle.loads(cloudpickle.dumps(model))
    assert_kernel_is_right(model, moved_start(model))


def level_system(sigma, x):
    matrices = dict.fromkeys(["transition", "design", "obs_cov"], np.eye(1))
    start = {"initial_mean": np.zeros(1), "initial_cov": 100 * np.eye(1)}
    return matrices | start | {"state_cov": sigma**2 * np.eye(1), "obs_intercept": x[:, None]}


def dated(y):
    with ppl.Model(coords={"day": np.arange(100, 100 + len(y))}) as model:
        x = ppl.Data("x", X[: len(y)], dims="day")
        parts = ss.level(ppl.HalfNormal("sd"), initial_sigma=10, initial_mean=50 * (x[0] - X[0]))
        Family("y", parts, sigma=1, obs_intercept=x, observed=y, dims="day")
    return model


def predicted(model, fit, **options):
    options = {"var_names": ["y", "y_states"], "random_seed": 1, "progressbar": False} | options
    return ppl.sample_posterior_predictive(fit, model, **options)["posterior_predictive"]


def assert_moments(draws, mean, variance):
    white = (np.asarray(draws).reshape(-1, len(mean)) - mean) / np.sqrt(variance)
    np.testing.assert_allclose([white.mean(0), white.std(0) - 1], 0, atol=5 / len(white) ** 0.5)


def test_the_posterior_is_that_of_quadrature(tmp_path):
    y = np.where(np.arange(30) % 5 == 2, np.nan, WALK[:30])
    grid = np.linspace(0.01, 4, 100)
    scores = [by_statsmodels(y[:, None], level_system(sd, X[:30])).llf for sd in grid]
    weights = np.exp(scores - grid**2 / 2)
    mean = np.average(grid, weights=weights)
    deviation = np.average((grid - mean) ** 2, weights=weights) ** 0.5
    posterior = quick_fit(dated(y), 1000, chains=2, cores=1, checkpoint=tmp_path)["posterior"]
    assert list(posterior.data_vars) == ["sd"]
    draws = posterior["sd"].values
    np.testing.assert_allclose([draws.mean(), draws.std()], [mean, deviation], atol=deviation / 6)


@pytest.mark.results
@pytest.mark.parametrize("first", [0, 8])
def test_states_gaps_and_forecasts_are_given_what_was_seen(first):
    y = np.r_[WALK[:3], np.nan, WALK[4:8]]
    fit = fit_with(model := dated(y), DRAWS, sd=0.7)
    scores = ppl.compute_log_likelihood(fit, model=model, extend_inferencedata=False)["y"]
    days = np.arange(100 + first, 112)
    ppl.set_data({"x": X[first:12]}, model, coords={"day": days})
    drawn = predicted(model, fit)
    expected = by_statsmodels(np.r_[y, [np.nan] * 4][:, None], level_system(0.7, X[:12]))
    mean, variance = expected.smoothed_state[0, first:], expected.smoothed_state_cov[0, 0, first:]
    assert_moments(drawn["y_states"].sel(y_state="level", day=days), mean, variance)
    assert_moments(drawn["y"] - drawn["y_states"][..., 0], X[first:12], 1)
    np.testing.assert_allclose(scores[0, 0], expected.llf_obs[scores["day"].values - 100])
    assert scores.shape[-1] == 7


def test_compiled_draws_are_those_of_numpy(monkeypatch):
    fit = fit_with(model := dated(WALK[:9]), 7, sd=0.7)
    monkeypatch.setattr(ForwardSampler, "chunk_length", lambda *_: 4)
    expected = predicted(model, fit, var_names=["y_states"])
    monkeypatch.setattr(stacks, "TO_COMPILE", -np.inf)
    actual = predicted(model, fit, var_names=["y_states"])
    np.testing.assert_allclose(actual["y_states"], expected["y_states"], rtol=1e-10)


def test_prior_states_go_with_their_series():
    options = {"var_names": ["y", "y_states"], "return_inferencedata": False, "random_seed": 1}
    drawn = ppl.sample_prior_predictive(DRAWS, dated(WALK[:4]), **options)
    assert_moments(drawn["y_states"], np.zeros(4), 100 + np.arange(4))
    assert_moments(drawn["y"] - drawn["y_states"][..., 0], X[:4], 1)


def test_an_unobserved_series_goes_on_from_its_draws():
    with ppl.Model(coords={"day": [1, 2, 3]}) as model:
        Family("y", ss.arma([0.5]), dims="day")
    fit = fit_with(model, DRAWS, y=[0.0, 1.0, 4.0])
    ppl.set_data({}, model, coords={"day": [3, 4, 5]})
    drawn = predicted(model, fit)
    assert_moments(drawn["y"][..., 1:], [2, 1], [1, 1.25])
    np.testing.assert_allclose(drawn["y_states"][..., 0], drawn["y"], atol=1e-12)


def test_labelled_parameters_and_a_list_of_series():
    sigma, coords = (
        xr.DataArray([3.0, 1, 2], {"shop": [*"cab"]}),
        {"shop": [*"abc"], "day": [1, 2, 3]},
    )
    with ppl.Model(coords=coords):
        y = [WALK[:3], WALK[:1], WALK[:2]]
        rv = Family("y", ss.level(0, initial_sigma=0), sigma=sigma, observed=y, dims=list(coords))
    expected = [stats.norm(0, k + 1).logpdf(series).sum() for k, series in enumerate(y)]
    np.testing.assert_allclose(ppl.logp(rv, padded(y)).eval(), expected)


def test_a_density_outside_a_variable_follows_new_gaps_and_matrices():
    data, move = ppl.shared(WALK[:20]), ppl.shared(np.eye(1))
    matrices = level_system(0.7, np.zeros(1)) | {"obs_intercept": 0, "transition": move}
    term = ppl.logp(Family.dist(**matrices, shape=data.shape), data)
    for y in (WALK[:20], with_gaps(1, 30), WALK[:1]):
        data.set_value(y), move.set_value(move.get_value() * 0.9)
        system = level_system(0.7, 0 * X[: len(y)]) | {"transition": move.get_value()}
        assert term.eval() == pytest.approx(by_statsmodels(y[:, None], system).llf)


@pytest.mark.parametrize(
    ("arguments", "bad"),
    [
        (lambda x: {"parts": ss.arma(pt.stack([0.5, x]))}, 0.6),
        (lambda x: {"parts": ss.level(x)}, -0.1),
        (lambda x: {"parts": ss.level(1), "sigma": x}, -0.1),
        (lambda x: {"parts": ss.level(x, initial_sigma=1)}, 0.0),
        (lambda x: random_system(1, 3, 1) | {"state_cov": (1 + x) * np.eye(3) - x}, 0.6),
        (
            lambda x: {"transition": x, "design": [1], "state_cov": 1, "initial_cov": "stationary"},
            2,
        ),
    ],
)
def test_invalid_unknowns_have_no_density(arguments, bad):
    x = pt.scalar("x")
    term = ppl.logp(Family.dist(**arguments(x), shape=(5, 1)), WALK[:5, None])
    assert np.isfinite(term.eval({x: 0.3}))
    assert term.eval({x: bad}) == -np.inf


MATRICES = {"transition": np.eye(2), "design": [1, 0], "state_cov": 1, "initial_cov": 1}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transition": None}, "`transition` is missing"),
        ({"transition": np.ones((2, 3))}, r"`transition` must have shape \(..., 3, 3\)"),
        ({"design": [1, 0, 0]}, r"`design` must have shape \(..., any, 2\)"),
        ({"design": np.ones((6, 2))}, r"changes with time is \(time, rows, states\)"),
        ({"design": np.ones((5, 1, 2))}, "it has 6 times, but `design` has 5"),
        ({"state_cov": [1, 1]}, "`ppl.math.diag` makes a diagonal matrix"),
        ({"state_cov": [[1, 2], [2, 1]]}, "`state_cov` must be symmetric and positive semi"),
        ({"initial_cov": [[1, 0.5], [0, 1]]}, "`initial_cov` must be symmetric"),
        ({"initial_cov": "diffuse"}, "a matrix or 'stationary'"),
        ({"initial_cov": "stationary"}, "stationary"),
        ({"initial_cov": None}, "`initial_cov` is missing"),
        ({"initial_mean": [0, 0, 0]}, r"`initial_mean` must have shape \(..., 2\)"),
        ({"sigma": -1}, "`sigma` must be at least 0"),
        ({"sigma": [1, 2]}, "it has 6 times, but `sigma` has 2"),
        ({"sigma": 1, "obs_cov": 1}, "not both"),
        ({"parts": ss.level(1)}, "give parts or `transition`, not both"),
        ({"parts": np.eye(2)}, "give matrices by keyword"),
        ({"obs_intercept": [0, 0, np.nan, 0, 0, 0]}, "must be finite, not nan in row 2"),
        ({"state_names": ["a"]}, "2 different names"),
        ({"observed": [0, np.inf]}, "must be finite"),
        ({"observed": []}, "at least 1 points in time"),
    ],
)
def test_bad_matrices_are_refused_on_their_line(change, message):
    with ppl.Model(), pytest.raises((TypeError, ValueError), match=f"'y'.*{message}"):
        Family("y", **MATRICES | {"observed": WALK[:6]} | change)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ss.season(1, 1), "`period` must be from 2"),
        (lambda: ss.season(7.5, 1), "harmonics"),
        (lambda: ss.season(7, 1, harmonics=4), "`period` of 8 or more"),
        (lambda: ss.trend(1, 1, initial_mean=[1, 2, 3]), "length 1 or 2, not 3"),
        (lambda: ss.arma([0.5, 0.5]), "`ar` must be stationary"),
        (lambda: ss.regression(X), "an axis of times, and then one of columns"),
        (lambda: ss.level(1) + X, "obs_intercept"),
        (lambda: X + ss.level(1), "obs_intercept"),
    ],
)
def test_bad_parts_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_the_default_start_is_as_vague_in_any_units():
    y, x = np.random.default_rng(0).normal(5, 1, (2, 30))

    def log_density(unit, of_x):
        parts = ss.level(0.3 * unit) + ss.regression(x[:, None] * of_x)
        with ppl.Model() as model:
            ppl.LinearGaussianStateSpace("y", parts, sigma=unit, observed=y * unit)
        return model.logp().eval() + 30 * np.log(unit)

    found = [log_density(*units) for units in ((1, 1), (1e12, 1e-6), (1e-12, 1e9))]
    np.testing.assert_allclose(found, found[0], 1e-9)


def test_other_values_beyond_the_default_start_are_refused():
    with pytest.raises(ValueError, match="not vague"):
        ppl.logp(ppl.LinearGaussianStateSpace.dist(ss.level(1), sigma=1, shape=3), [1e9] * 3)
