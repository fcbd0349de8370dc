"""Splines: a gradient beside that of the same basis as a matrix, and how well smooths sample.

python benchmarks/splines.py [cost | sampling]
"""

import sys
import time
from unittest import mock

import numpy as np
from timing import counted_fit, density_of, gradients, least_ess, peak_bytes

import ppl
from ppl import splines
from ppl_core.staging import sparse

SIZES = [(1_000, 10, 1), (100_000, 20, 1), (100_000, 20, 3), (100_000, 100, 1), (1_000_000, 100, 1)]
"""Rows, functions and splines."""
MOST_DENSE = 10**7
DATA_SETS = 20


def cpu_seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def regression(family, rows, df, count, is_dense):
    rng = np.random.default_rng(0)
    xs = rng.uniform(0, 6, (count, rows))
    with ppl.Model() as model:
        mu = ppl.Normal("a")
        for k, x in enumerate(xs):
            B = splines.basis(ppl.Data(f"x{k}", x), df)
            mu += (B.eval() if is_dense else B) @ ppl.Normal(f"w{k}", shape=df)
        observe(family, mu, np.sin(xs).sum(0), rng)
    return model


def observe(family, mu, truth, rng, noise=1.0):
    if family == "normal":
        ppl.Normal("y", mu, ppl.HalfNormal("noise", 2), observed=rng.normal(truth, noise))
    elif family == "poisson":
        ppl.Poisson("y", ppl.math.exp(mu), observed=rng.poisson(np.exp(truth)))
    else:
        ppl.Bernoulli("y", logit_p=mu, observed=rng.logistic(size=len(truth)) < truth)


def measured(*case):
    """Return a gradient's time, the time to define and plan, and the most memory on the way."""
    kernels = []
    # A matrix of mostly zeros would be made sparse again.
    with mock.patch.object(sparse, "MIN_COLUMNS", np.inf):
        planning = cpu_seconds(lambda: kernels.append(density_of(regression(*case))))
        peak = peak_bytes(lambda: density_of(regression(*case)))
    count = max(int(2e7 / (kernels[0].cost + 1)), 5)
    run = gradients(kernels[0], count)
    return min(cpu_seconds(run) for _ in range(5)) / count, planning, peak


def cost():
    print("CPU time of a gradient, of defining and planning, and peak memory: basis, then matrix")
    measured("normal", 100, 5, 1, False)  # for the imports
    for family in ("poisson", "normal"):
        for rows, df, count in SIZES:
            forms = (False, True) if rows * df <= MOST_DENSE else (False,)
            results = [measured(family, rows, df, count, is_dense) for is_dense in forms]
            cells = [f"{1e6 * g:9.1f} µs {p:5.2f} s {m / 1e6:5.0f} MB" for g, p, m in results]
            print(f"{family:8}{rows:10,} rows {count} x {df:3}  " + "  |".join(cells), flush=True)


def wave(x):
    return np.sin(2 * np.pi * x)


def peak(x):
    return 2 * np.exp(-60 * (x - 0.3) ** 2)


CASES = {
    "no signal": ("normal", 100, 1, [np.zeros_like]),
    "a line": ("normal", 300, 0.3, [lambda x: 2 * x]),
    "weak": ("normal", 100, 2, [wave]),
    "strong": ("normal", 5000, 0.05, [wave]),
    "counts": ("poisson", 300, 1, [peak]),
    "binary": ("bernoulli", 300, 1, [wave]),
    "three, normal": ("normal", 500, 0.5, [wave, peak, np.zeros_like]),
    "three, binary": ("bernoulli", 1000, 1, [wave, peak, np.zeros_like]),
}


def fitted(seed, family, rows, noise, curves):
    rng = np.random.default_rng(seed)
    xs = rng.uniform(size=(len(curves), rows))
    truths = np.array([curve(x) for curve, x in zip(curves, xs, strict=True)])
    with ppl.Model() as model:
        mu = ppl.Normal("a", 0, 5) + sum(splines.smooth(f"f{k}", x) for k, x in enumerate(xs))
        observe(family, mu, truths.sum(0), rng, noise)
    fit, spent = counted_fit(model, seed, var_names=[x.name for x in model.free_RVs])
    some = fit["posterior"].isel(draw=slice(None, None, 8))
    drawn = ppl.compute_deterministics(some, model=model, progressbar=False)
    low, high = np.quantile([x.values for x in drawn.values()], [0.05, 0.95], axis=(1, 2))
    truths -= truths.mean(1, keepdims=True)
    ess, divergences = least_ess(fit), int(fit["sample_stats"]["diverging"].sum())
    return ess, 1000 * ess / spent, divergences, np.mean((low <= truths) & (truths <= high))


def sampling():
    print(f"Over {DATA_SETS} data sets of 4,000 draws: the least ESS, its median for 1,000")
    print("gradients, all divergences, and the share of true values within 90% intervals")
    for name, case in CASES.items():
        ess, rate, divergences, covered = np.array([fitted(k, *case) for k in range(DATA_SETS)]).T
        figures = f"{ess.min():6.0f} {np.median(rate):5.0f} {divergences.sum():4.0f}"
        print(f"{name:14} {figures} {covered.mean():5.0%}", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["cost", "sampling"]:
        {"cost": cost, "sampling": sampling}[part]()
