"""Roots and integrals in a gradient: the cost of a row, and its growth at ten times the rows.

Each model is timed beside a twin that has the closed form, and is checked against it.

    python benchmarks/roots.py [rows]
"""

import sys
import time

import numpy as np

import ppl.math as pt
from ppl_core.compile import compile_density


def bracketed(q, t):
    dose, affinity = pt.exp(q[0]) * t, pt.exp(q[1])
    free = pt.root(lambda x: x + x / (affinity + x) - dose, bracket=(0, dose))
    gap = dose - affinity - 1
    return free, (gap + pt.sqrt(gap**2 + 4 * affinity * dose)) / 2


def started(q, t):
    return pt.root(lambda x: x ** pt.exp(q[1]) - q[0] * t, 1.0), (q[0] * t) ** pt.exp(-q[1])


def steady_state(q, t):
    def slopes(x):
        return [q[0] * t - x[..., 0] * x[..., 1], x[..., 0] - pt.exp(q[1]) * x[..., 1]]

    state = pt.root(slopes, [1, 1], system=True)
    return state[:, 1], pt.sqrt(q[0] * t / pt.exp(q[1]))


def weibull_hazard(q, t):
    return pt.integrate(lambda s: pt.exp(q[1]) * q[0] * s ** (q[0] - 1), 0, t), pt.exp(
        q[1]
    ) * t ** q[0]


def hazard_with_a_kink(q, t):
    hazard = pt.integrate(lambda s: q[0] + pt.maximum(s - q[1], 0), 0, t)
    return hazard, q[0] * t + pt.maximum(t - q[1], 0) ** 2 / 2


def normal_mixing(q, t):
    mean = pt.integrate(lambda z: pt.exp(q[0] + q[1] * t * z - z * z / 2), -np.inf, np.inf)
    return mean, np.sqrt(2 * np.pi) * pt.exp(q[0] + (q[1] * t) ** 2 / 2)


MODELS = [bracketed, started, steady_state, weibull_hazard, hazard_with_a_kink, normal_mixing]


def measure(model, rows):
    """Return the least CPU seconds of a gradient and of the twin's, and the workspace's bytes."""
    q, at = pt.vector("q", shape=(2,)), np.array([0.7, 0.4])
    times = np.random.default_rng(0).uniform(0.1, 3, rows)
    kernels = [compile_density(q, [pt.log(x)]).bind() for x in model(q, times)]
    results, seconds = [], []
    for run in [kernel.load() for kernel in kernels]:
        took = []
        while len(took) < 3 or (sum(took) < 0.2 and len(took) < 100):
            start = time.process_time()
            result = run(at)
            took.append(time.process_time() - start)
        results.append(np.hstack(result))
        seconds.append(min(took))
    np.testing.assert_allclose(*results, rtol=1e-5)
    return *seconds, 8 * kernels[0].workspace_size


def main(rows=10_000):
    print(f"{'':20}{'ns a row':>10}{'closed':>8}{'time x':>8}{'memory x':>10}{'bytes a row':>13}")
    for model in MODELS:
        (few, twin, memory), (many, _, more) = (measure(model, n) for n in (rows, 10 * rows))
        cost = f"{1e9 * few / rows:10.0f}{1e9 * twin / rows:8.1f}"
        growth = f"{many / few:8.1f}{more / memory:10.1f}{memory / rows:13.0f}"
        print(f"{model.__name__:20}{cost}{growth}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
