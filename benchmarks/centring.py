"""Centring chosen in warm-up, against both ways to write a hierarchy by hand.

    python benchmarks/centring.py

ESS is the smallest bulk or tail ESS of any variable, summed over seeds. Gradients and CPU time
include warm-up.
"""

import time

import numpy as np
from timing import counted_fit, fit, least_ess

import ppl as pm

SEEDS = 10


def effects(centred, mean, scale, count):
    if centred:
        return pm.Normal("effect", mean, scale, shape=count)
    return pm.Deterministic("effect", mean + scale * pm.Normal("z", shape=count))


def eight_schools(centred):
    effect = effects(centred, pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), 8)
    pm.Normal("y", effect, [15, 10, 16, 11, 9, 11, 10, 18], observed=[28, 8, -3, 7, -1, 1, 18, 12])


def funnel(centred):
    effects(centred, 0, pm.math.exp(pm.Normal("v", 0, 3) / 2), 9)


def grouped(centred, counts):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)
    y = rng.normal(1, 0.4, len(counts))[group] + rng.normal(size=len(group))
    effect = effects(centred, pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 2), len(counts))
    pm.Normal("y", effect[group], pm.HalfNormal("sigma", 2), observed=y)


def rich_and_poor_groups(centred):
    grouped(centred, [400] * 3 + [1] * 27)


def rich_groups(centred):
    grouped(centred, [100] * 30)


def measure(build, centred, reparameterize):
    with pm.Model() as model:
        build(centred)
    fit(model, reparameterize=reparameterize)
    ess = gradients = seconds = divergences = 0
    for seed in range(SEEDS):
        started = time.process_time()
        result, count = counted_fit(model, seed, reparameterize=reparameterize, cores=1)
        seconds += time.process_time() - started
        names = [name for name in result["posterior"].data_vars if name != "z"]
        ess += least_ess(result, names)
        gradients += count
        divergences += int(result["sample_stats"]["diverging"].sum())
    return 1000 * ess / gradients, ess / seconds, divergences


if __name__ == "__main__":
    forms = {"centred": (True, False), "non-centred": (False, False)}
    forms |= {"centred, default": (True, True), "non-centred, default": (False, True)}
    print(f"{'':44}{'ESS/1,000 gradients':>20}{'ESS/CPU second':>16}{'divergences':>13}")
    for build in (eight_schools, funnel, rich_and_poor_groups, rich_groups):
        for label, form in forms.items():
            per_gradient, per_second, divergences = measure(build, *form)
            figures = f"{per_gradient:20.1f}{per_second:16,.0f}{divergences:13}"
            print(f"{build.__name__:22}{label:22}{figures}", flush=True)
