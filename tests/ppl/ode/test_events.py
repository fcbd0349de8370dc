"""Doses, jumps, forcing and rates that switch."""

import numpy as np
import pytest

import ppl.math as pt
from ppl.ode import Dose, Jump, forcing, solve
from tests.support.odes import assert_matches, integrated

BOTH_WAYS = pytest.mark.parametrize("gradient", ["forward", "adjoint"])


def absorption(t, y, ka, ke):
    return [-ka * y[..., 0], ka * y[..., 0] - ke * y[..., 1]]


@BOTH_WAYS
def test_doses_with_an_unknown_lag_and_share_for_each_patient(gradient):
    given, amounts = np.array([[0, 12, 24], [30, 0, 5]]), np.array([[9, 5, 5], [4, 8, 0]])
    times = np.array([0, 1, 11, 13, 26, 28])

    def solution(p):
        doses = Dose(given + p[2], p[3] * amounts)
        return solve(
            absorption,
            [0, 0],
            times,
            [p[0], p[1]],
            rtol=1e-10,
            events=doses,
            method="explicit",
            gradient=gradient,
        )

    def exact(p):
        since = times[:, None] - given[:, None] - p[2]
        gut, cleared = (np.where(since > 0, p[3] * np.exp(-k * abs(since)), 0) for k in p[:2])
        blood = p[0] / (p[0] - p[1]) * (cleared - gut)
        return np.einsum("sptd,pd->pts", np.array([gut, blood]), amounts)

    assert_matches(solution, exact, [0.8, 0.15, 0.4, 0.9])


def test_a_result_at_an_events_time_is_from_before_it():
    doses = [Dose([0, 1, 1, 2, 9], [1, 10, 100, 1e3, 1e4]), Jump(1, lambda t, y: 2 * y)]
    doses.append(Dose([], [], duration=1))
    y = solve(lambda t, y: 0 * y, 0.0, [0, 1, 1, 1.5, 2], events=doses)
    assert y.eval().tolist() == [0, 1, 1, 222, 222]


@BOTH_WAYS
def test_infusions_beside_boluses_and_a_transfer(gradient):
    times = np.linspace(0, 10, 8)

    def move(t, y, share):
        return [y[0] * (1 - share), y[1] + y[0] * share * t]

    def solution(p):
        doses = Dose([1, 2, 6], [4, 3, 5], state=[1, 0, 0], duration=p[2] * np.array([1, 0, 0.001]))
        events = [doses, Jump([p[3]], move, args=[p[4]])]
        return solve(
            absorption,
            [1, 0],
            times,
            [p[0], p[1]],
            rtol=1e-10,
            events=events,
            method="explicit",
            gradient=gradient,
        )

    def reference(p):
        def rhs(t, y):
            flows = [5000 / p[2] * (6 < t < 6 + p[2] / 1000), 4 / p[2] * (1 < t < 1 + p[2])]
            return np.add(absorption(t, y, *p[:2]), flows)

        def jump(number, y):
            return {1: y + np.array([3, 0]), 3: np.array(move(p[3], y, p[4]))}.get(number, y)

        return integrated(rhs, [1, 0], times, [1, 2, 1 + p[2], p[3], 6, 6 + p[2] / 1000], jump)

    assert_matches(solution, reference, [0.8, 0.15, 1.5, 4, 0.3])


@BOTH_WAYS
def test_forcing_with_unknown_values(gradient):
    knots, times = np.array([1, 2, 2.01, 2.02, 5, 40]), np.array([1.5, 3, 8])

    def solution(p):
        inflow, leak = forcing(knots[::-1], p[::-1]), forcing(knots, p, "constant")
        return solve(
            lambda t, y: inflow(t) - leak(t) * y / 9,
            0.0,
            times,
            rtol=1e-10,
            method="explicit",
            gradient=gradient,
        )

    def reference(p):
        def rhs(t, y):
            return np.interp(t, knots, p) - p[max(np.searchsorted(knots, t) - 1, 0)] * y / 9

        return integrated(rhs, [0], times, knots[:-1])[:, 0]

    assert_matches(solution, reference, [1, 0.5, 90, 0.7, 2, 3])


def test_forcing_with_its_own_times_for_each_system():
    knots, values = np.array([[0, 1, 4], [0, 3, 4]]), np.array([[0, 2, 0], [1, 1, 3]])
    inflow = forcing(knots, values)
    y = solve(lambda t, y: [inflow(t)], [0.0], [4, 5])
    np.testing.assert_allclose(y.eval()[..., 0], [[4, 4], [5, 8]], 1e-12)


WEEKLY = pt.as_tensor([0.0, 0, 3, 0, 1])


@pytest.mark.parametrize(
    ("rate", "area"),
    [
        (lambda t: pt.switch((t > 20) & (2 * t <= 40.002), 1000, 0), 1),
        (lambda t: pt.switch(t % 7 > 6.999, 1000, 0), 5),
        (lambda t: WEEKLY[(t // 7).astype(int)], 28),
        (lambda t: WEEKLY[pt.floor(t / 7).astype(int)], 28),
        (lambda t: pt.interp(t, [20, 20.001, 20.002], [0, 1000, 0]), 1),
        (lambda t: pt.interp(t, [2, 2.001, 2.002], [0, 1000, 0], period=10), 4),
    ],
    ids=["window", "periodic", "weeks", "floor", "interp", "period"],
)
def test_no_step_crosses_a_switch_in_time(rate, area):
    np.testing.assert_allclose(solve(lambda t, y: rate(t) + 0 * y, 0.0, [35]).eval(), [area], 1e-8)


def test_the_gradient_in_the_time_of_a_switch():
    times = np.array([1.0, 3, 6])

    def solution(p):
        return solve(lambda t, y: pt.switch(t < p[0], p[1], p[2]) * y, 1.0, times, rtol=1e-10)

    def exact(p):
        return np.exp(p[1] * np.minimum(times, p[0]) + p[2] * np.maximum(times - p[0], 0))

    assert_matches(solution, exact, [2.2, 0.5, -0.3])


@pytest.mark.parametrize(
    ("method", "gradient"), [("explicit", "forward"), ("stiff", "forward"), ("auto", "adjoint")]
)
def test_a_fractional_power_of_a_state_that_starts_at_zero(method, gradient):
    times = np.array([0.5, 2, 6])

    def rhs(t, y, p, positive=lambda x: x):
        effect = positive(y[1]) ** p[2]
        return [*absorption(t, y[:2], p[0], p[1]), effect / (1 + effect) - y[2]]

    def solution(p):
        options = {"rtol": 1e-9, "method": method, "gradient": gradient}
        return solve(rhs, [0, 0, 0], times, (p,), events=Dose([1, 4], p[3]), **options)

    def reference(p):
        dose = np.array([p[3], 0, 0])
        return integrated(
            lambda t, y: rhs(t, y, p, abs), [0, 0, 0], times, [1, 4], lambda _, y: y + dose
        )

    assert_matches(solution, reference, [1.2, 0.3, 0.2, 5], rtol=1e-6)
