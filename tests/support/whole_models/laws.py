"""Distributions of single numbers, each written for ppl and for SciPy.

All take a real `m` and a positive `s`, so that any can stand below any parents.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

import ppl as pm

exp = np.exp
_ROUNDS = 20


def pick(rng, options):
    return options[rng.integers(len(options))]


class Law:
    """`mass` is the probability of a single value, and `density` that of the continuous part."""

    is_discrete = has_mass = moves = False
    """`moves` says that its support depends on `m` or `s`."""
    has_cdf = True

    def define(self, name, m, s, **options):
        family, arguments, keywords = self.call(m, s)
        return family(name, *arguments, **keywords, **options)

    def dist(self, m, s):
        family, arguments, keywords = self.call(m, s)
        return family.dist(*arguments, **keywords)

    def between(self, lower, upper, m, s):
        """Return P(lower < X <= upper), from the tail in which it does not cancel."""
        if np.all(lower == -np.inf):
            return self.cdf(upper, m, s)
        if np.all(upper == np.inf):
            return self.sf(lower, m, s)
        start = self.cdf(lower, m, s)
        from_above = self.sf(lower, m, s) - self.sf(upper, m, s)
        return np.maximum(np.where(start < 0.5, self.cdf(upper, m, s) - start, from_above), 0)

    def likelihood(self, x, m, s):
        if not self.has_mass:
            return self.density(x, m, s)
        is_mass = self.mass(x, 0.0, 1.0) > 0
        return np.where(is_mass, self.mass(x, m, s), self.density(x, m, s))

    def sample(self, rng, count):
        return self.draw(rng, np.zeros(count), np.ones(count))


class Family(Law):
    def __init__(self, family, keywords, scipy, moves=False, has_cdf=True):
        self.family, self.keywords, self.scipy = family, keywords, scipy
        self.moves, self.has_cdf = moves, has_cdf
        self.is_discrete = self.has_mass = hasattr(scipy(0.0, 1.0), "pmf")

    def call(self, m, s):
        return self.family, (), self.keywords(m, s)

    def mass(self, x, m, s):
        return self.scipy(m, s).pmf(x) if self.is_discrete else 0.0 * (x + m + s)

    def density(self, x, m, s):
        return 0.0 * (x + m + s) if self.is_discrete else self.scipy(m, s).pdf(x)

    def cdf(self, x, m, s):
        return self.scipy(m, s).cdf(x)

    def sf(self, x, m, s):
        return self.scipy(m, s).sf(x)

    def draw(self, rng, m, s):
        return self.scipy(m, s).rvs(np.shape(m), random_state=rng).astype(float)

    def __repr__(self):
        return self.family.__name__


def _located(family, location, scale, scipy, *shapes, **fixed):
    return Family(
        family, lambda m, s: {location: m, scale: s, **fixed}, lambda m, s: scipy(*shapes, m, s)
    )


def _chance(m):
    return 1 / (1 + exp(-m))


LOCATION_SCALE = [
    _located(pm.Normal, "mu", "sigma", stats.norm),
    _located(pm.StudentT, "mu", "sigma", stats.t, 5, nu=5),
    _located(pm.Laplace, "mu", "b", stats.laplace),
    _located(pm.Logistic, "mu", "s", stats.logistic),
    _located(pm.Gumbel, "mu", "beta", stats.gumbel_r),
    _located(pm.SkewNormal, "mu", "sigma", stats.skewnorm, 2, alpha=2),
]
REAL = [
    *LOCATION_SCALE,
    _located(pm.Cauchy, "alpha", "beta", stats.cauchy),
    _located(pm.Moyal, "mu", "sigma", stats.moyal),
    _located(pm.SkewStudentT, "mu", "sigma", stats.jf_skew_t, 3, 5, a=3, b=5),
    Family(
        pm.ExGaussian,
        lambda m, s: {"mu": m, "sigma": s, "nu": 0.7},
        lambda m, s: stats.exponnorm(0.7 / s, m, s),
    ),
    Family(
        pm.AsymmetricLaplace,
        lambda m, s: {"kappa": 1.5, "mu": m, "b": 1 / s},
        lambda m, s: stats.laplace_asymmetric(1.5, m, s),
    ),
]
SCALES = [
    Family(
        pm.HalfNormal,
        lambda m, s: {"sigma": s * exp(m)},
        lambda m, s: stats.halfnorm(0, s * exp(m)),
    ),
    Family(
        pm.Exponential, lambda m, s: {"lam": exp(m) / s}, lambda m, s: stats.expon(0, s / exp(m))
    ),
    Family(
        pm.Gamma,
        lambda m, s: {"alpha": 1 + s, "beta": 2 * exp(m)},
        lambda m, s: stats.gamma(1 + s, 0, 0.5 / exp(m)),
    ),
    Family(
        pm.InverseGamma,
        lambda m, s: {"alpha": 3 + s, "beta": 3 * exp(m)},
        lambda m, s: stats.invgamma(3 + s, 0, 3 * exp(m)),
    ),
    Family(
        pm.LogNormal,
        lambda m, s: {"mu": m, "sigma": s / 2},
        lambda m, s: stats.lognorm(s / 2, 0, exp(m)),
    ),
    Family(
        pm.Weibull,
        lambda m, s: {"alpha": 1 + s, "beta": exp(m)},
        lambda m, s: stats.weibull_min(1 + s, 0, exp(m)),
    ),
    Family(
        pm.Wald,
        lambda m, s: {"mu": exp(m), "lam": 3 * s},
        lambda m, s: stats.invgauss(exp(m) / (3 * s), 0, 3 * s),
    ),
]
BOUNDED = [
    *SCALES,
    Family(
        pm.HalfCauchy,
        lambda m, s: {"beta": s * exp(m)},
        lambda m, s: stats.halfcauchy(0, s * exp(m)),
    ),
    Family(
        pm.ChiSquared,
        lambda m, s: {"nu": 1 + s + exp(m)},
        lambda m, s: stats.chi2(1 + s + exp(m)),
    ),
    Family(
        pm.Rice,
        lambda m, s: {"b": _chance(m), "sigma": s},
        lambda m, s: stats.rice(_chance(m), 0, s),
        has_cdf=False,
    ),
    Family(
        pm.Beta,
        lambda m, s: {"alpha": 0.5 + s, "beta": 0.5 + exp(m)},
        lambda m, s: stats.beta(0.5 + s, 0.5 + exp(m)),
    ),
    Family(
        pm.LogitNormal,
        lambda m, s: {"mu": m, "sigma": s},
        lambda m, s: stats.johnsonsb(-m / s, 1 / s),
    ),
    Family(
        pm.Uniform,
        lambda m, s: {"lower": m - s, "upper": m + 2 * s},
        lambda m, s: stats.uniform(m - s, 3 * s),
        moves=True,
    ),
    Family(
        pm.Triangular,
        lambda m, s: {"lower": m - s, "upper": m + 3 * s, "c": m},
        lambda m, s: stats.triang(0.25, m - s, 4 * s),
        moves=True,
    ),
    Family(
        pm.Pareto,
        lambda m, s: {"alpha": 2 + s, "m": exp(m)},
        lambda m, s: stats.pareto(2 + s, 0, exp(m)),
        moves=True,
    ),
]
ANGLE = Family(
    pm.VonMises,
    lambda m, s: {"mu": m + 2.5, "kappa": 2 * s},
    lambda m, s: stats.vonmises(2 * s, m + 2.5),
    has_cdf=False,
)
COUNTS = [
    Family(pm.Poisson, lambda m, s: {"mu": 3 * exp(m)}, lambda m, s: stats.poisson(3 * exp(m))),
    Family(
        pm.Binomial, lambda m, s: {"n": 8, "logit_p": m}, lambda m, s: stats.binom(8, _chance(m))
    ),
    Family(
        pm.BetaBinomial,
        lambda m, s: {"n": 8, "alpha": 1 + s, "beta": 2 * exp(m)},
        lambda m, s: stats.betabinom(8, 1 + s, 2 * exp(m)),
    ),
    Family(
        pm.NegativeBinomial,
        lambda m, s: {"mu": 3 * exp(m), "alpha": 1 + s},
        lambda m, s: stats.nbinom(1 + s, (1 + s) / (1 + s + 3 * exp(m))),
    ),
    Family(
        pm.Geometric, lambda m, s: {"p": _chance(m - 1)}, lambda m, s: stats.geom(_chance(m - 1))
    ),
]
BINARY = Family(
    pm.Bernoulli, lambda m, s: {"p": _chance(m)}, lambda m, s: stats.bernoulli(_chance(m))
)


@dataclass(repr=False)
class Spike(Law):
    at: float
    has_mass = True

    def call(self, m, s):
        return pm.DiracDelta, (self.at,), {}

    def mass(self, x, m, s):
        return (x == self.at) + self.density(x, m, s)

    def density(self, x, m, s):
        return 0.0 * (x + m + s)

    def cdf(self, x, m, s):
        return (x >= self.at) + 0.0 * (m + s)

    def sf(self, x, m, s):
        return 1 - self.cdf(x, m, s)

    def draw(self, rng, m, s):
        return np.full(np.shape(m), float(self.at))

    def __repr__(self):
        return f"DiracDelta({self.at})"


@dataclass
class _Limited(Law):
    law: Law
    lower: float
    upper: float

    def __post_init__(self):
        self.is_discrete = self.law.is_discrete
        self._before = self.lower - 1e-13  # which leaves out a mass on the bound

    def call(self, m, s):
        return self.family, (self.law.dist(m, s),), {"lower": self.lower, "upper": self.upper}

    def _within(self, x):
        return (self.lower <= x) & (x <= self.upper)


class Truncated(_Limited):
    family = pm.Truncated
    has_mass = property(lambda self: self.law.has_mass)

    def _kept(self, m, s):
        return self.law.between(self._before, self.upper, m, s)

    def mass(self, x, m, s):
        return self._within(x) * self.law.mass(x, m, s) / self._kept(m, s)

    def density(self, x, m, s):
        return self._within(x) * self.law.density(x, m, s) / self._kept(m, s)

    def cdf(self, x, m, s):
        return self.law.between(self._before, np.minimum(x, self.upper), m, s) / self._kept(m, s)

    def sf(self, x, m, s):
        return self.law.between(np.maximum(x, self._before), self.upper, m, s) / self._kept(m, s)

    def draw(self, rng, m, s):
        x = self.law.draw(rng, m, s)
        for _ in range(_ROUNDS):
            if not (left := ~self._within(x)).any():
                return x
            copies = max(x.size, 1000) // left.sum()
            tries = self.law.draw(rng, *[np.tile(p[left], (copies, 1)) for p in (m, s)])
            x[left] = tries[self._within(tries).argmax(0), np.arange(left.sum())]
        left = ~self._within(x)  # whose parents leave next to nothing within the bounds
        x[left] = self._quantiles(rng.random(left.sum()), m[left], s[left])
        return x

    def _quantiles(self, levels, m, s):
        """Bisect the distribution function. The result is NaN where that underflows."""
        ends = np.arcsinh(np.clip([self._before, self.upper], -1e100, 1e100))
        low, high = [np.full(len(levels), end) for end in ends]
        for _ in range(60):
            middle = (low + high) / 2
            is_above = self.cdf(np.sinh(middle), m, s) >= levels
            low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
        return np.where(self._kept(m, s) > 0, np.sinh(high).round(10), np.nan)


class Censored(_Limited):
    family = pm.Censored
    has_mass = True

    def mass(self, x, m, s):
        below = self.law.cdf(self._before, m, s) if self.lower > -np.inf else 0.0
        above = self.law.sf(self.upper, m, s) if self.upper < np.inf else 0.0
        ends = (x == self.lower) * below + (x == self.upper) * above
        return self._within(x) * self.law.mass(x, m, s) + ends

    def density(self, x, m, s):
        return self._within(x) * self.law.density(x, m, s)

    def cdf(self, x, m, s):
        return np.where(x >= self.upper, 1.0, (x >= self.lower) * self.law.cdf(x, m, s))

    def sf(self, x, m, s):
        return np.where(x < self.lower, 1.0, (x < self.upper) * self.law.sf(x, m, s))

    def draw(self, rng, m, s):
        return np.clip(self.law.draw(rng, m, s), self.lower, self.upper)


@dataclass
class Stretched(Law):
    """`shift + factor * x`, as a `CustomDist`."""

    law: Law
    shift: float
    factor: float

    def __post_init__(self):
        self.moves, self.has_cdf = self.law.moves, self.law.has_cdf

    def call(self, m, s):
        def dist(m, s, size):
            family, arguments, keywords = self.law.call(m, s)
            return self.shift + self.factor * family.dist(*arguments, **keywords, size=size)

        return pm.CustomDist, (m, s), {"dist": dist}

    def mass(self, x, m, s):
        return 0.0 * (x + m + s)

    def density(self, x, m, s):
        return self.law.density((x - self.shift) / self.factor, m, s) / abs(self.factor)

    def cdf(self, x, m, s):
        tail = self.law.cdf if self.factor > 0 else self.law.sf
        return tail((x - self.shift) / self.factor, m, s)

    def sf(self, x, m, s):
        tail = self.law.sf if self.factor > 0 else self.law.cdf
        return tail((x - self.shift) / self.factor, m, s)

    def draw(self, rng, m, s):
        return self.shift + self.factor * self.law.draw(rng, m, s)


@dataclass
class Mixed(Law):
    first: Law
    second: Law
    share: float

    def __post_init__(self):
        parts = self.first, self.second
        self.is_discrete = all(x.is_discrete for x in parts)
        self.has_mass, self.moves = any(x.has_mass for x in parts), any(x.moves for x in parts)
        self.has_cdf = all(x.has_cdf for x in parts)

    def call(self, m, s):
        parts = [self.first.dist(m, s), self.second.dist(m, s)]
        return pm.Mixture, ([self.share, 1 - self.share], parts), {}

    def _weighted(self, formula, *arguments):
        first, second = [getattr(x, formula)(*arguments) for x in (self.first, self.second)]
        return self.share * first + (1 - self.share) * second

    def mass(self, x, m, s):
        return self._weighted("mass", x, m, s)

    def density(self, x, m, s):
        return self._weighted("density", x, m, s)

    def cdf(self, x, m, s):
        return self._weighted("cdf", x, m, s)

    def sf(self, x, m, s):
        return self._weighted("sf", x, m, s)

    def draw(self, rng, m, s):
        is_first = rng.random(np.shape(m)) < self.share
        return np.where(is_first, self.first.draw(rng, m, s), self.second.draw(rng, m, s))


class ExtraZeros(Mixed):
    """A zero-inflated or hurdle family, which SciPy gets as a mixture with a spike at 0."""

    def __init__(self, prefix, law, share):
        self.family, self.law = getattr(pm, f"{prefix}{law}"), law
        rest = Truncated(law, 1, np.inf) if prefix == "Hurdle" and law.is_discrete else law
        super().__init__(rest, Spike(0), share)
        self.is_discrete = law.is_discrete

    def call(self, m, s):
        keywords = self.law.keywords(m, s)
        if "logit_p" in keywords:
            keywords["p"] = _chance(keywords.pop("logit_p"))
        return self.family, (self.share,), keywords

    def __repr__(self):
        return self.family.__name__


def bounds_for(rng, law):
    """Return one bound or two, which cut off a tenth to a third each."""
    levels = [rng.uniform(0.1, 0.33), rng.uniform(0.67, 0.9)]
    lower, upper = np.quantile(law.sample(rng, 500), levels, method="nearest").round(3).tolist()
    upper = upper if upper > lower else lower + 1
    return pick(rng, [(lower, upper), (lower, np.inf), (-np.inf, upper)])


def _extra_zeros(rng):
    named = {repr(law): law for law in SCALES + COUNTS}
    options = [("ZeroInflated", name) for name in ("Poisson", "Binomial", "NegativeBinomial")]
    options += [("Hurdle", name) for name in ("Poisson", "NegativeBinomial", "Gamma", "LogNormal")]
    prefix, name = pick(rng, options)
    return ExtraZeros(prefix, named[name], 0.7)


def random_law(rng, families=None, masses=True, depth=2):
    """Return a family, under up to `depth` of truncation, censoring, stretching and mixing."""
    if families is None:
        if masses and (special := rng.random()) < 0.12:
            return _extra_zeros(rng) if special < 0.09 else BINARY
        if rng.random() < 0.04:
            return ANGLE
        families = pick(rng, [REAL, BOUNDED, REAL + BOUNDED] + [COUNTS] * masses)
    if not depth or rng.random() < 0.4:
        return pick(rng, families)
    law = random_law(rng, families, masses, depth - 1)
    wrapper = pick(rng, ["truncate", "mix", "stretch"] + ["censor", "spike"] * masses)
    if wrapper == "mix":
        return Mixed(law, random_law(rng, families, masses, depth - 1), pick(rng, [0.3, 0.6]))
    if wrapper == "spike" and not law.moves:
        return Mixed(law, Spike(pick(rng, [0.0, 1.0])), 0.7)
    if wrapper == "stretch" and not law.has_mass and isinstance(law, Family):
        return Stretched(law, pick(rng, [0.0, 1.0]), pick(rng, [2.0, -0.5]))
    if wrapper in ("truncate", "censor") and law.has_cdf and not law.moves:
        return (Truncated if wrapper == "truncate" else Censored)(law, *bounds_for(rng, law))
    return law
