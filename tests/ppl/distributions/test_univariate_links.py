"""Families inside compiled models, with parameters that reach them through links and data."""

import mpmath as mp
import numpy as np
import pytest

import ppl
import ppl.math as pt
from ppl_core.derivatives import grad
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import toposort
from ppl_core.ops.elementwise import Elementwise
from ppl_core.rewrite import simplify

LOG = np.log
# (distribution of the unknown t, observed value, t, log density, its slope in t), from mpmath.
FAR_OUT = [
    (
        lambda t: ppl.TruncatedNormal.dist(t, 1, lower=45, upper=50),
        45.25,
        0,
        -7.474094291252302,
        0.2277996716564048,
    ),
    (
        lambda t: ppl.TruncatedNormal.dist(0, t, lower=0, upper=np.inf),
        1.5,
        2,
        -1.200188533204673,
        -0.21875,
    ),
    (
        lambda t: ppl.Censored.dist(ppl.Normal.dist(t, 1), upper=55),
        55,
        0,
        -1517.426602024189,
        55.01816981696603,
    ),
    (
        lambda t: ppl.Censored.dist(ppl.Gamma.dist(2, t), upper=900),
        900,
        1,
        -893.1964947423917,
        -899.0011098779134,
    ),
    (lambda t: ppl.Binomial.dist(5, logit_p=t), 3, 900, -1797.697414907006, -2),
    (lambda t: ppl.Binomial.dist(5, pt.invlogit(t)), 3, -900, -2700 + LOG(10), 3),
    (lambda t: ppl.Bernoulli.dist(pt.invlogit(t)), 0, 50, -50, -1),
    (lambda t: ppl.Bernoulli.dist(pt.invprobit(t)), 0, 55, -1517.426602024189, -55.01816981696603),
    (lambda t: ppl.Geometric.dist(pt.invlogit(t)), 3, 900, -1800, -2),
    (lambda t: ppl.Poisson.dist(pt.exp(t)), 2.0, -900, -1800 - LOG(2), 2),
    (lambda t: ppl.Poisson.dist(t), 2.0, 3, -1.495922603223726, -1 / 3),
    (lambda t: ppl.Poisson.dist(t), 5_000_000_000, 5.0001e9, -13.085277074789277, -1e5 / 5.0001e9),
    (lambda t: ppl.Truncated.dist(ppl.Poisson.dist(pt.exp(t)), lower=1), 2, -900, -900 - LOG(2), 1),
    (lambda t: ppl.NegativeBinomial.dist(2 * pt.exp(t), 2), 1, 900, -1800 + LOG(2), -2),
    (lambda t: ppl.NegativeBinomial.dist(2 * pt.exp(t), 2), 1, -900, -900 + LOG(2), 1),
    (lambda t: ppl.NegativeBinomial.dist(p=pt.invlogit(t), n=2), 1, -900, -1800 + LOG(2), 2),
    (lambda t: ppl.NegativeBinomial.dist(t * 0, 2), 0, 1, 0, 0),
    (lambda t: ppl.NegativeBinomial.dist(6, pt.exp(t)), 17, LOG(1e17), -9.045162473259953, 0),
    (lambda t: ppl.Weibull.dist(2, pt.exp(t)), 1.0, 900, -1800 + LOG(2), -2),
    (lambda t: ppl.Beta.dist(mu=pt.invlogit(t), nu=1), 0.5, 100, -100 + LOG(2), -1),
    (lambda t: ppl.Categorical.dist(pt.softmax(t * np.arange(3))), 0, 900, -1800, -2),
    (lambda t: ppl.Cauchy.dist(0, t), 1e200, 1, -400 * LOG(10) - LOG(np.pi), 1),
]
SCALES_BEYOND_THE_FLOATS = [
    (lambda t: ppl.Exponential.dist(pt.exp(t)), 2.0, -900, -900, 1),
    (lambda t: ppl.Exponential.dist(scale=pt.exp(t)), 2.0, 900, -900, -1),
    (lambda t: ppl.Gamma.dist(2, 2 / pt.exp(t)), 1.0, 900, -1800 + LOG(4), -2),
    (lambda t: ppl.Normal.dist(0, pt.exp(t)), 1.0, 900, -900 - LOG(2 * np.pi) / 2, -1),
    (lambda t: ppl.InverseGamma.dist(2, pt.exp(t)), 1.0, -900, -1800, 2),
]


@pytest.mark.parametrize(
    "rows",
    [
        *[FAR_OUT[start : start + 8] for start in range(0, len(FAR_OUT), 8)],
        SCALES_BEYOND_THE_FLOATS,
    ],
)
def test_arguments_far_out(rows):
    with ppl.Model() as model:
        for k, (dist, value, *_) in enumerate(rows):
            ppl.Potential(f"y{k}", ppl.logp(dist(ppl.Flat(f"t{k}")), [value]))
    point = {f"t{k}": float(row[2]) for k, row in enumerate(rows)}
    np.testing.assert_allclose(model.compile_logp()(point), sum(row[3] for row in rows), 1e-13)
    slopes = [row[4] for row in rows]
    np.testing.assert_allclose(model.compile_dlogp()(point), slopes, 1e-9, 1e-13)


# (a free variable, its unconstrained value, log density with the Jacobian, slope)
AT_THE_EDGE = [
    (lambda name: ppl.Gamma(name, 0.01, 1), -900, -9 - float(mp.loggamma(0.01)), 0.01),
    (lambda name: ppl.Beta(name, 0.01, 1), -900, -9 + LOG(0.01), 0.01),
    (lambda name: ppl.Beta(name, 1, 0.01), 900, -9 + LOG(0.01), -0.01),
    (lambda name: ppl.Kumaraswamy(name, 1, 0.5), 100, -50 + LOG(0.5), -0.5),
    (
        lambda name: ppl.Weibull(name, 0.01, 1),
        -900,
        -9 + LOG(0.01) - np.exp(-9),
        0.01 - 0.01 * np.exp(-9),
    ),
    (lambda name: ppl.LogNormal(name, 900, 1), 901, -0.5 - LOG(2 * np.pi) / 2, -1),
    (lambda name: ppl.LogitNormal(name, 900, 1), 901, -0.5 - LOG(2 * np.pi) / 2, -1),
]
RECIPROCAL_AT_THE_EDGE = [
    (lambda name: ppl.InverseGamma(name, 0.01, 1), 900, -9 - float(mp.loggamma(0.01)), -0.01),
]


@pytest.mark.parametrize("rows", [AT_THE_EDGE, RECIPROCAL_AT_THE_EDGE])
def test_values_that_round_to_an_edge_of_the_support(rows):
    with ppl.Model() as model:
        for k, row in enumerate(rows):
            row[0](f"x{k}")
    names = list(model.initial_point())
    point = {name: float(row[1]) for name, row in zip(names, rows, strict=True)}
    np.testing.assert_allclose(model.compile_logp()(point), sum(r[2] for r in rows), 1e-12)
    np.testing.assert_allclose(model.compile_dlogp()(point), [r[3] for r in rows], 1e-9)


ROWS = 203
LEVELS, CUTPOINTS = np.array([0.0, 0.7, -0.4, 1.1]), np.array([-1.0, 0.2, 1.5])
# (likelihood of a linear predictor and a positive scalar, its most special functions per row)
REGRESSIONS = {
    "Normal": (lambda eta, s: ppl.Normal.dist(eta, s), 0),
    "LogNormal": (lambda eta, s: ppl.LogNormal.dist(eta, s), 0),
    "StudentT": (lambda eta, s: ppl.StudentT.dist(3 * s, eta, sigma=s), 1),
    "Gamma": (lambda eta, s: ppl.Gamma.dist(s, s / pt.exp(eta)), 1),
    "Bernoulli": (lambda eta, s: ppl.Bernoulli.dist(pt.invlogit(eta)), 2),
    "Binomial": (lambda eta, s: ppl.Binomial.dist(9, logit_p=eta), 1),
    "Poisson": (lambda eta, s: ppl.Poisson.dist(pt.exp(eta)), 1),
    "NegativeBinomial": (lambda eta, s: ppl.NegativeBinomial.dist(pt.exp(eta), s), 3),
    "Categorical": (lambda eta, s: ppl.Categorical.dist(pt.softmax(eta[:, None] * LEVELS, -1)), 2),
    "OrderedLogistic": (lambda eta, s: ppl.OrderedLogistic.dist(eta, s * CUTPOINTS), 3),
    "OrderedProbit": (lambda eta, s: ppl.OrderedProbit.dist(eta, s * CUTPOINTS), 5),
    "TruncatedNormal": (lambda eta, s: ppl.TruncatedNormal.dist(eta, s, lower=0), 1),
    "Censored": (lambda eta, s: ppl.Censored.dist(ppl.Weibull.dist(s, pt.exp(eta)), upper=2), 2),
}


def regression(name):
    """Return the log likelihood as a function of a slope and a log scale."""
    x, likelihood = np.linspace(-2, 2, ROWS), REGRESSIONS[name][0]
    y = ppl.draw(likelihood(pt.as_tensor(x), 1.2), random_seed=1)
    return lambda slope, log_s: ppl.logp(likelihood(slope * x, pt.exp(log_s)), y).sum()


@pytest.mark.parametrize("name", REGRESSIONS)
def test_a_regression_kernel_equals_the_plain_formulas(name):
    loglik = regression(name)
    with ppl.Model() as model:
        ppl.Potential("y", loglik(ppl.Flat("slope"), ppl.Flat("log_s")))
    inputs = [variable(None), variable(None)]
    plain = loglik(*inputs)
    expected = evaluate([plain, *grad(plain, inputs)], dict(zip(inputs, [0.8, 0.3], strict=True)))
    logp, gradient = model.lowered.density_program().bind().load()([0.8, 0.3])
    np.testing.assert_allclose([logp, *gradient], expected, 1e-10)


@pytest.mark.parametrize("name", REGRESSIONS)
def test_a_regression_calls_few_special_functions_per_row(name):
    nodes = toposort(simplify([regression(name)(variable(None), variable(None))]))
    per_row = [x for x in nodes if x.varies and x.shape[:1] == (ROWS,)]
    costly = [x.op for x in per_row if isinstance(x.op, Elementwise) and x.op.cost > 10]
    assert len(costly) <= REGRESSIONS[name][1], costly
