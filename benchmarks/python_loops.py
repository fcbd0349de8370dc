"""From a model with a Python loop to its first draws, at three lengths.

    python benchmarks/python_loops.py

Times are CPU seconds, the compiler's included, each in a new process that has fitted a model with
no loop.
"""

import os
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from timing import empty_cache, fit

import ppl as pm
import ppl.math as pt


def appended(inputs, rho, gain):
    x, path = 0.0, []
    for u in inputs:
        x = rho * x + gain * u
        path.append(x)
    return pt.stack(path)


def written_in_place(inputs, rho, gain):
    path = pt.zeros(len(inputs))
    for t in range(1, len(inputs)):
        path = pt.set_subtensor(path[t], rho * path[t - 1] + gain * inputs[t])
    return path


def cpu_seconds():
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def first_fit(loop, steps):
    inputs, y = np.random.default_rng(0).normal(size=(2, steps))
    with pm.Model() as model:
        pm.Normal("x")
    fit(model, draws=10, tune=10, chains=1)
    with empty_cache():
        started = cpu_seconds()
        with pm.Model() as model:
            path = loop(inputs, pm.Uniform("rho", -1, 1), pm.Normal("gain"))
            pm.Normal("y", pm.Deterministic("path", path), pm.HalfNormal("sigma"), observed=y)
        fit(model, draws=10, tune=10, chains=1)
        return cpu_seconds() - started


if __name__ == "__main__":
    for loop, steps in ((appended, 2000), (written_in_place, 500)):
        lengths = steps // 10, steps, 10 * steps
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            seconds = list(pool.map(first_fit, [loop] * 3, lengths))
        figures = ", ".join(f"{n:,} steps {x:.1f} s" for n, x in zip(lengths, seconds, strict=True))
        growth = max(seconds[1] / seconds[0], seconds[2] / seconds[1])
        print(f"{loop.__name__:18}{figures}: at most {growth:.1f} times for ten times the steps")
