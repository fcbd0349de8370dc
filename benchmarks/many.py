"""Many small regressions: `sample_many` against loops over other samplers.

    python benchmarks/many.py [DATA SETS] [TURNS] [COMMIT]

Each has 50 rows and 4 parameters, and gets 4 chains of 1,000 draws. Every engine runs in a process
of its own, on all cores, and has compiled before the clock starts. Loops make TURNS turns (500),
compute no diagnostics, and are scaled to the number of data sets (10,000). `sample_many` fits them
all, diagnostics included. The loops over ppl are of the working tree and of COMMIT.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "f31be5d"
CORES = len(os.sched_getaffinity(0))
STAN = """
data { int n; matrix[n, 2] X; vector[n] y; }
parameters { real a; vector[2] b; real<lower=0> s; }
model { a ~ normal(0, 5); b ~ normal(0, 5); s ~ normal(0, 2); y ~ normal_id_glm(X, a, b, s); }
"""


def datasets(count, rows=(50, 51)):
    rng = np.random.default_rng(0)
    designs = [rng.normal(size=(n, 2)) for n in rng.integers(*rows, count)]
    return [{"X": X, "y": 1 + X @ rng.normal(size=2) + rng.normal(size=len(X))} for X in designs]


def regression(pm):
    (first,) = datasets(1)
    with pm.Model() as model:
        X, y = pm.Data("X", first["X"]), pm.Data("y", first["y"])
        mean = pm.Normal("a", 0, 5) + X @ pm.Normal("b", 0, 5, shape=2)
        pm.Normal("seen", mean, pm.HalfNormal("s", 2), observed=y)
    return model


def in_one_call(**options):
    import ppl

    model = regression(ppl)
    return lambda sets: ppl.sample_many(sets, model=model, random_seed=1, quiet=True, **options)


def in_turn(fit):
    return lambda sets: [fit(data, CORES) for data in sets]


def side_by_side(fit):
    return lambda sets: list(ThreadPoolExecutor(CORES).map(fit, sets, [1] * len(sets)))


def with_ppl():
    import ppl

    model = regression(ppl)

    def fit(data, cores):
        ppl.set_data(data, model)
        ppl.sample(model=model, cores=cores, progressbar=False, compute_convergence_checks=False)

    return fit


def with_stanli():
    import stanli

    mir = stanli.stan_to_mir(STAN, fast_math=True)

    def fit(data, cores):
        plain = {"n": len(data["y"])} | {name: x.tolist() for name, x in data.items()}
        model = stanli.Model(mir=mir, data=plain, fast_math=True)
        model.sample(parallel_chains=cores, refresh=0)

    return fit


def with_nutpie():
    import nutpie
    import pymc

    compiled = nutpie.compile_pymc_model(regression(pymc))
    options = {"chains": 4, "progress_bar": False, "save_warmup": False, "return_raw_trace": True}

    def fit(data, cores):
        nutpie.sample(compiled.with_data(**data), cores=cores, **options)

    return fit


CALLS = {
    "sample_many": in_one_call,
    "sample_many, summaries only": lambda: in_one_call(summaries_only=True),
    "sample_many, 20 to 80 rows": lambda: in_one_call(summaries_only=True),
    "sample_many, processes": lambda: in_one_call(summaries_only=True, executor="processes"),
}
LOOPS = {
    "ppl at COMMIT": lambda: in_turn(with_ppl()),
    "ppl": lambda: in_turn(with_ppl()),
    "stanli": lambda: in_turn(with_stanli()),
    "stanli, a data set a core": lambda: side_by_side(with_stanli()),
    "nutpie": lambda: in_turn(with_nutpie()),
    "nutpie, a data set a core": lambda: side_by_side(with_nutpie()),
}


def measure(engine, count):
    run = (CALLS | LOOPS)[engine]()
    sets = datasets(count, (20, 81)) if "rows" in engine else datasets(count)
    run(sets[:2])
    started = time.perf_counter()
    run(sets)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps([(time.perf_counter() - started) / count, peak]))


def compare(count=10_000, turns=500, commit=RELEASE):
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        print(f"{'engine':30} {'seconds':>8} {'ratio':>7} {'peak MB':>8}")
        ours = None
        for engine in CALLS | LOOPS:
            size = count if engine in CALLS else turns
            done = subprocess.run(
                [sys.executable, __file__, "--measure", engine, str(size)],
                env=os.environ | {"PYTHONPATH": folder if "COMMIT" in engine else str(ROOT)},
                capture_output=True,
                text=True,
            )
            name = engine.replace("COMMIT", commit)
            if done.returncode:
                print(f"{name:30} {done.stderr.splitlines()[-1]}")
                continue
            each, peak = json.loads(done.stdout.splitlines()[-1])
            ours = ours or each
            memory = f"{peak / 1e6:8.0f}" * (engine in CALLS)
            print(f"{name:30} {each * int(count):8.1f} {each / ours:7.1f} {memory}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(sys.argv[2], int(sys.argv[3]))
    else:
        compare(*sys.argv[1:])
