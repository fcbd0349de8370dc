"""Rows that are exact, or censored on the left, on the right or to an interval."""

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import ppl
from ppl_core import ops
from ppl_core.graph.evaluate import evaluate
from tests.support.densities import compiled_density
from tests.support.planned import Planned

INF, NAN = np.inf, np.nan


def normal_cdf(z):
    return mp.erfc(-z / mp.sqrt(2)) / 2


def weibull_tails(x, a, b):
    hazard = (max(x, 0) / b) ** a
    return -mp.expm1(-hazard), mp.exp(-hazard)


def normal_tails(x, mu, sigma):
    return normal_cdf((x - mu) / sigma), normal_cdf((mu - x) / sigma)


def gamma_tails(x, a, b):
    z = b * max(x, 0)
    return [mp.gammainc(a, *ends, regularized=True) for ends in ((0, z), (z, mp.inf))]


def poisson_tails(x, a, b):
    return gamma_tails(a * b, x + 1, 1)[::-1] if x >= 0 else (0, 1)


def modes_tails(x, a, b):
    return np.dot([0.25, 0.75], [normal_tails(x, -a, b), normal_tails(x, a, b)])


def entered_tails(x, a, b):
    left = weibull_tails(max(x, 30), a, b)[1] / weibull_tails(30, a, b)[1]
    return 1 - left, left


AROUND_ZERO = [
    (-1, 2), (45, 50), (-60, -59.5), (-INF, -70), (80, INF), (-INF, 9), (-9, NAN), (0, 1e-12),
    (1, 1 + 1e-5), (1, 1 + 1e-4), (2, 2 + 1e-15), (300, 300 + 1e-9), (-300, -300 + 1e-9),
    (-30, 40), (0.7, 0.7), (-INF, INF),
]  # fmt: skip
POSITIVE = [
    (1, 2), (0, 1), (0, 1e-250), (NAN, 3), (-1, 3), (1e-250, 2e-250), (0, INF), (900, 901),
    (900, INF), (1e-9, INF), (2, 2 + 1e-13), (2, 2 + 3e-5), (2, 2.001), (900, 900 + 1e-9),
    (1e-30, 1e-30 + 1e-42), (1e-3, 1e3), (5, 5),
]  # fmt: skip
CASES = {
    "Weibull": (ppl.Weibull.dist, weibull_tails, (1.5, 2), POSITIVE),
    "Gamma": (ppl.Gamma.dist, gamma_tails, (2.5, 1.5), POSITIVE),
    "Normal": (ppl.Normal.dist, normal_tails, (0.25, 1.5), AROUND_ZERO),
    "LogNormal": (
        ppl.LogNormal.dist,
        lambda x, *p: normal_tails(mp.log(x), *p) if x > 0 else (0, 1),
        (0.25, 0.125),
        POSITIVE,
    ),
    "Logistic": (
        ppl.Logistic.dist,
        lambda x, m, s: [1 / (1 + mp.exp(sign * (x - m) / s)) for sign in (-1, 1)],
        (0.25, 0.25),
        AROUND_ZERO,
    ),
    "Poisson": (
        lambda a, b: ppl.Poisson.dist(a * b),
        poisson_tails,
        (40, 20),
        [(0, 3), (NAN, 0), (1, 2), (790, 810), (3000, INF), (3000, 3001), (799.5, 800.5), (7, 7)],
    ),
    "between modes": (
        lambda a, b: ppl.NormalMixture.dist([0.25, 0.75], a[:, None] * [-1, 1], b[:, None]),
        modes_tails,
        (12, 1),
        AROUND_ZERO,
    ),
    "delayed entry": (
        lambda a, b: ppl.Truncated.dist(ppl.Weibull.dist(a, b), lower=30),
        entered_tails,
        (1.5, 0.25),
        [(30, 31), (0, 30 + 1e-11), (NAN, 32), (35, INF), (40, 40 + 1e-10), (31, 31), (30, INF)],
    ),
}


def reference(name, lower, upper):
    """Return the log probability of a row, and its derivatives in the two parameters."""
    _, tails, params, _ = CASES[name]
    is_count = name == "Poisson"

    def mass(low, high, *p):
        low = mp.ceil(low) - 1 if is_count and np.isfinite(float(low)) else low
        below, from_low = tails(mp.mpf(low), *p) if low > -INF else (0, 1)
        up_to, above = (
            tails(mp.floor(high) if is_count else mp.mpf(high), *p) if high < INF else (1, 0)
        )
        return up_to - below if up_to < from_low else from_low - above

    def log_chance(*p):
        if lower == upper and not is_count:
            return mp.log(mass(mp.mpf(lower), lower + mp.mpf(10) ** -25, *p)) + 25 * mp.log(10)
        return mp.log(mass(lower, upper, *p))

    with mp.workdps(90):
        (a, b), h = map(mp.mpf, params), mp.mpf(10) ** -20
        value = log_chance(a, b)
        slopes = [(x - value) / h for x in (log_chance(a + h, b), log_chance(a, b + h))]
        return [float(x) for x in (value, *slopes)]


def model_of(name):
    """Each row has its own parameters, so that a gradient shows each row's."""
    dist, _, params, rows = CASES[name]
    with ppl.Model() as model:
        outcome = dist(*ppl.Flat("p", shape=(2, len(rows))))
        ppl.IntervalCensored("t", outcome, *np.transpose(rows))
    return model, np.repeat(np.array(params, float), len(rows))


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_in_the_tails_and_of_narrow_intervals(name):
    model, point = model_of(name)
    expected = np.transpose([reference(name, *row) for row in CASES[name][3]])
    (values,) = evaluate([model.lowered.terms["t"]], {model.value_vars[0]: point.reshape(2, -1)})
    np.testing.assert_allclose(values, expected[0], rtol=1e-11, atol=1e-13)
    is_compiled = name in ("Weibull", "Logistic")
    found = np.hstack(compiled_density(model)[0](point)) if is_compiled else Planned(model)(point)
    np.testing.assert_allclose(found[0], expected[0].sum(), rtol=1e-12)
    # Where an interval has 2e-5 of its tail, rounding and the midpoint rule both err by 2e-11.
    np.testing.assert_allclose(found[1:], expected[1:].ravel(), rtol=1e-9, atol=1e-10)


def term(dist, lower, upper, **options):
    with ppl.Model() as model:
        ppl.IntervalCensored("t", dist, lower=lower, upper=upper, **options)
    return model.logp("t", sum=False)[0].eval()


def test_an_open_end_is_infinite_missing_or_left_out():
    import polars as pl

    expected = [stats.norm.logsf(1), stats.norm.logcdf(2), stats.norm.logpdf(3), 0]
    lower, upper = [1, None, 3, None], [None, 2, 3, None]
    for column in (list, pl.Series, lambda x: pd.Series(x, [9, 3, 5, 1], "Int64")):
        np.testing.assert_allclose(term(ppl.Normal.dist(), column(lower), column(upper)), expected)
    np.testing.assert_allclose(term(ppl.Normal.dist(), [1, 2], None), stats.norm.logsf([1, 2]))
    np.testing.assert_allclose(term(ppl.Exponential.dist(), 0, [1, 2]), stats.expon.logcdf([1, 2]))


def test_a_point_mass_on_a_bound_is_inside_the_interval():
    rest = 0.75 * stats.expon.cdf([1, 1e-9])
    found = term(ppl.HurdleGamma.dist(0.75, 1, 1), [0, 0, 0, 1e-9], [0, 1, 1e-9, 1])
    np.testing.assert_allclose(np.exp(found), [0.25, *(0.25 + rest), rest[0] - rest[1]])


WEIBULL = ppl.Weibull.dist(2, 1)


@pytest.mark.parametrize(
    ("dist", "lower", "upper", "message"),
    [
        (WEIBULL, [1, 3], [2, 2], r"'t': `lower` must be at most `upper`.*\[3\. 2\.\] in row 1"),
        (WEIBULL, [1, -2], [2, -1], "the support of its Weibull.* in row 1"),
        (WEIBULL, [NAN, 1], [0, 2], "the support of its Weibull.* in row 0"),
        (ppl.LogNormal.dist(), [1, 0], [1, 0], "an exact value must be above 0.* in row 1"),
        (WEIBULL, [1, INF], [2, INF], "a finite number.* in row 1"),
        (ppl.Truncated.dist(WEIBULL, lower=[0, 3]), [1, 1], [2, 3], "support.* in row 1"),
        (ppl.Poisson.dist(1), [1, 1.2], [2, 1.8], "a whole number.* in row 1"),
        (WEIBULL, [1, 2], [[2], [3]], r"`lower` has shape \(2,\), but `upper` has shape \(2, 1\)"),
        (ppl.Weibull.dist([1, 2, 3], 1), [1, 2], [2, 3], r"observations have shape \(2,\)"),
        (WEIBULL, WEIBULL, 3, "must be data"),
        (WEIBULL, None, None, "give `lower`, `upper` or both"),
        (ppl.Dirichlet.dist([1, 1]), 0, 1, "single numbers"),
        (ppl.CustomDist.dist(logp=lambda x: -x), 0, 1, "no CDF"),
    ],
)
def test_bad_rows_raise_on_their_line(dist, lower, upper, message):
    with ppl.Model(), pytest.raises((ValueError, TypeError, NotImplementedError), match=message):
        ppl.IntervalCensored("t", dist, lower=lower, upper=upper)


def test_each_row_pays_only_for_its_own_kind():
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(2, 200))
    kind = np.repeat([0, 1, 2, 3], [90, 50, 40, 20])
    lower, upper = np.choose(kind, [t, t, -INF, t]), np.choose(kind, [t, INF, t, t + 1])
    with ppl.Model() as model:
        ppl.IntervalCensored("t", ppl.Gumbel.dist(ppl.Normal("b") * x, 1), lower, upper)
    assert set(Planned(model).sizes_of(ops.exp)) == {90, 50, 40, 20}


def test_exact_rows_bound_an_unknown_end_of_the_support():
    with ppl.Model() as model:
        pareto = ppl.Pareto.dist(2, ppl.HalfNormal("m"))
        ppl.IntervalCensored("t", pareto, [3, 1, 2], [3, 5, 2])
    assert Planned(model).plan.position.bounds["m"].arrays() == [0, 2]


@pytest.mark.results
def test_bounds_follow_set_data_and_draws_are_of_the_outcome_itself():
    fit = xr.Dataset({"mu": (("chain", "draw"), np.full((1, 500), 2.0))})
    with ppl.Model() as model:
        x, lower, upper = [ppl.Data(name, [1.0, 2, 3]) for name in ("x", "lower", "upper")]
        ppl.IntervalCensored("t", ppl.Normal.dist(ppl.Normal("mu") * x), lower, upper)
        ppl.set_data({"x": [1, 1, 1, 1], "lower": [1, NAN, 2, NAN], "upper": [1, NAN, INF, 0]})
        scores = ppl.compute_log_likelihood(fit, extend_inferencedata=False)["t"]
        expected = [stats.norm.logpdf(-1), stats.norm.logsf(0), stats.norm.logcdf(-2)]
        np.testing.assert_allclose(scores[0, 0], expected)
        assert scores["t_dim_0"].values.tolist() == [0, 2, 3]
        checks = ppl.sample_posterior_predictive(fit, random_seed=1)
        np.testing.assert_array_equal(checks.observed_data["t"], [1, NAN, 2, 0])
        np.testing.assert_array_equal(checks.constant_data["t"], [1, 0, 0, 1])
        ppl.set_data({"x": [10, 20]})
        draws = ppl.sample_posterior_predictive(fit, random_seed=1).posterior_predictive["t"]
        assert stats.kstest((draws - [20, 40]).values.ravel(), "norm").pvalue > 1e-3
        ppl.set_data({"lower": [1, 5], "upper": [2, 4]})
        with pytest.raises(ValueError, match="in row 1"):
            model.logp()


def test_what_needs_the_values_themselves_is_refused():
    with ppl.Model() as model:
        t = ppl.IntervalCensored("t", ppl.Normal.dist(ppl.Normal("mu")), [0, 1], [1, 2])
        with pytest.raises(NotImplementedError, match="how its outcomes became intervals"):
            ppl.calibrate(model)
        with pytest.raises(TypeError, match="leave out `observed`"):
            ppl.IntervalCensored("u", WEIBULL, lower=[1], observed=[1])
        exact = ppl.observe(model, {"t": [1.0, NAN]}).logp("t", sum=False)[0]
        np.testing.assert_allclose(exact.eval({"mu": 0.0}), [stats.norm.logpdf(1), 0])
        ppl.Deterministic("late", t > 1)
        with pytest.raises(ValueError, match="only within bounds"):
            ppl.compute_deterministics(xr.Dataset({"mu": (("chain", "draw"), [[0.0]])}))
        ppl.Normal("child", t, observed=[1, 2])
        with pytest.raises(NotImplementedError, match="'child' cannot use them"):
            model.logp()
