"""The time that ADVI takes to reach one bound, in ppl and in PyMC. It needs PyMC.

    python benchmarks/advi.py [--full-rank] [--adam RATE] [--limit SECONDS] [all | NAME ...]

ppl's time is that of a default `fit` of a new model, with its Pareto k. PyMC's is that of its bare
steps, until its bound is within `slack` of ppl's. If it is not by the limit, the ratio is a lower
bound, and "short" says how far it was. Both bounds are estimated by ppl, from the same noise.
"""

import argparse
import logging
import os
import runpy
import tempfile
import time
import warnings

import numpy as np
from timing import SHARED, density_of, empty_cache

import ppl
from ppl.approximations.objective import Objective
from ppl.sampling.extras import plan_for
from samplers.variational import Normal

QUICK = ["eight_schools", "wells", "radon", "election", "minibatch"]


def minibatch(pm):
    """A logistic regression of 1,000,000 rows."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1_000_000, 5))
    y = x @ np.linspace(-1, 1, 5) + rng.logistic(size=len(x)) > 0
    with pm.Model() as model:
        x_batch, y_batch = pm.Minibatch(x, y.astype("int32"), batch_size=256)
        eta = pm.Normal("a") + x_batch @ pm.Normal("b", shape=5)
        pm.Bernoulli("y", logit_p=eta, observed=y_batch, total_size=len(x))
    return model


def builders():
    found = {}
    for folder in ("posteriors", "heavy"):
        suite = runpy.run_path(str(SHARED / folder / "models.py"))
        for name, (build, _) in suite["MODELS"].items():
            found[name] = lambda pm, b=build, load=suite["load"], name=name: b(pm, load(name))
    return found | {"minibatch": minibatch}


def bound_of(kernel, normal):
    pairs = int(np.clip(2e9 // kernel.kernel.cost, 20, 1000))
    noise = np.random.default_rng(0).standard_normal((pairs, len(normal.mean)))
    noise, density = np.concatenate([noise, -noise]), Objective(kernel)
    with kernel.running():
        logp = np.mean([density.logp(x) for x in normal.at(noise)])
    entropy = 0.5 * (np.mean(noise**2) + np.log(2 * np.pi)) * len(normal.mean)
    return logp + entropy + np.log(normal.diagonal).sum()


def with_ppl(build, method, clock):
    model, start = build(ppl), clock()
    approx = ppl.fit(method=method, model=model, random_seed=1, progressbar=False)
    return clock() - start, model, approx


def with_pymc(pymc, build, own, target, options, clock):
    """Return the seconds of compiling and of steps, the steps, and the bound at the end."""
    kernel, names = density_of(own).load(), [x.name for x in own.lowered.values.values()]
    with build(pymc):
        start = clock()
        inference = (pymc.FullRankADVI if options.full_rank else pymc.ADVI)(random_seed=1)
        how = {"obj_optimizer": pymc.adam(learning_rate=options.adam)} if options.adam else {}
        step = inference.objective.step_function(score=True, **how)
        step()
        compiling = clock() - start
    group = inference.approx.groups[0]
    order = np.concatenate([np.arange(group.ddim)[group.ordering[name][1]] for name in names])

    def normal():
        keys = "mu", "L_tril" if options.full_rank else "rho"
        mean, raw = (group.params_dict[key].get_value() for key in keys)
        if not options.full_rank:
            return Normal(mean[order], np.logaddexp(0, raw)[order])
        factor = np.zeros((len(mean), len(mean)))
        factor[np.tril_indices(len(mean))] = raw
        np.fill_diagonal(factor, np.logaddexp(0, np.diag(factor)))
        return Normal(mean[order], np.linalg.cholesky((factor @ factor.T)[order][:, order]))

    seconds, steps, bound = 0.0, 1, -np.inf
    while seconds < options.limit and bound < target:
        start, count = clock(), max(100, steps // 5)
        for _ in range(count):
            step()
        seconds, steps = seconds + clock() - start, steps + count
        bound = bound_of(kernel, normal()) if steps > 1000 or seconds > 1 else bound
    return compiling, seconds, steps, bound


def main(options):
    import pymc

    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    method, known = "fullrank_advi" if options.full_rank else "advi", builders()
    clock = time.process_time if options.cpu else time.perf_counter
    with_ppl(known["kidiq"], method, clock)  # for the imports
    print(
        f"{'':18}{'ppl: s':>8}{'first':>7}{'steps':>8}{'bound':>12}{'k':>6}{'slack':>7}"
        f"{'PyMC: s':>9}{'compile':>9}{'steps':>8}{'short':>9}{'ratio':>9}{'compiling':>11}"
    )
    for name in known if options.names == ["all"] else options.names or QUICK:
        try:
            with empty_cache():
                first = with_ppl(known[name], method, time.perf_counter)[0]
                seconds, model, approx = with_ppl(known[name], method, clock)
        except ValueError as refusal:
            print(f"{name:18}{refusal}")
            continue
        kernel = plan_for(model, None, {}, "cpu", (), rings=False).density.bind().load()
        bound = bound_of(kernel, Normal(*[x.eval() for x in approx.params]))
        slack = 0.1 + 0.005 * approx.ndim
        compiling, theirs, steps, reached = with_pymc(
            pymc, known[name], model, bound - slack, options, clock
        )
        sign = " " if reached >= bound - slack else ">"
        ratios = [f"{sign}{x:.0f}" for x in (theirs / seconds, (theirs + compiling) / first)]
        print(
            f"{name:18}{seconds:8.3f}{first:7.2f}{len(approx.hist):8}{bound:12.2f}"
            f"{approx.pareto_k:6.2f}{slack:7.2f}{theirs:9.2f}{compiling:9.1f}{steps:8}"
            f"{bound - reached:9.3g}{ratios[0]:>9}{ratios[1]:>11}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--full-rank", action="store_true")
    parser.add_argument("--adam", type=float, help="PyMC's learning rate, with Adam")
    parser.add_argument("--limit", type=float, default=12, help="seconds of PyMC's steps")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder}"
        main(parser.parse_args())
