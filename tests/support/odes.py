"""Reference solutions from SciPy, and gradients of ppl's solutions to compare with them."""

import numpy as np
from scipy.integrate import solve_ivp

import ppl
import ppl.math as pt
from ppl.ode import Dose, solve


def integrated(rhs, y0, times, breaks=(), jump=lambda k, y: y, t0=0.0, method="DOP853"):
    """Solve tightly, stopping at each of the sorted `breaks` to apply `jump(number, y)`."""
    times, y, start = np.asarray(times, float), np.asarray(y0, float), t0
    found = np.tile(y, (len(times), 1))
    for number, end in enumerate([*breaks, max(times.max(), *breaks, t0)]):
        if end > start:
            inside = start + 1e-12, end - 1e-12
            solution = solve_ivp(
                lambda t, y, inside=inside: rhs(np.clip(t, *inside), y),
                (start, end),
                y,
                method,
                dense_output=True,
                rtol=1e-12,
                atol=1e-14,
            )
            if (here := (times > start) & (times <= end)).any():
                found[here] = solution.sol(times[here]).T
            y = solution.y[:, -1]
        y, start = (jump(number, y) if number < len(breaks) else y), end
    return found


def weights_for(shape):
    return np.random.default_rng(0).uniform(0.5, 1.5, shape)


def differences(solution, point, step=1e-5):
    """Differentiate a weighted sum of `solution(point)`, with steps relative to each coordinate."""
    point = np.asarray(point, float)
    shifts = np.diag(step * np.where(point == 0, 1, abs(point)))
    changes = np.array([solution(point + d) - solution(point - d) for d in shifts])
    sums = (changes * weights_for(changes.shape[1:])).reshape(len(point), -1).sum(1)
    return sums / (2 * shifts.diagonal())


def with_gradient(solution, size):
    """Compile `solution(point)` and the gradient of the same weighted sum."""
    point = pt.tensor("point", shape=(size,))
    y = solution(point)
    return ppl.function([point], [y, ppl.grad((y * weights_for(y.shape)).sum(), point)])


def assert_matches(solution, reference, point, rtol=1e-6, atol=1e-9):
    value, gradient = with_gradient(solution, len(point))(point)
    np.testing.assert_allclose(value, reference(np.asarray(point, float)), rtol, atol)
    expected = differences(reference, point)
    np.testing.assert_allclose(gradient, expected, 10 * rtol, rtol * abs(expected).max())


def many_systems(count, gradient="auto"):
    """Some are stiff, and each gets a dose."""
    with ppl.Model() as model:
        speeds = ppl.LogNormal("speed", shape=count) * 10.0 ** np.linspace(-1, 4, count)
        y = solve(
            lambda t, y: [speeds * (pt.sin(t) - y[..., 0])],
            np.ones((count, 1)),
            [1, 2],
            events=Dose(1.5, 1),
            gradient=gradient,
        )
        ppl.Normal("y", y, 1, observed=np.zeros((count, 2, 1)))
    return model
