"""The table of truncated and censored families, built on the rows of their components."""

import mpmath as mp

from tests.support import continuous_rows as continuous
from tests.support import discrete_rows as discrete
from tests.support.continuous_rows import INF
from tests.support.univariate import Row, at


def _mass(inner, above, up_to, params):
    """P(above < X <= up_to), from the smaller tail."""
    floor = -INF if not inner.outside else -1 if inner.is_discrete else 0

    def cdf(x):
        return 0 if x <= floor else 1 if x == INF else inner.cdf(x, **params)

    def sf(x):
        return 1 if x <= floor else 0 if x == INF else inner.survival(x, **params)

    return cdf(up_to) - cdf(above) if cdf(above) < 0.5 and up_to < INF else sf(above) - sf(up_to)


def _before(inner, x):
    return mp.ceil(x) - 1 if inner.is_discrete else x


def _bounded(family, inner, pdf, cdf, cases, **fields):
    def make(pm, lower, upper, **params):
        return getattr(pm, family).dist(inner.dist(params, pm), lower=lower, upper=upper)

    invalid = [{"lower": 9.0, "upper": 8.0}, inner.invalid[0]]
    return Row(family, pdf, cdf, cases, invalid=invalid, make=make, variant=inner.family, **fields)


def truncated(inner, cases, **fields):
    def pdf(x, lower, upper, **params):
        return inner.pdf(x, **params) / _mass(inner, _before(inner, lower), upper, params)

    def cdf(x, lower, upper, **params):
        start = _before(inner, lower)
        return _mass(inner, start, x, params) / _mass(inner, start, upper, params)

    return _bounded("Truncated", inner, pdf, cdf, cases, **fields)


def censored(inner, cases, **fields):
    def pdf(x, lower, upper, **params):
        if x not in (lower, upper):
            return inner.pdf(x, **params)
        start = -INF if x == lower else _before(inner, x)
        return _mass(inner, start, INF if x == upper else x, params)

    def cdf(x, lower, upper, **params):
        return 1 if x >= upper else inner.cdf(x, **params)

    return _bounded("Censored", inner, pdf, cdf, cases, **fields)


ROWS = [
    truncated(
        continuous.normal,
        [at(0.5, mu=1.0, sigma=2.0, lower=0.0, upper=3.0)],
        outside=[-0.1],
    ),
    truncated(
        continuous.gamma,
        [
            at(0.7, 2.5, alpha=2.5, beta=1.5, lower=0.5, upper=3.0),
            at(900.5, alpha=2.0, beta=1.0, lower=900.0, upper=905.0),
            at(901.0, alpha=2.0, beta=1.0, lower=900.0, upper=INF),
            at(0.999e-3, alpha=200.5, beta=1.0, lower=-INF, upper=1e-3),
            at(1.0, alpha=0.5, beta=1.0, lower=-1.0, upper=INF),
        ],
        outside=[0.4, 3.1],
    ),
    truncated(
        continuous.student_t,
        [
            at(0.5, 4.0, nu=4.0, mu=0.0, sigma=2.0, lower=0.0, upper=INF),
            at(-2e20, nu=3.0, mu=0.0, sigma=1.0, lower=-3e20, upper=-1e20),
        ],
        unlike_pymc={"support point": "PyMC's is on the bound, which no transform reaches"},
        outside=[-0.1],
    ),
    truncated(
        discrete.poisson,
        [
            at(1, 3, 6, mu=3.0, lower=1.0, upper=6.0),
            at(1, 2, mu=1e-30, lower=1.0, upper=INF),
            at(40, 41, mu=2.0, lower=39.5, upper=50.0),
            at(0, 3, mu=900.0, lower=-INF, upper=3.0),
        ],
        outside=[0, 7],
        steps=("lower", "upper"),
    ),
    censored(
        continuous.normal,
        [
            at(-1.0, 0.5, 2.0, mu=1.0, sigma=2.0, lower=-1.0, upper=2.0),
            at(0.0, 55.0, mu=0.0, sigma=1.0, lower=-INF, upper=55.0),
            at(-55.0, 3.0, mu=0.0, sigma=1.0, lower=-55.0, upper=INF),
            at(1.0, mu=0.0, sigma=1.0, lower=1.0, upper=1.0),
        ],
        outside=[-1.1, 2.1],
        steps=("value", "lower", "upper"),
    ),
    censored(
        continuous.gamma,
        [
            at(0.5, 1.0, 3.0, alpha=2.5, beta=1.5, lower=0.5, upper=3.0),
            at(2.0, 900.0, alpha=2.0, beta=1.0, lower=-INF, upper=900.0),
            at(2.0, alpha=0.5, beta=1.0, lower=0.0, upper=INF),
        ],
        outside=[0.4, 3.1],
        steps=("value", "lower", "upper"),
    ),
    censored(
        discrete.negative_binomial,
        [
            at(1, 3, 8, mu=4.0, alpha=2.5, lower=1.0, upper=8.0),
            at(0, 30, mu=1e-3, alpha=2.5, lower=-INF, upper=30.0),
        ],
        outside=[0, 9],
        unlike_pymc={"support point": "PyMC's is not a whole number"},
        steps=("lower", "upper"),
    ),
]
