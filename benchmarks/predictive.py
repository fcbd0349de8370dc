"""Posterior predictive draws and the pointwise log-likelihood, beside PyMC's.

    python benchmarks/predictive.py [--rows 12573] [--groups 386] [--draws 1000]

The model is a regression with an intercept for each group, on generated data. Both libraries
get the same 4 chains of draws. PyMC builds and compiles a function in every call, so the time
of a call on one draw is taken off its figure; nothing is taken off ppl's, whose best call
finds its kernel in the cache.
"""

from __future__ import annotations

import argparse
import logging
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import pymc

import ppl
from ppl_core.native import system


def build(pm: ModuleType, rows: int, groups: int) -> Any:
    rng = np.random.default_rng(0)
    group, floor = rng.integers(groups, size=rows), rng.integers(2, size=rows)
    y = rng.normal(rng.normal(1, 0.5, groups)[group] - 0.6 * floor, 0.9)
    with pm.Model(coords={"group": range(groups)}) as model:
        z = pm.Normal("z", dims="group")
        alpha = pm.Normal("mean", 0, 10) + pm.HalfNormal("spread") * z
        mu = alpha[group] + pm.Normal("beta", 0, 10) * floor
        pm.Normal("y", mu, pm.HalfNormal("sigma"), observed=y)
    return model


def best_times(call: Callable[[Any], object], fit: Any, repeats: int) -> tuple[float, float]:
    """Return the least elapsed time and the least processor time of several calls."""
    elapsed, processor = [], []
    for _ in range(repeats):
        start, start_processor = time.perf_counter(), time.process_time()
        call(fit)
        elapsed.append(time.perf_counter() - start)
        processor.append(time.process_time() - start_processor)
    return min(elapsed), min(processor)


def tasks(pm: ModuleType, model: Any) -> dict[str, Callable[[Any], Any]]:
    options = {"model": model, "progressbar": False}
    return {
        "posterior predictive": lambda fit: pm.sample_posterior_predictive(fit, **options),
        "log-likelihood": lambda fit: pm.compute_log_likelihood(
            fit, extend_inferencedata=False, **options
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("rows", 12573), ("groups", 386), ("draws", 1000), ("repeats", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)

    model = build(ppl, args.rows, args.groups)
    fit = ppl.sample(args.draws, model=model, quiet=True, compute_convergence_checks=False)
    one_draw = fit.isel(chain=[0], draw=[0])
    ours, theirs = tasks(ppl, model), tasks(pymc, build(pymc, args.rows, args.groups))
    np.testing.assert_allclose(*[t["log-likelihood"](one_draw)["y"] for t in (ours, theirs)])

    print(f"4 x {args.draws} draws of {args.rows} rows on {system.available_cores()} cores")
    print(f"{'seconds':22}{'':11}{'ppl':>7}{'PyMC':>7}{'ratio':>7}")
    for name in ours:
        own = best_times(ours[name], fit, args.repeats)
        fixed = best_times(theirs[name], one_draw, args.repeats)
        peer = np.subtract(best_times(theirs[name], fit, args.repeats), fixed)
        for clock, a, b in zip(("elapsed", "processor"), own, peer, strict=True):
            print(f"{name:22}{clock:11}{a:7.2f}{b:7.2f}{b / a:7.2f}")


if __name__ == "__main__":
    main()
