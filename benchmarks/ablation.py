"""What each part of the sampler is worth: ESS per second without it, over that with it.

    python benchmarks/ablation.py [--suites posteriors awkward heavy] [--without strides ...] [-v]

A figure is a geometric mean over a suite's models and seeds, and the least of any model follows it.
ESS is the smallest bulk or tail ESS of any free variable, and the time is the CPU's, for a repeated
fit. Each variant runs an edited copy of the sampler in a process of its own. The suites other than
`awkward` are read from `../shared`.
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
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import awkward
import numpy as np
from timing import fit, least_ess

import ppl as pm
import samplers

SHARED = Path(os.environ.get("PPL_SHARED", Path(__file__).resolve().parents[2] / "shared"))
SEEDS = {"posteriors": 6, "awkward": 4, "heavy": 1}
LEFT_OUT = {"horseshoe"}
"""It would take longer than all the others, and one seed of it is mostly chance."""


def constants(**values):
    return {"edits": [(rf"(#define PPL_{k}) +\S+", rf"\1 ({x})") for k, x in values.items()]}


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
    "the matching place": {"edits": [(r"if \(chain->plan.is_textbook\) quantile", "quantile")]},
    "a least length": constants(HALF_CYCLE=0),
    "jittered steps": constants(STEP_JITTER=0),
    "a second start": constants(TWO_STARTS_WARMUP=10**9),
    "shallow early trees": constants(FIRST_DEPTH=20),
    "looking for jumps": constants(SHORT_STEP=0),
    "dropping chance stretches": constants(NOISE_FACTOR=0),
    "waiting for a dense metric": constants(DEAR_DRAW=1e300),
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
    """Return each model's mean log of ESS per second."""
    options = {k: x for k, x in VARIANTS[variant].items() if k != "edits"} | {"cores": 1}
    rates = {}
    for name, model in models_of(suite).items():
        fit(model, **options | {"draws": 1, "tune": 0, "chains": 1})
        logs = []
        for seed in range(SEEDS[suite]):
            started = time.process_time()
            result = fit(model, seed, **options)
            seconds = time.process_time() - started
            logs.append(np.log(least_ess(result, [x.name for x in model.free_RVs]) / seconds))
        rates[name] = np.mean(logs)
    return rates


def measure(variant, suite):
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(Path(samplers.__file__).parent, Path(folder, "samplers"))
        for pattern, replacement in VARIANTS[variant].get("edits", []):
            texts = {path: path.read_text() for path in copy.rglob("*.h")}
            (path,) = [path for path, text in texts.items() if re.search(pattern, text)]
            path.write_text(re.sub(pattern, replacement, texts[path]))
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
