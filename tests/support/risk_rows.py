"""The table's families for survival, insurance and extremes, none of which PyMC itself has."""

import itertools

import mpmath as mp
from mpmath import exp, expm1, log1p

from tests.support.continuous_rows import INF
from tests.support.univariate import Row, at

NEAR_ZERO = (0.0, 1e-12, -1e-12, 4e-4, -4e-4)
"""At 2.4 and 2.6 scales out, the last two are on either side of a change of formula."""


def _plain(x, mu, sigma, xi):
    z = (x - mu) / sigma
    return log1p(xi * z) / xi if xi else z


def _gompertz_hazard(x, alpha, beta):
    return alpha * (expm1(beta * x) / beta if beta else x)


def _series(term):
    """Add positive terms from the first on, until they fall and no longer count."""
    total = last = 0
    for j in itertools.count():
        new = term(j)
        total += new
        if j and new <= last and new <= mp.eps * total:
            return total
        last = new


def _claims(mu, phi, p):
    """The expected count, and each amount's shape and scale."""
    return mu ** (2 - p) / (phi * (2 - p)), (2 - p) / (p - 1), phi * (p - 1) * mu ** (p - 1)


def _poisson(j, mean):
    return mean**j * exp(-mean) / mp.factorial(j)


def tweedie_pdf(x, mu, phi, p):
    count, shape, scale = _claims(mu, phi, p)

    def term(j):
        return _poisson(j, count) * (x / scale) ** (j * shape) * mp.rgamma(j * shape)

    return _series(term) * exp(-x / scale) / x if x else exp(-count)


def _gamma_cdf(shape, x):
    """Kummer's series is much faster than mpmath's `gammainc`."""
    return _poisson(shape, x) * mp.hyp1f1(1, shape + 1, x, maxterms=10**6)


def _gamma_sf(shape, x):
    with mp.extradps(int(x / 2)):
        return 1 - _gamma_cdf(shape, x)


def tweedie_cdf(x, mu, phi, p):
    count, shape, scale = _claims(mu, phi, p)
    return _series(lambda j: _poisson(j, count) * _gamma_cdf(j * shape, x / scale))


def tweedie_sf(x, mu, phi, p):
    count, shape, scale = _claims(mu, phi, p)
    return _series(lambda j: _poisson(j + 1, count) * _gamma_sf((j + 1) * shape, x / scale))


def skellam_pmf(x, mu1, mu2):
    if x < 0:
        return skellam_pmf(-x, mu2, mu1)
    return _poisson(x, mu1) * exp(-mu2) * mp.hyp0f1(x + 1, mu1 * mu2, maxterms=10**6)


def skellam_sf(x, mu1, mu2):
    return _series(lambda j: skellam_pmf(x + 1 + j, mu1, mu2))


def skellam_cdf(x, mu1, mu2):
    return skellam_sf(-x - 1, mu2, mu1)


gen_extreme = Row(
    "GenExtreme",
    lambda x, mu, sigma, xi: exp(-(1 + xi) * (t := _plain(x, mu, sigma, xi)) - exp(-t)) / sigma,
    lambda *x, **params: exp(-exp(-_plain(*x, **params))),
    [
        at(-1.0, 1.0, 5.0, 1e100, -5.5, mu=1.0, sigma=2.0, xi=0.3),
        at(-200.0, 0.5, 4 - 2**-20, mu=0.0, sigma=1.0, xi=-0.25),
        *[at(-5.0, 2.4, 2.6, 900.0, mu=0.0, sigma=1.0, xi=xi) for xi in NEAR_ZERO],
        at(-0.4, 3.0, mu=0.0, sigma=1.0, xi=2.0),
        at(-3.0, 0.6, mu=0.0, sigma=1.0, xi=-1.5),
    ],
    sf=lambda *x, **params: -expm1(-exp(-_plain(*x, **params))),
    outside=[-5.7],
    invalid=[{"sigma": 0.0}],
)
ROWS = [
    Row(
        "LogLogistic",
        lambda x, alpha, beta: (
            beta / alpha * (x / alpha) ** (beta - 1) / (1 + (x / alpha) ** beta) ** 2
        ),
        lambda x, alpha, beta: x**beta / (x**beta + alpha**beta),
        [
            at(0.5, 2.0, 9.0, 1e-200, 1e200, alpha=2.0, beta=3.0),
            at(1e-9, 4.0, alpha=2.0, beta=0.3),
            at(0.0, alpha=2.0, beta=1.0, smooth=False),
        ],
        sf=lambda x, alpha, beta: 1 / (1 + (x / alpha) ** beta),
        outside=[-1.0, INF],
        invalid=[{"alpha": 0.0}, {"beta": -1.0}],
    ),
    Row(
        "Gompertz",
        lambda x, alpha, beta: alpha * exp(beta * x - _gompertz_hazard(x, alpha, beta)),
        lambda *x, **params: -expm1(-_gompertz_hazard(*x, **params)),
        [
            at(30.0, 80.0, 300.0, 1e-200, alpha=1e-4, beta=0.09),
            *[at(2.4, 2.6, 900.0, alpha=2.0, beta=beta) for beta in NEAR_ZERO],
            at(0.5, 5000.0, alpha=0.4, beta=-0.5, draws=False),
            at(0.0, alpha=2.0, beta=1.0, smooth=False),
        ],
        sf=lambda *x, **params: exp(-_gompertz_hazard(*x, **params)),
        outside=[-1.0],
        invalid=[{"alpha": 0.0}],
    ),
    gen_extreme,
    gen_extreme.reparameterised(
        lambda mu, sigma, xi: (mu, sigma, -xi),
        [at(-1.0, 5.0, mu=1.0, sigma=2.0, xi=0.3)],
        make=lambda pm, **params: pm.GenExtreme.dist(**params, scipy=True),
        variant="scipy",
        outside=[7.7],
    ),
    Row(
        "GenPareto",
        lambda x, mu, sigma, xi: exp(-(1 + xi) * _plain(x, mu, sigma, xi)) / sigma,
        lambda *x, **params: -expm1(-_plain(*x, **params)),
        [
            at(1.5, 5.0, 9 - 2**-20, mu=1.0, sigma=2.0, xi=-0.25),
            at(1e-200, 2.0, 1e100, mu=0.0, sigma=1.0, xi=1.5),
            *[at(2.4, 2.6, 900.0, mu=0.0, sigma=1.0, xi=xi) for xi in NEAR_ZERO],
            at(0.5, mu=0.0, sigma=1.0, xi=-1.0),
            at(1.0, mu=1.0, sigma=2.0, xi=0.3, smooth=False),
        ],
        sf=lambda *x, **params: exp(-_plain(*x, **params)),
        outside=[0.9, 9.0, 9.5],
        invalid=[{"sigma": 0.0}],
    ),
    Row(
        "Tweedie",
        tweedie_pdf,
        tweedie_cdf,
        [
            at(0.5, 4.0, mu=2.0, phi=1.5, p=1.4),
            at(0.0, mu=2.0, phi=1.5, p=1.4, smooth=False),
            at(1e-100, mu=1e-30, phi=1.0, p=1.3),
            at(0.01, 900.0, mu=2.0, phi=8.0, p=1.7),
            at(1.48, 2.01, mu=2.0, phi=1.0, p=1.01),
            at(1.48, 2.0001, mu=2.0, phi=1.0, p=1 + 2**-20, tails=False),
            at(0.9, 1e-9, mu=1.0, phi=30.0, p=1.999, tails=False),
            at(49.0, mu=50.0, phi=0.1, p=1.5, tails=False),
        ],
        sf=tweedie_sf,
        outside=[-1.0, INF],
        invalid=[{"mu": -1.0}, {"phi": 0.0}, {"p": 1.0}, {"p": 2.0}],
    ),
    Row(
        "Skellam",
        skellam_pmf,
        skellam_cdf,
        [
            at(-3, -1, 0, 2, 300, -300, mu1=2.5, mu2=1.5),
            at(0, -2, mu1=1e-60, mu2=3e-40),
            at(0, 20, mu1=40.0, mu2=30.0, tails=False),
            at(5, 900, mu1=900.0, mu2=1e-3, tails=False),
            at(-1, 0, 3, mu1=2.0, mu2=0.0, smooth=False),
            at(0, 1, mu1=0.0, mu2=0.0, smooth=False),
            at(0, -90, mu1=4990.0, mu2=5020.0, tails=False),
            at(0, 200_000, mu1=5.0001e9, mu2=5e9, tails=False),
        ],
        sf=skellam_sf,
        outside=[2.7],
        invalid=[{"mu1": -1.0}, {"mu2": -1.0}],
    ),
]
