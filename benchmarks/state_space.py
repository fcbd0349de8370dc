"""`LinearGaussianStateSpace` beside a Kalman filter in `scan`, and how its costs grow.

    python benchmarks/state_space.py

The first table has the time of a gradient for the model `kalman` of the heavy posteriors. The
second has what ten times the times or the series multiply: the time and workspace of a gradient,
and the time and peak memory of 200 draws of the states.
"""

import contextlib
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import xarray as xr
from timing import SHARED, density_of, gradients, peak_bytes

import ppl as pm

RELEASE = "f31be5d"
HEAVY = SHARED / "heavy" / "models.py"
DRAWS, CALLS = 200, 50
GROWTH = {
    "1,000 to 10,000 times": [{"times": 1000}, {"times": 10_000}],
    "10,000 to 100,000 times": [{"times": 10_000}, {"times": 100_000}],
    "1,000 to 10,000 times, with gaps": [{"times": n, "gaps": 0.1} for n in (1000, 10_000)],
    "100 to 1,000 series": [{"series": n} for n in (100, 1000)],
    "10 to 100 series, with own gaps": [{"series": n, "gaps": 0.1} for n in (10, 100)],
    "100 to 1,000 series, with own gaps": [{"series": n, "gaps": 0.1} for n in (100, 1000)],
}
_SERVE = f"""
import runpy, sys, time, numpy as np, ppl
heavy = runpy.run_path({str(HEAVY)!r})
kernel = heavy["kalman"](ppl, heavy["load"]("kalman")).lowered.density_program().bind()
call = kernel.load().prepared(np.full(kernel.inputs[0].shape, 0.1))
for _ in sys.stdin:
    started = time.thread_time()
    for _ in range({CALLS}):
        call()
    print((time.thread_time() - started) / {CALLS}, flush=True)
"""


def with_parts(sd, initial_sigma=1.0):
    level = pm.statespace.level(sd[0], initial_mean=7, initial_sigma=initial_sigma)
    return {"parts": level + pm.statespace.season(12, sd[1], initial_sigma=initial_sigma)}


def with_matrices(sd):
    move = np.eye(12, k=-1)
    move[0, 0], move[1] = 1, np.r_[0, -np.ones(11)]
    return {
        "transition": move,
        "design": np.r_[1, 1, np.zeros(10)],
        "state_cov": pm.math.diag(pm.math.concatenate([sd**2, np.zeros(10)])),
        "initial_mean": np.r_[7, np.zeros(11)],
        "initial_cov": 1,
    }


def road_deaths(data, write, **options):
    with pm.Model() as model:
        sd, beta = pm.HalfNormal("sd", 0.1, shape=3), pm.Normal("beta", shape=2)
        known = {"obs_intercept": beta[0] * data["x"] + beta[1] * data["w"], "observed": data["y"]}
        pm.LinearGaussianStateSpace("y", **write(sd[1:], **options), sigma=sd[0], **known)
    return model


def trends(times=100, series=1, gaps=0.0):
    rng = np.random.default_rng(0)
    y = rng.normal(size=(series, times)).cumsum(-1)
    y[rng.random(y.shape) < gaps] = np.nan
    with pm.Model() as model:
        sd = pm.HalfNormal("sd", shape=3)
        parts = pm.statespace.trend(sd[0], sd[1])
        pm.LinearGaussianStateSpace("y", parts, sigma=sd[2], observed=y.squeeze())
    return model


def timer(call, count=1):
    def seconds():
        started = time.process_time()
        call()
        return (time.process_time() - started) / count

    return seconds


def least(timers, rounds):
    return np.min([[seconds() for seconds in timers] for _ in range(rounds)], axis=0)


@contextlib.contextmanager
def released_scan():
    """Yield a timer of the release's gradient, in a process that runs the release's code."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["git", "archive", RELEASE, "ppl", "ppl_core", "samplers"]
        archive = subprocess.check_output(command, cwd=Path(__file__).parents[1])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", _SERVE], cwd=folder, **pipes) as child:

            def seconds():
                print(file=child.stdin, flush=True)
                return float(child.stdout.readline())

            yield seconds


def beside_scan():
    heavy = runpy.run_path(str(HEAVY))
    data = heavy["load"]("kalman")
    models = {
        "scan": heavy["kalman"](pm, data),
        "the family, from parts": road_deaths(data, with_parts),
        "the family, from matrices": road_deaths(data, with_matrices),
        "from parts, with a vague start": road_deaths(data, with_parts, initial_sigma=None),
    }
    kernels = [density_of(model) for model in models.values()]
    results = [np.r_[tuple(kernel.load()(np.full(5, 0.1)))] for kernel in kernels[:3]]
    np.testing.assert_allclose(results[1:], [results[0]] * 2, rtol=1e-9)
    with released_scan() as release:
        times = least([release, *[timer(gradients(k, CALLS), CALLS) for k in kernels]], 40)
    print(f"{'':36}{'µs':>8}{'to release':>12}{'to scan':>9}")
    for name, own in zip([f"scan at {RELEASE}", *models], times, strict=True):
        print(f"{name:36}{own * 1e6:8.1f}{times[0] / own:12.1f}{times[1] / own:9.2f}")


def states_of(model):
    posterior = xr.Dataset({"sd": (("chain", "draw", "k"), np.ones((1, DRAWS, 3)))})
    options = {"var_names": ["y_states"], "random_seed": 1, "progressbar": False}
    return lambda: pm.sample_posterior_predictive(posterior, model, **options)


def growth():
    print(f"{'':36}{'µs':>8}{'gradient':>10}{'workspace':>11}{'states':>8}{'memory':>8}")
    for name, sizes in GROWTH.items():
        models = [trends(**size) for size in sizes]
        kernels, draws = [density_of(x) for x in models], [states_of(x) for x in models]
        times = least([timer(gradients(kernel, 5), 5) for kernel in kernels], 20)
        pairs = [
            times,
            [kernel.workspace_size for kernel in kernels],
            least([timer(x) for x in draws], 2),
            [peak_bytes(x) for x in draws],
        ]
        ratios = [f"{b / a:{w}.1f}" for (a, b), w in zip(pairs, (10, 11, 8, 8), strict=True)]
        print(f"{name:36}{times[0] * 1e6:8.1f}{''.join(ratios)}")


if __name__ == "__main__":
    if HEAVY.exists():
        beside_scan()
    growth()
