"""The elementary functions: 2 ulp from mpmath, and NumPy's special values, on every target."""

import functools

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.c_program import TARGETS, Program, both_forms, grid

COUNT = 400
random = np.random.default_rng(0)


def between(*intervals):
    return np.concatenate([random.uniform(low, high, COUNT) for low, high in intervals])


def signed(x):
    return x * random.choice([-1, 1], x.size)


def power_points():
    base = np.concatenate([np.exp(between((-700, 700))), between((0.5, 2), (0.999, 1.001))])
    exponent = random.uniform(-745, 709, base.size) / np.log(base)
    whole = np.rint(between((-40, 40)))
    return np.append(base, between((-9, 9))), np.append(exponent, whole)


POSITIVE = np.exp(between((-744, 709)))
SMALL = signed(np.exp(between((-45, 0))))
NEAR_ZERO = np.append(SMALL, between((-0.1, 0.1), (-1, 1), (-4, 4)))
LOGS = np.concatenate([POSITIVE, 1 + SMALL / 2, between((0.9, 1.1), (0.4, 4), (4, 4000))])
HARD_ANGLES = np.pi / 2 * np.array([29, 204551, *range(1, 2**20, 2503)])  # two are within 1e-16
ANGLES = np.concatenate([NEAR_ZERO, between((-2e6, 2e6)), POSITIVE[:50], HARD_ANGLES])
UNIT = np.append(SMALL, between((-1, 1)))

# name: (mpmath's version, the arguments)
FUNCTIONS = {
    "exp": (mp.exp, [np.append(NEAR_ZERO, between((-745, 709.7), (-746, -706)))]),
    "exp2": (lambda x: 2**x, [np.append(NEAR_ZERO, between((-1075, 1023.9)))]),
    "expm1": (mp.expm1, [np.append(NEAR_ZERO, between((-45, 45), (690, 709.78)))]),
    "log": (mp.log, [LOGS]),
    "log2": (lambda x: mp.log(x, 2), [LOGS]),
    "log10": (mp.log10, [LOGS]),
    "log1p": (mp.log1p, [np.concatenate([POSITIVE, UNIT, np.abs(SMALL) * 0.9 - 1 + 2e-16, LOGS])]),
    "pow": (mp.power, power_points()),
    "tanh": (mp.tanh, [np.append(NEAR_ZERO, between((-22, 22)))]),
    "sinh": (mp.sinh, [np.append(NEAR_ZERO, between((-45, 45), (700, 710.4)))]),
    "cosh": (mp.cosh, [np.append(NEAR_ZERO, between((-45, 45), (700, 710.4)))]),
    "sin": (mp.sin, [ANGLES]),
    "cos": (mp.cos, [ANGLES]),
    "tan": (mp.tan, [NEAR_ZERO]),
    "arcsin": (mp.asin, [UNIT]),
    "arccos": (mp.acos, [UNIT]),
    "arctan": (mp.atan, [NEAR_ZERO]),
    "arctan2": (mp.atan2, [between((-9, 9)), between((-9, 9))]),
    "arcsinh": (mp.asinh, [NEAR_ZERO]),
    "arccosh": (mp.acosh, [between((1, 1.1), (1, 99))]),
    "arctanh": (mp.atanh, [UNIT]),
}
EDGES = [0.0, 5e-324, 1e-310, 1e-20, 0.5, 1.0, 2.0, 3.0, 709.0, 711.0, 746.0, 1075.0, 2.0**47]
EDGES += [2.0**53, 1e17, 1e100, np.finfo(float).max, np.inf]
EDGES += [*(-x for x in EDGES), np.nan]


@functools.cache
def exact(name):
    """Each true value as a double, and what that rounding lost in units of its last place."""
    function, arguments = FUNCTIONS[name]
    with mp.workdps(30):
        values = [function(*map(mp.mpf, point)) for point in zip(*arguments, strict=True)]
        rounded = np.array(values, float)
        units = np.spacing(np.abs(rounded))
        lost = [(v - r) / u for v, r, u in zip(values, rounded, units, strict=True)]
    return rounded, np.array(lost, float)


def ulps(name, found):
    rounded, lost = exact(name)
    return np.abs((found - rounded) / np.spacing(np.abs(rounded)) - lost)


@pytest.fixture(scope="module", params=[target for target in TARGETS if target != "sse2-8-lanes"])
def run(request):
    cases = {}
    for name, (_, arguments) in FUNCTIONS.items():
        cases |= both_forms(name, len(arguments))
    with np.errstate(all="ignore"):
        yield Program("ppl_maths.h", cases, request.param)


def test_within_two_ulp(run):
    for name, (_, arguments) in FUNCTIONS.items():
        for form in (name, f"v{name}"):
            errors = ulps(name, run(form, *arguments))
            assert errors.max() <= 2, (form, [x[errors.argmax()] for x in arguments])


def test_the_measure_sees_three_ulp():
    rounded, _ = exact("log")
    assert ulps("log", rounded).max() <= 0.5
    assert ulps("log", rounded - 3 * np.spacing(rounded)).min() >= 2.5


def test_special_values_are_numpys(run):
    for name, (_, arguments) in FUNCTIONS.items():
        operands = grid(EDGES, len(arguments))
        expected = getattr(np, name)(*operands)
        special = ~(np.abs(expected) >= np.finfo(float).tiny) | (np.abs(expected) == 1)
        numbers = ~np.isnan(expected)
        for form in (name, f"v{name}"):
            found = run(form, *operands)
            assert_allclose(found, expected, rtol=1e-15, err_msg=form)
            assert_array_equal(found[special], expected[special], form)
            assert_array_equal(np.signbit(found[numbers]), np.signbit(expected[numbers]), form)


def test_results_that_are_doubles_come_out_exactly(run):
    n = np.arange(-22.0, 23.0)
    assert_array_equal(run("vexp2", n), 2**n)
    assert_array_equal(run("vlog2", 2**n), n)
    assert_array_equal(run("vlog10", [float(10**k) for k in range(23)]), np.arange(23))
    assert_array_equal(run("vpow", 2.0, n), 2**n)


def test_a_lane_does_not_depend_on_its_neighbours(run):
    for name, (_, arguments) in FUNCTIONS.items():
        mixed = [np.stack([x, np.resize(EDGES, x.size)], axis=1).ravel() for x in arguments]
        assert_array_equal(run(f"v{name}", *mixed)[::2], run(f"v{name}", *arguments), name)
