"""The table of continuous families. See `tests.support.univariate` for how to read a row."""

import mpmath as mp
import numpy as np
from mpmath import exp, log, ncdf, npdf, pi, sqrt

from tests.support.univariate import Row, at

INF = float("inf")


def sigmoid(x):
    return 1 / (1 + exp(-x))


def gamma_cdf(alpha, x):
    if x > alpha:
        return 1 - mp.gammainc(alpha, x, regularized=True)
    return mp.gammainc(alpha, 0, x, regularized=True)


def gamma_sf(alpha, x):
    return mp.gammainc(alpha, x, regularized=True) if x > alpha else 1 - gamma_cdf(alpha, x)


def beta_cdf(a, b, x):
    if x > 0.5:
        return 1 - mp.betainc(b, a, 0, 1 - x, regularized=True)
    return mp.betainc(a, b, 0, x, regularized=True)


def t_pdf(z, nu):
    return (1 + z * z / nu) ** (-(nu + 1) / 2) / sqrt(nu) / mp.beta(nu / 2, 0.5)


def t_cdf(z, nu):
    return 0.5 + mp.sign(z) * beta_cdf(0.5, nu / 2, z * z / (nu + z * z)) / 2


def owens_t(h, a):
    """By Owen's series, in the incomplete gamma function."""
    if abs(a) > 0.7:
        if abs(a) < 1 / 0.7:
            raise ValueError("the series converges too slowly near 1")
        h, sign, a = abs(h), mp.sign(a), abs(a)
        return sign * ((ncdf(h) + ncdf(a * h)) / 2 - ncdf(h) * ncdf(a * h) - owens_t(a * h, 1 / a))
    total, power, poisson, below, j = mp.mpf(0), a, exp(-h * h / 2), mp.mpf(0), 0
    while abs(power) > mp.eps:
        below += poisson
        total += power * (1 - below) / (2 * j + 1)
        j, power, poisson = j + 1, -power * a * a, poisson * h * h / 2 / (j + 1)
    return (mp.atan(a) - total) / (2 * pi)


def from_precision(row, precision, *values, **params):
    """The row for `tau` or `lam` in place of `sigma`."""

    def to_usual(**given):
        given["sigma"] = given.pop(precision) ** -0.5
        return [given[name] for name in row.names]

    cases = [at(*values, **params, **{precision: 2.5})]
    return row.reparameterised(
        to_usual, cases, invalid=[{precision: -1.0}], unlike_pymc=row.unlike_pymc
    )


normal = Row(
    "Normal",
    lambda x, mu, sigma: npdf(x, mu, sigma),
    lambda x, mu, sigma: ncdf(x, mu, sigma),
    [at(-1.0, 1.0, 4.5, mu=1.0, sigma=2.0), at(-55.0, 0.0, 55.0, mu=0.0, sigma=1.0)],
    invalid=[{"sigma": 0.0}, {"sigma": -1.0}],
    sf=lambda x, mu, sigma: ncdf(mu, x, sigma),
)
half_normal = Row(
    "HalfNormal",
    lambda x, sigma: 2 * npdf(x, 0, sigma),
    lambda x, sigma: mp.erf(x / sigma / sqrt(2)),
    [at(0.5, 4.0, sigma=2.0), at(1e-30, 45.0, sigma=1.0), at(0.0, sigma=1.0, smooth=False)],
    outside=[-0.1],
    invalid=[{"sigma": -1.0}],
)
log_normal = Row(
    "LogNormal",
    lambda x, mu, sigma: npdf(log(x), mu, sigma) / x,
    lambda x, mu, sigma: ncdf(log(x), mu, sigma),
    [at(0.3, 4.0, mu=0.5, sigma=0.8), at(1e-20, 1e20, mu=0.0, sigma=1.0)],
    outside=[0.0, -1.0],
    invalid=[{"sigma": 0.0}],
)
logit_normal = Row(
    "LogitNormal",
    lambda x, mu, sigma: npdf(log(x / (1 - x)), mu, sigma) / (x * (1 - x)),
    lambda x, mu, sigma: ncdf(log(x / (1 - x)), mu, sigma),
    [at(0.2, 0.9, mu=0.5, sigma=1.5), at(1e-20, 1 - 2**-40, mu=0.0, sigma=1.0)],
    outside=[0.0, 1.0, 1.5],
    unlike_pymc={"transform": "PyMC gives it none, and samples between two walls"},
    invalid=[{"sigma": -1.0}],
)


def _truncated_normal_mass(mu, sigma, lower, upper):
    if lower > mu:
        return ncdf((mu - lower) / sigma) - ncdf((mu - upper) / sigma)
    return ncdf((upper - mu) / sigma) - ncdf((lower - mu) / sigma)


truncated_normal = Row(
    "TruncatedNormal",
    lambda x, mu, sigma, lower, upper: (
        npdf(x, mu, sigma) / _truncated_normal_mass(mu, sigma, lower, upper)
    ),
    lambda x, mu, sigma, lower, upper: (
        _truncated_normal_mass(mu, sigma, lower, x)
        / _truncated_normal_mass(mu, sigma, lower, upper)
    ),
    [
        at(-0.5, 2.0, mu=1.0, sigma=2.0, lower=-1.0, upper=2.5),
        at(45.25, 45.001, mu=0.0, sigma=1.0, lower=45.0, upper=50.0),
        at(-45.25, mu=0.0, sigma=1.0, lower=-50.0, upper=-45.0),
        at(1.5, 60.0, mu=0.0, sigma=2.0, lower=0.0, upper=INF),
        at(60.01, mu=0.0, sigma=1.0, lower=60.0, upper=INF),
        at(-61.0, mu=0.0, sigma=1.0, lower=-INF, upper=-60.0),
        at(0.3, mu=0.0, sigma=1.0, lower=-INF, upper=INF),
        at(0.25, mu=3.0, sigma=1e10, lower=0.0, upper=1.0),
    ],
    outside=[-1.1, 2.6],
    invalid=[{"sigma": -1.0}, {"lower": 3.0}],
)
student_t = Row(
    "StudentT",
    lambda x, nu, mu, sigma: t_pdf((x - mu) / sigma, nu) / sigma,
    lambda x, nu, mu, sigma: t_cdf((x - mu) / sigma, nu),
    [
        at(-3.0, 1.0, 2.5, nu=4.0, mu=1.0, sigma=2.0),
        at(-1e30, 1e-9, 1e12, nu=0.7, mu=0.0, sigma=1.0),
        at(-40.0, 1.5, nu=1e9, mu=0.0, sigma=1.0),
        at(-2.0, 7.0, nu=1e17, mu=0.0, sigma=1.0),
    ],
    invalid=[{"nu": 0.0}, {"sigma": -1.0}],
)
half_student_t = Row(
    "HalfStudentT",
    lambda x, nu, sigma: 2 * t_pdf(x / sigma, nu) / sigma,
    lambda x, nu, sigma: beta_cdf(0.5, nu / 2, x * x / (nu * sigma**2 + x * x)),
    [
        at(0.5, 7.0, nu=3.0, sigma=2.0),
        at(1e-25, 1e25, nu=2.5, sigma=1.0),
        at(2.0, nu=1e15, sigma=1.0),
        at(0.0, nu=3.0, sigma=1.0, smooth=False),
    ],
    outside=[-0.1],
    invalid=[{"nu": -1.0}, {"sigma": 0.0}],
)


def _skew_t_pdf(x, a, b, mu, sigma):
    z = (x - mu) / sigma
    lean = z / sqrt(a + b + z * z)
    scale = 2 ** (a + b - 1) * mp.beta(a, b) * sqrt(a + b) * sigma
    return (1 + lean) ** (a + 0.5) * (1 - lean) ** (b + 0.5) / scale


skew_student_t = Row(
    "SkewStudentT",
    _skew_t_pdf,
    lambda x, a, b, mu, sigma: beta_cdf(
        a, b, (1 + (x - mu) / sqrt((a + b) * sigma**2 + (x - mu) ** 2)) / 2
    ),
    [
        at(-2.0, 1.0, 6.0, a=3.0, b=1.5, mu=1.0, sigma=2.0),
        at(-1e12, 1e12, a=0.3, b=2.2, mu=0.0, sigma=1.0),
        at(0.7, a=2e9, b=2e9, mu=0.0, sigma=1.0, tails=False, smooth=False, draws=False),
    ],
    invalid=[{"a": 0.0}, {"b": -1.0}, {"sigma": -1.0}],
)
beta = Row(
    "Beta",
    lambda x, alpha, beta: x ** (alpha - 1) * (1 - x) ** (beta - 1) / mp.beta(alpha, beta),
    lambda x, alpha, beta: beta_cdf(alpha, beta, x),
    [
        at(0.1, 0.7, alpha=2.0, beta=3.5),
        at(1e-200, 1 - 2**-50, alpha=0.5, beta=7.0),
        at(0.3, 0.6, alpha=900.0, beta=2.0),
        at(2e-12, alpha=2.0, beta=1e12),
        at(0.0, 1.0, alpha=1.0, beta=1.0, smooth=False),
        at(0.0, 1.0, alpha=2.0, beta=3.0, smooth=False),
    ],
    outside=[-0.1, 1.1],
    invalid=[{"alpha": 0.0}, {"beta": -1.0}],
)
gamma = Row(
    "Gamma",
    lambda x, alpha, beta: beta**alpha * x ** (alpha - 1) * exp(-beta * x) / mp.gamma(alpha),
    lambda x, alpha, beta: gamma_cdf(alpha, beta * x),
    [
        at(0.4, 3.0, alpha=2.5, beta=1.5),
        at(1e-200, 900.0, alpha=2.0, beta=1.0),
        at(1e-300, 5.0, alpha=0.01, beta=0.01, draws=False),
        at(30.0, 1000.0, alpha=900.5, beta=1.0),
        at(0.0, alpha=1.0, beta=2.0, smooth=False),
        at(0.0, alpha=3.0, beta=2.0, smooth=False),
    ],
    outside=[-0.1],
    invalid=[{"alpha": 0.0}, {"beta": -1.0}],
    sf=lambda x, alpha, beta: gamma_sf(alpha, beta * x),
)
inverse_gamma = Row(
    "InverseGamma",
    lambda x, alpha, beta: beta**alpha * x ** (-alpha - 1) * exp(-beta / x) / mp.gamma(alpha),
    lambda x, alpha, beta: gamma_sf(alpha, beta / x),
    [
        at(0.3, 4.0, alpha=2.5, beta=1.5),
        at(1 / 900, 1e100, alpha=0.7, beta=1.0),
        at(1.0, alpha=2.0**36, beta=2.0**36 + 2**19, tails=False, draws=False),
    ],
    outside=[0.0, -1.0],
    invalid=[{"alpha": -1.0}, {"beta": 0.0}],
    sf=lambda x, alpha, beta: gamma_cdf(alpha, beta / x),
)
exponential = Row(
    "Exponential",
    lambda x, lam: lam * exp(-lam * x),
    lambda x, lam: -mp.expm1(-lam * x),
    [at(0.2, 3.0, lam=1.5), at(1e-200, 900.0, lam=1.0), at(0.0, lam=2.0, smooth=False)],
    outside=[-0.1],
    invalid=[{"lam": -1.0}],
)


def _wald_cdf(x, mu, lam, alpha, side=1):
    root, ratio = sqrt(lam / (x - alpha)), (x - alpha) / mu
    return ncdf(side * root * (ratio - 1)) + side * exp(2 * lam / mu) * ncdf(-root * (ratio + 1))


wald = Row(
    "Wald",
    lambda x, mu, lam, alpha: npdf(x - alpha, mu, mu * sqrt((x - alpha) / lam)) * mu / (x - alpha),
    _wald_cdf,
    [
        at(0.8, 2.5, 6.0, mu=2.0, lam=3.0, alpha=0.5),
        at(0.1005, 2000.0, mu=1.0, lam=1.0, alpha=0.1),
        at(1.5001, mu=1.0, lam=1e8, alpha=0.5),
        at(3.0, mu=1e9, lam=1.0, alpha=0.5),
    ],
    sf=lambda *x, **params: _wald_cdf(*x, **params, side=-1),
    outside=[0.5, 0.2, -1.0],
    invalid=[{"mu": 0.0}, {"lam": -1.0}, {"alpha": -1.0}],
)


def _asymmetric_laplace_cdf(x, kappa, mu, b):
    if x < mu:
        return kappa**2 / (1 + kappa**2) * exp(b * (x - mu) / kappa)
    return 1 - exp(-b * kappa * (x - mu)) / (1 + kappa**2)


asymmetric_laplace = Row(
    "AsymmetricLaplace",
    lambda x, kappa, mu, b: (
        b / (kappa + 1 / kappa) * exp(-b * abs(x - mu) * kappa ** mp.sign(x - mu))
    ),
    _asymmetric_laplace_cdf,
    [at(-1.0, 2.0, kappa=1.5, mu=0.5, b=2.0), at(-400.0, 1800.0, kappa=0.5, mu=0.0, b=1.0)],
    invalid=[{"kappa": 0.0}, {"b": -1.0}],
)
skew_normal = Row(
    "SkewNormal",
    lambda x, alpha, mu, sigma: 2 * npdf(x, mu, sigma) * ncdf(alpha * (x - mu) / sigma),
    lambda x, alpha, mu, sigma: ncdf(x, mu, sigma) - 2 * owens_t((x - mu) / sigma, alpha),
    [
        at(-0.5, 1.0, 4.0, alpha=2.0, mu=1.0, sigma=2.0),
        at(-0.29, -0.31, -4.0, 8.0, alpha=10.0, mu=0.0, sigma=1.0),
        at(-40.0, 29.0, 40.0, alpha=-0.05, mu=0.0, sigma=1.0),
        at(-31.0, alpha=-0.4, mu=0.0, sigma=1.0),
    ],
    invalid=[{"sigma": -1.0}],
    sf=lambda x, alpha, mu, sigma: ncdf(mu, x, sigma) + 2 * owens_t((x - mu) / sigma, alpha),
)
rice = Row(
    "Rice",
    lambda x, nu, sigma: (
        x / sigma**2 * exp(-(x * x + nu * nu) / 2 / sigma**2) * mp.besseli(0, x * nu / sigma**2)
    ),
    None,
    [at(0.5, 4.0, nu=2.0, sigma=1.5), at(1e-30, 901.0, 1000.0, nu=900.0, sigma=1.0)],
    outside=[0.0, -1.0],
    invalid=[{"nu": -1.0}, {"sigma": -1.0}],
)


def _polya_gamma_series(x, h, z, term):
    """The alternating series, up to where its terms are below the working precision."""
    total, weight = 0, (2 * mp.cosh(z / 2)) ** h
    for n in range(int(sqrt(5 * x * (mp.mp.dps + 2 * h))) + 2):
        total += weight * term(n + h / 2)
        weight *= -(n + h) / (n + 1)
    return total


def _polya_gamma_pdf(x, h, z):
    return _polya_gamma_series(x, h, z, lambda a: a / x * npdf(a, 0, sqrt(x))) * exp(-z * z * x / 2)


def _polya_gamma_cdf(x, h, z):
    def term(a):
        return sum(exp(-a * w) * ncdf(w * x, a, sqrt(x)) for w in (z, -z))

    return _polya_gamma_series(x, h, z, term)


polya_gamma = Row(
    "PolyaGamma",
    _polya_gamma_pdf,
    _polya_gamma_cdf,
    [
        at(0.05, 0.52, 1.5, h=2.5, z=-1.5),
        at(1e-4, 0.25, h=1.0, z=0.0),
        at(9.0, h=1.0, z=0.0, smooth=False),
        at(1e-4, 0.3, h=0.02, z=0.5),
        at(0.4, 1.0, h=25.0, z=30.0, tails=False),
        at(45.0, h=220.0, z=1.0, tails=False, smooth=False),
    ],
    outside=[0.0, -1.0],
    invalid=[{"h": 0.0}],
    unlike_pymc=dict.fromkeys(["logp", "logcdf", "logccdf"], "PyMC needs another package"),
)


def _triangular_pdf(x, lower, upper, c):
    rising = x < c or c == upper
    return (
        2 / (upper - lower) * ((x - lower) / (c - lower) if rising else (upper - x) / (upper - c))
    )


def _triangular_cdf(x, lower, upper, c):
    if x < c or c == upper:
        return (x - lower) ** 2 / (upper - lower) / (c - lower)
    return 1 - (upper - x) ** 2 / (upper - lower) / (upper - c)


def _ex_gaussian_pdf(x, mu, sigma, nu):
    return exp((mu - x) / nu + (sigma / nu) ** 2 / 2) * ncdf((x - mu) / sigma - sigma / nu) / nu


_KNOTS, _HEIGHTS = [-1, 0, 0.5, 2, 3, 4], [0, 2, 2, 0.5, 1, 0.25]


def _table_area(x):
    pieces = zip(_KNOTS, _KNOTS[1:], _HEIGHTS, _HEIGHTS[1:], strict=False)
    covered = [
        (min(max(x, a), b) - a, low, mp.mpf(high - low) / (b - a)) for a, b, low, high in pieces
    ]
    return sum(width * (low + slope * width / 2) for width, low, slope in covered)


def _table_height(x):
    k = np.searchsorted(_KNOTS, float(x)) - 1
    share = (x - _KNOTS[k]) / (_KNOTS[k + 1] - _KNOTS[k])
    return _HEIGHTS[k] * (1 - share) + _HEIGHTS[k + 1] * share


ROWS = [
    normal,
    from_precision(normal, "tau", 0.3, mu=1.0),
    half_normal,
    from_precision(half_normal, "tau", 0.3),
    log_normal,
    from_precision(log_normal, "tau", 0.3, mu=1.0),
    logit_normal,
    from_precision(logit_normal, "tau", 0.3, mu=1.0),
    truncated_normal,
    from_precision(truncated_normal, "tau", 0.3, mu=1.0, lower=0.0, upper=2.0),
    student_t,
    from_precision(student_t, "lam", 0.3, nu=3.0, mu=1.0),
    half_student_t,
    from_precision(half_student_t, "lam", 0.3, nu=3.0),
    skew_student_t,
    from_precision(skew_student_t, "lam", 0.3, a=2.0, b=3.0, mu=1.0),
    skew_normal,
    from_precision(skew_normal, "tau", 0.3, alpha=-2.0, mu=1.0),
    Row(
        "Cauchy",
        lambda x, alpha, beta: 1 / (pi * beta * (1 + ((x - alpha) / beta) ** 2)),
        lambda x, alpha, beta: 0.5 + mp.atan((x - alpha) / beta) / pi,
        [at(-4.0, 1.0, 2.0, alpha=1.0, beta=2.0), at(-1e30, 1e30, alpha=0.0, beta=1.0)],
        invalid=[{"beta": 0.0}],
    ),
    Row(
        "HalfCauchy",
        lambda x, beta: 2 / (pi * beta * (1 + (x / beta) ** 2)),
        lambda x, beta: 2 * mp.atan(x / beta) / pi,
        [at(0.5, 9.0, beta=2.0), at(1e-30, 1e30, beta=1.0), at(0.0, beta=1.0, smooth=False)],
        outside=[-0.1],
        invalid=[{"beta": -1.0}],
    ),
    Row(
        "Uniform",
        lambda x, lower, upper: 1 / (upper - lower),
        lambda x, lower, upper: (x - lower) / (upper - lower),
        [
            at(-0.5, 2.9, lower=-1.0, upper=3.0),
            at(0.0, 1e-200, 1.0, lower=0.0, upper=1.0, smooth=False),
        ],
        outside=[-1.1, 3.1],
        invalid=[{"lower": 4.0}],
    ),
    Row(
        "Triangular",
        _triangular_pdf,
        _triangular_cdf,
        [
            at(-0.5, 2.0, lower=-1.0, upper=3.0, c=0.5),
            at(0.0, 1e-100, 1.0, lower=0.0, upper=1.0, c=0.0, smooth=False),
            at(0.0, 1e-200, 1.0, lower=0.0, upper=1.0, c=1.0, smooth=False),
        ],
        outside=[-1.1, 3.1],
        invalid=[{"c": 4.0}, {"c": -2.0}],
    ),
    beta,
    Row(
        "Beta",
        beta.pdf,
        None,
        [at(0.25 + 2**-19, 0.5, alpha=2.0**33, beta=3 * 2.0**33)],
        variant="huge shapes",
    ),
    beta.reparameterised(
        lambda mu, sigma: [share * (mu * (1 - mu) / sigma**2 - 1) for share in (mu, 1 - mu)],
        [at(0.2, 0.6, mu=0.3, sigma=0.15)],
        invalid=[{"mu": 1.2}, {"sigma": 0.6}, {"sigma": -0.15}],
    ),
    beta.reparameterised(
        lambda mu, nu: (mu * nu, (1 - mu) * nu),
        [at(0.2, 0.6, mu=0.3, nu=7.0)],
        invalid=[{"mu": 0.0}, {"nu": -1.0}],
    ),
    Row(
        "Kumaraswamy",
        lambda x, a, b: a * b * x ** (a - 1) * (1 - x**a) ** (b - 1),
        lambda x, a, b: -mp.expm1(b * mp.log1p(-(x**a))),
        [
            at(0.2, 0.8, a=2.0, b=3.5),
            at(1e-200, 1 - 2**-45, a=3.0, b=0.6),
            at(0.0, 1.0, a=1.0, b=1.0, smooth=False),
        ],
        outside=[-0.1, 1.1],
        invalid=[{"a": 0.0}, {"b": -1.0}],
    ),
    exponential,
    exponential.reparameterised(
        lambda scale: [1 / scale], [at(0.7, scale=2.0)], invalid=[{"scale": -1.0}]
    ),
    gamma,
    Row(
        "Gamma",
        gamma.pdf,
        None,
        [at(1.0 + 2**-17, 3.0, alpha=2.0**36, beta=2.0**36)],
        variant="huge shapes",
    ),
    gamma.reparameterised(
        lambda mu, sigma: (mu**2 / sigma**2, mu / sigma**2),
        [at(0.7, 4.0, mu=2.0, sigma=1.5)],
        invalid=[{"mu": -1.0}, {"sigma": -1.0}, {"mu": -1.0, "sigma": -1.0}],
    ),
    Row(
        "ChiSquared",
        lambda x, nu: gamma.pdf(x, nu / 2, mp.mpf(0.5)),
        lambda x, nu: gamma_cdf(nu / 2, x / 2),
        [at(0.7, 9.0, nu=3.0)],
        outside=[-1.0],
        invalid=[{"nu": 0.0}],
    ),
    inverse_gamma,
    inverse_gamma.reparameterised(lambda alpha: (alpha, mp.mpf(1)), [at(0.7, alpha=3.0)]),
    inverse_gamma.reparameterised(
        lambda mu, sigma: (2 + mu**2 / sigma**2, mu * (1 + mu**2 / sigma**2)),
        [at(0.7, 4.0, mu=2.0, sigma=1.5)],
        invalid=[{"mu": -1.0}, {"sigma": -1.0}],
    ),
    Row(
        "Weibull",
        lambda x, alpha, beta: (
            alpha / beta * (x / beta) ** (alpha - 1) * exp(-((x / beta) ** alpha))
        ),
        lambda x, alpha, beta: -mp.expm1(-((x / beta) ** alpha)),
        [
            at(0.5, 4.0, alpha=1.5, beta=2.0),
            at(1e-200, 10.0, alpha=3.0, beta=1.0),
            at(0.0, alpha=1.0, beta=2.0, smooth=False),
        ],
        outside=[-0.1],
        invalid=[{"alpha": 0.0}, {"beta": -1.0}],
    ),
    Row(
        "Pareto",
        lambda x, alpha, m: alpha * m**alpha / x ** (alpha + 1),
        lambda x, alpha, m: 1 - (m / x) ** alpha,
        [
            at(2.5, 9.0, alpha=3.0, m=2.0),
            at(3 + 2**-40, 1e100, alpha=4.0, m=3.0),
            at(2.0, alpha=3.0, m=2.0, smooth=False),
        ],
        outside=[1.9],
        invalid=[{"alpha": 0.0}, {"m": -1.0}],
    ),
    Row(
        "Gumbel",
        lambda x, mu, beta: exp((mu - x) / beta - exp((mu - x) / beta)) / beta,
        lambda x, mu, beta: exp(-exp((mu - x) / beta)),
        [at(-1.0, 5.0, mu=1.0, beta=2.0), at(-20.0, 900.0, mu=0.0, beta=1.0)],
        invalid=[{"beta": 0.0}],
    ),
    Row(
        "Moyal",
        lambda x, mu, sigma: npdf(exp((mu - x) / sigma / 2)) * exp((mu - x) / sigma / 2) / sigma,
        lambda x, mu, sigma: mp.erfc(exp((mu - x) / sigma / 2) / sqrt(2)),
        [at(-1.0, 5.0, mu=1.0, sigma=2.0), at(-12.0, 1800.0, mu=0.0, sigma=1.0)],
        invalid=[{"sigma": 0.0}],
    ),
    Row(
        "Laplace",
        lambda x, mu, b: exp(-abs(x - mu) / b) / (2 * b),
        lambda x, mu, b: exp((x - mu) / b) / 2 if x < mu else 1 - exp((mu - x) / b) / 2,
        [at(-1.0, 1.0, 5.0, mu=1.0, b=2.0), at(-900.0, 900.0, mu=0.0, b=1.0)],
        invalid=[{"b": 0.0}],
    ),
    asymmetric_laplace,
    asymmetric_laplace.reparameterised(
        lambda q, mu, b: (sqrt(q / (1 - q)), mu, b),
        [at(-1.0, 2.0, q=0.2, mu=0.5, b=2.0)],
        invalid=[{"q": 1.5}],
    ),
    Row(
        "Logistic",
        lambda x, mu, s: sigmoid((x - mu) / s) * sigmoid((mu - x) / s) / s,
        lambda x, mu, s: sigmoid((x - mu) / s),
        [at(-1.0, 1.0, 5.0, mu=1.0, s=2.0), at(-900.0, 900.0, mu=0.0, s=1.0)],
        invalid=[{"s": -1.0}],
    ),
    Row(
        "ExGaussian",
        _ex_gaussian_pdf,
        lambda x, mu, sigma, nu: ncdf(x, mu, sigma) - nu * _ex_gaussian_pdf(x, mu, sigma, nu),
        [
            at(-1.0, 1.0, 6.0, mu=1.0, sigma=1.5, nu=2.0),
            at(-45.0, 900.0, mu=0.0, sigma=1.0, nu=1.0),
            at(-1.0, 2.0, mu=0.0, sigma=1.0, nu=1e-7),
        ],
        invalid=[{"sigma": 0.0}, {"nu": -1.0}],
    ),
    wald,
    wald.reparameterised(lambda mu: (mu, 1, 0), [at(0.7, mu=2.0)]),
    wald.reparameterised(
        lambda mu, phi: (mu, mu * phi, 0), [at(0.7, mu=2.0, phi=1.5)], invalid=[{"phi": -1.0}]
    ),
    wald.reparameterised(lambda lam, phi: (lam / phi, lam, 0), [at(0.7, lam=2.0, phi=1.5)]),
    Row(
        "VonMises",
        lambda x, mu, kappa: exp(kappa * mp.cos(x - mu)) / (2 * pi * mp.besseli(0, kappa)),
        None,
        [
            at(-3.0, 0.5, mu=1.0, kappa=2.0),
            at(1e-6, 3.0, mu=0.0, kappa=1e12, draws=False),
            at(0.5, mu=8.0, kappa=1e-9),
        ],
        outside=[-3.2, 3.2],
        invalid=[{"kappa": -1.0}],
    ),
    polya_gamma,
    rice,
    rice.reparameterised(lambda b, sigma: (b * sigma, sigma), [at(2.0, b=1.5, sigma=2.0)]),
    Row(
        "Interpolated",
        lambda x: _table_height(x) / _table_area(4),
        lambda x: _table_area(x) / _table_area(4),
        [at(-0.5, 0.2, 1.0, 2.5, 3.9), at(-1 + 2**-40, 4 - 2**-40), at(0.5, 4.0, smooth=False)],
        outside=[-1.5, 4.5],
        make=lambda pm: pm.Interpolated.dist(np.array(_KNOTS), np.array(_HEIGHTS)),
    ),
]
