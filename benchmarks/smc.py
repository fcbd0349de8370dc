"""How well `sample_smc` weighs two far modes in 20 dimensions, and finds the evidence.

python benchmarks/smc.py [seeds [names of cases]]. With no arguments, it also times PyMC.
"""

import importlib.util
import logging
import sys
import warnings

import numpy as np
from scipy import stats
from timing import seconds

import ppl

SIZE, MASSES = 20, np.array([0.2, 0.8])
ONES = np.ones(SIZE)
RNG = np.random.default_rng(0)
SCATTERED = RNG.normal(0, 3, (2, SIZE))
ROTATION = np.linalg.qr(RNG.normal(size=(SIZE, SIZE)))[0]
RIDGE = ROTATION * np.geomspace(0.003, 3, SIZE) @ ROTATION.T
APART = np.array([-5 * ONES, 5 * ONES])


def normals(pm, places, covariances):
    return [pm.MvNormal.dist(*pair) for pair in zip(places, covariances, strict=True)]


def potential(places, covariances, pm=ppl):
    x, terms = pm.Normal("x", 0, 10, shape=SIZE), []
    parts = zip(MASSES, places, covariances, normals(pm, places, covariances), strict=True)
    for mass, place, covariance, normal in parts:
        overlap = stats.multivariate_normal(place, covariance + 100 * np.eye(SIZE)).logpdf(0 * ONES)
        terms.append(pm.logp(normal, x) + np.log(mass) - overlap)
    pm.Potential("modes", pm.math.logaddexp(*terms))
    return places, 0.0


def round_ones(*widths):
    return [width**2 * np.eye(SIZE) for width in widths]


def in_a_box(first, second):
    x = ppl.Uniform("x", -50, 50, shape=SIZE)
    terms = [np.log(0.2) + first(x - APART[0]).sum(), np.log(0.8) + second(x - APART[1]).sum()]
    ppl.Potential("modes", ppl.math.logsumexp(ppl.math.stack(terms)))
    return APART, -SIZE * np.log(100)


def density(family, **params):
    return lambda x: ppl.logp(family.dist(**params), x)


def bananas(x):
    normal = density(ppl.Normal)
    return normal(x[::2]) + normal(x[1::2] - 0.5 * (x[::2] ** 2 - 1))


def likelihood():
    x = ppl.Normal("x", 0, 10, shape=SIZE)
    ppl.Mixture("y", MASSES, normals(ppl, [-x, x], round_ones(0.5, 0.5)), observed=5 * ONES)
    return APART, stats.norm(0, 100.25**0.5).logpdf(5 * ONES).sum()


def discrete_sign():
    x, sign = ppl.Normal("x", 0, 10, shape=SIZE), 2 * ppl.Bernoulli("z", 0.8) - 1
    ppl.Normal("y", sign * x, 0.5, observed=5 * ONES)
    return APART, stats.norm(0, 100.25**0.5).logpdf(5 * ONES).sum()


def mixture_prior():
    ppl.Mixture("x", MASSES, normals(ppl, SCATTERED, round_ones(0.1, 1)))
    return SCATTERED, 0.0


def custom_density():
    mixture = ppl.Mixture.dist(MASSES, normals(ppl, SCATTERED, round_ones(0.5, 1)))
    ppl.CustomDist("x", logp=lambda x: ppl.logp(mixture, x), shape=SIZE)
    return SCATTERED, 0.0


def regression(size):
    x, y = RNG.normal(size=(100, size)), RNG.normal(size=100)
    ppl.Normal("y", x @ ppl.Normal("x", 0, 2, shape=size), 1, observed=y)
    return None, stats.multivariate_normal(np.zeros(100), 4 * x @ x.T + np.eye(100)).logpdf(y)


CASES = {
    "equal widths": lambda: potential(APART, round_ones(1, 1)),
    "minor a fifth narrower": lambda: potential(APART, round_ones(0.8, 1)),
    "minor 10 times narrower": lambda: potential(SCATTERED, round_ones(0.1, 1)),
    "major 3 times narrower": lambda: potential(SCATTERED, round_ones(1, 1 / 3)),
    "a ridge and a ball": lambda: potential(SCATTERED, [RIDGE, np.eye(SIZE)]),
    "Student and normal": lambda: in_a_box(
        density(ppl.MvStudentT, nu=5, mu=0 * ONES, scale=np.eye(SIZE) / 4), density(ppl.Normal)
    ),
    "bananas and Laplace": lambda: in_a_box(bananas, density(ppl.Laplace, mu=0, b=0.5)),
    "a likelihood": likelihood,
    "a discrete sign": discrete_sign,
    "a Mixture prior": mixture_prior,
    "a CustomDist": custom_density,
    "regression on 3": lambda: regression(3),
    "regression on 30": lambda: regression(30),
}


def minor_share(fit, places):
    x = fit.posterior["x"].values
    return np.mean(np.linalg.norm(x - places[0], axis=2) < np.linalg.norm(x - places[1], axis=2))


def accuracy(name, seeds):
    with ppl.Model() as model:
        places, expected = CASES[name]()
    rows = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ppl.errors.ConvergenceWarning)
        for seed in range(seeds):
            fit = ppl.sample_smc(model=model, random_seed=seed, progressbar=False)
            attrs, share = (
                fit.posterior.attrs,
                np.nan if places is None else minor_share(fit, places),
            )
            gap = attrs["log_evidence"] - expected
            rows.append((share - 0.2, gap, attrs["log_evidence_error"], attrs["sampling_time"]))
    weight, evidence, stated, time = np.transpose(rows)
    print(
        f"{name:24} {np.sqrt(np.mean(weight**2)):7.4f} {np.abs(weight).max():7.4f}"
        f" {evidence.mean():+9.3f} {evidence.std():6.3f} {stated.mean():6.3f}"
        f" {len(caught):8} {np.median(time):7.2f}",
        flush=True,
    )


def against_pymc():
    import pymc

    logging.getLogger("pymc").setLevel(logging.ERROR)
    times = {}
    for pm in (ppl, pymc):
        with pm.Model(), warnings.catch_warnings(action="ignore"):
            potential(APART, round_ones(1, 1), pm)
            fits = []
            options = {"chains": 4, "random_seed": 1, "progressbar": False}
            times[pm] = seconds(lambda: fits.append(pm.sample_smc(**options)))  # noqa: B023
        print(f"{pm.__name__:5} {times[pm]:6.1f} s, weight {minor_share(fits[0], APART):.3f}")
    print(f"ppl is {times[pymc] / times[ppl]:.1f} times as fast on equal widths")


if __name__ == "__main__":
    print(f"{'':24} {'error of weight':>15} {'error of log evidence':>23}")
    print(f"{'':24} {'rms':>7} {'worst':>7} {'mean':>9} {'sd':>6} {'stated':>6} warnings seconds")
    for case in sys.argv[2:] or CASES:
        accuracy(case, int(sys.argv[1]) if sys.argv[1:] else 4)
    if not sys.argv[1:] and importlib.util.find_spec("pymc"):
        against_pymc()
