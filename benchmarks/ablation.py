"""What each part of the sampler is worth: ESS per gradient without it, over that with it.

    python benchmarks/ablation.py [--suites posteriors awkward heavy] [--without strides ...] [-v]

A figure is a geometric mean over a suite's models and seeds, and the least of any model follows it.
ESS is the smallest bulk or tail ESS of any free variable, and gradients include warm-up's. A clock
would drift by more than most of the differences. Each variant runs an edited copy of the sampler in
a process of its own. The suites other than `awkward` are read from `../shared`.
"""

import argparse
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import awkward
import numpy as np
from timing import SHARED, counted_fit, least_ess

import ppl as pm
import samplers

SEEDS = {"posteriors": 6, "awkward": 4, "heavy": 1}
LEFT_OUT = {"horseshoe"}
"""It would take longer than all the others, and one seed of it is mostly chance."""


def constants(**values):
    return {"constants": values}


VARIANTS = {
    "nothing": {},
    "any change to NUTS": {"step": pm.NUTS(textbook=True)},
    "strides": constants(STRIDE_TUNING_LENGTH=10**9),
    "three stages": constants(OUTER_KICK=1 / 6, OUTER_DRIFT=1 / 3),
    "tuning the stride": constants(LEAST_STRIDE_CHANGE=1, MOST_STRIDE_CHANGE=1),
    "doubling a straight stride": constants(STRAIGHT=0),
    "repeats": constants(MOST_REPEATS=1),
    "halving steps": constants(LEAST_LARGE_ERROR=1e300),
    "over-relaxed momentum": constants(MOMENTUM_BLUR=2),
    "a least length": constants(HALF_CYCLE=0),
    "a second start": constants(TWO_STARTS_WARMUP=10**9),
    "shallow early trees": constants(FIRST_DEPTH=20),
    "looking for jumps": constants(SHORT_STEP=0),
    "dropping chance stretches": constants(NOISE_FACTOR=0),
    "an early end of warm-up": {"tune": 1000},
    "a correction to the diagonal": {"metric": "diag"},
    "reparameterizing": {"reparameterize": False},
}


def models_of(suite):
    if suite == "awkward":
        return {define.__name__: awkward.build(define) for define in awkward.MODELS}
    found = runpy.run_path(str(SHARED / suite / "models.py"))
    rows = {name: row for name, row in found["MODELS"].items() if name not in LEFT_OUT}
    return {name: row[0](pm, found["load"](name)) for name, row in rows.items()}


def log_rates(variant, suite):
    """Return each model's mean log of ESS per gradient."""
    options = {k: x for k, x in VARIANTS[variant].items() if k != "constants"} | {"cores": 1}
    rates = {}
    for name, model in models_of(suite).items():
        logs = []
        for seed in range(SEEDS[suite]):
            result, gradients = counted_fit(model, seed, **options)
            logs.append(np.log(least_ess(result, [x.name for x in model.free_RVs]) / gradients))
        rates[name] = np.mean(logs)
    return rates


def measure(variant, suite):
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(Path(samplers.__file__).parent, Path(folder, "samplers"))
        header = copy / "c" / "ppl_constants.h"
        for name, value in VARIANTS[variant].get("constants", {}).items():
            text, count = re.subn(rf"(#define PPL_{name}) +\S+", rf"\1 {value}", header.read_text())
            assert count == 1, name
            header.write_text(text)
        places = [folder, str(Path(__file__).parent), *sys.path]
        code = "import ablation, json, sys; print(json.dumps(ablation.log_rates(*sys.argv[1:])))"
        output = subprocess.check_output(
            [sys.executable, "-P", "-c", code, variant, suite],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(places)},
        )
    return json.loads(output)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    present = [name for name in SEEDS if name == "awkward" or (SHARED / name).is_dir()]
    parser.add_argument("--suites", nargs="+", choices=present, default=present)
    parser.add_argument("--without", nargs="+", choices=VARIANTS, default=list(VARIANTS)[1:])
    parser.add_argument("-v", action="store_true", help="also print each model's ratio")
    options = parser.parse_args()
    print(f"{'without':30}" + "".join(f"{suite:>36}" for suite in options.suites))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = {
            variant: [pool.submit(measure, variant, suite) for suite in options.suites]
            for variant in ["nothing", *options.without]
        }
        for variant in options.without:
            cells, every = "", {}
            for own, whole in zip(jobs[variant], jobs["nothing"], strict=True):
                logs = {name: x - whole.result()[name] for name, x in own.result().items()}
                worst = min(logs, key=logs.get)
                mean, every = np.exp(np.mean(list(logs.values()))), every | logs
                cells += f"{mean:8.2f}{np.exp(logs[worst]):7.2f} {worst:20}"
            print(f"{variant:30}{cells}", flush=True)
            if options.v:
                print("   ", *[f"{name} {np.exp(x):.2f}" for name, x in every.items()])


if __name__ == "__main__":
    main()
