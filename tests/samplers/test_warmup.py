"""What warm-up learns, and what it spends, in counts."""

import numpy as np
import pytest
from scipy import special

import samplers
from samplers import HMC, NUTS
from tests.support import hand_kernels
from tests.support.hand_kernels import correlated_covariance, errors_off


def fit(kernel, **settings):
    return samplers.sample(hand_kernels.job(kernel, **settings), cores=1, progressbar=False)


def learned_covariance(state):
    arrays = state.arrays
    directions = arrays["directions"]
    stretch = directions
    if not arrays["is_dense"]:
        stretch = np.eye(len(arrays["scale"])) + directions.T * arrays["stretches"] @ directions
    factor = arrays["scale"][:, None] * stretch
    return factor @ factor.T


def mismatch(state, covariance):
    """The condition number of the whitened posterior."""
    values = np.linalg.eigvals(np.linalg.solve(learned_covariance(state), covariance)).real
    return values.max() / values.min()


@pytest.mark.parametrize("step", [NUTS(), HMC()])
@pytest.mark.parametrize("metric", ["auto", "diag", "low_rank", "dense"])
def test_a_correlated_gaussian(step, metric):
    mean, covariance = np.linspace(-50, 50, 6), correlated_covariance(6, [0.1, 10])
    # Enough draws for batches to outlast the slowest pairing, plain HMC with a diagonal metric.
    kernel = hand_kernels.gaussian(mean, covariance)
    (x,) = fit(kernel, step=step, metric=metric, draws=20_000).draws.values
    deviation = x - mean
    assert errors_off(deviation, 0).max() < 4.5
    assert errors_off(deviation[..., None] * deviation[..., None, :], covariance).max() < 4.5


def test_the_diagonal_is_exact_for_independent_gaussians():
    scales = np.geomspace(1e-6, 1e6, 9)
    result = fit(hand_kernels.gaussian(100 * scales, np.diag(scales**2)), metric="diag")
    for state in result.states:
        assert state.arrays["rank"] == 0
        np.testing.assert_allclose(state.arrays["scale"], scales, rtol=1e-6)


@pytest.mark.parametrize("metric", ["auto", "dense"])
def test_a_dense_metric_is_exact_for_a_gaussian(metric):
    covariance = correlated_covariance(30, np.geomspace(1e-5, 10, 30))
    result = fit(hand_kernels.gaussian(np.ones(30), covariance), metric=metric, draws=100)
    assert all(mismatch(state, covariance) < 1.1 for state in result.states)


@pytest.mark.parametrize("metric", ["auto", "low_rank"])
def test_a_few_directions_among_many_are_found(metric):
    covariance = correlated_covariance(150, [200, 30, 0.05])
    kernel = hand_kernels.gaussian(np.zeros(150), covariance)
    result = fit(kernel, metric=metric, draws=50, chain_ids=(0, 1))
    plain = fit(kernel, metric="diag", draws=50, chain_ids=(0,))
    for state in result.states:
        assert 20 * mismatch(state, covariance) < mismatch(plain.states[0], covariance)
    assert 2 * result.draws.stats["n_steps"].mean() < plain.draws.stats["n_steps"].mean()


def test_no_correction_is_bought_where_none_is_needed():
    result = fit(hand_kernels.log_gamma(np.full(100, 5.0)), draws=10)
    assert [state.arrays["rank"] for state in result.states] == [0] * 4


@pytest.mark.parametrize("seed", range(5))
def test_a_far_start_is_left_quickly(seed):
    covariance = correlated_covariance(4, [1e-6, 1e-3])
    mean = 1e5 * np.sqrt(np.diag(covariance))
    result = fit(hand_kernels.gaussian(mean, covariance), seed=seed)
    assert errors_off(result.draws.values[0], mean).max() < 4.5
    assert all(state.gradients < 12_000 for state in result.states)


def test_a_second_start_leaves_a_negligible_mode_but_not_a_rival():
    def share_in_the_lower_mode(depth):
        kernel = hand_kernels.density("modes", 1, [depth])
        chains = tuple(range(500))  # a fifth of the starts are negative
        result = fit(kernel, start=12, jitter=20, draws=1, chain_ids=chains)
        return np.mean(result.draws.values[0] < 0)

    assert share_in_the_lower_mode(100) < 0.1 < share_in_the_lower_mode(5)


def test_warmup_ends_early_only_for_a_chain_that_mixes():
    easy = fit(hand_kernels.standard_normal(5), draws=1).states
    hard = fit(hand_kernels.density("funnel", 10, [1.5]), draws=1).states
    assert max(state.tuned for state in easy) < 400 < np.median([state.tuned for state in hard])
    assert max(state.tuned for state in hard) <= 1000


@pytest.mark.parametrize("tune", [0, 1, 9, 10, 11, 37, 150, 1200])
def test_an_explicit_length_is_honoured(tune):
    result = fit(hand_kernels.standard_normal(3), tune=tune, draws=20, keep_warmup=True)
    assert result.warmup.values[0].shape == (4, tune, 3)
    assert list(result.warmup.counts) == [state.tuned for state in result.states] == [tune] * 4
    assert list(result.draws.counts) == [20] * 4
    assert (np.ptp(result.draws.stats["step_size_bar"], axis=1) == 0).all()


@pytest.mark.parametrize("target", [0.6, 0.8, 0.95, 0.99])
@pytest.mark.parametrize(("shape", "size", "textbook"), [(30.0, 20, True), (3.0, 200, False)])
def test_acceptance_ends_somewhat_above_its_target(target, shape, size, textbook):
    # An easier posterior would accept more than this of strides that have only one step.
    step = NUTS(target_accept=target, textbook=textbook)
    result = fit(hand_kernels.log_gamma(np.full(size, shape)), step=step, tune=1000, draws=300)
    assert 0.4 < (1 - result.draws.stats["acceptance_rate"].mean()) / (1 - target) < 1


def test_a_fixed_step_size_stays():
    step = NUTS(step_scale=0.6, adapt_step_size=False)
    stats = fit(hand_kernels.standard_normal(16), step=step, draws=20).draws.stats
    assert (stats["step_size"] == 0.3).all()


def test_a_state_does_not_grow_with_warmup():
    def largest_state(tune):
        loaded = samplers.LoadedJob(hand_kernels.job(hand_kernels.standard_normal(3), tune=tune))
        state, sizes = samplers.ChainState(0), []
        while state.tuned < tune:
            state = loaded.advance([state], transitions=tune // 50)[0].state
            sizes.append(sum(array.size for array in state.arrays.values()))
        return max(sizes)

    assert largest_state(50_000) < 1.5 * largest_state(1000)


def test_a_dense_metric_has_a_stated_limit():
    with pytest.raises(ValueError, match="at most 400 parameters"):
        fit(hand_kernels.standard_normal(401), metric="dense")


def efficiency(values):
    """Effective draws for each draw, from batches of 50."""
    batch_means = values.reshape(-1, 50, *values.shape[2:]).mean(axis=1)
    return values.var() / (50 * batch_means.var())


@pytest.mark.parametrize("dimension", [10, 1000])
def test_three_gradients_give_an_independent_draw_of_a_normal(dimension):
    trace = fit(hand_kernels.standard_normal(dimension)).draws
    # Now and then warm-up takes one of many coordinates for a slow one, and a stride has two steps.
    assert np.median(trace.stats["n_steps"]) == 3 and trace.stats["n_steps"].mean() < 4
    # Squares have a correlation of 0.07 after a stride, and of 1 after the 14% of rejections.
    assert efficiency(trace.values[0]) > 0.9 and efficiency(trace.values[0] ** 2) > 0.66


def test_the_textbook_has_one_step_size_and_trees_of_leapfrog_steps():
    stats = fit(hand_kernels.standard_normal(100), step=NUTS(textbook=True)).draws.stats
    assert (stats["step_size"] == stats["step_size_bar"]).all()
    assert set(np.unique(stats["n_steps"])) <= set(range(3, 64, 4))


def test_strides_lengthen_for_a_direction_that_the_metric_misses():
    kernel = hand_kernels.gaussian(np.zeros(20), correlated_covariance(20, [400]))
    result = fit(kernel, metric="diag")
    assert all(state.arrays["stride_time"] > 4 for state in result.states)
    (x,) = result.draws.values
    assert min(efficiency(x[..., k]) for k in range(20)) > 0.25


def test_a_chain_that_meets_a_wall_takes_no_strides():
    result = fit(hand_kernels.density("half_normal", 2), start=0.5, draws=1)
    assert [state.arrays["stride_time"] for state in result.states] == [0] * 4


def test_the_neck_of_neals_funnel_is_reached():
    result = fit(hand_kernels.density("funnel", 10, [1.5]), draws=5000)
    assert all(state.arrays["repeats"] > 1 for state in result.states)
    v = result.draws.values[0][..., :1] / 1.5
    assert v.min() < special.ndtri(0.001)
    for level in (0.01, 0.5, 0.99):
        assert errors_off(v < special.ndtri(level), level, batches=10) < 4.5
