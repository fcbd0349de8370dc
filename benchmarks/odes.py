"""How a gradient through `ppl.ode.solve` grows with the problem, and which way is chosen for it."""

import numpy as np
from timing import best_of, density_of, gradients

import ppl as pm
from ppl.ode import Dose, solve


def observed(y):
    pm.Normal("y", y, 1, observed=np.zeros(y.shape))


def patients(count=100, times=10, doses=1, **options):
    """Absorption and saturating elimination, with three unknowns for each patient."""

    def rates(t, y, p):
        absorbed = p[..., 0] * y[..., 0]
        return [-absorbed, absorbed - 5 * p[..., 1] * y[..., 1] / (p[..., 2] + y[..., 1])]

    rng = np.random.default_rng(0)
    with pm.Model() as model:
        p = pm.LogNormal("p", shape=(count, 3)) * rng.lognormal(0, 0.3, (count, 3))
        given = Dose(8 * np.arange(doses), 10)
        seen = np.sort(rng.uniform(0, 8 * doses, (count, times)))
        observed(solve(rates, np.zeros((count, 2)), seen, (p,), events=given, **options))
    return model


def network(width, **options):
    """Two states, whose rates have five unknowns for each hidden unit."""
    with pm.Model() as model:
        a, b, c = (
            pm.Normal(name, shape=x)
            for name, x in zip("abc", [(2, width), width, (width, 2)], strict=True)
        )
        times = np.linspace(0.1, 5, 30)
        observed(solve(lambda t, y: pm.math.tanh(y @ a + b) @ c - y, [1, 0], times, **options))
    return model


def gradient_seconds(kernels):
    """Calls of like length are interrupted alike."""
    counts = [max(1, int(1e8 / kernel.cost)) for kernel in kernels]
    return best_of(list(map(gradients, kernels, counts)), rounds=15) / counts


def bytes_of(kernel):
    return 8 * kernel.workspace_size + sum(array.nbytes for array in kernel.arrays)


if __name__ == "__main__":
    print(f"{'ten times the':32}{'time':>8}{'memory':>8}")
    for name, sizes in {
        "count": (100, 1000, 10_000),
        "times": (10, 100, 1000, 10_000),
        "doses": (10, 100, 1000),
    }.items():
        kernels = [density_of(patients(**{"count": 20, name: n})) for n in sizes]
        figures = np.array([gradient_seconds(kernels), list(map(bytes_of, kernels))]).T
        for n, (time, memory) in zip(sizes, figures[1:] / figures[:-1], strict=False):
            print(f"{f'{name}, from {n:,}':32}{time:8.1f}{memory:8.1f}", flush=True)

    ways = ("forward", "adjoint", "auto")
    print(f"\n{'microseconds':32}" + "".join(f"{way:>9}" for way in ways))
    for name, build in {
        "100 patients": patients,
        "a network of 10 unknowns": lambda **x: network(2, **x),
        "a network of 200 unknowns": lambda **x: network(40, **x),
    }.items():
        seconds = gradient_seconds([density_of(build(gradient=way)) for way in ways])
        print(f"{name:32}" + "".join(f"{1e6 * x:9.0f}" for x in seconds), flush=True)
