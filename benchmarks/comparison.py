"""Cross-validation and the evidence: their cost in fits, and their errors against closed forms.

    python benchmarks/comparison.py [--seeds 100]

A cost is the wall time of a whole call over that of a default `ppl.sample` of the same model.
`first` is for a model that was built anew and fitted, with its kernels in the cache, over that
first fit and over a repeated one; `again` is for a repeated call, over a repeated fit. Errors are
in units of the error that the result reports, so their sd over seeds should be near 1.
"""

import argparse
import functools
import sys
import warnings
from pathlib import Path

import numpy as np
from timing import best_of, seconds

import ppl

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support import conjugate


def logistic(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    with ppl.Model() as model:
        odds = X @ ppl.Normal("slopes", shape=columns)
        ppl.Bernoulli("y", logit_p=odds, observed=rng.logistic(size=rows) < X[:, 0])
    return model


def counts(rows=2000, groups=80):
    rng = np.random.default_rng(0)
    group, x = rng.integers(groups, size=rows), rng.normal(size=rows)
    with ppl.Model() as model:
        effects = ppl.Normal("effects", ppl.Normal("mean"), ppl.HalfNormal("sd"), shape=groups)
        seen = rng.poisson(np.exp(rng.normal(0, 0.5, groups)[group] + 0.3 * x))
        ppl.Poisson("y", ppl.math.exp(effects[group] + ppl.Normal("slope") * x), observed=seen)
    return model


COSTS = {
    "regression, 50 rows": (lambda: conjugate.regression(50).model, 10),
    "regression, 2,000 rows": (lambda: conjugate.regression(2000).model, 10),
    "logistic, 53 rows": (lambda: logistic(53, 2), 10),
    "logistic, 20,000 rows": (lambda: logistic(20_000, 10), 10),
    "Poisson hierarchy": (counts, 10),
    "10 whole groups": (lambda: conjugate.hierarchy().model, "school"),
    "latent walk, 200": (lambda: conjugate.latent_walk(200).model, 10),
    "state space, 200": (lambda: conjugate.state_space(200).model, 10),
    "normal process, 60": (lambda: conjugate.process(60).model, 10),
}
ERRORS = {
    "regression": (conjugate.regression, 10),
    "outlier": (lambda: conjugate.regression(outlier=20), "loo"),
    "whole groups": (conjugate.hierarchy, "school"),
    "latent walk": (conjugate.latent_walk, 10),
    "state space": (conjugate.state_space, "future"),
}


def costs():
    print(f"{'':24} {'fit, ms':>8} {'first/first':>12} {'first':>7} {'again':>7} {'evidence':>9}")
    for name, (make, folds) in COSTS.items():
        for _ in range(2):  # The first round compiles.
            sample = functools.partial(ppl.sample, model=make(), random_seed=1, progressbar=False)
            first_fit, fit = seconds(sample), sample()
            validate = functools.partial(ppl.cross_validate, fit, folds, progressbar=False)
            first = seconds(validate)
        one, again, bridge = best_of([sample, validate, functools.partial(ppl.evidence, fit)], 3)
        ratios = f"{first / first_fit:12.1f} {first / one:7.1f} {again / one:7.1f}"
        print(f"{name:24} {1e3 * one:8.1f} {ratios} {bridge / one:9.1f}", flush=True)


def exact_elpd(case, folds, found):
    if folds == "future":
        return case.forecasts(found.min_observations).sum()
    return case.held_out(np.arange(len(case.y)) if folds == "loo" else found.elpd_i["fold"]).sum()


def errors(seeds):
    print(f"\n{'':30} {'error':>8} {'mean z':>7} {'sd of z':>8} {'within 2':>9}")
    for name, (make, folds) in ERRORS.items():
        case, found = make(), {f"elpd ({folds})": [], "evidence": []}
        for seed in range(seeds):
            fit = conjugate.fit_of(case.model, seed)
            elpd, evidence = ppl.cross_validate(fit, folds), ppl.evidence(fit)
            found[f"elpd ({folds})"].append((elpd.elpd - exact_elpd(case, folds, elpd), elpd.mcse))
            found["evidence"].append((evidence - case.logp(), evidence.error))
        for kind, pairs in found.items():
            gaps, sizes = np.transpose(pairs)
            z = gaps / sizes
            figures = (
                f"{sizes.mean():8.4f} {z.mean():7.2f} {z.std():8.2f} {np.mean(abs(z) < 2):9.0%}"
            )
            print(f"{name + ', ' + kind:30} {figures}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--seeds", type=int, default=100)
    warnings.simplefilter("ignore")
    costs()
    errors(parser.parse_args().seeds)
