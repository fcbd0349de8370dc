"""Solutions and their gradients, against closed forms and SciPy."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import ppl
import ppl.math as pt
from ppl.ode import solve
from ppl_core.graph.walk import toposort
from tests.support.odes import assert_matches, differences, integrated, weights_for, with_gradient

BOTH_WAYS = pytest.mark.parametrize("gradient", ["forward", "adjoint"])
TIMES = np.linspace(0.5, 12, 9)


def predation(t, y, a, b, c, d):
    return [(a - b * y[1]) * y[0], (d * y[0] - c) * y[1]]


@BOTH_WAYS
def test_gradients_in_the_start_the_arguments_and_all_times(gradient):
    def times(p):
        return p[7] * TIMES[::-1]

    assert_matches(
        lambda p: solve(predation, p[:2], times(p), list(p[2:6]), p[6], 1e-10, gradient=gradient),
        lambda p: integrated(lambda t, y: predation(t, y, *p[2:6]), p[:2], times(p), t0=p[6]),
        [30, 4, 0.55, 0.03, 0.8, 0.025, 0.2, 1.1],
    )


@pytest.mark.parametrize("method", ["explicit", "stiff"])
def test_the_error_falls_with_the_tolerance(method):
    times = np.linspace(0.1, 10, 7 if method == "stiff" else 200)

    def exact(k):
        return np.exp(k[0] * np.sin(times))

    errors = []
    for rtol in (1e-4, 1e-7, 1e-10):
        options = {"rtol": rtol, "atol": 0, "method": method}
        run = with_gradient(
            lambda k, o=options: solve(lambda t, y: k[0] * pt.cos(t) * y, 1.0, times, **o), 1
        )
        value, slope = run([1.5])
        exact_slope = (weights_for(len(times)) * np.sin(times) * exact([1.5])).sum()
        errors.append([abs(value / exact([1.5]) - 1).max(), abs(slope[0] / exact_slope - 1)])
        assert max(errors[-1]) < 10 * rtol
    assert (np.diff(np.log10(errors), axis=0) < -1).all()


def robertson(t, y, k):
    made, lost = k[0] * y[0] - k[2] * y[1] * y[2], k[1] * y[1] ** 2
    return [-made, made - lost, lost]


def van_der_pol(t, y, k):
    return [y[1], k[0] * (1 - y[0] ** 2) * y[1] - y[0]]


@BOTH_WAYS
@pytest.mark.parametrize(
    ("rhs", "y0", "times", "k"),
    [
        (robertson, [1, 0, 0], 0.4 * 10.0 ** np.arange(7), np.array([0.04, 3e7, 1e4])),
        (van_der_pol, [2, 0], np.array([1, 400, 1200, 2000]), np.array([1000.0])),
    ],
    ids=["robertson", "van_der_pol"],
)
def test_stiff_problems_switch_method_by_themselves(rhs, y0, times, k, gradient):
    def reference(k):
        span = (0, times[-1])
        return solve_ivp(rhs, span, y0, "LSODA", times, args=(k,), rtol=1e-13, atol=1e-18).y.T

    options = {"rtol": 1e-11, "atol": 1e-16, "gradient": gradient}
    value, slopes = with_gradient(lambda k: solve(rhs, y0, times, (k,), **options), len(k))(k)
    np.testing.assert_allclose(value, reference(k), 1e-8)
    np.testing.assert_allclose(slopes, differences(reference, k, step=1e-4), 1e-4)


def test_a_stiff_solution_is_right_between_long_steps():
    times = np.linspace(0.1, 10, 100)
    y = solve(lambda t, y: -1e7 * (y - pt.sin(t)) + pt.cos(t), 1.0, times)
    np.testing.assert_allclose(y.eval(), np.sin(times), atol=1e-5)


def test_a_root_of_a_state_that_decays_to_nothing():
    y = solve(lambda t, y: [-1e4 * y[0], 1e4 * y[0] ** 1.5], [1, 0], [100], method="stiff")
    np.testing.assert_allclose(y.eval(), [[0, 2 / 3]], 1e-6)


def test_sensitivities_are_right_at_an_equilibrium():
    def spring(start):
        return solve(lambda t, y: [y[1], -y[0]], start, [40.0], rtol=1e-8)[0, 0]

    _, slopes = with_gradient(spring, 2)([0, 0])
    np.testing.assert_allclose(slopes, weights_for(()) * np.r_[np.cos(40), np.sin(40)], 1e-5)


def test_the_default_tolerance_follows_tiny_units():
    y = solve(lambda t, y: [-y[0], y[0] - 2 * y[1]], [1e-12, 0], TIMES[:4]).eval()
    np.testing.assert_allclose(y[:, 1], 1e-12 * (np.exp(-TIMES) - np.exp(-2 * TIMES))[:4], 1e-5)


def test_a_system_at_rest_does_not_step_over_a_smooth_pulse():
    y = solve(lambda t, y: [pt.exp(-((t - 60) ** 2))], [0.0], [100.0])
    np.testing.assert_allclose(y.eval(), [[np.sqrt(np.pi)]], 1e-5)


@BOTH_WAYS
def test_each_system_has_its_own_times_steps_and_method(gradient):
    rng = np.random.default_rng(1)
    doses, times = rng.uniform(1, 9, (3, 5)), rng.uniform(0, 8, (3, 5, 4))
    speeds = 10.0 ** rng.permutation(np.linspace(0.1, 6, 15)).reshape(3, 5)

    def solution(p):
        def rhs(t, y, absorption):
            absorbed = absorption * y[..., 0]
            return [-absorbed + pt.exp(-p[2] * t), absorbed - p[1] * y[..., 1]]

        start = np.stack([doses, 0 * doses], -1)
        return solve(rhs, start, times, (p[0] * speeds,), rtol=1e-9, gradient=gradient)

    def exact(p):
        rates = [[[-k, 0, 1], [k, -p[1], 0], [0, 0, -p[2]]] for k in p[0] * speeds.ravel()]
        values, vectors = np.linalg.eig(np.reshape(rates, (3, 5, 3, 3)))
        shares = np.linalg.solve(vectors, np.stack([doses, 0 * doses, doses**0], -1)[..., None])
        modes = shares[..., None, :, 0] * np.exp(times[..., None] * values[..., None, :])
        return np.einsum("abij,abtj->abti", vectors, modes)[..., :2]

    assert_matches(solution, exact, [1.0, 0.3, 0.7])


def test_a_systems_solution_does_not_depend_on_its_neighbours():
    rates = pt.vector("rates")
    y0 = pt.ones((rates.shape[0], 1))
    run = ppl.function([rates], solve(lambda t, y: -rates[:, None] * (y - pt.cos(t)), y0, TIMES))
    many = 10.0 ** np.linspace(-2, 7, 203)
    assert (run(many)[::-1] == run(many[::-1])).all()
    assert (run(many)[100] == run(many[100:101])).all()


@BOTH_WAYS
def test_a_large_sparse_stiff_system(gradient):
    size, times = 24, np.array([0.01, 0.5, 20])
    diffusion = 200 * (np.eye(size, k=1) + np.eye(size, k=-1) - 2 * np.eye(size))
    diffusion[0, -1] = diffusion[-1, 0] = 200
    start = np.arange(size) ** 2.0

    def rhs(t, y, p):
        return p[0] * diffusion @ y - p[1] * y

    assert_matches(
        lambda p: solve(rhs, start, times, (p,), rtol=1e-9, max_steps=3000, gradient=gradient),
        lambda p: np.array([expm(t * rhs(0, np.eye(size), p)) @ start for t in times]),
        [1.3, 0.1],
    )


def test_many_parameters_take_the_adjoint_and_few_do_not():
    def ops_of(count):
        p = pt.tensor("p", shape=(count,))
        y = solve(lambda t, y: -(p * pt.cos(np.arange(count) * y)).sum() * y, [1.0], TIMES)
        return {x.op.name for x in toposort([ppl.grad(y.sum(), p)])}

    assert "ode_adjoint" in ops_of(100)
    assert "ode_adjoint" not in ops_of(4)


def test_second_derivatives():
    k = pt.tensor("k", shape=(2,))
    y = solve(lambda t, y: -k[0] * k[1] * y, 1.0, [2.0], rtol=1e-10)[0]
    a, b = 0.3, 0.7
    expected = np.exp(-2 * a * b) * np.array(
        [[4 * b * b, 4 * a * b - 2], [4 * a * b - 2, 4 * a * a]]
    )
    np.testing.assert_allclose(ppl.function([k], pt.hessian(y, k))([a, b]), expected, 1e-7)


def test_the_gradient_in_a_constant():
    k = pt.as_tensor([1.0, 0.5])
    y = solve(lambda t, y: -k[0] * k[1] * y, 1.0, [2.0], rtol=1e-9, method="explicit")
    np.testing.assert_allclose(ppl.grad(y[0], k).eval(), np.array([-1, -2]) / np.e, 1e-7)


def test_lengths_that_only_a_call_gives():
    start, times, k = pt.vector("start"), pt.vector("times"), pt.scalar("k")
    y = solve(lambda t, y: -k * y, start, times, rtol=1e-9)
    run = ppl.function([start, times, k], [y, *ppl.grad(y.sum(), [start, k])])
    for y0, t in (([1, 2], [0, 2, 2, 1]), ([3, 4, 5], [7])):
        decay = np.exp(-0.5 * np.array(t))
        exact = [np.outer(decay, y0), np.full(len(y0), decay.sum()), -(decay @ t) * sum(y0)]
        for found, expected in zip(run(y0, t, 0.5), exact, strict=True):
            np.testing.assert_allclose(found, expected, 1e-7)


def test_a_solve_in_a_scan_and_after_another():
    def solution(p):
        def step(y):
            return 0.5 * solve(lambda t, y: -p[0] * y, y, [1.0], rtol=1e-10)[0]

        return ppl.scan(step, outputs_info=[step(p[1:])], n_steps=3, return_updates=False)

    assert_matches(
        solution, lambda p: p[1] * (0.5 * np.exp(-p[0])) ** np.arange(2, 5)[:, None], [0.4, 3]
    )


def test_what_rates_may_be_written_with():
    contacts, table = np.random.default_rng(2).uniform(0, 1, (2, 3, 3))

    def rhs(t, y, p, xp=pt):
        groups = y.reshape((*y.shape[:-1], 2, 3))
        well, ill = groups[..., 0, :], groups[..., 1, :]
        new = well * (ill @ (p[0] * contacts)) / y.sum(-1, keepdims=True)
        care = xp.interp(ill.max(-1, keepdims=True), np.array([0.0, 9, 99]), table[0])
        out = p[1] * xp.cumsum(ill, -1)[..., ::-1] * care
        whole = xp.concatenate([-new, new - 0.1 * out], -1)
        if xp is pt:
            return pt.inc_subtensor(whole[..., [0, 0, 4]], 0.01 * y[..., 1:4])
        np.add.at(whole, [0, 0, 4], 0.01 * y[1:4])
        return whole

    starts = np.array([[5, 4, 3, 0.3, 0, 0], [2, 2, 2, 1, 0.5, 0.2]])
    assert_matches(
        lambda p: solve(rhs, starts, [1, 2], (p,), rtol=1e-10),
        lambda p: np.array([integrated(lambda t, y: rhs(t, y, p, np), y, [1, 2]) for y in starts]),
        [0.9, 0.2],
    )


def test_pymcs_class_and_its_sensitivities():
    growth = ppl.ode.DifferentialEquation(
        func=lambda y, t, p: p[0] * y[0] * (1 - y[0]), times=TIMES, n_states=1, n_theta=1, t0=0
    )
    y, slopes = (x.eval() for x in growth(y0=[0.1], theta=[0.5], return_sens=True))
    exact = 1 / (1 + 9 * np.exp(-0.5 * TIMES))
    np.testing.assert_allclose(y, exact[:, None], 1e-6)
    factors = np.stack([np.full(9, 1 / 0.09), TIMES], -1)
    np.testing.assert_allclose(slopes[:, 0], (exact * (1 - exact))[:, None] * factors, 1e-6)
    with pytest.raises(ValueError, match=r"`theta` must have shape \(1,\)"):
        growth([0.1], [0.5, 1])
