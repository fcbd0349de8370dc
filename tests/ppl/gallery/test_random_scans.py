"""Random variables inside `scan`, and densities that follow from expressions."""

import cloudpickle
import numpy as np
import pytest
from scipy import stats

import ppl as pm
import ppl.math as pt

Y = np.array([0.3, -0.4, 1.1, 0.2, -0.9])


def walk(start, drift, sigma, steps=5):
    def step(last):
        return last + drift + sigma * pm.Normal.dist()

    return pm.scan(step, outputs_info=start, n_steps=steps)[0]


def test_each_step_is_drawn_anew_and_noise_from_outside_is_not():
    draws = pm.draw(walk(0.0, pm.Normal.dist(0, 2), 1.0), 4000, random_seed=1)
    steps = np.diff(draws, prepend=0)
    np.testing.assert_allclose(np.cov(steps.T), 4 + np.eye(5), atol=0.4)


def test_a_state_that_the_path_decides():
    def step(last, variance):
        variance = 0.2 + 0.3 * last**2 + 0.5 * variance
        return pm.Normal.dist(0, pt.sqrt(variance)), variance

    (path, variances), _ = pm.scan(step, outputs_info=[0.5, 1.0], n_steps=5)

    def expected(values):
        history = [1.0]
        for last in [0.5, *values[:-1]]:
            history.append(0.2 + 0.3 * last**2 + 0.5 * history[-1])
        return np.array(history[1:])

    wanted = stats.norm.logpdf(Y, 0, np.sqrt(expected(Y))).sum()
    assert pm.logp(path, Y).eval() == pytest.approx(wanted)
    drawn, drawn_variances = pm.draw([path, variances], random_seed=1)
    np.testing.assert_allclose(drawn_variances, expected(drawn))


def test_counts_that_follow_a_hidden_vector():
    A, exposure = np.array([[0.5, 0.2], [0.0, 0.9]]), np.array([1.0, 10.0, 100.0])

    def step(exposure, state):
        state = pm.MvNormal.dist(A @ state, 0.01 * np.eye(2))
        return state, pm.Poisson.dist(exposure * pt.exp(state[0]))

    (states, counts), _ = pm.scan(step, exposure, [np.ones(2), None])
    hidden, seen = pm.draw([states, counts], 4000, random_seed=1)
    means = [np.linalg.matrix_power(A, k).sum(1) for k in (1, 2, 3)]
    np.testing.assert_allclose(hidden.mean(0), means, atol=0.015)
    rates = exposure * np.exp(hidden[..., 0])
    assert seen.dtype == np.int64
    np.testing.assert_allclose(((seen - rates) ** 2 / rates).mean(0), 1, atol=0.12)


def test_a_free_path_follows_its_data_into_copies_of_the_model():
    def driven(x, b, size):
        return pm.scan(lambda x, last: pm.Normal.dist(b * last + x, 0.5), x, 0.0)[0]

    with pm.Model() as model:
        x = pm.Data("x", np.ones(3))
        pm.CustomDist("path", x, pm.Normal("b"), dist=driven)
    for copy in (model.copy(), cloudpickle.loads(cloudpickle.dumps(model))):
        pm.set_data({"x": Y}, copy)
        point = {"b": 0.4, "path": Y[::-1]}
        means = 0.4 * np.r_[0, Y[:0:-1]] + Y
        wanted = stats.norm.logpdf(0.4) + stats.norm.logpdf(Y[::-1], means, 0.5).sum()
        assert copy.compile_logp()(point) == pytest.approx(wanted)
        np.testing.assert_allclose(copy.initial_point()["path"], Y)
        assert pm.draw(copy["path"], 2).shape == (2, 5)


def test_a_step_with_two_noises_has_draws_but_no_density():
    path, _ = pm.scan(lambda x: x + pm.Normal.dist() + pm.Normal.dist(), None, 0.0, n_steps=5)
    assert pm.draw(path, 4000, random_seed=1)[:, -1].var() == pytest.approx(10, rel=0.1)
    with pytest.raises(NotImplementedError, match="combines random values"):
        pm.logp(path, Y)


def test_outputs_that_share_noise_are_refused():
    def step(a, b):
        noise = pm.Normal.dist()
        return a + noise, b - noise

    with pytest.raises(NotImplementedError, match="depend on each other"):
        pm.scan(step, outputs_info=[0.0, 1.0], n_steps=3)


def test_an_innovation_may_be_an_output_beside_the_path():
    def step(last, shock):
        new = pm.Normal.dist()
        return 0.5 * last + 0.3 * shock + new, new

    (path, shocks), _ = pm.scan(step, outputs_info=[0.0, 0.0], n_steps=4)
    x, e = pm.draw([path, shocks], random_seed=1)
    np.testing.assert_allclose(x[1:], 0.5 * x[:-1] + 0.3 * e[:-1] + e[1:])


def test_densities_of_expressions():
    assert pm.logp(pt.exp(pm.Normal.dist()), 0.3).eval() == pytest.approx(
        stats.lognorm.logpdf(0.3, 1)
    )
    assert pm.logcdf(2 * pm.Exponential.dist(1), 0.3).eval() == pytest.approx(
        stats.expon.logcdf(0.15)
    )
    clipped = pm.logp(pt.clip(pm.Normal.dist(), -1, 2), [-1, 0.5, 2]).eval()
    np.testing.assert_allclose(
        clipped, [stats.norm.logcdf(-1), stats.norm.logpdf(0.5), stats.norm.logsf(2)]
    )
    with pytest.raises(NotImplementedError, match="point masses"):
        pm.logp(2 * pt.maximum(pm.Normal.dist(), 0), 0.0)


@pytest.mark.parametrize("axis", [0, 1])
def test_cumulative_sums(axis):
    means, values = np.arange(6.0).reshape(2, 3), np.arange(6.0).reshape(2, 3) ** 2 / 5
    sums = pm.CustomDist.dist(means, dist=lambda mu, size: pm.Normal.dist(mu, 0.1).cumsum(axis))
    wanted = stats.norm.logpdf(np.diff(values, axis=axis, prepend=0), means, 0.1).sum()
    assert pm.logp(sums, values).sum().eval() == pytest.approx(wanted)
    draws = pm.draw(sums, 400, random_seed=1)
    np.testing.assert_allclose(draws.mean(0), means.cumsum(axis), atol=0.04)
