"""The table of discrete families. See `tests.support.univariate` for how to read a row."""

import mpmath as mp
from mpmath import binomial, exp, ncdf

from tests.support.continuous_rows import INF, sigmoid
from tests.support.univariate import Row, at


def summed(family, pmf, cases, last=lambda *_, **__: INF, **fields):
    """A row whose CDF is the sum of its masses, from 0 to `last` of the parameters."""

    def cdf(x, *args, **params):
        if x >= last(*args, **params):
            return 1
        total = mp.fsum(pmf(mp.mpf(k), *args, **params) for k in range(int(x) + 1))
        return 1 if abs(1 - total) < 1e6 * mp.eps else total

    return Row(family, pmf, cdf, cases, **fields)


HUGE = {"tails": False, "draws": False}

bernoulli = summed(
    "Bernoulli",
    lambda x, p: p if x else 1 - p,
    [
        at(0, 1, p=0.3),
        at(0, 1, p=1e-200),
        at(0, 1, p=0.0, smooth=False),
        at(0, 1, p=1.0, smooth=False),
    ],
    outside=[-1, 2, 0.5],
    invalid=[{"p": -0.1}, {"p": 1.1}],
)
binomial_row = summed(
    "Binomial",
    lambda x, n, p: binomial(n, x) * p**x * (1 - p) ** (n - x),
    [
        at(0, 3, 10, n=10, p=0.3),
        at(2, 40, n=10**12, p=3e-12),
        at(0, 1, n=5, p=0.0, smooth=False),
        at(4, 5, n=5, p=1.0, smooth=False),
        at(0, n=0, p=0.5),
        at(2**33 + 10**5, 2**31, n=2**35, p=0.25, **HUGE),
    ],
    last=lambda n, p: n,
    outside=[-1, 11, 2.5],
    invalid=[{"p": 1.1}, {"n": -1}],
)
poisson = summed(
    "Poisson",
    lambda x, mu: mu**x * exp(-mu) / mp.factorial(x),
    [
        at(0, 2, 9, mu=3.0),
        at(3, mu=900.0),
        at(0, 5, mu=1e-60),
        at(0, 1, mu=0.0, smooth=False),
        at(5_000_000_000, 10**12, 0, mu=5.0001e9, **HUGE),
    ],
    outside=[-1, 2.7],
    invalid=[{"mu": -1.0}],
)
negative_binomial = summed(
    "NegativeBinomial",
    lambda x, mu, alpha: (
        binomial(x + alpha - 1, x) * (mu / (mu + alpha)) ** x * (alpha / (mu + alpha)) ** alpha
    ),
    [
        at(0, 4, 17, mu=6.0, alpha=2.5),
        *[at(17, mu=6.0, alpha=alpha) for alpha in (1e5, 9e9, 1e17)],
        at(0, 3, mu=2.0, alpha=1e-12),
        at(2, mu=1e200, alpha=3.0, draws=False),
        at(0, 2, mu=1e-100, alpha=3.0),
        at(0, 1, mu=0.0, alpha=2.0, smooth=False),
        at(5_000_000_000, mu=4e9, alpha=3.0, **HUGE),
        at(5_000_000_000, mu=5.0001e9, alpha=1e11, **HUGE, smooth=False),
    ],
    outside=[-1, 0.5],
    invalid=[{"mu": -1.0}, {"alpha": 0.0}],
)
categorical = Row(
    "Categorical",
    lambda x, p: p[int(x)],
    lambda x, p: mp.fsum(p[: int(x) + 1]) / mp.fsum(p),
    [
        at(0, 1, 2, p=[0.25, 0.125, 0.625]),
        at(0, 1, 2, p=[0.0, 1.0, 0.0], smooth=False),
    ],
    outside=[-1, 3],
    invalid=[{"p": [0.5, 0.4, 0.4]}, {"p": [-0.1, 0.6, 0.5]}],
)


def _softmax(logit_p):
    return [[exp(x) / mp.fsum(map(exp, logit_p)) for x in logit_p]]


_SOFTMAX_CASES = [
    at(0, 1, 2, logit_p=[0.3, -1.0, 2.0]),
    at(0, 1, 2, logit_p=[-900.0, 900.0, 0.0]),
    at(0, 1, 2, logit_p=[0.5, -INF, 0.0]),
]


def ordered(family, latent_cdf, cases, **fields):
    def cdf(x, eta, cutpoints, sigma=1):
        return latent_cdf(([-INF, *cutpoints, INF][int(x) + 1] - eta) / sigma)

    def sf(x, eta, cutpoints, sigma=1):
        return cdf(x, eta, cutpoints, -sigma)

    def pmf(x, **params):
        if cdf(x, **params) < 0.5:
            return cdf(x, **params) - cdf(x - 1, **params)
        return sf(x - 1, **params) - sf(x, **params)

    return Row(family, pmf, cdf, cases, sf=sf, outside=[-1, 4], **fields)


def _hypergeometric_pmf(x, N, k, n):
    return binomial(k, x) * binomial(N - k, n - x) / binomial(N, n)


ROWS = [
    bernoulli,
    bernoulli.reparameterised(
        lambda logit_p: [sigmoid(logit_p)],
        [at(0, 1, logit_p=x) for x in (-0.7, 0.0, 50.0, -900.0, 900.0)],
    ),
    binomial_row,
    binomial_row.reparameterised(
        lambda n, logit_p: (n, sigmoid(logit_p)),
        [
            at(0, 3, 5, n=5, logit_p=0.4),
            at(0, 3, 5, n=5, logit_p=900.0),
            at(0, 1, n=5, logit_p=-900.0),
            at(2**33 + 10**5, n=2**34, logit_p=0.0, **HUGE),
        ],
    ),
    summed(
        "BetaBinomial",
        lambda x, alpha, beta, n: (
            binomial(n, x) * mp.beta(x + alpha, n - x + beta) / mp.beta(alpha, beta)
        ),
        [
            at(0, 3, 10, alpha=2.0, beta=3.5, n=10),
            at(0, 4, alpha=1e15, beta=3e15, n=12),
            at(0, 4, 12, alpha=1e-9, beta=2e-9, n=12),
        ],
        last=lambda n, **_: n,
        outside=[-1, 11],
        invalid=[{"alpha": 0.0}, {"beta": -1.0}],
    ),
    Row(
        "BetaBinomial",
        lambda x, alpha, beta, n: (
            binomial(n, x) * mp.beta(x + alpha, n - x + beta) / mp.beta(alpha, beta)
        ),
        None,
        [
            at(0, 3 * 10**9, 10**10, alpha=2.0, beta=3.5, n=10**10, draws=False),
            at(2**32 + 10**4, alpha=2.0**40, beta=2.0**40, n=2**33, **HUGE, smooth=False),
        ],
        variant="huge n",
    ),
    summed(
        "HyperGeometric",
        _hypergeometric_pmf,
        [
            at(2, 4, 7, N=15, k=7, n=10),
            at(0, 3, N=10**12, k=3 * 10**11, n=9, draws=False),
            at(3, N=5, k=3, n=5),
            at(0, N=5, k=3, n=0),
        ],
        last=lambda N, k, n: min(k, n),
        outside=[1, 8],
        invalid=[{"k": 16}, {"k": -1}],
    ),
    poisson,
    negative_binomial,
    negative_binomial.reparameterised(
        lambda p, n: (n * (1 - p) / p, n),
        [at(0, 5, p=0.3, n=2.5), at(3, p=1e-100, n=2.0, draws=False)],
        invalid=[{"p": 1.1}, {"p": -0.1}, {"n": 0.0}],
    ),
    negative_binomial.reparameterised(lambda mu, n: (mu, n), [at(5, mu=3.0, n=2.5)]),
    negative_binomial.reparameterised(
        lambda p, alpha: (alpha * (1 - p) / p, alpha), [at(5, p=0.3, alpha=2.5)]
    ),
    Row(
        "Geometric",
        lambda x, p: p * (1 - p) ** (x - 1),
        lambda x, p: 1 - (1 - p) ** x,
        [
            at(1, 6, p=0.3),
            at(1300, p=0.5),
            at(1, 10**13, p=1e-12),
            at(1, 2, p=1.0, smooth=False),
        ],
        outside=[0],
        invalid=[{"p": 1.1}, {"p": 0.0}],
    ),
    Row(
        "DiscreteWeibull",
        lambda x, q, beta: q ** (x**beta) - q ** ((x + 1) ** beta),
        lambda x, q, beta: 1 - q ** ((x + 1) ** beta),
        [at(0, 1, 6, q=0.8, beta=1.3), at(35, q=0.5, beta=2.0), at(10**12, q=0.5, beta=0.2)],
        outside=[-1],
        invalid=[{"q": 1.0}, {"beta": 0.0}],
    ),
    Row(
        "DiscreteUniform",
        lambda x, lower, upper: 1 / (upper - lower + 1),
        lambda x, lower, upper: (x - lower + 1) / (upper - lower + 1),
        [at(-2, 0, 4, lower=-2, upper=4), at(3, lower=3, upper=3), at(7, lower=0, upper=10**12)],
        outside=[-3, 5],
        invalid=[{"lower": 5}],
    ),
    Row("DiracDelta", lambda x, c: 1, lambda x, c: 1, [at(3, c=3)], outside=[2, 4, 3.5]),
    categorical,
    categorical.reparameterised(_softmax, _SOFTMAX_CASES),
    categorical.reparameterised(
        _softmax,
        _SOFTMAX_CASES,
        make=lambda pm, logit_p: pm.Categorical.dist(pm.math.softmax(logit_p, axis=-1)),
        variant="softmax",
    ),
    ordered(
        "OrderedLogistic",
        sigmoid,
        [
            at(0, 1, 2, 3, eta=0.4, cutpoints=[-1.0, 0.0, 2.0]),
            at(1, 2, eta=0.0, cutpoints=[-1.0, 0.0, 2.0]),
            at(0, 1, 3, eta=900.0, cutpoints=[-1.0, 0.0, 2.0]),
            at(0, 2, 3, eta=-900.0, cutpoints=[-1.0, 0.0, 2.0]),
            at(1, eta=0.5, cutpoints=[1.0, 1.0 + 2**-40, 2.0]),
        ],
        invalid=[{"cutpoints": [0.0, -1.0, 2.0]}],
    ),
    ordered(
        "OrderedProbit",
        ncdf,
        [
            at(0, 1, 2, 3, eta=0.4, cutpoints=[-1.0, 0.0, 2.0], sigma=1.5),
            at(0, 1, 3, eta=45.0, cutpoints=[-1.0, 0.0, 2.0], sigma=1.0),
            at(0, 2, 3, eta=-45.0, cutpoints=[-1.0, 0.0, 2.0], sigma=1.0),
            at(1, eta=0.5, cutpoints=[1.0, 1.0 + 2**-40, 2.0], sigma=1.0),
        ],
        invalid=[{"cutpoints": [0.0, -1.0, 2.0]}, {"sigma": 0.0}],
    ),
]
