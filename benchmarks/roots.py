"""Roots and integrals in a gradient: the cost of a row, and its growth at ten times the rows.

Each model also gives its closed form, against which its value and gradient are checked.

    python benchmarks/roots.py [rows]
"""

import sys
import time

import numpy as np

import ppl.math as pt
from ppl_core.compile import compile_density

POINT = np.array([0.7, 0.4])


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


def kinked_hazard(q, t, points=()):
    hazard = pt.integrate(lambda s: q[0] + pt.maximum(s - q[1], 0), 0, t, points=points)
    return hazard, q[0] * t + pt.maximum(t - q[1], 0) ** 2 / 2


def kink_in_points(q, t):
    return kinked_hazard(q, t, [q[1]])


def normal_mixing(q, t):
    mean = pt.integrate(lambda z: pt.exp(q[0] + q[1] * t * z - z * z / 2), -np.inf, np.inf)
    return mean, np.sqrt(2 * np.pi) * pt.exp(q[0] + (q[1] * t) ** 2 / 2)


MODELS = [bracketed, started, steady_state]
MODELS += [weibull_hazard, kinked_hazard, kink_in_points, normal_mixing]


def checked_kernel(model, rows):
    q, times = pt.vector("q", shape=(2,)), np.random.default_rng(0).uniform(0.1, 3, rows)
    solved, closed = (pt.log(x).sum() for x in model(q, times))
    kernel = compile_density(q, [solved]).bind()
    expected = [x.eval({q: POINT}) for x in (closed, pt.grad(closed, q))]
    np.testing.assert_allclose(np.hstack(kernel.load()(POINT)), np.hstack(expected), rtol=1e-5)
    return kernel


def seconds(run, calls):
    start = time.process_time()
    for _ in range(calls):
        run(POINT)
    return (time.process_time() - start) / calls


def main(rows=10_000):
    print(f"{'':20}{'ns a row':>10}{'bytes a row':>13}{'time x':>8}{'memory x':>10}")
    for model in MODELS:
        small, large = (checked_kernel(model, n) for n in (rows, 10 * rows))
        few, many = small.load(), large.load()
        # Equal work in turns, so that other load on the machine falls on both alike.
        least, most = np.min([(seconds(few, 10), seconds(many, 1)) for _ in range(4)], axis=0)
        cost = f"{1e9 * least / rows:10.0f}{8 * small.workspace_size / rows:13.0f}"
        growth = f"{most / least:8.1f}{large.workspace_size / small.workspace_size:10.1f}"
        print(f"{model.__name__:20}{cost}{growth}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
