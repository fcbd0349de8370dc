"""What weights and interval censoring add to the CPU time of a gradient.

python benchmarks/likelihoods.py
"""

import functools
import time
import timeit

import numpy as np
from timing import density_of, gradients

import ppl

ROWS, COLUMNS, GROUPS, CALLS = 20_000, 5, 50, 50
rng = np.random.default_rng(0)
X, GROUP = rng.normal(size=(ROWS, COLUMNS)), rng.integers(GROUPS, size=ROWS)
Y, WEIGHTS, SHARE = rng.normal(0.2 * X.sum(1)), rng.uniform(0.5, 2, ROWS), rng.random(ROWS)
COUNTS, LOWER = rng.poisson(np.exp(Y)), np.exp(Y)
UPPER = LOWER + 0.25

WEIGHTED = {
    "Normal": lambda mu, s, **k: ppl.Normal("y", mu, s, observed=Y, **k),
    "StudentT": lambda mu, s, **k: ppl.StudentT("y", 4, mu=mu, sigma=s, observed=Y, **k),
    "Bernoulli": lambda mu, _, **k: ppl.Bernoulli("y", logit_p=mu, observed=Y > 0, **k),
    "Poisson": lambda mu, _, **k: ppl.Poisson("y", ppl.math.exp(mu), observed=COUNTS, **k),
    "NegativeBinomial": lambda mu, s, **k: ppl.NegativeBinomial(
        "y", mu=ppl.math.exp(mu), alpha=s, observed=COUNTS, **k
    ),
}
OUTCOMES = {
    "Weibull": lambda mu, s: ppl.Weibull.dist(s, ppl.math.exp(mu)),
    "LogNormal": ppl.LogNormal.dist,
    "Gumbel": ppl.Gumbel.dist,
}


def microseconds(*likelihoods):
    runs = []
    for likelihood in likelihoods:
        with ppl.Model() as model:
            mu = X @ ppl.Normal("b", shape=COLUMNS) + ppl.Normal("u", shape=GROUPS)[GROUP]
            likelihood(mu, ppl.HalfNormal("s"))
        runs.append(gradients(density_of(model), CALLS))
    times = [
        [timeit.timeit(run, timer=time.process_time, number=1) for run in runs] for _ in range(9)
    ]
    return "".join(f"{1e6 * x / CALLS:10.0f}" for x in np.min(times, 0))


def censored(outcome, share, mu, s):
    ppl.IntervalCensored("y", outcome(mu, s), LOWER, np.where(share > SHARE, UPPER, LOWER))


def by_hand(outcome, mu, s):
    tails = [ppl.logccdf(outcome(mu, s), x) for x in (LOWER, UPPER)]
    ppl.Potential("y", ppl.math.logdiffexp(*tails))


if __name__ == "__main__":
    print(f"Microseconds for {ROWS:,} rows, without weights and with them")
    for name, plain in WEIGHTED.items():
        print(f"{name:18}{microseconds(plain, functools.partial(plain, weights=WEIGHTS))}")
    print("With intervals in no rows, in a tenth and in all; and all as a difference of two tails")
    for name, outcome in OUTCOMES.items():
        forms = [functools.partial(censored, outcome, share) for share in (0, 0.1, 1)]
        print(f"{name:18}{microseconds(*forms, functools.partial(by_hand, outcome))}")
