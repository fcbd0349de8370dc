"""The density and the smoother, against statsmodels and against exact arithmetic."""

import numpy as np
import pytest
from statsmodels.tsa.statespace.sarimax import SARIMAX
from statsmodels.tsa.statespace.structural import UnobservedComponents

import ppl
from ppl import statespace as ss
from ppl.distributions.leaves import distribution_of
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import constant
from ppl_core.graph.walk import toposort
from ppl_core.ops.loop import FINAL, LOOP
from tests.support.state_spaces import (
    by_statsmodels,
    exactly,
    random_system,
    scores,
    smoothed,
    smoothed_mean,
    with_gaps,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
dist = ppl.LinearGaussianStateSpace.dist
WALK = np.random.default_rng(0).normal(size=60).cumsum()

SYSTEMS = {
    "one reading": random_system(1, 3, 1),
    "correlated noise": random_system(2, 2, 3),
    "changing with time": random_system(3, 3, 2, times=(9,)),
    "singular shocks": random_system(4, 4, 2, rank=1),
    "no noise": random_system(5, 3, 2) | {"obs_cov": np.zeros((2, 2))},
    "singular noise": random_system(6, 3, 2) | {"obs_cov": np.array([[1.0, 2], [2, 4]])},
    "known start": random_system(7, 2, 1) | {"initial_cov": np.zeros((2, 2))},
    "singular start": random_system(8, 3, 1) | {"initial_cov": np.ones((3, 3))},
    "many readings": random_system(9, 2, 13),
    "many states": random_system(10, 12, 1, rank=2),
}


@pytest.mark.parametrize(
    ("name", "share"), [("correlated noise", 0), *[(name, 0.3) for name in SYSTEMS]]
)
def test_density_and_smoother_are_those_of_statsmodels(name, share):
    system = SYSTEMS[name]
    y = with_gaps(11, 9, system["design"].shape[-2], share=share)
    if share:
        y[[4, -1]] = np.nan
    rv, expected = dist(**system, shape=y.shape), by_statsmodels(y, system)
    np.testing.assert_allclose(scores(rv, y), expected.llf_obs, rtol=1e-9, atol=1e-12)
    assert ppl.logp(rv, y).eval() == pytest.approx(expected.llf, rel=1e-10)
    mean, cov = smoothed(rv, y)
    np.testing.assert_allclose(mean, expected.smoothed_state.T, atol=1e-8)
    np.testing.assert_allclose(cov, expected.smoothed_state_cov.T, atol=1e-8)


@pytest.mark.parametrize("gaps", ["ragged", "same gaps", "own gaps"])
@pytest.mark.parametrize("own", [None, "state_cov", "obs_intercept", "initial_cov"])
def test_each_series_of_a_batch_is_filtered_as_if_alone(own, gaps):
    system, y = random_system(1, 2, 2), with_gaps(2, 3, 8, 2, share=0.3 * (gaps == "own gaps"))
    y[0, 5:], y[2, 1:] = np.nan, np.nan
    if gaps == "same gaps":
        y[:, 3, 0] = np.nan
    alone = [system | ({own: system[own] * k} if own else {}) for k in (1, 2, 3)]
    if own:
        stacked = np.array([x[own] for x in alone])
        system = system | {own: stacked if own == "initial_cov" else stacked[:, None]}
    rv = dist(**system, shape=y.shape)
    expected = [by_statsmodels(*pair) for pair in zip(y, alone, strict=True)]
    np.testing.assert_allclose(ppl.logp(rv, y).eval(), [x.llf for x in expected], rtol=1e-10)
    means = [x.smoothed_state.T for x in expected]
    np.testing.assert_allclose(smoothed_mean(rv, y), means, atol=1e-9)


def loops_of(term):
    return [x for x in toposort([term]) if x.op is LOOP]


def test_ragged_series_share_one_recursion_of_covariances():
    y = np.tile(WALK, (7, 1))
    y[np.arange(60) >= np.arange(10, 80, 10)[:, None]] = np.nan
    term = ppl.logp(dist(ss.trend(1, 0.1), sigma=1, shape=y.shape), y)
    assert sorted(x.inputs[1].shape for x in loops_of(term)) == [(), (), (2, 2), (7,), (7,)]


@pytest.mark.parametrize("gap", [0, 100])
def test_the_steady_state_changes_only_rounding(gap):
    y = np.random.default_rng(1).normal(size=200).cumsum()
    y[gap] = np.nan
    sigma = ppl.shared(1.0)
    rv = dist(ss.level(sigma, initial_sigma=3) + ss.arma([0.5], [0.3]), sigma=0.5, shape=200)
    term, series = ppl.logp(rv, y), distribution_of(rv)
    stopping = [x for x in loops_of(term) if x.shape[0] > 150]
    ends = evaluate([FINAL(x, attr=len(x.inputs) // 2 - 1) for x in stopping])
    assert gap < min(ends) < gap + 80
    plain = series.logp_by_time(constant(y), **series.params).sum()
    values = evaluate([term, ppl.grad(term, sigma), plain, ppl.grad(plain, sigma)])
    np.testing.assert_allclose(values[:2], values[2:], rtol=1e-12)


def test_a_variance_that_is_slow_to_show_is_not_taken_for_steady():
    system = {
        "transition": np.eye(5, k=1),
        "design": np.eye(5)[:1],
        "state_cov": np.diag([0, 0, 0, 0, 4.0]),
        "obs_cov": np.eye(1),
        "initial_mean": np.zeros(5),
        "initial_cov": np.zeros((5, 5)),
    }
    expected = by_statsmodels(WALK[:, None], system).llf
    assert ppl.logp(dist(**system, shape=60), WALK).eval() == pytest.approx(expected, rel=1e-12)


VAGUE = {
    "trend and season": lambda start: ss.trend(1e-3, 1e-4, **start) + ss.season(4, 0, **start),
    "slow waves": lambda start: ss.level(1e-3, **start) + ss.season(150, 0, harmonics=2, **start),
    "two levels": lambda start: ss.level(1e-3, **start) + ss.level(1e-3, **start),
    "integrated": lambda start: ss.arma([0.5], [2.0], 1e-3, differences=2, **start),
}


@pytest.mark.parametrize("name", VAGUE)
def test_a_start_that_is_1e16_times_the_noise_keeps_its_digits(name):
    y = 5 + 1e-3 * WALK
    y[[0, 2, 6, 10]] = np.nan
    rv = dist(VAGUE[name]({"initial_sigma": 1e5}), sigma=1e-3 * (name != "integrated"), shape=60)
    logp, first = exactly(y, rv)
    assert ppl.logp(rv, y).eval() == pytest.approx(logp, abs=1e-6)
    np.testing.assert_allclose(smoothed_mean(rv, y)[0], first, atol=1e-6)


def test_a_start_that_is_small_beside_the_noise_needs_no_vague_steps():
    def count(initial_sigma, y):
        return len(loops_of(ppl.logp(dist(ss.level(1, initial_sigma=initial_sigma), shape=60), y)))

    assert [count(10, WALK), count(1e4, WALK), count(10, np.arange(60) + WALK / 1e4)] == [2, 5, 5]


@pytest.mark.parametrize("harmonics", [None, 5])
def test_parts_are_the_structural_model_of_statsmodels(harmonics):
    x, start = np.random.default_rng(2).normal(size=(60, 1)), {"initial_sigma": 3.0}
    parts = ss.trend(0.5, 0.1, **start) + ss.season(11, 0.2, harmonics=harmonics, **start)
    rv = dist(parts + ss.regression(x, **start), sigma=0.7, shape=60)
    season = {"freq_seasonal": [{"period": 11, "harmonics": 5}]} if harmonics else {"seasonal": 11}
    theirs = UnobservedComponents(WALK, "lltrend", exog=x, mle_regression=False, **season)
    theirs.ssm.initialize_known(np.zeros(13), 9 * np.eye(13))
    expected = theirs.smooth([0.49, 0.25, 0.01, 0.04], return_ssm=True)
    np.testing.assert_allclose(scores(rv, WALK), expected.llf_obs, rtol=1e-9)
    assert ppl.logp(rv, WALK).eval() == pytest.approx(expected.llf_obs.sum(), rel=1e-10)
    means = smoothed_mean(rv, WALK)[:, [0, 1, 2, -1]]
    np.testing.assert_allclose(means, expected.smoothed_state[[0, 1, 2, -1]].T, atol=1e-9)


@pytest.mark.parametrize(
    ("ar", "differences", "ma"),
    [
        ([0.8], 0, []),
        ([], 0, [0.4, -0.3]),
        ([0.5, -0.2, 0.3], 0, [0.6]),
        ([0.3], 0, [1.5, 0.2, 0.1]),
        ([0.5, 0.2], 2, [-0.4]),
    ],
)
def test_arma_is_that_of_statsmodels(ar, differences, ma):
    y = np.where(np.arange(60) % 7 == 3, np.nan, WALK)
    theirs = SARIMAX(y, order=(len(ar), differences, len(ma)), initial_variance=4.0, tolerance=0)
    expected = theirs.smooth([*ar, *ma, 2.25], return_ssm=True)
    rv = dist(ss.arma(ar, ma, 1.5, differences=differences, initial_sigma=2), shape=60)
    np.testing.assert_allclose(scores(rv, y), expected.llf_obs, rtol=1e-9)
    np.testing.assert_allclose(smoothed_mean(rv, y), expected.smoothed_state.T, atol=1e-8)


def test_a_stationary_start_and_a_selection():
    matrices = {"transition": [[0.5, 1], [0.2, 0]], "design": [1, 0], "selection": [[1], [0.4]]}
    rv = dist(**matrices, state_cov=4, state_intercept=[3, 0], initial_cov="stationary", shape=60)
    same = dist(ss.arma([0.5, 0.2], [0.4], 2), obs_intercept=10, shape=60)
    np.testing.assert_allclose(scores(rv, WALK), scores(same, WALK), rtol=1e-10)


def test_partial_autocorrelations_give_the_coefficients():
    np.testing.assert_allclose(ss.ar_from_partial([0.5, -0.4, 0.5]).eval(), [0.9, -0.75, 0.5])


def test_prior_draws_have_the_covariance_that_the_density_implies():
    system, draws = random_system(1, 2, 2, times=(3,), rank=1), 20_000
    rv = dist(**system, shape=(3, 2))
    y = ppl.draw(rv, draws, random_seed=1).reshape(draws, 6)
    value = ppl.math.vector("value", shape=(6,))
    slope = ppl.grad(ppl.logp(rv, value.reshape(3, 2)), value)
    at_zero, *others = [slope.eval({value: x}) for x in np.eye(7)[:, 1:]]
    factor = np.linalg.cholesky(precision := at_zero - np.array(others))
    white = (y - np.linalg.solve(precision, at_zero)) @ factor
    np.testing.assert_allclose(white.mean(0), 0, atol=5 / draws**0.5)
    np.testing.assert_allclose(np.cov(white.T), np.eye(6), atol=7 / draws**0.5)
