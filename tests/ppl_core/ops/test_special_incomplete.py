"""The incomplete gamma and beta functions and their slopes, in NumPy and in C."""

import functools

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

from ppl_core import ops
from ppl_core.function import function as compiled
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.variables import variable
from ppl_core.ops import special
from ppl_core.transforms.gradient import gradient
from tests.support.c_program import Program, both_forms, grid
from tests.support.special_references import gamma_tails, lower_beta_tail

OPERANDS = {
    "log_gammainc": "ax",
    "log_gammaincc": "ax",
    "log_betainc": "abx",
    "log_betainc_logit": "abx",
}

# Both sides of each change of method, the far tails, and whole shapes, which end a fraction early.
GAMMA_POINTS = [
    (a, x)
    for a in (1e-12, 0.049, 0.051, 1.0, 2.0, 7.3, 500.0)
    for x in (1e-100, 0.3, 1.01, 1.1, a, a + 1.5, 900.0, 1e12)
] + [(a, a + z * a**0.5) for a in (1e4, 1e7, 2e9, 1e15) for z in (-30, -1.1, 0, 0.9, 3)]
BETA_SHAPES = [(1e-9, 3), (1e-3, 1e-5), (0.04, 0.5), (0.06, 40), (1, 1), (2, 5), (0.5, 1e17)]
BETA_SHAPES += [(17, 9e9), (1e4, 3e4), (2e9, 5e9)]
BETA_POINTS = [
    (a, b, np.log((a + 0.3) / (b + 0.3)) + z * (1 / (a + 0.3) + 1 / (b + 0.3)) ** 0.5)
    for a, b in BETA_SHAPES
    for z in (-20, -0.7, 0.02, 3)
] + [(0.5, 3.0, -900.0), (3.0, 0.5, 500.0), (0.01, 2.0, -900.0)]
BETA_POINTS += [(b, a, -logit) for a, b, logit in BETA_POINTS]


def by_numpy(name, *arguments):
    """The value, and the slope in each argument."""
    arguments = np.broadcast_arrays(*arguments)
    inputs = [variable(None, x.shape) for x in arguments]
    value = getattr(special, name)(*inputs)
    slopes = gradient(ops.sum(value, (0,)), inputs)
    return np.array(evaluate([value, *slopes], dict(zip(inputs, arguments, strict=True))))


def c_names(name):
    return [name, *(f"{name}_d{operand}" for operand in OPERANDS[name])]


@pytest.fixture(scope="module", params=["numpy", "1-lane", "8-lanes"])
def run(request):
    if request.param == "numpy":
        return by_numpy
    cases = {}
    for name, operands in OPERANDS.items():
        for c_name in c_names(name):
            cases |= both_forms(c_name, len(operands))
    program = Program("ppl_special.h", cases, request.param)
    prefix = "v" if program.lanes > 1 else ""
    return lambda name, *x: np.array([program(prefix + c_name, *x) for c_name in c_names(name)])


@functools.cache
def exact(reference):
    points = GAMMA_POINTS if reference is gamma_tails else BETA_POINTS
    return np.array([reference(*point) for point in points]).T


def assert_accurate(found, expected, points, smaller_shape):
    """Rounding x alone moves these functions by the square root of the smaller shape, in ulp."""
    errors = np.abs(found - expected) / np.maximum(np.abs(expected), 1e-150)
    errors /= 1 + np.sqrt(smaller_shape)
    for row in errors:
        assert row.max() < 2e-13, points[row.argmax()]


def test_gamma_tails(run):
    a, x = np.array(GAMMA_POINTS).T
    for name, expected in zip(("log_gammainc", "log_gammaincc"), exact(gamma_tails), strict=True):
        assert_accurate(run(name, a, x), expected, GAMMA_POINTS, a)


def test_beta_tails(run):
    a, b, logit = np.array(BETA_POINTS).T
    found = run("log_betainc_logit", a, b, logit)
    assert_accurate(found, exact(lower_beta_tail), BETA_POINTS, np.minimum(a, b))


def test_beta_tail_from_x(run):
    a, b = grid([0.01, 0.7, 4.0, 90.0], 2)
    for x in (1e-200, 0.25, 0.5, 1 - 2.0**-30):
        expected = run("log_betainc_logit", a, b, np.log(x) - np.log1p(-x))
        expected[3] /= x * (1 - x)
        assert_allclose(run("log_betainc", a, b, x), expected, rtol=1e-11, atol=1e-150)


def test_a_kernel_gives_what_numpy_does():
    arguments = np.random.default_rng(0).uniform(0, 1, (3, 19)) * [[9], [9], [1]]
    a, b, x = inputs = [variable(None, (19,)) for _ in range(3)]
    values = special.log_gammainc(a, b) * special.log_gammaincc(b, a)
    values += special.log_betainc(a, b, x) * special.log_betainc_logit(b, a, x)
    outputs = [values, *gradient(ops.sum(values, (0,)), inputs)]
    expected = evaluate(outputs, dict(zip(inputs, arguments, strict=True)))
    assert_allclose(compiled(inputs, outputs)(*arguments), expected, rtol=1e-11)


def test_probabilities_match_scipy():
    a, b, x = grid([0.2, 0.9, 3.0, 25.0], 3)
    for name, *arguments in (("gammainc", a, x), ("gammaincc", a, x), ("betainc", a, b, x / 26)):
        expected = getattr(scipy.special, name)(*arguments)
        assert_allclose(by_numpy(name, *arguments)[0], expected, rtol=1e-12)


def test_ends_of_the_support_and_of_the_domain(run):
    inf, nan = np.inf, np.nan

    def check(name, points, values):
        found = run(name, *np.array(points, float).T)
        assert_array_equal(found[0], values)
        assert (found[1:] == 0).all(axis=0).tolist() == (~np.isnan(values)).tolist()

    points = [(2, 0), (2, inf), (0, 1), (inf, 1), (0, 0), (-1, 1), (1, -1), (nan, 1), (1, nan)]
    check("log_gammainc", points, [-inf, 0, 0, -inf, *[nan] * 5])
    check("log_gammaincc", points, [0, -inf, -inf, 0, *[nan] * 5])
    points = [(2, 3, 0), (2, 3, 1), (0, 3, 0.5), (2, 0, 0.5), (inf, 3, 0.5), (2, inf, 0.5)]
    points += [(0, 0, 0.5), (-1, 3, 0.5), (2, 3, 1.5), (2, 3, -0.5), (2, nan, 0.5)]
    check("log_betainc", points, [-inf, 0, 0, -inf, -inf, 0, *[nan] * 5])
    check("log_betainc_logit", [(2, 3, -inf), (2, 3, inf), (2, 3, nan)], [-inf, 0, nan])


def test_wherever_a_sampler_strays_the_answer_is_a_log_probability(run):
    shapes = [1e-100, 1e-20, 0.03, 1.0, 50.0, 1e15, 1e30, 1e100]
    logits = [-1e4, -200.0, -35.0, -1.0, 0.0, 1e-9, 70.0, 1e4]
    a, b, logit = (axis.ravel() for axis in np.meshgrid(shapes, shapes, logits))
    calls = [("log_gammainc", a, b), ("log_gammaincc", a, b), ("log_betainc_logit", a, b, logit)]
    for name, *arguments in calls:
        found = run(name, *arguments)
        wrong = ~np.isfinite(found).all(axis=0) | (found[0] > 0)
        assert not wrong.any(), (name, np.transpose(arguments)[wrong])


@pytest.mark.parametrize("run", ["8-lanes"], indirect=True)
def test_an_answer_does_not_depend_on_its_neighbours(run):
    for name, points in [("log_gammaincc", GAMMA_POINTS), ("log_betainc_logit", BETA_POINTS)]:
        points = np.asarray(points)
        shuffled = np.random.default_rng(0).permutation(len(points))
        expected = run(name, *points.T)[:, shuffled]
        np.testing.assert_array_equal(run(name, *points[shuffled].T), expected)
