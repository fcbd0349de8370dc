"""`python -m ppl demo`: a regression whose intercept varies by group."""

from __future__ import annotations

import time

import numpy as np

import ppl

GROUPS = 40
ROWS = 2000
TRUTH = {"mean": 1.5, "spread": 0.5, "slope": -0.7, "noise": 0.8}


def build_model() -> ppl.Model:
    """Return the model, with data generated from `TRUTH`."""
    rng = np.random.default_rng(1)
    group = rng.integers(GROUPS, size=ROWS)
    x = rng.normal(size=ROWS)
    intercepts = rng.normal(TRUTH["mean"], TRUTH["spread"], GROUPS)
    y = rng.normal(intercepts[group] + TRUTH["slope"] * x, TRUTH["noise"])

    with ppl.Model(coords={"group": range(GROUPS)}) as model:
        mean = ppl.Normal("mean", 0, 5)
        spread = ppl.HalfNormal("spread", 1)
        intercept = ppl.Normal("intercept", mean, spread, dims="group")
        slope = ppl.Normal("slope", 0, 2)
        noise = ppl.HalfNormal("noise", 1)
        ppl.Normal("y", intercept[group] + slope * x, noise, observed=y)
    return model


def run() -> int:
    import arviz

    print(f"Fitting y ~ Normal(intercept[group] + slope * x, noise) to {ROWS} generated rows,")
    print(f"with intercept ~ Normal(mean, spread) in each of {GROUPS} groups.\n", flush=True)
    start = time.perf_counter()
    with build_model():
        fit = ppl.sample(random_seed=1)
    seconds = time.perf_counter() - start

    print(arviz.summary(fit, var_names=list(TRUTH)).to_string())
    print("\nThe data came from " + ", ".join(f"{k} = {v}" for k, v in TRUTH.items()) + ".")
    print(f"Building, compiling, sampling and checking the fit took {seconds:.2f} s.")
    return 0
