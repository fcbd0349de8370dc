"""Special functions and their slopes against mpmath: the NumPy rules, and the C on each target."""

import functools
import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ppl_core import ops
from ppl_core.function import function as compiled
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.variables import variable
from ppl_core.ops import special
from ppl_core.transforms.gradient import gradient
from tests.support.c_program import Program, both_forms, grid

random = np.random.default_rng(0)


def between(*intervals):
    return np.concatenate([random.uniform(low, high, 25) for low, high in intervals])


def erfcx(x):
    return mp.exp(x * x) * mp.erfc(x)


def erfcinv(p):
    if p > 1e-3:
        return mp.erfinv(1 - p)
    return mp.findroot(lambda x: mp.log(mp.erfc(x) / p), mp.sqrt(-mp.log(p)))


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def log_gamma(x):
    return mp.loggamma(x).real


@functools.cache
def owens_t(h, a):
    with mp.workdps(20):
        cuts = sorted({0, *(min(abs(a), end) for end in (1, 3 / abs(h), 12 / abs(h)))})
        area = mp.quad(lambda x: mp.exp(-((h * x) ** 2) / 2) / (1 + x * x), cuts)
    return mp.sign(a) * area * mp.exp(-h * h / 2) / (2 * mp.pi)


def pairs(first, second):
    return [axis.ravel() for axis in np.meshgrid(np.array(first, float), np.array(second, float))]


POSITIVE = np.append(between((0, 3), (3, 12)), np.exp(between((-300, 300), (-9, 9))))
REALS = np.append(POSITIVE, between((-9, 0), (-500, 0)))
BELL = np.concatenate([between((-1, 1), (-6, 6), (6, 26)), np.exp(between((-300, 0)))])
NORMAL = np.concatenate([between((-3, 3), (-37, 37)), -np.exp(between((3, 25)))])
PROBABILITIES = np.concatenate(
    [between((0, 1)), np.exp(between((-700, 0))), 1 - np.exp(between((-30, 0)))]
)
BESSEL = np.append(between((-3, 3), (3, 19), (19, 24)), np.exp(between((-20, 8))))
RISING = pairs([1e-8, 0.45, 1.1, 7.4, 7.6, 9.9, 300, 1e5, 9e9, 1e17], [-0.4, 0.5, 1, 17, 1e6, 1e20])
RISING = [x[sum(RISING) > 0] for x in RISING]

# name: (mpmath's version, the arguments, the size below which the error is absolute)
FUNCTIONS = {
    "gamma": (mp.gamma, [between((-9, 9), (9, 171))], 0),
    "gammaln": (log_gamma, [REALS], 1),
    "digamma": (mp.digamma, [REALS], 1),
    "polygamma": (mp.psi, pairs([0, 1, 2, 5, 30], [-7.3, -0.2, 1e-5, 0.6, 3, 11.9, 70, 1e6]), 0),
    "log_rising": (lambda a, n: log_gamma(a + n) - log_gamma(a), RISING, 2),
    "digamma_gap": (lambda a, n: mp.digamma(a + n) - mp.digamma(a), RISING, 0),
    "betaln": (lambda a, b: mp.log(mp.beta(a, b)), grid([1e-9, 0.5, 3, 8, 1e3, 1e17], 2), 2),
    "erf": (mp.erf, [BELL], 0),
    "erfc": (mp.erfc, [BELL], 0),
    "erfcx": (erfcx, [np.concatenate([BELL, -BELL, np.exp(between((3, 25)))])], 0),
    "erfinv": (mp.erfinv, [np.append(PROBABILITIES, between((-1, 0)))], 0),
    "erfcinv": (erfcinv, [np.append(PROBABILITIES, between((1, 2)))], 0),
    "ndtri": (lambda p: -mp.sqrt(2) * erfcinv(2 * p), [PROBABILITIES], 0),
    "log_ndtr": (log_ndtr, [NORMAL], 0),
    "inverse_mills": (lambda x: mp.npdf(x) / mp.ncdf(x), [NORMAL], 0),
    "owens_t": (owens_t, pairs([1e-3, -0.7, 3, 9, 30], [1e-9, -0.3, 1, 1.1, 5, 1e6]), 0),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [BESSEL], 0),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), [BESSEL], 0),
}
IN_C = [name for name in FUNCTIONS if getattr(special, name).expand is None]
EXPANDED = [name for name in FUNCTIONS if name not in IN_C]
EDGES = [0.0, 1e-300, 0.5, 1.0, 2.0, 1e15, 1e300, np.inf]
EDGES += [*(-x for x in EDGES[1:]), np.nan]

C_TOLERANCE = 1e-14
# exp(x²) turns the rounding of x² into a relative error of up to 700 ulp.
NUMPY_TOLERANCE = 4e-13


@functools.cache
def exact(name):
    function, arguments, _ = FUNCTIONS[name]
    with mp.workdps(60):
        return np.array([function(*map(mp.mpf, p)) for p in zip(*arguments, strict=True)], float)


def errors(name, found):
    return np.abs(found - exact(name)) / np.maximum(np.abs(exact(name)), FUNCTIONS[name][2])


def assert_accurate(name, found, tolerance):
    worst = errors(name, found)
    assert worst.max() < tolerance, (name, [x[worst.argmax()] for x in FUNCTIONS[name][1]])


def by_numpy(function, *arguments):
    inputs = [variable(None, x.shape) for x in arguments]
    return evaluate([function(*inputs)], dict(zip(inputs, arguments, strict=True)))[0]


def slope_of(function, which):
    return lambda *inputs: gradient(ops.sum(function(*inputs), (0,)), [inputs[which]])[0]


@pytest.fixture(scope="module", params=["1-lane", "8-lanes", "avx2", "sse2", "neon"])
def run(request):
    cases = {}
    for name in IN_C:
        cases |= both_forms(name, len(FUNCTIONS[name][1]))
    return Program("ppl_special.h", cases, request.param)


def test_c_is_accurate(run):
    for name in IN_C:
        for form in (name, f"v{name}"):
            assert_accurate(name, run(form, *FUNCTIONS[name][1]), C_TOLERANCE)


def test_c_agrees_with_numpy_at_the_edges(run):
    for name in IN_C:
        operands = grid(EDGES, len(FUNCTIONS[name][1]))
        expected = by_numpy(getattr(special, name), *operands)
        for form in (name, f"v{name}"):
            found = run(form, *operands)
            wrong = ~np.isclose(found, expected, NUMPY_TOLERANCE, C_TOLERANCE, equal_nan=True)
            assert not wrong.any(), (form, np.transpose([*operands, expected])[wrong])


def test_c_is_exact_where_densities_rely_on_it(run):
    assert_array_equal(run("vgammaln", [1.0, 2.0]), 0)
    assert_array_equal(run("vlog_rising", [*POSITIVE, 1e-200, 1e-300, np.inf], 0.0), 0)
    assert_array_equal(run("vdigamma_gap", [*POSITIVE, 1e-200, 1e-300, np.inf], 0.0), 0)
    assert_array_equal(run("verfc", [-np.inf, 0.0, np.inf]), [2, 1, 0])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_numpy_rule_is_accurate(name):
    assert_accurate(name, by_numpy(getattr(special, name), *FUNCTIONS[name][1]), NUMPY_TOLERANCE)


@pytest.mark.parametrize("name", EXPANDED)
def test_what_kernels_run_instead_is_the_same_function(name):
    op, arguments = getattr(special, name), FUNCTIONS[name][1]
    assert_accurate(name, by_numpy(op.expand, *arguments), NUMPY_TOLERANCE)
    edges = grid(EDGES, len(arguments))
    assert_allclose(by_numpy(op.expand, *edges), by_numpy(op, *edges), 1e-13, 1e-14)


@pytest.mark.parametrize("name", EXPANDED)
def test_expansions_keep_their_accuracy_through_the_compiler(name):
    arguments = FUNCTIONS[name][1]
    inputs = [variable(None, x.shape) for x in arguments]
    kernel = compiled(inputs, getattr(special, name)(*inputs))
    assert_accurate(name, kernel(*arguments), NUMPY_TOLERANCE)


def exact_slope(name, which, point):
    function = FUNCTIONS[name][0]
    if name == "owens_t":  # from its integral, which is too slow to take to many digits
        h, a = point
        in_h = -mp.npdf(h) * mp.erf(a * h / mp.sqrt(2)) / 2
        return [in_h, mp.npdf(h) * mp.npdf(a * h) / (1 + a * a)][which]
    if name == "erf" and point[0] > 1:  # erf is 1 to more digits than are kept
        return -exact_slope("erfc", which, point)
    step = abs(point[which]) * mp.mpf(10) ** -40
    up, down = (
        function(*point[:which], point[which] + h, *point[which + 1 :]) for h in (step, -step)
    )
    return (up - down) / (2 * step)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_slopes(name):
    arguments = [x[::3] for x in FUNCTIONS[name][1]]
    usable = (np.abs(arguments[0]) > 1e-15) | (name in ("erfinv", "erfcinv", "ndtri", "polygamma"))
    arguments = [x[usable] for x in arguments]
    for which in range(name == "polygamma", len(arguments)):
        with mp.workdps(100):
            points = [list(map(mp.mpf, point)) for point in zip(*arguments, strict=True)]
            expected = np.array([exact_slope(name, which, point) for point in points], float)
        found = by_numpy(slope_of(getattr(special, name), which), *arguments)
        # These subtract two digammas, or trigammas, so for a tiny gap the error is absolute.
        floor = 4e-15 / np.abs(arguments[which]) if name in ("betaln", "digamma_gap") else 0
        assert (np.abs(found - expected) <= 1e-11 * np.abs(expected) + floor).all(), which


def test_gammaln_has_derivatives_of_every_order():
    x, function = np.array([0.3, 4.0, 250.0]), special.gammaln
    for order in range(4):
        function = slope_of(function, 0)
        assert_allclose(by_numpy(function, x), [float(mp.psi(order, v)) for v in x], rtol=1e-13)


def test_rising_factorials_at_the_ends_of_their_domain():
    a, n = np.array([[0, 0, 2, np.inf, np.inf, -0.5, 2], [0, 2, -2, 0, 1, 2, -2.5]])
    expected = [0, -np.inf, np.inf, 0, np.inf, np.nan, np.nan]
    assert_array_equal(by_numpy(special.log_rising, a, n), expected)


def test_compositions():
    x = np.array([-30.0, 0.0, 2.0, 900.0])
    assert_allclose(by_numpy(special.ndtr, x), [float(mp.ncdf(v)) for v in x], rtol=4e-13)
    expected = [float(mp.log(mp.besseli(0, v))) for v in x]
    assert_allclose(by_numpy(special.log_i0, x), expected, rtol=1e-15)
    expected = [float(mp.besseli(1, v) / mp.besseli(0, v)) for v in x]
    assert_allclose(by_numpy(slope_of(special.log_i0, 0), x), expected, rtol=1e-15)
    assert by_numpy(slope_of(special.i1e, 0), np.zeros(1)) == 0.5


def test_folding_a_log_gamma_does_not_import_scipy():
    program = (
        "import sys; from ppl_core.ops import special as s;"
        "s.gammaln(3.5), s.log_rising(2.0, 0.5), s.betaln(2.0, 30.0);"
        "sys.exit('scipy.special' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
