"""Integrals are within their tolerance of closed forms, or are NaN."""

import numpy as np
import pytest
import scipy.integrate
import scipy.special
from numpy import inf, nan, pi

import ppl.math as pt
from ppl_core.function import function
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import ShapeError

rng = np.random.default_rng(6)


def normal(mean, sd):
    return lambda x: pt.exp(-0.5 * ((x - mean) / sd) ** 2) / (sd * np.sqrt(2 * pi))


@pytest.mark.parametrize(
    ("f", "lower", "upper", "expected"),
    [
        (pt.sin, pi, 0, -2),
        (pt.exp, -inf, 0, 1),
        (pt.exp, inf, inf, 0),
        (lambda x: 1 / (1 + x * x), -inf, inf, pi),
        (lambda x: x**-1.2, 1, inf, 5),
        (lambda x: x**-0.9, 0, 1, 10),
        (lambda x: x**-0.7 * (1 - x) ** -0.8, 0, 1, scipy.special.beta(0.3, 0.2)),
        (lambda x: x**49 * (1 - x) ** -0.8, 0, 1, scipy.special.beta(50, 0.2)),
        (lambda x: pt.log(1 - x), 0, 1, -1),
        (lambda x: pt.sin(x) / x, -1, 1, 2 * scipy.special.sici(1)[0]),
        (lambda x: x**49 * pt.exp(-x), 0, inf, scipy.special.gamma(50)),  # inf * 0 in the tail
        (lambda x: 1 + pt.cos(200 * x), 0, 1, 1 + np.sin(200) / 200),
        (normal(951.09, 1.032), -inf, inf, 1),  # The nearest node all but underflows.
        (normal(281.02, 1.56), -inf, inf, 1),  # Only a node of the first rule is near it.
        (normal(300, 0.1), 0, 1000, 1),
        (lambda x: 0 * x, 0, 1, 0),
        (normal(1e6, 1), -inf, inf, nan),
        (lambda x: 1 / x, 0, 1, nan),
        (lambda x: 1 / (1 - x), 0, 1, nan),
        (lambda x: 1 / x, 1, inf, nan),
        (pt.sqrt, -1, 1, nan),
        (pt.exp, 0, nan, nan),
    ],
)
def test_awkward_integrands(f, lower, upper, expected):
    np.testing.assert_allclose(pt.integrate(f, lower, upper).eval(), expected, rtol=1e-8)


def test_no_kink_or_jump_hides_wherever_it_lies():
    place, kink, jump = pt.vectors("place", "kink", "jump")

    def f(x):
        return 1 + kink * pt.maximum(x - place, 0) + jump * (x > place)

    at = rng.uniform(0, 1, 4000)
    sizes = 10 ** rng.uniform(-8, 1, (2, 4000)) * [at[::-1] < 0.5, at[::-1] > 0.5]
    found = function([place, kink, jump], pt.integrate(f, 0, 1))(at, *sizes)
    np.testing.assert_allclose(found, 1 + sizes[0] * (1 - at) ** 2 / 2 + sizes[1] * (1 - at), 1e-8)


def test_points_find_a_peak_and_give_a_jump_its_gradient():
    def both(x):
        return normal(1e6, 1)(x) + normal(-40, 0.01)(x) + normal(0, 1)(x)

    assert pt.integrate(both, -inf, inf, points=[1e6, -40]).eval() == pytest.approx(3, 1e-8)
    change, times = pt.scalar("change"), np.array([0.5, 2.0, 3.0])
    hazards = pt.integrate(lambda t: pt.where(t < change, 1, 3 * t), 0, times, points=[change])
    found = evaluate([hazards, pt.grad(hazards.sum(), change)], {change: 1.0})
    np.testing.assert_allclose(np.hstack(found), [0.5, 5.5, 13, -4], 1e-8)


def test_gradients_in_parameters():
    q, at = pt.vector("q", shape=(3,)), np.array([1.3, 0.4, 2.5])
    ends, order = np.linspace(0.1, 4, 9) * q[2], 20 * q[0]
    weibull = pt.integrate(lambda s, k: k * s ** (k - 1), 0, ends, (q[1],))
    tail = pt.integrate(lambda x: x ** (order - 1) * pt.exp(-q[2] * x), q[1], inf)
    closed = pt.gamma(order) * pt.gammaincc(order, q[1] * q[2]) / q[2] ** order
    for pair in [(weibull, ends ** q[1]), (tail, closed)]:
        found = [evaluate([x, pt.grad(pt.log(x).sum(), q)], {q: at}) for x in pair]
        np.testing.assert_allclose(*map(np.hstack, found), 1e-7, 1e-9)


@pytest.mark.parametrize(
    ("f", "closed"),
    [
        (lambda x, a, b: pt.exp(a * x), lambda a, b: (pt.exp(a * b) - pt.exp(a * a)) / a),
        (lambda x, a, b: a + (x > 1), lambda a, b: a * (b - a) + b - 1),
        (lambda x, a, b: x / pt.sqrt(b - x), lambda a, b: pt.sqrt(b - a) * (4 * b + 2 * a) / 3),
    ],
)
def test_first_and_second_derivatives_in_the_limits(f, closed):
    q = pt.vector("q", shape=(2,))
    ours, expected = (
        evaluate([x, pt.grad(x, q), pt.hessian(x, q)], {q: [0.4, 1.7]})
        for x in (pt.integrate(f, *q, tuple(q)), closed(*q))
    )
    np.testing.assert_allclose(np.hstack(ours[:2]), np.hstack(expected[:2]), 1e-6)
    np.testing.assert_allclose(ours[2], expected[2], 1e-6, 1e-6)


def test_an_empty_range_has_a_slope_in_its_limits_and_none_in_a_singular_integrand():
    b = pt.scalar("b")
    hazards = pt.integrate(lambda s: b * s ** (b - 1), 0, [0, 4])
    found = evaluate([hazards, pt.grad(hazards.sum(), b)], {b: 0.5})
    np.testing.assert_allclose(np.hstack(found), [0, 2, 2 * np.log(4)], 1e-8)
    assert pt.grad(pt.integrate(pt.exp, 1, b), b).eval({b: 1.0}) == pytest.approx(np.e, 1e-14)


def test_inside_one_another_and_a_root():
    a = pt.scalar("a")
    twice = pt.integrate(lambda y: pt.integrate(lambda x: pt.exp(-a * x * y), 0, y), 0, 2)
    expected, _ = scipy.integrate.dblquad(lambda x, y: np.exp(-0.7 * x * y), 0, 2, 0, lambda y: y)
    assert twice.eval({a: 0.7}) == pytest.approx(expected, 1e-8)
    median = pt.root(lambda t: pt.integrate(lambda s: a * s, 0, t) - 1, bracket=(0, 9))
    np.testing.assert_allclose(evaluate([median, pt.grad(median, a)], {a: 0.5}), [2, -2], 1e-8)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("integrate(pt.sin, 0, 1, rtol=1e-20)", ValueError, "`rtol` must be"),
        ("integrate(pt.sin, 0, 1, points=0.5)", TypeError, "must be a list"),
        ("integrate(lambda x: x.cumsum(), 0, [1, 2])", ShapeError, "other elements"),
        ("integrate(lambda x: x * [1, 2, 3], 0, [1, 2])", ShapeError, "do not broadcast"),
    ],
)
def test_mistakes(text, error, message):
    with pytest.raises(error, match=message):
        eval(text, {"integrate": pt.integrate, "pt": pt})
